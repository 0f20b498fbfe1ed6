"""What the library can use beyond NumPy. Each also works in plain Python, as it is written here."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from tailrace.cores.errors import InputError


def build(shape: Any, element: Callable[..., Any], dtype: DTypeLike | None = None) -> Any:
    """A new array of `element(i, j, ...)`, computed in any order.

    The function gives a scalar. It may branch, loop and reduce, but changes nothing outside itself.
    """
    lengths = tuple(shape) if np.ndim(shape) else (shape,)
    return np.array([element(*index) for index in np.ndindex(lengths)], dtype).reshape(lengths)


def fixed(number: Any) -> Any:
    """An integer or truth value at compile time. The arguments and lengths that decide it become fixed."""
    return number


def is_constant(value: Any) -> bool:
    """Whether it is known at compile time."""
    return True


def assume(condition: Any) -> None:
    """A promise about integers, which lets later checks and clamps fold away."""
    assert condition


def ran_by_rows(starts: Any) -> None:
    """A promise about the loop that has just ended, which lets devices share it; see `Loop.row_starts`."""


def refuse(message: str) -> NoReturn:
    """Refuse to compile the user's line. For an error at run time, use `raise`."""
    raise InputError(message)


def multiply_high(a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of two uint64 scalars."""
    return np.uint64(int(a) * int(b) >> 64)


def make_complex(real: Any, imaginary: Any) -> Any:
    """Complex numbers from their parts, which broadcast, with no arithmetic."""
    result = np.empty(np.broadcast(real, imaginary).shape, np.result_type(real, imaginary, 1j))
    result.real, result.imag = real, imaginary
    return result[()]


def on_host(function: Callable[..., Any], *constants: Any) -> Any:
    """The result of a call that Python makes at compile time, as a constant."""
    return function(*constants)


def fraction(numerator: Any, bits: int, dtype: DTypeLike) -> Any:
    """A uint64 scalar below 2**bits, over 2**bits, rounded once to the format that stands for the dtype."""
    return np.dtype(dtype).type(int(numerator) / 2**bits)
