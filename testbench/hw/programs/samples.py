"""Programs that between them use each way in which a loop becomes hardware."""

import numpy as np


def conjugate_gradient(a, b, tolerance):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rr = r @ r
    while rr > tolerance**2:
        ap = a @ p
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr, old = r @ r, rr
        p = r + rr / old * p
    return x


def definite_system(n, dtype=np.float32):
    rng = np.random.default_rng(n)
    m = rng.standard_normal((n, n))
    return (m @ m.T / max(n, 1) + np.eye(n)).astype(dtype), rng.standard_normal(n).astype(dtype)


def axpy(x, y):
    return 2.5 * x + y


def dot(x, y):
    return x @ y


def shifted(x, y):
    y[3:] = x[:-3] - x[1:-2] * y[3:]
    return x[::-1] + y, x[::2] * 2


def five_point(u, v):
    v[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[2:, 1:-1] + u[:-2, 1:-1])
    return v


def seven_point(u, v):
    inner = u[1:-1, 1:-1, 1:-1]
    across = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    v[1:-1, 1:-1, 1:-1] = inner + 0.1 * (across + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * inner)
    return v


def matrix_vector(a, x):
    return a @ x


def product(a, b, c):
    c[:] = 1.5 * (a @ b) + 0.5 * c
    return c


def sums(a):
    return (
        a.sum(axis=0),
        a.sum(axis=1),
        (a[1:, 1:] * a[1:, :-1]).sum(),
        (a > 0).sum(axis=0),
        np.cumsum(a, axis=0),
        a.T + 1,
    )


def extremes(a):
    return a.max(initial=-9), np.abs(a).max(axis=1, initial=0), np.cumsum(a, axis=1)


def rotated(x, y):
    z = x + 1j * y
    return z * z.conj() + z, z.sum()


def gathered(x, y):
    return x[(np.abs(y) * 100).astype(np.int64) % len(x)] * y, x[y > 0]


def chosen_rows(a, y):
    rows = (y * 100).astype(np.int64) % (2 * len(a)) - len(a)
    b = np.zeros_like(a)
    b[rows] = a[rows[::-1]]
    return a[rows, 1:] * a[rows, :-1] + a[:, 1:], (a[rows] * a).sum(axis=1), a[rows].sum(axis=0), b


def first_passage(x, y):
    level = x.dtype.type(0)
    for i in range(len(x)):
        level += x[i]
        if abs(level) > 2:
            break
        y[i] = level
    return level, y


def tridiagonal(lower, diagonal, upper, rhs):
    n = len(rhs)
    c, d = np.zeros_like(rhs), np.zeros_like(rhs)
    if n == 0:
        return d
    c[0], d[0] = upper[0] / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        d[i] = (rhs[i] - lower[i] * d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return d


SHAPES = {
    axpy: "n n",
    dot: "n n",
    shifted: "n n",
    five_point: "mn mn",
    seven_point: "kmn kmn",
    matrix_vector: "mn n",
    product: "mk kn mn",
    sums: "mn",
    extremes: "mn",
    rotated: "n n",
    gathered: "n n",
    chosen_rows: "mn m",
    first_passage: "n n",
    tridiagonal: "n n n n",
}


def arguments(function, dtype, **sizes):
    """Random arrays of those sizes. A diagonal is dominant."""
    rng = np.random.default_rng(list(sizes.values()))
    arrays = [
        rng.uniform(-1, 1, [sizes[axis] for axis in shape]).astype(dtype)
        for shape in SHAPES[function].split()
    ]
    if function is tridiagonal:
        arrays[1] += 4
    return arrays
