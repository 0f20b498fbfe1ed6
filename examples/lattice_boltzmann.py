"""Flow past a cylinder in a channel, by the lattice Boltzmann method on the D2Q9 lattice."""

import numpy as np

import tailrace as tr

DIRECTIONS = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36]
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def moments(f):
    density = sum(f[k] for k in range(9))
    ux = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / density
    uy = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / density
    return density, ux, uy


def equilibrium(k, density, ux, uy):
    cx, cy = DIRECTIONS[k]
    along = cx * ux + cy * uy
    return WEIGHTS[k] * density * (1 + along * (3 + 4.5 * along) - 1.5 * (ux * ux + uy * uy))


def channel(f, solid, omega, push, steps):
    """`f` is [9, x, y]. The channel is periodic in x, and a uniform force drives it."""
    for _ in range(steps):
        density, ux, uy = moments(f)
        after = np.empty_like(f)
        for k, direction in enumerate(DIRECTIONS):
            collided = f[k] + omega * (equilibrium(k, density, ux + push, uy) - f[k])
            after[k] = np.roll(np.where(solid, f[OPPOSITE[k]], collided), direction, axis=(0, 1))
        f = after
    _, ux, uy = moments(f)
    return np.where(solid, 0, ux), np.where(solid, 0, uy)


def arguments(width=64, steps=6000):
    x, y = np.indices((4 * width, width))
    solid = (np.hypot(x - width * 0.7, y - width * 0.47) < width / 9) | (y == 0) | (y == width - 1)
    speed = 0.4 * y / width * (1 - y / width)
    f = np.stack([equilibrium(k, 1, speed, 0) for k in range(9)]).astype(np.float32)
    return f, solid, 1.9, 3e-6, steps


if __name__ == "__main__":
    flow = tr.program(channel, *arguments())
    ux, uy = flow.model(*arguments())
    print(f"mean speed {ux.mean():.4f}, and greatest speed across the channel {abs(uy).max():.4f}")
