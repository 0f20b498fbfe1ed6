"""Which formats to try when the user names none."""

import bisect
import math
from collections.abc import Callable
from typing import TypeAlias

from tailrace.cores.formats import EXPONENT_BITS, Float, Format, parse_format

Error: TypeAlias = Callable[[Format], float]
"""A format's error. It is NaN for one that cannot be built, and is asked for the same format many times."""

STANDARD = tuple(
    map(parse_format, ("bfloat16", "binary16", "binary32", "e8m31", "e11m31", "e10m35", "binary64"))
)
BETWEEN = (15, 27, 43)  # fraction bits
WIDEST_EXPONENT = 11
LOOK_BELOW = 2
"""Errors do not fall evenly with the width, so a search ends only after this many narrower formats miss."""


def ladder(error: Error) -> list[Format]:
    """The standard formats and the papers', and some between with exponent bits enough for the data."""
    enough = 2 * error(Float(WIDEST_EXPONENT, BETWEEN[-1]))
    exponent = 8
    if math.isfinite(enough):
        exponent = _least(
            lambda bits: error(Float(bits, BETWEEN[-1])) <= enough, EXPONENT_BITS[0], WIDEST_EXPONENT
        )
    return [*STANDARD, *(Float(exponent, fraction) for fraction in BETWEEN)]


def refinements(error: Error, tried: list[Format], bound: float) -> list[Format]:
    """The narrowest float within the bound, and its neighbours; none unless one of those `tried` meets it.

    The one with a bit less shows that it is the narrowest. The one with a bit more may still be smaller, with
    tables that happen to fit better. Subnormals are kept only where the bound needs them.
    """
    meeting = [each for each in tried if isinstance(each, Float) and error(each) <= bound]
    if not meeting:
        return []
    start = min(meeting, key=lambda each: (each.fraction_bits, each.subnormals))
    wider = range(start.exponent_bits, WIDEST_EXPONENT + 1)
    plain = (Float(bits, start.fraction_bits) for bits in wider)
    start = next((each for each in plain if error(each) <= bound), start)

    def meets(exponent: int, fraction: int) -> bool:
        return error(Float(exponent, fraction, start.subnormals)) <= bound

    fraction = _least(lambda bits: meets(start.exponent_bits, bits), 1, start.fraction_bits)
    while lower := [
        bits for bits in range(max(fraction - LOOK_BELOW, 1), fraction) if meets(start.exponent_bits, bits)
    ]:
        fraction = lower[0]
    exponent = _least(lambda bits: meets(bits, fraction), EXPONENT_BITS[0], start.exponent_bits)
    return [Float(exponent, bits, start.subnormals) for bits in range(max(fraction - 1, 1), fraction + 2)]


def _least(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The least value for which `holds` is true, by bisection. It is known to hold at `high`."""
    return low + bisect.bisect_left(range(low, high), True, key=holds)
