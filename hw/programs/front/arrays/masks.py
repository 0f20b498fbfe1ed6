"""Boolean masks: the elements that they select, and how most uses avoid gathering those.

`x[mask]` is always gathered. Until an array changes, the builder also remembers it as a `Selection`, and so
too what is computed from it element by element. A masked assignment or a reduction then works on the whole
array under the mask, which leaves the gathering unused, for the passes to remove.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tailrace.hw.programs.front.arrays.lengths import size_of
from tailrace.hw.programs.front.builder import Builder, Terms
from tailrace.hw.programs.front.dtypes import INT
from tailrace.hw.programs.front.numbers.convert import is_nonzero
from tailrace.hw.programs.front.objects import Numeric, Scalar, Shape, Tensor
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, SIZE, Value


class Selection(NamedTuple):
    """The elements of `dense` where the mask, which has its shape, holds."""

    mask: Tensor
    dense: Tensor


def recipe(b: Builder, x: Numeric) -> Hashable:
    """Equal for operands that are known to have the same elements."""
    return (x.dtype, x.parts) if isinstance(x, Scalar) else b.memo.get(("recipe", x.layout), x.layout)


def remember_recipe(b: Builder, result: Tensor, function: Hashable, operands: Sequence[Numeric]) -> None:
    """The result is that function of the operands."""
    b.memo["recipe", result.layout] = (function, *(recipe(b, x) for x in operands))


def selection_of(b: Builder, x: object) -> Selection | None:
    """What the array was selected from, if that is still as it was."""
    return b.memo.get(("selection", x.layout)) if isinstance(x, Tensor) else None


def remember_selection(b: Builder, x: Tensor, selection: Selection) -> None:
    """x has the selection's elements."""
    b.memo["selection", x.layout] = selection


def count_true(b: Builder, mask: Tensor) -> Value:
    """How many elements are not zero."""
    key = ("count", recipe(b, mask))
    if key not in b.memo:

        def term(at: Shape) -> Terms:
            truth = is_nonzero(b.load(mask, at))
            return Terms([truth], [SIZE], [FALSE], lambda x, y: [values.within(x[0] + y[0], SIZE)])

        b.memo[key] = values.minimum(b.fold(mask.shape, term)[0], size_of(mask.shape))
    count: Value = b.memo[key]
    return count


def positions(b: Builder, mask: Tensor) -> list[Tensor]:
    """`np.nonzero`. Callers that hand these to the program copy them."""
    key = ("positions", recipe(b, mask))
    if key not in b.memo:
        count = count_true(b, mask)
        found = [b.allocate((count,), INT) for _ in mask.shape]

        def scan(at: Shape, taken: Value) -> Value:
            if len(at) < len(mask.shape):
                carried = [("selected", SIZE, taken)]
                return b.loop(mask.shape[len(at)], lambda i, now: [scan((*at, i), now[0])], carried)[0]
            truth = is_nonzero(b.load(mask, at))
            for axis, index in zip(found, at, strict=True):
                b.store(axis, [taken], Scalar(INT, (index,)), truth)
            return values.within(taken + truth, SIZE)

        scan((), FALSE)
        b.memo[key] = found
    result: list[Tensor] = b.memo[key]
    return result
