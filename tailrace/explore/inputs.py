"""A kernel's inputs from a user's file: .npz, .npy, or columns of text."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import real_array
from tailrace.files import reading
from tailrace.files.arrays import is_numpy, read_arrays
from tailrace.files.columns import open_table
from tailrace.files.names import find
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.streams.stream import Behaviour

Array: TypeAlias = NDArray[np.float64]

MOST_BYTES = 256 * 2**20
MOST_INPUTS = 1_000_000


def read_inputs(path: Path, arguments: Sequence[Variable], parameters: Collection[str] = ()) -> list[Array]:
    """Reads an array [inputs, *shape] for each argument, and checks it against the declared range.

    Other arrays and columns are ignored, unless they have the name of one of the `parameters`.
    """
    with reading(path):
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"{path} holds more than the limit of {MOST_BYTES >> 20} MiB; give a sample of it"
            )
        if is_numpy(path):
            arrays = _aligned(path, arguments, _read_numpy(path, arguments, parameters))
        else:
            arrays = _split(_read_text(path, arguments, parameters), arguments)
    for argument, array in zip(arguments, arrays, strict=True):
        least, greatest = argument.range
        if (outside := array[(array < least) | (array > greatest)]).size:
            raise InputError(
                f"{path} has {argument.name} = {outside[0]}, outside its declared range of {least:g} to "
                f"{greatest:g}; widen the range"
            )
    return arrays


def _column_names(argument: Variable) -> list[str]:
    return [f"{argument.name}_{k}" for k in range(argument.nodes.size)] if argument.shape else [argument.name]


def _split(table: NDArray[Any], arguments: Sequence[Variable]) -> list[Array]:
    """Splits a table [inputs, columns] into the arguments, each of whose elements has a column."""
    parts = np.split(table, np.cumsum([argument.nodes.size for argument in arguments])[:-1], axis=1)
    return [part.reshape(len(table), *a.shape) for a, part in zip(arguments, parts, strict=True)]


def _refuse_parameters(path: Path, unused: Collection[str], parameters: Collection[str]) -> None:
    for name in (name for name in parameters if find(name, unused)):
        raise InputError(f"{path} has {name}, which is a parameter; give its value as --set {name}=VALUE")


def _read_text(path: Path, arguments: Sequence[Variable], parameters: Collection[str]) -> Array:
    names = [name for argument in arguments for name in _column_names(argument)]
    with open_table(path, names) as table:
        columns = table.select(names)
        _refuse_parameters(
            path, [each for k, each in enumerate(table.headings) if k not in columns], parameters
        )
        values, lines = table.read(columns, MOST_INPUTS)
    if len(lines) > MOST_INPUTS:
        raise InputError(
            f"{path}, line {lines[-1]}: more rows than the limit of {MOST_INPUTS:,}; give a sample of them"
        )
    return values


def _read_numpy(path: Path, arguments: Sequence[Variable], parameters: Collection[str]) -> list[NDArray[Any]]:
    loaded = read_arrays(path, MOST_BYTES, "write it with np.save or np.savez")
    if isinstance(loaded, dict):
        if list(loaded) != ["arr_0"]:
            return _by_name(path, loaded, arguments, parameters)
        loaded = loaded["arr_0"]
    if loaded.dtype.names:
        return _by_name(path, {name: loaded[name] for name in loaded.dtype.names}, arguments, parameters)
    if len(arguments) == 1:
        return [loaded]
    names = [name for argument in arguments for name in _column_names(argument)]
    if loaded.ndim != 2 or loaded.shape[1] != len(names):
        raise InputError(
            f"{path} has the shape {loaded.shape}; give a row for each input, with the {len(names)} columns "
            f"{', '.join(names)}, or an .npz with an array for each argument"
        )
    return _split(loaded, arguments)


def _by_name(
    path: Path, arrays: Mapping[str, Any], arguments: Sequence[Variable], parameters: Collection[str]
) -> list[NDArray[Any]]:
    keys: list[str] = []
    for argument in arguments:
        if (key := find(argument.name, arrays)) is None or key in keys:
            raise InputError(
                f"{path} has no array {argument.name}, only {', '.join(arrays) or 'none'}; "
                f"write it as np.savez(file, {', '.join(f'{a.name}=...' for a in arguments)})"
            )
        keys.append(key)
    _refuse_parameters(path, [key for key in arrays if key not in keys], parameters)
    return [arrays[key] for key in keys]


def _aligned(path: Path, arguments: Sequence[Variable], arrays: Sequence[NDArray[Any]]) -> list[Array]:
    """A single value serves every input. Nothing else broadcasts: a column and a row pair up one to one."""
    leading = {}
    for argument, array in zip(arguments, arrays, strict=True):
        shape = argument.as_array(array).shape
        if array.dtype.kind not in "biuf":
            raise InputError(f"{path} has {argument.name} of type {array.dtype}; give real numbers")
        leading[argument.name] = tuple(n for n in shape[: len(shape) - len(argument.shape)] if n != 1)
    if len(shapes := set(leading.values()) - {()}) > 1:
        sizes = ", ".join(f"{name} has {'x'.join(map(str, own))}" for name, own in leading.items() if own)
        raise InputError(f"the arrays of {path} differ in length: {sizes}")
    if not 0 < (count := math.prod(next(iter(shapes), ()))) <= MOST_INPUTS:
        raise InputError(f"{path} has {count:,} inputs; give from 1 to {MOST_INPUTS:,}")
    return [
        np.broadcast_to(real_array(array).reshape(-1, *a.shape), (count, *a.shape))
        for a, array in zip(arguments, arrays, strict=True)
    ]


def read_samples(path: Path, behaviour: Behaviour, given: Mapping[str, Any]) -> list[NDArray[Any]]:
    """An array for each argument, of the type that the generator sees. A complex number is two columns."""
    others = [x.name for x in behaviour.parameters if x.name not in given]
    arrays = read_inputs(path, behaviour.arguments, others)
    return [
        (x[..., 0] + 1j * x[..., 1] if own.dtype.kind == "c" else own.parts(x).astype(own.dtype))
        for own, x in zip(behaviour.arguments, arrays, strict=True)
    ]
