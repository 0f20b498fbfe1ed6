"""Programs on several devices, in simulated RTL. Each is compared with the same hardware running alone."""

import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.support import heading, row, run_parts
from tailrace.export import build
from tailrace.hw.programs.program import Program
from tailrace.sim import cluster

EXAMPLES = Path(__file__).parents[1] / "examples"
DEVICES = 16


def cycles_alone(program: Program, *arguments: Any) -> int:
    job, plan = program.launch(*arguments), program.design.memory
    verilog = build(program).verilog
    return cluster.run(verilog, plan, job.banks, job.registers, links=program.links).cycles


def lattice_boltzmann(width: int = 32, steps: int = 12) -> None:
    """Weak scaling: 16 times the cells, in a longer channel or in one four times as large each way."""
    example = runpy.run_path(str(EXAMPLES / "lattice_boltzmann.py"))
    channel, one = example["channel"], example["arguments"](width, steps)
    longer = np.tile(one[0], (1, DEVICES, 1)), np.tile(one[1], (DEVICES, 1)), *one[2:]
    program = tr.program(channel, *longer, devices=DEVICES, budget={"luts": 130_000, "dsps": 300})
    print(program.design.coprocessors, program.area)
    heading("cells", ["devices", "cycles", "forecast", "efficiency"])
    alone = cycles_alone(program, *one)
    row(" x ".join(map(str, one[1].shape)), 1, alone, "", "")
    for arguments in longer, example["arguments"](4 * width, steps):
        run, cells = tr.profile(program, *arguments), " x ".join(map(str, arguments[1].shape))
        assert np.array_equal(run.result, channel(*arguments))
        row(cells, DEVICES, run.cycles, program.forecast(*arguments).cycles, f"{alone / run.cycles:.1%}")


def conjugate_gradient(devices: int = 4) -> None:
    """Strong scaling at the default budget, to a loose tolerance."""
    example = runpy.run_path(str(EXAMPLES / "conjugate_gradient.py"))
    solve, (sparse, charge, _) = example["conjugate_gradient"], example["arguments"](64)
    dense = np.exp(-abs(np.subtract.outer(*[np.arange(512.0)] * 2)))
    heading("matrix", ["steps", "1 device", f"{devices} devices", "speed-up"])
    for name, arguments in ("sparse", (sparse, charge, 0.3)), ("dense", (dense, np.ones(len(dense)), 0.01)):
        program = tr.program(solve, *arguments, devices=devices)
        run, alone = tr.profile(program, *arguments), cycles_alone(program, *arguments)
        assert np.array_equal(run.result[0], program.model(*arguments)[0])
        row(
            f"{name}, {len(arguments[1]):,} rows",
            run.result[1],
            alone,
            run.cycles,
            f"{alone / run.cycles:.2f}",
        )


def main(*names: str) -> None:
    run_parts(names, lattice_boltzmann, conjugate_gradient)


if __name__ == "__main__":
    main(*sys.argv[1:])
