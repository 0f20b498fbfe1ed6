"""What a variable holds when its value is known only at run time."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from tailrace.hw.programs.front.dtypes import INT, TRUTH, DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Operand, Value, as_value, linear, within

Shape: TypeAlias = tuple[Value, ...]
Yield: TypeAlias = Callable[[Any], None]
"""Takes what a generator yields."""
NUMBERS = (bool, int, float, complex, np.bool_, np.number)

tick = itertools.count().__next__
"""Orders the births of arrays and regions."""


class _RunTime:
    """Stops Python from treating the object as if it were the value."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise CompileError("this needs a value that is known at compile time; use a constant here")

    __bool__ = __index__ = __float__ = __array__ = _refuse


@dataclass(frozen=True, eq=False)
class Scalar(_RunTime):
    """A number: one value, or a real and an imaginary part.

    A part may be more exact than `dtype`, as constants and fixed-point intermediates are, until it is stored.
    """

    dtype: DType
    parts: tuple[Value, ...]

    @property
    def value(self) -> Value:
        """The only part."""
        (value,) = self.parts
        return value

    @property
    def shape(self) -> Shape:
        """No axes."""
        return ()


def whole(value: Value, dtype: DType = INT) -> Any:
    """An integer or truth value as a variable holds it: a plain number, if it is known."""
    return Scalar(dtype, (value,)) if value.constant is None else dtype.python(value.constant)


def truth_value(value: Value) -> Any:
    """A Python bool."""
    return whole(value, TRUTH)


@dataclass(eq=False)
class Tensor(_RunTime):
    """An ndarray: an affine view of an array in memory, whose element i is at `start + Σ i × steps`.

    Complex numbers have a last axis of two in memory. One that `is_shared` stands for an array that has other
    names, so its `.shape` cannot be assigned to.
    """

    array: Array
    dtype: DType
    shape: Shape
    start: Shape
    steps: tuple[Shape, ...]
    writeable: bool = True
    is_shared: bool = False
    born: int = field(default_factory=tick)

    @classmethod
    def of(cls, array: Array, dtype: DType, rank: int | None = None) -> Tensor:
        """The whole array. A tensor without axes has one of length 1 in memory."""
        rank = len(array.shape) - dtype.is_complex if rank is None else rank
        axes = range(len(array.shape))
        steps = tuple(tuple(as_value(axis == own) for axis in axes) for own in range(rank))
        return cls(array, dtype, array.shape[:rank], (FALSE,) * len(axes), steps)

    @property
    def layout(self) -> tuple[Any, ...]:
        """Equal for tensors that have the same elements in the same places."""
        return self.array, self.dtype, self.shape, self.start, self.steps

    @property
    def is_transposed(self) -> bool:
        """Whether its axes go along those of `array` in another order."""
        moving = [step for step, length in zip(self.steps, self.shape, strict=True) if length is not TRUE]
        along = [axis for step in moving for axis, own in enumerate(step) if own is not FALSE]
        return along != sorted(along)

    @property
    def strides(self) -> Shape:
        """Between neighbours along each axis, in the elements of `array`."""
        return tuple(_dot(step, self.array.strides) for step in self.steps)

    @property
    def offset(self) -> Value:
        """Of the first element, in the elements of `array`."""
        return self.array.offset + _dot(self.start, self.array.strides)

    def locate(self, indices: Sequence[Value]) -> Shape:
        """The indices of an element in `array`."""
        assert len(indices) == len(self.shape)
        columns = ([step[axis] for step in self.steps] for axis in range(len(self.start)))
        return tuple(first + _dot(indices, column) for first, column in zip(self.start, columns, strict=True))

    def view(
        self, axes: Sequence[tuple[Value, Mapping[int, Operand]]], first: Sequence[Value] | None = None
    ) -> Tensor:
        """A view from the element `first`. Each axis has its length, and its step along each of the old."""
        steps = tuple(
            tuple(
                _dot([self.steps[old][axis] for old in along], [as_value(step) for step in along.values()])
                for axis in range(len(self.start))
            )
            for _, along in axes
        )
        start = self.start if first is None else self.locate(first)
        shape = tuple(length for length, _ in axes)
        return Tensor(self.array, self.dtype, shape, start, steps, self.writeable)

    def with_axes(self, order: Sequence[int | None]) -> Tensor:
        """A view with these of the axes, and a new one of length 1 for each None."""
        return self.view([(TRUE, {}) if old is None else (self.shape[old], {old: 1}) for old in order])

    def sliced(self, axis: int, first: Value, length: Value, step: Operand = 1) -> Tensor:
        """A view of a part of one axis."""
        axes = [(length, {k: step}) if k == axis else (n, {k: 1}) for k, n in enumerate(self.shape)]
        return self.view(axes, [first if k == axis else FALSE for k in range(len(axes))])


Numeric: TypeAlias = Scalar | Tensor


def _dot(a: Sequence[Value], b: Sequence[Value]) -> Value:
    terms = [x if y is TRUE else x * y for x, y in zip(a, b, strict=True) if FALSE not in (x, y)]
    return linear((1, term) for term in terms) if len(terms) > 1 else terms[0] if terms else FALSE


class Absent(Enum):
    """What a variable holds when it has no value."""

    UNBOUND = "was never assigned"
    DEAD = "is never read"
    SKIPPED = "failed a comprehension's condition"
    SHARED = "is changed by a generator that runs in turns with this code"


class Option(NamedTuple):
    """One of the things that a `Choice` may be."""

    when: Value
    item: Any


