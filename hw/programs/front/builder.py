"""Collects the statements of a routine, region by region, with the facts that hold at each point."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

from numpy.typing import NDArray

from tailrace.cores.formats import Format
from tailrace.hw.programs.front.dtypes import DType, Types
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.facts import Facts
from tailrace.hw.programs.front.objects import Scalar, Scope, Shape, Tensor, Yield, tick
from tailrace.hw.programs.front.specialisation import Specialisation
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.channels import Name
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Axis,
    Carried,
    Check,
    Fold,
    Load,
    Loop,
    Nest,
    Reduction,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import FALSE, SIZE, TRUE, Integer, Line, Type, Value, as_value, fitted

T = TypeVar("T")
Kind = Literal["routine", "branch", "loop", "points", "generator"]


@dataclass(eq=False)
class Region:
    """A block that is being filled. `index` is that of a user's loop which could be unrolled instead."""

    kind: Kind
    facts: Facts
    index: Value | None = None
    statements: list[Statement] = field(default_factory=list)
    born: int = field(default_factory=tick)


class UnrollError(Exception):
    """Something in the loop with this index needs each turn to be interpreted on its own."""

    def __init__(self, index: Value, refusal: CompileError) -> None:
        self.index, self.refusal = index, refusal


class Requirement(NamedTuple):
    """A condition on the integer inputs that every run would check, so the host does."""

    condition: Value
    message: str
    line: Line | None


class Terms(NamedTuple):
    """The values at one point of a fold, and how such tuples are put together."""

    terms: Sequence[Value]
    types: Sequence[Type]
    identities: Sequence[Value]
    combine: Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


