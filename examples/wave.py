"""A ripple on a periodic pond, by the wave equation to fourth order in space."""

import numpy as np

import tailrace as tr


def wave(u, before, *, courant):
    near = u[-1, 0] + u[1, 0] + u[0, -1] + u[0, 1]
    far = u[-2, 0] + u[2, 0] + u[0, -2] + u[0, 2]
    laplacian = (16 * near - far - 60 * u[0, 0]) * (1 / 12)
    return 2 * u[0, 0] - before[0, 0] + courant * courant * laplacian, u[0, 0]


engine = tr.stencil(wave, lanes=2, chain=2, edges="periodic", format="binary32")

if __name__ == "__main__":
    cells, steps, courant = 60, 50, 0.25
    i, j = np.indices((cells, cells)) * 2 * np.pi / cells
    ripple, phase = np.sin(i + 2 * j), courant * np.hypot(1, 2) * 2 * np.pi / cells
    u, _ = tr.simulate(engine, ripple, ripple * np.cos(phase), steps=steps, courant=courant)
    print(f"largest error against the standing wave: {abs(u - ripple * np.cos(steps * phase)).max():.1e}")
