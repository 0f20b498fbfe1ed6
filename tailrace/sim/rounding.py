"""How far rounding can take a kernel's results from its function's: a running error analysis.

Each step is evaluated in binary64 with a radius. The radius passes through the next step by trying the
corners of its operands' intervals, and grows by that step's own rounding (Higham, "Accuracy and Stability
of Numerical Algorithms", section 3.3). It is infinite where nothing can be said: after an overflow, or
beside a pole.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.formats import Fixed, Float, Format, is_numpy_integer
from tailrace.cores.tables.curve import Reals
from tailrace.hw.hls.exact import RULES
from tailrace.hw.hls.kernel import Kernel, Node
from tailrace.hw.hls.lower import FUSED_RULES
from tailrace.hw.hls.widths import Intermediate

# NumPy's and SciPy's own functions are good to this share of their values, and this much near zero.
BINARY64_ERROR, BINARY64_LEAST = 2.0**-44, 2.0**-1020
# An integer kernel keeps at least this many places of a fraction.
_LEAST_PLACES = 16
_EXACT = ("identity", "negative", "absolute", "copysign", "round", "where")
# These change without bound as that operand nears zero.
_POLES = {"divide": 1, "floor_divide": 1, "remainder": 1, "fmod": 1, "arctan2": 0} | dict.fromkeys(
    ("reciprocal", "half_power", "power", "log", "log2", "log10"), 0
)
_ON_BITS: dict[str, Callable[..., Any]] = {
    f.__name__: lambda a, b, f=f: f(a.astype(np.int64), b.astype(np.int64)).astype(float)
    for f in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
}
_ESTIMATES: dict[str, Callable[..., Any]] = {
    **{name: rule.estimate for name, rule in RULES.items()},
    **_ON_BITS,
    "left_shift": lambda x, count, *_: x * 2.0**count,
    "right_shift": lambda x, count, *_: np.floor(x / 2.0**count),
    "integer_power": np.power,
    "mantissa": lambda x: np.frexp(x)[0],
    "exponent": lambda x: np.frexp(x)[1].astype(float),
}


class Ball(NamedTuple):
    """A step's value in binary64, and how far from that the hardware's or NumPy's may be."""

    value: Any
    radius: Reals


