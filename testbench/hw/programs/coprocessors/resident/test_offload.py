"""Which loops become instructions, and that the routine still means what it did."""

import numpy as np
import pytest

from tailrace.hw.programs.coprocessors.resident import offload_resident
from tailrace.hw.programs.coprocessors.resident.instructions import Instruction, Operation, Receive
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.verify import verify
from tailrace.hw.programs.passes import optimize
from testbench.hw.programs.coprocessors.resident import spelled
from testbench.hw.programs.judge import assert_same, model_of, outcome, translated


def forms(function, n=100):
    translation = translated(function, *spelled.arguments(function, n))
    plain = optimize(translation.routine)
    return translation, plain, offload_resident(plain)


def orders(routine):
    return [x.work.order for x in walk(routine.body) if isinstance(x, Offload)]


def operations(routine):
    return [x.unit.operation for x in orders(routine) if isinstance(x, Instruction)]


@pytest.mark.parametrize("function", spelled.EXACT + spelled.SUMMING)
def test_each_spelling_gets_the_grid(function):
    *_, routine = forms(function)
    verify(routine)
    assert {Operation.UPDATE, Operation.SUM} & {*operations(routine)}


@pytest.mark.parametrize(
    "function", [spelled.cholesky_column_by_column, spelled.lu_with_pivots, spelled.shortest_paths]
)
def test_a_rewritten_loop_has_numpys_bits_and_exceptions(function):
    translation, _, routine = forms(function)
    model, file = model_of(translation, routine), function.__code__.co_filename
    (square,) = spelled.arguments(function, 9)
    for a in (square, square[:0, :0], square[:5].copy()):
        assert_same(outcome(model, [a], file), outcome(function, [a], file))


def test_a_product_starts_before_the_pivot_is_awaited():
    found = orders(forms(spelled.cholesky_into_zeros)[-1])
    sums = [
        at for at, x in enumerate(found) if isinstance(x, Instruction) and x.unit.operation is Operation.SUM
    ]
    assert sums[0] < found.index(Receive())


def with_the_new_pivot(a):
    for k in range(len(a)):
        a[k, k] = np.sqrt(a[k, k])
        a[k + 1 :, k] -= a[k + 1 :, : k + 1] @ a[k, : k + 1]


def test_a_product_waits_for_a_scalar_that_it_reads():
    found = [x for x in orders(forms(with_the_new_pivot)[-1]) if isinstance(x, Instruction | Receive)]
    assert found[1] == Receive() and found[2].scalars


def in_order(a):
    for j in range(len(a)):
        for k in range(j):
            a[j:, j] -= a[j:, k] * a[j, k]


def with_its_transpose(a):
    for k in range(len(a)):
        a[k:, k:] += a[k:, k:].T * a[k, k]


def with_a_step(a):
    for k in range(len(a)):
        a[::2, k:] -= np.outer(a[::2, k], a[k, k:])


def under_two_shapes(a):
    flat = a.reshape(-1)
    for k in range(len(a)):
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        flat[k] = 1


@pytest.mark.parametrize("function", [in_order, with_its_transpose, with_a_step, under_two_shapes])
def test_other_loops_stay_with_the_engine(function):
    _, plain, routine = forms(function)
    assert routine is plain


def test_a_small_example_stays_with_the_engine():
    _, plain, routine = forms(spelled.lu, 8)
    assert routine is plain
