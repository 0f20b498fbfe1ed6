"""The cores that the command line knows by name. Each is an ordinary kernel."""

import numpy as np
import scipy.special

from tailrace.hw.hls.trace import Function

CORRECTLY_ROUNDED: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "min": np.minimum,
    "max": np.maximum,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
}
FAITHFUL: dict[str, Function] = {
    "rsqrt": lambda x: x**-0.5,
    "exp": np.exp,
    "sin": np.sin,
    "cos": np.cos,
    "sincos": lambda x: (np.sin(x), np.cos(x)),
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
}
CORES = CORRECTLY_ROUNDED | FAITHFUL