class Analysis:
    """The error analysis of a kernel on given inputs. Without `rounds`, only its tables are inexact.

    An input is `foreign` if NumPy computes something else by design: fixed point has no NaN or infinity, and
    its integers do not wrap where NumPy's do.
    """

    def __init__(self, kernel: Kernel, inputs: Mapping[Node, Reals], *, rounds: bool = True) -> None:
        self._rounds, self._zeros = rounds, np.zeros(len(next(iter(inputs.values()))))
        self.foreign = self._zeros > 0
        self.balls: dict[Node, Ball] = {}
        self._is_fused, self._sizes = kernel.is_fused, dict[Node, Reals]()
        places = (n.format.fraction_bits for n in kernel.nodes if type(n.format) is Fixed)
        self._step = 2.0 ** -min(filter(None, places), default=_LEAST_PLACES)
        with np.errstate(all="ignore"):
            for node in kernel.nodes:
                self.balls[node] = self._leaf(node, inputs) if not node.operands else self._step_of(node)

    def _leaf(self, node: Node, inputs: Mapping[Node, Reals]) -> Ball:
        if node.is_boolean:
            return Ball(np.full(len(self._zeros), node.detail), self._zeros)
        is_input = node.primitive == "input"
        value = inputs[node] if is_input else np.full(len(self._zeros), float.fromhex(node.detail))
        format = node.format
        if isinstance(format, Fixed):
            self._note_overflow(node, value)
            return Ball(value, np.abs(value) * BINARY64_ERROR * (format.width > 53 and self._rounds))
        if is_input and format.precision <= 53 and format.exponent_bits <= 11:
            return Ball(value, self._zeros)
        is_short = np.frexp(value)[0] * 2.0 ** min(format.precision, 16) % 1 == 0
        is_exact = (is_short | ~np.isfinite(value)) & (not is_input)
        return Ball(value, np.where(is_exact, 0, self._float_rounding(format, value, self._zeros)))

    def _step_of(self, node: Node) -> Ball:
        operands = [self.balls[operand] for operand in node.operands]
        if node.primitive not in _ESTIMATES:
            return Ball(self._zeros + np.nan, self._zeros + np.inf)
        value, radius = self._propagated(node, operands)
        if node.is_boolean:
            return Ball(value, np.minimum(radius, 1))
        format = node.format
        if node.primitive == "table":
            radius = radius + node.detail.error * (np.abs(value) if node.detail.relative else 1)
        if isinstance(format, Float):
            is_exact, size = node.primitive in _EXACT, self._size(node, value)
            return Ball(value, radius if is_exact else radius + self._float_rounding(format, size, radius))
        step = 2.0**-format.fraction_bits
        has_constant = any(operand.primitive == "constant" for operand in node.operands)
        step = (
            min(step, self._step) if isinstance(format, Intermediate) else step
        ) + self._step * has_constant
        is_exact = (radius == 0) & (value % 1 == 0) & (not format.fraction_bits)
        radius = radius + np.where(is_exact, 0, step * self._rounds)
        return Ball(value, radius + np.abs(value) * BINARY64_ERROR * (~is_exact | (np.abs(value) >= 2.0**53)))

    def _size(self, node: Node, value: Reals) -> Reals:
        """What the node's rounding is in proportion to. In a fused kernel, no terms cancel in that."""
        if not self._is_fused or node.primitive not in FUSED_RULES:
            return value
        sizes = [np.abs(self._sizes.get(x, self.balls[x].value)) for x in node.operands]
        if node.primitive == "where":
            self._sizes[node] = np.where(sizes[0], sizes[1], sizes[2])
        else:
            self._sizes[node] = (np.prod if node.primitive == "multiply" else np.sum)(sizes, axis=0)
        return 2 * self._sizes[node]  # once for the operation, and once for the rounding that may follow

    def _propagated(self, node: Node, operands: list[Ball]) -> Ball:
        """The node's value and its operands' propagated error, before its own rounding."""
        if node.primitive == "where":
            (condition, doubt), a, b = operands
            either = distance(a.value, b.value) + np.maximum(a.radius, b.radius)
            value = np.where(condition, a.value, b.value)
            return Ball(value, np.where(doubt > 0, either, np.where(condition, a.radius, b.radius)))
        if node.primitive == "table":  # the value that an end of the domain rounds to counts as inside
            (x, radius), format = operands[0], node.operands[0].format
            unit = (
                np.abs(x) * 2.0**-format.fraction_bits
                if isinstance(format, Float)
                else 2.0**-format.fraction_bits
            )
            operands = [Ball(x, radius + np.nan_to_num(unit * self._rounds))]
        value = self._evaluated(node, [operand.value for operand in operands], is_centre=True)
        radius = self._zeros
        for corner in itertools.product(*map(_ends, operands)):
            radius = np.maximum(radius, distance(self._evaluated(node, list(corner)), value))
        first, *_, last = operands * 2
        if node.primitive in ("sin", "cos"):
            radius = np.maximum(radius, np.minimum(first.radius, 2))
        elif node.primitive == "equal":
            gap = first.radius + last.radius
            radius = np.maximum(radius, (gap > 0) & (distance(first.value, last.value) <= gap))
        elif node.primitive in ("remainder", "fmod"):
            shift = first.radius + last.radius * np.abs(first.value / last.value)
            radius = np.maximum(radius, np.where(shift < np.abs(last.value) / 4, 0, np.abs(last.value) * 2))
        elif node.primitive == "cast" and isinstance(node.format, Fixed) and node.format.overflow == "wrap":
            radius = np.maximum(radius, first.radius)
        is_lost = np.any([np.isinf(operand.radius) for operand in operands], axis=0)
        if node.primitive in _ON_BITS:
            is_lost |= first.radius + last.radius > 0
        if node.primitive == "copysign":  # a NaN has no sign in hardware
            is_lost |= np.isnan(last.value)
        if node.primitive in _POLES:
            x = operands[_POLES[node.primitive]]
            is_lost |= (x.radius > 0) & (2 * x.radius >= np.abs(x.value))
        return Ball(value, np.where(is_lost, np.inf, radius))

    def _evaluated(self, node: Node, operands: list[Any], *, is_centre: bool = False) -> Any:
        """The node's value in binary64, with the overflow of a fixed-point format."""
        value = _ESTIMATES[node.primitive](*operands, *([] if node.detail is None else [node.detail]))
        format = node.format
        if node.is_boolean or isinstance(format, Float):
            return value
        least, greatest = (math.ldexp(limit, -format.fraction_bits) for limit in format.limits)
        span = 2.0**format.integer_bits
        wraps = format.overflow == "wrap" and not isinstance(format, Intermediate)
        if is_centre:
            self._note_overflow(node, value)
        return value - span * np.floor((value - least) / span) if wraps else np.clip(value, least, greatest)

    def _note_overflow(self, node: Node, value: Reals) -> None:
        """Marks the inputs on which a fixed-point step overflows otherwise than NumPy does."""
        format = node.format
        assert isinstance(format, Fixed)
        self.foreign |= ~np.isfinite(value)
        if not format.fraction_bits and not is_numpy_integer(format) and node.primitive != "constant":
            self.foreign |= np.abs(value) >= 2.0**63
        wraps = type(format) is Fixed and format.overflow == "wrap" and not is_numpy_integer(format)
        if wraps and node.primitive != "cast":
            least, greatest = (math.ldexp(limit, -format.fraction_bits) for limit in format.limits)
            self.foreign |= (value < least) | (value > greatest)

    def _float_rounding(self, format: Format, value: Reals, radius: Reals) -> Reals:
        """A bound on the rounding error of a faithful result, and of binary64's own."""
        assert isinstance(format, Float)
        if not self._rounds:
            return self._zeros
        size, bias = np.abs(value) + radius, min(format.bias, 1023)
        least = max(2.0 ** (1 - bias - format.fraction_bits * format.subnormals), BINARY64_LEAST)
        rounding = size * max(2.0**-format.fraction_bits, BINARY64_ERROR) + least
        return np.where(np.isnan(value), 0, np.where(size < 2.0**bias, rounding, np.inf))


def _ends(ball: Ball) -> list[Any]:
    """The least and the greatest that it may be; a truth value that is in doubt may be either."""
    if not ball.radius.any():
        return [ball.value]
    if ball.value.dtype == np.bool_:
        return [ball.value & (ball.radius == 0), ball.value | (ball.radius > 0)]
    return [np.where(ball.radius > 0, ball.value + side * ball.radius, ball.value) for side in (-1, 1)]


def distance(a: Any, b: Any) -> Reals:
    """Zero between two NaNs or equal infinities, and infinite from either to anything else."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    with np.errstate(all="ignore"):
        return np.where(
            (a == b) | np.isnan(a) & np.isnan(b), 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
        )
