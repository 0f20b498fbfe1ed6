"""`python -m benchmarks.polybench [PART | KERNEL ...]` runs those tables, or those kernels' rows."""

import statistics
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.polybench.cases import BUDGET, CASES, Case
from benchmarks.support import heading, row, run_parts
from examples import lorenz, option_price
from testbench.hw.programs import samples

PEAK_BYTES = 256
"""Of four banks in a cycle."""


def _arrays(result: Any, arguments: list[Any]) -> list[Any]:
    everything = (*(result if isinstance(result, tuple) else [result]), *arguments)
    return [each for each in everything if isinstance(each, np.ndarray)]


def _checked(program: Any, case: Case, scale: float = 1) -> tuple[int, float]:
    """The cycles of a run, and its worst error as a share of the array's largest element in NumPy."""
    ours, theirs = case.arguments(scale), case.arguments(scale)
    run = tr.profile(program, *ours)
    pairs = zip(_arrays(run.result, ours), _arrays(case.function(*theirs), theirs), strict=True)
    return run.cycles, max(np.abs(x - y).max() / np.abs(y).max() for x, y in pairs)


def kernels(names: Iterable[str] = CASES) -> None:
    """At the MEDIUM sizes."""
    columns = ["cycles", "predicted", "work a cycle", "times the peer", "LUTs", "predicted", "DSPs", "error"]
    heading("", [*columns, "compile s"])
    ratios = []
    for name in names:
        case, began = CASES[name], time.process_time()
        program = tr.program(case.function, *case.arguments(), budget=BUDGET)
        tr.verilog(program)
        seconds = time.process_time() - began
        (cycles, error), used = _checked(program, case), tr.synthesize(program)
        ratios += [case.peer / cycles] if case.peer and "loops" not in name else []
        speed = (
            f"{case.work(*case.sizes.values()) / cycles:.1f}",
            f"{case.peer / cycles:.2f}" if case.peer else "",
        )
        area = used.luts, round(program.area.luts), used.dsps
        row(name, cycles, program.cycles, *speed, *area, f"{error:.0e}", round(seconds))
    if ratios:
        print(f"\nGeometric mean over {len(ratios)} kernels: {statistics.geometric_mean(ratios):.2f}")


def sizes() -> None:
    """Other sizes on the Verilog that was made for MEDIUM."""
    scales = 0.7, 1, 3
    heading("work a cycle", (f"{scale} ×" for scale in scales))
    for name in "gemm", "atax", "mvt", "jacobi-2d":
        case = CASES[name]
        program = tr.program(case.function, *case.arguments(), budget=BUDGET)
        speeds = (case.work(*case.scaled(x).values()) / _checked(program, case, x)[0] for x in scales)
        row(name, *(f"{speed:.0f}" for speed in speeds))


def bandwidth() -> None:
    """On 4 million elements."""
    heading("", ["cycles", "share of four banks"])
    for function, shape, arrays in (
        (samples.axpy, {"n": 1 << 22}, 3),
        (samples.dot, {"n": 1 << 22}, 2),
        (samples.matrix_vector, {"m": 2048, "n": 2048}, 1),
    ):
        given = samples.arguments(function, np.float32, **shape)
        cycles = tr.profile(tr.program(function, *given, budget=BUDGET), *given).cycles
        row(function.__name__, cycles, f"{arrays * (4 << 22) / PEAK_BYTES / cycles:.1%}")


def budgets() -> None:
    """gemm at 512³ as the budget doubles, and at 1,024³."""
    heading("", ["size", "multiply-adds a cycle"])
    for budget, size in (0.05, 512), (0.1, 512), (0.2, 512), (0.4, 512), (BUDGET, 512), (BUDGET, 1024):
        given = CASES["gemm"].arguments(i=size, j=size, k=size)
        cycles = tr.profile(tr.program(CASES["gemm"].function, *given, budget=budget), *given).cycles
        row("full" if budget is BUDGET else f"{budget:.0%}", size, round(size**3 / cycles))


def ensembles() -> None:
    """The share of the budget that is built, and of the cycles in which its pipeline starts a turn."""
    heading("", ["lanes", "cycles", "LUTs", "DSPs", "of the budget", "of the time"])
    for function, given, steps in (
        (lorenz.lorenz, lorenz.arguments(members=4096, steps=200), 4096 * 200),
        (option_price.asian_call, option_price.arguments(paths=16_384, dates=252), 16_384 * 252),
    ):
        program = tr.program(function, *given, budget=BUDGET)
        run, used = tr.profile(program, *given), tr.synthesize(program)
        lanes = max(run.lines, key=lambda line: line.cycles).lanes or 1
        built = max(used.luts / BUDGET["luts"], used.dsps / BUDGET["dsps"])
        shares = f"{built:.0%}", f"{steps / lanes / run.cycles:.0%}"
        row(function.__name__, lanes, run.cycles, used.luts, used.dsps, *shares)


def clocks() -> None:
    """The same architectures, placed and routed."""
    heading("", ["part", "LUTs", "DSPs", "routed MHz"])
    for name in "gemm", "jacobi-2d", "atax":
        for part, mhz, budget in ("ecp5-85k", 100, {"luts": 30_000}), ("xc7a200t", 125, 0.55):
            case = CASES[name]
            program = tr.program(case.function, *case.arguments(), part=part, mhz=mhz, budget=budget)
            used = tr.synthesize(program, route=True)
            row(name, part, used.luts, used.dsps, f"{used.mhz:.1f}")


def main(*names: str) -> None:
    if names and CASES.keys() >= set(names):
        kernels(names)
    else:
        run_parts(names, kernels, sizes, bandwidth, budgets, ensembles, clocks)
