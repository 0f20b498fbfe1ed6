"""The rule's weights for one λ, in the numbers of each architecture.

In fixed point the powers of r span far more than a word, but along a sweep they only grow, and the host knows
how. So each point has an exponent, by which its running sum is scaled.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace import Fixed, Float
from tailrace.designs.slater.factored import LIFT, PLACES, SUM_PLACES
from tailrace.designs.slater.mesh import Array, Basis, Indices, Rule
from tailrace.kit import Format

FIELDS = 6
"""Of a record: four weights, the outer factor, and how the sum is scaled."""
FIXED_LIFT = 12
"""A weight of the fixed architecture is below 2 to this power."""
# The first odd point magnifies u2 u4 by 2^λ. A λ is refused if room for that costs Y more bits than this.
_MOST_LOST_BITS = 10
_MARGIN = 1.01


class Table(NamedTuple):
    """A program's result for scaled orbitals, times `scale`, is the integral."""

    records: NDArray[Any]  # [direction, point, field]
    scale: float

    def padded(self, width: int) -> NDArray[Any]:
        """A record for each step along orbitals of that width, which have one zero before r = 0."""
        points = self.records.shape[1]
        ends = (1, width - 2 - points), (width - 1 - points, 0)
        return np.array([np.pad(x, [own, (0, 0)]) for x, own in zip(self.records, ends, strict=True)])


def sweep_table(basis: Basis, order: int, format: Format | None) -> Table:
    """In that format, or else for `factored`. Raises OverflowError if the basis's sums could overflow."""
    with np.errstate(all="ignore"):
        rule = Rule.of(basis.points, basis.radius, order)
        noise = 0 if isinstance(format, Float) else 2.0 ** (2 - (format.width if format else PLACES))
        bounds = _MARGIN * rule.sum_bounds(basis.envelope**2 + noise)
        if not np.isfinite(bounds * rule.outer).all():
            raise OverflowError
        if isinstance(format, Float):
            return _floating(rule, bounds, format)
        return _fixed(rule, bounds) if isinstance(format, Fixed) else _whole(rule, bounds)


def _floating(rule: Rule, bounds: Array, format: Float) -> Table:
    """A narrow format needs smaller sums and terms, to keep them in its range."""
    inner = np.maximum(np.frexp(2 * bounds.max(axis=1, keepdims=True))[1] - format.bias, 0)
    excess = max(math.frexp(2 * (bounds * rule.outer).max())[1] - format.bias, 0)
    outer = np.ldexp(rule.outer, inner - excess)
    records = np.dstack([np.ldexp(rule.weights, -inner[..., np.newaxis]), outer, np.ones_like(outer)])
    rounded = format.decode(format.encode(records))
    if not np.isfinite(rounded).all():
        raise OverflowError
    return Table(rounded, math.ldexp(rule.unit, excess))


def _fixed(rule: Rule, bounds: Array) -> Table:
    exponents, leaps = _exponents(rule, bounds, FIXED_LIFT)
    outer, scale = _outer(rule, bounds, exponents)
    weights = np.ldexp(rule.weights, -exponents[..., np.newaxis])
    return Table(np.dstack([weights, outer, np.ldexp(1.0, -leaps)]), rule.unit * scale)


def _whole(rule: Rule, bounds: Array) -> Table:
    """The weights of a point have an exponent of their own, so that each keeps its bits."""
    exponents, leaps = _exponents(rule, bounds, LIFT - 2)
    outer, scale = _outer(rule, bounds, exponents)
    own = np.where(
        rule.weights.any(axis=2), np.maximum(_weight_exponents(rule), exponents - 33), exponents - 2
    )
    weights = np.ldexp(rule.weights, PLACES - 1 - own[..., np.newaxis])
    is_lifted = exponents - own < 2
    shifts = exponents - own - 2 + LIFT * is_lifted | np.minimum(leaps, 63) << 8 | is_lifted << 16
    # Each point takes up the rounding error of the one before, which would otherwise be the same at many.
    factors = np.diff(np.rint(np.ldexp(outer, PLACES - 1).cumsum(axis=1)), prepend=0)
    records = np.dstack([np.rint(weights), factors, shifts])
    return Table(records.astype(np.int32), math.ldexp(rule.unit * scale, -SUM_PLACES))


def _weight_exponents(rule: Rule) -> Indices:
    return np.asarray(np.frexp(np.abs(rule.weights).max(axis=2))[1], np.int64)


def _exponents(rule: Rule, bounds: Array, lift: int) -> tuple[Indices, Indices]:
    """A power of two above each sum, at most `lift` below its weights; and its rise over two points."""
    exponents = np.maximum(np.frexp(bounds)[1], _weight_exponents(rule) - lift)
    exponents[:, 0] = exponents[:, 2]  # where the sum is zero
    for parity in 0, 1:
        exponents[:, parity::2] = np.maximum.accumulate(exponents[:, parity::2], axis=1)
    return exponents, exponents - np.hstack([exponents[:, :2], exponents[:, :-2]])


def _outer(rule: Rule, bounds: Array, exponents: Indices) -> tuple[Array, float]:
    """Factors below 2, which give a Y below 1 from the scaled sums; and the unit of that Y."""
    outer, (outward, inward) = np.ldexp(rule.outer * (bounds > 0), exponents), rule.outer * bounds
    scale = float(max((outward + inward[::-1]).max(), _MARGIN * outer.max() / 2))
    if scale * rule.unit > rule.heaviest * 2**_MOST_LOST_BITS:
        raise OverflowError
    return outer / scale, scale
