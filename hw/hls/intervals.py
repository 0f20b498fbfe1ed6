"""Bounds on every number of a kernel, from its formats and the ranges declared for its inputs.

An interval holds each value that the hardware can compute for a node, NaN aside, while the inputs
stay in their ranges.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tailrace.cores.formats import Fixed
from tailrace.hw.hls.kernel import UNBOUNDED, Interval, Kernel, Node, ancestors

# In fixed point these are correctly rounded. Any other primitive is a faithful function.
ALGEBRAIC = {
    *("input", "constant", "cast", "identity", "where", "negative", "absolute", "copysign", "round"),
    *("add", "subtract", "multiply", "fma", "divide", "reciprocal", "sqrt"),
    *("floor_divide", "remainder", "fmod", "integer_power"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "exponent"),
}
# Below these arguments a function is NaN.
_STARTS = {"half_power": 0, "log": 0, "log2": 0, "log10": 0, "log1p": -1}


class Intervals:
    """The interval of each of these nodes, which come operands first. The list may still grow."""

    def __init__(self, nodes: Sequence[Node], declared: Mapping[Node, Interval]) -> None:
        self._nodes, self._declared = nodes, declared
        self._found: dict[Node, Interval] = {}

    def __getitem__(self, wanted: Node) -> Interval:
        while wanted not in self._found:
            node = self._nodes[len(self._found)]
            exact = self._declared.get(node) or unrounded(node, [self._found[x] for x in node.operands])
            self._found[node] = exact if node.is_boolean else _rounded(node, exact)
        return self._found[wanted]


def intervals(kernel: Kernel) -> Intervals:
    """The interval of each node that a result depends on."""
    inputs = kernel.arguments + kernel.parameters
    return Intervals(kernel.nodes, {node: v.range for v in inputs for node in v.nodes.flat})


def trusted_inputs(kernel: Kernel) -> list[Node]:
    """The inputs that could give a wrong number outside their ranges.

    Fixed-point widths follow from ranges. A float's sine is NaN beyond its range, but NaN can be lost again.
    A fused kernel trusts all ranges.
    """
    if kernel.is_fused:
        return [node for node in kernel.nodes if node.primitive == "input"]
    after_sines: set[Node] = set()
    risky = []
    for node in kernel.nodes:
        loses_nan = node.is_boolean or node.primitive in ("copysign", "power", "table")
        if isinstance(node.format, Fixed) or (loses_nan and not after_sines.isdisjoint(node.operands)):
            risky.append(node)
        if node.primitive in ("sin", "cos") or not after_sines.isdisjoint(node.operands):
            after_sines.add(node)
    return [node for node in ancestors(risky) if node.primitive == "input"]


def unrounded(node: Node, operands: list[Interval]) -> Interval:
    """The interval of the node's exact result, from those of its operands."""
    with np.errstate(all="ignore"):
        low, high = _exact(node, operands)
    is_undefined = node.primitive in _STARTS and operands[0][0] < _STARTS[node.primitive]
    is_from_float = node.primitive == "cast" and not isinstance(node.operands[0].format, Fixed)
    if isinstance(node.format, Fixed) and (is_undefined or is_from_float):
        return min(low, 0), max(high, 0)  # zero stands for NaN
    return low, high


def can_be_undefined(node: Node, bounds: Intervals) -> bool:
    """Whether NumPy could have NaN or an infinity where this fixed-point node has a number."""
    if not isinstance(node.format, Fixed) or not node.operands or node.is_boolean:
        return False
    first, last = bounds[node.operands[0]], bounds[node.operands[-1]]
    if node.primitive in ("divide", "reciprocal", "floor_divide", "remainder", "fmod"):
        return last[0] <= 0 <= last[1]
    if node.primitive == "cast":
        return not isinstance(node.operands[0].format, Fixed)
    start = (_STARTS | {"power": 0}).get(node.primitive, -math.inf)
    return first[0] < 0 if node.primitive == "sqrt" else first[0] <= start


def on_grid(node: Node, exact: Interval, places: int) -> Interval:
    """Wide enough for the node's result with that many places, and for float64's rounding of the ends."""
    step = math.ldexp(1, -places)
    if node.primitive not in ALGEBRAIC:
        exact = _widened(exact, 2**-50, step)
    elif max(-exact[0], exact[1]) >= 2**50 * step:
        exact = _widened(exact, 2**-50, 0)
    with np.errstate(over="ignore"):
        return float(np.floor(np.divide(exact[0], step))) * step, float(
            np.ceil(np.divide(exact[1], step))
        ) * step


def _exact(node: Node, operands: list[Interval]) -> Interval:
    if node.is_boolean:
        return 0, 1
    if node.primitive == "constant":
        return _hull([float.fromhex(node.detail)])
    if node.primitive == "where":
        return _where(node, operands[1], operands[2])
    if node.primitive == "multiply" and node.operands[0] is node.operands[1]:
        return _corners(np.square)(_absolute(operands[0]))
    if node.primitive == "subtract" and _is_whole_part(node.operands[1], node.operands[0]):
        return -1, 1
    if node.primitive == "half_power":
        return _corners(lambda x: np.power(x, node.detail / 2))(_absolute(operands[0]))
    if node.primitive == "left_shift":  # its detail is the count from which it gives zero
        (x, (fewest, most)), last = operands, node.detail - 1
        scales = (
            2.0 ** min(fewest, last) if fewest >= 0 and most <= last else 0,
            2.0 ** min(max(most, 0), last),
        )
        return _corners(np.multiply)(x, scales)
    return _RULES[node.primitive](*operands) if node.primitive in _RULES else UNBOUNDED


