import pytest

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.link.topology import End, Topology
from testbench.hw.fabric.link.lines import PLAN

AXES = [("north", "south"), ("west", "east")]


def neighbours(topology, device):
    return {near.port: far.device for near, far in topology.peers.items() if near.device == device}


def test_a_grid_joins_each_device_to_its_neighbours():
    grid = Topology.grid((2, 3), ports=AXES)
    assert neighbours(grid, 0) == {"east": 1, "south": 3}
    assert neighbours(grid, 4) == {"west": 3, "east": 5, "north": 1}


def test_a_periodic_axis_wraps_even_around_one_device():
    assert neighbours(Topology.grid((1, 3), ports=AXES, periodic=(False, True)), 0) == {"west": 2, "east": 1}
    assert neighbours(Topology.grid((1, 1), ports=AXES, periodic=(True, False)), 0) == {
        "north": 0,
        "south": 0,
    }


@pytest.mark.parametrize(
    ("cables", "message"),
    [
        (
            [(0, "east", 1, "east")],
            "port east of device 0 sends whole and narrow and far, but .* receives wide",
        ),
        ([(0, "east", 1, "up")], "ends at port up of device 1, but the ports are: east, west"),
        ([(0, "east", 2, "west")], "the devices are 0 to 1"),
        ([(0, "east", 1, "west"), (0, "east", 0, "west")], "port east of device 0 has two cables"),
    ],
)
def test_a_wrong_wiring_is_refused(cables, message):
    with pytest.raises(InputError, match=message):
        Topology(2, tuple((End(*cable[:2]), End(*cable[2:])) for cable in cables)).check(PLAN)
