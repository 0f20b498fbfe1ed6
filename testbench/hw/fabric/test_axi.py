import pytest
from amaranth.hdl import ClockDomain, Module
from amaranth.sim import Simulator

from tailrace.hw.fabric.axi import AxiTop
from tailrace.hw.fabric.axi_lite import OKAY, SLVERR
from tailrace.hw.fabric.gearbox import Gearbox
from tailrace.hw.fabric.switch import Switch
from testbench.hw.fabric.streams import Increment, Lookup

PATIENCE = 20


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

    async def until(self, name):
        for _ in range(PATIENCE):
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


def run(core, program):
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
        assert await host.compute(0) == 0x12AA00CC34 + 1 + 0x1FF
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


def test_parameters_and_tables_reach_a_core_behind_a_switch_and_a_gearbox():
    async def program(host):
        narrow, wide = [0xFFF, 1, 2, 3, 4], [2**69, 2**64 + 1, 2**32, 5, 2**70 - 1]
        writes = host.top.address_map.writes({"b_scale": [0, 8]}, {"b_narrow": narrow, "b_wide": wide})
        for address, word in writes:
            assert await host.write(address, word) == OKAY
        for x in range(5):
            assert await host.compute(1 | x << 8) == 1 | (narrow[x] + wide[x] + 0x12_0000_003C) << 8

    run(Gearbox(Switch({"a": Increment(), "b": Lookup()})), program)
