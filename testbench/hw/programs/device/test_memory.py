"""The memory system, under the hand-made engine."""

import numpy as np
import pytest

from tailrace.hw.programs.image import joined, striped
from tailrace.sim.memory_mapped import Conditions, MappedDevice
from testbench.hw.programs.device import engine
from testbench.hw.programs.device.engine import LARGE, SMALL, STRIPED, Loop, Walk

SPAN = 1 << 17
A, B, C = (k * SPAN for k in (1, 2, 3))


@pytest.fixture(
    scope="module", params=[SMALL, STRIPED, pytest.param(LARGE, marks=pytest.mark.slow)], ids=["1", "2", "4"]
)
def plan(request):
    return request.param


@pytest.fixture
def run(plan):
    with MappedDevice(engine.verilog(plan), plan) as device:

        def run(*loops, size=4 * SPAN, rounds=1, seed=0, **conditions):
            bank, registers = engine.random_bank(size, seed), engine.registers(plan, loops, rounds=rounds)
            outcome = engine.run(
                device,
                striped(np.frombuffer(bank, np.uint8), plan.dram),
                registers,
                conditions=Conditions(seed=seed, **conditions),
            )
            wanted = engine.expected(plan, bank, loops, rounds=rounds)
            np.testing.assert_array_equal(joined(outcome.banks, plan.dram), np.frombuffer(wanted, np.uint8))
            return outcome

        yield run


@pytest.mark.one_in(3)
@pytest.mark.parametrize("conditions", [{}, {"stalls": 0.4}, {"stalls": 0.1, "is_serial": True}], ids=str)
def test_random_loops_give_what_they_should_on_one_device(run, plan, conditions):
    """Each run has other contents, so a line that outlived a run would show."""
    for seed, span in enumerate([1024, 2048, 16384, 1024]):
        loops = engine.random_loops(plan, np.random.default_rng([seed, len(conditions)]), span, 100)
        run(*loops, size=5 * span, rounds=2, seed=seed, **conditions)


@pytest.mark.parametrize(
    "walks",
    [
        {"a": Walk(A, 4), "b": Walk(B, 4), "out": Walk(C, 4)},
        {"a": Walk(A, 4), "b": Walk(B, 4), "out": Walk(A, 4)},
        {"a": Walk(A + 20, 4), "b": Walk(B - 4, -4), "out": Walk(C - 4, -4)},
        {"element": Walk(A, 1028, SPAN - 1)},
        {"out": Walk(A, 1028, SPAN - 1)},
    ],
    ids=["sum", "in place", "downwards", "gather", "scatter"],
)
def test_a_port_moves_an_element_a_cycle(run, walks):
    short, long = (run(Loop(count, walks)).cycles for count in (500, 2000))
    assert long - short == pytest.approx(1500, rel=0.02)


def test_lines_stream_at_the_rate_of_the_bus(run, plan):
    source, target = Walk(A, plan.line_bytes), Walk(B, plan.line_bytes)
    for walks in {"line": source}, {"out_line": target}, {"line": source, "out_line": source}:
        short, long = (run(Loop(count, walks)).cycles for count in (200, 500))
        loses = len(walks) > 1 and plan.in_flight == plan.depth
        assert long - short == pytest.approx(300 * len(walks), rel=0.2 if loses else 0.05)


def test_words_that_straddle_lines_take_no_longer(run, plan):
    for name in "line", "out_line":
        aligned, askew = (run(Loop(500, {name: Walk(A + k, plan.line_bytes)})).cycles for k in (0, 4))
        assert askew <= aligned + 4


def test_a_walk_that_repeats_leaves_the_bus_to_others(run, plan):
    if plan.kept_lines < 32:
        pytest.skip("the smallest cache keeps no lines in its ports")
    row = Walk(A + 4, plan.line_bytes, 16 * plan.line_bytes - 1)
    walks = {"line": row, "out_line": Walk(B, plan.line_bytes)}
    short, long = (run(Loop(count, walks)).cycles for count in (180, 500))
    assert long - short == pytest.approx(320 * 17 / 16, rel=0.03)


def test_lines_are_merged_into_bursts(run, plan):
    """A memory that serves one burst at a time takes its latency for each."""
    for name in "line", "out_line":
        cycles = run(Loop(400, {name: Walk(A, plan.line_bytes)}), is_serial=True).cycles
        assert cycles < 400 / 6 * (plan.dram.latency + 12)


def test_each_line_crosses_the_bus_once_and_counts_for_its_region(run, plan):
    sums = Loop(1024, {"a": Walk(A, 4), "b": Walk(A + 4, 4), "out": Walk(B, 4)})
    warm = Loop(plan.lines)  # until the tags are cleared
    outcome = run(warm, sums, Loop(3, {"out": Walk(C, 4)}))
    line = plan.line_bytes
    _, read, written = zip(*outcome.regions, strict=True)
    assert written == (0, 4096, line, 0, 0, line)  # the last is the status
    assert read[1] == outcome.bytes_read == pytest.approx(4096 + line, rel=0.005)
    assert tuple(map(sum, zip(*outcome.regions, strict=True))) == (
        outcome.cycles,
        outcome.bytes_read,
        outcome.bytes_written,
    )


def test_what_was_stored_is_loaded_without_waiting_for_memory(run, plan):
    start, count = 64, plan.cache_bytes // 16
    there, back = Walk(start, 4), Walk(start + 4 * count, 4)
    loops = Loop(count, {"a": there, "out": back}), Loop(count, {"element": back, "out": there})
    few, many = (run(*loops, rounds=rounds) for rounds in (3, 13))
    assert many.bytes_read == few.bytes_read


@pytest.mark.parametrize("name", ["element", "a"])
def test_a_hit_takes_the_stated_latency(run, plan, name):
    extra = 0 if name == "element" else 1 + plan.ram_registers
    load = Loop(1, {name: Walk(64, 0)})
    regions = run(Loop(10), load, load, Loop(1)).regions
    assert regions[2].cycles - regions[3].cycles == plan.hit_latency + extra
    assert regions[1].cycles - regions[2].cycles <= plan.dram.latency + 8


def test_an_empty_program_takes_little_more_than_one_write(run, plan):
    assert run(size=256).cycles < plan.dram.latency + 35
