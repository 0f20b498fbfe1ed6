import random
from itertools import accumulate

import pytest
from amaranth.sim import Simulator

from tailrace.cores.errors import InputError
from tailrace.cores.graph.bits import read
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import Datapath, write_layout
from tailrace.cores.graph.schedule import violations
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph, Table, select
from tailrace.cores.parts import PARTS
from testbench.cores.graph.graphs import TIMINGS, RandomGraph, rows_of, simulated

SLOW = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(28, 400)]


@pytest.mark.one_in(3)
@pytest.mark.parametrize("seed", [*range(28), *SLOW])
def test_verilog_equals_python(seed, tmp_path):
    graph, timing = RandomGraph(200 + seed), TIMINGS[seed % len(TIMINGS)]
    staging = Staging(graph.circuit, timing)
    if seed % 3 == 0:
        staging = Staging(graph.circuit, timing, staging.latency + (150 if seed == 0 else 2))
    assert not list(violations(staging.problem, staging.stages))
    assert simulated(staging, rows_of(graph.inputs), tmp_path) == graph.expected


@pytest.mark.parametrize("timing", [TIMINGS[0], TIMINGS[5]])
def test_amaranth_equals_python(timing):
    graph = RandomGraph(3, cases=12)
    datapath, rows = Datapath(Staging(graph.circuit, timing)), rows_of(graph.inputs)
    shown = []

    async def bench(ctx):
        for row in rows + rows[-1:] * datapath.delay:
            ctx.set(datapath.arguments, row)
            shown.append({name: ctx.get(datapath.results[name]) for name in graph.expected})
            await ctx.tick()

    simulator = Simulator(datapath)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert shown[datapath.delay :] == rows_of(graph.expected)


def running_sum(width):
    """The sum of x² since the last `first`, before this term, times 3."""
    graph = Graph()
    x, first = Port.input(graph, "x", 20), Port.input(graph, "first", 1)
    total = graph.state(0, 2**width - 1)
    graph.updates[total] = (select(first.word, 0, total) + x.word * x.word)[:width]
    return Circuit(graph=graph, arguments=(x, first), results=(Port.of("y", width + 2, [total * 3]),))


@pytest.mark.parametrize(
    ("timing", "width"),
    [*((x, 44) for x in TIMINGS[:1] + TIMINGS[2:6]), (Timing(PARTS["ecp5-85k"], 160), 400)],
)
def test_state_is_one_cycle_old(timing, width, tmp_path):
    rng = random.Random(0)
    rows = [{"x": rng.getrandbits(20), "first": int(at % 9 == 0)} for at in range(30)]
    totals = accumulate(rows, lambda total, row: total * (1 - row["first"]) + row["x"] ** 2, initial=0)
    staging = Staging(running_sum(width), timing)
    assert not list(violations(staging.problem, staging.stages))
    assert simulated(staging, rows, tmp_path)["y"][1:] == [3 * total for total in totals][1:-1]


def test_a_loop_that_misses_the_clock_even_in_pieces_is_refused():
    graph = Graph()
    x, total = Port.input(graph, "x", 400), graph.state(0, 2**400 - 1)
    graph.updates[total] = (select(total[399], 0, total) + x.word)[:400]
    circuit = Circuit(graph=graph, arguments=(x,), results=(Port.of("y", 400, [total]),))
    with pytest.raises(InputError, match="ask for fewer MHz"):
        Staging(circuit, Timing(PARTS["ecp5-85k"], 160))


@pytest.mark.parametrize("timing", [TIMINGS[0], TIMINGS[4]])
def test_tables_and_parameters_are_set_at_run_time(timing, tmp_path):
    graph, table = Graph(), Table((5, 6, 7, 8, 9), 30, "gains")
    x, scale = Port.input(graph, "x", 3), Port.input(graph, "scale", 24)
    y = Port.of("y", 80, [read(x.word, table) * (scale.word * scale.word + 1)])
    staging = Staging(Circuit(graph=graph, arguments=(x,), parameters=(scale,), results=(y,)), timing)
    write = write_layout(table).const({"addr": 2, "data": 2**30 - 3, "en": 1}).as_bits()
    idle = [{"x": 0, "scale": 12345678, "writes": 0}] * staging.latency
    reads = [idle[0] | {"x": x} for x in range(8)]
    rows = idle + reads + idle + [idle[0] | {"writes": write}] + reads
    entries = [y // (12345678**2 + 1) for y in simulated(staging, rows, tmp_path)["y"]]
    assert entries[len(idle) :][:8] == [5, 6, 7, 8, 9, 0, 0, 0]
    assert entries[-8:] == [5, 6, 2**30 - 3, 8, 9, 0, 0, 0]


@pytest.mark.parametrize("mhz", [0, -1, float("nan"), float("inf"), "fast", 900])
def test_impossible_clocks(mhz):
    with pytest.raises(InputError, match="MHz"):
        Timing(PARTS["ecp5-85k"], mhz)


@pytest.mark.one_in(5)
@pytest.mark.parametrize("part", PARTS)
def test_the_clock_that_a_refusal_offers_is_possible(part, tmp_path):
    with pytest.raises(InputError, match=r"ask for \d+ MHz or less") as refusal:
        Timing(PARTS[part], 5000)
    timing = Timing(PARTS[part], int(str(refusal.value).split()[-4]))
    graph = RandomGraph(1, size=15)
    assert simulated(Staging(graph.circuit, timing), rows_of(graph.inputs), tmp_path) == graph.expected


@pytest.mark.parametrize("latency", [0, -1, 1, 2.5, "3", 10**9])
def test_impossible_latencies(latency):
    circuit = running_sum(44)
    with pytest.raises(InputError, match=f"this needs {Staging(circuit, TIMINGS[5]).latency} "):
        Staging(circuit, TIMINGS[5], latency)


def test_latency_falls_with_the_clock():
    circuit = RandomGraph(3).circuit
    latencies = [Staging(circuit, Timing(PARTS["ecp5-85k"], mhz)).latency for mhz in (150, 100, 50)]
    assert latencies[0] > latencies[1] > latencies[2]
