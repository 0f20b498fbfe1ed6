"""A stream's arguments, parameters and results: their formats, and the user's numbers as their bits."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.lib import data
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import (
    DEFAULT_FORMAT,
    Boolean,
    Fixed,
    Format,
    dtype_of,
    is_numpy_integer,
    parse_format,
)
from tailrace.cores.graph.circuit import Port
from tailrace.cores.graph.datapath import layout
from tailrace.cores.limbs import Patterns
from tailrace.hw.hls.kernel import Variable, common_format
from tailrace.hw.hls.trace import RESERVED_NAMES, Formats, Shapes, checked_shape
from tailrace.hw.programs.front.numbers.convert import BINARY64
from tailrace.hw.streams import ALL

_COMPLEX = {"complex64": "binary32", "complex128": "binary64"}
_WHOLE_PARAMETER = parse_format("int32")


@dataclass(frozen=True, eq=False, kw_only=True)
class Field(Variable):
    """`dtype` is what Python sees. A complex number has a last axis of two, which `shape` includes."""

    dtype: np.dtype[Any]

    @classmethod
    def of(
        cls, name: str, format: Format | Boolean, dtype: Any, shape: tuple[int, ...], default: Any = None
    ) -> "Field":
        """With the user's shape."""
        parts = (2,) * (np.dtype(dtype).kind == "c")
        return cls(name, format, np.empty(shape + parts, object), default, dtype=np.dtype(dtype))

    @property
    def own_shape(self) -> tuple[int, ...]:
        """The shape of one of the user's values."""
        return self.shape[: -1 if self.dtype.kind == "c" else None]

    def parts(self, values: ArrayLike) -> NDArray[Any]:
        """The user's values as real numbers, [..., *shape]."""
        array = self.as_array(values) if self.dtype.kind != "c" else np.asarray(values)
        if self.dtype.kind == "c":
            return self.as_array(np.stack([array.real, array.imag], axis=-1))
        if array.dtype.kind == "c":
            raise InputError(
                f"{self.name} is complex; declare that, as in format={{{self.name!r}: 'complex64'}}"
            )
        if self.dtype.kind != "f" and array.dtype.kind == "f" and np.any(array % 1):
            remedy = (
                "give it a format with a fraction" if self.default is None else "write its default as a float"
            )
            raise InputError(f"{self.name} is a whole number, not {array[array % 1 != 0].flat[0]}; {remedy}")
        return array

    def numbers(self, patterns: Patterns) -> NDArray[Any]:
        """Bit patterns as Python would have the values."""
        if isinstance(self.format, Fixed) and self.dtype.kind in "iu":
            return self.format.units(patterns).astype(self.dtype)
        parts = np.ascontiguousarray(self.format.decode(patterns))
        with np.errstate(over="ignore"):
            return (parts.view(complex)[..., 0] if self.dtype.kind == "c" else parts).astype(self.dtype)


def layout_of(fields: tuple[Field, ...]) -> data.StructLayout:
    """The payload of a stream, or the parameters."""
    return layout([Port(field.name, field.format.width, field.nodes) for field in fields])


def is_whole(format: Format | None) -> bool:
    """Whether an argument in it is an integer."""
    return isinstance(format, Fixed) and not format.fraction_bits


