"""A medium, from a user's arrays, and every check of it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from tailrace import InputError
from tailrace.designs.art.argot.flux import Sources
from tailrace.designs.art.rays import Array
from tailrace.kit import refuse_masked

MOST_FREQUENCIES = 6
MOST_VALUES = 1 << 27
LONGEST_SIDE = 4096


@dataclass(frozen=True)
class Medium:
    """`kappa` and `source` are [x, y, z, frequency]. Results take the `shape` that the user gave them."""

    kappa: Array
    source: Array
    dx: float
    points: Sources | None
    shape: tuple[int, ...]
    nside: int | None = None  # that is known to be enough

    @classmethod
    def of(
        cls,
        kappa: ArrayLike | None,
        source: ArrayLike | None = None,
        dx: ArrayLike = 1.0,
        positions: ArrayLike | None = None,
        luminosities: ArrayLike | None = None,
        *,
        origin: str = "the medium",
    ) -> "Medium":
        """Checks and builds a medium. With point sources, `source` is optional. `origin` is for messages."""
        if (positions is None) != (luminosities is None):
            raise InputError(
                f"{origin} needs both positions and luminosities for its point sources, or neither"
            )
        if source is None and positions is None:
            raise InputError(
                f"{origin} has no source, and no point sources; give source, with the shape of kappa"
            )
        opacity = _field(kappa, "kappa", origin)
        emission = np.zeros_like(opacity) if source is None else _field(source, "source", origin)
        if emission.shape != opacity.shape:
            raise InputError(
                f"{origin}: kappa has the shape {opacity.shape}, but source {emission.shape}; match them"
            )
        size = np.asarray(dx)
        if size.dtype.kind not in "iuf" or len(np.unique(size)) != 1 or not 0 < size.flat[0] < math.inf:
            raise InputError(f"{origin}: dx is the side of a cubic cell, one positive number, not {size}")
        by_frequency = (*opacity.shape[:3], -1)
        frequencies = opacity.reshape(by_frequency).shape[3]
        points = (
            None
            if positions is None or luminosities is None
            else Sources.of(positions, luminosities, frequencies, origin)
        )
        return cls(
            opacity.reshape(by_frequency),
            emission.reshape(by_frequency),
            float(size.flat[0]),
            points,
            opacity.shape,
        )

    @property
    def frequencies(self) -> int:
        return int(self.kappa.shape[3])

    def depth(self, frequency: int) -> Array:
        """Each cell's optical depth from face to face."""
        with np.errstate(over="ignore"):
            return self.kappa[..., frequency] * self.dx


def example() -> Medium:
    """A glowing cloud in thin gas, and an opaque slab that casts its shadow."""
    x, y, z = np.indices((12, 10, 8)) + 0.5
    is_cloud, is_slab = (x - 3) ** 2 + (y - 5) ** 2 + (z - 4) ** 2 < 5, (abs(x - 7.5) < 1) & (abs(y - 5) < 2)
    return replace(Medium.of(np.select([is_cloud, is_slab], [0.5, 50], 0.01), is_cloud * 1.0), nside=8)


def _field(values: ArrayLike | None, name: str, origin: str) -> Array:
    refuse_masked(values, name)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{origin}: the rows of {name} differ in length") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (3, 4) or not array.size:
        raise InputError(
            f"{origin}: {name} must be real numbers indexed [x, y, z] or [x, y, z, frequency], "
            f"not {array.dtype} of the shape {array.shape}"
        )
    if (
        math.prod(array.shape[3:]) > MOST_FREQUENCIES
        or max(array.shape) > LONGEST_SIDE
        or array.size > MOST_VALUES
    ):
        raise InputError(
            f"{origin}: {name} has the shape {array.shape}; the limits are {MOST_FREQUENCIES} frequencies, "
            f"along the last axis, {LONGEST_SIDE:,} cells a side and {MOST_VALUES:,} values"
        )
    array = np.array(array, np.float64)
    if not (is_sound := (array >= 0) & (array < np.inf)).all():
        cell = np.unravel_index(is_sound.argmin(), array.shape)
        where = ", ".join(map(str, cell))
        raise InputError(f"{origin}: {name}[{where}] is {array[cell]}; it must be finite and not negative")
    np.abs(array, out=array)  # -0 becomes 0
    return array
