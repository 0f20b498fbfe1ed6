"""A traced function of one variable in interval arithmetic: a rule for each primitive."""

import enum
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from flint import arb

from tailrace.cores.tables.interval import Interval
from tailrace.cores.tables.taylor import Enclosure, UnboundedError
from tailrace.hw.hls.kernel import Node


class Special(enum.Enum):
    """A number that is NaN throughout the window."""

    NAN = enum.auto()


# None stands for a number that may be anything, NaN included, and for a truth value that may be either.
Number: TypeAlias = Enclosure | Special | None
Truth: TypeAlias = bool | None

_HALF = Fraction(1, 2)
_QUOTIENTS = {"remainder": "floor_divide", "fmod": "trunc_divide"}


def enclose(nodes: Sequence[Node], x: Enclosure) -> Number:
    """The last of the nodes, whose operands come before them, when their one input is x."""
    values: dict[Node, Any] = {}
    for node in nodes:
        primitive, sources, detail = _whole_quotient(node) or (node.primitive, node.operands, node.detail)
        operands = [values[source] for source in sources]
        if node.primitive == "input":
            value: Any = x
        elif node.primitive == "constant":
            value = node.detail if node.is_boolean else _constant(x, float.fromhex(node.detail))
        elif node.primitive in LOGIC_RULES:
            value = LOGIC_RULES[node.primitive](*operands)
        elif None in operands or Special.NAN in operands:
            value = None if None in operands else False if node.is_boolean else Special.NAN
        else:
            try:
                value = RULES[primitive](*operands, *([] if detail is None else [detail]))
            except UnboundedError:
                value = None
        values[node] = value
    if not nodes[-1].is_boolean:
        return _as_number(value)
    return _as_number(where(value, x.constant(1), x.constant(0)))


def where(condition: Truth, a: Any, b: Any) -> Any:
    """One of two numbers or truth values, or anything that either could be."""
    if condition is not None or a is b:
        return a if condition else b
    both = isinstance(a, Enclosure) and isinstance(b, Enclosure)
    return a.within(a.bounds.hull(b.bounds)) if both else None


def less(a: Enclosure, b: Enclosure) -> Truth:
    """a < b."""
    if a.bounds.high < b.bounds.low or a.bounds.low >= b.bounds.high:
        return bool(a.bounds.high < b.bounds.low)
    excess = (a - b).bounds
    return True if excess.high < 0 else False if excess.low >= 0 else None


def _whole_quotient(node: Node) -> tuple[str, tuple[Node, ...], None] | None:
    """(a - a % b) / b, which is how `//` begins, as one step. Intervals would never show that it is whole."""
    if node.primitive == "divide" and (difference := node.operands[0]).primitive == "subtract":
        (a, rest), b = difference.operands, node.operands[1]
        if rest.primitive in _QUOTIENTS and rest.operands == (a, b):
            return _QUOTIENTS[rest.primitive], (a, b), None
    return None


def _as_number(value: Any) -> Number:
    assert value is None or isinstance(value, Enclosure | Special)
    return value


def _constant(x: Enclosure, value: float) -> Number:
    if math.isnan(value):
        return Special.NAN
    return x.constant(value) if math.isfinite(value) else x.within(Interval(arb(value), arb(value)))


def _not(a: Truth) -> Truth:
    return None if a is None else not a


def _and(a: Truth, b: Truth) -> Truth:
    return False if a is False or b is False else a and b


def _equal(a: Enclosure, b: Enclosure) -> Truth:
    return _and(_not(less(a, b)), _not(less(b, a)))


def _is_inf(x: Enclosure) -> bool:
    return x.bounds.is_point and not x.bounds.low.is_finite()


def _absolute(x: Enclosure) -> Enclosure:
    return x if x.bounds.low >= 0 else -x if x.bounds.high <= 0 else x.within(x.bounds.magnitudes())


def _copysign(x: Enclosure, y: Enclosure) -> Any:
    return where(less(y, y.constant(0)), -_absolute(x), _absolute(x))


def _round(x: Enclosure, rounding: str) -> Any:
    if rounding == "trunc":
        return where(less(x, x.constant(0)), _round(x, "ceil"), _round(x, "floor"))
    if rounding == "ceil":
        return -_round(-x, "floor")
    shifted = x + x.constant(0.5) if rounding == "nearest" else x
    low, high = bounds = Interval.between(*(end.floor() for end in shifted.bounds))
    if low + 1 == high and less(shifted, x.constant(high)):
        return x.constant(low)
    if low + 1 == high and less(x.constant(high), shifted):
        return x.constant(high)
    if rounding == "nearest" and not less(x.constant(low), shifted):  # a tie may go down
        bounds = Interval.between(low - 1, high)
    return x.constant(low) if bounds.is_point else x.within(bounds)


