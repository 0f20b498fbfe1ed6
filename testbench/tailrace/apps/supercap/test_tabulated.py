from dataclasses import replace

import numpy as np
import pytest
from scipy.special import erf

import tailrace as tr
from tailrace.designs.supercap import tabulated as design
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.tabulated_host import plane_modes
from testbench.tailrace.apps.supercap.several import bitstream, modelled


@pytest.fixture(scope="module")
def hardware():
    return bitstream("tabulated")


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
    for alpha, eta in (
        np.exp(rng.uniform(*np.log([design.ALPHAS, design.ETAS]).T, (count, 2))) / design.CUTOFF
    ):
        assert len(engine.entries(design.screened(alpha, eta, design.screened_scale(alpha, eta)))) == depth


@pytest.mark.parametrize("edge", [17.8, 17.8 + 1e-5, 18.5])
def test_pairs_at_the_cutoff_count_as_in_the_reference(hardware, edge):
    """Along each axis, just within and beyond a cutoff of 8.9, directly and across the box."""
    whole, lengths = example(), 8.9 + np.array([-1e-3, -1e-6, 1e-6, 1e-3, 0.3, 0.7])
    for sign in 1, -1:
        points = sign * np.eye(3)[:, np.newaxis] * lengths[:, np.newaxis] + 0.01 * sign
        system = replace(
            whole,
            ewald=replace(whole.ewald, box=(edge,) * 3, periodic_axes=3, cutoff=8.9, real_tolerance=1e-2),
            positions=np.full((1, 3), 0.01 * sign),
            **{name: getattr(whole, name)[:1] for name in ("widths", "potentials", "electrodes")},
            point_positions=points.reshape(-1, 3),
            point_charges=1.1 ** np.arange(18),
        )
        ours = modelled(hardware, system)
        np.testing.assert_allclose(
            ours.potential(system), GoldenOperator(system).potential(system), atol=1e-7
        )


def test_systems_beyond_the_formats_are_refused_with_a_remedy(hardware):
    system, lifted = example(), example().positions * [1, 1, 0]
    for changed, message in [
        (replace(system, positions=lifted + [0, 0, 1e5] * system.electrodes[:, None]), "the limit is 2046"),
        (replace(system, positions=lifted + [0, 0, 5e3] * system.electrodes[:, None]), "reach the index"),
        (replace(system, widths=1e4 * system.widths), "table cannot hold"),
    ]:
        with pytest.raises(tr.InputError, match=f"{message}.*--format e8m31"):
            modelled(hardware, changed).product(system.potentials)
