"""What the pass recognises, and that both its normal form and its model are the loop that it replaced."""

import numpy as np
import pytest

from tailrace.hw.programs.coprocessors.stencils.offload import offload_stencils
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.passes import optimize
from testbench.hw.programs import judge
from testbench.hw.programs.coprocessors.stencils.cases import CASES, SMALL_RUNS, Case, random_case
from testbench.hw.programs.coprocessors.stencils.spelled import spelled_out

QUICK = ("yee", "walls", "swapped", "leapfrog", "torus", "until")


def offloaded(case, dtype=np.int16):
    translation = judge.translated(case.function, *case.arguments((9, 10, 11), 5, dtype))
    routine = offload_stencils(optimize(translation.routine))
    return translation, routine, [s.kind.stencil for s in walk(routine.body) if isinstance(s, Offload)]


def check(case, dtype):
    translation, routine, stencils = offloaded(case, dtype)
    for form in routine, spelled_out(routine):
        model = judge.model_of(translation, form)
        for grid, steps in SMALL_RUNS:
            case.compare(model, grid, steps, dtype)
    return stencils


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
def test_a_stencil_is_recognised_as_numpy_means_it(name):
    assert len(check(CASES[name], np.float32)) == 1


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 30))])
def test_random_stencils(seed):
    assert len(check(random_case(seed), np.int16)) == 1


def test_a_temporary_takes_no_stage_and_the_reach_follows_the_data():
    (block,), (yee,) = (offloaded(CASES[name])[2] for name in ("block", "yee"))
    assert len(block.stages) == 1 and len(block.sources) == 1
    assert len(yee.stages) == 2 and yee.reach == ((1, 1), (1, 1))


@pytest.mark.parametrize(
    "step",
    [
        "for i in range(1, len(u)):\n            u[i] += u[i - 1]",
        "u[1:] = u[:-1] / u.sum()",
        "u[:] = u[::-1] + v",
        "u[t:] += v[t:]",
        "u[0] = 0\n        u = u + np.roll(u, 1)",
        "u[1:] += u[:-1]\n        v[t] = u[-1]",
    ],
)
def test_other_loops_are_left_alone(step):
    function = judge.function_of(
        f"def f(steps, u, v):\n    for t in range(steps):\n        {step}\n    return u"
    )
    assert not offloaded(Case(function, 1, lambda grid, steps: [grid, grid]), np.float32)[2]
