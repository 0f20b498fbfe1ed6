"""A Lennard-Jones crystal melts in a periodic box, by velocity Verlet steps."""

import numpy as np

import tailrace as tr

CUTOFF = 2.5
AT_CUTOFF = 4 * (CUTOFF**-12 - CUTOFF**-6)


def forces(position, box):
    """The force on each atom, and the potential energy."""
    d = position[:, None] - position[None, :]
    d -= box * np.rint(d * (1 / box))
    r2 = d[..., 0] ** 2 + d[..., 1] ** 2 + d[..., 2] ** 2
    is_near = (r2 > 0) & (r2 < CUTOFF**2)
    s2 = np.where(is_near, 1 / np.where(is_near, r2, 1), 0)
    s6 = s2 * s2 * s2
    force = np.sum((24 * s2 * s6 * (2 * s6 - 1))[..., None] * d, axis=1)
    return force, np.sum(4 * s6 * (s6 - 1) - AT_CUTOFF * is_near) / 2


def dynamics(position, velocity, box, dt, steps):
    """Moves the atoms, and returns the kinetic and the potential energy after each step."""
    energies = np.empty((steps, 2))
    force, _ = forces(position, box)
    for step in range(steps):
        velocity += dt / 2 * force
        position += dt * velocity
        force, potential = forces(position, box)
        velocity += dt / 2 * force
        energies[step] = np.sum(velocity**2) / 2, potential
    return energies


def arguments(cells=4, steps=400):
    corners = np.indices((cells, cells, cells)).reshape(3, -1, 1).T
    position = 1.68 * (corners + np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])[:, None] / 2).reshape(
        -1, 3
    )
    velocity = np.random.default_rng(0).normal(0, 1.5, position.shape)
    return position, velocity - velocity.mean(axis=0), 1.68 * cells, 0.004, steps


if __name__ == "__main__":
    melt = tr.program(dynamics, *arguments())
    total = melt.model(*arguments()).sum(axis=1)
    print(f"the total energy starts at {total[0]:.2f}, and stays within {np.ptp(total):.2f} of that")
