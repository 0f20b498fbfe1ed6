"""Calls that Python makes at compile time, because all that they take is constant."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays.operands import known, new_array
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import Tensor, is_static, like

MOST_ITEMS = 100_000


def on_host(b: Builder, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The call's result, in which arrays are new ones on the device."""
    return _adopted(b, function(*args, **kwargs))


def exported(b: Builder, item: Any) -> Any:
    """The item with constant arrays as the host has them."""
    if isinstance(item, Tensor):
        elements = known(b, item)
        return item if elements is None else elements
    if isinstance(item, tuple | list) and not is_static(item):
        return like(item, [exported(b, part) for part in item])
    return item


def _adopted(b: Builder, item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return new_array(b, item) if item.ndim else item[()]
    if isinstance(item, Iterator):  # a loop's body is interpreted more than once, and would use it up
        item = tuple(itertools.islice(item, MOST_ITEMS + 1))
        if len(item) > MOST_ITEMS:
            raise CompileError(f"this gives over {MOST_ITEMS:,} items; loop over a range or an array")
    if isinstance(item, tuple | list) and any(isinstance(part, np.ndarray) for part in item):
        return like(item, [_adopted(b, part) for part in item])
    return item
