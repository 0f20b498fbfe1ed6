"""One latency everywhere: bare, as a component, and behind AXI ports."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator

import tailrace as tr
from tailrace.cores.graph.staging import Staging
from tailrace.export import build
from testbench.tailrace.netlist.harness import lint, under_icarus

FORMAT = tr.Float(4, 3)
THREE, NINE = (int(FORMAT.encode(value)) for value in (3, 9))


@pytest.fixture(params=[(10, None), (300, None), (300, 9), (300, 70)], ids=str)
def pipe(request):
    mhz, latency = request.param
    pipe = tr.compile(lambda x: np.square(x), format=FORMAT, mhz=mhz, latency=latency)
    assert pipe.latency == (latency or (1 if mhz == 10 else pipe.latency))
    return pipe


def test_bare(pipe, tmp_path):
    verilog = build(pipe, bare=True).verilog
    rows = under_icarus(verilog, [{"x": THREE}] + [{"x": 0}] * (pipe.latency + 3), tmp_path)
    assert [cycle for cycle, row in enumerate(rows) if row["result"] == NINE] == [pipe.latency]


def test_axi(pipe, tmp_path):
    verilog = build(pipe).verilog
    idle = {"aresetn": 1, "s_axis_tdata": 0, "s_axis_tvalid": 0, "s_axis_tlast": 0, "m_axis_tready": 1}
    inputs = [idle | {"s_axis_tdata": THREE, "s_axis_tvalid": 1}] + [idle] * (pipe.latency + 3)
    rows = under_icarus(verilog, inputs, tmp_path, clock="aclk")
    assert rows[0]["s_axis_tready"]
    shown = [(cycle, row["m_axis_tdata"]) for cycle, row in enumerate(rows) if row["m_axis_tvalid"]]
    assert shown == [(pipe.latency, NINE)]
    lint(verilog, tmp_path)


def test_component(pipe):
    component, shown = pipe.component(), []

    async def bench(ctx):
        ctx.set(component.o.ready, 1)
        ctx.set(component.i.payload.x, THREE)
        for cycle in range(pipe.latency + 4):
            ctx.set(component.i.valid, cycle == 0)
            assert ctx.get(component.i.ready)
            if ctx.get(component.o.valid):
                shown.append((cycle, ctx.get(component.o.payload.result)))
            await ctx.tick()

    simulator = Simulator(component)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert shown == [(pipe.latency, NINE)]


@pytest.mark.parametrize(("part", "has_spare_time"), [("xc7a100t", True), ("ecp5-85k", False)])
def test_spare_time_costs_stages_unless_the_timing_is_tight(part, has_spare_time):
    staging = tr.compile(np.add, part=part, mhz=150).staging
    tight = Staging(staging.netlist.circuit, replace(staging.timing, is_tight=True))
    usual = Staging(staging.netlist.circuit, staging.timing)
    assert (usual.latency > tight.latency) == has_spare_time
