"""Bring what a variable holds on two paths to one form, so that only the values in it differ.

Those values are its *leaves*: the parts of scalars, and the addresses and layouts of arrays. Things that have
no common form become a `Choice`. Where a path has no value for a leaf, that is junk.
"""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tailrace.hw.programs.front.arrays.reshaping import strided
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import INT, DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, convert, held, plain
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Absent,
    Bound,
    Choice,
    Closure,
    Iterator,
    Option,
    Record,
    Scalar,
    Series,
    Tensor,
    described,
    like,
)
from tailrace.hw.programs.front.python.state import Heap
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import BOOL, FALSE, SIZE, TRUE, Integer, Type, Value

MERGED = (
    "this {} was chosen by a branch or carried by a loop, so it cannot be changed in place; "
    "build a new one, or use an array"
)
_PLACE = Integer.of(33, signed=True)
_JUNK: set[Value] = set()


class Role(NamedTuple):
    """What a leaf is, and a type that holds all it can be. For an address, that is the element's."""

    kind: Literal["number", "int", "memory", "length", "place"]
    type: Type


@dataclass(frozen=True, eq=False)
class Copied:
    """A list, dict, record or slice that is merged by its contents."""

    original: Any
    keys: tuple[Any, ...]
    items: tuple[Any, ...]


