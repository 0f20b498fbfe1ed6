from functools import partial
from itertools import groupby

import numpy as np
import pytest
from amaranth.hdl import ClockDomain, Module
from amaranth.sim import Simulator

import tailrace as tr
from tailrace.hw.fabric.axi import AxiTop
from tailrace.hw.fabric.axi_lite import OKAY, SLVERR
from tailrace.hw.fabric.gearbox import Gearbox
from tailrace.sim.replay import Recording
from testbench.hw.fabric.streams import Increment, Lookup

PATIENCE = 60


class Host:
    """Drives an AxiTop's ports by name, with junk on every payload that is not valid."""

    def __init__(self, ctx, top):
        self.ctx, self.top = ctx, top

    def get(self, name):
        return self.ctx.get(getattr(self.top, name))

    def set(self, **values):
        for name, value in values.items():
            self.ctx.set(getattr(self.top, name), value)

    async def tick(self, cycles=1):
        for _ in range(cycles):
            await self.ctx.tick("host")

    async def until(self, name, patience=PATIENCE):
        for _ in range(patience):
            if self.get(name):
                return
            await self.tick()
        raise AssertionError(f"{name} never rose")

    async def give(self, channel, **payload):
        self.set(**{channel + name: value for name, value in {**payload, "valid": 1}.items()})
        await self.until(channel + "ready")
        await self.tick()
        self.set(**{channel + name: -1 for name in payload}, **{channel + "valid": 0})

    async def take(self, channel, *names):
        await self.until(channel + "valid")
        await self.tick(2)
        assert self.get(channel + "valid")
        values = tuple(self.get(channel + name) for name in names)
        self.set(**{channel + "ready": 1})
        await self.tick()
        self.set(**{channel + "ready": 0})
        return values

    async def write(self, address, word, *, strobes=0b1111, data_first=False):
        halves = [("s_axil_aw", {"addr": address}), ("s_axil_w", {"data": word, "strb": strobes})]
        for channel, payload in halves[:: -1 if data_first else 1]:
            await self.tick(2)
            assert not self.get("s_axil_bvalid")
            await self.give(channel, **payload)
        return (await self.take("s_axil_b", "resp"))[0]

    async def read(self, address):
        await self.give("s_axil_ar", addr=address)
        return await self.take("s_axil_r", "resp", "data")

    async def compute(self, word):
        await self.give("s_axis_t", data=word)
        return (await self.take("m_axis_t", "data"))[0]


def run(core, program, *others):
    m = Module()
    m.domains.host = domain = ClockDomain()
    m.submodules.top = top = AxiTop(core)
    m.d.comb += top.aclk.eq(domain.clk)

    async def bench(ctx):
        host = Host(ctx, top)
        await host.tick()
        host.set(aresetn=1)
        await program(host)

    simulator = Simulator(m)
    simulator.add_clock(1e-6, domain="host")
    simulator.add_testbench(bench)
    for other in others:
        simulator.add_testbench(partial(other, top), background=True)
    simulator.run()


def test_a_plain_core_has_only_streams_which_rest_during_reset():
    async def program(host):
        streams = [f"{side}_axis_t{name}" for side in "sm" for name in ("data", "valid", "ready", "last")]
        assert list(host.top.signature.members) == ["aclk", "aresetn", *streams]
        assert await host.compute(0xF123) == 0x124
        await host.give("s_axis_t", data=1)
        await host.until("m_axis_tvalid")
        host.set(aresetn=0)
        for _ in range(2):
            assert not host.get("m_axis_tvalid") and not host.get("s_axis_tready")
            await host.tick()
        host.set(aresetn=1)
        assert await host.compute(7) == 8

    run(Increment(), program)


@pytest.mark.parametrize("data_first", [False, True])
def test_parameters_are_written_by_the_byte_read_back_and_reset(data_first):
    async def program(host):
        async def parameters():
            return [await host.read(address) for address in range(0, 16, 4)]

        at_reset = [(OKAY, 0x34), (OKAY, 0x12), (OKAY, 1), (OKAY, 2)]
        assert await parameters() == at_reset
        assert await host.write(0, 0xAABBCCDD, strobes=0b1010, data_first=data_first) == OKAY
        assert await host.write(12, 0xFFFFFFFF, data_first=data_first) == OKAY
        assert await parameters() == [(OKAY, 0xAA00CC34), (OKAY, 0x12), (OKAY, 1), (OKAY, 0x1FF)]
        assert await host.compute(0) == 0x1200000034 + 1 + 2
        for address, word, strobes in (4, 0x13, 0b0001), (8, 5, 0b0011), (0, 0x550066, 0b0101):
            assert await host.write(address, word, strobes=strobes, data_first=data_first) == OKAY
        assert await host.compute(0) == 0x13AA55CC66 + 5 + 0x1FF
        host.set(aresetn=0)
        await host.tick()
        host.set(aresetn=1)
        assert await parameters() == at_reset

    run(Lookup(), program)


