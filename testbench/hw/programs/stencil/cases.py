"""Stencils in integers that wrap, so that any wrong neighbour shows, and NumPy's answers to them."""

import numpy as np

import tailrace as tr

BYTE = tr.Fixed(8, 0, signed=False, overflow="wrap")


def box(u):
    """All eight neighbours, each with a weight of its own."""
    return sum((2 * k + 1) * u[k // 3 - 1, k % 3 - 1] for k in range(9))


def lopsided(u, v, *, gain):
    """Two fields and a radius of 3, with a corner."""
    return u[-3, 2] + gain * v[1, -3] + u[0, 0], v[3, 3] - u[0, -1] + v[-2, 0]


class Shifted:
    def __init__(self, grid):
        self.grid = grid

    def __getitem__(self, offsets):
        return np.roll(self.grid, np.negative(offsets), axis=(0, 1))


def expected(function, engine, grids, steps, **parameters):
    radius = engine.update.radius
    inner = tuple(slice(None) if wraps else slice(radius, -radius) for wraps in engine.update.periodic)
    grids = np.array(grids)
    for _ in range(steps):
        updated = np.reshape(function(*map(Shifted, grids), **parameters), grids.shape) % 256
        grids[:, *inner] = updated[:, *inner]
    return grids


def check(function, engine, run, shape, steps, rng):
    """Runs random grids of that shape."""
    grids = rng.integers(0, 256, (len(engine.update.fields), *shape))
    parameters = {parameter.name: int(rng.integers(256)) for parameter in engine.update.kernel.parameters}
    results = np.reshape(run(*grids, steps=steps, **parameters), grids.shape)
    wanted = expected(function, engine, grids, steps, **parameters)
    np.testing.assert_array_equal(results, wanted, err_msg=f"{shape}, {steps} steps")
