"""The design jacobi on one device, and its bits on many: cycles from simulated RTL, and resources from Yosys.

The whole takes about half an hour. `python -m benchmarks.jacobi PART ...` runs single parts.
"""

import sys
import time
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.support import heading, route, row, run_parts
from tailrace.apps.jacobi.job import Job
from tailrace.designs.jacobi.design import build
from tailrace.designs.jacobi.presets import configure
from tailrace.designs.jacobi.reference import reference
from tailrace.golden.jacobi import fixed_points, mode
from tailrace.running.designs import Cost, simulate
from tailrace.sim.memory_mapped import Conditions, Outcome

SHAPE = (2000, 2000)
STEPS = 240


def checked(job: Job, **conditions: Any) -> tuple[Cost, Outcome]:
    """What a random grid takes. It stops the benchmark unless every bit is the reference's."""
    grid = np.random.default_rng(0).uniform(-1, 1, job.shape)
    grid[: len(grid) // 4] *= 2.0**-124  # where means of binary32 are subnormal
    result, cost, outcome = simulate(job.program, (grid,), {"steps": job.steps, **conditions})
    if result.tobytes() != reference(grid, job.steps, job.preset.format).astype(np.float64).tobytes():
        raise SystemExit(f"jacobi differs from the reference for {job.describe()}")
    return cost, outcome


def bits() -> None:
    """Ragged splits, with stalls and bit errors."""
    heading("101x203, 40 steps, every bit equal", ["devices", "cycles", "bits flipped", "frames rejected"])
    noise = {"cable": tr.Cable(bit_error_rate=1e-5), "conditions": Conditions(stalls=0.2)}
    for preset, format in ("paper", "binary32"), ("small", "e8m23"), ("small", "q2.30"):
        for devices in 2, 3, 6, 25:
            cost, ran = checked(
                Job(configure(preset, format=format, devices=devices), (101, 203), 40), **noise
            )
            row(f"{preset}, {format}", devices, cost.cycles, ran.flipped_bits, ran.rejected_frames)


def solutions() -> None:
    """The exact solutions, in binary32."""
    design, shape, steps = build("paper", devices=4), (41, 70), 20
    heading(f"{steps} steps on 4 devices", ["largest error", "decay a step", "exact decay"])
    for name, grid in fixed_points(shape).items():
        row(name, np.abs(tr.simulate(design, grid, steps=steps) - grid).max(), "", "")
    for waves in (1, 1), (3, 7):
        grid, factor = mode(shape, *waves)
        result = tr.simulate(design, grid, steps=steps)
        decay = (np.vdot(result, grid) / np.vdot(grid, grid)) ** (1 / steps)
        error = np.abs(result - factor**steps * grid).max()
        row(f"mode {waves}", f"{error:.1e}", f"{decay:.9f}", f"{factor:.9f}")


def speed(preset: str, format: str, steps: int) -> None:
    """With loading. The time includes the simulator's build and the reference."""
    start, job = time.perf_counter(), Job(configure(preset, format=format), SHAPE, steps)
    cycles, size = checked(job)[0].cycles, f"{job.size.lanes} × {job.size.chain}"
    heading(
        f"2000x2000, {steps} steps", ["lanes × chain", "cycles", "predicted", "updates a cycle", "seconds"]
    )
    rate, seconds = f"{job.updates / cycles:,.2f}", round(time.perf_counter() - start)
    row(f"{preset}, {format}", size, cycles, job.predict().cycles, rate, seconds)


def paper() -> None:
    speed("paper", "binary32", 4)


def vu9p() -> None:
    speed("vu9p", "e8m23", STEPS)


def fixed_point() -> None:
    speed("vu9p", "q2.30", STEPS)


def resources() -> None:
    heading("", ["LUTs", "flip-flops", "DSPs", "BRAM18", "URAM", "LUTs a lane"])
    for preset, format in ("vu9p", "e8m23"), ("paper", "binary32"), ("vu9p", "q2.30"):
        used = tr.synthesize(build(preset, format=format))
        lanes = ", ".join(f"{each.instances} of {each.luts}" for each in used.shared if "_lane" in each.name)
        row(f"{preset}, {format}", used.luts, used.ffs, used.dsps, used.brams, used.urams, lanes)


def board() -> None:
    """`board`, placed and routed."""
    route(build("board"))


def main(*parts: str) -> None:
    run_parts(parts, bits, solutions, paper, vu9p, fixed_point, resources, board)


if __name__ == "__main__":
    main(*sys.argv[1:])
