"""An ensemble of Lorenz systems that start almost together, over 10,000 Runge-Kutta steps."""

import numpy as np

import tailrace as tr

SIGMA, RHO, BETA = 10.0, 28.0, 8 / 3


def velocity(x, y, z):
    return SIGMA * (y - x), x * (RHO - z) - y, x * y - BETA * z


def lorenz(x, y, z, dt, steps):
    for _ in range(steps):
        u1, v1, w1 = velocity(x, y, z)
        u2, v2, w2 = velocity(x + dt / 2 * u1, y + dt / 2 * v1, z + dt / 2 * w1)
        u3, v3, w3 = velocity(x + dt / 2 * u2, y + dt / 2 * v2, z + dt / 2 * w2)
        u4, v4, w4 = velocity(x + dt * u3, y + dt * v3, z + dt * w3)
        x = x + dt / 6 * (u1 + 2 * u2 + 2 * u3 + u4)
        y = y + dt / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
        z = z + dt / 6 * (w1 + 2 * w2 + 2 * w3 + w4)
    return x, y, z


def arguments(members=4096, steps=10_000):
    x, y, z = np.random.default_rng(0).normal([[1], [1], [20]], 1e-3, (3, members)).astype(np.float32)
    return x, y, z, 0.005, steps


if __name__ == "__main__":
    ensemble = tr.program(lorenz, *arguments())
    x, y, z = ensemble.model(*arguments())
    # Chaos would blow up a difference in one last bit, so this checks every rounding.
    print("the same bits as NumPy:", np.array_equal((x, y, z), lorenz(*arguments())))
    print(f"the spread in x grew from {arguments()[0].std():.3f} to {x.std():.1f}")
