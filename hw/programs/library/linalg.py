"""Dense linear algebra, in the arguments' own precision. Each function also takes a stack of matrices."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tailrace.hw.programs.front.intrinsics import fixed, is_constant, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, axes_of, inexact, squared_magnitude


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    """By Gaussian elimination with partial pivoting. As in LAPACK, only an exact zero pivot is singular."""
    a, b = _square(a), inexact(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    n, width = a.shape[-1], b.shape[-1]
    if b.shape[-2] != n:
        raise ValueError("the right-hand side does not have as many rows as the matrix")
    stack = _broadcast(a.shape[:-2], b.shape[:-2])
    systems = np.empty((*stack, n, n + width), np.result_type(a.dtype, b.dtype))
    systems[..., :n], systems[..., n:] = a, b
    for system in _matrices(systems):
        _eliminate(system)
        if np.any(np.diagonal(system) == 0):
            raise LinAlgError("Singular matrix")
        for k in range(n - 1, -1, -1):
            system[k, n:] = (system[k, n:] - system[k, k + 1 : n] @ system[k + 1 :, n:]) / system[k, k]
    return systems[..., n:].copy()


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    a = _square(a)
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@implements(np.linalg.det)
def det(a: Array) -> Array:
    a = _square(a).copy()
    matrices = _matrices(a)
    determinants = np.empty(len(matrices), a.dtype)
    for k in range(len(matrices)):
        is_odd = _eliminate(matrices[k])
        product = np.prod(np.diagonal(matrices[k]))
        determinants[k] = -product if is_odd else product
    return determinants.reshape(a.shape[:-2])[()]


def _eliminate(system: Array) -> bool:
    """Makes it upper triangular, but for junk below the diagonal. Says whether the swaps were odd."""
    is_odd = False
    for k in range(len(system)):
        column = system[k:, k]
        best = k + int(
            np.argmax(
                np.abs(column.real) + np.abs(column.imag) if np.iscomplexobj(column) else np.abs(column)
            )
        )
        row = system[best, k:].copy()
        if best != k:
            system[best, k:] = system[k, k:]
            system[k, k:] = row
            is_odd = not is_odd
        pivot = row[0]
        if pivot != 0:
            factors = system[k + 1 :, k] / pivot
            system[k + 1 :, k + 1 :] -= factors[:, None] * row[None, 1:]
    return is_odd


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    """Column by column, from the matrix's lower triangle alone, or its upper one."""
    a = _square(a)
    if fixed(upper):
        return np.swapaxes(cholesky(np.swapaxes(a, -1, -2)), -1, -2).copy()
    factors = np.where(np.tri(a.shape[-1], dtype=bool), a, 0)
    for factor in _matrices(factors):
        for j in range(len(factor)):
            row = factor[j, :j]
            pivot = (factor[j, j] - row @ np.conj(row)).real
            if pivot <= 0:
                raise LinAlgError("Matrix is not positive definite")
            factor[j, j] = root = np.sqrt(pivot)
            factor[j + 1 :, j] = (factor[j + 1 :, j] - factor[j + 1 :, :j] @ np.conj(row)) / root
    return factors


def _square(a: Array) -> Array:
    a = inexact(a)
    if a.ndim < 2 or a.dtype == np.float16:
        refuse("np.linalg takes arrays of at least two dimensions, and no float16")
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def _broadcast(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    return tuple([n if m == 1 else m for m, n in zip(a, b, strict=True)])


def _matrices(a: Array) -> Array:
    """A view of a contiguous stack, with one axis for all its matrices."""
    return a.reshape(math.prod(a.shape[:-2]), a.shape[-2], a.shape[-1])


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = inexact(x)
    axes = axes_of(x, axis)
    if not is_constant(ord):
        refuse("the order of a norm must be a constant; write it in the call")
    if ord is None or (ord == 2 and len(axes) == 1) or (ord == "fro" and len(axes) == 2):
        return np.sqrt(np.sum(squared_magnitude(x), axis=axis, keepdims=keepdims))
    sizes = np.abs(x)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        sums = np.sum(sizes, axis=axes[0 if abs(ord) == 1 else 1], keepdims=True)
        return (
            np.max(sums, axis=axes, keepdims=keepdims)
            if ord > 0
            else np.min(sums, axis=axes, keepdims=keepdims)
        )
    if len(axes) != 1 or isinstance(ord, str):
        refuse(
            f"there is no norm of order {ord!r} over {len(axes)} axes here; a matrix takes 'fro', ±1 or ±inf"
        )
    if abs(ord) == np.inf:
        return (
            np.max(sizes, axis=axes, keepdims=keepdims)
            if ord > 0
            else np.min(sizes, axis=axes, keepdims=keepdims)
        )
    if ord in (0, 1):
        return np.sum(sizes if ord else (x != 0).astype(sizes.dtype), axis=axes, keepdims=keepdims)
    return np.sum(sizes**ord, axis=axes, keepdims=keepdims) ** (1 / ord)


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return np.sum(np.diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


@implements(np.cross, np.linalg.cross)
def cross(a: Array, b: Array, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(np.asarray(a), axis, -1), np.moveaxis(np.asarray(b), axis, -1)
    if not fixed(a.shape[-1]) == fixed(b.shape[-1]) == 3:
        refuse("np.cross takes vectors of 3 elements; in a plane, write a[0] * b[1] - a[1] * b[0]")
    return np.stack(
        [a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], axis
    )