@dataclass(frozen=True, eq=False)
class Choice(_RunTime):
    """One of several things of different types, by the path that the run took. Exactly one `when` holds.

    With `after_loop`, all but the last option mean that a loop ended too early to change the type.
    """

    options: tuple[Option, ...]
    after_loop: bool = False


@dataclass(frozen=True, eq=False)
class Series(_RunTime):
    """What a loop can go over: a count, and the item at each index.

    One that `is_unrolled` takes only constant indices. An item of one that `is_filtered` may be `SKIPPED`.
    An iterator, which Python would use up, has the time when it was `born`.
    """

    count: Value
    item: Callable[[Value], Any]
    is_unrolled: bool = False
    is_filtered: bool = False
    born: int | None = None


@dataclass(eq=False)
class Record(_RunTime):
    """An instance of a class whose methods are interpreted. It may stand for an `original` on the host."""

    cls: type
    fields: dict[str, Any]
    original: type | None = None


class ItemType(NamedTuple):
    """That of a list's items: numbers, arrays of a rank, tuples of `width` numbers, or lists of numbers."""

    dtype: DType
    rank: int
    container: type | None = None
    width: int = 0


@dataclass(eq=False, kw_only=True)
class Rows(Record):
    """A list whose length is known only at run time: the first `count` rows of `room`, which are its fields.

    `site` is the expression that made it. One that `is_inner` is an item of another, and keeps its length.
    """

    kind: ItemType
    site: ast.AST | None = None
    is_inner: bool = False

    @classmethod
    def of(cls, tensor: Tensor, kind: ItemType, site: ast.AST | None = None) -> Rows:
        """With no room to spare."""
        return cls(list, {"room": tensor, "count": whole(tensor.shape[0])}, kind=kind, site=site)

    @property
    def length(self) -> Value:
        """How many items it has."""
        count = self.fields["count"]
        return count.value if isinstance(count, Scalar) else as_value(count)

    @property
    def tensor(self) -> Tensor:
        """The items, which are only read."""
        room: Tensor = self.fields["room"]
        return replace(room.sliced(0, FALSE, self.length), writeable=False)


@dataclass(eq=False, kw_only=True)
class Deque(Rows):
    """Row 0 of its room is its first item if it `grows_left`, and else its last."""

    maxlen: int | None
    grows_left: bool

    @property
    def capacity(self) -> int:
        """The rows of its room."""
        return int(self.fields["room"].shape[0].detail)

    @property
    def length(self) -> Value:
        return within(super().length, Integer(0, self.capacity))

    @property
    def tensor(self) -> Tensor:
        return replace(self.items, writeable=False)

    @property
    def items(self) -> Tensor:
        """A view of them, from the left."""
        room: Tensor = self.fields["room"]
        if self.grows_left:
            return room.sliced(0, FALSE, self.length)
        return room.sliced(0, self.length - 1, self.length, -1)


@dataclass(frozen=True, eq=False)
class Iterator(_RunTime):
    """Items of a stream, which come one at a time. `draw` gives whether there is another, and that item."""

    draw: Callable[[], tuple[Value, Any]]
    most: int | None = None  # items


@dataclass(frozen=True, eq=False)
class Source(_RunTime):
    """A streamed argument, or an array made of some. Each loop over it starts from its first item."""

    name: str
    open: Callable[[], Iterator]
    is_sliced: bool = False


@dataclass(eq=False)
class Scope:
    """The variables of one call or comprehension. `outer` names are those declared nonlocal or global."""

    variables: dict[str, Any]
    parent: Scope | None
    globals: dict[str, Any]
    file: str
    locals: frozenset[str] = frozenset()
    outer: dict[str, type] = field(default_factory=dict)
    function: ast.AST | None = None
    catches: bool = False  # StopIteration


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that is interpreted."""

    name: str
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Bound:
    """A function with its first arguments and some keywords given: a method, or a partial application."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)


def contents(item: Any) -> Iterable[Any]:
    """The item, or what is in it at any depth of tuples, lists, dicts and slices."""
    if isinstance(item, tuple | list | dict | slice):
        parts = (item.start, item.stop, item.step) if isinstance(item, slice) else item
        for part in parts.values() if isinstance(parts, dict) else parts:
            yield from contents(part)
    else:
        yield item


def is_static(item: Any) -> bool:
    """Whether Python can work on it as it is."""
    return not any(isinstance(part, _RunTime | Closure | Bound) for part in contents(item))


def is_same(x: Any, y: Any) -> bool:
    """Whether they are one object, or scalars or tuples with the same contents."""
    if isinstance(x, tuple) and isinstance(y, tuple):
        return len(x) == len(y) and all(map(is_same, x, y))
    return x is y or (
        isinstance(x, Scalar) and isinstance(y, Scalar) and (x.dtype, x.parts) == (y.dtype, y.parts)
    )


def like(original: Any, items: Sequence[Any]) -> Any:
    """A tuple, named tuple or list of the same class, with other items."""
    return getattr(original, "_make", type(original))(items)


def described(item: Any) -> str:
    """What it is, for a message."""
    match item:
        case Scalar():
            return f"a {item.dtype} scalar"
        case Tensor():
            return f"a {len(item.shape)}-dimensional {item.dtype} array"
        case Record():
            return f"a {item.cls.__name__}"
        case Closure() | Bound():
            return "a function"
        case Series() | Iterator():
            return "an iterator"
        case Source():
            return f"the stream {item.name}"
        case tuple() | list():
            return f"a {type(item).__name__} of {len(item)}"
    return repr(item) if item is None or isinstance(item, str) else f"a {type(item).__name__}"
