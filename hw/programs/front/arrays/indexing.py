"""`x[key]`, read and assigned. Slices and single indices give a view; index arrays gather and scatter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import masks, slices
from tailrace.hw.programs.front.arrays.elementwise import assign, detached
from tailrace.hw.programs.front.arrays.lengths import broadcast, broadcast_shape, same_length
from tailrace.hw.programs.front.arrays.operands import as_numeric, element, new_array, scalar_in
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import adopt, as_integer, as_scalar, convert
from tailrace.hw.programs.front.objects import Numeric, Rows, Scalar, Shape, Tensor
from tailrace.hw.programs.ir.values import FALSE, TRUE, Operand, Value


@dataclass
class Subscript:
    """A view, and the index arrays and masks that pick along its axes from `at` on."""

    view: Tensor
    arrays: list[Tensor]
    at: int
    is_element: bool

    @property
    def mask(self) -> Tensor | None:
        """The mask, if nothing else picks."""
        return self.arrays[0] if [x.dtype.kind for x in self.arrays] == ["b"] else None


def read(b: Builder, x: Tensor, key: Any) -> Any:
    """`x[key]`."""
    subscript = parse(b, x, key)
    view, mask = subscript.view, subscript.mask
    if not subscript.arrays:
        return scalar_in(b, view) if subscript.is_element else view
    shape, _, locate = _picking(b, subscript)
    result = b.build(shape, lambda at: b.load(view, locate(at)))
    if mask is not None and len(mask.shape) == len(view.shape):
        masks.remember_selection(b, result, masks.Selection(mask, view))
    return result


def write(b: Builder, x: Tensor, key: Any, item: Any) -> None:
    """`x[key] = item`. Of several values for one element, the last stays."""
    subscript = parse(b, x, key)
    view, mask = subscript.view, subscript.mask
    if not subscript.arrays:
        if subscript.is_element and as_numeric(b, item).shape:
            raise CompileError("an array cannot be assigned to one element; index it, or use .item()")
        assign(b, view, item)
        return
    value = new_array(b, item, x.dtype) if isinstance(item, tuple | list) else as_numeric(b, item)
    if isinstance(value, Scalar):
        value = adopt(b, value, x.dtype)
    if mask is not None:
        after = len(view.shape) - subscript.at - len(mask.shape)
        selection = masks.selection_of(b, value)
        is_whole = len(mask.shape) == len(view.shape)
        if selection and is_whole and masks.recipe(b, selection.mask) == masks.recipe(b, mask):
            assign(b, view, selection.dense, where=mask)
            return
        if len(value.shape) <= after:
            assign(b, view, value, where=mask.with_axes([*range(len(mask.shape)), *[None] * after]))
            return
    scatter(b, subscript, value, lambda _, new: new)


def scatter(
    b: Builder, subscript: Subscript, value: Numeric, update: Callable[[Callable[[], Scalar], Scalar], Scalar]
) -> None:
    """Each picked element in turn becomes the update of itself, read on demand, and its value."""
    view, at = subscript.view, subscript.at
    subscript.arrays = [detached(b, array, view) for array in subscript.arrays]
    shape, count, locate = _picking(b, subscript)
    value = detached(b, value, view)
    source = value if isinstance(value, Scalar) else broadcast(b, value, shape)

    def write_one(point: Shape) -> None:
        place = locate(point)
        new = update(lambda: b.load(view, place), element(b, source, point))
        b.store(view, place, convert(b, new, view.dtype))

    def turns(picked: Shape) -> list[Value]:
        if len(picked) < count:
            return b.loop(shape[at + len(picked)], lambda index, _: turns((*picked, index)))
        b.nest(shape[:at] + shape[at + count :], lambda rest: write_one(rest[:at] + picked + rest[at:]))
        return []

    b.changing(view)
    turns(())


def parse(b: Builder, x: Tensor, key: Any) -> Subscript:
    """Apply the slices, new axes and single indices of a key."""
    parts = [_part(b, part) for part in (key if isinstance(key, tuple) else (key,))]
    used = sum(_axes_used(part) for part in parts)
    ellipses = sum(part is ... for part in parts)
    if used > len(x.shape) or ellipses > 1:
        raise CompileError(f"too many indices for an array with {len(x.shape)} dimensions")
    axes: list[tuple[Value, dict[int, Operand]]] = []
    picked: list[tuple[Value, dict[int, Operand]]] = []
    first, old, at = [FALSE] * len(x.shape), 0, 0
    for part in parts if ellipses else [*parts, ...]:
        covered = range(old, old + (len(x.shape) - used if part is ... else _axes_used(part)))
        if part is None:
            axes.append((TRUE, {}))
        elif part is ...:
            axes += [(x.shape[k], {k: 1}) for k in covered]
        elif isinstance(part, slice):
            first[old], count, step = slices.resolved(b, part, x.shape[old])
            axes.append((count, {old: step}))
        elif isinstance(part, Value):
            first[old] = slices.checked_index(b, part, x.shape[old], is_trusted=b.is_trusted)
        else:
            picked, at = picked + [(x.shape[k], {k: 1}) for k in covered], len(axes)
            for k, length in zip(covered, part.shape, strict=True) if part.dtype.kind == "b" else ():
                same_length(b, x.shape[k], length, "the boolean index does not match the array")
        old = covered.stop
    places = [k for k, part in enumerate(parts) if isinstance(part, Value | Tensor)]
    at = at if places and places[-1] - places[0] < len(places) else 0  # NumPy's rule for separated indices
    view = x.view(axes[:at] + picked + axes[at:], first)
    arrays = [part for part in parts if isinstance(part, Tensor)]
    return Subscript(view, arrays, at, is_element=not view.shape and not ellipses)


def _part(b: Builder, part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, tuple | list) and not part:
        return b.constant(np.zeros(0, int))
    if isinstance(part, tuple | list | range | Rows | Tensor):
        part = as_numeric(b, part)
        if part.shape and not part.dtype.is_whole:
            raise CompileError("arrays used as indices must be of integer or boolean type; use astype(int)")
        if part.shape:
            return part
    index = as_integer(b, part, "an index")
    if as_scalar(b, part).dtype.kind == "b":
        raise CompileError("a single truth value as an index adds an axis; use `if`, or int() on it")
    return index


def _axes_used(part: Any) -> int:
    if isinstance(part, Tensor) and part.dtype.kind == "b":
        return len(part.shape)
    return 0 if part is None or part is ... else 1


def _picking(b: Builder, subscript: Subscript) -> tuple[Shape, int, Callable[[Shape], Shape]]:
    """The shape of what is picked, how many of its axes the index arrays have, and where each point lies."""
    indices = [
        (index, array.dtype.kind == "b")
        for array in subscript.arrays
        for index in (masks.positions(b, array) if array.dtype.kind == "b" else [array])
    ]
    common, at, lengths = (
        broadcast_shape(b, [x.shape for x, _ in indices]),
        subscript.at,
        subscript.view.shape,
    )
    spread = [(broadcast(b, index, common), is_inside) for index, is_inside in indices]

    def locate(point: Shape) -> Shape:
        own = point[at : at + len(common)]
        found = [
            slices.checked_index(b, b.load(index, own).value, length, is_trusted=is_inside)
            for (index, is_inside), length in zip(spread, lengths[at:], strict=False)
        ]
        return (*point[:at], *found, *point[at + len(common) :])

    return lengths[:at] + common + lengths[at + len(indices) :], len(common), locate
