"""What a routine puts out, and how the host makes the function's results from that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tailrace.hw.programs.front import patterns
from tailrace.hw.programs.front.builder import Builder, as_count
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import convert, narrowed
from tailrace.hw.programs.front.objects import (
    Absent,
    Choice,
    ItemType,
    Record,
    Rows,
    Scalar,
    Tensor,
    described,
    is_static,
    like,
)
from tailrace.hw.programs.front.registry import RECORDS
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import TRUE, Value


@dataclass
class Run:
    """The routine's outputs, and the call's arguments by name."""

    outputs: Sequence[Any]
    arguments: dict[str, Any]
    arrays: dict[int, NDArray[Any]] = field(default_factory=dict)
    """Those that have been decoded, so that views of one array stay so."""


Reader: TypeAlias = Callable[[Run], Any]


class Outputs:
    """Collects outputs. `given` has what the function was handed, by name."""

    def __init__(self, b: Builder, given: dict[str, Any]) -> None:
        self.b = b
        self.places: dict[Value | Array, int] = {}
        self._names = {
            id(item): name for name, item in given.items() if isinstance(item, Tensor | Record | list | dict)
        }
        self._arguments = {x.array.memory: (name, x) for name, x in given.items() if isinstance(x, Tensor)}

    def reader(self, item: Any, when: Value = TRUE) -> Reader:
        """What makes the item on the host. It exists only where `when` holds."""
        if id(item) in self._names:
            return lambda run: run.arguments[self._names[id(item)]]
        match item:
            case Scalar():
                x = convert(self.b, item, item.dtype) if not item.dtype.is_whole else item
                parts = self._numbers([narrowed(x.value, x.dtype)] if x.dtype.is_whole else x.parts)
                return lambda run: patterns.decode_scalar(parts(run), x.dtype)
            case Tensor():
                return self._tensor(item, when)
            case Rows():
                rows = self._tensor(item.tensor, when)
                return lambda run: _listed(rows(run), item.kind)
            case Choice():
                holds = self._numbers([option.when for option in item.options])
                options = [self.reader(option.item, when & option.when) for option in item.options]
                return lambda run: options[holds(run).index(1)](run)
            case tuple() | list():
                items = [self.reader(part, when) for part in item]
                return lambda run: like(item, [read(run) for read in items])
            case dict():
                fields = {key: self.reader(part, when) for key, part in item.items()}
                return lambda run: {key: read(run) for key, read in fields.items()}
            case Record() if item.cls not in RECORDS.values():
                read = self.reader(dict(item.fields), when)
                return lambda run: _instance(item.cls, read(run))
            case Record() if hasattr(item.cls, "original_of"):
                read = self.reader({name: item.fields[name] for name in item.cls.__annotations__}, when)
                stand_in: Any = item.cls
                return lambda run: stand_in.original_of(read(run), _class_for(stand_in, run))
        if not is_static(item) or isinstance(item, Absent):
            raise CompileError(
                f"{described(item)} cannot leave the device; return numbers, arrays and tuples"
            )
        return lambda run: item

    def whole_array(self, array: Array, dtype: DType) -> Reader:
        """Its parts, in a new array."""
        place = self.places.setdefault(array, len(self.places))

        def read(run: Run) -> NDArray[Any]:
            if place not in run.arrays:
                run.arrays[place] = patterns.decode_array(run.outputs[place], dtype, array.element)
            return run.arrays[place]

        return read

    def _numbers(self, group: Iterable[Value]) -> Callable[[Run], list[int]]:
        group = list(group)
        self.b.stamp(*group)
        places = [
            None if x.constant is not None else self.places.setdefault(x, len(self.places)) for x in group
        ]
        return lambda run: [
            x.detail if at is None else int(run.outputs[at]) for x, at in zip(group, places, strict=True)
        ]

    def _tensor(self, x: Tensor, when: Value) -> Reader:
        """A view of an argument is one on the host too."""
        name, argument = self._arguments.get(x.array.memory, (None, None))
        base: Reader
        if name is not None and argument is not None and argument.array == x.array:
            base = lambda run: patterns.parts_of(run.arguments[name])  # noqa: E731
        else:
            shape = tuple(values.select(when, as_count(length), 0) for length in x.array.shape)
            base = self.whole_array(x.array._replace(shape=shape), x.dtype)
        shape_of, start_of, *steps_of = map(self._numbers, (x.shape, x.start, *x.steps))
        return lambda run: _view(
            base(run), x.dtype, shape_of(run), start_of(run), [own(run) for own in steps_of]
        )


def _view(
    base: NDArray[Any], dtype: DType, shape: list[int], start: list[int], steps: list[list[int]]
) -> Any:
    if 0 in shape:
        return np.empty(shape, dtype.numpy)
    strides = [int(np.dot(step, base.strides)) for step in steps]
    if (tuple(shape), tuple(strides)) == (base.shape, base.strides) and not any(start):
        return base
    first = base[tuple(slice(index, None) for index in start)]
    if not dtype.is_complex:
        return as_strided(first, shape, strides)
    whole = np.result_type(base.dtype, 1j).newbyteorder(base.dtype.byteorder)
    return as_strided(first, (*shape, 2), (*strides, base.itemsize)).view(whole)[..., 0]


def _listed(rows: NDArray[Any], kind: ItemType) -> list[Any]:
    items = rows.tolist() if kind.dtype.weak else list(rows)
    return items if kind.container is None else [kind.container(item) for item in items]


def _class_for(stand_in: type, run: Run) -> type:
    """The host's class for that one of the library's: an argument's if there is such, or else the last."""
    classes = [each for each, own in RECORDS.items() if own is stand_in]
    return next((type(x) for x in run.arguments.values() if type(x) in classes), classes[-1])


def _instance(cls: type, fields: dict[str, Any]) -> Any:
    instance: Any = cls.__new__(cls)  # type: ignore[call-overload]
    for name, item in fields.items():
        object.__setattr__(instance, name, item)
    return instance


def description(item: Any) -> Any:
    """For the manifest."""
    match item:
        case Scalar() | Tensor():
            format = {} if item.dtype.format is None else {"format": str(item.dtype.format)}
            shape = {"shape": [length.constant for length in item.shape]} if isinstance(item, Tensor) else {}
            return {"dtype": str(item.dtype.numpy), **format, **shape}
        case Rows():
            return description(item.tensor)
        case Choice():
            return {"one_of": [description(option.item) for option in item.options]}
        case tuple() | list():
            return [description(part) for part in item]
        case dict() | Record():
            fields = item if isinstance(item, dict) else item.fields
            return {"fields": {str(key): description(part) for key, part in fields.items()}}
    return None if item is None else {"constant": repr(item)}
