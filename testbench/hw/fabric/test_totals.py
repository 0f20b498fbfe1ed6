import random
from collections import deque

import pytest
from amaranth.hdl import Module, Signal
from amaranth.lib.data import ArrayLayout, StructLayout
from amaranth.sim import Simulator

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.totals import Totals
from tailrace.hw.fabric.totals import latency as least_latency
from tailrace.hw.hardware import timing_for


def run(design, bench):
    simulator = Simulator(design)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


def test_a_cascade_of_ultra_rams_takes_longer():
    timing = timing_for("xcvu9p", 300)
    assert least_latency(512, 64, timing) == 4 < least_latency(1 << 16, 64, timing)


@pytest.mark.parametrize("latency", [4, 7])
def test_updates_at_any_distance_see_each_other(latency):
    totals, rng = Totals(StructLayout({"pair": ArrayLayout(6, 2)}), 5, latency), random.Random(0)

    async def bench(ctx):
        kept, due = [[0, 0]] * 5, deque([None] * (latency - 1))
        for _ in range(700):
            valid, clear, address = rng.random() < 0.8, rng.random() < 0.1, rng.randrange(5)
            term = [rng.randrange(64), rng.randrange(64)]
            for port, value in zip(
                ("valid", "clear", "address", "term"), (valid, clear, address, {"pair": term}), strict=True
            ):
                ctx.set(getattr(totals, port), value)
            total = [(a + b) % 64 for a, b in zip(kept[address], term, strict=True)]
            due.append(total if valid else None)
            if valid:
                kept[address] = [0, 0] if clear else total
            await ctx.tick()
            assert due.popleft() in (None, list(ctx.get(totals.total).pair))

    run(totals, bench)


@pytest.mark.parametrize("cycles", [1, 16, 17, 33, 40])
def test_a_delay_is_exact_in_registers_and_in_memory(cycles):
    m, count = Module(), Signal(8)
    m.d.sync += count.eq(count + 1)
    late = delay(m, count, cycles, name="late")

    async def bench(ctx):
        await ctx.tick().repeat(cycles)
        for expected in range(100):
            assert ctx.get(late) == expected
            await ctx.tick()

    run(m, bench)
