"""`python -m benchmarks.polybench [PART | KERNEL ...]` runs those tables, or those kernels' rows."""

import statistics
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.polybench.cases import BUDGET, CASES, RECURRENCES, SHORT_RUNS, Case
from benchmarks.support import heading, row, run_parts
from examples import lorenz, option_price
from tailrace.export import build
from tailrace.export.synthesis import route
from testbench.hw.programs import samples

PEAK_BYTES = 256
"""Of four banks in a cycle."""


def _arrays(result: Any, arguments: list[Any]) -> list[Any]:
    everything = (*(result if isinstance(result, tuple) else [result]), *arguments)
    return [each for each in everything if isinstance(each, np.ndarray)]


def _checked(program: Any, case: Case, scale: float = 1, **sizes: int) -> tuple[int, float]:
    """The cycles of a run, and its worst error as a share of the array's largest element in NumPy."""
    ours, theirs = case.arguments(scale, **sizes), case.arguments(scale, **sizes)
    run = tr.profile(program, *ours)
    pairs = zip(_arrays(run.result, ours), _arrays(case.function(*theirs), theirs), strict=True)
    return run.cycles, max(np.abs(x - y).max() / np.abs(y).max() for x, y in pairs)


def _compiled(name: str, **options: Any) -> Any:
    return tr.program(CASES[name].function, *CASES[name].arguments(), **{"budget": BUDGET, **options})


def kernels(names: Iterable[str] = tuple(name for name in CASES if name not in RECURRENCES)) -> None:
    """At the MEDIUM sizes, with the predicted area."""
    heading(
        "", ["cycles", "predicted", "work a cycle", "times the peer", "LUTs", "DSPs", "error", "compile s"]
    )
    ratios = []
    for name in names:
        case, began = CASES[name], time.process_time()
        program = _compiled(name)
        tr.verilog(program)
        seconds, (cycles, error) = time.process_time() - began, _checked(program, case)
        ratios += [case.peer / cycles] if case.peer and "loops" not in name else []
        speed = (
            f"{case.work(*case.sizes.values()) / cycles:.1f}",
            f"{case.peer / cycles:.2f}" if case.peer else "",
        )
        area = round(program.area.luts), round(program.area.dsps)
        row(name, cycles, program.cycles, *speed, *area, f"{error:.0e}", round(seconds))
    if ratios:
        print(f"\nGeometric mean over {len(ratios)} kernels: {statistics.geometric_mean(ratios):.2f}")


def recurrences(names: Iterable[str] = RECURRENCES) -> None:
    """Beside the latency of their chains of operations, as kernels in binary32."""
    heading("", ["sizes", "cycles", "predicted", "work a cycle", "bound", "error"])
    for name in names:
        case, program, (turns, chain) = CASES[name], _compiled(name), RECURRENCES[name]
        own = case.sizes | SHORT_RUNS.get(name, {})
        cycles, error = _checked(program, case, **own)
        predicted, work = program.forecast(*case.arguments(**own)).cycles, case.work(*own.values())
        bound = turns(*own.values()) * tr.compile(chain, format="binary32").latency
        row(
            name,
            " × ".join(map(str, own.values())),
            cycles,
            predicted,
            f"{work / cycles:.2f}",
            bound,
            f"{error:.0e}",
        )


def area() -> None:
    """Yosys beside the prediction. Each takes 5 to 10 minutes."""
    heading("", ["LUTs", "predicted", "DSPs", "BRAM18", "URAM"])
    for name in "gemm", "trmm", "gesummv", "jacobi-2d", "heat-3d":
        used = tr.synthesize(program := _compiled(name))
        row(name, used.luts, round(program.area.luts), used.dsps, used.brams, used.urams)


def formats() -> None:
    """Narrow formats at a fifth of the part."""
    heading("", ["format", "cycles", "error"])
    for name, narrow in ("gemm", "bfloat16"), ("jacobi-2d", "binary16"):
        for format in "binary32", narrow:
            cycles, error = _checked(_compiled(name, format=format, budget=0.2), CASES[name])
            row(name, format, cycles, f"{error:.0e}")
    a, b = (np.clip(40 * x, -128, 127).astype(np.int8) for x in CASES["gemm"].arguments()[-2:])
    run = tr.profile(tr.program(_integer_product, a, b, budget=0.2), a, b)
    row("`a @ b`", "int8", run.cycles, int(np.abs(run.result - _integer_product(a, b)).max()))


def _integer_product(a: Any, b: Any) -> Any:
    return a.astype(np.int32) @ b


def sizes() -> None:
    """Other sizes on the Verilog that was made for MEDIUM."""
    scales = 0.7, 1, 3
    heading("work a cycle", (f"{scale} ×" for scale in scales))
    for name in "gemm", "atax", "mvt", "jacobi-2d":
        case, program = CASES[name], _compiled(name)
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
    """The same architectures, placed and routed on ecp5-85k."""
    heading("", ["LUTs", "DSPs", "routed MHz"])
    for name in "gemm", "jacobi-2d", "atax":
        used = tr.synthesize(_compiled(name, part="ecp5-85k", budget={"luts": 20_000}), route=True)
        row(name, used.luts, used.dsps, f"{used.mhz:.1f}")


def artix() -> None:
    """Programs with a budget of half an xc7a200t, scheduled for 125 MHz, and placed and routed."""
    heading("", ["predicted LUTs", "DSPs", "routed MHz"])
    options: dict[str, Any] = {"part": "xc7a200t", "mhz": 125, "budget": 0.5}
    solve = samples.conjugate_gradient, *samples.definite_system(200), 1e-5
    for name in "gemm", "jacobi-2d", "conjugate gradient":
        program = _compiled(name, **options) if name in CASES else tr.program(*solve, **options)
        timing = route(build(program).verilog, program.timing.part, program.mhz)
        row(name, round(program.area.luts), round(program.area.dsps), f"{timing.mhz:.1f}")


def main(*names: str) -> None:
    if names and RECURRENCES.keys() >= set(names):
        recurrences(names)
    elif names and CASES.keys() >= set(names):
        kernels(names)
    else:
        run_parts(
            names, kernels, recurrences, area, sizes, bandwidth, budgets, formats, ensembles, clocks, artix
        )
