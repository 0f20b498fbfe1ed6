"""Lennard-Jones forces in a periodic box: one table of r², each pair used twice, far pairs skipped."""

import numpy as np

import tailrace as tr

BOX, CUTOFF = 12.0, 2.5
force_over_r = tr.tabulate(lambda r2: 48 / r2**7 - 24 / r2**4, domain=(0.6, CUTOFF**2), error=1e-6)


def lennard_jones(target, source):
    d = target.position - source.position
    d = d - BOX * np.rint(d * (1 / BOX))
    r2 = np.dot(d, d)
    force = np.where(r2 < CUTOFF**2, force_over_r(r2) * d, 0)
    return force, -force


def positions():
    lattice = 1.2 * np.indices((10, 10, 10)).reshape(3, -1).T
    return lattice + np.random.default_rng(0).uniform(-0.1, 0.1, lattice.shape)


OPTIONS = {"shapes": {"position": 3}, "format": "q12.26", "symmetric": True, "cutoff": CUTOFF, "box": BOX}
engine = tr.all_pairs(lennard_jones, lanes=16, **OPTIONS)  # 4 targets meet 4 sources in each cycle

if __name__ == "__main__":
    forces = tr.simulate(engine, position=positions())
    print("force on the first atom:", forces[0])
    print("total force, which is exactly zero:", forces.sum(axis=0))
