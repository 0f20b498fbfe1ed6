import numpy as np
import scipy.sparse

from testbench.hw.programs.library.judge import agree, cases, normal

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
