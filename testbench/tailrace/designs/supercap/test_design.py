from dataclasses import replace

import numpy as np
import pytest

import tailrace as tr
from tailrace.apps.supercap.charges import read_charges
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.cli import main
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.ewald import Ewald
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.reference import GoldenOperator
from testbench.tailrace.apps.supercap.several import modelled as on_model

ARCHITECTURES = ["tabulated", "published"]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def small(request):
    return Bitstream(configure(architecture=request.param, solver="host"))


def scattered(periodic_axes, box=(20.0, 23.0, 40.0), atoms=45):
    """Atoms of three widths and some ions, anywhere in the box and beyond it."""
    rng = np.random.default_rng(periodic_axes)
    return replace(
        example(),
        ewald=Ewald(
            box=box, periodic_axes=periodic_axes, cutoff=9.9, real_tolerance=1e-4, mode_tolerance=1e-3
        ),
        positions=rng.uniform(-0.4, 1.4, (atoms, 3)) * box,
        widths=rng.choice([0.6, 0.955, 2.0], atoms),
        potentials=rng.normal(size=atoms),
        electrodes=np.zeros(atoms, np.int64),
        point_positions=rng.uniform(-1, 2, (12, 3)) * box,
        point_charges=rng.normal(size=12),
    )


def relative_error(values, expected):
    return np.abs(values - expected).max() / np.abs(expected).max()


@pytest.mark.one_in(3)
@pytest.mark.parametrize("periodic_axes", [2, 3])
def test_arbitrary_positions_and_widths_match_the_reference(small, periodic_axes):
    system = scattered(periodic_axes)
    ours, golden, charges = on_model(small, system), GoldenOperator(system), np.cos(np.arange(system.atoms))
    assert relative_error(ours.potential(system), golden.potential(system)) < 1e-7
    for scale in 1, 1e-200:
        assert relative_error(ours.product(scale * charges), scale * golden.product(charges)) < 1e-7
    assert not ours.product(0 * charges).any()


def test_an_ion_on_top_of_an_atom_has_a_finite_potential(small):
    system = replace(example(), point_positions=example().positions[:4])
    assert (
        relative_error(on_model(small, system).potential(system), GoldenOperator(system).potential(system))
        < 1e-7
    )


@pytest.mark.slow
def test_lanes_tiles_and_parts_change_no_bit(small):
    system, architecture = scattered(2), small.preset.architecture
    modes = {"mode_capacity": 100} if architecture == "tabulated" else {}
    sizes = {"lanes": 3, "capacity": 40, "runs": 32, **modes}
    other = Bitstream(configure(architecture=architecture, solver="host", part="xc7k325t", **sizes))
    first, second = on_model(small, system), on_model(other, system)
    assert np.array_equal(first.potential(system), second.potential(system))
    assert np.array_equal(first.product(system.potentials), second.product(system.potentials))


@pytest.mark.slow
def test_the_whole_solve_is_one_run_in_which_the_engines_stay_loaded():
    design, system = (
        tr.design("supercap"),
        replace(example(), point_positions=np.zeros((0, 3)), point_charges=np.zeros(0)),
    )
    run = tr.profile(design, system)
    assert np.array_equal(run.result, design.model(system))
    assert design.launch(system).banks
    # The table alone has 64 kB, and the engines are called in several steps.
    assert sum(line.bytes_read for line in run.lines if "chains(" in line.source) < 2 * 65536


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--set solver=host", "--format e8m15 --set lanes=1"], ids=ARCHITECTURES)
def test_the_verilog_passes_its_checks(options):
    assert main(["sim", "supercap", *options.split()]) == 0


@pytest.mark.one_in(4)
@pytest.mark.parametrize(
    ("case", "steps"),
    [
        ("mw-ion-2", 11),
        ("mw-3d-2", 11),
        *(
            pytest.param(*c, marks=pytest.mark.slow)
            for c in [("mw-plate-32", 13), ("il-graphene-832-coarse", 52)]
        ),
    ],
)
def test_real_inputs_give_the_expected_charges(small, data, case, steps):
    folder = data / "supercapacitor" / case
    system = read_system(folder)
    expected = read_charges(min(folder.glob("charges.*.out")), system.atoms)
    solution = on_model(small, system).solve(system)
    assert np.linalg.norm(solution.charges - expected) <= 1e-6 * np.linalg.norm(expected)
    assert solution.steps <= steps


def test_the_paper_preset_has_the_published_lanes_and_format():
    paper, little = configure("paper"), configure("Small", format="binary32")
    assert (list(paper.lanes.values()), list(paper.alone.values())) == ([32, 16, 4], [96, 48, 42])
    assert (str(paper.format), list(little.lanes.values())) == ("e8m31", [8, 4, 1])
    assert list(configure("paper", lanes=8, modes_lanes=3).lanes.values()) == [16, 8, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "no preset 'huge'; choose from small, paper, vu9p, board"),
        ({"preset": "vu9p", "format": "binary32"}, "only its published architecture has one"),
        ({"format": "q8.24"}, "a Float such as e8m31"),
        ({"preset": "paper", "architecture": "tabulated"}, "paper has the published architecture"),
        ({"preset": "paper", "solver": "device"}, "has its solver on the host"),
        ({"solver": "gpu"}, "runs on the device or the host, not on 'gpu'"),
        ({"lanes": 0}, "lanes is a whole number from 1"),
        ({"modes_lanes": "many"}, "modes_lanes is a whole number"),
        ({"pipes": 2}, "no setting 'pipes'; it has architecture, solver, lanes"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("supercap", **options)
