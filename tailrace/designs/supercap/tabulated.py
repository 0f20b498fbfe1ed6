"""The fast architecture: two engines in fixed point, with one table for each function.

The short-range engine takes each pair within the cutoff once, for both atoms. The mode engine also takes
the k=0 term, which is a convolution along z and so one more row of modes.

Every format rounds down and wraps, which costs no logic. Lengths, charges and weights come scaled so that no
sum that matters can wrap, and rounded to nearest.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import erf

from tailrace import Fixed, cast, tabulate
from tailrace.kit.chains import PairEngine, pair_engine

KERNELS = ("short_range", "modes")


def _wrapping(integer_bits: int, fraction_bits: int, signed: bool = True) -> Fixed:
    return Fixed(integer_bits, fraction_bits, signed, rounding="floor", overflow="wrap")


# The short range. A length within the cutoff stays below 1 when it is rounded, and so does a charge, which
# fills one side of a multiplier.
CUTOFF = 15 / 16
POSITION = _wrapping(12, 32)
SQUARED_DISTANCE = _wrapping(2, 39, signed=False)
CHARGE = _wrapping(1, 26)
SCREENED = _wrapping(2, 32)
PAIR_SUM = _wrapping(19, 42)
_EXACT = _wrapping(12, 48)
_SHORT_SIDE = 17  # the places that it has beside a sign
TABLE = "screened"
TABLE_ERROR = 2.0**-30
_SEGMENTS = 1024  # a lane has block RAM to spare, but no LUTs or DSPs
# The table is built to hold these values of α and η, in inverse cutoffs, and all between them.
ALPHAS, ETAS = (1.0, 7.0), (2.0, 256.0)


def screened(alpha: float, eta: float, scale: float) -> Callable[[Any], Any]:
    """From r², scale × (erfc(α r) − erfc(η r)) / r."""
    return lambda squared: (
        scale * (erf(eta * np.sqrt(squared)) - erf(alpha * np.sqrt(squared))) / np.sqrt(squared)
    )


def screened_scale(alpha: float, eta: float) -> float:
    """A scale that keeps that function below 1, for any η up to this."""
    return math.sqrt(math.pi) / 2 / max(alpha, eta)


def short_range(target: Any, source: Any) -> Any:
    """The potential of each atom at the other. The schedule brings each periodic image that is near."""
    squares, is_short = _square(source.position - target.position)
    squared = np.sum(squares)
    is_near = np.all(is_short) & (squared < CUTOFF**2)
    potential = np.where(
        is_near, _screened_table()(cast(squared, replace(SQUARED_DISTANCE, integer_bits=0))), 0
    )
    return tuple(cast(potential, PAIR_SUM) * cast(atom.charge, PAIR_SUM) for atom in (source, target))


def short_range_engine(**options: Any) -> PairEngine:
    """With those sizes, and for that part."""
    return pair_engine(
        short_range,
        fields={"position": (3,), "charge": ()},
        format={"position": POSITION, "charge": CHARGE},
        pairing="later",
        varying="charge",
        periodic="position",
        **options,
    )


def _square(x: Any) -> tuple[Any, Any]:
    """x² within 2^-36 from one DSP, and whether x is short enough for that to hold.

    If high is x rounded to the DSP's short side, high × (2x − high) lacks only the square of what was rounded
    off. It is the same for −x, so no bit depends on which atom of a pair is the target.
    """
    coarse = cast(x, _wrapping(POSITION.integer_bits, _SHORT_SIDE))
    rounds_up = cast(x * 2**_SHORT_SIDE, _wrapping(0, 1, signed=False))
    rest = cast(
        x * 2 ** (_SHORT_SIDE + 1), _wrapping(0, POSITION.fraction_bits - _SHORT_SIDE - 1, signed=False)
    )
    high = coarse + cast(rounds_up, _EXACT) * 2.0 ** (1 - _SHORT_SIDE)
    other = cast(cast(coarse, _wrapping(1, _SHORT_SIDE)), _EXACT) + cast(rest, _EXACT) * 2.0**-_SHORT_SIDE
    product = cast(cast(high, _wrapping(1, _SHORT_SIDE)), _EXACT) * cast(
        other, _wrapping(1, POSITION.fraction_bits - 1)
    )
    return cast(cast(product, replace(SQUARED_DISTANCE, integer_bits=0)), SQUARED_DISTANCE), (high >= -1) & (
        high < 1
    )


@cache
def _screened_table() -> Callable[[Any], Any]:
    corners = np.array([(ALPHAS[0], ETAS[0]), *((ALPHAS[1], eta) for eta in np.geomspace(*ETAS, 8))]) / CUTOFF
    first, *others = (screened(alpha, eta, screened_scale(alpha, eta)) for alpha, eta in corners.tolist())
    return tabulate(
        first,
        domain=(0, 1),
        error=TABLE_ERROR,
        format=SCREENED,
        clamp=True,
        loadable=TABLE,
        also=others,
        segments=_SEGMENTS,
    )
