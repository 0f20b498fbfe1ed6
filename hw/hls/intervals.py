"""Bounds on every number of a kernel, from its formats and the ranges declared for its inputs.

An interval holds each value that the hardware can compute for a node, NaN aside, while the inputs
stay in their ranges.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from tailrace.cores.formats import Fixed, Format
from tailrace.hw.hls.kernel import UNBOUNDED, Interval, Kernel, Node


def intervals(kernel: Kernel) -> dict[Node, Interval]:
    """The interval of each node that a result depends on."""
    declared = {node: v.range for v in kernel.arguments + kernel.parameters for node in v.nodes.flat}
    found: dict[Node, Interval] = {}
    with np.errstate(all="ignore"):
        for node in kernel.nodes:
            exact = declared.get(node) or _exact(node, [found[operand] for operand in node.operands])
            found[node] = exact if node.primitive == "where" else _rounded(exact, node.format)
    return found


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
    return _RULES[node.primitive](*operands) if node.primitive in _RULES else UNBOUNDED


def _rounded(exact: Interval, format: Format) -> Interval:
    """Wide enough for a faithful result in the format, and for float64's own rounding of the ends."""
    if isinstance(format, Fixed):
        step = math.ldexp(1, -format.fraction_bits)
        least, greatest = (limit * step for limit in format.limits)
        low, high = _widened(exact, 2**-50, step)
        if format.overflow == "wrap" and (low < least or high > greatest):
            return least, greatest
        return max(min(low, 0), least), min(max(high, 0), greatest)  # zero stands for NaN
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
    if condition.primitive == "or" and ("is_nan", (a,)) in tests:
        for operands, extreme in (((a, b), min), ((b, a), max)):
            if ("less", operands) in tests:
                return extreme(if_true[0], if_false[0]), extreme(if_true[1], if_false[1])
    return _hull([*if_true, *if_false])


def _is_whole_part(node: Node, of: Node) -> bool:
    """As in x - np.floor(x). In fixed point the whole part could have wrapped."""
    return node.primitive == "round" and node.operands[0] is of and not isinstance(node.format, Fixed)


def _hull(values: list[float]) -> Interval:
    return UNBOUNDED if any(map(math.isnan, values)) else (float(min(values)), float(max(values)))


def _corners(function: Callable[..., float]) -> Callable[..., Interval]:
    """The rule of a function that is monotonic in each operand."""
    return lambda *operands: _hull([function(*corner) for corner in itertools.product(*operands)])


def _absolute(x: Interval) -> Interval:
    return max(x[0], -x[1], 0), max(-x[0], x[1])


def _divide(a: Interval, b: Interval) -> Interval:
    return UNBOUNDED if b[0] <= 0 <= b[1] else _corners(np.divide)(a, b)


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
    "hypot": lambda a, b: _corners(np.hypot)(_absolute(a), _absolute(b)),
    "power": lambda x, y: _corners(np.power)(x, y) if x[0] > 0 else UNBOUNDED,
    "arctan2": lambda y, x: (-math.pi, math.pi),
    "erfc": lambda x: (0, 2),
    "ndtr": lambda x: (0, 1),
    **dict.fromkeys(("sin", "cos", "erf", "tanh"), lambda x: (-1, 1)),
    **{f.__name__: _increasing(f) for f in (np.exp, np.exp2, np.expm1)},
    **{f.__name__: _increasing(f, 0) for f in (np.sqrt, np.log, np.log2, np.log10)},
    "log1p": _increasing(np.log1p, -1),
}
