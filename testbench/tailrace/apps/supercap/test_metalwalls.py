import re
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import pytest

from tailrace.apps.supercap import text
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.cores.errors import InputError
from testbench.tailrace.apps.supercap.inputs import DATA, RUNTIME, edited, write_folder

pytestmark = pytest.mark.filterwarnings("error")

EXPECTED = {
    "ewald": {
        "box": (16, 17, 30),
        "periodic_axes": 2,
        "cutoff": 7.5,
        "real_tolerance": 1e-6,
        "mode_tolerance": 1e-7,
    },
    "positions": [(0, 0, -1), (3, 0.5, -1), (2, 2, 12.5)],
    "widths": [1.25, 1.25, 1.5],
    "potentials": [-0.01, -0.01, 0.02],
    "electrodes": [1, 1, 0],
    "electrode_names": ("top", "bottom"),
    "point_positions": [(1, 2, 5), (8, 9, 7.5)],
    "point_charges": [0.5, 0.5],
    "neutrality": "electrodes",
    "tolerance": 1e-11,
    "step_limit": 50,
}
VELOCITIES = "# velocities\n" + "X 0 0 0\n" * 6


@pytest.fixture
def read(tmp_path):
    return lambda runtime=RUNTIME, data=DATA: read_system(write_folder(tmp_path, runtime, data))


def assert_as_written(system, **changes):
    np.testing.assert_equal(asdict(system), EXPECTED | changes)


SPELLINGS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: re.sub(r"(?<=\w) ", ",", text),
    "commas and spaces": lambda text: re.sub(r"(?<=\w) ", ", ", text),
    "semicolons and decimal commas": lambda text: re.sub(r"(?<=\w) ", ";", text).replace(".", ","),
    "decimal commas": lambda text: text.replace(".", ","),
    "d exponents": lambda text: re.sub(r"(?<=\d)[eE]", "D", text),
    "bare exponents": lambda text: text.replace("E+", "+0").replace("E-", "-0"),
    "typeset minus": lambda text: text.replace("-", "−"),
    "blank lines": lambda text: text.replace("\n", "\n \n\n"),
    "comment lines": lambda text: text.replace("\n", "\n# a remark\n"),
    "trailing comments": lambda text: text.replace("\n", "  ! 1 remark\n"),
    "no indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    "commented title": lambda text: "# Box of salt water\n# =====\n" + text,
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_spelling_does_not_matter(read, spell):
    assert_as_written(read(spell(RUNTIME), spell(DATA)))


def test_letter_case_does_not_matter(read):
    system = read(edited(RUNTIME.upper(), "SPECIES LOW", "Species low"), DATA.title())
    assert_as_written(system, electrode_names=("TOP", "BOTTOM"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("true", ".TRUE."),
        ("num_steps 0", "Salt water between plates"),
        ("1.0e-7\n", "1.0e-7"),
        ("charge_neutrality", "force_neutral"),
        ("electrode_charges cg 1.0e-11 50", "electrode_charge cg 1.0e-11 50 jacobi"),
        ("num_pbc 2", "num_pbc = 2\nbox\n  length 16.0001 17 30"),
        ("mass 23.0", "polarizability 0.0"),
        ("potential 0.02", "potential 0.02\npiston 0.0 -1\nthomas_fermi_length 0\nvoronoi_volume 9"),
        ("electrodes\n", "molecules\nmolecule_type\nname Salt\ncount 7\nsites Na Na\nelectrodes\n"),
        ("  coulomb\n", "  lennard-jones\n    lj_rcut 7\n    a_later_option 3\n  coulomb\n"),
        ("1.0e-7\n", "1.0e-7\noutput\ncharges 1\ntemperature 1\nenergies 1 Coulomb"),
        ("electrodes\n", "species_type\nname K\ncount 0\ncharge point 1\nelectrodes\n"),
    ],
)
def test_harmless_settings(read, old, new):
    assert_as_written(read(runtime=edited(RUNTIME, old, new)))


