from dataclasses import replace

import numpy as np
import pytest
from scipy.special import erf, erfc

from tailrace.designs.supercap.ewald import Ewald
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.reference import GoldenOperator


def test_parameters_of_the_production_case():
    ewald = Ewald(
        box=(182.8, 194.8, 421.4),
        periodic_axes=2,
        cutoff=80.4,
        real_tolerance=4.89638e-6,
        mode_tolerance=1e-7,
    )
    modes = ewald.modes()
    assert (ewald.alpha, ewald.mode_cutoff**2) == pytest.approx((0.0348259, 0.0781948), abs=1e-7)
    assert len(modes) == 2754
    assert modes.indices.max(axis=0).tolist() == [8, 8, 18]
    assert modes.indices.tolist() == sorted(modes.indices.tolist())


@pytest.mark.parametrize(("periodic_axes", "mode_tolerance"), [(2, 1e-4), (3, 1e-4), (2, 0.99)])
def test_modes_and_self_term_complete_the_reference(periodic_axes, mode_tolerance):
    ewald = replace(example().ewald, periodic_axes=periodic_axes, mode_tolerance=mode_tolerance)
    system = replace(example(), ewald=ewald, widths=np.linspace(0.9, 1.4, example().atoms))
    alpha, modes, box = ewald.alpha, ewald.modes(), np.array(ewald.box)

    apart = system.positions[1:] - system.positions[0]
    apart[:, :periodic_axes] -= (box * np.rint(apart / box))[:, :periodic_axes]
    r, z = np.linalg.norm(apart, axis=1), np.append(0, apart[:, 2])
    widths = system.widths[0] * system.widths[1:] / np.hypot(system.widths[0], system.widths[1:])
    short_range = (r < ewald.cutoff) * (erfc(alpha * r) - erfc(widths * r)) / r

    column = np.append(ewald.self_term(system.widths)[0], short_range)
    column += np.cos((system.positions - system.positions[0]) @ modes.wave_vectors.T) @ modes.weights
    if periodic_axes == 2:
        sheet = np.sqrt(np.pi) / alpha * np.exp(-((alpha * z) ** 2)) + np.pi * z * erf(alpha * z)
        column -= 2 / ewald.area * sheet
    np.testing.assert_allclose(GoldenOperator(system).product(np.eye(system.atoms)[0]), column, atol=1e-14)
