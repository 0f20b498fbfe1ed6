"""The array in RTL against the model, and the model against NumPy."""

import copy
import functools

import numpy as np
import pytest

import tailrace as tr
from benchmarks.polybench import kernels
from tailrace.sim.memory_mapped import Conditions

MEMORIES = [Conditions(), Conditions(stalls=0.4, seed=1)]
SIZES = [(0, 3, 2), (1, 1, 1), (3, 2, 0), (12, 14, 9), (41, 29, 70), (7, 75, 33)]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def several(a, b, c, s):
    """Products of four forms on one array."""
    c[:] = 1.5 * a @ b + 0.5 * c
    mirrored = (np.tril(s) + np.tril(s, -1).T) @ c
    for i in range(len(c)):
        c[i] += s[i + 1 :, i] @ c[i + 1 :]
    return mirrored, np.tril(a @ a.T)


def several_arguments(m, n, k):
    """The half of `s` that is never used would spoil any sum that took it in."""
    return normal(m, k), normal(k, n), normal(m, n), np.where(np.tri(m), normal(m, m), np.float32(np.nan))


def in_order(a, b, c):
    for i in range(len(a)):
        c[i] *= 0.3
        for k in range(min(i + 1, len(b))):
            c[i] += 1.1 * a[i, k] * b[k]


def in_order_arguments(m, n, k):
    """With subnormal products, signed zeros, and an infinity that only later rows may see."""
    a, b, c = normal(m, k) * np.float32(1e-20), normal(k, n) * np.float32(1e-19), normal(m, n) * np.float32(0)
    b[5:6, :1] = np.inf
    return a, b, c


def integers(a, b):
    return a.astype(np.int32) @ b


def integers_arguments(m, n, k):
    return (40 * normal(2, m, k)).astype(np.int8), (40 * normal(2, k, n)).astype(np.int8)


def over_itself_arguments(m, n, k):
    return normal(2, m, n), normal(n, n)


CASES = {
    several: several_arguments,
    in_order: in_order_arguments,
    integers: integers_arguments,
    kernels.doitgen: over_itself_arguments,
}


@functools.cache
def program(function):
    """A reproducible program takes the array however small its budget."""
    luts = 45_000 if function is several else 22_000
    return tr.program(function, *CASES[function](12, 14, 9), budget={"luts": luts}, reproducible=True)


def results(call, arguments):
    arguments = copy.deepcopy(arguments)
    returned = call(*arguments)
    return [
        *(() if returned is None else returned if isinstance(returned, tuple) else [returned]),
        *arguments,
    ]


def assert_bits(actual, expected):
    for x, y in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(x, y, strict=True)
        np.testing.assert_array_equal(np.signbit(x[x == 0]), np.signbit(y[y == 0]))


@pytest.mark.parametrize(
    "function", [several, *(pytest.param(x, marks=pytest.mark.slow) for x in [*CASES][1:])]
)
def test_the_array_gives_the_models_bits_and_numpys_results(function):
    compiled = program(function)
    assert len(compiled.design.coprocessors) == 1
    for sizes in SIZES:
        arguments = CASES[function](*sizes)
        modelled, expected = results(compiled.model, arguments), results(function, arguments)
        for conditions in MEMORIES:
            assert_bits(
                results(functools.partial(tr.simulate, compiled, conditions=conditions), arguments), modelled
            )
        if function in (in_order, integers):
            assert_bits(modelled, expected)
        for x, y in zip(modelled, expected, strict=True):
            np.testing.assert_allclose(x, y, atol=2e-6 * np.abs(y[np.isfinite(y)]).max(initial=0))


def test_an_infinity_reaches_only_the_sums_that_have_it_as_a_term():
    a, b, c, s = several_arguments(12, 14, 9)
    c[4, 3] = np.inf
    with np.errstate(invalid="ignore"):
        expected = results(several, (a, b, c, s))
    found = results(functools.partial(tr.simulate, program(several)), (a, b, c, s))
    assert np.isfinite(found[4][5:]).all() and not np.isfinite(found[4][:5, 3]).any()
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(x, y, atol=1e-4)


def product(a, b):
    return a @ b


@pytest.mark.slow
def test_a_reproducible_product_has_the_same_bits_on_any_budget_and_part():
    a, b = normal(40, 50), normal(50, 30)
    small = tr.program(product, a, b, part="ecp5-85k", reproducible=True)
    large = tr.program(product, a, b, budget={"luts": 90_000}, reproducible=True)
    assert small.design.coprocessors[0].grid.shape.cells < large.design.coprocessors[0].grid.shape.cells
    np.testing.assert_array_equal(small.model(a, b), large.model(a, b))


@pytest.mark.slow
def test_signed_data_of_wide_range_is_summed_no_worse_than_by_a_loop():
    a, b = (normal(*shape) * np.exp(4 * normal(*shape[::-1]).T) for shape in [(60, 300), (300, 70)])
    compiled, looped = tr.program(product, a, b), np.zeros((60, 70), np.float32)
    assert compiled.design.coprocessors
    for k in range(300):
        looped += np.outer(a[:, k], b[k])
    exact, scale = a.astype(float) @ b, np.abs(a).astype(float) @ np.abs(b)
    ours, theirs = (np.abs(x - exact) / scale for x in (compiled.model(a, b), looped))
    assert ours.mean() < theirs.mean() and ours.max() < theirs.max()