@pytest.mark.parametrize(
    "data",
    [
        "Salt water, run 3\n" + DATA,
        DATA.rstrip(),
        DATA.replace("_atoms", "_species").replace("step 0", "step 0 0\nforces_num_steps 0"),
        DATA.replace("# coordinates", "  # coordinates :  6 species - step  0"),
        DATA.replace("# box", "# cell_shape\n90 90 90\n#box"),
        DATA + VELOCITIES + "# forces\n# dipoles\n1 2\n# charges\n" + "X 0.1\n" * 3,
    ],
)
def test_harmless_blocks(read, data):
    assert_as_written(read(data=data))


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("true electrodes", "true", {"neutrality": "global"}),
        ("true electrodes", "false", {"neutrality": "none"}),
        ("cg 1.0e-11 50", "cg", {"tolerance": 1e-12, "step_limit": 100}),
        ("cg 1.0e-11 50", "matrix_inversion 1e-3", {"tolerance": 1e-12, "step_limit": 2000}),
        ("cg 1.0e-11 50", "maze_iterative_shake 1e-6 5", {"tolerance": 1e-12, "step_limit": 2000}),
    ],
)
def test_solver_settings(read, old, new, changes):
    assert_as_written(read(runtime=edited(RUNTIME, old, new)), **changes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_pbc 2", "num_pbc 1", "line 2: .*use 2 or 3"),
        ("num_pbc 2", "num_pbc 2\nnum_pbc 3", "line 3: .*another num_pbc, in line 2"),
        ("num_pbc 2", "num_pbc 2\nbox\nlength 16 17 31", r"line 4: the box .*data.inpt, line 6"),
        ("num_steps 0", "efield 0.1", "line 1: .*`efield` is unknown"),
        ("num_steps 0", "external_field", "line 1: .*changes the equations"),
        ("1.0e-7\n", "1.0e-7\noutput\n  step 1\nefield 1\n", "line 40: .*unknown"),
        ("1.0e-7\n", "1.0e-7\noutput\n  external_field E 0 0 1\n", "line 39: .*changes the equations"),
        ("interactions", "dipoles_and_electrodes", "line 33: .*changes the equations"),
        ("mass 23.0", "polarizability 0.9", "line 8: .*changes the equations"),
        ("potential 0.02", "thomas_fermi_length 1", "line 26: .*changes the equations"),
        ("cg 1.0e-11 50", "constant_charge", "line 31: .*changes the equations"),
        ("cg 1.0e-11 50", "gmres", "line 31: expected"),
        ("cg 1.0e-11 50", "cg 0 50", "line 31: .*tolerance is 0"),
        ("cg 1.0e-11 50", "cg 1e-9 0", "line 31: .*step limit is 0"),
        ("cg 1.0e-11 50", "cg 1e-9 1,000", "line 31: .*decimals or thousands"),
        ("true electrodes", "maybe", "line 32: .*not a truth value"),
        ("true electrodes", "true ions", "line 32: .*no scope"),
        ("true electrodes", "true electrodes 0.5", "line 32: expected"),
        ("potential 0.02", "potentail 0.02", "line 26: .*did you mean potential"),
        ("potential 0.02", "potential 1 V", "line 26: expected `potential VALUE`"),
        ("potential 0.02", "potential NaN", "line 26: .*not a finite number"),
        ("potential 0.02", "potential 1e999", "line 26: .*not a finite number"),
        ("mass 23.0", "potential 1", "line 8: potential is out of place"),
        ("rcut 7.5", "rcut 8.1", "line 35: .*at most half the box, 8.0"),
        ("rcut 7.5", "rcut 0.01", "line 35: .*limit is 2,000,000"),
        ("rcut 7.5", "rcut 1e-300", "line 35: .*limit is 2,000,000"),
        ("    coulomb_rcut 7.5\n", "", "line 36: .*lacks `coulomb_rcut"),
        ("rtol 1.0e-6", "rtol 0.2", "line 36: .*below 1/cutoff"),
        ("ktol 1.0e-7\n", "ktol 1.0e-", "line 37: .*truncated"),
        ("ktol 1.0e-7", "ktol 1.0", "line 37: .*below 1"),
        ("ktol 1.0e-7\n", "ktol 1.0e-1", "line 37: .*may be truncated"),
        ("potential 0.02", "", "line 23: .*lacks `potential"),
        ("charge neutral\n", "\n", "line 9: .*lacks `charge "),
        ("charge_neutrality true electrodes", "", "line 37: .*lacks `charge_neutrality"),
        ("count 2", "count 2.5", "line 6: .*not a count"),
        ("count 2", "count 2000000", "line 6: .*limit of 1,000,000 atoms"),
        ("name Ar", "name Na", "line 10: two species"),
        ("name bottom", "name top", "line 28: two electrodes"),
        ("gaussian 1.25", "gaussian -1", "line 16: .*must be positive"),
        ("point 0.5", "point", "line 7: expected"),
        ("point 0.5", "gaussian 1 0", "line 5: .*in no electrode"),
        ("species High", "species Hi", "line 25: no species is named Hi"),
        ("species High", "species Na", "line 25: .*charge gaussian"),
        ("species High", "species Low", "line 29: .*already in top"),
        ("electrodes\n", "species_type\nname K\ncount 1\ncharge neutral\nelectrodes\n", "line 23: .*first"),
    ],
)
def test_faults_of_runtime_inpt(read, old, new, message):
    with pytest.raises(InputError, match=f"runtime.inpt, {message}"):
        read(runtime=edited(RUNTIME, old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_atoms 6", "num_atoms 7", "line 3: .*add up to 6"),
        ("num_electrode_atoms 3", "num_electrode_species 2", "line 4: .*add up to 3"),
        ("1.6000E+01", "-16", "line 6: .*must be positive"),
        ("# coordinates", "0 0 1\n# coordinates", "line 7: .*second row"),
        ("# box", "# cell", "line 8: .*no box"),
        ("5.0000E+00", "inf", "line 8: .*not a finite number"),
        ("5.0000E+00", "1e30", "line 8: .*beyond the limit"),
        ("5.0000E+00", "5 6", "line 8: expected `LABEL X Y Z`"),
        ("Na", "Low", "line 8: by their labels 1 rows are Na, but runtime.inpt counts 2"),
        ("Ar ", "# Ar ", "line 13: .*ends after 5 rows"),
        ("High", VELOCITIES + "High", "line 13: .*coordinates ends after 5 rows"),
        ("High", "Low 5 5 5\nHigh", "line 14: more coordinates"),
        ("1.2500E+01\n", "1.2500E+01\n" + VELOCITIES[:-8], "line 19: .*velocities ends after 5 rows"),
        ("3.0000E+00 5.0000E-01", "0 0", "line 12: .*coincides .* line 11"),
        ("3.0000E+00 5.0000E-01", "16 -1e-20", "line 12: .*coincides .* line 11"),
        ("3.0000E+00 5.0000E-01", "15.99999 17", "line 12: .*coincides .* line 11"),
        ("1.0000E+00 2.0000E+00 5.0000E+00", "2 2 12.5", "line 8: .*coincides .* line 13"),
    ],
)
def test_faults_of_data_inpt(read, old, new, message):
    with pytest.raises(InputError, match=f"data.inpt, {message}"):
        read(data=edited(DATA, old, new))


