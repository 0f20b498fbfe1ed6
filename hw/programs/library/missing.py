"""Reductions that leave NaN out."""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array


@implements(np.nansum)
def nansum(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.sum(a, axis, keepdims=keepdims, where=~np.isnan(a))


@implements(np.nanmean)
def nanmean(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.mean(a, axis, keepdims=keepdims, where=~np.isnan(a))


@implements(np.nanvar)
def nanvar(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    squares = abs(a - nanmean(a, axis, keepdims=True)) ** 2
    return np.mean(squares, axis, keepdims=keepdims, where=~np.isnan(a))


@implements(np.nanstd)
def nanstd(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.sqrt(nanvar(a, axis, keepdims=keepdims))
