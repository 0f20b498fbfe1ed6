"""A medium of any range through sums of 64 bits.

The transfer is linear in the source function, so sources of very different brightness can go through apart.
And totals wrap, so a cell that one sweep left with too few bits gets more from another at a finer scale.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tailrace.designs.art.accelerator import sweep
from tailrace.designs.art.hardware import ArtHardware
from tailrace.designs.art.kernels import RANGE_BITS, THICKEST, TOTAL
from tailrace.designs.art.rays import Array
from tailrace.hw.hardware import Host

_THINNEST = 2.0**-60  # optical depth; no format can tell a thinner cell, which keeps its emission
_BAND = 2.0**-64  # sources go through together down to this share of the brightest
# Shares of the bound on a band's intensities. Down to the first, J has all its bits. Below the second it is
# zero, since an opaque cell lets nearly as much through.
_RESOLVED, _DARK = 2.0**-80, 2.0 ** (4 - RANGE_BITS)
_LIFT = 32  # that bound is 2**_LIFT on the device, so that dim rays stay clear of underflow
_MOST_BITS = 28  # of J that a sweep must resolve; the rest of a total is the range that the sweep covers


@np.errstate(over="ignore")
def mean_intensity(
    host: Host, depth: Array, source: Array, vectors: Array, on_progress: Callable[[float], None]
) -> Array:
    """J of one frequency, from each cell's optical depth and source function.

    Most media take one sweep. `on_progress` is told the share of each that is done.
    """
    assert isinstance(host.hardware, ArtHardware)
    bits = min(host.hardware.kernels.bits - 3, _MOST_BITS)
    source = source * (np.minimum(depth, _THINNEST) / _THINNEST)
    clipped, intensity = np.clip(depth, _THINNEST, THICKEST), np.zeros(depth.shape)
    # Each of a total's terms, of which a direction has about two, loses half a unit.
    least = len(vectors) << bits
    for band, exponent in _bands(clipped, source):
        if np.ldexp(1.0, exponent - 2 - host.hardware.kernels.bits) < intensity.min():
            break  # neither these sources nor dimmer ones show
        scaled, shares, shift = np.ldexp(band, _LIFT - exponent), np.zeros(depth.shape), 0
        is_open = np.ones(depth.shape, np.bool_)
        while is_open.any():
            totals = sweep(host, clipped, scaled, vectors, 2.0 ** (shift - _LIFT), on_progress)
            unit = 2.0 ** (-shift - TOTAL.fraction_bits)
            shares[is_open] = totals[is_open] * unit
            is_open &= (totals < least) & (intensity < np.ldexp(least * unit, exponent))
            is_open &= least * unit > _RESOLVED and band.any()
            shift += TOTAL.width - 1 - least.bit_length()
        intensity += np.ldexp(np.where(shares < _DARK, 0, shares), exponent)
    # In a thick cell, J differs from S in inverse proportion to the depth.
    is_clipped = depth > THICKEST
    own = source[is_clipped]
    intensity[is_clipped] = own + (intensity[is_clipped] - own) * (THICKEST / depth[is_clipped])
    return intensity


def _bands(depth: Array, source: Array) -> Iterator[tuple[Array, int]]:
    """Parts of the source function, the brightest first, each with the exponent of a bound.

    That is over twice any intensity from the part and those after it, however thin the medium: a ray takes at
    most three steps in a layer, each shorter than two cells.
    """
    while True:
        gains = source * np.minimum(2 * depth, 1)
        bound = min(float(source.max()), 3 * max(depth.shape) * float(gains.max()))
        is_bright = gains >= _BAND * gains.max()
        yield source * is_bright, math.frexp(bound)[1] + 1
        if not (source := source * ~is_bright).any():
            return
