"""A sparse approximate inverse of A, which depends only on where the electrode atoms are."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import erf

from tailrace.designs.supercap.ewald import Ewald
from tailrace.designs.supercap.solver import CHUNK, FACTOR_BITS, Preconditioner
from tailrace.designs.supercap.system import Array, System
from tailrace.kit.chains import wrapped

NEIGHBOURS = 2 * CHUNK - 1
FEWEST_ATOMS = 48
"""With fewer, plain conjugate gradient takes about as few steps, and fewer if the atoms are symmetric."""
_ROWS_AT_ONCE, _FINE = 1024, 2**20
# Raises the diagonal of each small matrix, so that atoms far closer than their width leave it regular.
_RIDGE = 1e-9


def preconditioner_of(factor: csr_array | None, size: int) -> Preconditioner:
    """GᵀG for that factor G, rounded to integers; or without one, the identity of that size."""
    if factor is None:
        empty = np.zeros((0, CHUNK), np.int32)
        return Preconditioner(empty.astype(np.int16), empty, np.zeros((0, size + 1), np.int32))
    both = factor, factor.T.tocsr()
    # Rounding adds at most a half for each entry of a row. Exact sums keep the order of the atoms out of it.
    room = 2**FACTOR_BITS - max(np.diff(each.indptr).max() for each in both) / 2
    largest = np.abs(factor.data).max()
    sums = ((abs(each) / largest * _FINE).ceil().sum(axis=1).max() / _FINE for each in both)
    scale = min(room / max(sums), np.iinfo(np.int16).max) / largest
    indptr = np.array([np.r_[0, np.cumsum(-(-np.diff(each.indptr) // CHUNK))] for each in both], np.int32)
    shape = 2, CHUNK * (1 + indptr.max())
    data, indices = np.zeros(shape, np.int16), np.zeros(shape, np.int32)
    for k, each in enumerate(both):
        moves = CHUNK * (1 + indptr[k, :-1]) - each.indptr[:-1]
        places = np.arange(each.nnz) + np.repeat(moves, np.diff(each.indptr))
        data[k, places] = np.rint(each.data * scale)
        # The padding repeats the index before it, which the device has just fetched.
        indices[k, places[0] :] = np.repeat(each.indices, np.diff(places, append=shape[1]))
    return Preconditioner(data, indices, indptr)


def inverse_factor(system: System) -> csr_array:
    """A matrix G for which GᵀG is near the inverse of A, and always positive definite.

    The atoms are shuffled. Each row holds the charges on an atom's nearest predecessors that screen that
    atom best, in free space. Early atoms lie far apart, so the rows cover every scale of length. The method
    is that of Schäfer, Katzfuss and Owhadi, "Sparse Cholesky Factorization by Kullback-Leibler Minimization".
    """
    order, box = np.random.default_rng(0).permutation(system.atoms), np.array(system.ewald.box)
    positions, spreads = system.positions[order], system.widths[order] ** -2.0
    members = _predecessors(wrapped(positions, box), box)
    rows = np.concatenate(
        [
            _screening(members[start : start + _ROWS_AT_ONCE], positions, spreads, system.ewald)
            for start in range(0, system.atoms, _ROWS_AT_ONCE)
        ]
    )
    row, place = np.nonzero(members >= 0)
    indices = np.int32(order[row]), np.int32(order[members[row, place]])
    return csr_array((rows[row, place], indices), shape=(system.atoms,) * 2)


def _predecessors(positions: Array, box: Array) -> NDArray[np.intp]:
    """For each atom, itself and then the nearest atoms before it; -1 where there are too few."""
    count = len(positions)
    members = np.full((count, 1 + NEIGHBOURS), -1)
    members[:, 0] = np.arange(count)
    start = 1
    while start < count:  # at least two thirds of each tree come before the atoms that search it
        stop = min(count, start + -(-start // 2))
        tree = KDTree(positions[:stop], boxsize=box)
        found = tree.query(positions[start:stop], k=min(stop, 2 * NEIGHBOURS))[1]
        is_earlier = found < members[start:stop, :1]
        nearest = np.argsort(~is_earlier, axis=1, kind="stable")[:, :NEIGHBOURS]
        members[start:stop, 1 : 1 + nearest.shape[1]] = np.take_along_axis(
            np.where(is_earlier, found, -1), nearest, axis=1
        )
        start = stop
    return members


def _screening(members: NDArray[np.intp], positions: Array, spreads: Array, ewald: Ewald) -> Array:
    """The first column of the inverse of each group's Coulomb matrix, over the root of its first entry.

    In 2D the modes still have the box's period along z. So atoms near its two faces feel each other as
    Gaussians of the Ewald width do, and MetalWalls' inputs often put the electrodes just there.
    """
    offsets = positions[members] - positions[members[:, :1]]
    images = np.rint(offsets / ewald.box)
    offsets -= images * ewald.box
    squared = sum((x[:, :, np.newaxis] - x[:, np.newaxis]) ** 2 for x in np.moveaxis(offsets, -1, 0))
    by_modes_alone = (images[:, :, np.newaxis, 2] != images[:, np.newaxis, :, 2]) & (ewald.periodic_axes == 2)
    own = spreads[members]
    eta = (own[:, :, np.newaxis] + own[:, np.newaxis] + by_modes_alone / ewald.alpha**2) ** -0.5
    distance = np.maximum(np.sqrt(squared), _RIDGE / eta)
    identity, is_atom = np.eye(members.shape[1]), members >= 0
    coulomb = erf(eta * distance) / distance * (1 + _RIDGE * identity)
    coulomb = np.where(is_atom[:, :, np.newaxis] & is_atom[:, np.newaxis], coulomb, identity)
    charges = np.linalg.solve(coulomb, identity[:, :1])[..., 0]
    return np.asarray(charges / np.sqrt(charges[:, :1]))
