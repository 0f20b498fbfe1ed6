"""Between the host's numbers and the bit patterns that the device works on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Format
from tailrace.hw.programs.front.dtypes import DType, native_format
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import Integer, Type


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
    patterns, size = _encoded(parts, format), array.element_bytes
    if patterns.dtype != object:
        return np.ascontiguousarray(patterns, f"<u{size}")
    joined = b"".join(pattern.to_bytes(size, "little") for pattern in patterns.flat)
    return np.frombuffer(joined, f"V{size}").reshape(parts.shape)


def _encoded(numbers: Any, format: Format) -> NDArray[Any]:
    if isinstance(format, Fixed) and np.any(beyond := format.overflows(numbers)):
        first = np.asarray(numbers)[beyond].flat[0]
        raise InputError(f"{first} lies outside {format}; scale it, or use a format with more integer bits")
    return format.encode(numbers)


def decode_array(patterns: NDArray[Any], dtype: DType, element: Type) -> NDArray[Any]:
    """A new array of the parts, as real numbers of the dtype."""
    real, size = dtype.real.numpy, patterns.itemsize
    if isinstance(element, Integer) or element == native_format(real):
        return np.array(patterns, order="C").view(real)
    if size <= 8:
        words = np.array(patterns, order="C").view(f"<u{size}").astype(np.uint64) & (1 << element.width) - 1
    else:
        numbers = [int.from_bytes(item.tobytes(), "little") % (1 << element.width) for item in patterns.flat]
        words = np.array(numbers, object).reshape(patterns.shape)
    with np.errstate(over="ignore"):
        return element.decode(words).astype(real)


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
