"""Applies a rule to single elements, but leaves to NumPy whatever NumPy can work out now."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tailrace.cores.formats import is_numpy_integer
from tailrace.hw.hls import dtypes, operations, promotion
from tailrace.hw.hls.tracer import UFUNCS, is_traced
from tailrace.hw.hls.values import Choice, is_truth, is_whole, known


def folding(function: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    """A rule for scalars, but NumPy's function itself wherever the operands are among a few constants."""

    def on_options(*operands: Any) -> Any:
        for at, x in enumerate(operands):
            if isinstance(x, Choice):
                return x.map(partial(replaced, operands, at))
        return function(*operands)

    def replaced(operands: tuple[Any, ...], at: int, constant: Any) -> Any:
        return on_options(*operands[:at], constant, *operands[at + 1 :])

    def fold(*operands: Any) -> Any:
        options, values = [known(x) for x in operands], promotion.traced(operands)
        if not values:
            return function(*operands)
        if any(x is None for x in options) or (len(values) > 1 and not all(map(is_truth, values))):
            return rule(*operands)
        with np.errstate(all="ignore"):
            return operations.chosen(on_options(*options), values[0], promotion.home(values))

    return fold


def on_scalars(ufunc: np.ufunc) -> Callable[..., Any]:
    """The ufunc for scalars and constants."""

    def rule(*operands: Any) -> Any:
        typed = promotion.numbers(operands)
        if typed and all(is_numpy_integer(x.format) for x in typed) and all(map(is_whole, operands)):
            types = (type(x) if type(x) is int else promotion.dtype(x) for x in operands)
            if (result := ufunc.resolve_dtypes((*types, None))[-1]).kind == "f":
                operands = tuple(dtypes.astype(x, result) for x in operands)
        return UFUNCS[ufunc](*operands)

    folded = folding(ufunc, rule)
    is_logic = ufunc.__name__.startswith(("logical", "bitwise", "invert")) or ufunc in (np.add, np.multiply)
    return lambda *operands: (
        rule if is_logic and all(map(is_truth, operands)) and is_traced(operands) else folded
    )(*operands)
