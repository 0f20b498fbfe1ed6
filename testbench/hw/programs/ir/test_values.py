import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.cores.formats import parse_format
from tailrace.hw.programs.ir.operations import apply, cast, number
from tailrace.hw.programs.ir.values import (
    SIZE,
    TRUE,
    Integer,
    evaluate,
    maximum,
    minimum,
    select,
    substitute,
    symbol,
    wrap,
)

BINARY32 = parse_format("binary32")
PAIRS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor)),
    (operator.floordiv, lambda a, b: a // b if b else 0),
    (operator.mod, lambda a, b: a % b if b else 0),
    (minimum, min),
    (maximum, max),
    (operator.le, operator.le),
    (lambda a, b: a.equals(b), operator.eq),
    (lambda a, b: select(a < 3, a, b), lambda a, b: a if a < 3 else b),
    (lambda a, b: a << (b & 3), lambda a, b: a << (b & 3)),
    (lambda a, b: a >> (b & 7), lambda a, b: a >> (b & 7)),
    (lambda a, b: wrap(a + b, Integer.of(3, signed=True)), lambda a, b: (a + b + 4) % 8 - 4),
]


def test_equal_sums_are_one_value():
    n, i = symbol("n", SIZE), symbol("i", SIZE)
    assert (n - 1) - (n - 2) is TRUE
    assert 2 * (i + n) - n is n + i + i
    assert (i < i + 1) is TRUE


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_simplified_integers_are_pythons_and_lie_in_their_range(data):
    ranges = [Integer(0, 1), Integer(0, 9), Integer(-20, 20), Integer(-7, -2)]
    known = {symbol("x", r): data.draw(st.integers(r.least, r.greatest)) for r in ranges}
    pool = list(known.items())
    for _ in range(6):
        ours, pythons = data.draw(st.sampled_from(PAIRS))
        a, x = data.draw(st.sampled_from(pool))
        b, y = data.draw(st.sampled_from(pool) | st.integers(-8, 8).map(lambda n: (n + 0 * a, n)))  # noqa: B023
        value, expected = ours(a, b), int(pythons(x, y))
        assert evaluate(value, known) == expected
        assert value.range.least <= expected <= value.range.greatest
        pool.append((value, expected))


def test_floats_mean_what_they_do_in_kernels():
    x, n = symbol("x", BINARY32), symbol("n", SIZE)
    value = apply(np.maximum, apply(np.divide, x, cast(n, BINARY32)), number(0.0, BINARY32))
    found = substitute(value, {x: number(1.0, BINARY32), n: 0 * n + 3})
    assert found is number(np.float32(1) / np.float32(3), BINARY32)
