"""`np.random.Generator`. `random` and `uniform` give NumPy's own stream, and the rest its distributions.

NumPy draws normal numbers and integers by rejection. Here each takes a fixed number of words, which are
hashes of their place, so that any number of lanes can draw them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from tailrace.hw.programs.front.intrinsics import fixed, fraction, is_constant, multiply_high, refuse
from tailrace.hw.programs.front.registry import implements, stands_for
from tailrace.hw.programs.library.axes import Array, any_of, each, several
from tailrace.hw.programs.library.generators import PCG64, BitGenerator, Word

# sin(πt / 2) / t as a polynomial in t², highest power first, within 7e-9 for t up to 1.
_SINE = Chebyshev.interpolate(lambda s: np.pi / 2 * np.sinc(np.sqrt(s) / 2), 4, [0, 1])
SINE = tuple(_SINE.convert(kind=Polynomial).coef[::-1].tolist())


@implements(np.random.default_rng)
def default_rng(seed: Any = None) -> "Generator":
    if isinstance(seed, Generator):
        return seed
    return Generator(seed if isinstance(seed, BitGenerator) else PCG64(seed))


@implements(np.random.Generator)
@stands_for(np.random.Generator)
class Generator:
    """Numbers from the words of a bit generator."""

    def __init__(self, bit_generator: BitGenerator) -> None:
        self.bit_generator = bit_generator

    @staticmethod
    def fields_of(original: np.random.Generator) -> dict[str, Any]:
        if type(original.bit_generator) not in (np.random.PCG64, np.random.Philox):
            name = type(original.bit_generator).__name__
            refuse(f"a Generator on {name} cannot be compiled; use np.random.default_rng(), PCG64 or Philox")
        return {"bit_generator": original.bit_generator}

    def random(self, size: Any = None, dtype: Any = np.float64) -> Array:
        source = self.bit_generator
        if _float(dtype) == np.float64:
            if size is None:
                return float(_double(source.word()))
            return _plain(source.words(_count(size), _double, np.float64).reshape(size))
        halves = source.half_word() if size is None else source.half_words(_count(size)).reshape(size)
        return _plain(each(lambda half: fraction(np.uint64(half >> 8), 24, np.float32), np.float32, halves))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
        low, span = _doubles(low), _doubles(high) - _doubles(low)
        if not np.all(np.isfinite(span)):
            raise OverflowError("high - low range exceeds valid bounds")
        if np.any(span < 0):
            raise ValueError("high - low < 0")
        return low + span * self.random(_size(size, span))

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Array:
        dtype = _float(dtype)
        return _plain(self._drawn(size, lambda word: _normal(word, dtype), dtype))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        return _doubles(loc) + _scale(scale) * self.standard_normal(
            _size(size, _doubles(loc) + _doubles(scale))
        )

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
        return _plain(np.exp(self.normal(mean, sigma, size)))

    def standard_exponential(self, size: Any = None, dtype: Any = np.float64) -> Array:
        dtype = _float(dtype)
        return _plain(self._drawn(size, lambda word: -np.log(fraction(word >> 11 | 1, 53, dtype)), dtype))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Array:
        return _scale(scale) * self.standard_exponential(_size(size, _doubles(scale)))

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Array:
        """A long fraction times the number of choices. No chance is off by more than 2⁻³² of itself."""
        low, high = (0, low) if high is None else (low, high)
        dtype = np.dtype(dtype)
        if dtype.kind not in "biu":
            refuse("integers takes a dtype of integers, or bool")
        low, high = (np.asarray(x) if np.ndim(x) else x for x in (low, high))
        if np.any(low > high if fixed(endpoint) else low >= high):
            raise ValueError("low >= high")
        last = high if endpoint else high - 1
        least, greatest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if np.any(low < least) or np.any(last > greatest):
            raise ValueError("low or high is out of bounds for the dtype")
        first = np.asarray(low).astype(np.uint64)
        choices = np.asarray(last).astype(np.uint64) - first + 1  # or zero, for all 2⁶⁴
        size = _size(size, choices)
        shape = () if size is None else several(size)
        is_narrow = dtype.itemsize <= 4 or (
            np.ndim(choices) == 0 and is_constant((low, last)) and int(last) - int(low) < 2**32
        )
        words = self._drawn(size if is_narrow else (2, *shape), lambda word: word, np.uint64)
        upper, lower = (words, np.zeros(shape, np.uint64)) if is_narrow else (words[0], words[1])
        return (first + each(_scaled, np.uint64, upper, lower, np.broadcast_to(choices, shape))).astype(dtype)

    def permutation(self, x: Any) -> Array:
        order = np.argsort(self._drawn(len(x) if np.ndim(x) else max(x, 0), lambda word: word, np.uint64))
        return np.asarray(x)[order] if np.ndim(x) else order

    def shuffle(self, x: Array) -> None:
        x[...] = self.permutation(x)

    def _drawn(self, size: Any, convert: Callable[[Word], Any], dtype: Any) -> Array:
        if size is None:
            return convert(self.bit_generator.word())
        return self.bit_generator.hashes(_count(size), convert, dtype).reshape(size)


def _double(word: Word) -> Any:
    return fraction(word >> 11, 53, np.float64)


def _normal(word: Word, dtype: Any) -> Any:
    """Box and Muller's, with 40 bits for the radius, which reaches 7.5, and 24 for the angle."""
    radius = np.sqrt(-2 * np.log(fraction(word >> 23 | 1, 41, dtype)))
    t = fraction((word & 0x7FFFFF) << 1 | 1, 24, np.float32)
    factor = np.float32(SINE[0])
    for coefficient in SINE[1:]:
        factor = factor * (t * t) + coefficient
    return radius * dtype.type(-factor * t if word >> 23 & 1 else factor * t)


def _scaled(upper: Word, lower: Word, choices: Word) -> Word:
    below = upper * choices
    return (
        multiply_high(upper, choices) + (below + multiply_high(lower, choices) < below) if choices else upper
    )


def _float(dtype: Any) -> Any:
    if np.dtype(dtype) not in (np.float32, np.float64):
        refuse("a generator draws float32 or float64")
    return np.dtype(dtype)


def _plain(drawn: Array) -> Any:
    """NumPy gives a single number as Python's float."""
    return drawn if np.ndim(drawn) else float(drawn)


def _doubles(parameter: Any) -> Array:
    return _plain(np.asarray(parameter).astype(np.float64))


def _scale(scale: Any) -> Array:
    if np.any(_doubles(scale) < 0):
        raise ValueError("scale < 0")
    return _doubles(scale)


def _size(size: Any, parameters: Array) -> Any:
    """The size that was asked for, to which the parameters must broadcast, or else theirs."""
    if size is None:
        return parameters.shape if np.ndim(parameters) else None
    return np.broadcast_to(parameters, several(size)).shape


def _count(size: Any) -> int:
    if any_of(length < 0 for length in several(size)):
        raise ValueError("negative dimensions are not allowed")
    return math.prod([int(length) for length in several(size)])
