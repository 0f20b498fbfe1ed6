"""What the tests of several devices and of the plan share."""

import functools
import json

from tailrace.cli import main
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.presets import configure
from testbench.tailrace.apps.supercap.inputs import RUNTIME, edited, write_folder

# The published architecture at its quickest to build, with so little memory that the example goes in tiles.
NARROW = {"format": "e6m10", "lanes": 1, "k0_lanes": 2, "capacity": 64, "runs": 32}
NARROW_OPTIONS = ["--format", "e6m10", *(f"--set={name}={NARROW[name]}" for name in list(NARROW)[1:])]


@functools.cache
def bitstream(architecture, kernel=None, solver="host"):
    preset = configure(**NARROW) if architecture == "published" else configure(solver=solver)
    return Bitstream(preset.specialised(kernel) if kernel else preset)


def modelled(bitstream, system):
    return bitstream.electrodes(system, bitstream.program.model)


def three_atoms(folder):
    """An input with two widths, point charges and a few dozen modes."""
    runtime = edited(edited(RUNTIME, "coulomb_ktol 1.0e-7", "coulomb_ktol 0.1"), "1.0e-11", "1.0e-7")
    return write_folder(folder, runtime)


def report(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)