class Signature:
    """A generator function's arguments and parameters. `formats` has the user's by name, and `ALL`."""

    def __init__(self, function: Callable[..., Any], format: Formats, shapes: Shapes) -> None:
        self.name = getattr(getattr(function, "func", function), "__name__", "stream").strip("<>")
        try:
            self.python = inspect.signature(function)
        except (TypeError, ValueError):
            raise InputError(f"{function!r} is no stream; pass a generator function") from None
        if not isinstance(shapes, Mapping):
            raise InputError(
                f"shapes is {shapes!r}; give a dict, with an entry for each argument that needs one"
            )
        given: dict[str, Any] = dict(format) if isinstance(format, Mapping) else {ALL: format}
        names = {key: _COMPLEX.get(_name_of(own)) for key, own in given.items()}
        self._complex = {key for key, name in names.items() if name}
        self._truths = {key for key, own in given.items() if _name_of(own) == "bool"}
        self.formats = {
            key: parse_format(names[key] or x) for key, x in given.items() if key not in self._truths
        }
        self._shapes, constants = shapes, getattr(function, "keywords", {})
        arguments, parameters = [], []
        for own in self.python.parameters.values():
            if own.kind is own.VAR_POSITIONAL:
                raise InputError(
                    f"{self.name} takes *{own.name}; name each argument, since each becomes a port"
                )
            if own.kind is own.VAR_KEYWORD or own.name in constants:
                continue
            if own.kind is not own.KEYWORD_ONLY and own.default is own.empty:
                arguments.append(self._argument(own.name))
            elif own.default is own.empty or _is_numeric(own.default):
                parameters.append(
                    self._parameter(own.name, None if own.default is own.empty else own.default)
                )
        self.arguments, self.parameters = tuple(arguments), tuple(parameters)
        if not arguments:
            raise InputError(f"{self.name} has no positional argument, so it has nothing to stream")
        if unknown := self._truths - {ALL, *self.python.parameters}:
            raise InputError(f"only an argument takes the format bool, and {min(unknown)!r} is none")
        if unknown := shapes.keys() - {field.name for field in arguments + parameters}:
            raise InputError(f"shapes names {min(unknown)!r}, which is no argument of {self.name}")

    @property
    def is_exact(self) -> bool:
        """Whether floats keep the formats of their dtypes."""
        reals = [x.format for x in self.arguments + self.parameters if x.dtype.kind in "fc"]
        named = [format for format in self.formats.values() if not is_whole(format)]
        return all(format == BINARY64 for format in [*reals, *named, self.working_format])

    @property
    def working_format(self) -> Format:
        """That of a float which is made of integers and constants alone."""
        if ALL in self.formats:
            return self._real_format(ALL)
        reals: list[Any] = [x.format for x in self.arguments if x.dtype.kind in "fc"]
        reals = reals or [format for format in self.formats.values() if not is_whole(format)]
        return common_format(reals or [DEFAULT_FORMAT])

    def _real_format(self, name: str) -> Format:
        common = self.formats.get(ALL, DEFAULT_FORMAT)
        own = self.formats.get(name, common) if name != ALL else common
        return DEFAULT_FORMAT if is_whole(own) and (name == ALL or name not in self.formats) else own

    def _shape(self, name: str, default: Any = 0) -> tuple[int, ...]:
        return checked_shape(name, self._shapes.get(name, np.shape(0 if default is None else default)))

    def _argument(self, name: str) -> Field:
        if (ALL if name not in {*self.formats, *self._truths} else name) in self._truths:
            return Field.of(name, Boolean(), bool, self._shape(name))
        format = self.formats.get(name, self.formats.get(ALL, DEFAULT_FORMAT))
        is_complex = (name if name in self.formats else ALL) in self._complex
        return Field.of(name, format, complex if is_complex else _dtype(format), self._shape(name))

    def _parameter(self, name: str, default: Any) -> Field:
        if name in RESERVED_NAMES:
            raise InputError(f"a parameter cannot be called {name!r}, which is taken; rename it")
        shape, own = self._shape(name, default), self.formats.get(name)
        kind = np.asarray(default).dtype.kind if default is not None else "f"
        kind = "b" if name in self._truths else kind
        if kind != "b" and default is None and is_whole(format := own or self.formats.get(ALL)):
            return Field.of(name, format, _dtype(format), shape)  # type: ignore[arg-type]
        if kind == "b":
            return Field.of(name, Boolean(), bool, shape, default)
        if kind in "iu" and (own is None or is_whole(own)):
            dtype = np.asarray(default).dtype
            is_python = not isinstance(default, np.ndarray | np.generic)
            fits = is_python and np.all(np.abs(default) < 2**31)
            return Field.of(
                name, own or (_WHOLE_PARAMETER if fits else parse_format(dtype)), dtype, shape, default
            )
        is_complex = kind == "c" or name in self._complex
        return Field.of(name, self._real_format(name), complex if is_complex else float, shape, default)


def _dtype(format: Any) -> Any:
    if is_whole(format) and format.width - format.signed > 63 and not is_numpy_integer(format):
        raise InputError(f"a stream's integers have at most 64 bits, and {format} has more")
    return dtype_of(format) if is_numpy_integer(format) else np.int64 if is_whole(format) else float


def _name_of(format: Any) -> str:
    return np.dtype(format).name if isinstance(format, type | np.dtype) else str(format).strip().lower()


def _is_numeric(default: Any) -> bool:
    if isinstance(default, tuple | list):
        return bool(default) and all(map(_is_numeric, default)) and len({np.shape(x) for x in default}) == 1
    is_array = isinstance(default, np.ndarray | np.generic)
    return default.dtype.kind in "biufc" if is_array else type(default) in (bool, int, float, complex)
