"""The design jacobi on one device, and its bits on many: cycles from simulated RTL, and resources from Yosys.

The whole takes about half an hour. `python -m benchmarks.jacobi PART ...` runs single parts.
"""

import sys
import time
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.support import heading, route, row, run_parts
from tailrace.designs.jacobi.design import Jacobi, build
from tailrace.designs.jacobi.reference import reference
from tailrace.golden.jacobi import fixed_points, mode
from tailrace.hw.patterns.stencil import forecast
from tailrace.sim.cluster import Cluster

SHAPE = (2000, 2000)
UPDATES_A_STEP = (SHAPE[0] - 2) * (SHAPE[1] - 2)
STEPS = 240


def checked(hardware: Jacobi, shape: tuple[int, int], steps: int, **conditions: Any) -> Cluster:
    """The cluster after a random grid. It stops the benchmark unless every bit is the reference's."""
    grid = np.random.default_rng(0).uniform(-1, 1, shape)
    grid[: shape[0] // 4] *= 2.0**-124  # where means of binary32 are subnormal
    with Cluster(hardware, **conditions) as cluster:
        result = hardware.compute(cluster, grid, steps=steps)
    if result.tobytes() != reference(grid, steps, hardware.format).astype(np.float64).tobytes():
        raise SystemExit(
            f"{hardware!r} differs from the reference in {hardware.format} on {hardware.devices}"
        )
    return cluster


def bits() -> None:
    """Ragged splits, with stalls and bit errors."""
    heading("101x203, 9 steps, every bit equal", ["devices", "cycles", "bits flipped", "frames rejected"])
    for preset, format in ("paper", "binary32"), ("small", "e8m23"), ("small", "q2.30"):
        for devices in "1x1", "1x2", "3x1", "2x3", "5x5":
            hardware, cable = build(preset, format=format, devices=devices), tr.Cable(bit_error_rate=1e-5)
            ran = checked(hardware, (101, 203), 9, cable=cable, stalls=0.2, long_run=False)
            row(
                f"{preset}, {format}",
                devices,
                ran.cycles,
                ran.traffic.flipped_bits,
                ran.traffic.rejected_frames,
            )


def solutions() -> None:
    """The exact solutions, in binary32."""
    hardware, shape, steps = build("paper", devices="2x2"), (41, 70), 20
    heading(f"{steps} steps on 2x2", ["largest error", "decay a step", "exact decay"])
    with Cluster(hardware, long_run=False) as cluster:
        for name, grid in fixed_points(shape).items():
            row(name, np.abs(hardware.compute(cluster, grid, steps=steps) - grid).max(), "", "")
        for waves in (1, 1), (3, 7):
            grid, factor = mode(shape, *waves)
            result = hardware.compute(cluster, grid, steps=steps)
            decay = (np.vdot(result, grid) / np.vdot(grid, grid)) ** (1 / steps)
            error = np.abs(result - factor**steps * grid).max()
            row(f"mode {waves}", f"{error:.1e}", f"{decay:.9f}", f"{factor:.9f}")


def paper() -> None:
    """From the difference between two runs, so that loading drops out."""
    hardware = build("paper")
    two, four = (checked(hardware, SHAPE, steps).cycles for steps in (2, 4))
    heading("2000x2000", ["2 steps, cycles", "4 steps, cycles", "updates a cycle"])
    row("paper", two, four, f"{2 * UPDATES_A_STEP / (four - two):.2f}")


def vu9p() -> None:
    """With loading. The time includes the simulator's build and the reference."""
    heading(
        f"2000x2000, {STEPS} steps", ["lanes × chain", "cycles", "predicted", "updates a cycle", "seconds"]
    )
    for format in "e8m23", "q2.30":
        start, hardware = time.perf_counter(), build("vu9p", format=format)
        cycles, predicted = (
            checked(hardware, SHAPE, STEPS).cycles,
            forecast.cycles(hardware.tiling(SHAPE, STEPS)),
        )
        rate, seconds = STEPS * UPDATES_A_STEP / cycles, round(time.perf_counter() - start)
        row(
            f"vu9p, {format}",
            f"{hardware.lanes} × {hardware.chain}",
            cycles,
            predicted,
            f"{rate:,.1f}",
            seconds,
        )


def resources() -> None:
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "LUTs a lane"])
    for preset, format in ("paper", "binary32"), ("vu9p", "e8m23"), ("vu9p", "q2.30"):
        used = tr.synthesize(build(preset, format=format))
        lane = next(each for each in used.shared if each.name.endswith("_lane"))
        row(f"{preset}, {format}", used.luts, used.ffs, used.dsps, used.brams, used.urams, lane.luts)


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, bits, solutions, paper, vu9p, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
