"""Indexing, views, shapes, reductions and products are NumPy's."""

import numpy as np
import pytest

from testbench.hw.programs.front.judge import agrees, call, cases, complexes, floats, integers

CASES = {}
case = cases(CASES)
ENDS = [(1, 5, 2), (-3, 99, 1), (5, -99, -2), (-1, 2, -1), (4, 2, 1), (-99, -2, 3), (99, 0, -3)]


@case(*((floats(n), *ends) for n in (7, 0) for ends in ENDS))
def slices(a, start, stop, step):
    a[start:stop] += 1
    return a[start:stop:step] * 1, a[start::-1], a[:stop:2][::step], a[-2:]


@case((floats(4, 5, 3), 1), (floats(2, 2, 2), -2))
def basic_indexing(a, k):
    a[k, ..., None, 0] = a[0, :, 1:2]
    return a[k, k, k], a[..., k].T, a[None, :, k, ::-1], np.moveaxis(a, 0, -1), np.diagonal(a, 1), a[k][1]


@case((floats(6), floats(4, 4)), (floats(2), floats(1, 1)))
def overlapping_assignment(a, m):
    a[1:] = a[:-1]
    a += a[::-1]
    alias = a[::2]
    alias *= alias[0]
    m -= m.T * 2
    m += m.T
    m[:] = m @ m if len(m) == 1 else m
    np.negative(m, out=m[::-1], where=m > 0)


@case((floats(4, 5, 3), integers(2, 2, low=-3, high=3), integers(2, low=0, high=3)))
def index_arrays(a, i, j):
    picked = a[i], a[i, j], a[:, i, j], a[j, :, 1], a[1, :, j], a[..., [2, 0]], np.take(a, j, axis=1)
    a[i, 1:3, j] = 7
    a[[0, 0], 0] += a[1:3, 1]
    np.add.at(a, ([1, 1, 2], 0), a[3, :3])
    return picked


@case(
    (floats(4, 3), floats(4, 3)), (floats(9, 2), floats(9, 2)), (floats(0, 3), floats(0, 3)), tolerance=1e-14
)
def masks(a, b):
    mask = a > 0
    picked = a[mask], a[b[:, 0] > 0], np.nonzero(mask), (a[mask] * b[mask]).sum(), np.count_nonzero(mask)
    b[mask] = b[mask] * 2 + a[mask]
    a[a < -1] = 0
    a[mask] += 1
    kept = a[mask]
    a[mask] = 5
    b[mask] = kept[::-1]
    b[a[:, 0] > 1, 1:] = -1
    return picked, kept


@case((floats(4, 6), 3), (floats(2, 2), 1), (floats(6, 5), 15))
def reshaping(a, n):
    view = a.reshape(n, -1)
    view[0] = 1
    copied = a.T.reshape(-1)
    copied[0] = 2
    own = a + 1
    own.shape = own.size
    a.ravel()[-1] = 3
    return view, copied, own, a[:, ::2].flatten(), a.reshape(n, -1, order="F"), a[1].reshape(1, -1, 1)


@case((3, 4, 0.5), (1, 0, -2.0), tolerance=1e-15)
def creation(n, m, x):
    filled = np.zeros((n, m), np.int8), np.ones(n, complex), np.full([m, 2], x), np.eye(n, m, 1, dtype=bool)
    counted = np.arange(n, 9, 2), np.arange(0, 2, abs(x)), np.mgrid[0:n, 0:1:3j], np.array([[n, 2], [x, m]])
    return filled, counted, np.meshgrid(np.arange(n), np.arange(m) * x), np.ones_like(filled[0], shape=3)


@case((floats(3, 2), integers(3)), (floats(1, 5), integers(1)))
def joining(a, v):
    stacked = np.stack([a, a * 2], axis=-1), np.array([v, v + 1]), np.concatenate([a, a], None)
    return stacked, np.hstack([a, v[:, None]]), np.vstack([a.T, v]), np.r_[0, v, 1:3]


