import numpy as np

from testbench.hw.programs.library.judge import agree, cases, normal

A, V = normal(3, 4), np.arange(5, dtype=np.int16)
MODES = ("edge", "wrap", "reflect", "symmetric")


@cases(
    (
        lambda a, k: (np.roll(a, 1, 0), np.roll(a, -1, axis=-1), np.roll(a, k), np.roll(a, (k, -6), (1, 0))),
        A,
        -7,
    ),
    (lambda a: (np.roll(a, 2), np.roll(a, -1), np.roll(a, (1, 1), (0, 0))), V[:0]),
    (lambda a, k: (np.pad(a, k), np.pad(a, ((1, 0), (2, 1)), constant_values=((1, 2), (3, 4)))), A, 2),
    (lambda a: [np.pad(a, 1, mode) for mode in MODES], A[:1]),
    (lambda a, k: [np.pad(a, (k, 2), mode) for mode in MODES], V, 11),
    (lambda a, k: np.pad(a, k), V, -1),
    (lambda a, k: (np.repeat(a, k), np.repeat(a, 2, axis=0), np.repeat(a, [1, 0, 3], 0)), A, 3),
    (lambda a, k: np.repeat(a, k), V, -1),
    (lambda a, k: (np.tile(a, k), np.tile(a, (2, 1, k)), np.kron(a, a[0]), np.kron(a[:2], a)), A, 2),
    (
        lambda a, k: (
            np.triu(a),
            np.tril(a, k),
            np.triu(a[0], k),
            np.tri(3, 4, k),
            np.diag(a, k),
            np.diag(a[0], k),
        ),
        A,
        -1,
    ),
    (lambda a: (np.fill_diagonal(a, 7), np.fill_diagonal(a[1:], a[0, 2:]), a)[2], A),
    (lambda a, v: (np.append(a, v), np.append(a, a, axis=1), np.column_stack((a[:, 0], a))), A, V),
    (lambda a, i: np.take_along_axis(a, i, axis=1), A, np.array([[0, -1], [2, 2], [3, 1]])),
    (
        lambda a, k: (np.unravel_index(k, a.shape), np.argwhere(a > 0), np.split(a, 2, 1), np.split(a, [1])),
        A,
        7,
    ),
    (lambda a, k: np.unravel_index(k, a.shape), A, 12),
)
def test_as_in_numpy(engine, function, args):
    agree(engine, function, args)
