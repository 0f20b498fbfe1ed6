"""Translate a function, run it in the model, and compare with NumPy."""

import copy

import numpy as np

from tailrace.hw.programs.front.translate import translate
from tailrace.hw.programs.model import run

_RANDOM = np.random.default_rng(14)


def floats(*shape, dtype=float):
    return _RANDOM.normal(size=shape).astype(dtype)


def complexes(*shape):
    return floats(*shape) + 1j * floats(*shape)


def integers(*shape, low=-9, high=10, dtype=np.int64):
    return _RANDOM.integers(low, high, shape, dtype)


def call(translation, *args, **kwargs):
    bound = translation.bind(*args, **kwargs)
    return bound.result(run(translation.routine, bound.inputs))


def assert_same(got, expected, tolerance=0.0):
    """Classes, shapes and dtypes too."""
    assert type(got) is type(expected), (got, expected)
    if isinstance(expected, dict):
        got, expected = list(got.items()), list(expected.items())
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, np.ndarray | np.number | float | complex):
        if tolerance and np.asarray(expected).dtype.kind in "fc":
            np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_same(vars(got), vars(expected), tolerance)
    else:
        assert got == expected


def agrees(function, *calls, tolerance=0.0):
    """One translation, for the first call, gives NumPy's results and changes for all. Returns it."""
    translation = translate(function, calls[0], {})
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        with np.errstate(all="ignore"):
            expected = function(*theirs)
        assert_same(call(translation, *ours), expected, tolerance)
        assert_same(ours, theirs, tolerance)
    return translation


def cases(table):
    """A decorator that enters a function and its calls in the table, and the parameters for pytest."""

    def case(*calls, tolerance=0.0):
        def enter(function):
            table[function.__name__] = function, calls, tolerance
            return function

        return enter

    return case
