"""Point sources, from a user's arrays."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace import InputError
from tailrace.kit import refuse_masked

Reals: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

MOST_SOURCES = 2**20
_BRIGHTEST = 1e300  # so that the sum of all stays finite


@dataclass(frozen=True)
class Sources:
    """Cell [i, j, k] has its centre at (i + 0.5, j + 0.5, k + 0.5) dx. Outside the mesh is vacuum."""

    positions: Reals  # [source, axis], in the units of dx
    luminosities: Reals  # [source, frequency]

    @classmethod
    def of(cls, positions: ArrayLike, luminosities: ArrayLike, frequencies: int, origin: str) -> "Sources":
        """Positions are [3] or [n, 3]. Luminosities are a scalar or [n], which hold at every frequency, or
        [n, frequencies]; one source may also have [frequencies]. Messages start with `origin`."""
        places = _numbers(positions, "positions", origin)
        powers = _numbers(luminosities, "luminosities", origin)
        if places.shape in ((3,), (0,)):
            places = places.reshape(-1, 3)
        if places.ndim != 2 or places.shape[1] != 3:
            raise InputError(
                f"{origin}: positions has shape {places.shape}; give one row of x, y, z a source"
            )
        count = len(places)
        if count > MOST_SOURCES:
            raise InputError(f"{origin}: positions has {count:,} sources; the most is {MOST_SOURCES:,}")
        if powers.shape == (count,):
            powers = powers[:, None]
        elif powers.shape not in ((), (count, frequencies)) and (count, *powers.shape) != (1, frequencies):
            raise InputError(
                f"{origin}: luminosities has shape {powers.shape}; give one number, one a source, of shape "
                f"{(count,)}, or one a source and frequency, of shape {(count, frequencies)}"
            )
        places = places.astype(np.float64)
        powers = np.broadcast_to(powers, (count, frequencies)).astype(np.float64)
        _require(np.isfinite(places), places, f"{origin}: positions", "finite")
        in_range = (powers >= 0) & (powers <= _BRIGHTEST)
        _require(in_range, powers, f"{origin}: luminosities", f"from 0 to {_BRIGHTEST:g}")
        return cls(places, powers)


def _numbers(values: ArrayLike, name: str, origin: str) -> NDArray[np.generic]:
    refuse_masked(values, name)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{origin}: the rows of {name} differ in length") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{origin}: {name} holds {array.dtype.name}; give real numbers, such as 5e48")
    return array


def _require(good: NDArray[np.bool_], values: NDArray[np.generic], name: str, rule: str) -> None:
    if not good.all():
        source, column = np.argwhere(~good)[0]
        raise InputError(f"{name} has {values[source, column]} for source {source}; each must be {rule}")
