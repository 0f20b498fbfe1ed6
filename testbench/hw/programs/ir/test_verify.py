import pytest

from tailrace.hw.programs.ir.statements import If, Load, Store
from tailrace.hw.programs.ir.values import FALSE, INT64, symbol
from tailrace.hw.programs.ir.verify import MalformedError, verify
from testbench.hw.programs.routines import routine, vector

A, X = vector("a"), symbol("x", INT64)
LOAD = Load(X, A, (FALSE,))


@pytest.mark.parametrize(
    "body, complaint",
    [
        ([LOAD, LOAD], "defined twice"),
        ([If(A.shape[0] > 0, (LOAD,)), Store(A, (FALSE,), X)], "not known here"),
        ([LOAD, Store(A, (FALSE,), X + 1)], "int64 is needed"),
        ([Load(X, A, ())], "ranks differ"),
    ],
)
def test_mistakes_are_named(body, complaint):
    with pytest.raises(MalformedError, match=complaint):
        verify(routine([A], body, []))
