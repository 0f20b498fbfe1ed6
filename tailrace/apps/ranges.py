"""A user's values against the range of a floating-point format."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float
from tailrace.cores.limbs import Patterns

Array = NDArray[np.float64]


def encode(format: Float, values: Array, what: str, locate: Callable[[int], str]) -> Patterns:
    """Refuses a value that overflows, and counts those that underflow. `locate` names one by its row."""
    patterns = format.encode(values)
    for place in np.argwhere(~np.isfinite(format.decode(patterns)))[:1]:
        value = values[tuple(place)]
        fault = f"beyond the range of {format}; scale it, or choose a wider format"
        raise InputError(
            f"{locate(place[0])} is {value:g}, which is {fault if np.isfinite(value) else 'not finite'}"
        )
    if count := np.count_nonzero((values != 0) & (np.abs(values) < 2.0 ** max(1 - format.bias, -1074))):
        fate = "lose precision or become zero" if format.subnormals else "become zero"
        warnings.warn(f"{count:,} of {what} underflow {format}, and {fate}", stacklevel=2)
    return patterns


def decode(format: Float, patterns: Patterns, locate: Callable[[int], str]) -> Array:
    """Results, none of which may have overflowed."""
    values = format.decode(patterns)
    for place in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(f"{locate(place[0])} overflows {format}; scale the input, or choose a wider format")
    return values
