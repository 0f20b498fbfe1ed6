"""A first look at a whole curve, which refuses one that no table could serve, whatever the formats."""

from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.tables.cells import MOST_LEVELS, MOST_SEGMENTS, Cell
from tailrace.cores.tables.curve import Curve
from tailrace.cores.tables.grid import BINARY64, TWO

# A curve that needs a cell of only 2^this many binary64 numbers may be singular there.
SUSPECT_BITS = 10


class Sample(NamedTuple):
    """A curve's absolute value at x."""

    magnitude: float
    x: float


@lru_cache(maxsize=64)
def survey(curve: Curve) -> tuple[Sample, Sample]:
    """About the least and the greatest magnitude of the curve."""
    _refuse_ripple(curve)
    first, last = map(Fraction, curve.domain)
    nearest_zero = min(max(first, Fraction(0)), last)
    samples = [Sample(abs(float(curve.value(x))), float(x)) for x in (first, last, nearest_zero)]
    pending = Cell.roots([curve], BINARY64, BINARY64.pieces(first, last, curve.breaks))[::-1]
    splits = 0
    while pending:
        cell = pending.pop()
        (fit,), (start, stop) = cell.fits, cell.piece.ends
        if cell.level - BINARY64.level(start) <= SUSPECT_BITS and first < start < last:
            _refuse_singularity(curve, start)
        if cell.is_point or fit.doubt <= curve.allowance(fit) / 2:
            low, high = sorted((float(start), float(stop)))
            x = np.append(np.linspace(low, high, 64), np.clip(fit.turning_points, low, high))
            values = fit(x)
            sizes = np.abs(values)
            if values.min() < 0 < values.max():
                sizes[sizes.argmin()] = 0
            samples += [Sample(float(sizes[at]), float(x[at])) for at in (sizes.argmin(), sizes.argmax())]
        elif cell.depth < MOST_LEVELS:  # a format may have no inputs any closer together
            pending += cell.children[::-1]
            splits += len(cell.children) - 1
            if splits > MOST_SEGMENTS // 2:
                raise _too_fast(curve, start)
    return min(samples), max(samples)


def _refuse_ripple(curve: Curve) -> None:
    """Spare the slow search if the estimate turns more often than a table has rows, and is right."""
    with np.errstate(all="ignore"):
        bounds = curve.error * (np.abs(curve.estimates) if curve.relative else np.ones_like(curve.estimates))
        steps = np.diff(curve.estimates) / (4 * bounds[1:])
        turns = np.flatnonzero((steps[:-1] > 1) & (steps[1:] < -1) | (steps[:-1] < -1) & (steps[1:] > 1)) + 1
    if len(turns) > MOST_SEGMENTS:
        at = turns[len(turns) // 2]
        x, estimate = Fraction(curve.witnesses[at]), curve.estimates[at]
        if abs(curve.value(x) - estimate) < abs(curve.estimates[at + 1] - estimate) / 1024:
            raise _too_fast(curve, x)


def _refuse_singularity(curve: Curve, x: Fraction) -> None:
    """Towards a pole the steps of a function grow or stay, while towards a cusp they shrink."""
    unit = TWO ** BINARY64.level(x)
    for side in (-unit, unit):
        points = [x + side * 2 ** (SUSPECT_BITS + bits) for bits in (6, 12, 18)]
        if curve.domain[0] <= points[-1] <= curve.domain[1]:
            sizes = [abs(curve.value(point)) for point in points]
            near, far = (a - b for a, b in pairwise(sizes))
            if far > (curve.error * sizes[-1] if curve.relative else curve.error) and near > 0.95 * far:
                raise curve.refusal(x, "it has a pole there; leave that point out of the domain")
            if curve.relative and all(a < 0.9 * b for a, b in pairwise(sizes)):
                raise curve.zero_at(x)


def _too_fast(curve: Curve, x: Fraction) -> InputError:
    return curve.refusal(
        x, f"it varies too fast for {MOST_SEGMENTS} segments; narrow the domain or loosen the bound"
    )
