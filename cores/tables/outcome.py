"""A table's last step: rounding to the result's format, and what that takes of the bound."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailrace.cores.formats import Fixed, Format
from tailrace.cores.graph.word import Word, add, clamp, select
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, shifted
from tailrace.cores.tables.curve import Curve
from tailrace.cores.tables.survey import survey

# A format holds a bound where its rounding takes no more than this share of it.
ROUNDING_SHARE = 15 / 16
# A float may fall short of an absolute bound at large values, but by no more bits than this.
SHORTFALL_BITS = 12


@dataclass(frozen=True)
class Outcome:
    """Results in that format, within that bound."""

    format: Format
    bound: float
    relative: bool

    @property
    def bias(self) -> float:
        """Half a unit in the table makes rounding to fixed point a matter of dropping bits."""
        is_biased = isinstance(self.format, Fixed) and not self.relative
        return math.ldexp(0.5, -self.format.fraction_bits) if is_biased else 0

    def rounding(self, magnitude: Any) -> Any:
        """The most that rounding changes a result of that magnitude."""
        format = self.format
        if isinstance(format, Fixed):
            return np.full_like(magnitude, math.ldexp(0.5, -format.fraction_bits))
        normal = math.ldexp(1, max(1 - format.bias, -1000))
        half = np.ldexp(0.5, np.frexp(np.maximum(magnitude, normal))[1] - format.precision)
        return half if format.subnormals else np.where(magnitude < normal, normal, half)

    def allowed(self, magnitude: Any) -> Any:
        """The error that is promised for a function value of that magnitude."""
        if self.relative:
            return self.bound * magnitude
        rounding = self.rounding(magnitude + self.bound)
        return self.bound + np.where(rounding > ROUNDING_SHARE * self.bound, rounding, 0)

    def error_before_rounding(self, curves: Sequence[Curve], growth: float) -> float:
        """What rounding leaves of the bound, for these curves or for others `growth` times as large."""
        format, room = self.format, ROUNDING_SHARE * self.bound
        least, where = min(survey(curve)[0] for curve in curves)
        if isinstance(format, Fixed):
            cost = math.ldexp(0.5, -format.fraction_bits) / (least if self.relative else 1)
        elif self.relative:
            cost = math.ldexp(1 + self.bound, -format.precision)
        else:
            greatest, where = max(survey(curve)[1] for curve in curves)
            cost, costs = max(self.rounding(np.array([least, greatest]))), self._binades(growth * greatest)
            if cost <= math.ldexp(room, SHORTFALL_BITS) and costs.min() <= room:
                if cost > room:
                    warnings.warn(
                        f"{format} cannot hold {curves[0].name} to {self.bound:.3g} everywhere: rounding "
                        f"values from {least:.3g} to {greatest:.3g} adds up to {cost:.3g}",
                        stacklevel=1,
                    )
                cost = costs[costs <= room].max()
        if cost > room:
            raise curves[0].refusal(
                where,
                f"rounding to {format} alone costs {'a relative ' * self.relative}{cost:.3g}, too much for a "
                f"bound of {self.bound:.3g}; loosen the bound, or give the result a wider format",
            )
        return self.bound - float(cost)

    def _binades(self, greatest: float) -> Any:
        """The rounding in each binade from that magnitude down."""
        return self.rounding(np.ldexp(greatest + self.bound, -np.arange(np.finfo(float).maxexp)))

    def of_signed(self, value: Scaled, is_nan: Word) -> Unpacked | Scaled:
        """The result, from a value that includes the bias."""
        if isinstance(self.format, Fixed):
            return _saturated(value.units(self.format.fraction_bits), self.format, is_nan)
        word = value.word
        sign = word < 0
        bounds = max(word.least, -word.greatest, 0), max(-word.least, word.greatest)
        magnitude = Scaled(add(word ^ -sign, 0, sign).within(*bounds), value.places)
        return round_to(self.format, magnitude, sign=sign, is_nan=is_nan)

    def of_scaled(self, value: Scaled, exponent: Word, sign: Word, is_nan: Word) -> Unpacked | Scaled:
        """The result ±value × 2^exponent."""
        if not isinstance(self.format, Fixed):
            return round_to(self.format, value, exponent, sign=sign, is_nan=is_nan)
        halves = shifted(value, exponent, largest=exponent.greatest, places=self.format.fraction_bits + 1)
        return _saturated((halves.word ^ -sign) + 1 >> 1, self.format, is_nan)


def _saturated(units: Word, format: Fixed, is_nan: Word) -> Scaled:
    return Scaled(select(is_nan, 0, clamp(units, *format.limits)), format.fraction_bits)