@case(
    (floats(3, 4, 2), integers(3, 4, dtype=np.int8)),
    (floats(1, 1, 9), integers(20, 1, dtype=np.int8)),
    tolerance=1e-13,
)
def reductions(a, k):
    totals = a.sum(), a.prod(axis=(0, -1)), a.mean(1, keepdims=True), k.sum(0), k.mean(), a.sum(where=a > 0)
    extremes = a.max(axis=1), k.min(), k.argmax(), a.argmin(axis=2), np.max(a[:0], initial=-9), (k > 5).any(0)
    return totals, extremes, np.cumsum(k), a.cumprod(axis=1), np.maximum.accumulate(k), np.all(a)


@case((np.array([1, np.nan, 7, np.nan]),), (np.array([-np.inf, -np.inf]),), (np.array([2.0, 5, 5, 2]),))
def extremes_with_ties_and_nan(a):
    return a.max(), a.argmax(), a.argmin(), np.nanmin(a), max(a), min(a)


@case((floats(2, 3, 4), floats(4, 3), floats(4)), (floats(1, 5, 1), floats(1, 5), floats(1)), tolerance=1e-13)
def products(t, m, v):
    plain = t @ m, v @ m, t @ v, v.dot(v), np.dot(t, m), np.outer(v, m), np.subtract.outer(v, v)
    named = np.einsum("bij,ji,j->b", t, m, v), np.einsum("ii", m.T @ m), np.einsum("...j,j", t, v)
    return plain, named, np.tensordot(t, m, ([1, 2], [1, 0])), np.einsum("ij->ji", m)


@case((complexes(3, 3), floats(3), integers(2, 2, dtype=np.int8) * 9), tolerance=1e-13)
def products_of_other_types(z, v, k):
    return z @ v, z.conj().T @ z, np.vdot(z, z), k @ k, (k > 0) @ (k < 0), z.T[1:].real


@case((floats(3, 1), floats(4), np.array(2.0)), (floats(1, 1), floats(1), np.array(1.0)))
def broadcasting(column, row, scalar):
    scalar += 1
    return (
        column * row + scalar,
        np.broadcast_to(row, (2, len(row))),
        row[0:1] + row,
        row.view(np.uint64) >> 52,
    )


@case((floats(2, 3),))
def copies_of_a_transpose_keep_its_order(a):
    kept, scaled, dense = np.copy(a.T), a.T * 2, a.T.copy()
    kept.ravel()[0] = scaled.reshape(-1)[0] = dense.ravel()[0] = 7
    return kept, scaled, dense


@case((floats(5),), (floats(0),))
def selections_do_not_follow_later_changes(a):
    mask = a > 0
    picked = a[mask]
    a *= 2
    a[mask] = picked
    again = a[a > 0]
    again += 1
    mask[:] = True
    return picked.max(initial=0), again.max(initial=0), a[mask].max(initial=0)


def test_a_write_to_what_may_be_a_view_or_a_copy_is_never_lost():
    def first_of(a, m):
        a[:, :m].reshape(-1)[0] = 5

    translation = agrees(first_of, (floats(3, 4), 2))
    with pytest.raises(ValueError, match="reshapes to a view"):
        call(translation, floats(3, 4), 4)
    agrees(lambda a, m: a[:, :m].reshape(-1), (floats(3, 4), 2), (floats(3, 4), 4))


def test_nor_is_a_write_to_its_source():
    def read_later(a, m):
        flat = a[:, :m].reshape(-1)
        a += 1
        return flat * 2

    def read_at_once(a, m):
        for _ in range(m):
            a += a[:, :m].reshape(-1)[-1]

    with pytest.raises(ValueError, match="reshapes to a view"):
        call(agrees(read_later, (floats(3, 4), 2)), floats(3, 4), 4)
    agrees(read_at_once, (floats(3, 4), 2), (floats(3, 4), 4))


def test_a_layout_that_would_make_numpy_copy_is_refused():
    def scaled(a):
        result = a * 2
        result.ravel()[0] = 1
        return result

    translation = agrees(scaled, (floats(3, 4),))
    translation.bind(floats(6, 8)[::2, ::-1])
    with pytest.raises(ValueError, match="ascontiguousarray"):
        translation.bind(floats(3, 4).T)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name):
    function, calls, tolerance = CASES[name]
    agrees(function, *calls, tolerance=tolerance)
