"""The values of a number format, known only by its sizes: what a pattern means, and how far off it is."""

import math
from dataclasses import dataclass
from typing import Any

from tailrace.golden.exact import Real, mp


@dataclass(frozen=True)
class FloatGrid:
    """The IEEE 754 layout. Without subnormals, the step from zero to the smallest number is one ulp."""

    exponent_bits: int
    fraction_bits: int
    subnormals: bool

    @property
    def _bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    def value(self, pattern: int) -> Real:
        upper, fraction = divmod(pattern, 1 << self.fraction_bits)
        sign, field = divmod(upper, 1 << self.exponent_bits)
        if field > 2 * self._bias:
            magnitude = mp.nan if fraction else mp.inf
        else:
            significand = fraction + (1 << self.fraction_bits) if field else fraction * self.subnormals
            magnitude = mp.ldexp(significand, max(field, 1) - self._bias - self.fraction_bits)
        return Real(-magnitude if sign else magnitude, bool(sign))

    def rounded(self, x: Real) -> Real:
        """To nearest, with ties to even."""
        if not x.value or not mp.isfinite(x.value):
            return x
        exponent = _exponent(x.value)
        place = (max(exponent, 1 - self._bias) if self.subnormals else exponent) - self.fraction_bits
        result = mp.ldexp(mp.nint(mp.ldexp(x.value, -place)), place)
        if result and _exponent(result) > self._bias:
            result *= mp.inf
        elif result and _exponent(result) < 1 - self._bias and not self.subnormals:
            result = mp.zero
        return Real(result, x.is_negative)

    def is_rounding(self, got: Real, exact: Real) -> bool:
        """Whether `got` is the correctly rounded result, with the right sign if that is zero."""
        wanted = self.rounded(exact)
        if mp.isnan(wanted.value):
            return bool(mp.isnan(got.value))
        return bool(got.value == wanted.value) and got.is_negative == wanted.is_negative

    def ulps(self, got: Real, exact: Real) -> float:
        """How many steps of the format lie between them. A correct overflow or flush to zero is no error."""
        if mp.isnan(got.value) or not mp.isfinite(exact.value):
            return 0.0 if self.is_rounding(got, exact) else math.inf
        if (mp.isinf(got.value) or not (got.value or self.subnormals)) and self.is_rounding(got, exact):
            return 0.0
        return float(abs(self._position(got.value) - self._position(exact.value)))

    def _position(self, x: Any) -> Any:
        """The format's values count up from zero, with infinity after the largest; others lie between."""
        magnitude = min(abs(x), mp.ldexp(1, self._bias + 1))
        least, binade = 1 - self._bias, 1 << self.fraction_bits
        below_normal = binade if self.subnormals else 1
        if not magnitude or (exponent := _exponent(magnitude)) < least:
            steps = mp.ldexp(magnitude, -least) * below_normal
        else:
            steps = below_normal + (exponent - least - 1 + mp.ldexp(magnitude, -exponent)) * binade
        return mp.sign(x) * steps


@dataclass(frozen=True)
class FixedGrid:
    """Two's complement or unsigned fixed point. It has no value for NaN, so any result will do for that."""

    integer_bits: int
    fraction_bits: int
    signed: bool
    rounding: str = "nearest"
    overflow: str = "saturate"

    @property
    def _span(self) -> int:
        return 1 << self.integer_bits + self.fraction_bits

    @property
    def _least(self) -> int:
        return -self._span // 2 if self.signed else 0

    def value(self, pattern: int) -> Real:
        return Real(mp.ldexp((pattern - self._least) % self._span + self._least, -self.fraction_bits))

    def rounded(self, x: Real) -> Real:
        """By the format's own rounding and overflow. An infinity saturates."""
        if mp.isnan(x.value):
            return x
        units = mp.ldexp(x.value, self.fraction_bits)
        if self.overflow == "saturate" or mp.isinf(units):
            units = self._saturated(units)
        towards_zero = mp.ceil if x.is_negative else mp.floor
        whole = {"nearest": mp.nint, "floor": mp.floor, "ceil": mp.ceil, "trunc": towards_zero}[self.rounding]
        return self.value(int(whole(units)))

    def is_rounding(self, got: Real, exact: Real) -> bool:
        """Whether `got` is the correctly rounded result."""
        return bool(mp.isnan(exact.value) or got.value == self.rounded(exact).value)

    def ulps(self, got: Real, exact: Real) -> float:
        """The distance to the exact value, once that is saturated or wrapped."""
        if mp.isnan(exact.value):
            return 0.0
        ours, units = (mp.ldexp(x.value, self.fraction_bits) for x in (got, exact))
        if self.overflow == "saturate" or mp.isinf(units):
            return float(abs(ours - self._saturated(units)))
        turns = (ours - units) / self._span
        return float(abs(turns - mp.nint(turns)) * self._span)

    def _saturated(self, units: Any) -> Any:
        return max(mp.mpf(self._least), min(units, mp.mpf(self._least + self._span - 1)))


def _exponent(x: Any) -> int:
    """floor(log2 |x|)."""
    return int(mp.frexp(x)[1]) - 1
