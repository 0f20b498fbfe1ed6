"""How many bits a fixed-point intermediate takes, and how many a constant keeps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FIXED_WIDTHS, FLOAT64_PRECISION, FRACTION_BITS, Fixed, Float, Rounding
from tailrace.cores.graph.word import width_of
from tailrace.hw.hls.intervals import ALGEBRAIC, Intervals, on_grid, unrounded
from tailrace.hw.hls.kernel import Interval, Node

# What becomes of a constant before it enters an operation.
Quantizer: TypeAlias = Callable[[Fraction], Fraction]

# A function's result may have this many more integer bits than its format, and a float that stands in for
# an intermediate has this much more precision.
SPARE_BITS = 8
# No exact intermediate is wider.
WIDEST = 512

_POLES = {"log": 0, "log2": 0, "log10": 0, "log1p": -1}


@dataclass(frozen=True)
class Intermediate(Fixed):
    """Fixed point that holds every value of one node. It may be wider than any format of a user's."""

    def __post_init__(self) -> None:
        pass


def sized(
    least: float | Fraction, greatest: float | Fraction, places: int, rounding: Rounding
) -> Intermediate:
    """The narrowest with that many places that holds these numbers. It needs no logic for overflow."""
    low, high = math.floor(Fraction(least) * 2**places), math.ceil(Fraction(greatest) * 2**places)
    integer_bits = max(width_of(low, high) - places, low < 0 or not places)
    return Intermediate(int(integer_bits), places, low < 0, rounding=rounding, overflow="wrap")


def places_of(value: Fraction) -> int:
    """Fraction bits that hold a binary fraction exactly."""
    return value.denominator.bit_length() - 1


def working_places(format: Fixed) -> int:
    """Fraction bits of an intermediate. A format that has none gets some, so that x / 2 * 2 is x."""
    return format.fraction_bits or max(format.width, 2 * SPARE_BITS)


def holding(format: Fixed, least: float | Fraction, greatest: float | Fraction, places: int = 0) -> Fixed:
    """The format, with the integer bits, sign and places that these numbers need."""
    places = max(places, format.fraction_bits)
    if not max(-least, greatest) < 2.0 ** (FIXED_WIDTHS[-1] - 1 - places):
        raise unheld(float(least if -least > greatest else greatest), format)
    units = [round(Fraction(end) * 2**places) for end in (least, greatest)]
    units += [limit << places - format.fraction_bits for limit in format.limits]
    width = width_of(min(units), max(units))
    return replace(format, integer_bits=width - places, fraction_bits=places, signed=min(units) < 0)


def unheld(constant: float, format: Fixed) -> InputError:
    """The refusal of a constant that is not finite, or too large."""
    return InputError(
        f"no fixed-point format like {format} holds the constant {constant}; use a Float format"
    )


def stand_in(format: Fixed) -> Float:
    """The float for an intermediate of that format whose range is too long for fixed point."""
    precision = max(min(format.width + SPARE_BITS, FLOAT64_PRECISION), format.width)
    return Float(11, min(precision - 1, FRACTION_BITS[-1]))


def is_narrow(intermediate: Fixed, format: Fixed) -> bool:
    """Whether a function's result is short enough to be found down to the format's last place."""
    return intermediate.integer_bits <= max(format.integer_bits + SPARE_BITS, 2 * SPARE_BITS)


def is_affordable(intermediate: Fixed, format: Fixed) -> bool:
    """Whether arithmetic this wide still costs no more than a float's."""
    longest = max(2 * format.width, 48)
    return intermediate.integer_bits <= longest and intermediate.fraction_bits <= longest + format.width