def _binade(x: Enclosure) -> int:
    """The exponent that np.frexp gives throughout the window."""
    low, high = x.bounds.magnitudes()
    if not (low > 0 and high.is_finite()):
        raise UnboundedError
    first, last = (int(m).bit_length() + int(e) for m, e in (low.man_exp(), high.man_exp()))
    if first != last:
        raise UnboundedError
    return first


def _constant_power(x: Enclosure, exponent: Fraction) -> Number:
    return Special.NAN if x.is_negative and exponent.denominator != 1 else x.power(exponent)


def _power(x: Enclosure, y: Enclosure) -> Number:
    if y.bounds.is_point and y.bounds.low.is_finite():
        significand, exponent = map(int, y.bounds.low.man_exp())
        if abs(exponent) < 64:
            return _constant_power(x, significand * Fraction(2) ** exponent)
    return (y * x.log()).exp()


def _log(x: Enclosure, base: int | None = None) -> Number:
    if x.is_negative:
        return Special.NAN
    return x.log() * x.constant(1 / arb(base).log()) if base else x.log()


def _tanh(x: Enclosure) -> Enclosure:
    return x.constant(1) - x.constant(2) / ((x + x).exp() + x.constant(1))


def _arctan2(y: Enclosure, x: Enclosure) -> Enclosure:
    """From the quotient whose divisor is further from zero."""
    pi, is_steep = arb.pi(), y.bounds.magnitudes().low > x.bounds.magnitudes().low
    if is_steep:
        return x.constant(pi / 2 if y.is_positive else -pi / 2) - (x / y).arctan()
    if x.is_positive:
        return (y / x).arctan()
    if x.is_negative and (y.is_negative or y.bounds.low >= 0):
        return (y / x).arctan() + x.constant(-pi if y.is_negative else pi)
    return x.within(Interval.between(-pi, pi))


# These take operands of any kind.
LOGIC_RULES: dict[str, Callable[..., Any]] = {
    "identity": lambda x: x,
    "cast": lambda x: x,
    "where": where,
    "not": _not,
    "and": _and,
    "or": lambda a, b: _not(_and(_not(a), _not(b))),
    "xor": lambda a, b: None if None in (a, b) else a != b,
    "is_nan": lambda x: None if x is None else x is Special.NAN,
}
# These take enclosures, and then the node's detail if it has one.
RULES: dict[str, Callable[..., Any]] = {
    "less": less,
    "less_equal": lambda a, b: _not(less(b, a)),
    "equal": _equal,
    "is_inf": _is_inf,
    "negative": operator.neg,
    "absolute": _absolute,
    "copysign": _copysign,
    "round": _round,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "fma": lambda a, b, c: a * b + c,
    "divide": operator.truediv,
    "reciprocal": lambda x: x.power(Fraction(-1)),
    "floor_divide": lambda a, b, is_whole=False: _round(a / b, "floor"),
    "trunc_divide": lambda a, b: _round(a / b, "trunc"),
    "remainder": lambda a, b: a - b * _round(a / b, "floor"),
    "fmod": lambda a, b: a - b * _round(a / b, "trunc"),
    "mantissa": lambda x: x * x.constant(arb(2) ** -_binade(x)),
    "exponent": lambda x: x.constant(_binade(x)),
    "cbrt": lambda x: _copysign(_absolute(x).power(Fraction(1, 3)), x),
    "sqrt": lambda x: _constant_power(x, _HALF),
    "hypot": lambda a, b: (a * a + b * b).power(_HALF),
    "half_power": lambda x, halves: _constant_power(x, halves * _HALF),
    "power": _power,
    "exp": Enclosure.exp,
    "exp2": lambda x: (x * x.constant(arb.const_log2())).exp(),
    "expm1": lambda x: x.exp() - x.constant(1),
    "log": _log,
    "log2": lambda x: _log(x, 2),
    "log10": lambda x: _log(x, 10),
    "log1p": lambda x: _log(x + x.constant(1)),
    "sin": Enclosure.sin,
    "cos": Enclosure.cos,
    "arctan2": _arctan2,
    "tanh": _tanh,
    "erf": Enclosure.erf,
    "erfc": Enclosure.erfc,
    "ndtr": lambda x: (x * x.constant(-arb(0.5).sqrt())).erfc() * x.constant(0.5),
    "table": lambda x, table: table.enclose(x),
}
