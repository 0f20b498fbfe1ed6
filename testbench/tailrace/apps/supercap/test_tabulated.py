from dataclasses import replace

import numpy as np
import pytest
from scipy.special import erf

import tailrace as tr
from tailrace.designs.supercap import tabulated as design
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.tabulated_host import plane_modes


@pytest.fixture(scope="module")
def hardware():
    return tr.design("supercap", lanes=1)


def test_the_k0_term_is_a_row_of_modes():
    ewald, z = example().ewald, np.linspace(-30, 30, 201)
    period = 2 * (30 + 4.8 / ewald.alpha)
    indices, weights = plane_modes(ewald, period)
    sheet = np.sqrt(np.pi) / ewald.alpha * np.exp(-((ewald.alpha * z) ** 2)) + np.pi * z * erf(
        ewald.alpha * z
    )
    series = np.cos(2 * np.pi * np.outer(z, indices[:, 2]) / period) @ weights
    np.testing.assert_allclose(series, -2 / ewald.area * sheet, rtol=0, atol=1e-12)


@pytest.mark.parametrize("count", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_one_table_holds_every_screening_in_its_range(hardware, count):
    engine, rng = hardware.engines["short_range"], np.random.default_rng(count)
    depth = len(engine.circuit.loadable_tables[design.TABLE].entries)
    for alpha, eta in np.exp(rng.uniform(*np.log([design.ALPHAS, design.ETAS]).T, (count, 2))):
        assert len(engine.entries(design.screened(alpha, eta, design.screened_scale(alpha, eta)))) == depth


def test_systems_beyond_the_formats_are_refused_with_a_remedy(hardware):
    system, lifted = example(), example().positions * [1, 1, 0]
    for changed, message in [
        (replace(system, positions=lifted + [0, 0, 1e5] * system.electrodes[:, None]), "the limit is 2046"),
        (replace(system, positions=lifted + [0, 0, 5e3] * system.electrodes[:, None]), "reach the index"),
        (replace(system, widths=1e4 * system.widths), "table cannot hold"),
    ]:
        with pytest.raises(tr.InputError, match=f"{message}.*--format e8m31"):
            hardware.model(changed, apply=system.potentials)
