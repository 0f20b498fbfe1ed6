"""The 30 kernels of PolyBench 4.2, from their mathematics, as a NumPy user would write them."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

# Products of matrices


def gemm(alpha: float, beta: float, c: Array, a: Array, b: Array) -> None:
    c[:] = alpha * a @ b + beta * c


def two_mm(alpha: float, beta: float, a: Array, b: Array, c: Array, d: Array) -> None:
    d[:] = alpha * a @ b @ c + beta * d


def three_mm(a: Array, b: Array, c: Array, d: Array) -> Array:
    return (a @ b) @ (c @ d)


def doitgen(a: Array, c4: Array) -> None:
    a[:] = a @ c4


def symm(alpha: float, beta: float, c: Array, a: Array, b: Array) -> None:
    c[:] = alpha * (np.tril(a) + np.tril(a, -1).T) @ b + beta * c


def symm_loops(alpha: float, beta: float, c: Array, a: Array, b: Array) -> None:
    c *= beta
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[:i, j] += alpha * b[i, j] * a[i, :i]
            c[i, j] += alpha * (b[i, j] * a[i, i] + b[:i, j] @ a[i, :i])


def syrk(alpha: float, beta: float, c: Array, a: Array) -> None:
    c[:] = np.tril(alpha * a @ a.T + beta * c) + np.triu(c, 1)


def syrk_loops(alpha: float, beta: float, c: Array, a: Array) -> None:
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


def syr2k(alpha: float, beta: float, c: Array, a: Array, b: Array) -> None:
    c[:] = np.tril(alpha * (a @ b.T + b @ a.T) + beta * c) + np.triu(c, 1)


def syr2k_loops(alpha: float, beta: float, c: Array, a: Array, b: Array) -> None:
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[: i + 1, k] * alpha * b[i, k] + b[: i + 1, k] * alpha * a[i, k]


def trmm(alpha: float, a: Array, b: Array) -> None:
    b[:] = alpha * (b + np.tril(a, -1).T @ b)


def trmm_loops(alpha: float, a: Array, b: Array) -> None:
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] += a[i + 1 :, i] @ b[i + 1 :, j]
    b *= alpha


def covariance(data: Array) -> Array:
    centred = data - data.mean(axis=0)
    return centred.T @ centred / (len(data) - 1)


def correlation(data: Array) -> Array:
    spread = data.std(axis=0)
    spread[spread <= 0.1] = 1
    scaled = (data - data.mean(axis=0)) / (len(data) ** 0.5 * spread)
    result = scaled.T @ scaled
    for i in range(len(result)):
        result[i, i] = 1
    return result


# Products of a matrix and a vector


def atax(a: Array, x: Array) -> Array:
    return a.T @ (a @ x)


def bicg(a: Array, p: Array, r: Array) -> tuple[Array, Array]:
    return r @ a, a @ p


def mvt(x1: Array, x2: Array, y1: Array, y2: Array, a: Array) -> None:
    x1 += a @ y1
    x2 += a.T @ y2


def gesummv(alpha: float, beta: float, a: Array, b: Array, x: Array) -> Array:
    return alpha * (a @ x) + beta * (b @ x)


def gemver(
    alpha: float,
    beta: float,
    a: Array,
    u1: Array,
    v1: Array,
    u2: Array,
    v2: Array,
    w: Array,
    x: Array,
    y: Array,
    z: Array,
) -> None:
    a += np.outer(u1, v1) + np.outer(u2, v2)
    x += beta * (a.T @ y) + z
    w += alpha * (a @ x)


# Solvers


def cholesky(a: Array) -> None:
    for j in range(len(a)):
        a[j:, j] -= a[j:, :j] @ a[j, :j]
        a[j, j] = np.sqrt(a[j, j])
        a[j + 1 :, j] /= a[j, j]


def lu(a: Array) -> None:
    for k in range(len(a)):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def ludcmp(a: Array, b: Array) -> Array:
    lu(a)
    y, x = np.zeros_like(b), np.zeros_like(b)
    for i in range(len(b)):
        y[i] = b[i] - a[i, :i] @ y[:i]
    for i in range(len(b) - 1, -1, -1):
        x[i] = (y[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x


def trisolv(lower: Array, b: Array) -> Array:
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


def durbin(r: Array) -> Array:
    y = np.zeros_like(r)
    alpha, beta = -r[0], np.float32(1)
    y[0] = alpha
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.flip(r[:k]) @ y[:k]) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def gramschmidt(a: Array) -> tuple[Array, Array]:
    q, r = np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]), a.dtype)
    for k in range(a.shape[1]):
        r[k, k] = np.sqrt(a[:, k] @ a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        r[k, k + 1 :] = q[:, k] @ a[:, k + 1 :]
        a[:, k + 1 :] -= np.outer(q[:, k], r[k, k + 1 :])
    return q, r


# Stencils


def jacobi_1d(steps: int, a: Array, b: Array) -> None:
    for _ in range(steps):
        b[1:-1] = 0.33333 * (a[:-2] + a[1:-1] + a[2:])
        a[1:-1] = 0.33333 * (b[:-2] + b[1:-1] + b[2:])


def jacobi_2d(steps: int, a: Array, b: Array) -> None:
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def heat_3d(steps: int, a: Array, b: Array) -> None:
    def diffused(u: Array) -> Array:
        centre = u[1:-1, 1:-1, 1:-1]
        return (
            0.125 * (u[2:, 1:-1, 1:-1] - 2 * centre + u[:-2, 1:-1, 1:-1])
            + 0.125 * (u[1:-1, 2:, 1:-1] - 2 * centre + u[1:-1, :-2, 1:-1])
            + 0.125 * (u[1:-1, 1:-1, 2:] - 2 * centre + u[1:-1, 1:-1, :-2])
            + centre
        )

    for _ in range(steps):
        b[1:-1, 1:-1, 1:-1] = diffused(a)
        a[1:-1, 1:-1, 1:-1] = diffused(b)


def fdtd_2d(ex: Array, ey: Array, hz: Array, source: Array) -> None:
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def seidel_2d(steps: int, a: Array) -> None:
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                above = a[i - 1, j - 1] + a[i - 1, j] + a[i - 1, j + 1]
                beside = above + a[i, j - 1] + a[i, j] + a[i, j + 1]
                a[i, j] = (beside + a[i + 1, j - 1] + a[i + 1, j] + a[i + 1, j + 1]) / 9


def adi(steps: int, u: Array) -> None:
    n = len(u)
    v, p, q = np.zeros_like(u), np.zeros_like(u), np.zeros_like(u)

    def sweep(old: Array, new: Array, along: float, across: float) -> None:
        """A tridiagonal solve down each column of `new`."""
        a, b, d = -along / 2, 1 + along, -across / 2
        new[0, 1:-1], new[-1, 1:-1], p[0], q[0] = 1, 1, 0, 1
        for j in range(1, n - 1):
            pivot = a * p[j - 1, 1:-1] + b
            p[j, 1:-1] = -a / pivot
            known = -d * old[j, :-2] + (1 + 2 * d) * old[j, 1:-1] - d * old[j, 2:]
            q[j, 1:-1] = (known - a * q[j - 1, 1:-1]) / pivot
        for j in range(n - 2, 0, -1):
            new[j, 1:-1] = p[j, 1:-1] * new[j + 1, 1:-1] + q[j, 1:-1]

    for _ in range(steps):
        sweep(u, v, 2 * n * n / steps, n * n / steps)
        sweep(v.T, u.T, n * n / steps, 2 * n * n / steps)


# Filters and dynamic programming


def deriche(alpha: float, image: Array) -> Array:
    decay = np.exp(np.float32(-alpha))
    k = (1 - decay) ** 2 / (1 + 2 * alpha * decay - 1 / decay**2)
    b1, b2 = np.float32(2) ** np.float32(-alpha), -(decay**2)

    def down_columns(x: Array) -> Array:
        n = len(x)
        forward, backward = np.zeros((n + 2, x.shape[1]), x.dtype), np.zeros((n + 2, x.shape[1]), x.dtype)
        x = np.pad(x, ((2, 2), (0, 0)))
        for i in range(n):
            taken = k * x[i + 2] + k * decay * (alpha - 1) * x[i + 1]
            forward[i + 2] = taken + b1 * forward[i + 1] + b2 * forward[i]
        for i in range(n - 1, -1, -1):
            taken = k * decay * (alpha + 1) * x[i + 3] + k * b2 * x[i + 4]
            backward[i] = taken + b1 * backward[i + 1] + b2 * backward[i + 2]
        return forward[2:] + backward[:-2]

    return down_columns(down_columns(image.T).T)


def floyd_warshall(path: Array) -> None:
    for k in range(len(path)):
        path[:] = np.minimum(path, path[:, k, np.newaxis] + path[k])


def nussinov(bases: NDArray[np.int8]) -> NDArray[np.int32]:
    n = len(bases)
    table = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            paired = table[i + 1, j - 1] + (i < j - 1 and bases[i] + bases[j] == 3)
            table[i, j] = max(paired, np.max(table[i, i:j] + table[i + 1 : j + 1, j]))
    return table
