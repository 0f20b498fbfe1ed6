"""Loops over rows and columns, as users spell them. Those that are `EXACT` have no sum in an open order."""

import inspect

import numpy as np

from benchmarks.polybench.kernels import cholesky, floyd_warshall, gramschmidt, lu
from testbench.hw.programs import samples


def cholesky_into_zeros(a):
    low = np.zeros_like(a)
    for j in range(len(a)):
        low[j, j] = np.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


def cholesky_through_a_vector(a):
    low = np.zeros_like(a)
    for j in range(len(a)):
        v = a[j:, j] - low[j:, :j] @ low[j, :j]
        low[j:, j] = v / np.sqrt(v[0])
    return low


def cholesky_right_looking(a):
    a = a.copy()
    for k in range(len(a)):
        a[k, k] = np.sqrt(a[k, k])
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[None, k + 1 :, k]
    return np.tril(a)


def cholesky_column_by_column(a):
    for k in range(len(a)):
        a[k:, k] /= np.sqrt(a[k, k])
        for j in range(k + 1, len(a)):
            a[j:, j] -= a[j:, k] * a[j, k]


def doolittle(a):
    for k in range(len(a)):
        a[k, k:] -= a[k, :k] @ a[:k, k:]
        a[k + 1 :, k] = (a[k + 1 :, k] - a[k + 1 :, :k] @ a[:k, k]) / a[k, k]


def lu_row_by_row(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


def lu_with_pivots(general):
    a, order = general, np.arange(len(general))
    for k in range(len(a) - 1):
        best = k + np.argmax(np.abs(a[k:, k]))
        a[[k, best]] = a[[best, k]]
        order[k], order[best] = order[best], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return order


def gauss_jordan(a):
    for k in range(len(a)):
        a[k] /= a[k, k]
        factors = a[:, k].copy()
        factors[k] = 0
        a -= np.outer(factors, a[k])


def gauss_jordan_row_by_row(a):
    for k in range(len(a)):
        a[k] = a[k] / a[k, k]
        for i in range(len(a)):
            if i != k:
                a[i] -= a[i, k] * a[k]


def shortest_paths(distances):
    for k in range(len(distances)):
        distances = np.minimum(distances, distances[:, k, None] + distances[k])
    return distances


def forward_substitution(a, wide):
    for i in range(len(a)):
        wide[i] = (wide[i] - a[i, :i] @ wide[:i]) / a[i, i]


def gram_schmidt_column_by_column(a):
    r = np.zeros_like(a)
    for k in range(len(a)):
        r[k, k] = np.linalg.norm(a[:, k])
        a[:, k] /= r[k, k]
        for j in range(k + 1, len(a)):
            r[k, j] = a[:, k] @ a[:, j]
            a[:, j] -= r[k, j] * a[:, k]
    return r


def power_iteration(a, x):
    for _ in range(20):
        x = a @ x
        x = x / np.abs(x).max()
    return x


def conjugate_gradient(a, x):
    return samples.conjugate_gradient(a, x, 1e-6)


def out_of_step(a, x):
    """No two of its vectors start in the same lane."""
    for k in range(len(a) - 3):
        x[3:] = 0.5 * x[3:] + 0.1 * (a[1:-2, k:] @ a[k, : len(a) - k]) - a[:-3, k] * a[k, 2:-1]


def solve(general, wide):
    return np.linalg.solve(general, wide)


def library_cholesky(a):
    return np.linalg.cholesky(a)


EXACT = [
    lu,
    floyd_warshall,
    cholesky_right_looking,
    cholesky_column_by_column,
    lu_row_by_row,
    lu_with_pivots,
    gauss_jordan,
    gauss_jordan_row_by_row,
    shortest_paths,
]
SUMMING = [
    cholesky,
    gramschmidt,
    cholesky_into_zeros,
    cholesky_through_a_vector,
    doolittle,
    forward_substitution,
    gram_schmidt_column_by_column,
    power_iteration,
    conjugate_gradient,
    out_of_step,
    solve,
    library_cholesky,
]


def arguments(function, n, dtype=np.float32):
    """By the names of its parameters."""
    rng = np.random.default_rng(n)
    noise = rng.standard_normal((n, n))
    made = {
        "a": noise @ noise.T / max(n, 1) + 4 * np.eye(n),
        "general": rng.permutation(noise + 2 * n**0.5 * np.eye(n)),
        "wide": rng.standard_normal((n, n + 3)),
        "x": rng.standard_normal(n),
    } | dict.fromkeys(["path", "distances"], 100 * rng.random((n, n)))
    return [made[name].astype(dtype) for name in inspect.signature(function).parameters]
