"""What a program reads from globals, closures and defaults, which is constant."""

import contextlib
import inspect
from types import FunctionType
from typing import Any

import numpy as np

from tailrace.cores.formats import refuse_masked
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import Closure, Record, Scope, like
from tailrace.hw.programs.front.python.source import definition_of
from tailrace.hw.programs.front.registry import RECORDS

CONSTANT = "what a program reads from globals and closures is constant; pass it as an argument, or copy it"


def imported(b: Builder, item: Any) -> Any:
    """What stands for an object of the host's. It is the same each time."""
    if not isinstance(item, np.ndarray | tuple | list | dict) and type(item) not in RECORDS:
        return item
    if id(item) not in b.imports:
        b.imports[id(item)] = item, _converted(b, item)
    return b.imports[id(item)][1]


def closure_of(b: Builder, function: FunctionType) -> Closure:
    """A function of the host's, ready to be interpreted."""
    code, cells = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # an empty cell
            cells[name] = cell.cell_contents
    scope = Scope({}, None, function.__globals__ | cells if cells else function.__globals__, code.co_filename)
    declared = inspect.signature(function, follow_wrapped=False).parameters.values()
    defaults = {x.name: imported(b, x.default) for x in declared if x.default is not x.empty}
    return Closure(function.__name__, definition_of(function), scope, defaults)


def plain_array(array: np.ndarray[Any, Any], name: str) -> np.ndarray[Any, Any]:
    """Refuse the subclasses whose operators mean something else."""
    refuse_masked(array, name)
    if type(array) is not np.ndarray and not isinstance(array, np.memmap):
        raise CompileError(f"{name} is a {type(array).__name__}; make it a plain array with np.asarray")
    return array


def check_mutable(b: Builder, container: Any) -> None:
    """Refuse a change to a list, dict or record that the hardware could not follow."""
    if id(container) in b.frozen:
        raise CompileError(b.frozen[id(container)][1])


def _converted(b: Builder, item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return b.constant(plain_array(item, "a constant"))
    if isinstance(item, tuple):
        parts = [imported(b, part) for part in item]
        return item if all(x is y for x, y in zip(parts, item, strict=True)) else like(item, parts)
    result: Any
    if isinstance(item, list):
        result = [imported(b, part) for part in item]
    elif isinstance(item, dict):
        result = {key: imported(b, part) for key, part in item.items()}
    else:
        cls = RECORDS[type(item)]
        result = Record(
            cls, {key: imported(b, part) for key, part in cls.fields_of(item).items()}, type(item)
        )
        prepare(b, result)
    b.frozen[id(result)] = result, CONSTANT
    return result


def prepare(b: Builder, record: Record) -> None:
    """Run the class's `prepare`, if it stands for one of the host's and has one, outside all control flow."""
    if record.original in RECORDS and hasattr(record.cls, "prepare"):
        regions, memo, b.regions, b.memo = b.regions, b.memo, b.regions[:1], {}
        try:
            b.call(record.cls.prepare, record)
        finally:
            b.regions, b.memo = regions, memo
