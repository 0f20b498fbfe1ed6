"""Programs that can be split, each with its arguments for a size. All sums are of small whole numbers."""

import numpy as np
import scipy.sparse


def whole(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(np.float32)


def relax(u, tolerance):
    steps, change = 0, np.inf
    while change > tolerance:
        new = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        change = np.abs(new - u[1:-1, 1:-1]).max()
        u[1:-1, 1:-1] = new
        steps += 1
    return steps


def drift(f, walls, steps):
    """Planes of one array, on a torus."""
    for _ in range(steps):
        after = np.empty_like(f)
        mean = 0.5 * (f[0] + f[1])
        after[0] = np.roll(np.where(walls, f[1], mean), (1, 1), axis=(0, 1))
        after[1] = np.roll(np.where(walls, f[0], mean), -2, axis=0)
        f = after
    return f[0] - f[1]


def forced(u, force):
    """Its scalars change with the step."""
    for t in range(len(force)):
        u[1:-2, 1:] = 0.5 * (u[:-3, 1:] + u[3:, :-1]) + force[t]


def timed(u, duration):
    """The host cannot count its steps."""
    for _ in range(int(duration / 0.25)):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])


def boundaries(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        u[0] = u[1]
        u[-1] = u[-2]


def ghost_rows(u, steps):
    for _ in range(steps):
        u[0], u[-1] = u[-2], u[1]
        u[1:-1] = 0.5 * (u[2:] + u[:-2])


def probe(u, steps):
    trace = np.zeros(steps, u.dtype)
    for t in range(steps):
        u[len(u) // 3, 0] += 1
        u[1:] = 0.5 * (u[1:] + u[:-1])
        trace[t] = u[len(u) // 2, -1]
    return trace


def swapped(u, v, steps):
    for _ in range(steps):
        v[1:-1] = u[2:] + u[:-2] - v[1:-1]
        u, v = v, u
    return u.T


def red_black(u, steps):
    for _ in range(steps):
        u[1:-1:2] = 0.5 * (u[:-2:2] + u[2::2])
        u[2:-1:2] = 0.5 * (u[1:-2:2] + u[3::2])


def powers(a, x, steps):
    total = np.float32(0)
    for _ in range(steps):
        y = a @ x
        total += x @ y
        x = y % 5 - x % 2
    return x, total, np.argmax(x)


def sparse_powers(a, x, steps):
    total = np.float32(0)
    for _ in range(steps):
        y = a @ x
        total += x @ y
        x = np.minimum(y, 2) - x
    return x, total


def products(a, b):
    return b.T @ (a @ b)


def pairs(x, steps):
    for _ in range(steps):
        x = x + np.sign(x[:, np.newaxis] - x).sum(axis=1)
    return x


def look_up(table, indices):
    return (2 * table)[indices] + 1


def walk(x, indices, steps):
    """Little hardware, with a halo and a gather."""
    for _ in range(steps):
        y = x[indices]
        x = y ^ np.roll(y, 1)
    return x


def sparse(n):
    return scipy.sparse.csr_array(whole(n, n) * (whole(n, n, seed=1) > 1))


CASES = {
    relax: lambda n: (whole(n + 2, 7), 0.3),
    drift: lambda n: (whole(2, n, 6), whole(n, 6) > 2, 5),
    forced: lambda n: (whole(n, 9), whole(7)),
    boundaries: lambda n: (whole(n + 1, 5), 4),
    ghost_rows: lambda n: (whole(n + 1, 5), 4),
    probe: lambda n: (whole(n, 5), 6),
    swapped: lambda n: (whole(n, 5), whole(n, 5, seed=1), 3),
    red_black: lambda n: (whole(2 * n + 1, 5), 3),
    powers: lambda n: (whole(n, n), whole(n), 3),
    sparse_powers: lambda n: (sparse(n), whole(n), 2),
    products: lambda n: (whole(n, n), whole(n, 6)),
    pairs: lambda n: (whole(n), 2),
    walk: lambda n: (whole(n).astype(np.int8), np.arange(n, dtype=np.int32) * 7 % n, 3),
    look_up: lambda n: (whole(n), np.arange(n) * 7 % n),
}
