"""Which functions Python may call at compile time, and what to write in place of those that have no rule."""

import itertools
from typing import Any

import numpy as np

_BUILTINS = frozenset(
    [abs, all, any, bool, complex, divmod, float, int, len, max, min, pow, range, round, sum]
)
_ON_CONSTANTS = frozenset([bin, chr, format, frozenset, hex, ord, repr, set, sorted, str])
_ON_SCALARS = frozenset(
    [np.prod, np.sum, np.min, np.max, np.round, np.clip, np.where, np.isclose, np.real, np.imag, np.angle]
)
_MODULES = ("math", "cmath", "numpy", "scipy", "itertools", "fractions", "_operator")
_IMPURE_MODULES = (
    "numpy.random",
    "numpy.testing",
    "numpy.lib.npyio",
    "scipy.io",
    "scipy.stats",
    "scipy.datasets",
)
_FILES = [np.fromfile, np.genfromtxt, np.load, np.loadtxt, np.memmap, np.save, np.savetxt, np.savez]
_IN_PLACE = [np.put, np.put_along_axis, np.putmask, np.place, np.nditer, np.seterr, np.set_printoptions]
_IMPURE: list[Any] = [*_FILES, *_IN_PLACE, np.savez_compressed, np.matrix, np.asmatrix, itertools.cycle]
_CONSTANTS = (str, int, float, complex, np.generic, np.dtype, tuple, range)


def folds(function: Any) -> bool:
    """Whether Python evaluates it on constants, though it may have a rule too."""
    is_number = isinstance(function, type) and issubclass(function, np.generic)
    is_listed = function in _BUILTINS or function in _ON_CONSTANTS or function in _ON_SCALARS
    return is_listed or is_number or isinstance(function, np.ufunc) or _module(function) in ("math", "cmath")


def is_pure(function: Any) -> bool:
    """Whether it is known to depend on its arguments alone, and to change nothing."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, _CONSTANTS) or function in (list.index, list.count):
        return True
    if isinstance(owner, list):
        return function.__name__ in ("index", "count")
    module = _module(function)
    if module == "tailrace.cores.formats":
        return True
    is_impure = function in _IMPURE or module.startswith(_IMPURE_MODULES)
    return folds(function) or (module.partition(".")[0] in _MODULES and not is_impure)


def remedy_for(function: Any) -> str:
    """For a function that cannot be compiled."""
    module = _module(function)
    if module.startswith(("numpy.random", "random", "_random")):
        return "draw from a np.random.default_rng(seed), made inside the function or passed to it"
    if function is print or module.startswith(("logging", "warnings", "_warnings", "matplotlib", "time")):
        return "hardware has no console or clock, so remove the call, and return what is to be shown"
    if module.startswith("tailrace."):
        return "make tables, kernels and formats outside the function, and call them inside it"
    if function is sorted:
        return "use np.sort on an array"
    return (
        "compute it before the call and pass its result as an argument, or write it with loops, "
        "indexing, arithmetic and the NumPy functions that the manual lists"
    )


def _module(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    return str(getattr(function, "__module__", None) or type(function if owner is None else owner).__module__)
