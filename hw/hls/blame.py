"""Turn a failure inside a user's function into a message with its line and a remedy."""

import dis
import linecache
import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import numpy as np
import scipy.special

from tailrace.cores.errors import InputError
from tailrace.hw.hls.tracer import UFUNCS, ConversionError

_LIBRARIES = ("tailrace.", "numpy", "scipy", "contextlib", "importlib", "runpy")
_NUMPY_NAMES = {"pow": "power", "atan2": "arctan2", "atan": "arctan", "round": "rint", "int": "trunc"}


@contextmanager
def blaming_the_user() -> Iterator[None]:
    """Whatever is raised inside becomes an InputError that starts with the innermost line of user code."""
    try:
        yield
    except Exception as error:
        frames = [
            (frame, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if not frame.f_globals.get("__name__", "").startswith(_LIBRARIES)
        ]
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if not frames:
            raise InputError(cause) from error
        frame, line = frames[-1]
        if isinstance(error, ConversionError):
            cause += f"; {_replacements(frame, line)}"
        file = frame.f_code.co_filename
        source = linecache.getline(file, line).strip()
        raise InputError(f"{file}:{line}: {cause}" + (f"\n    {source}" if source else "")) from error


def _replacements(frame: FrameType, line: int) -> str:
    """NumPy's or SciPy's name for each function of `math` that the line mentions."""
    instructions = dis.get_instructions(frame.f_code)
    names = (step.argval for step in instructions if step.positions and step.positions.lineno == line)
    advice = []
    for name in dict.fromkeys(name for name in names if isinstance(name, str)):
        if name in _NUMPY_NAMES or callable(getattr(math, name, None)):
            ours = _NUMPY_NAMES.get(name, name)
            module, prefix = (np, "np") if hasattr(np, ours) else (scipy.special, "scipy.special")
            if getattr(module, ours, None) in UFUNCS:
                advice.append(f"{prefix}.{ours} for {'math.' * hasattr(math, name)}{name}")
    if advice:
        return f"use {', '.join(advice)}"
    return (
        "use NumPy's functions instead of math's, np.stack or np.zeros_like to make an array, "
        "np.where instead of an index, and constants for loop counts"
    )
