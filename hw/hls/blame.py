"""Turn a failure inside a user's function into a message with its line and a remedy."""

import builtins
import dis
import linecache
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

import numpy as np
import scipy.special

from tailrace.cores.errors import InputError
from tailrace.hw.hls.kernel import Origin
from tailrace.hw.hls.tracer import NOT_A_VECTOR, UFUNCS, BranchError, ConversionError, unsupported

_LIBRARIES = ("tailrace", "numpy", "scipy", "contextlib", "importlib", "runpy")
_NUMPY_NAMES = {"pow": "power", "int": "trunc"}
_CONVERSIONS = ("float", "array", "asarray")
_OUR_CLASSES = re.compile(r"(?<=')([\w.]+\.)?(Scalar|Vector|Selection|_Term|_Wrapper)(?=')")


@contextmanager
def blaming_the_user() -> Iterator[None]:
    """Whatever is raised inside becomes an InputError that starts with the innermost line of user code."""
    try:
        yield
    except Exception as error:
        step, blamed = error.__traceback__, None
        while step:
            blamed, step = blamed if _package(step) in _LIBRARIES else step, step.tb_next
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        cause = _OUR_CLASSES.sub("traced value", cause)
        if blamed is None:
            raise InputError(cause) from error
        cause = _explanation(error, blamed) or cause
        raise InputError(
            located(cause, Origin(blamed.tb_frame.f_code.co_filename, blamed.tb_lineno))
        ) from error


def located(cause: str, origin: Origin) -> str:
    """The message with the file and line before it, and that line's text after."""
    if not origin.file:
        return cause
    source = linecache.getline(origin.file, origin.line).strip()
    return f"{origin.file}:{origin.line}: {cause}" + (f"\n    {source}" if source else "")


def _explanation(error: Exception, blamed: TracebackType) -> str | None:
    """The cause and the remedy, where they depend on what the user's line called."""
    callee = _callee(blamed)
    if isinstance(error, InputError) and blamed.tb_next and _package(blamed.tb_next) == "scipy":
        return unsupported(callee)
    for link in (error, error.__cause__):  # NumPy raises an error of its own from this one
        if isinstance(link, ConversionError):
            return f"{link}; {_remedy(callee)}"
    branches = isinstance(error, BranchError) and callee.startswith(("np.", "numpy."))
    if branches or (isinstance(error, TypeError) and "ufunc" in str(error)):
        return f"{callee} cannot take this list or array; make an array of traced values with np.stack"
    source = linecache.getline(blamed.tb_frame.f_code.co_filename, blamed.tb_lineno)
    if isinstance(error, IndexError) and "tuple index" in str(error) and "shape" in source:
        return NOT_A_VECTOR
    if isinstance(error, IndexError) and "indices" in str(error):
        return (
            "a plain array cannot take a traced index or mask; make it with np.zeros_like(an argument), "
            "or use np.where"
        )
    return None


def _package(step: TracebackType) -> str:
    return str(step.tb_frame.f_globals.get("__name__")).partition(".")[0]


def _callee(step: TracebackType) -> str:
    """The dotted name that the failing call starts with, or nothing if no call failed."""
    earlier = [i for i in dis.get_instructions(step.tb_frame.f_code) if i.offset <= step.tb_lasti]
    if "CALL" not in earlier[-1].opname:
        return ""
    starts = [(i, i.positions and (i.positions.lineno, i.positions.col_offset)) for i in earlier]
    names = (i.argval for i, start in starts if start == starts[-1][1] and i.opname.startswith("LOAD"))
    return ".".join(name for name in names if isinstance(name, str))


def _remedy(callee: str) -> str:
    """For a function of `math`, NumPy's or SciPy's name for it."""
    name = callee.rpartition(".")[2]
    if name in np.sctypeDict and callee not in vars(builtins):
        return f"write x.astype({callee}) for {callee}(x)"
    if name in _CONVERSIONS:
        return f"leave out the conversion to float in {callee}, or use tr.cast"
    if name in _NUMPY_NAMES or hasattr(math, name):
        ours = _NUMPY_NAMES.get(name, name)
        module, prefix = (np, "np") if hasattr(np, ours) else (scipy.special, "scipy.special")
        if (ufunc := getattr(module, ours, None)) in UFUNCS:
            return f"use {prefix}.{ufunc.__name__} for {callee}"
        return unsupported(callee)
    return (
        "use np.stack or np.zeros_like to make an array, np.where instead of an index, "
        "NumPy's functions instead of math's, and constants for loop counts"
    )