def _rounded(node: Node, exact: Interval) -> Interval:
    """Wide enough for a faithful result in the format, and for float64's own rounding of the ends."""
    format = node.format
    if isinstance(format, Fixed):
        least, greatest = (math.ldexp(limit, -format.fraction_bits) for limit in format.limits)
        low, high = on_grid(node, exact, format.fraction_bits)
        if format.overflow == "wrap" and node.primitive != "input" and (low < least or high > greatest):
            return least, greatest
        return min(max(low, least), greatest), max(min(high, greatest), least)
    if node.primitive == "where":
        return exact
    bias = min(format.bias, 1023)
    low, high = _widened(exact, 2.0 ** -min(format.fraction_bits, 50), 2.0 ** (1 - bias))
    largest = 2.0**bias  # of a result that cannot have overflowed
    return -math.inf if low < -largest else min(low, largest), math.inf if high > largest else max(
        high, -largest
    )


def _widened(interval: Interval, relative: float, absolute: float) -> Interval:
    """Rounding never changes a sign."""
    low, high = interval
    least = min(low * (1 - relative), low * (1 + relative)) - absolute
    greatest = max(high * (1 - relative), high * (1 + relative)) + absolute
    return max(least, 0) if low >= 0 else least, min(greatest, 0) if high <= 0 else greatest


def _where(node: Node, if_true: Interval, if_false: Interval) -> Interval:
    """Either operand, or just the lesser or the greater if that is what np.minimum or np.maximum built."""
    condition, a, b = node.operands
    tests = [(test.primitive, test.operands) for test in condition.operands]
    if condition.primitive == "or" and (("is_nan", (a,)) in tests or condition.operands[1].detail is False):
        for operands, extreme in (((a, b), min), ((b, a), max)):
            if ("less", operands) in tests:
                return extreme(if_true[0], if_false[0]), extreme(if_true[1], if_false[1])
    return _hull([*if_true, *if_false])


def _is_whole_part(node: Node, of: Node) -> bool:
    """As in x - np.floor(x), unless the whole part could have wrapped or saturated."""
    return node.primitive == "round" and node.operands[0] is of and type(node.format) is not Fixed


def _hull(values: list[float]) -> Interval:
    return UNBOUNDED if any(map(math.isnan, values)) else (float(min(values)), float(max(values)))


def _corners(function: Callable[..., float]) -> Callable[..., Interval]:
    """The rule of a function that is monotonic in each operand."""
    return lambda *operands: _hull([function(*corner) for corner in itertools.product(*operands)])


def _absolute(x: Interval) -> Interval:
    return max(x[0], -x[1], 0), max(-x[0], x[1])


def _divide(a: Interval, b: Interval) -> Interval:
    return UNBOUNDED if b[0] <= 0 <= b[1] else _corners(np.divide)(a, b)


def _floor_divide(a: Interval, b: Interval) -> Interval:
    low, high = _divide(a, b)
    return float(np.floor(np.nextafter(low, -math.inf) if low else 0)), high


def _signed_as(x: Interval, magnitude: float) -> Interval:
    return -magnitude if x[0] < 0 else 0, magnitude if x[1] > 0 else 0


def _bitwise(a: Interval, b: Interval) -> Interval:
    span = float(np.ldexp(1.0, math.frexp(max(-a[0], -b[0], a[1], b[1]))[1]))
    return -span if min(a[0], b[0]) < 0 else 0, span - 1


def _bitwise_and(a: Interval, b: Interval) -> Interval:
    unsigned = [x[1] for x in (a, b) if x[0] >= 0]
    return (0, min(unsigned)) if unsigned else _bitwise(a, b)


def _right_shift(x: Interval, count: Interval) -> Interval:
    scale = 2.0 ** -min(max(count[0], 0), 1000)
    return min(x[0] * scale, 0), max(x[1] * scale, 0)


def _increasing(function: np.ufunc, start: float = -math.inf) -> Callable[[Interval], Interval]:
    """The rule of an increasing function that is NaN below `start`."""
    return lambda x: _hull([function(max(end, start)) for end in x])


_RULES: dict[str, Callable[..., Interval]] = {
    "identity": lambda x: x,
    "cast": lambda x: x,
    "negative": _corners(np.negative),
    "absolute": _absolute,
    "copysign": lambda x, _: (-_absolute(x)[1], _absolute(x)[1]),
    "add": _corners(np.add),
    "subtract": _corners(np.subtract),
    "multiply": _corners(np.multiply),
    "fma": lambda a, b, c: _corners(np.add)(_widened(_corners(np.multiply)(a, b), 2**-50, 2**-1000), c),
    "divide": _divide,
    "reciprocal": lambda x: _divide((1, 1), x),
    "round": lambda x: (float(np.floor(x[0])), float(np.ceil(x[1]))),
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: _signed_as(b, _absolute(b)[1]),
    "fmod": lambda a, b: _signed_as(a, min(_absolute(a)[1], _absolute(b)[1])),
    "bitwise_and": _bitwise_and,
    "bitwise_or": _bitwise,
    "bitwise_xor": _bitwise,
    "right_shift": _right_shift,
    "hypot": lambda a, b: _corners(np.hypot)(_absolute(a), _absolute(b)),
    "power": lambda x, y: _corners(np.power)(x, y) if x[0] > 0 else UNBOUNDED,
    "arctan2": lambda y, x: (-math.pi, math.pi),
    "erfc": lambda x: (0, 2),
    "ndtr": lambda x: (0, 1),
    **dict.fromkeys(("sin", "cos", "erf", "tanh"), lambda x: (-1, 1)),
    **{f.__name__: _increasing(f) for f in (np.exp, np.exp2, np.expm1, np.cbrt)},
    **{f.__name__: _increasing(f, 0) for f in (np.sqrt, np.log, np.log2, np.log10)},
    "log1p": _increasing(np.log1p, -1),
}