class Builder:
    """A routine in the making."""

    call: Callable[..., Any]
    """Calls any function of the program, for rules that take one."""

    def __init__(self, types: Types, specialisation: Specialisation) -> None:
        self.types, self.specialisation = types, specialisation
        self.line: Line | None = None
        self.is_trusted = False
        """Whether library code is being interpreted."""
        self.regions = [Region("routine", Facts())]
        self.requirements: list[Requirement] = []
        self.constants: dict[Value, tuple[Tensor, NDArray[Any]]] = {}
        """By their memory."""
        self.arithmetic: list[Hashable] = []
        """Each operation so far, with the types that it worked in."""
        self.memo: dict[Hashable, Any] = {}
        """What holds only until an array is changed, or control flow branches or joins."""
        self.transposed: set[Value] = set()
        """The memory of arrays that NumPy would lay out with their axes in another order."""
        self.ordered_like: dict[Value, list[Value]] = {}
        """For the memory of a result, that of the operands whose order of axes NumPy gives it."""
        self.doubtful_copies: dict[Statement, tuple[Value, Value]] = {}
        """Checks that NumPy copies too, with the source's and the copy's memory. Most turn out needless."""
        self.changes = 0
        """How often the program has written to an array that it already had."""
        self.calls = 0
        """How many have been interpreted."""
        self.flattened: dict[Statement, Value] = {}
        """Marks of where an array is viewed in a way that NumPy would copy if it had another layout."""
        self.scopes: list[Scope] = []
        """Of the calls that are being interpreted."""
        self.variables: set[str] = set()
        """The names that the user's code has assigned to."""
        self.lists: dict[int, tuple[list[Any], ast.AST, int]] = {}
        """By identity, the Python lists that the program has made, each with its expression and its birth."""
        self.listed: dict[Statement, Value] = {}
        """The statements that copy an array into a list, where Python keeps the array itself; its address."""
        self.frozen: dict[int, tuple[Any, str]] = {}
        """By identity, the lists, dicts and records that must not change, each with the refusal."""
        self.imports: dict[int, tuple[Any, Any]] = {}
        """By identity, the host's objects that have been read, and what stands for each."""
        self.stream_formats: Mapping[str, Format] | None = None
        """In a stream, the formats by name, and as "" the one for all. Floats take them after translation."""
        self.delegate: Yield | None = None
        """Where the generator that is called next yields to, as in `yield from`."""
        self.site: ast.AST | None = None
        """The call that is being made."""
        self.measured: dict[Value, ast.AST | None] = {}
        """The lengths of deques without a limit, with the expression that made each."""
        self.yielded: dict[int, Any] = {}
        """By identity, the lists that a generator has handed to another."""
        self._chosen: set[Value] = set()
        self._nowhere: dict[Type, Value] = {}

    @property
    def region(self) -> Region:
        """The innermost."""
        return self.regions[-1]

    @property
    def facts(self) -> Facts:
        """What holds here."""
        return self.region.facts

    @property
    def is_stream(self) -> bool:
        """Whether the function is a stream's, and not a program's."""
        return self.stream_formats is not None

    def keep(self, tensor: Tensor) -> None:
        """In a stream, the array has been copied where Python keeps the array itself: it must not change."""
        self.emit(Name, tensor.array.memory, None)

    @property
    def is_conditional(self) -> bool:
        """Whether this point lies in a branch."""
        return any(region.kind == "branch" for region in self.regions)

    @contextmanager
    def inside(self, kind: Kind, condition: Value = TRUE, index: Value | None = None) -> Iterator[Region]:
        """A new region, in which the condition holds. The caller makes a statement of it."""
        memo, changes, self.memo = self.memo, self.changes, {}
        self.regions.append(Region(kind, self.facts.assuming(condition), index))
        try:
            yield self.region
        finally:
            self.regions.pop()
            self.memo = memo if kind == "points" and changes == self.changes else {}

    def emit(self, kind: Callable[..., Statement], *fields: Any, **options: Any) -> None:
        """Add a statement for the current line."""
        self.stamp(*fields)
        self.region.statements.append(kind(*fields, **options, origin=self.line))

    def stamp(self, *items: Any) -> None:
        """Give the current line to the values in these items that have none yet."""
        pending = list(items)
        while pending:
            item = pending.pop()
            if isinstance(item, tuple):
                pending += item
            elif isinstance(item, Value) and item.origin is None and item.constant is None:
                item.origin = self.line
                pending += item.operands

    def assume(self, condition: Value) -> None:
        """The condition holds from here on."""
        self.region.facts = self.facts.assuming(condition)

    def check(self, condition: Value, exception: type[Exception], message: str) -> None:
        """Stop the run with that exception unless the condition holds."""
        if not self.facts.proves(condition):
            self.emit(Check, condition, exception, message)
            self.assume(condition)

    def check_range(self, value: Value, type: Integer, exception: type[Exception], message: str) -> None:
        """Stop the run with that exception unless the value lies in the range."""
        above, below = self.facts.decide(value >= type.least), self.facts.decide(value <= type.greatest)
        self.check(above & below, exception, message)

    def require(self, condition: Value, message: str) -> None:
        """A condition on shapes, with a ValueError. The host checks it, if it can and every run would."""
        if self.facts.proves(condition):
            return
        in_example = self.specialisation.in_example(condition) if len(self.regions) == 1 else None
        if in_example == 0:
            raise CompileError(message)
        if in_example:
            self.requirements.append(Requirement(condition, message, self.line))
            self.assume(condition)
        self.check(condition, ValueError, message)

    def static(self, value: Value, what: str) -> int:
        """The integer at compile time. For that, inputs are fixed, or a loop is unrolled."""
        if (known := self.facts.canonical(value).constant) is not None:
            return known
        if self.specialisation.decides(value):
            number = self.specialisation.fix(value, self.line)
            self.assume(value.equals(number))
            return number
        refusal = CompileError(
            f"{what} must be known at compile time, but changes during the run; "
            "make it a constant, an argument or an array's length"
        )
        raise self.unrolling(refusal, value)

    def unrolling(self, refusal: CompileError, value: Value | None = None) -> Exception:
        """What to raise to have the innermost loop unrolled in which the value changes, if there is one."""
        for region in reversed(self.regions):
            if region.index is not None and (value is None or value.rank >= region.index.rank):
                return UnrollError(region.index, refusal)
        return refusal

    def allocate(self, shape: Shape, dtype: DType) -> Tensor:
        """A new array that holds junk."""
        tensor = new_tensor("temporary", tuple(map(self.facts.canonical, shape)), dtype)
        self.emit(Allocate, tensor.array)
        return tensor

    def constant(self, elements: NDArray[Any]) -> Tensor:
        """An array that the host supplies with every call."""
        tensor = new_tensor("constant", tuple(map(as_value, elements.shape)), self.types.of(elements.dtype))
        self.constants[tensor.array.memory] = replace(tensor), elements
        tensor.is_shared = True
        return tensor

    def nowhere(self, element: Type) -> Value:
        """An address for an array that a path does not have."""
        if element not in self._nowhere:
            self._nowhere[element] = values.symbol("nowhere", values.ADDRESS)
            array = Array.contiguous(self._nowhere[element], element, (TRUE,))
            self.regions[0].statements.insert(0, Allocate(array, origin=self.line))
        return self._nowhere[element]

    def chosen_memory(self, name: str) -> Value:
        """A symbol for an address that control flow chooses."""
        memory = values.symbol(name, values.ADDRESS)
        self._chosen.add(memory)
        return memory

    def may_overlap(self, a: Tensor, b: Tensor) -> bool:
        """Whether they may share memory. Room that is allocated after a choice was not chosen."""
        older, younger = sorted((a.array.memory, b.array.memory), key=lambda memory: memory.rank)
        return older is younger or younger in self._chosen

    def laid_out_like(self, result: Tensor, operands: Sequence[object]) -> Tensor:
        """The result, which NumPy gives the order of its operands' axes, unless they disagree."""
        spanning = [x for x in operands if isinstance(x, Tensor) and sum(n is not TRUE for n in x.shape) > 1]
        if spanning and all(x.is_transposed != (x.array.memory in self.transposed) for x in spanning):
            self.transposed.add(result.array.memory)
        self.ordered_like[result.array.memory] = [x.array.memory for x in spanning]
        return result

    def flattening(self, x: Tensor) -> None:
        """To be called where a view is made that NumPy makes only of a contiguous array."""
        if not self.is_trusted:
            self.emit(Check, TRUE, ValueError, "a mark")
            self.flattened[self.region.statements[-1]] = x.array.memory

    def load(self, tensor: Tensor, indices: Sequence[Value]) -> Scalar:
        """An element."""
        parts = []
        for place in _places(tensor, indices):
            parts.append(values.symbol(tensor.array.memory.detail, tensor.array.element))
            self.emit(Load, parts[-1], tensor.array, place)
        if tensor.array.memory in self.constants and tensor.dtype.kind in "iu":
            original, known = self.constants[tensor.array.memory]
            if known.size and original.dtype == tensor.dtype:
                parts = [values.within(parts[0], Integer(int(known.min()), int(known.max())))]
        return Scalar(tensor.dtype, tuple(parts))

    def store(self, tensor: Tensor, indices: Sequence[Value], x: Scalar, when: Value = TRUE) -> None:
        """Write an element that has the tensor's type."""
        for place, part in zip(_places(tensor, indices), x.parts, strict=True):
            self.emit(Store, tensor.array, place, fitted(part, tensor.array.element), when)

    def changing(self, tensor: Tensor) -> None:
        """To be called before the program writes to an array that it already has."""
        if not tensor.writeable:
            raise CompileError(
                "this array is read-only, as a broadcast, a diagonal or an item of a list that grows is; "
                "write to a .copy() of it"
            )
        self.memo, self.changes = {}, self.changes + 1

    def nest(self, shape: Shape, body: Callable[[Shape], None]) -> None:
        """The body at every point, in any order."""
        self._emit_nest(*self._at_points(shape, body)[:2])

    def build(self, shape: Shape, element: Callable[[Shape], Scalar]) -> Tensor:
        """A new array with the function's value at each point."""

        def body(indices: Shape) -> Tensor:
            x = element(indices)
            tensor = new_tensor("temporary", lengths, x.dtype, None if x.dtype.is_whole else x.parts[0].type)
            self.store(tensor, indices, x)
            return tensor

        lengths = tuple(map(self.facts.canonical, shape))
        axes, block, tensor = self._at_points(shape, body)
        self.emit(Allocate, tensor.array)
        self._emit_nest(axes, block)
        return tensor

    def fold(self, shape: Shape, terms: Callable[[Shape], Terms]) -> list[Value]:
        """The terms at all points, put together."""
        axes, block, found = self._at_points(shape, terms, keeps_axis=True)
        left, right, results = (
            [values.symbol(name, type) for type in found.types] for name in ("left", "right", "total")
        )
        combined = map(fitted, found.combine(left, right), found.types)
        columns = zip(
            results,
            map(fitted, found.terms, found.types),
            found.identities,
            left,
            right,
            combined,
            strict=True,
        )
        self.emit(Fold, axes, block, tuple(Reduction(*column) for column in columns))
        return results

    def loop(
        self,
        count: Value,
        body: Callable[[Value, Sequence[Value]], Sequence[Value]],
        carried: Sequence[tuple[str, Type, Value]] = (),
    ) -> list[Value]:
        """Turns in order. Each takes and gives the carried values, which have a name, a type and a start."""
        index = index_below(count)
        current, final = ([values.symbol(name, type) for name, type, _ in carried] for _ in range(2))
        with self.inside("points", index < count) as region:
            following = [fitted(x, own.type) for x, own in zip(body(index, current), current, strict=True)]
        rows = zip(current, (initial for *_, initial in carried), following, final, strict=True)
        self.emit(
            Loop, index, as_count(count), tuple(region.statements), tuple(Carried(*row) for row in rows)
        )
        return final

    def _at_points(
        self, shape: Shape, body: Callable[[Shape], T], *, keeps_axis: bool = False
    ) -> tuple[tuple[Axis, ...], tuple[Statement, ...], T]:
        """Axes of length 1 are left out."""
        counts = [self.facts.canonical(length) for length in shape]
        indices = tuple(FALSE if count is TRUE else index_below(count) for count in counts)
        axes = [Axis(i, as_count(n)) for i, n in zip(indices, counts, strict=True) if n is not TRUE]
        if keeps_axis and not axes:
            axes.append(Axis(index_below(TRUE), TRUE))
        with self.inside("points") as region:
            for index, count in axes:
                self.assume(index < count)
            result = body(indices)
        return tuple(axes), tuple(region.statements), result

    def _emit_nest(self, axes: tuple[Axis, ...], block: tuple[Statement, ...]) -> None:
        if not axes:
            self.region.statements += block
        elif any(isinstance(statement, Allocate) for statement in walk(block)):
            for index, count in reversed(axes):
                block = (Loop(index, count, block, origin=self.line),)
            self.region.statements += block
        elif all(axis.count is not FALSE for axis in axes):
            self.emit(Nest, axes, block)


def new_tensor(name: str, shape: Shape, dtype: DType, element: Type | None = None) -> Tensor:
    """A contiguous array at a new address."""
    lengths = tuple(map(as_count, shape)) + (as_value(2),) * dtype.is_complex
    array = Array.contiguous(values.symbol(name, values.ADDRESS), element or dtype.type, lengths or (TRUE,))
    return replace(Tensor.of(array, dtype.strong, len(shape)), shape=shape)


def as_count(value: Value) -> Value:
    """A value that is never negative, with a range that says so."""
    return values.within(value, Integer(0, max(value.range.greatest, 0)))


def index_below(count: Value, name: str = "i", most: int = SIZE.greatest) -> Value:
    """A new symbol for the index of a loop with that count, which is at most `most`."""
    return values.symbol(name, Integer(0, max(min(count.range.greatest, most) - 1, 1)))


def _places(tensor: Tensor, indices: Sequence[Value]) -> list[Shape]:
    place = tensor.locate(indices)
    return [place, (*place[:-1], TRUE)] if tensor.dtype.is_complex else [place]
