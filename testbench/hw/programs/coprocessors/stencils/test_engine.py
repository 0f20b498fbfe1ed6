"""The coprocessor's RTL against NumPy, with line buffers so short that small grids need tiles."""

import functools

import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.programs.coprocessors.stencils.chains import Variant
from tailrace.hw.programs.coprocessors.stencils.coprocessor import (
    StencilCoprocessor,
    StencilKind,
    StencilSizes,
)
from tailrace.hw.programs.coprocessors.stencils.tiling import Size
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.programs.coprocessors.stencils.cases import CASES, SMALL_RUNS, Case, random_case

MEMORIES = [Conditions(), Conditions(stalls=0.4, seed=1), Conditions(stalls=0.1, is_serial=True)]
LARGE_RUNS = [((5, 40, 131), 7), ((3, 70, 30), 4), ((2, 3, 1500), 3), ((4, 3, 700), 1)]


@pytest.fixture
def check(monkeypatch):
    def check(case, size, dtype=np.int16, chain=None):
        def options(kind, calls, target, limit):
            return [StencilCoprocessor(StencilSizes(kind, target), size, chain)]

        monkeypatch.setattr(StencilKind, "options", options)
        monkeypatch.setattr(StencilCoprocessor, "cycles", lambda *_: 1)
        program = tr.program(case.function, *case.arguments((60, 60, 60), 50, dtype))
        assert program.design.coprocessors
        for at, (grid, steps) in enumerate(SMALL_RUNS + LARGE_RUNS):
            options = {"conditions": MEMORIES[at % len(MEMORIES)], "max_cycles": 2_000_000}
            case.compare(functools.partial(tr.simulate, program, **options), grid, steps, dtype)

    return check


def test_fields_in_turn_with_a_value_for_each_step(check):
    check(CASES["yee"], Size(lanes=3, chain=2, capacity=16))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size", "dtype"),
    [
        ("planes", Size(5, 3, 8), np.int16),
        ("block", Size(3, 2, 256), np.int16),
        ("profiles", Size(1, 2, 8), np.int32),
        ("driven", Size(2, 4, 16), np.float32),
    ],
)
def test_other_stencils(check, name, size, dtype):
    check(CASES[name], size, dtype)


@pytest.mark.slow
def test_unlike_steps_on_several_dies_with_slow_line_buffers(check, monkeypatch):
    monkeypatch.setattr(StencilCoprocessor, "crossings", 4)
    chain = Variant(dsp_shifters=1), Variant(is_ultra=True), Variant()
    check(CASES["jacobi"], Size(lanes=2, chain=3, capacity=32, read_registers=2), np.float16, chain)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 4])
def test_random_stencils(check, seed):
    check(random_case(seed), Size(lanes=seed + 3, chain=2, capacity=2048))


@pytest.mark.slow
def test_a_run_leaves_nothing_behind_for_the_next(check):
    def restarted(steps, u):
        for rows in range(len(u), 0, -7):
            for _ in range(steps):
                u[1:rows, 1:] += u[: rows - 1, :-1]
            u[0] += u.max()

    check(Case(restarted, 2, lambda grid, steps: [grid]), Size(lanes=2, chain=5, capacity=16))