def test_z_wraps_only_in_3d(read):
    data = edited(DATA, "3.0000E+00 5.0000E-01 -1.0000E+00", "0 0 29")
    assert read(data=data).positions[1, 2] == 29
    with pytest.raises(InputError, match="coincides"):
        read(edited(RUNTIME, "num_pbc 2", "num_pbc 3"), data)


def test_every_cut_of_data_inpt_is_refused(read):
    for length in range(len(DATA) - 1):
        with pytest.raises(InputError, match=r"data.inpt, line \d+"):
            read(data=DATA[:length])


def test_no_cut_within_a_line_of_runtime_inpt_changes_the_system(read):
    for length in (n for n in range(len(RUNTIME)) if not RUNTIME[:n].rstrip(" ").endswith("\n")):
        with suppress(InputError):
            system = read(runtime=RUNTIME[:length])
            ewald = system.ewald  # a tolerance that is left out is at its tightest
            assert ewald.real_tolerance <= 1e-6 and ewald.mode_tolerance <= 1e-7
            assert_as_written(replace(system, ewald=replace(ewald, real_tolerance=1e-6, mode_tolerance=1e-7)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gaussian 1.25", "gaussian 0.4", r"line 35: .*tail erfc\(η_ij·rc\) = 2.7e-03"),
        ("num_pbc 2", "num_pbc 3", "line 2: .*must be neutral"),
    ],
)
def test_doubtful_physics_is_solved_with_a_warning(read, old, new, message):
    with pytest.warns(UserWarning, match=message):
        read(runtime=edited(RUNTIME, old, new))


def reordered(*order):
    head, rows = DATA.splitlines(keepends=True)[:7], DATA.splitlines(keepends=True)[7:]
    return "".join(head + [rows[k] for k in order])


@pytest.mark.parametrize("order", [(0, 1, 2, 5, 3, 4), (3, 5, 4, 2, 0, 1)])
def test_rows_go_by_their_labels_and_results_keep_the_files_order(read, order):
    kept = [k - 3 for k in order if k >= 3]
    per_atom = ("positions", "widths", "potentials", "electrodes")
    assert_as_written(
        read(data=reordered(*order)), **{key: [EXPECTED[key][k] for k in kept] for key in per_atom}
    )


def test_labels_that_name_no_species_leave_the_order(read):
    assert_as_written(read(data=DATA.replace("Low", "C").replace("High", "C")))


def test_an_electrolyte_with_alternating_labels_goes_by_order_as_in_metalwalls(read):
    with pytest.warns(UserWarning, match="line 9: the electrolyte's labels alternate"):
        assert_as_written(read(data=reordered(0, 2, 1, 3, 4, 5)), point_positions=[(1, 2, 5), (4, 4, 6)])


def test_unreadable_files(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"cannot read .*runtime.inpt"):
        read_system(tmp_path)
    write_folder(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        read_system(tmp_path / "data.inpt")
    (tmp_path / "data.inpt").write_text(DATA, encoding="utf-16")
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_system(tmp_path)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read_system(tmp_path)
