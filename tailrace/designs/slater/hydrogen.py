"""The built-in basis: hydrogen in a box, as R-matrix codes have it.

-u''/2 + (l(l+1)/2r² - 1/r) u = E u, with u(0) = 0, u'(radius) = 0 and a norm of 1. Each u is positive near 0.
"""

import math

import numpy as np
from scipy.linalg import eigh
from scipy.special import eval_jacobi, roots_legendre

from tailrace.designs.slater.mesh import Array

RADIUS = 15.0
MOST_RADIUS = 300.0
STATES = 20  # of each l
ANGULAR = np.arange(8).repeat(STATES)
"""Each orbital's l. State k of that l, counted from 1, is row 20 l + k - 1."""

_INTERVALS = 1190  # of the paper's mesh
_WIDEST_STEP = 30 / _INTERVALS  # with which Simpson's rule gives F0(1s,1s) to 1e-6


def points(radius: float) -> int:
    """The number of points of the radial mesh."""
    return 1 + max(_INTERVALS, 2 * math.ceil(radius / _WIDEST_STEP / 2))


def box_orbitals(radius: float) -> Array:
    """[orbital, point]."""
    return np.vstack([box_states(int(angular), radius)[1] for angular in np.unique(ANGULAR)])


def box_states(angular: int, radius: float) -> tuple[Array, Array]:
    """The lowest energies and their orbitals. In Galerkin's method, u' = 0 is the natural condition."""
    terms = max(70, math.ceil(8 * math.sqrt(radius)))  # the k-th term of 1s falls as exp(-k²/radius)
    nodes, weights = roots_legendre(terms + angular + 2)
    x, weights = (nodes + 1) / 2, weights / 2
    values, slopes = _expansion(angular, terms, x), _slopes(angular, terms, x)
    potential = angular * (angular + 1) / (2 * (radius * x) ** 2) - 1 / (radius * x)
    hamiltonian = (weights * slopes) @ slopes.T / (2 * radius**2) + (weights * potential * values) @ values.T
    energies, vectors = eigh(hamiltonian, subset_by_index=(0, STATES - 1))
    orbitals = vectors.T @ _expansion(angular, terms, np.linspace(0, 1, points(radius))) / np.sqrt(radius)
    return energies, orbitals * np.sign(orbitals[:, 1:2])


def _expansion(angular: int, terms: int, x: Array) -> Array:
    """Orthonormal functions on (0, 1). The factor x^(l+1) keeps small values accurate."""
    degree, beta = np.arange(terms)[:, np.newaxis], 2 * angular + 2
    return np.asarray(
        np.sqrt(2 * degree + beta + 1) * x ** (angular + 1) * eval_jacobi(degree, 0, beta, 2 * x - 1)
    )


def _slopes(angular: int, terms: int, x: Array) -> Array:
    degree, beta = np.arange(terms)[:, np.newaxis], 2 * angular + 2
    jacobi = (
        (degree > 0) * (degree + beta + 1) * eval_jacobi(np.maximum(degree - 1, 0), 1, beta + 1, 2 * x - 1)
    )
    scale = np.sqrt(2 * degree + beta + 1) * x ** (angular + 1)
    return np.asarray(scale * jacobi + (angular + 1) / x * _expansion(angular, terms, x))
