"""Programs at the default budget: work a cycle, recurrences, speed of compiler and model, and a clock."""

import math
import sys
import time

import numpy as np

import tailrace as tr
from benchmarks.support import heading, row, run_parts
from testbench.hw.programs import samples

# Each with its sizes, and those of them whose product is its elements or multiply-adds.
WORK = {
    "`2.5 * x + y`": (samples.axpy, {"n": 250_000}),
    "`x @ y`": (samples.dot, {"n": 250_000}),
    "5-point stencil, 500²": (samples.five_point, {"m": 500, "n": 500}),
    "7-point stencil, 64³": (samples.seven_point, {"k": 64, "m": 64, "n": 64}),
    "`a @ x`, 500²": (samples.matrix_vector, {"m": 500, "n": 500}),
    "`1.5 * (a @ b) + 0.5 * c`, 96³": (samples.product, {"k": 96, "m": 96, "n": 96}),
}
DTYPES = (np.float32, np.float64)


def throughput() -> None:
    """From DRAM to DRAM in simulated RTL, and in the model."""
    heading("", ["dtype", "lanes", "a cycle", "DRAM bytes each", "compile s", "model M a second"])
    for name, (function, sizes) in WORK.items():
        for dtype in DTYPES:
            given, work = samples.arguments(function, dtype, **sizes), math.prod(sizes.values())
            began = time.process_time()
            program = tr.program(function, *given)
            tr.verilog(program)
            compiled = time.process_time() - began
            program.model(*given)
            began = time.process_time()
            program.model(*given)
            speed = work / (time.process_time() - began) / 1e6
            run = tr.profile(program, *given)
            lanes = max(run.lines, key=lambda line: line.cycles).lanes
            traffic = (run.bytes_read + run.bytes_written) / work
            row(
                name,
                dtype.__name__,
                lanes,
                f"{work / run.cycles:.2f}",
                f"{traffic:.1f}",
                f"{compiled:.1f}",
                round(speed),
            )


def recurrence() -> None:
    """A tridiagonal solve, against kernels of its two recurrences."""
    heading("", ["cycles a row", "latency of the recurrences", "ratio"])
    for dtype in DTYPES:
        given = samples.arguments(samples.tridiagonal, dtype, n=2000)
        cycles = tr.profile(tr.program(samples.tridiagonal, *given), *given).cycles / 2000
        steps = (lambda b, a, c, u: u / (b - a * c), lambda d, c, x: d - c * x)
        latency = sum(tr.compile(step, format=dtype.__name__).latency for step in steps)
        row(dtype.__name__, f"{cycles:.1f}", latency, f"{cycles / latency:.2f}")


def area() -> None:
    """Yosys beside the prediction."""
    heading("binary32", ["LUTs", "predicted", "DSPs", "BRAM18", "URAM"])
    programs = {
        "conjugate gradient": tr.program(samples.conjugate_gradient, *samples.definite_system(200), 1e-5),
        **{
            name: tr.program(f, *samples.arguments(f, np.float32, **sizes))
            for name, (f, sizes) in WORK.items()
        },
    }
    for name, program in programs.items():
        used = tr.synthesize(program)
        row(name, used.luts, round(program.area.luts), used.dsps, used.brams, used.urams)


def clock() -> None:
    """Conjugate gradient in binary32 on ecp5-85k, placed and routed."""
    program = tr.program(samples.conjugate_gradient, *samples.definite_system(200), 1e-5, part="ecp5-85k")
    used = tr.synthesize(program, route=True)
    heading("", ["LUTs", "predicted", "flip-flops", "multipliers", "BRAM18", "routed MHz"])
    row(
        "conjugate gradient",
        used.luts,
        round(program.area.luts),
        used.ffs,
        used.dsps,
        used.brams,
        f"{used.mhz:.1f}",
    )


def main(*names: str) -> None:
    run_parts(names, throughput, recurrence, area, clock)


if __name__ == "__main__":
    main(*sys.argv[1:])
