"""A traced function of one variable as mathematics: no operation rounds to a format."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import mpmath
import numpy as np
import scipy.special
from numpy.typing import NDArray

from tailrace.cores.formats import ROUNDING_FUNCTIONS, Fixed, Float
from tailrace.cores.tables.taylor import Enclosure
from tailrace.hw.hls import enclosure
from tailrace.hw.hls.kernel import Node, ancestors

PRECISION = 192
# Towards zero a formula such as (x - sin x) / x³ loses this many bits for each halving of x.
CANCELLATION = 3
# A limit is taken from this many bits away, and from twice as many.
LIMIT_BITS = 160
# Bisection follows no more changes than this at a time, since rounding noise can fake any number.
MOST_CHANGES = 4096

Reals = NDArray[np.float64]


class Rule(NamedTuple):
    """A primitive on mpmath numbers and on binary64 arrays. Both take the node's detail last, if any."""

    exact: Callable[..., Any]
    estimate: Callable[..., Any]


def _divide(a: Any, b: Any) -> Any:
    return a / b if b else a * mpmath.inf


def _power(x: Any, y: Any) -> Any:
    return mpmath.inf if not x and y < 0 else mpmath.power(x, y)


def _frexp(x: Any) -> Any:
    return mpmath.frexp(x) if mpmath.isfinite(x) else (x, 0)


def _exp(x: Any) -> Any:
    """Beyond any table's range it is zero or infinite, since a tower of exponents would fill the memory."""
    return mpmath.exp(x * mpmath.inf if abs(x) > 1e9 else x)


def _erfc(x: Any) -> Any:
    """mpmath overflows on an argument beyond binary64, where nothing is left of the tail."""
    return mpmath.mpf(2 * (x < 0)) if abs(x) > 1e100 else mpmath.erfc(x)


def _round(x: Any, rounding: str) -> Any:
    if rounding == "trunc":
        rounding = "ceil" if x < 0 else "floor"
    return {"nearest": mpmath.nint, "floor": mpmath.floor, "ceil": mpmath.ceil}[rounding](x)


def _remainder(a: Any, b: Any, rounding: str) -> Any:
    return a - b * _round(_divide(a, b), rounding)


def _both(function: Callable[..., Any]) -> Rule:
    return Rule(function, function)


RULES: dict[str, Rule] = {
    "identity": _both(lambda x: x),
    "cast": _both(lambda x: x),
    "and": _both(operator.and_),
    "or": _both(operator.or_),
    "xor": _both(operator.xor),
    "not": Rule(operator.not_, np.logical_not),
    "where": Rule(lambda condition, a, b: a if condition else b, np.where),
    "less": _both(operator.lt),
    "less_equal": _both(operator.le),
    "equal": _both(operator.eq),
    "is_nan": Rule(mpmath.isnan, np.isnan),
    "is_inf": Rule(mpmath.isinf, np.isinf),
    "negative": _both(operator.neg),
    "absolute": _both(abs),
    "copysign": Rule(lambda x, y: -abs(x) if y < 0 else abs(x), np.copysign),
    "round": Rule(_round, lambda x, rounding: ROUNDING_FUNCTIONS[rounding](x)),
    "add": _both(operator.add),
    "subtract": _both(operator.sub),
    "multiply": _both(operator.mul),
    "fma": _both(lambda a, b, c: a * b + c),
    "divide": Rule(_divide, np.divide),
    "reciprocal": Rule(lambda x: _divide(1, x), np.reciprocal),
    "floor_divide": Rule(
        lambda a, b, is_whole=False: mpmath.floor(_divide(a, b)),
        lambda a, b, is_whole=False: np.floor_divide(a, b),
    ),
    "remainder": Rule(lambda a, b: _remainder(a, b, "floor"), np.remainder),
    "fmod": Rule(lambda a, b: _remainder(a, b, "trunc"), np.fmod),
    "cbrt": Rule(lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), np.cbrt),
    "sqrt": Rule(mpmath.sqrt, np.sqrt),
    "hypot": Rule(mpmath.hypot, np.hypot),
    "half_power": Rule(lambda x, halves: _power(x, halves / 2), lambda x, halves: np.power(x, halves / 2)),
    "power": Rule(_power, np.power),
    "exp": Rule(_exp, np.exp),
    "exp2": Rule(lambda x: _exp(x * mpmath.ln2), np.exp2),
    "mantissa": Rule(lambda x: _frexp(x)[0], lambda x: np.frexp(x)[0]),
    "exponent": Rule(lambda x: mpmath.mpf(_frexp(x)[1]), lambda x: np.frexp(x)[1].astype(float)),
    "expm1": Rule(mpmath.expm1, np.expm1),
    "log": Rule(mpmath.log, np.log),
    "log2": Rule(lambda x: mpmath.log(x, 2), np.log2),
    "log10": Rule(mpmath.log10, np.log10),
    "log1p": Rule(mpmath.log1p, np.log1p),
    "sin": Rule(mpmath.sin, np.sin),
    "cos": Rule(mpmath.cos, np.cos),
    "arctan2": Rule(mpmath.atan2, np.arctan2),
    "tanh": Rule(mpmath.tanh, np.tanh),
    "erf": Rule(mpmath.erf, scipy.special.erf),
    "erfc": Rule(_erfc, scipy.special.erfc),
    "ndtr": Rule(lambda x: _erfc(-x / mpmath.sqrt(2)) / 2, scipy.special.ndtr),
    "table": Rule(lambda x, table: table.exact(x), lambda x, table: table(x)),
}


