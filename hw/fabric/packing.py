"""Where a layout's fields lie in `tdata`: from bit 0 up, each scalar or array element padded to whole bytes.

On the host, *words* are uint8 arrays [n, bytes], least significant byte first. *Bit patterns* are uint64
arrays [n, *shape] for fields of up to 64 bits, and object arrays of ints for wider ones.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Shape, Value
from amaranth.lib import data
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.limbs import from_limbs, to_limbs

Words = NDArray[np.uint8]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Field:
    """A scalar, or an array in row-major order: element k has `width` bits from bit `offset + k * stride`."""

    name: str
    offset: int
    width: int
    stride: int
    shape: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        return self.offset + self.count * self.stride


def fields(layout: data.StructLayout, *, align: int = 8) -> tuple[Field, ...]:
    """The position of every field, with each element padded to a multiple of `align` bits."""
    placed: list[Field] = []
    for name, element in layout.members.items():
        shape = []
        while isinstance(element, data.ArrayLayout):
            shape.append(element.length)
            element = element.elem_shape
        width = Shape.cast(element).width
        offset = placed[-1].end if placed else 0
        placed.append(Field(name, offset, width, math.ceil(width / align) * align, tuple(shape)))
    return tuple(placed)


def word_bytes(layout: data.StructLayout) -> int:
    """The width of `tdata` in bytes, which is at least 1."""
    return max([1, *(field.end // 8 for field in fields(layout))])


def elements(word: data.View, *, align: int = 8) -> Iterator[tuple[Field, int, Value]]:
    """Every scalar of `word`, with its field and its offset in the padded word."""
    for field in fields(word.shape(), align=align):
        bits = Value.cast(word[field.name])
        for index in range(field.count):
            yield field, field.offset + index * field.stride, bits.word_select(index, field.width)


def to_tdata(word: data.View) -> Value:
    """`word` with zeros as padding."""
    return Cat(Cat(bits, Const(0, field.stride - field.width)) for field, _, bits in elements(word))


def from_tdata(layout: data.StructLayout, tdata: Value) -> Value:
    """The bits of `tdata` without the padding, to be assigned to a value of `layout`."""
    return Cat(
        tdata[offset : offset + field.width]
        for field in fields(layout)
        for offset in range(field.offset, field.end, field.stride or 1)
    )


def to_bytes(name: str, patterns: ArrayLike, width: int) -> NDArray[np.uint8]:
    """Bit patterns as little-endian bytes along a new last axis, padded to a multiple of 64 bits."""
    # Through `object`, since NumPy turns a list of ints on both sides of 2**63 into floats.
    values = patterns if isinstance(patterns, np.ndarray) else np.array(patterns, dtype=object)
    if values.dtype.kind not in "buiO":
        raise InputError(f"{name} must hold bit patterns, which are integers, not {values.dtype}")
    if values.size and ((values.dtype.kind != "u" and values.min() < 0) or int(values.max()) >> width):
        raise InputError(f"{name} holds a value that is not a pattern of {width} bits")
    limbs = to_limbs(values.astype(np.uint64 if width <= 64 else object, copy=False), width)
    return np.ascontiguousarray(limbs, dtype="<u8").view(np.uint8)


def pack(layout: data.StructLayout, patterns: Mapping[str, ArrayLike]) -> Words:
    """Words from the bit patterns of their fields.

    A field that is missing is zero. One without the leading axis is the same in every word.
    """
    placed = {field.name: field for field in fields(layout)}
    if unknown := patterns.keys() - placed.keys():
        raise InputError(f"there is no field {min(unknown)}; the fields are {', '.join(placed)}")
    columns = {placed[name]: to_bytes(name, values, placed[name].width) for name, values in patterns.items()}
    lengths = [len(column) for field, column in columns.items() if column.ndim == len(field.shape) + 2]
    words = np.zeros((lengths[0] if lengths else 1, word_bytes(layout)), np.uint8)
    for field, column in columns.items():
        shape = (len(words), *field.shape)
        if column.shape[:-1] not in (shape, field.shape):
            raise InputError(f"{field.name} has the shape {column.shape[:-1]}; it must have {shape}")
        copy_bytes(_bytes_of(field, words), column[..., : field.stride // 8])
    return words


def unpack(layout: data.StructLayout, words: Words) -> dict[str, NDArray[Any]]:
    """The bit patterns of every field. Bytes beyond the layout's own are ignored; padding must be zero."""
    patterns = {}
    for field in fields(layout):
        padded = np.zeros((len(words), *field.shape, 8 * math.ceil(field.width / 64)), np.uint8)
        copy_bytes(padded[..., : field.stride // 8], _bytes_of(field, words))
        patterns[field.name] = from_limbs(padded.view("<u8"), field.width)
    return patterns


def copy_bytes(destination: NDArray[np.uint8], source: NDArray[np.uint8]) -> None:
    """Assign, with each run of bytes along the last axis as one item. That is several times faster."""
    if size := source.shape[-1]:
        destination.view(f"V{size}")[...] = source.view(f"V{size}")


def _bytes_of(field: Field, words: Words) -> NDArray[np.uint8]:
    """A view [n, *shape, bytes] of one field."""
    return words[:, field.offset // 8 : field.end // 8].reshape(len(words), *field.shape, field.stride // 8)
