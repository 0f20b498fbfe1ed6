"""Preconditioned conjugate gradient for the electrode charges. Device and host run the same function.

Its sums are exact, so no bit depends on where it runs, or on the order of the atoms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.designs.supercap.system import Array

FACTOR_BITS = 16
"""The magnitudes in a row of a factor, which are 16-bit integers, add up to at most 2 to this power."""
CHUNK = 8
"""A row of a factor is padded to a multiple of this many entries, which the device takes in one cycle."""
_VECTOR_PEAK = 2.0**31 - 2
_MOST_GROWTH = 4
"""A step may change the residual by this many times the largest so far."""
TINY = 1e-140


class Problem(NamedTuple):
    """A·Q = `potentials`, from these `charges` on, until the squared residual is below the `goal`.

    Under neutrality, `evenly` gives each of the `atoms` its share of 1, and otherwise it is zero.
    """

    potentials: Array
    charges: Array
    largest_charge: float  # in magnitude
    evenly: Array
    atoms: int
    goal: float
    step_limit: int


class Preconditioner(NamedTuple):
    """Sparse factors, whose product is near a multiple of the inverse of A.

    Each has a row of all three arrays, which are those of compressed sparse rows, but that `indptr` counts
    chunks. Its first chunk is one of zeros, before the matrix's own.
    """

    data: NDArray[np.int16]
    indices: NDArray[np.int32]
    indptr: NDArray[np.int32]


def conjugate_gradient(
    multiply: Callable[[Array, Any], tuple[Array, Any]], problem: Problem, inverse: Preconditioner
) -> tuple[Array, Array, int, float]:
    """The charges, the residual, the steps, and the residual's square, which is NaN after a breakdown.

    `multiply` gives A·Q and its `peak`, from Q and its own.
    The residual is updated and never recomputed, so it reaches goals far below the products' rounding errors.
    In 2D, A has a negative eigenvalue, so a step of negative length is no fault. But a direction may then
    have next to no curvature, and its huge step would leave those errors in the charges. Such a step is cut
    short, and the search starts afresh.
    """
    largest = 2.0**62 / problem.atoms

    def total(terms: Array, bound: Any) -> Any:
        """The sum of terms whose magnitudes are within that bound, added as 64-bit integers."""
        scale = largest / bound
        return (terms * scale).astype(np.int64).sum() / scale

    # Step 0 goes the whole way from no charge to the given ones.
    charges, direction = np.zeros_like(problem.charges), problem.charges.copy()
    residual = problem.potentials.copy()
    energy, drift, worst, direction_peak = np.inf, 0.0, 0.0, np.float64(problem.largest_charge)
    for steps in range(problem.step_limit + 1):
        if direction_peak != 0:
            image, image_peak = multiply(direction, direction_peak)
            curvature, net = total(direction * image, direction_peak * image_peak), total(image, image_peak)
            length = energy / curvature if steps else 1.0
            if steps and _MOST_GROWTH * worst < abs(length) * image_peak < np.inf:
                length, energy = worst / image_peak, np.inf
            charges += length * direction
            residual -= length * image + (drift - length * net) * problem.evenly
        size = peak(residual)
        worst = max(worst, size)
        squared, drift = total(residual * residual, size * size), total(residual, size)
        if steps == problem.step_limit or not squared >= problem.goal:
            break
        estimate = precondition(inverse, residual, size)
        previous, energy = energy, total(residual * estimate, size * _VECTOR_PEAK)
        excess = total(estimate, _VECTOR_PEAK)
        direction = estimate - excess * problem.evenly + energy / previous * direction
        direction_peak = peak(direction)
    return charges, residual, steps, squared


def precondition(inverse: Preconditioner, potentials: Array, size: Any) -> Array:
    """Roughly the charges that raise those potentials, in a unit that the solver need not know."""
    scale = _VECTOR_PEAK / size
    vector: NDArray[np.int32] = (potentials * scale).astype(np.int32)
    for k in range(len(inverse.data)):
        data, indices = inverse.data[k].reshape(-1, CHUNK), inverse.indices[k].reshape(-1, CHUNK)
        chunks = (data.astype(np.int64) * vector[indices]).sum(axis=1)
        # The running sum may wrap, since only its differences count.
        vector[:] = np.diff(np.cumsum(chunks)[inverse.indptr[k]]) >> FACTOR_BITS
    # Without factors, the rounding would cost a tenth more steps.
    return np.where(len(inverse.data) > 0, vector, potentials * scale)


def peak(values: Array) -> Any:
    """The largest magnitude, but never so small that its square could not be a divisor."""
    return np.abs(values).max(initial=TINY)
