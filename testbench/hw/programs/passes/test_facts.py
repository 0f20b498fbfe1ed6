import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.hw.programs.ir.statements import Axis
from tailrace.hw.programs.ir.values import (
    SIZE,
    Integer,
    as_value,
    evaluate,
    maximum,
    minimum,
    select,
    symbol,
    wrap,
)
from tailrace.hw.programs.passes.facts import Facts

X, Y = symbol("x", Integer(-3, 4)), symbol("y", Integer(0, 5))


def comparisons(integers):
    tests = st.sampled_from([operator.lt, operator.ge, lambda a, b: a.equals(b)])
    return st.builds(operator.call, tests, integers, integers)


def combined(integers):
    binary = st.sampled_from([operator.add, operator.sub, operator.mul, operator.mod, minimum, maximum])
    return st.one_of(
        st.builds(operator.call, binary, integers, integers),
        st.builds(
            operator.call, st.sampled_from([operator.floordiv, operator.mod]), integers, st.integers(-3, 4)
        ),
        st.builds(select, comparisons(integers), integers, integers),
        comparisons(integers),
    )


LEAVES = st.sampled_from([X, Y, wrap(X + Y, Integer.of(3, signed=True))]) | st.integers(-2, 3).map(as_value)
TRUTHS = comparisons(st.recursive(LEAVES, combined, max_leaves=3))


@settings(max_examples=100)
@given(st.lists(TRUTHS | st.builds(operator.or_, TRUTHS, TRUTHS), min_size=2, max_size=4))
def test_what_is_excluded_never_happens(truths):
    if Facts().given(*truths[1:]).exclude(truths[0]):
        for x, y in itertools.product(range(-3, 5), range(6)):
            assert not all(evaluate(truth, {X: x, Y: y}) for truth in truths)


def test_a_slice_with_an_element_is_not_clamped():
    i, n, m = (symbol(name, SIZE) for name in "inm")
    inside = Facts().given(maximum(n - 2, 0).equals(maximum(m - 2, 0))).over([Axis(i, maximum(n - 2, 0))])
    assert inside.equate(minimum(1, m), as_value(1))
    assert inside.prove(i + 2 < m)
    assert not inside.prove(i + 3 < m)
    assert not Facts().equate(minimum(1, m), as_value(1))


def test_even_and_odd_elements_differ():
    i, j = symbol("i", SIZE), symbol("j", SIZE)
    assert Facts().exclude((2 * i).equals(2 * j + 1))
    assert not Facts().exclude((2 * i).equals(3 * j + 1))
