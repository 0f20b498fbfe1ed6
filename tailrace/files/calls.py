"""A call of a user's function: its arguments from a file, and all that it gives as arrays by name."""

import copy
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.files.arrays import read_arrays
from tailrace.files.names import find

Arrays: TypeAlias = dict[str, NDArray[Any]]

MOST_BYTES = 1 << 32
"""The most bytes of arguments: the size of a device's memory bank."""
_PYTHON_TYPES = tuple(map(np.dtype, (bool, np.int64, np.float64, np.complex128)))


@dataclass(frozen=True)
class Call:
    """The `arguments` of a function with that signature, by name. Those with defaults may be left out."""

    signature: inspect.Signature
    arguments: Mapping[str, Any]

    def apply(self, function: Callable[..., Any], /, *first: Any, **options: Any) -> Any:
        """`function(*first, ...)` with the arguments, which it may change."""
        bound = inspect.BoundArguments(self.signature, dict(self.arguments))
        if clashes := bound.kwargs.keys() & options.keys():
            raise InputError(f"the argument {min(clashes)} has the name of an option of tailrace; rename it")
        return function(*first, *bound.args, **bound.kwargs, **options)

    def outputs(self, function: Callable[..., Any], written: Collection[str]) -> Arrays:
        """What the function returns for a copy of the arguments, and then the `written` ones as they end.

        A result is `result`. The parts of a tuple are `result_0`, `result_1`, ..., and those of a named tuple
        or a dictionary have their own names.
        """
        own = Call(self.signature, copy.deepcopy(self.arguments))
        results = dict(_flatten("result", own.apply(function), is_outermost=True))
        arrays = {name: value for name, value in own.arguments.items() if name in written}
        return {f"result_{name}" if name in arrays else name: each for name, each in results.items()} | arrays


def read_call(path: Path, function: Callable[..., Any], given: Mapping[str, Any]) -> Call:
    """Reads arguments from an .npz, by name or in order, or from an .npy. `given` values override them.

    A file cannot tell Python's numbers from NumPy's widest ones. They count as Python's, which take on the
    dtype of the array that they meet.
    """
    signature = inspect.signature(function)
    declared = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    example = f"np.savez(file, {', '.join(f'{p.name}=...' for p in declared if p.default is p.empty)})"
    loaded = read_arrays(path, MOST_BYTES, f"write it as {example}")
    unused = dict(loaded) if isinstance(loaded, dict) else {"arr_0": loaded}
    arguments = {}
    for k, name in enumerate(p.name for p in declared):
        others = [key for key in unused if key == name or key not in signature.parameters]
        keys = [key for key in (find(name, others), f"arr_{k}") if key in unused]
        if len(keys) > 1:
            raise InputError(f"{path} gives {name} twice, as {' and '.join(map(str, keys))}")
        if keys:
            arguments[name] = _as_argument(unused.pop(keys[0]))
        if name in given:
            is_float = type(arguments.get(name)) is float and type(given[name]) is int
            arguments[name] = float(given[name]) if is_float else given[name]

    absent = [p for p in declared if p.name not in arguments]
    if needed := [p.name for p in absent if p.default is p.empty]:
        has = f", but has {', '.join(unused)}" * bool(unused)
        raise InputError(f"{path} has no {', '.join(needed)}{has}; write it as {example}")
    if unused and absent:
        raise InputError(
            f"{path} has {', '.join(unused)}, which is no argument, and has no "
            f"{', '.join(p.name for p in absent)}; rename the one or leave it out"
        )
    if unused:
        warnings.warn(f"{path} has {', '.join(unused)}, which is no argument and is not used", stacklevel=2)
    return Call(signature, arguments)


def are_same(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Bit for bit."""
    return (one.shape, one.dtype) == (other.shape, other.dtype) and one.tobytes() == other.tobytes()


def errors(outputs: Arrays, exact: Arrays, *, relative: bool = True) -> dict[str, float]:
    """Each output's largest error, over its largest exact magnitude if `relative`.

    It is infinite if the shapes differ, or if only one of the two is finite somewhere.
    """
    found = {}
    for name, wanted in exact.items():
        if (got := outputs.get(name)) is None or got.shape != wanted.shape:
            found[name] = np.inf
            continue
        differs = (got != wanted) & ((got == got) | (wanted == wanted))
        if not differs.any():
            found[name] = 0.0
            continue
        wide = np.result_type(got, wanted, np.longdouble)
        with np.errstate(all="ignore"):
            error = np.abs(got[differs].astype(wide) - wanted[differs].astype(wide)).max()
            scale = np.abs(wanted[np.isfinite(wanted)].astype(wide)).max(initial=0) if relative else 1
            found[name] = np.inf if np.isnan(error) else float(error / (scale or 1))
    return found


def _as_argument(array: NDArray[Any]) -> Any:
    array = np.array(array, dtype=array.dtype.newbyteorder("="))
    if array.ndim:
        return array
    return array.item() if array.dtype in _PYTHON_TYPES or array.dtype.kind == "U" else array[()]


def _flatten(name: str, value: Any, *, is_outermost: bool = False) -> Iterator[tuple[str, NDArray[Any]]]:
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _flatten(str(key) if is_outermost else f"{name}_{key}", each)
    elif isinstance(value, tuple | list):
        for k, each in enumerate(value):
            yield from _flatten(f"{name}_{k}", each)
    elif value is not None:
        yield name, np.asarray(value)
