"""The finite values of a format, as exact numbers: the inputs that a table must serve."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tailrace.cores.formats import Fixed, Float, Format

TWO = Fraction(2)


class Piece(NamedTuple):
    """The inputs sign × t, for t from `first` to `last`. Like its bits, a negative float counts from zero."""

    sign: int
    first: Fraction
    last: Fraction

    @property
    def ends(self) -> tuple[Fraction, Fraction]:
        """The inputs at `first` and `last`."""
        return self.sign * self.first, self.sign * self.last


def floor_log2(x: Fraction) -> int:
    """The exponent of a number other than zero, whose denominator is a power of two."""
    return x.numerator.bit_length() - x.denominator.bit_length()


def roundest(low: Fraction, high: Fraction) -> Fraction:
    """The multiple of the greatest power of two in an interval, whose ends are different dyadic numbers."""
    unit = TWO ** (floor_log2(high - low) + 1)
    return x if (x := math.ceil(low / unit) * unit) <= high else math.ceil(2 * low / unit) * unit / 2


@dataclass(frozen=True)
class Grid:
    """A format's values in order. A float's zero is not among them, since hardware knows it by a flag."""

    format: Format

    @property
    def is_fixed(self) -> bool:
        """Whether the values are evenly spaced."""
        return isinstance(self.format, Fixed)

    @property
    def limits(self) -> tuple[Fraction, Fraction]:
        """The least and the greatest value."""
        format = self.format
        if isinstance(format, Fixed):
            least, greatest = format.limits
            return least / TWO**format.fraction_bits, greatest / TWO**format.fraction_bits
        largest = (2 - TWO**-format.fraction_bits) * TWO**format.bias
        return -largest, largest

    @cached_property
    def least_positive(self) -> Fraction:
        """The least value above zero."""
        is_gradual = isinstance(self.format, Fixed) or self.format.subnormals
        return TWO ** (self.level if is_gradual else self.exponent)(Fraction(0))

    def exponent(self, x: Fraction) -> int:
        """The power of two that scales x's significand. Fixed point has none."""
        if isinstance(self.format, Fixed):
            return 0
        return max(floor_log2(x), 1 - self.format.bias) if x else 1 - self.format.bias

    def level(self, x: Fraction) -> int:
        """The exponent of x's last place."""
        return self.exponent(x) - self.format.fraction_bits

    def octave(self, x: Fraction) -> int:
        """The exponent of x's leading bit, which in two's complement is the first unlike the sign."""
        if isinstance(self.format, Fixed):
            units = self.rank(x)
            return max(units, ~units).bit_length() - 1 - self.format.fraction_bits
        return self.exponent(x)

    def rank(self, x: Fraction) -> int:
        """An integer that sorts as x does: its bits, or a negative float's magnitude, complemented."""
        units = int(x / TWO ** self.level(x))
        if isinstance(self.format, Fixed):
            return units
        magnitude = (self.exponent(x) + self.format.bias - 1 << self.format.fraction_bits) + abs(units)
        return ~magnitude if x < 0 else magnitude

    def ceil(self, x: Fraction) -> Fraction:
        """The first multiple of x's last place from x on."""
        unit = TWO ** self.level(x)
        return math.ceil(x / unit) * unit

    def from_on(self, x: Fraction) -> Fraction:
        """The first value from x on, where zero stands for a float's least positive one."""
        return self.ceil(x) if x or self.is_fixed else self.least_positive

    def before(self, x: Fraction) -> Fraction:
        """The last value below x."""
        return -self.after(-x)

    def after(self, x: Fraction) -> Fraction:
        """The first value above x."""
        unit = TWO ** (self.level(x) - 1)
        return self.ceil((math.floor(x / unit) + 1) * unit)

    def pieces(self, first: Fraction, last: Fraction, breaks: list[Fraction]) -> list[Piece]:
        """The values from `first` to `last` in ascending runs. One starts at zero, and one at each break."""
        first, last = max(first, self.limits[0]), min(last, self.limits[1])
        inside = sorted({x for x in (Fraction(0), *breaks) if first < x <= last})
        starts = [self.ceil(x) for x in (first, *inside)]
        runs = [(start, self.before(stop)) for start, stop in pairwise([*starts, self.after(last)])]
        if isinstance(self.format, Fixed):
            pieces = [Piece(1, *run) for run in runs]
        else:
            least = self.least_positive
            pieces = [Piece(-1, max(-b, least), -a) if a < 0 else Piece(1, max(a, least), b) for a, b in runs]
        return [piece for piece in pieces if piece.first <= piece.last]


BINARY64 = Grid(Float(11, 52, subnormals=True))
