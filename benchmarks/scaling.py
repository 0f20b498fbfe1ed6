"""The design jacobi, preset `paper`, against the size of the grid and on up to 25 devices.

Cycles are those of a whole run, with loading and the exchanges of halos. Small grids are simulated in RTL,
and each result must equal NumPy's. The paper's sizes are predicted. `python -m benchmarks.scaling PART ...`
runs single parts.
"""

import math
import sys

import numpy as np

from benchmarks.plots import GUIDE, plot
from benchmarks.support import heading, row, run_parts
from tailrace.apps.jacobi.job import Job
from tailrace.designs.jacobi.presets import configure
from tailrace.designs.jacobi.reference import reference
from tailrace.running.designs import simulate

LANES, STEPS = 16, 48
WEAK_SIDE, STRONG_SIDE = 2000, 3000
SIDES = (32, 64, 128, 256, 512, 1024, WEAK_SIDE)
LARGEST_SIMULATED = 256
DEVICES = (1, 4, 9, 16, 25)


def job(devices: int, side: int) -> Job:
    """For that many interior points each way."""
    return Job(configure("paper", devices=devices), (side + 2, side + 2), STEPS)


def predicted(devices: int, side: int) -> float:
    """Updates a cycle on each device."""
    own = job(devices, side)
    return own.updates / devices / own.predict().cycles


def simulated(devices: int, side: int) -> float:
    """The same in RTL."""
    own, grid = job(devices, side), np.random.default_rng(0).random((side + 2, side + 2), np.float32)
    result, cost, _ = simulate(own.program, (grid,), {"steps": STEPS})
    assert np.array_equal(result, reference(grid, STEPS, own.preset.format))
    return own.updates / devices / cost.cycles


def mesh() -> None:
    heading("side for each device", [f"{side:,}" for side in SIDES])
    small = [side for side in SIDES if side <= LARGEST_SIMULATED]
    with plot(
        "mesh", "Speed against size", "side of the square for each device", "updates a cycle a device"
    ) as axes:
        axes.axhline(LANES, label=f"{LANES} lanes", **GUIDE)
        for devices, name in (1, "1 device"), (16, "16 devices"):
            forecasts = [predicted(devices, side * math.isqrt(devices)) for side in SIDES]
            counts = [simulated(devices, side * math.isqrt(devices)) for side in small]
            row(f"{name}, simulated", *(f"{x:.2f}" for x in counts), *[""] * (len(SIDES) - len(small)))
            row(f"{name}, predicted", *(f"{x:.2f}" for x in forecasts))
            (line,) = axes.plot(SIDES, forecasts, marker="", label=f"{name}, predicted")
            axes.plot(small, counts, linestyle="", color=line.get_color(), label=f"{name}, simulated")
        axes.set_xscale("log", base=2)


def weak() -> None:
    heading("weak scaling, predicted", map(str, DEVICES))
    rates = [predicted(devices, WEAK_SIDE * math.isqrt(devices)) for devices in DEVICES]
    row("updates a cycle a device", *(f"{rate:.2f}" for rate in rates))
    row("efficiency", *(f"{rate / rates[0]:.1%}" for rate in rates))


def strong() -> None:
    heading("strong scaling, predicted", map(str, DEVICES))
    rates = [devices * predicted(devices, STRONG_SIDE) for devices in DEVICES]
    row("cycles a step", *(round(STRONG_SIDE**2 / rate) for rate in rates))
    row("speed-up", *(f"{rate / rates[0]:.2f}" for rate in rates))


def main(*parts: str) -> None:
    run_parts(parts, strong, weak, mesh)


if __name__ == "__main__":
    main(*sys.argv[1:])
