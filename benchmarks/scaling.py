"""The design jacobi, preset `paper`, against the size of the mesh and on up to 25 devices: simulated RTL.

A step's cycles are the difference between runs of three steps and of two, so that loading drops out. Each
result must equal NumPy's. The whole takes about 20 minutes. `python -m benchmarks.scaling PART ...` runs
single parts.
"""

import functools
import math
import sys

import numpy as np

from benchmarks.plots import GUIDE, plot
from benchmarks.support import heading, row, run_parts
from tailrace.designs.jacobi.design import build
from tailrace.designs.jacobi.reference import reference
from tailrace.sim.cluster import Cluster

Layout = tuple[int, int]

LANES = 16
WEAK_SIDE, STRONG_SIDE = 2000, 3000
SIDES = (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, WEAK_SIDE)
WEAK_LAYOUTS = ((1, 1), (2, 1), (1, 2), (2, 2), (3, 3), (4, 4), (5, 5))
STRONG_LAYOUTS = ((1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (4, 3), (4, 4), (5, 4), (5, 5))


@functools.cache
def cycles_a_step(devices: Layout, rows: int, columns: int) -> int:
    """For that many interior points in all."""
    hardware, cycles = build("paper", devices=devices), []
    grid = np.random.default_rng(0).random((rows + 2, columns + 2), np.float32)
    for steps in 2, 3:
        with Cluster(hardware, long_run=True) as cluster:
            result = hardware.compute(cluster, grid, steps=steps)
        assert np.array_equal(result, reference(grid, steps, hardware.format))
        cycles.append(cluster.cycles)
    return cycles[1] - cycles[0]


def rate(devices: Layout, side: int) -> float:
    """Updates a cycle on each device, when each has side × side points."""
    return side**2 / cycles_a_step(devices, devices[0] * side, devices[1] * side)


def mesh() -> None:
    layouts = {"1 device": (1, 1), "4×4 devices": (4, 4)}
    heading("side on each device", layouts)
    for side in SIDES:
        row(side, *(f"{rate(devices, side):.2f}" for devices in layouts.values()))
    with plot(
        "mesh", "Speed against mesh size", "side of each device's mesh", "updates a cycle a device"
    ) as axes:
        axes.axhline(LANES, label=f"{LANES} lanes", **GUIDE)
        for label, devices in layouts.items():
            axes.plot(SIDES, [rate(devices, side) for side in SIDES], label=label)


def weak() -> None:
    heading("weak scaling", ["updates a cycle a device", "efficiency"])
    for devices in WEAK_LAYOUTS:
        own = rate(devices, WEAK_SIDE)
        row("{}×{}".format(*devices), f"{own:.2f}", f"{own / rate((1, 1), WEAK_SIDE):.1%}")
    title = f"Weak scaling, {WEAK_SIDE}×{WEAK_SIDE} on each device"
    with plot("weak", title, "devices", "updates a cycle a device") as axes:
        axes.axhline(LANES, label=f"{LANES} lanes", **GUIDE)
        rates = [rate(devices, WEAK_SIDE) for devices in WEAK_LAYOUTS]
        axes.plot([math.prod(devices) for devices in WEAK_LAYOUTS], rates, label="simulated")


def strong() -> None:
    heading("strong scaling", ["cycles a step", "speed-up", "efficiency"])
    speedups = {}
    for devices in STRONG_LAYOUTS:
        count, cycles = math.prod(devices), cycles_a_step(devices, STRONG_SIDE, STRONG_SIDE)
        speedups[count] = speedup = cycles_a_step((1, 1), STRONG_SIDE, STRONG_SIDE) / cycles
        row("{}×{}".format(*devices), cycles, f"{speedup:.2f}", f"{speedup / count:.1%}")
    with plot("strong", f"Strong scaling, {STRONG_SIDE}×{STRONG_SIDE} in all", "devices", "speed-up") as axes:
        axes.plot(list(speedups), list(speedups), label="ideal", **GUIDE)
        axes.plot(list(speedups), list(speedups.values()), label="simulated")


def main(*parts: str) -> None:
    run_parts(parts, strong, weak, mesh)


if __name__ == "__main__":
    main(*sys.argv[1:])
