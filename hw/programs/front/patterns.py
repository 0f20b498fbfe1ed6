"""Between the host's numbers and the bit patterns that the device works on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Format
from tailrace.hw.programs.front.dtypes import DType, native_format
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import Integer, Type

_PIECE = 1 << 16
"""Elements that are converted at a time."""


def parts_of(elements: NDArray[Any]) -> NDArray[Any]:
    """A view with the axes that the array has in device memory."""
    if elements.dtype.kind == "c":
        return elements[..., np.newaxis].view(elements.real.dtype)
    return elements if elements.ndim else elements[np.newaxis]


def encode_array(elements: NDArray[Any], dtype: DType, array: Array) -> NDArray[Any]:
    """Contiguous, with an item of the array's size for each part."""
    parts, format = parts_of(elements.astype(dtype.numpy, copy=False)), dtype.format
    if format is None or format == native_format(dtype.numpy):
        return np.ascontiguousarray(parts)
    return to_elements(lambda numbers: _encoded(numbers, format), parts, array.element_bytes)


def to_elements(
    encode: Callable[[NDArray[Any]], NDArray[Any]], numbers: NDArray[Any], size: int
) -> NDArray[Any]:
    """Their patterns as items of `size` bytes."""

    def items(piece: NDArray[Any]) -> NDArray[Any]:
        if (patterns := encode(piece)).dtype != object:
            return np.ascontiguousarray(patterns, f"<u{size}")
        joined = b"".join(pattern.to_bytes(size, "little") for pattern in patterns.flat)
        return np.frombuffer(joined, f"V{size}").reshape(piece.shape)

    return in_pieces(items, numbers)


def from_elements(elements: NDArray[Any], width: int) -> NDArray[Any]:
    """The patterns of that width in such items."""
    if (size := elements.itemsize) <= 8:
        return np.array(elements, order="C").view(f"<u{size}").astype(np.uint64) & (1 << width) - 1
    numbers = [int.from_bytes(item.tobytes(), "little") % (1 << width) for item in elements.flat]
    return np.array(numbers, object).reshape(elements.shape)


def in_pieces(function: Callable[[NDArray[Any]], NDArray[Any]], array: NDArray[Any]) -> NDArray[Any]:
    """An element-wise function, a few rows at a time, so that its temporaries stay small."""
    rows = max(_PIECE * len(array) // max(array.size, 1), 1)
    if len(first := function(array[:rows])) == len(array):
        return first
    whole = np.empty(array.shape, first.dtype)
    whole[:rows] = first
    for start in range(rows, len(array), rows):
        whole[start : start + rows] = function(array[start : start + rows])
    return whole


def _encoded(numbers: Any, format: Format) -> NDArray[Any]:
    if isinstance(format, Fixed) and np.any(beyond := format.overflows(numbers)):
        first = np.asarray(numbers)[beyond].flat[0]
        raise InputError(f"{first} lies outside {format}; scale it, or use a format with more integer bits")
    return format.encode(numbers)


def decode_array(patterns: NDArray[Any], dtype: DType, element: Type) -> NDArray[Any]:
    """A new array of the parts, as real numbers of the dtype."""
    real = dtype.real.numpy
    if isinstance(element, Integer) or element == native_format(real):
        return np.array(patterns, order="C").view(real)
    with np.errstate(over="ignore"):
        return in_pieces(
            lambda piece: element.decode(from_elements(piece, element.width)).astype(real), patterns
        )


def encode_scalar(number: Any, dtype: DType) -> list[int]:
    """An integer itself, or the pattern of each part."""
    if dtype.format is None:
        return [int(number)]
    parts = (number.real, number.imag) if dtype.is_complex else (number,)
    return [int(_encoded(float(part), dtype.format)) for part in parts]


def decode_scalar(patterns: list[int], dtype: DType) -> Any:
    """A scalar of the dtype's class."""
    if dtype.format is None:
        return dtype.python(patterns[0])
    parts = [float(dtype.format.decode(pattern)) for pattern in patterns]
    with np.errstate(over="ignore"):
        return dtype.python(complex(*parts) if dtype.is_complex else parts[0])