def intermediate(node: Node, bounds: Intervals, format: Fixed, places: int) -> Intermediate | None:
    """What holds every result of the node, or None if nothing does.

    At a pole, as in 1 / 0 and log(0), a result is the limit of this, which is at least the format's own.
    """
    operands = [bounds[operand] for operand in node.operands]
    beside_poles = _beside_poles(node, operands)
    ends = [
        end for case in beside_poles or [operands] for end in on_grid(node, unrounded(node, case), places)
    ]
    if not all(map(math.isfinite, ends)):
        return None
    if beside_poles:
        limit = math.ldexp(1, format.integer_bits - format.signed)
        is_positive = max(ends) > 0 and node.primitive not in _POLES
        ends += [-limit * (min(ends) < 0 or node.primitive in _POLES), (limit - 2.0**-places) * is_positive]
    result = sized(min(ends), max(ends), places, format.rounding if format.fraction_bits else "nearest")
    return result if node.primitive in ALGEBRAIC else replace(result, overflow="saturate")


def _beside_poles(node: Node, operands: list[Interval]) -> list[list[Interval]]:
    """If the last operand can reach a pole, the operands with its parts that lie a step or more from that."""
    *others, (low, high) = operands
    step = math.ldexp(1, -node.operands[-1].format.fraction_bits)
    if node.primitive in _POLES and low <= (pole := _POLES[node.primitive]):
        return [[(pole + step, max(high, pole + step))]]
    if node.primitive in ("divide", "reciprocal", "floor_divide") and low <= 0 <= high:
        return [[*others, part] for part in [(step, max(high, step)), (low, -step)][: 1 + (low < 0)]]
    return []


def quantizer(
    primitive: str, position: int, others: Sequence[Node], bounds: Intervals, places: int, bits: int
) -> Quantizer:
    """How to round a constant at that position among a primitive's operands, for a result of `places`.

    In a product or a quotient it is off by so little that the result moves by a quarter of its last place,
    whatever the other operand. Comparisons and remainders are exact. Elsewhere it keeps the result's
    places, and at least `bits` significant bits.
    """
    size = max((math.frexp(max(map(abs, bounds[node])))[1] for node in others), default=0)
    other_places = max((node.format.fraction_bits for node in others), default=0)
    if primitive == "multiply" or (primitive == "fma" and position < 2):
        return lambda value: _rounded(value, places + 1 + size)
    if primitive == "divide" and position:
        return lambda value: _rounded(value, max(places + 3 + size - _size(value), 2) - _size(value))
    if primitive == "divide":
        return lambda value: _rounded(value, places + 1 + other_places)
    if primitive in ("less", "less_equal", "equal"):
        return lambda value: _to_odd(value, other_places + 1)
    if primitive in ("floor_divide", "remainder", "fmod", "copysign"):
        return lambda value: value
    if primitive not in ALGEBRAIC:
        bits = 2 * bits + SPARE_BITS
    return lambda value: addend(value, places, bits)


def addend(value: Fraction, places: int, bits: int) -> Fraction:
    """Rounded to that many places, or to more if it would keep fewer significant bits."""
    return _rounded(value, max(places, bits - _size(value)) if bits else places)


def places_for_factor(value: Fraction, format: Fixed) -> int:
    """Places that a product keeps beyond the format's, if this factor is too small for the format to hold.

    Without them `1e-6 * x * x` would lose the constant after all, one step later.
    """
    places = working_places(format)
    is_held = places_of(value) <= places or places + _size(value) >= constant_bits(format)
    return 0 if is_held else max(-_size(value), 0)


def places_for_divisor(value: Fraction, format: Fixed) -> int:
    """Likewise for a quotient, if this divisor is too large for the format."""
    return _size(value) if _size(value) > format.integer_bits + 1 else 0


def constant_bits(format: Fixed) -> int:
    """The significant bits that a constant keeps, however small it is."""
    return max((format.width + 1) // 2, SPARE_BITS)


def _size(value: Fraction) -> int:
    """The power of two just above it."""
    return abs(value.numerator).bit_length() - places_of(value)


def _rounded(value: Fraction, places: int) -> Fraction:
    return round(value, 0) if places <= 0 else Fraction(round(value * 2**places), 2**places)


def _to_odd(value: Fraction, places: int) -> Fraction:
    """It compares as the value does with every number of fewer places."""
    units = value * 2**places
    return Fraction(math.floor(units) | (units.denominator != 1), 2**places)
