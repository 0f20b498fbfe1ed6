"""A sparse approximate inverse of A, which depends only on where the electrode atoms are."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import erf

from tailrace.designs.supercap.solver import FACTOR_BITS, Preconditioner
from tailrace.designs.supercap.system import Array, System
from tailrace.hw.patterns.pairs.neighbours import wrapped

NEIGHBOURS = 24
FEWEST_ATOMS = 2 * NEIGHBOURS
"""With fewer, plain conjugate gradient takes about as few steps, and fewer if the atoms are symmetric."""
_ROWS_AT_ONCE, _FINE = 1024, 2**20
# Raises the diagonal of each small matrix, so that atoms far closer than their width leave it regular.
_RIDGE = 1e-9


def preconditioner_of(factor: csr_array | None, size: int) -> Preconditioner:
    """GᵀG for that factor G, rounded to integers; or without one, the identity of that size."""
    if factor is None:
        return Preconditioner(*(np.zeros((0, length), np.int32) for length in (1, 1, size + 1)))
    both = factor, factor.T.tocsr()
    # Rounding adds at most a half for each entry of a row. Exact sums keep the order of the atoms out of it.
    room = 2**FACTOR_BITS - max(np.diff(each.indptr).max() for each in both) / 2
    largest = np.abs(factor.data).max()
    sums = ((abs(each) / largest * _FINE).ceil().sum(axis=1).max() / _FINE for each in both)
    scale = room / largest / max(sums)
    data = [np.r_[0, np.rint(each.data * scale)] for each in both]
    arrays = data, [np.r_[0, each.indices] for each in both], [each.indptr for each in both]
    return Preconditioner(*(np.array(rows).astype(np.int32) for rows in arrays))


def inverse_factor(system: System) -> csr_array:
    """A matrix G for which GᵀG is near the inverse of A, and always positive definite.

    The atoms are shuffled. Each row holds the charges on an atom's nearest predecessors that screen that
    atom best, in free space. Early atoms lie far apart, so the rows cover every scale of length. The method
    is that of Schäfer, Katzfuss and Owhadi, "Sparse Cholesky Factorization by Kullback-Leibler Minimization".
    """
    order, periods = np.random.default_rng(0).permutation(system.atoms), system.ewald.periods
    positions, spreads = wrapped(system.positions, periods)[order], system.widths[order] ** -2.0
    members = _predecessors(positions, periods)
    rows = np.concatenate(
        [
            _screening(members[start : start + _ROWS_AT_ONCE], positions, spreads, periods)
            for start in range(0, system.atoms, _ROWS_AT_ONCE)
        ]
    )
    row, place = np.nonzero(members >= 0)
    indices = np.int32(order[row]), np.int32(order[members[row, place]])
    return csr_array((rows[row, place], indices), shape=(system.atoms,) * 2)


def _predecessors(positions: Array, periods: Array) -> NDArray[np.intp]:
    """For each atom, itself and then the nearest atoms before it; -1 where there are too few."""
    count = len(positions)
    members = np.full((count, 1 + NEIGHBOURS), -1)
    members[:, 0] = np.arange(count)
    start = 1
    while start < count:  # at least two thirds of each tree come before the atoms that search it
        stop = min(count, start + -(-start // 2))
        tree = KDTree(positions[:stop], boxsize=periods)
        found = tree.query(positions[start:stop], k=min(stop, 2 * NEIGHBOURS))[1]
        is_earlier = found < members[start:stop, :1]
        nearest = np.argsort(~is_earlier, axis=1, kind="stable")[:, :NEIGHBOURS]
        members[start:stop, 1 : 1 + nearest.shape[1]] = np.take_along_axis(
            np.where(is_earlier, found, -1), nearest, axis=1
        )
        start = stop
    return members


def _screening(members: NDArray[np.intp], positions: Array, spreads: Array, periods: Array) -> Array:
    """The first column of the inverse of each group's Coulomb matrix, over the root of its first entry."""
    offsets = positions[members] - positions[members[:, :1]]
    offsets -= periods * np.rint(offsets / np.where(periods > 0, periods, 1))
    squared = sum((x[:, :, np.newaxis] - x[:, np.newaxis]) ** 2 for x in np.moveaxis(offsets, -1, 0))
    eta = (spreads[members][:, :, np.newaxis] + spreads[members][:, np.newaxis]) ** -0.5
    distance = np.maximum(np.sqrt(squared), _RIDGE / eta)
    identity, is_atom = np.eye(members.shape[1]), members >= 0
    coulomb = erf(eta * distance) / distance * (1 + _RIDGE * identity)
    coulomb = np.where(is_atom[:, :, np.newaxis] & is_atom[:, np.newaxis], coulomb, identity)
    charges = np.linalg.solve(coulomb, identity[:, :1])[..., 0]
    return np.asarray(charges / np.sqrt(charges[:, :1]))
