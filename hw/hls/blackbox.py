"""A function of one variable that is known only by calling it on binary64 numbers."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from numbers import Complex
from typing import Any

import mpmath
import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.tables.curve import Reals
from tailrace.cores.tables.kinks import find_kinks
from tailrace.hw.hls.blame import blaming_the_user

# A table resolves no more bits of such a function than this.
RESOLVED_BITS = 50
# Points of the domain, as shares of it, at which the function is tried out.
_PROBES = np.array([0.0371, 0.2113, 0.3819, 0.5772, 0.7071, 0.9453])


class BlackBox:
    """It may take arrays, or only one number at a time."""

    def __init__(self, function: Callable[[Any], Any], name: str, domain: tuple[float, float]) -> None:
        self._function, self._name, self._domain = function, name, domain

    @cached_property
    def takes_arrays(self) -> bool:
        """Whether one call on an array gives what a call on each of its numbers does."""
        x = self._domain[0] + _PROBES * (self._domain[1] - self._domain[0])
        each = self._one_by_one(x)
        if not np.array_equal(each, self._one_by_one(x), equal_nan=True):
            raise InputError(
                f"{self._name} gives another value each time that it is called, so it cannot be tabulated; "
                "take the randomness or the state out of it"
            )
        try:
            return bool(np.allclose(self._at_once(x), each, rtol=1e-12, atol=0, equal_nan=True))
        except Exception:  # whatever it is, single numbers did not raise it
            return False

    def estimate(self, x: Reals) -> Reals:
        """Its values, with NaN where it has no real one."""
        if self.takes_arrays:
            try:
                return self._at_once(x.ravel()).reshape(x.shape)
            except (ArithmeticError, ValueError):
                pass
        return self._one_by_one(x.ravel()).reshape(x.shape)

    def exact(self, x: Any) -> Any:
        """At an mpmath number, from the binary64 numbers on both sides. Where it has no value, the limit."""
        nearest = float(x)
        value = mpmath.mpf(self._value(nearest))
        if x == nearest or not mpmath.isfinite(value):
            return value
        other = math.nextafter(nearest, math.inf if x > nearest else -math.inf)
        return value + (self._value(other) - value) * (x - nearest) / (other - nearest)

    def breaks(self, error: float, relative: bool) -> list[Fraction]:
        """The first number after each jump and kink that matters at that bound."""
        return find_kinks(self.estimate, self._domain, error, relative)

    def _value(self, x: float) -> float:
        if not math.isnan(value := self._one(x)):
            return value
        low, high = self._domain
        step = (abs(x) or high - low) * (1 if x < (low + high) / 2 else -1)
        far, near = (self._one(x + math.ldexp(step, -bits)) for bits in (44, 50))
        is_alone = x in (0, low, high) or math.isfinite(self._one(x - math.ldexp(step, -50)))
        if not is_alone or abs(near) > 1.05 * abs(far):
            return math.inf if is_alone else math.nan
        return (
            0.0 if abs(near) < abs(far) / 2 else near if abs(near - far) <= abs(near) * 2**-24 else math.nan
        )

    def _at_once(self, x: Reals) -> Reals:
        with np.errstate(all="ignore"):
            values = np.ma.asarray(self._function(x.copy()))
        if values.shape != x.shape or values.dtype.kind not in "biuf":
            raise ValueError("not a real number for each element")
        return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))

    def _one_by_one(self, x: Reals) -> Reals:
        return np.array([self._one(each) for each in x.tolist()], dtype=np.float64)

    def _one(self, x: float) -> float:
        with blaming_the_user(), np.errstate(all="ignore"):
            try:
                returned = self._function(np.float64(x))
            except OverflowError:
                return math.inf
            except (ArithmeticError, ValueError) as error:  # as math.log(0) raises
                if isinstance(error, InputError):
                    raise
                return math.nan
        if isinstance(returned, float):
            return returned
        if np.ma.is_masked(returned):
            return math.nan
        value = (
            returned.item()
            if isinstance(returned, np.ndarray | np.generic) and returned.size == 1
            else returned
        )
        if not isinstance(value, Complex) and (
            isinstance(value, np.ndarray) or not hasattr(value, "__float__")
        ):
            raise InputError(f"{self._name} must return one number to be tabulated, not {returned!r}")
        number = complex(value)
        return math.nan if number.imag else number.real