class Merger:
    """For paths that part where these containers exist."""

    def __init__(self, b: Builder, heap: Heap) -> None:
        self.b, self.heap = b, heap

    def unify(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Both in one form."""
        if x is Absent.DEAD or y is Absent.DEAD:
            other = self._lasting(y if x is Absent.DEAD else x)
            return (_blank(other), other) if x is Absent.DEAD else (other, _blank(other))
        return self._alike(x, y) or self._either(x, y)

    def fill(self, leaf: Value, other: Value, role: Role, is_known: Callable[[Value], bool]) -> Value:
        """The leaf or, for junk, the other path's if that is known here, or else any value."""
        if not is_junk(leaf):
            return leaf
        if role.kind == "memory":
            return other if is_known(other) and not is_junk(other) else self.b.nowhere(role.type)
        if is_known(other) and not is_junk(other):
            return other
        if isinstance(other.type, Integer):
            return values.as_value(min(max(0, other.range.least), other.range.greatest))
        return values.constant(0, other.type)

    def finished(self, item: Any) -> Any:
        """As a variable holds it."""
        match item:
            case Scalar():
                return plain(item)
            case tuple():
                return like(item, [self.finished(part) for part in item])
            case Choice():
                options = [Option(when, self.finished(x)) for when, x in item.options if when is not FALSE]
                certain = [x for when, x in options if when is TRUE or len(options) == 1]
                return certain[0] if certain else replace(item, options=tuple(options))
            case Copied():
                return self._container(item, [self.finished(part) for part in item.items])
        return item

    def _alike(self, x: Any, y: Any) -> tuple[Any, Any] | None:
        if x is y or _same_constant(x, y):
            return x, x
        if isinstance(x, (Scalar, *NUMBERS)) and isinstance(y, (Scalar, *NUMBERS)):
            return self._scalars(as_scalar(self.b, x), as_scalar(self.b, y))
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            if (x.dtype, x.array.element, len(x.shape)) != (y.dtype, y.array.element, len(y.shape)):
                return None
            x, y = (x, y) if (x.steps, len(x.start)) == (y.steps, len(y.start)) else (strided(x), strided(y))
            return (
                (x, y)
                if x.writeable == y.writeable
                else (replace(x, writeable=False), replace(y, writeable=False))
            )
        if isinstance(x, tuple) and type(x) is type(y) and len(x) == len(y):
            both = [self.unify(*pair) for pair in zip(x, y, strict=True)]
            return like(x, [pair[0] for pair in both]), like(y, [pair[1] for pair in both])
        x, y = copied(x), copied(y)
        if isinstance(x, Copied) and isinstance(y, Copied) and _class(x) == _class(y):
            self._freeze(x.original, y.original)
            first, second = self.unify(x.items, y.items)
            return replace(x, items=first), replace(y, items=second)
        return None

    def _scalars(self, x: Scalar, y: Scalar) -> tuple[Scalar, Scalar] | None:
        """A Python number takes the type of a NumPy one, as it would in their first operation together."""
        dtype: DType = x.dtype
        if x.dtype != y.dtype:
            if not x.dtype.weak and not y.dtype.weak and x.dtype.numpy != y.dtype.numpy:
                return None
            dtype = self.b.types.promoted(x.dtype, y.dtype)
            if dtype.kind in "iu" and not all(dtype.range.holds(own.value.range) for own in (x, y)):
                if dtype.numpy == np.uint64 and any(own.value.range.signed for own in (x, y)):
                    return None
                dtype = dtype if dtype.numpy.itemsize == 8 else INT
        return held(self.b, x, dtype), held(self.b, y, dtype)

    def _either(self, x: Any, y: Any) -> tuple[Choice, Choice]:
        ours, theirs = (list(z.options) if isinstance(z, Choice) else [Option(TRUE, z)] for z in (x, y))
        both: list[tuple[Option, Option]] = []
        for when, item in ours:
            for at, option in enumerate(theirs):
                if alike := self._alike(item, option.item):
                    both.append((Option(when, alike[0]), Option(theirs.pop(at).when, alike[1])))
                    break
            else:
                own, blank = self.unify(item, Absent.DEAD)
                both.append((Option(when, own), Option(FALSE, blank)))
        for when, item in theirs:
            blank, own = self.unify(Absent.DEAD, item)
            both.append((Option(FALSE, blank), Option(when, own)))
        after_loop = any(isinstance(z, Choice) and z.after_loop for z in (x, y))
        return Choice(tuple(p[0] for p in both), after_loop), Choice(tuple(p[1] for p in both), after_loop)

    def _lasting(self, item: Any) -> Any:
        """What only one path has, in a form that outlasts the path."""
        is_old = self.heap.reaches(item) or any(item is own for _, own in self.b.imports.values())
        match item if is_old else copied(item):
            case Scalar() if not item.dtype.is_whole:
                return convert(self.b, item, item.dtype)
            case tuple():
                return like(item, [self._lasting(part) for part in item])
            case Choice():
                return replace(
                    item, options=tuple(Option(when, self._lasting(x)) for when, x in item.options)
                )
            case Copied() as own:
                return replace(own, items=self._lasting(own.items))
            case Closure() if id(item.scope) in self.heap.containers and not item.defaults:
                return item
            case Closure() | Bound() | Series() | Iterator() if not is_old:
                raise self.b.unrolling(
                    CompileError(
                        f"{described(item)} cannot outlast a branch or a loop's turn; make it before"
                    )
                )
        return item

    def _freeze(self, *containers: Any) -> None:
        for container in containers:
            name = described(container).split()[1]
            self.b.frozen.setdefault(id(container), (container, MERGED.format(name)))

    def _container(self, copied: Copied, items: list[Any]) -> Any:
        original, mapping = copied.original, dict(zip(copied.keys, items, strict=True))
        if isinstance(original, slice):
            return slice(*items)
        made = replace(original, fields=mapping) if isinstance(original, Record) else mapping
        result = items if isinstance(original, list) else made
        self._freeze(result)
        return result


def with_leaves(item: Any, change: Callable[[Value, Role], Value]) -> Any:
    """The item with each leaf changed. An array that stays as it is keeps its identity."""
    match item:
        case Scalar():
            role = Role("int" if item.dtype == INT else "number", item.dtype.type)
            return Scalar(item.dtype, tuple(change(part, role) for part in item.parts))
        case Tensor():
            return _tensor_with_leaves(item, change)
        case tuple():
            return like(item, [with_leaves(part, change) for part in item])
        case Choice():
            options = [
                Option(change(x, Role("number", BOOL)), with_leaves(y, change)) for x, y in item.options
            ]
            return replace(item, options=tuple(options))
        case Copied():
            return replace(item, items=with_leaves(item.items, change))
    return item


def leaves(item: Any) -> list[tuple[Value, Role]]:
    """In the order of `with_leaves`."""
    found: list[tuple[Value, Role]] = []

    def note(leaf: Value, role: Role) -> Value:
        found.append((leaf, role))
        return leaf

    with_leaves(item, note)
    return found


def replaced(item: Any, new: list[Value]) -> Any:
    """The item with these leaves."""
    remaining = iter(new)
    return with_leaves(item, lambda *_: next(remaining))


def form(item: Any) -> Hashable:
    """Equal for items that differ only in their leaves."""
    match item:
        case Scalar():
            return item.dtype
        case Tensor():
            return item.dtype, len(item.shape), len(item.start), item.writeable
        case tuple():
            return tuple(map(form, item))
        case Choice():
            return Choice, *(form(option.item) for option in item.options)
        case Copied():
            return _class(item), form(item.items)
    return id(item)


def is_junk(leaf: Value) -> bool:
    """Whether the path has no value for it."""
    return not _JUNK.isdisjoint(leaf.symbols)


@functools.cache
def _junk(type: Type) -> Value:
    symbol = values.symbol("junk", type)
    _JUNK.add(symbol)
    return symbol


def _blank(item: Any) -> Any:
    return with_leaves(item, lambda _, role: _junk(values.ADDRESS if role.kind == "memory" else role.type))


def _tensor_with_leaves(x: Tensor, change: Callable[[Value, Role], Value]) -> Tensor:
    def each(group: tuple[Value, ...], role: Role) -> tuple[Value, ...]:
        return tuple(change(leaf, role) for leaf in group)

    old, length, place = x.array, Role("length", SIZE), Role("place", _PLACE)
    memory = change(old.memory, Role("memory", old.element))
    array = Array(
        memory, old.element, each(old.shape, length), each(old.strides, place), change(old.offset, place)
    )
    shape, start, steps = each(x.shape, length), each(x.start, place), x.steps
    new = Tensor(array, x.dtype, shape, start, tuple(each(step, place) for step in steps), x.writeable, True)
    return x if new.layout == x.layout else new


def _same_constant(x: Any, y: Any) -> bool:
    return type(x) is type(y) and isinstance(x, (*NUMBERS, str, range, np.dtype)) and repr(x) == repr(y)


def copied(item: Any) -> Any:
    """A list, dict, record or slice by its contents. Anything else stays as it is."""
    match item:
        case list():
            return Copied(item, tuple(range(len(item))), tuple(item))
        case dict() | Record():
            mapping = item if isinstance(item, dict) else item.fields
            return Copied(item, tuple(mapping), tuple(mapping.values()))
        case slice():
            return Copied(item, (0, 1, 2), (item.start, item.stop, item.step))
    return item


def _class(copied: Copied) -> Any:
    original = copied.original
    return getattr(original, "cls", type(original)), getattr(original, "kind", None), copied.keys
