"""A call's arguments as a tree, whose leaves are numbers and arrays for the device, or fixed objects."""

import dataclasses
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType, Types
from tailrace.hw.programs.front.objects import NUMBERS, Record, Scalar, Tensor, like, whole
from tailrace.hw.programs.front.python.calls import is_interpreted
from tailrace.hw.programs.front.python.imports import plain_array, prepare
from tailrace.hw.programs.front.registry import CALLABLES, RECORDS
from tailrace.hw.programs.front.specialisation import Specialisation
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import SIZE, TRUE, Value

MOST_ITEMS = 256
"""In a list or tuple, each of which is an input of its own."""


@dataclass(frozen=True, eq=False)
class Argument:
    """An argument, or a part of one, as the host has it. `name` is its whole path."""

    name: str
    item: Any
    parts: dict[Any, "Argument"] | None

    @classmethod
    def of(cls, name: str, item: Any) -> "Argument":
        """With its parts."""
        if isinstance(item, np.ndarray):
            plain_array(item, name)
        if isinstance(item, tuple | list) and len(item) > MOST_ITEMS:
            raise InputError(f"{name} is a {type(item).__name__} of {len(item):,}; pass np.array({name})")
        if isinstance(item, tuple | list | dict):
            pairs = item.items() if isinstance(item, dict) else enumerate(item)
            return cls(name, item, {key: cls.of(f"{name}[{key!r}]", part) for key, part in pairs})
        fields = _fields(item)
        return cls(
            name, item, None if fields is None else {k: cls.of(f"{name}.{k}", x) for k, x in fields.items()}
        )

    def walk(self) -> Iterator["Argument"]:
        """Itself, and its parts at any depth."""
        yield self
        for part in (self.parts or {}).values():
            yield from part.walk()

    @property
    def is_array(self) -> bool:
        """Whether it lies in device memory."""
        return isinstance(self.item, np.ndarray)

    @property
    def is_number(self) -> bool:
        """Whether it is a scalar input."""
        return isinstance(self.item, NUMBERS) and not isinstance(self.item, Enum)

    @property
    def kind(self) -> str:
        """What another call must have in its place."""
        if self.is_array:
            return f"a {self.item.ndim}-dimensional array of {self.item.dtype.newbyteorder('=')}"
        if self.is_number:
            return (
                f"a NumPy {self.item.dtype}"
                if isinstance(self.item, np.generic)
                else f"a Python {type(self.item).__name__}"
            )
        if self.parts is None:
            return getattr(self.item, "__name__", None) or repr(self.item)
        size = (
            len(self.parts)
            if isinstance(self.item, tuple | list)
            else ", ".join(sorted(map(str, self.parts)))
        )
        return f"a {RECORDS.get(type(self.item), type(self.item)).__name__} of {size}"

    def is_same_fixed(self, other: "Argument") -> bool:
        """For a leaf that is neither a number nor an array."""
        return _identity(self.item) == _identity(other.item)


class Inputs:
    """The symbols of the numbers and arrays in the example's arguments, by name."""

    def __init__(self, roots: list[Argument], types: Types, specialisation: Specialisation) -> None:
        self.specialisation = specialisation
        self.dtypes: dict[str, DType] = {}
        self.symbols: dict[str, tuple[Value, ...]] = {}
        """A number's parts, or an array's address and lengths."""
        for root in roots:
            for leaf in root.walk():
                if leaf.is_array or leaf.is_number:
                    self._add(leaf, types, root.name)

    def _add(self, leaf: Argument, types: Types, root: str) -> None:
        name, item, new = leaf.name, leaf.item, self.specialisation.input
        try:
            dtype = types.of(item.dtype) if leaf.is_array else types.of_number(item)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        self.dtypes[name] = dtype = replace(
            dtype, format=dtype.format and types.named.get(root, dtype.format)
        )
        if leaf.is_array:
            lengths = [new(f"{name}.shape[{k}]", SIZE, n, is_length=True) for k, n in enumerate(item.shape)]
            self.symbols[name] = (values.symbol(name, values.ADDRESS), *lengths)
        elif dtype.is_whole:
            check_fits(leaf, dtype)
            self.symbols[name] = (new(name, dtype.range, int(item)),)
        else:
            suffixes = (".real", ".imag") if dtype.is_complex else ("",)
            self.symbols[name] = tuple(values.symbol(name + suffix, dtype.type) for suffix in suffixes)

    def array(self, name: str) -> Array:
        """As the routine takes it. A length that follows from others by arithmetic keeps its symbol here."""
        (memory, *symbols), dtype = self.symbols[name], self.dtypes[name]
        lengths = [self.specialisation.current(symbol) for symbol in symbols]
        shape = [
            symbol if length.operands else length for symbol, length in zip(symbols, lengths, strict=True)
        ]
        shape += [values.as_value(2)] * dtype.is_complex
        return Array.contiguous(memory, dtype.type, tuple(shape) or (TRUE,))

    def instantiate(self, b: Builder, argument: Argument, made: dict[str, Any]) -> Any:
        """What the function is handed. `made` gets that for each part, by name."""
        name, item = argument.name, argument.item
        parts = {key: self.instantiate(b, part, made) for key, part in (argument.parts or {}).items()}
        current = tuple(map(self.specialisation.current, self.symbols.get(name, ())))
        if argument.is_array:
            item = replace(
                Tensor.of(self.array(name), self.dtypes[name], item.ndim), shape=current[1:], is_shared=True
            )
        elif argument.is_number:
            dtype = self.dtypes[name]
            item = whole(current[0], dtype) if dtype.is_whole else Scalar(dtype, current)
        elif isinstance(item, tuple | list | dict):
            item = parts if isinstance(item, dict) else like(item, list(parts.values()))
        elif argument.parts is not None:
            item = Record(RECORDS.get(type(item), type(item)), parts, type(item))
            prepare(b, item)
        made[name] = item
        return item


def check_fits(leaf: Argument, dtype: DType) -> None:
    """Refuse a Python int beyond 64 bits."""
    if dtype.is_whole and not dtype.range.least <= int(leaf.item) <= dtype.range.greatest:
        raise InputError(f"{leaf.name} is {leaf.item}, but a Python int has 64 bits in a program")


def _fields(item: Any) -> dict[str, Any] | None:
    """Of an object whose fields are inputs."""
    if type(item) in RECORDS:
        fields: dict[str, Any] = RECORDS[type(item)].fields_of(item)
        return fields
    if isinstance(item, (type, Enum, ModuleType, FunctionType, *CALLABLES)) or hasattr(item, "py_func"):
        return None
    if not isinstance(item, SimpleNamespace) and not is_interpreted(type(item)):
        return None
    if dataclasses.is_dataclass(item) and not hasattr(item, "__dict__"):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return (
        dict(vars(item))
        if hasattr(item, "__dict__") and type(item).__module__ != "tailrace.cores.formats"
        else None
    )


def _identity(item: Any) -> Hashable:
    """A function that is made again from the same source and the same objects counts as the same."""
    if isinstance(item, FunctionType):
        held = [*(cell.cell_contents for cell in item.__closure__ or ()), *(item.__defaults__ or ())]
        return item.__code__, *(id(x) if isinstance(x, FunctionType) else _identity(x) for x in held)
    return (type(item), item) if isinstance(item, Hashable) and not isinstance(item, tuple) else id(item)
