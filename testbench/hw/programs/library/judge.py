"""Runs a test's function with the library in NumPy's place, and compares."""

import copy
import inspect
import types

import numpy as np
import pytest

from tailrace.hw.programs.front.registry import LIBRARY, RECORDS
from tailrace.hw.programs.front.translate import translate
from tailrace.hw.programs.model import run
from tailrace.hw.programs.passes import optimize

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float64):
    x = RNG.normal(size=shape) + (1j * RNG.normal(size=shape) if np.dtype(dtype).kind == "c" else 0)
    return x.astype(dtype)


class Swapped:
    """A module, with the library's functions in place of its own."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        return Swapped(found) if inspect.ismodule(found) else LIBRARY.get(found, found)


def in_python(function, *args):
    records = []

    def entered(x):
        if type(x) not in RECORDS:
            return x
        record = object.__new__(RECORDS[type(x)])
        vars(record).update({name: entered(field) for name, field in record.fields_of(x).items()})
        getattr(record, "prepare", lambda: None)()
        records.append((x, record))
        return record

    swapped = types.FunctionType(
        function.__code__, function.__globals__ | {"np": Swapped(np)}, closure=function.__closure__
    )
    result = swapped(*map(entered, args))
    for original, record in records:
        if hasattr(record, "update"):
            record.update(original, vars(record))
    return result


def compiled(function, *args):
    translation = translate(function, args, {}, None)
    call = translation.bind(*args)
    return call.result(run(optimize(translation.routine), call.inputs))


def cases(*rows):
    """Each row is a function and its arguments. Compiling takes longer, so only the first row is quick."""
    params = [
        pytest.param(
            engine,
            row[0],
            row[1:],
            id=f"{engine.__name__}-{k}",
            marks=[pytest.mark.slow] * (k > 0 and engine is compiled),
        )
        for k, row in enumerate(rows)
        for engine in (in_python, compiled)
    ]
    return pytest.mark.parametrize("engine, function, args", params)


def agree(engine, function, args, *, ulps=0):
    """The results, the arguments afterwards, or the exception. `ulps` are of the greatest element."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        try:
            expected = function(*theirs)
        except (ValueError, IndexError, ArithmeticError) as error:
            with pytest.raises(type(error)):
                engine(function, *ours)
            return
        _same(engine(function, *ours), expected, ulps)
    for after, wanted in zip(ours, theirs, strict=True):
        if isinstance(wanted, np.random.Generator):
            np.testing.assert_equal(after.bit_generator.state, wanted.bit_generator.state)
        elif isinstance(wanted, np.ndarray):
            _same(after, wanted, ulps)


def _same(found, expected, ulps):
    if isinstance(expected, tuple | list):
        for one, other in zip(found, expected, strict=True):
            _same(one, other, ulps)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    if ulps and expected.dtype.kind in "fc":
        scale = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
        np.testing.assert_allclose(
            found, expected, 0, ulps * np.finfo(expected.dtype).eps * scale, strict=True
        )
    else:
        np.testing.assert_array_equal(found, expected, strict=True)
        if expected.dtype.kind == "f":
            np.testing.assert_array_equal(
                np.signbit(found) & (found == 0), np.signbit(expected) & (expected == 0)
            )
