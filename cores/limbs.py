"""Bit patterns of any width in NumPy: uint64 up to 64 bits, Python integers beyond."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

LIMB_BITS = 64

Patterns: TypeAlias = NDArray[Any]


def limb_count(width: int) -> int:
    """How many limbs hold a pattern of that width."""
    return max(1, -(-width // LIMB_BITS))


def to_limbs(patterns: ArrayLike, width: int) -> NDArray[np.uint64]:
    """The patterns with one more axis, of 64-bit limbs from the least significant up."""
    if width <= LIMB_BITS:
        return np.asarray(patterns, dtype=np.uint64)[..., np.newaxis]
    wide = np.asarray(patterns).astype(object)[..., np.newaxis]
    shifts = np.arange(0, width, LIMB_BITS).astype(object)
    return np.asarray((wide >> shifts) & (2**LIMB_BITS - 1), dtype=np.uint64)


def from_limbs(limbs: NDArray[np.uint64], width: int) -> Patterns:
    """The inverse of `to_limbs`."""
    if width <= LIMB_BITS:
        return limbs[..., 0]
    shifts = np.arange(0, width, LIMB_BITS).astype(object)
    return np.asarray((limbs.astype(object) << shifts).sum(axis=-1), dtype=object)