def is_mathematics(node: Node) -> bool:
    """Whether a step that was traced in binary64 has a rule, and is no cast that changes such a number."""
    format = node.format
    if node.primitive == "cast" and isinstance(node.operands[0].format, Float):
        return isinstance(format, Float) and format.precision >= 53 and format.exponent_bits >= 11
    return node.primitive in ("input", "constant", *RULES)


class Formula:
    """The value of a node, as a function of the one input that it depends on."""

    def __init__(self, result: Node) -> None:
        self._result, self._nodes = result, ancestors([result])

    def exact(self, x: Any, domain: tuple[float, float]) -> Any:
        """At an mpmath number. Where that is 0/0 or the like, it is the limit from within the domain."""
        value = self._exact(x, PRECISION)
        if not mpmath.isnan(value):
            return value
        with mpmath.workprec(PRECISION + 2 * LIMIT_BITS * CANCELLATION):
            step = (abs(x) or domain[1] - domain[0]) * (1 if x < domain[1] else -1)
            far, near = (
                self._exact(x + mpmath.ldexp(step, -bits), mpmath.mp.prec)
                for bits in (LIMIT_BITS, 2 * LIMIT_BITS)
            )
            if abs(near) < abs(far) * 2**-16:
                return mpmath.mpf(0)
            if abs(near - far) <= abs(near) * 2**-64:
                return near
            return mpmath.inf if abs(near) > 1.5 * abs(far) else mpmath.nan

    def estimate(self, x: Reals) -> Reals:
        """In binary64."""
        return np.asarray(self._estimates(x)[self._result], dtype=np.float64)

    @property
    def can_enclose(self) -> bool:
        """Whether interval arithmetic has a rule for every step, which it lacks for a black box's table."""
        known = {"input", "constant", *enclosure.LOGIC_RULES, *enclosure.RULES}
        return all(n.primitive in known and (n.primitive != "table" or n.detail.proved) for n in self._nodes)

    def enclose(self, x: Enclosure) -> Enclosure | None:
        """In interval arithmetic. It is None unless the value is known to be a real number throughout."""
        value = enclosure.enclose(self._nodes, x)
        return value if isinstance(value, Enclosure) else None

    def breaks(self, x: Reals) -> Reals:
        """Between these ascending points, the first number of each new branch."""

        def branches(values: dict[Node, Any]) -> list[Any]:
            found = []
            for node in self._nodes:
                operands = [values[operand] for operand in node.operands]
                if node.primitive in ("absolute", "copysign"):
                    found.append(operands[-1] < 0)
                elif node.primitive == "equal":
                    found += [operands[0] < operands[1], values[node]]
                elif node.primitive in ("less", "less_equal", "round", "floor_divide", "exponent"):
                    found.append(values[node])
                elif node.primitive == "mantissa":
                    found.append(np.frexp(operands[0])[1])
                elif node.primitive in ("remainder", "fmod"):
                    with np.errstate(all="ignore"):
                        found.append(np.floor_divide(*operands))
                elif node.primitive == "table":
                    found += [operands[0] < node.detail.domain[0], operands[0] > node.detail.domain[1]]
            return found

        return self._changes(x, branches)

    def crossings(self, x: Reals) -> Reals:
        """Between these ascending points, where any step's result changes sign. Peaks and poles lie there."""
        return self._changes(x, lambda values: [value < 0 for value in values.values()])

    def _exact(self, x: Any, precision: int) -> Any:
        values: dict[Node, Any] = {}
        with mpmath.workprec(precision + CANCELLATION * max(-mpmath.frexp(x)[1], 0)):
            for node in self._nodes:
                if node.primitive == "input":
                    value = x
                elif node.primitive == "constant":
                    value = node.detail if node.is_boolean else mpmath.mpf(float.fromhex(node.detail))
                else:
                    value = RULES[node.primitive].exact(*_arguments(node, values))
                values[node] = mpmath.nan if isinstance(value, mpmath.mpc) else value
            return mpmath.mpf(values[self._result])

    def _estimates(self, x: Reals) -> dict[Node, Any]:
        return estimates(self._nodes, {node: x for node in self._nodes if node.primitive == "input"}, x.shape)

    def _changes(self, x: Reals, observe: Callable[[dict[Node, Any]], list[Any]]) -> Reals:
        """Each number at which an observation differs from that at the number before, by bisection."""

        def differs(a: Reals, b: Reals) -> NDArray[np.bool_]:
            result = np.zeros(a.shape, dtype=bool)
            for seen in observe(self._estimates(np.stack([a, b]))):
                result |= (seen[0] < seen[1]) | (seen[0] > seen[1])
            return result

        low, high, found = x[:-1], x[1:], [x[:0]]
        while low.size:
            kept = np.flatnonzero(differs(low, high))[:MOST_CHANGES]
            low, high = low[kept], high[kept]
            # Numbers of one sign sort as their bits do, so this takes at most 64 steps.
            halfway = (np.abs(low).view(np.uint64) + np.abs(high).view(np.uint64) >> 1).view(np.float64)
            middle = np.where((low < 0) & (high > 0), 0, np.copysign(halfway, low + high))
            is_open = (low < middle) & (middle < high)
            found.append(high[~is_open])
            low, high = np.append(low[is_open], middle[is_open]), np.append(middle[is_open], high[is_open])
        return np.unique(np.concatenate(found))


def estimates(
    nodes: Sequence[Node], inputs: Mapping[Node, Reals], shape: tuple[int, ...], *, wraps: bool = False
) -> dict[Node, Any]:
    """Each of the nodes in binary64, or NaN where there is no rule. With `wraps`, formats that wrap do."""
    values: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if node.primitive == "input":
                value: Any = inputs[node]
            elif node.primitive == "constant":
                value = np.broadcast_to(node.detail if node.is_boolean else float.fromhex(node.detail), shape)
            elif node.primitive in RULES:
                value = RULES[node.primitive].estimate(*_arguments(node, values))
            else:
                value = np.full(shape, np.nan)
            format = node.format
            if wraps and not node.is_boolean and isinstance(format, Fixed) and format.overflow == "wrap":
                span = 2.0**format.integer_bits
                value = value - span * np.floor(value / span + format.signed / 2)
            values[node] = value
    return values


def _arguments(node: Node, values: dict[Node, Any]) -> list[Any]:
    return [*(values[operand] for operand in node.operands), *([] if node.detail is None else [node.detail])]
