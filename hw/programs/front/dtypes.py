"""The types of numbers: what NumPy sees, and the format that the hardware has behind it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tailrace.cores.formats import Format, parse_format
from tailrace.hw.hls.kernel import common_format
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.ir.values import BOOL, Integer, Type

PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


@dataclass(frozen=True)
class DType:
    """A NumPy dtype. A `weak` one is Python's own bool, int, float or complex, which yields in promotion.

    `format` is that of a float, or of each part of a complex number.
    """

    numpy: np.dtype[Any]
    format: Format | None = None
    weak: bool = False

    def __str__(self) -> str:
        name = f"Python {self.python.__name__}" if self.weak else str(self.numpy)
        return name if self.format == native_format(self.numpy) else f"{name} in {self.format}"

    @property
    def kind(self) -> str:
        """NumPy's letter: b, i, u, f or c."""
        return self.numpy.kind

    @property
    def is_whole(self) -> bool:
        """Whether it is a truth value or an integer."""
        return self.format is None

    @property
    def is_complex(self) -> bool:
        """Whether a number has two parts."""
        return self.kind == "c"

    @property
    def type(self) -> Type:
        """The type of each part."""
        return self.range if self.format is None else self.format

    @property
    def range(self) -> Integer:
        """The type of a truth value or an integer."""
        return BOOL if self.kind == "b" else Integer.of(8 * self.numpy.itemsize, signed=self.kind == "i")

    @property
    def python(self) -> Any:
        """The class of a scalar."""
        return PYTHON_TYPES[self.kind] if self.weak else self.numpy.type

    @property
    def strong(self) -> DType:
        """The type of an array of such numbers."""
        return DType(self.numpy, self.format)

    @property
    def real(self) -> DType:
        """The type of a complex number's parts."""
        return DType(np.empty(0, self.numpy).real.dtype, self.format, self.weak)


@functools.cache
def native_format(dtype: np.dtype[Any]) -> Format | None:
    """NumPy's own format for floats, or for complex numbers' parts."""
    return parse_format(f"binary{np.finfo(dtype).bits}") if dtype.kind in "fc" else None


@dataclass(frozen=True)
class Types:
    """A program's types. `format`, if there is one, is every float's. `named` has those of variables."""

    format: Format | None = None
    named: Mapping[str, Format] = field(default_factory=dict)

    def of(self, dtype: Any, *, weak: bool = False) -> DType:
        """The type for whatever NumPy takes as a dtype."""
        numpy = np.dtype(dtype)
        if numpy.kind not in "biufc" or numpy.char in "gG":
            raise CompileError(
                f"hardware has no dtype {numpy}; use bool, integers, or floats and complex numbers "
                "whose parts have up to 64 bits"
            )
        numpy = np.dtype(f"{numpy.kind}{numpy.itemsize}")
        native = native_format(numpy)
        return DType(numpy, native and (self.format or native), weak)

    def of_number(self, number: Any) -> DType:
        """The type of a Python or NumPy scalar."""
        if isinstance(number, np.generic):
            return self.of(number.dtype)
        return self.of(next(kind for kind in PYTHON_TYPES.values() if isinstance(number, kind)), weak=True)

    def result(self, dtype: Any, operands: Iterable[DType], *, weak: bool = False) -> DType:
        """The type with that dtype, in the format of an operation on these operands."""
        plain = self.of(dtype, weak=weak)
        floats = [(x.format, x.weak, x.format != self.of(x.numpy).format) for x in operands if x.format]
        if plain.is_whole or not any(is_chosen for *_, is_chosen in floats):
            return plain
        counted = [format for format, is_weak, is_chosen in floats if is_chosen or not is_weak]
        return DType(plain.numpy, common_format(counted), weak)

    def promoted(self, *operands: DType) -> DType:
        """NumPy's common type. It is weak if they all are."""
        numpy = np.result_type(*(x.python() if x.weak else x.numpy for x in operands))
        return self.result(numpy, operands, weak=all(x.weak for x in operands))


TRUTH = DType(np.dtype(bool), weak=True)
INT = DType(np.dtype(np.int64), weak=True)
