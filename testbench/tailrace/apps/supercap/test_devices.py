from dataclasses import replace

import numpy as np
import pytest

from tailrace.apps.supercap.devices import Machine, Meter
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.cli import main
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.scaling import Bitstreams, Count, Trend, balance
from testbench.tailrace.apps.supercap.several import NARROW_OPTIONS, bitstream, report, three_atoms


def few_modes(**changes):
    whole = example()
    return replace(whole, ewald=replace(whole.ewald, mode_tolerance=0.2, **changes))


def results(system, hardware):
    electrodes = Machine([Meter(each, "model") for each in hardware]).electrodes(system)
    return np.concatenate([electrodes.potential(system), electrodes.product(np.cos(np.arange(system.atoms)))])


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["published", "tabulated"])
@pytest.mark.parametrize("specialised", [False, True])
def test_no_bit_depends_on_the_devices(architecture, specialised, tmp_path):
    together = bitstream(architecture)
    machines = [[together] * count for count in (2, 5)]
    if specialised:
        alone = [bitstream(architecture, kernel) for kernel in together.engines]
        machines = [alone, alone * 2]
    for system in few_modes(), read_system(three_atoms(tmp_path)):  # the latter has fewer blocks than devices
        expected = results(system, [together])
        assert expected.all()
        for hardware in machines:
            assert results(system, hardware).tobytes() == expected.tobytes()


@pytest.mark.slow
def test_the_device_and_the_host_solve_to_the_same_bits(tmp_path):
    """With a preconditioner, with several widths, and from the last frame's charges."""
    machines = [bitstream("tabulated", solver="device")], [bitstream("tabulated")] * 2
    for system in few_modes(), read_system(three_atoms(tmp_path)):
        frames, found = [system, replace(system, point_positions=system.point_positions + 0.1)], set()
        for hardware in machines:
            electrodes = Machine([Meter(each, "model") for each in hardware]).electrodes(system)
            solutions = [electrodes.solve(replace(frame, tolerance=1e-6)) for frame in frames]
            product = electrodes.product(solutions[0].charges)
            found.add((product.tobytes(), *((x.charges.tobytes(), x.steps, x.residual) for x in solutions)))
        assert len(found) == 1


def trend(targets, cycles):
    count = Count(cycles, cycles, 0)
    return Trend(targets, 1, count, count)


def test_balance_gives_devices_to_the_slowest_kernel_that_can_use_them():
    trends = {"heavy": trend(600, 6000), "light": trend(600, 2000), "idle": trend(600, 0)}
    assert balance(trends, 1) is None
    assert balance(trends, 2) == {"heavy": 1, "light": 1}
    assert balance(trends, 8) == {"heavy": 6, "light": 2}
    assert balance(trends | {"heavy": trend(2, 6000)}, 8) == {"heavy": 2, "light": 6}


@pytest.mark.slow
def test_a_3d_system_needs_no_device_for_k0():
    system, together = few_modes(periodic_axes=3), bitstream("published")
    hardware = Bitstreams(system, together.preset).assign(2, specialised=True)
    assert [list(each.engines) for each in hardware] == [["short_range"], ["modes"]]
    hardware = [bitstream("published", kernel) for kernel in ("short_range", "modes")]  # compiled already
    assert np.array_equal(results(system, hardware), results(system, [together]))


@pytest.mark.slow
def test_too_few_devices_to_specialise_hold_all_kernels():
    with pytest.warns(UserWarning, match="more kernels than the 2 devices"):
        hardware = Bitstreams(few_modes(), bitstream("published").preset).assign(2, specialised=True)
    assert [len(each.engines) for each in hardware] == [3, 3]


@pytest.mark.slow
def test_the_command_gives_the_same_charges_either_way(tmp_path, capsys):
    charges = set()
    for options in "--devices 1", "--devices 3", "--devices 4 --specialise":
        run = report(capsys, "run", "supercap", *NARROW_OPTIONS, *options.split(), "-o", tmp_path / "q.out")
        assert run["devices"] == int(options.split()[1])
        charges.add((tmp_path / "q.out").read_bytes())
    assert len(charges) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--devices 0", "1 to 64 devices, not 0"),
        ("--devices 2 --port simulated", "--port drives one board"),
        ("--devices 65", "1 to 64 devices, not 65"),
        ("--devices 2 --engine golden", "golden engine has no devices"),
    ],
)
def test_refusals(options, message, capsys):
    assert main(["run", "supercap", *options.split()]) == 2
    assert message in capsys.readouterr().err
