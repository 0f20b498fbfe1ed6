"""A medium of any range through sums of 64 bits.

The transfer is linear in the source function, so sources of very different brightness can go through apart,
as *bands*. And totals wrap, so a cell that one sweep left with too few bits gets more from another at a finer
scale.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace import InputError
from tailrace.designs.art.kernels import LN2, THICKEST, THINNEST, TOTAL
from tailrace.designs.art.medium import Medium
from tailrace.designs.art.program import BRIGHT, DARK, Sweeps
from tailrace.designs.art.rays import Array
from tailrace.kit.rays import Schedule

_BAND = 2.0**-64  # sources go through together down to this share of the brightest
_RESOLVED = 80  # J has all its bits down to so many below the bound on its band's intensities
_LIFT = 32  # that bound is 2**_LIFT on the device, so that dim rays stay clear of underflow
_MOST_BITS = 28  # of J that a sweep must resolve; the rest of a total is the range that the sweep covers


class _Sweep(NamedTuple):
    mesh: int
    frequency: int
    shift: int
    unit: int
    needed: int


class Scaling:
    """A medium's `meshes`, one for each band, for so many directions and steps of so many good bits."""

    def __init__(self, medium: Medium, directions: int, bits: int) -> None:
        self._medium, self._directions, self.bits, self.meshes = (
            medium,
            directions,
            bits,
            list[dict[str, Array]](),
        )
        # Each of a total's terms, of which a direction has about two, loses half a unit.
        self._least = min(bits - 3, _MOST_BITS) + (directions - 1).bit_length()
        stride, self._sweeps = TOTAL.width - 1 - self._least, list[_Sweep]()
        shifts = range(0, self._least + _RESOLVED - TOTAL.width + stride, stride)
        for frequency in range(medium.frequencies):
            for band, (mesh, bound) in enumerate(
                _bands(medium.depth(frequency), medium.source[..., frequency])
            ):
                # A band is needed if it can show at all, and a finer scale if the last left too few bits.
                needed = bound + 1 + bits if band else int(BRIGHT)
                for shift in shifts if mesh["source"].any() else [0]:
                    unit = bound - TOTAL.fraction_bits - shift
                    self._sweeps.append(_Sweep(len(self.meshes), frequency, shift, unit, needed))
                    needed = unit + self._least
                self.meshes.append(mesh)

    def arguments(self, is_padding: NDArray[np.bool_], schedule: Schedule) -> tuple[Any, ...]:
        """The program's after the first, for a device with those cells."""
        size, (mesh, frequency, shift, unit, needed) = schedule.size, np.array(self._sweeps).T
        if (room := len(unit) * size) >> 31:
            raise InputError(f"the {len(unit)} sweeps that this medium may need outgrow a device's memory")
        sweeps = Sweeps(
            mesh=size * mesh.astype(np.int32),
            frequency=size * frequency.astype(np.int32),
            gain=np.ldexp(1 / self._directions, shift - _LIFT),
            needed=needed.astype(np.int16),
            resolves=(unit + self._least).astype(np.int16),
        )
        brightness = np.tile(np.where(is_padding, BRIGHT, DARK), self._medium.frequencies)
        return brightness, schedule, sweeps, np.uint64(1 << self._least), room

    @np.errstate(over="ignore")
    def intensity(self, totals: Iterable[NDArray[np.uint64]], is_swept: NDArray[np.bool_]) -> Array:
        """J [x, y, z, frequency], from the totals [x, y, z] of the sweeps that were made."""
        medium, swept = self._medium, zip(compress(self._sweeps, is_swept), totals, strict=True)
        intensity = np.zeros(medium.kappa.shape)
        for (_, frequency), band in groupby(swept, lambda each: each[0][:2]):
            own, is_open = np.zeros(medium.kappa.shape[:3]), np.ones(medium.kappa.shape[:3], np.bool_)
            for sweep, total in band:
                own[is_open] = np.ldexp(total[is_open].astype(np.float64), sweep.unit)
                is_open &= total >> self._least == 0
            intensity[..., frequency] += own
        # In a thick cell, J differs from S in inverse proportion to the depth.
        is_clipped = (depth := medium.kappa * medium.dx) > THICKEST
        source = medium.source[is_clipped]
        intensity[is_clipped] = source + (intensity[is_clipped] - source) * (THICKEST / depth[is_clipped])
        return intensity


def _bands(depth: Array, source: Array) -> Iterator[tuple[dict[str, Array], int]]:
    """The kernel's fields for each band, the brightest first, with the exponent of a bound.

    That is over twice any intensity from the part and those after it, however thin the medium: a ray takes at
    most three steps in a layer, each shorter than two cells.
    """
    source = source * (np.minimum(depth, THINNEST) / THINNEST)  # a thinner cell keeps its emission
    depth = np.clip(depth, THINNEST, THICKEST)
    kappa = depth / LN2
    while True:
        gains = source * np.minimum(2 * depth, 1)
        bound = min(float(source.max()), 3 * max(depth.shape) * float(gains.max()))
        is_bright, exponent = gains >= _BAND * gains.max(), math.frexp(bound)[1] + 1
        yield {"kappa": kappa, "source": np.ldexp(source * is_bright, _LIFT - exponent)}, exponent
        if not (source := source * ~is_bright).any():
            return
