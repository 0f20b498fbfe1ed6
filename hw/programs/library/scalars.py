"""Functions of Python's own numbers that need a loop or a branch."""

import math
from typing import Any

import numpy as np

from tailrace.hw.programs.front.registry import implements


@implements(math.gcd)
def gcd(a: Any, b: Any, /) -> int:
    larger, smaller = abs(int(a)), abs(int(b))
    while smaller:
        larger, smaller = smaller, larger % smaller
    return larger


@implements(math.isqrt)
def isqrt(n: Any, /) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    rest, root = int(n), 0
    for place in range(62, -1, -2):
        trial, root = root + (1 << place), root >> 1
        if rest >= trial:
            rest, root = rest - trial, root + (1 << place)
    return root


@implements(math.factorial)
def factorial(n: Any, /) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    if n > 20:
        raise OverflowError("a Python int needs more than 64 bits")
    return math.prod(range(2, n + 1))


@implements(int.bit_count)
def bit_count(n: int, /) -> int:
    return int(np.bitwise_count(np.int64(n)))


@implements(int.bit_length)
def bit_length(n: int, /) -> int:
    rest, length = abs(n), 0
    while rest:
        rest, length = rest >> 1, length + 1
    return length


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    x, y = float(a), float(b)
    bound = max(rel_tol * max(abs(x), abs(y)), abs_tol)
    return x == y or (math.isfinite(x) and math.isfinite(y) and abs(x - y) <= bound)
