"""The prediction against Yosys."""

import pytest

from tailrace.cores.parts import PARTS
from tailrace.export.synthesis import measure
from tailrace.hw.programs.device.area import memory_area
from tailrace.hw.programs.device.plan import LEAST_LINES, MemoryPlan
from tailrace.hw.programs.device.ports import EnginePorts, LoadPort, StorePort
from testbench.hw.programs.device import shifter


def typical(plan):
    word = LoadPort(32, 4, plan.depth, coalesce=True)
    gather, scalars = LoadPort(32, 4, plan.depth, coalesce=False), LoadPort(64, 1, 4, coalesce=False)
    stores = (StorePort(32, plan.depth),) * 2
    return EnginePorts(loads=(word,) * 3 + (gather, scalars), stores=stores, registers=(32,) * 12, regions=8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cache_bytes"),
    [("xcvu9p", None), ("xcvu9p", 64 * LEAST_LINES), ("xc7k325t", 64 << 10), ("ecp5-85k", None)],
)
def test_the_prediction_is_near_and_has_enough_memories(name, cache_bytes):
    plan = MemoryPlan.of(PARTS[name], cache_bytes)
    counted = measure(shifter.verilog(typical(plan), plan), PARTS[name])
    (engine,) = (each for each in counted.shared if each.name == "device_engine")
    predicted = memory_area(typical(plan), plan)
    assert predicted.luts == pytest.approx(counted.luts - engine.luts, rel=0.1)
    assert (predicted.brams, predicted.urams) == (counted.brams, counted.urams)


@pytest.mark.slow
def test_it_routes_at_the_clock_of_ecp5():
    plan = MemoryPlan.of(PARTS["ecp5-85k"])
    assert measure(shifter.verilog(typical(plan), plan), PARTS["ecp5-85k"], route_mhz=100).mhz >= 100


def test_the_least_device_needs_no_block_ram():
    plan = MemoryPlan.of(PARTS["xcvu9p"], 64 * LEAST_LINES)
    assert memory_area(typical(plan), plan).brams == 0
