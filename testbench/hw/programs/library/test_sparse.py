import numpy as np
import pytest
import scipy.sparse

import tailrace as tr
from testbench.hw.programs.library.judge import agree, cases, normal
from testbench.hw.programs.merger.matrices import assert_same

LENGTHS = np.array([0, 1, 2, 3, 0, 0, 5, 8, 9, 30, 17, 1, 0])
A = scipy.sparse.csr_array(normal(13, 30) * (np.arange(30) < LENGTHS[:, None]))
EVEN = scipy.sparse.csr_array(
    normal(6, 30) * (np.arange(30)[::-1] < np.array([[3], [9], [0], [8], [9], [2]]))
)


@cases(
    *[
        (lambda a, x: a @ x, a, x)
        for a, x in ((A, normal(30)), (A[:1], normal(30)), (A, normal(29)), (A, np.r_[normal(29), np.inf]))
    ],
    *[(lambda a, x: a @ x, a, np.r_[normal(21), np.inf, normal(8)]) for a in (EVEN, EVEN[2:3], EVEN[:0])],
    (
        lambda a, x: (a.dot(x), a.diagonal(), a.shape, a.nnz),
        scipy.sparse.csr_matrix(A, dtype=np.float32),
        normal(30, 2, dtype=np.complex64),
    ),
)
def test_as_in_scipy(engine, function, args):
    agree(engine, function, args, ulps=16)


def galerkin(r, a, p):
    coarse = r @ a @ p
    return coarse.diagonal(), coarse @ np.ones(coarse.shape[1]), coarse.nnz


def triangles(graph):
    paths = graph.astype(np.float32)
    return (paths @ paths @ paths).diagonal().sum() / 6


P = scipy.sparse.csr_array(normal(30, 13) * (normal(30, 13) > 1))
EDGES = np.triu(normal(20, 20) > 0.5, 1)


@cases(
    (galerkin, A, (P @ A).sorted_indices().astype(np.float32), P),
    (galerkin, A, A, P),
    (triangles, scipy.sparse.csr_matrix(EDGES | EDGES.T)),
)
def test_products_of_two_as_in_scipy(engine, function, args):
    agree(engine, function, args, ulps=16)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_a_product_returns_to_the_host_with_scipys_bits(cls):
    a, b = cls(A, dtype=np.float32), cls(P, dtype=np.float32)
    c = tr.simulate(tr.program(lambda a, b: a @ b, a, b), a, b)
    assert type(c) is cls
    assert_same(c, (a @ b).sorted_indices())


@pytest.mark.slow
def test_the_budget_sizes_the_merger():
    a = scipy.sparse.random_array((2000, 2000), density=0.02, format="csr", dtype=np.float32, rng=0)
    small, large = (tr.program(lambda a: a @ a, a, budget={"luts": luts}) for luts in (30_000, 150_000))
    assert large.forecast(a).cycles < small.forecast(a).cycles / 3
