"""Small routines, written by hand."""

import numpy as np

from tailrace.cores.formats import parse_format
from tailrace.hw.programs.ir.statements import Allocate, Array, Axis, Load, Nest, Routine, Store
from tailrace.hw.programs.ir.values import ADDRESS, INT64, SIZE, as_value, symbol, wrap

BINARY32, BINARY64 = parse_format("binary32"), parse_format("binary64")


def vector(name, element=INT64, length=None):
    length = symbol(f"len_{name}", SIZE) if length is None else as_value(length)
    return Array.contiguous(symbol(name, ADDRESS), element, (length,))


def routine(inputs, body, outputs):
    return Routine("f", tuple(inputs), tuple(body), tuple(outputs), {})


def elementwise(result, function, *operands):
    """Statements that make `result` from the index and the operands' elements, repeated if too few."""
    i = symbol("i", SIZE)
    loads = [
        Load(symbol("x", a.element), a, (i if a.shape == result.shape else i % a.shape[0],)) for a in operands
    ]
    value = function(i, *(load.result for load in loads))
    store = Store(result, (i,), wrap(value, INT64) if result.element == INT64 else value)
    return Allocate(result), Nest((Axis(i, result.shape[0]),), (*loads, store))


def patterns(array):
    return np.ascontiguousarray(array).view(f"u{array.itemsize}")
