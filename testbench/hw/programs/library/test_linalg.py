import numpy as np

from testbench.hw.programs.library.judge import agree, cases, normal

A, Z = normal(6, 6), normal(2, 4, 4, dtype=complex)
NEEDS_PIVOTS = np.array([[0, 1, 2], [1e-20, 0, 1], [3, 1, 0]])


@cases(
    *[
        (lambda a, b: np.linalg.solve(a, b), a, b)
        for a, b in (
            (A, normal(6)),
            (NEEDS_PIVOTS, normal(3)),
            (np.ones((2, 2)), normal(2)),
            (A[:0, :0], normal(0)),
            (A, normal(5)),
            (A[:2], normal(2)),
        )
    ],
    (lambda a, b: (np.linalg.solve(a, b), np.linalg.inv(a)), Z, normal(4, 3)),
    *[(lambda a: (np.linalg.det(a), np.linalg.det(a[None])), a) for a in (NEEDS_PIVOTS, np.ones((3, 3)))],
    (lambda a: np.linalg.inv(a), (A + 6 * np.eye(6)).astype(np.float32)),
    *[(lambda a: np.linalg.cholesky(a), a) for a in (A @ A.T + np.eye(6) + np.triu(A, 1), A + A.T)],
    (lambda a: (np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True)), Z @ Z.conj().mT + np.eye(4)),
    (lambda a: [np.linalg.norm(a, order, axis=1) for order in (None, 0, 1, 2, 3, np.inf, -np.inf)], A),
    (lambda a: [np.linalg.norm(a, order, keepdims=True) for order in (None, "fro", 1, -np.inf)], Z[0]),
    (
        lambda a: (np.trace(a), np.trace(a, 1), np.cross(a[:, :3], a[0, 3:]), np.cross(a[:3], a[3:], axis=0)),
        A,
    ),
)
def test_as_in_numpy(engine, function, args):
    agree(engine, function, args, ulps=200)
