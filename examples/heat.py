"""Two hot spots spread through a block whose faces are held cold: the heat equation in three dimensions."""

import numpy as np

import tailrace as tr


def heat(u, rate, steps):
    for _ in range(steps):
        inside = u[1:-1, 1:-1, 1:-1]
        neighbours = (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
        )
        inside += rate * (neighbours - 6 * inside)
    return u


def arguments(side=64, steps=200):
    x, y, z = np.indices((side, side, side)) / side
    ball = np.hypot(np.hypot(x - 0.3, y - 0.35), z - 0.5) < 0.15
    bar = (abs(x - 0.7) < 0.08) & (abs(y - 0.55) < 0.3) & (abs(z - 0.5) < 0.3)
    return (100 * (ball | bar)).astype(np.float32), 0.125, steps


if __name__ == "__main__":
    block = tr.program(heat, *arguments())
    u = block.model(*arguments())
    print(f"the hottest point has cooled from 100 to {u.max():.1f}")
    print("the same bits as NumPy:", np.array_equal(u, heat(*arguments())))
