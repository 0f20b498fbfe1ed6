"""A made-up capacitor, small enough to solve in RTL simulation within seconds."""

import numpy as np

from tailrace.designs.supercap.ewald import Ewald
from tailrace.designs.supercap.system import System

VOLT = 1 / 27.211386245988  # in hartree/e


def example() -> System:
    """Two square plates of 36 atoms, 1 V and 12 bohr apart, with two ion pairs between them.

    Each ion lies nearer the plate that attracts it, so the plates hold more charge than in vacuum.
    """
    side, spacing, gap = 6, 3.0, 12.0
    edge = side * spacing
    row = spacing * (np.arange(side) + 0.5)
    positions = np.array([(x, y, z) for z in (0.0, gap) for x in row for y in row])
    electrodes = np.repeat([0, 1], side**2)
    return System(
        ewald=Ewald(
            box=(edge, edge, 2.5 * gap),
            periodic_axes=2,
            cutoff=edge / 2 - 0.1,  # no pair of the lattice lies on it
            real_tolerance=1e-4,
            mode_tolerance=1e-4,
        ),
        positions=positions,
        widths=np.full(len(positions), 0.955),
        potentials=np.array([-VOLT / 2, VOLT / 2])[electrodes],
        electrodes=electrodes,
        electrode_names=("negative", "positive"),
        point_positions=np.array([(3.9, 5.2, 4.4), (13.1, 12.3, 4.9), (4.7, 13.6, 7.3), (12.2, 3.4, 7.8)]),
        point_charges=np.array([1.0, 1.0, -1.0, -1.0]),
        neutrality="electrodes",
        tolerance=1e-10,
        step_limit=100,
    )
