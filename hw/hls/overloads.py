"""Lets other number types implement `tr.cast` and `tr.fma`, which NumPy's dispatch does not reach."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec

import numpy as np

P = ParamSpec("P")

_overloads: dict[tuple[Callable[..., Any], type], Callable[..., Any]] = {}


def overloadable(function: Callable[P, Any]) -> Callable[P, Any]:
    """A call goes to an `overload` if any argument is, or holds, a number of its type."""

    @functools.wraps(function)
    def dispatch(*args: P.args, **kwargs: P.kwargs) -> Any:
        keys = ((dispatch, kind) for kind in _types((*args, *kwargs.values())))
        return next((_overloads[key] for key in keys if key in _overloads), function)(*args, **kwargs)

    return dispatch


def overload(function: Callable[..., Any], kind: type, implementation: Callable[..., Any]) -> None:
    """Says how numbers of that type compute an `overloadable` function."""
    _overloads[function, kind] = implementation


def _types(value: Any) -> Iterator[type]:
    if isinstance(value, np.ndarray) and np.asarray(value).dtype == object:
        value = list(np.asarray(value).flat)
    if isinstance(value, list | tuple):
        for item in value:
            yield from _types(item)
    else:
        yield type(value)
