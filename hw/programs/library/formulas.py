"""Windows, softmax and other functions that are a line of NumPy."""

from typing import Any

import numpy as np
import scipy.special

from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array


def _cosines(length: int, harmonic: int) -> Array:
    return np.cos(harmonic * np.pi * np.arange(1 - length, length, 2) / max(length - 1, 1))


@implements(np.hanning)
def hanning(length: int, /) -> Array:
    return 0.5 + 0.5 * _cosines(length, 1)


@implements(np.hamming)
def hamming(length: int, /) -> Array:
    return 0.54 + 0.46 * _cosines(length, 1)


@implements(np.blackman)
def blackman(length: int, /) -> Array:
    return 0.42 + 0.5 * _cosines(length, 1) + 0.08 * _cosines(length, 2)


@implements(scipy.special.softmax)
def softmax(x: Array, axis: Any = None) -> Array:
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(scipy.special.logsumexp)
def logsumexp(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    largest = np.max(a, axis, keepdims=True)
    shift = np.where(np.isfinite(largest), largest, 0)
    result = np.log(np.sum(np.exp(a - shift), axis, keepdims=True)) + shift
    return result if keepdims else np.squeeze(result, tuple(range(a.ndim)) if axis is None else axis)[()]


@implements(np.fix)
def fix(x: Array) -> Array:
    return np.trunc(x)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Array:
    product, *others = arrays
    for other in others:
        product = np.dot(product, other)
    return product


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    if n < 0:
        raise ValueError("a program's matrix_power takes no negative power; use np.linalg.inv first")
    square, power = a.copy(), np.eye(a.shape[-1], dtype=a.dtype) + np.zeros_like(a)
    while n:
        if n & 1:
            power = power @ square
        n >>= 1
        if n:
            square = square @ square
    return power
