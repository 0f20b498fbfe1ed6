"""What a call of NumPy, SciPy or a built-in function means in a program."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

RULES: dict[Any, Callable[..., Any]] = {}
"""The front end's own rules. Each takes the builder, and then the call's arguments."""

STREAMED: dict[Any, Callable[..., Any]] = {}
"""Rules that come first in a stream. One that gives NotImplemented leaves the call to the others."""
CALLABLES: dict[type, Callable[..., Any]] = {}
"""The rules for calls of instances of these classes. Each takes the instance after the builder."""

LIBRARY: dict[Any, Callable[..., Any]] = {}
"""Functions and classes that are interpreted in place of others."""

RECORDS: dict[type, Any] = {}
"""The library's classes, by the class of the host's objects that they stand for."""


def rule(*functions: Any) -> Callable[[T], T]:
    """Decorates the front end's rule for these functions or methods."""
    return _entering(RULES, functions)


def streamed(*functions: Any) -> Callable[[T], T]:
    """Decorates the rule that these functions have in a stream."""
    return _entering(STREAMED, functions)


def implements(*functions: Any) -> Callable[[T], T]:
    """Decorates a function, in the subset of NumPy that programs use, which is interpreted in place of these.

    A method is named as `np.ndarray.sort`. A keyword that the function lacks is refused. Its errors and costs
    go to the user's line. It is trusted: a scalar index that varies is neither checked nor wrapped around,
    and a Python integer is not checked for overflow.
    """
    return _entering(LIBRARY, functions)


def stands_for(*classes: type) -> Callable[[T], T]:
    """Decorates a class whose instances, in a program, stand for arguments and constants of these classes.

    Its methods and properties are interpreted, and may assign to fields. Static methods run on the host:
    `fields_of(original)` gives a dict of fields, which are passed as arguments are;
    `update(original, fields)` takes those that a run has assigned to; and `original_of(fields, cls)` makes a
    result of that class from the annotated fields.
    """
    return _entering(RECORDS, classes)


def _entering(table: dict[Any, Any], keys: tuple[Any, ...]) -> Callable[[T], T]:
    def enter(entry: T) -> T:
        table.update(dict.fromkeys(keys, entry))
        return entry

    return enter
