"""The cores that the command line knows by name. Each is an ordinary kernel."""

from typing import NamedTuple

import numpy as np
import scipy.special

from tailrace.cores.formats import Format, parse_format
from tailrace.hw.hls.rules import fma
from tailrace.hw.hls.trace import Function
from tailrace.hw.hls.tracer import cast


class _Core(NamedTuple):
    function: Function
    summary: str


_CORRECTLY_ROUNDED = {
    "add": _Core(np.add, "a + b"),
    "sub": _Core(np.subtract, "a - b"),
    "mul": _Core(np.multiply, "a * b"),
    "fma": _Core(fma, "a * b + c, rounded once"),
    "div": _Core(np.divide, "a / b"),
    "sqrt": _Core(np.sqrt, "square root"),
    "lt": _Core(np.less, "a < b"),
    "le": _Core(np.less_equal, "a <= b"),
    "gt": _Core(np.greater, "a > b"),
    "ge": _Core(np.greater_equal, "a >= b"),
    "eq": _Core(np.equal, "a == b"),
    "ne": _Core(np.not_equal, "a != b"),
    "min": _Core(np.minimum, "the lesser of a and b"),
    "max": _Core(np.maximum, "the greater of a and b"),
    "floor": _Core(np.floor, "round down to a whole number"),
    "ceil": _Core(np.ceil, "round up to a whole number"),
    "trunc": _Core(np.trunc, "round towards zero to a whole number"),
    "rint": _Core(np.rint, "round to the nearest whole number, ties to even"),
}
_FAITHFUL = {
    "reciprocal": _Core(np.reciprocal, "1 / x, smaller than div"),
    "rsqrt": _Core(lambda x: x**-0.5, "1 / sqrt(x)"),
    "pow": _Core(np.power, "a ** b"),
    "hypot": _Core(np.hypot, "sqrt(a * a + b * b), without overflow on the way"),
    "exp": _Core(np.exp, "e ** x"),
    "exp2": _Core(np.exp2, "2 ** x"),
    "expm1": _Core(np.expm1, "e ** x - 1"),
    "log": _Core(np.log, "natural logarithm"),
    "log2": _Core(np.log2, "logarithm to base 2"),
    "log10": _Core(np.log10, "logarithm to base 10"),
    "log1p": _Core(np.log1p, "log(1 + x)"),
    "sin": _Core(np.sin, "sine of any finite angle, in radians"),
    "cos": _Core(np.cos, "cosine of any finite angle, in radians"),
    "sincos": _Core(lambda x: (np.sin(x), np.cos(x)), "sine and cosine, from one reduction"),
    "arctan": _Core(np.arctan, "inverse tangent"),
    "arctan2": _Core(np.arctan2, "the angle of the point (b, a)"),
    "tanh": _Core(np.tanh, "hyperbolic tangent"),
    "erf": _Core(scipy.special.erf, "error function"),
    "erfc": _Core(scipy.special.erfc, "1 - erf(x), down its whole tail"),
    "ndtr": _Core(scipy.special.ndtr, "normal distribution function, down its whole tail"),
}

CORRECTLY_ROUNDED: dict[str, Function] = {name: core.function for name, core in _CORRECTLY_ROUNDED.items()}
FAITHFUL: dict[str, Function] = {name: core.function for name, core in _FAITHFUL.items()}
CORES = CORRECTLY_ROUNDED | FAITHFUL

# These two also cover `cast`, whose function comes from `cast_to`. Bounds are in units of the last place.
SUMMARIES = {name: core.summary for name, core in (_CORRECTLY_ROUNDED | _FAITHFUL).items()} | {
    "cast": "x in another format"
}
BOUNDS = {name: 1.0 if name in FAITHFUL else 0.5 for name in SUMMARIES}


def cast_to(format: Format | str) -> Function:
    """The core `cast`, to that format."""
    target = parse_format(format)
    return lambda x: cast(x, target)
