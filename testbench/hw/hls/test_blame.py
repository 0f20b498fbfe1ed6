"""What cannot be traced gets a message with the user's line and the remedy."""

import inspect
import math
import queue
from math import sqrt

import numpy as np
import pytest
import scipy.special
from numpy import float32

import tailrace as tr


def branches(x):
    if x > 0:
        return x
    return -x


def fills_floats(x):
    (out := np.zeros(2))[0] = x
    return out


CASES = [
    (branches, "cannot branch on a traced value. Use np.where for `if`"),
    (lambda x: max(x, 0), "np.maximum and np.minimum for max and min"),
    (lambda x: 0 < x < 1, "& | ~ for and, or and not"),
    (lambda x: math.erf(x), "use scipy.special.erf for math.erf"),
    (lambda x: np.exp(x) * math.sqrt(2) * math.atan2(np.sin(x), 1), "use np.arctan2 for math.atan2\n"),
    (lambda x: sqrt(x), "use np.sqrt for sqrt"),
    (lambda x: int(x), "use np.trunc for int"),
    (lambda x: math.lgamma(x), "math.lgamma cannot be traced. Write it with"),
    (lambda x: float(x), "leave out the conversion to float in float"),
    (lambda x: float32(x), "write x.astype(float32) for float32(x)"),
    (fills_floats, "use np.stack or np.zeros_like to make an array"),
    (lambda x: [1, 2][x], "np.where instead of an index"),
    (lambda x: scipy.special.gamma(x), "gamma cannot be traced. Write it with"),
    (lambda x: scipy.special.softmax(x * np.ones(2)), "scipy.special.softmax cannot be traced"),
    (lambda x: np.sort(x * np.ones(2)), "numpy.sort cannot be traced"),
    (lambda x: x[0], "if an argument is a vector, say so"),
    (lambda x: (v := x * np.ones(2))[v > 0].sum(), "use np.where on the whole array"),
    (lambda x: x > 0 & x, "put each in parentheses"),
    (lambda x: np.exp(1j * x), "1j is not a real number"),
    (lambda x: np.add(x, 1, casting="unsafe"), "add cannot take casting= in a kernel"),
    (lambda x: x + 1 / 0, "ZeroDivisionError"),
]


@pytest.mark.parametrize(("function", "remedy"), CASES)
def test_the_message_has_the_line_and_the_remedy(function, remedy):
    with pytest.raises(tr.InputError) as caught:
        tr.compile(lambda x: 2 * function(x))
    lines, first = inspect.getsourcelines(function)
    offset = function.__name__ != "<lambda>"
    assert str(caught.value).startswith(f"{__file__}:{first + offset}: ")
    assert str(caught.value).endswith(lines[offset].strip())
    assert remedy in str(caught.value).partition("\n")[0] + "\n"


def test_a_value_kept_from_another_kernel():
    kept = queue.SimpleQueue()
    tr.compile(lambda x: kept.put(x) or x)
    value = kept.get()
    with pytest.raises(tr.InputError, match="kept from another kernel"):
        tr.compile(lambda x: x + value)


def test_an_update_in_place_that_tracing_cannot_follow_is_refused():
    def add_to(total, v):
        total += v

    def kernel(v):
        total = np.zeros(3)
        add_to(total, v)
        return -2 * total + v

    with pytest.raises(tr.InputError, match=r"updated in place.*np.zeros_like"):
        tr.compile(kernel, shapes={"v": 3})
