import pytest

from tailrace.cores.graph.distance import broadcast_stages, crossing_stages, read_latency
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import PARTS

VU9P = Timing(PARTS["xcvu9p"], 300)


@pytest.mark.parametrize(
    ("depth", "width", "cycles"),
    [(32, 32, 2), (1024, 36, 2), (16384, 72, 2), (65536, 40, 3), (32768, 344, 4), (262144, 72, 10)],
)
def test_a_deep_or_wide_memory_takes_longer_to_read(depth, width, cycles):
    assert read_latency(depth, width, VU9P) == cycles


def test_a_slow_clock_needs_fewer_registers_in_a_cascade():
    assert read_latency(65536, 40, Timing(VU9P.part, 100)) == 2


def test_a_broadcast_is_a_tree():
    assert [broadcast_stages(loads, VU9P) for loads in (0, 32, 33, 1024, 1025)] == [0, 0, 1, 1, 2]
    assert broadcast_stages(32, Timing(PARTS["xc7a100t"], 200)) == 1


def test_only_a_design_that_outgrows_a_die_crosses_to_another():
    areas = [Area(luts=1000), Area(luts=598_000), Area(dsps=6000), Area(luts=10**7)]
    assert [crossing_stages(area, VU9P) for area in areas] == [0, 2, 4, 4]
    assert crossing_stages(Area(luts=60_000), Timing(PARTS["xc7a100t"], 100)) == 0
