"""The built-in basis: hydrogen in a box, as R-matrix codes have it.

-u''/2 + (l(l+1)/2r² - 1/r) u = E u, with u(0) = 0, u'(radius) = 0 and a norm of 1. Each u is positive near 0.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import eval_jacobi, roots_legendre

from tailrace.hw.designs.slater.mesh import Array

RADIUS = 15.0
POINTS = 1191
STATES = 20  # of each l
ANGULAR = np.arange(8).repeat(STATES)
"""Each orbital's l. State k of that l, counted from 1, is row 20 l + k - 1."""

_TERMS = 70


def box_orbitals(radius: float) -> Array:
    """[orbital, point]."""
    return np.vstack([box_states(int(angular), radius)[1] for angular in np.unique(ANGULAR)])


def box_states(angular: int, radius: float) -> tuple[Array, Array]:
    """The lowest energies and their orbitals. In Galerkin's method, u' = 0 is the natural condition."""
    nodes, weights = roots_legendre(_TERMS + angular + 2)
    x, weights = (nodes + 1) / 2, weights / 2
    values, slopes = _expansion(angular, x)
    potential = angular * (angular + 1) / (2 * (radius * x) ** 2) - 1 / (radius * x)
    hamiltonian = (weights * slopes) @ slopes.T / (2 * radius**2) + (weights * potential * values) @ values.T
    energies, vectors = eigh(hamiltonian, subset_by_index=(0, STATES - 1))
    orbitals = np.zeros((STATES, POINTS))
    orbitals[:, 1:] = vectors.T @ _expansion(angular, np.linspace(0, 1, POINTS)[1:])[0] / np.sqrt(radius)
    return energies, orbitals * np.sign(orbitals[:, 1:2])


def _expansion(angular: int, x: Array) -> tuple[Array, Array]:
    """Orthonormal functions on (0, 1), and their slopes. The factor x^(l+1) keeps small values accurate."""
    degree, beta = np.arange(_TERMS)[:, np.newaxis], 2 * angular + 2
    scale = np.sqrt(2 * degree + beta + 1) * x ** (angular + 1)
    jacobi = eval_jacobi(degree, 0, beta, 2 * x - 1)
    slope = (
        (degree > 0) * (degree + beta + 1) * eval_jacobi(np.maximum(degree - 1, 0), 1, beta + 1, 2 * x - 1)
    )
    return scale * jacobi, scale * (slope + (angular + 1) / x * jacobi)