def test_unmapped_addresses_are_errors_and_change_nothing():
    async def program(host):
        gap, fourth_word, sixth_entry, beyond = 16, 128 + 12, 128 + 5 * 16 + 8, 0x800
        for address in gap, fourth_word, sixth_entry, beyond:
            assert await host.write(address, 0xFFFFFFFF) == SLVERR
            assert (await host.read(address))[0] == SLVERR
        assert (await host.read(32))[0] == SLVERR
        assert [await host.compute(x) for x in range(8)] == [0x12_0000_0037] * 8

    run(Lookup(), program)


def test_parameters_and_tables_reach_a_core_behind_a_gearbox():
    async def program(host):
        narrow, wide = [0xFFF, 1, 2, 3, 4], [2**69, 2**64 + 1, 2**32, 5, 2**70 - 1]
        writes = host.top.address_map.writes({"scale": [0, 8]}, {"narrow": narrow, "wide": wide})
        for address, word in writes:
            assert await host.write(address, word) == OKAY
        for x in range(5):
            assert await host.compute(x) == narrow[x] + wide[x] + 0x12_0000_003C

    run(Gearbox(Lookup()), program)


def while_streaming(hardware, x, writes):
    """The runs of equal results, when x is offered in every cycle and the writes are made meanwhile."""
    results, late = [], []

    async def stream(top, ctx):
        for port, value in (top.s_axis_tdata, x), (top.s_axis_tvalid, 1), (top.s_axis_tlast, 1):
            ctx.set(port, value)
        ctx.set(top.m_axis_tready, 1)
        taken = 0
        async for *_, takes, gives, word in ctx.tick("host").sample(
            top.s_axis_tready, top.m_axis_tvalid, top.m_axis_tdata
        ):
            taken += takes
            late[:] = [taken]
            results.extend([word] * gives)

    async def program(host):
        await host.tick(hardware.latency + 3)
        for address, word in writes(host.top.address_map):
            assert await host.write(address, word) == OKAY
        (first,) = late
        await host.tick(2 * hardware.latency + 5)
        assert results[first] == results[-1]

    run(hardware.core(), program, stream)
    return [word for word, _ in groupby(results)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("pattern", [tr.compile, tr.reduce])
def test_each_input_sees_the_old_value_of_a_parameter_or_the_new_one(pattern, order):
    def kernel(x, *, gain=(1.0, 2.0)):
        return (x * gain[0] + gain[1]) * gain[0] - gain[1] * gain[1]

    hardware, format, new = pattern(kernel, format="q8.32"), tr.Fixed(8, 32), [0.99, -0.3]
    one, patterns = int(format.encode(1)), format.encode(new)
    seen = while_streaming(hardware, one, lambda map: map.writes({"gain": patterns})[::order])
    assert seen == [hardware.model(one, raw=True), hardware.model(one, gain=patterns, raw=True)]


def test_an_input_that_reads_a_table_twice_sees_one_function():
    table = tr.tabulate(np.sin, domain=(0, 1), error=0.01, loadable=True, also=[np.cos])
    pipe = tr.compile(lambda x: table(x) + table(1 - x), format="q3.9")
    entries, x = pipe.entries(np.cos), 20
    seen = while_streaming(pipe, x, lambda map: map.writes(tables={"table": entries}))
    assert seen == [pipe.model(x, raw=True), pipe.model(x, table=entries, raw=True)]


def test_a_job_keeps_the_parameters_that_it_began_with():
    engine = tr.all_pairs(lambda a, b, *, k=1: k * b.x, shapes={"x": ()}, capacity=16, format="q6.2")
    given = np.ones(8)
    model, replies = Recording(engine), []
    model.call(given)
    (job,) = model.jobs
    words = [int.from_bytes(word.tobytes(), "little") for word in job.words]

    async def program(host, interrupts):
        host.set(m_axis_tready=0)
        for at, word in enumerate(words):
            await host.give("s_axis_t", data=word, last=int(job.last[at]))
            if interrupts and at == len(words) - 1:
                assert await host.write(0, 12) == OKAY
        replies.append([])
        for _ in range(job.replies):
            await host.until("m_axis_tvalid", 300)
            replies[-1] += await host.take("m_axis_t", "data")

    for interrupts in False, True:
        run(engine.core(), partial(program, interrupts=interrupts))
    assert replies[0] == replies[1]
