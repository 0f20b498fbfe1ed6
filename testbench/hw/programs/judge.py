"""Compare a program with NumPy: its results, its arguments afterwards, and its exception with the line."""

import copy
import hashlib
import linecache
import re
import traceback
import warnings

import numpy as np
import scipy.sparse

from tailrace.cores.errors import InputError
from tailrace.hw.programs.front.translate import translate
from tailrace.hw.programs.model import runner

FAILURES = (IndexError, ValueError, ZeroDivisionError, OverflowError)


def function_of(source):
    """The function `f` that the text defines."""
    name = f"program_{hashlib.sha256(source.encode()).hexdigest()[:8]}.py"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    names = {"np": np}
    exec(compile(source, name, "exec"), names)
    return names["f"]


def translated(function, *example):
    return translate(function, example, {})


def model_of(translation, routine):
    """Calls one form of the translation's routine as the function is called."""
    return called_as(translation, runner(routine))


def called_as(translation, run):
    """Calls what runs a routine's inputs as the function is called."""

    def call(*arguments):
        bound = translation.bind(*arguments)
        return bound.result(run(bound.inputs))

    return call


def outcome(call, arguments, file):
    """The result and the changed arguments, or else the exception's name and its line in the file."""
    arguments = copy.deepcopy(list(arguments))
    try:
        with warnings.catch_warnings(action="ignore"):
            result = call(*arguments)
    except FAILURES as error:
        frames = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        (line,) = frames[-1:] or re.findall(rf"{re.escape(file)}:(\d+)", str(error))[:1] or [0]
        name = (
            "refusal"
            if isinstance(error, InputError)
            else next(x for x in FAILURES if isinstance(error, x)).__name__
        )
        return f"{name} at line {line}"
    arguments = [x.toarray() if scipy.sparse.issparse(x) else x for x in arguments]
    return [*(result if isinstance(result, tuple) else [result]), *arguments]


def assert_same(actual, expected, label=""):
    """Two outcomes, to the bit but for the payloads of NaNs."""
    if isinstance(actual, str) or isinstance(expected, str):
        told = [x if isinstance(x, str) else "a result" for x in (actual, expected)]
        assert told[0] == told[1], f"{label}: {told[0]}, and not {told[1]}"
        return
    for at, (x, y) in enumerate(zip(map(np.asarray, actual), map(np.asarray, expected), strict=True)):
        np.testing.assert_array_equal(x, y, f"{label}: item {at}", strict=True)
        if x.dtype.kind == "f":
            np.testing.assert_array_equal(
                np.signbit(x[x == 0]), np.signbit(y[y == 0]), f"{label}: signs in {at}"
            )
