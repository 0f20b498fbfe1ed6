"""The top module: a core behind AXI4-Stream and AXI4-Lite. Also AXI4's names for banks and links."""

from collections.abc import Iterator
from typing import Any

from amaranth.hdl import ClockDomain, Const, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.address_map import AddressMap
from tailrace.hw.fabric.axi_lite import Registers, axi_lite
from tailrace.hw.fabric.core import layout_of
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.fabric.packing import from_tdata, to_tdata, word_bytes

INCREMENTING = 0b01

# A port of the top module, its direction, and the core's side of it.
_Wire = tuple[str, wiring.Flow, Value]


class AxiTop(wiring.Component):
    """The top module: a core's streams and settings as AXI ports, with no added latency.

    It has `aclk`, `aresetn`, `s_axis_*` and `m_axis_*`.

    `s_axil_*` exists only if the core has parameters, tables or flags. The reset is synchronous and takes one
    cycle; `s_axis_tready` and every valid output are low for as long as it lasts.
    """

    def __init__(self, core: wiring.Component) -> None:
        self.core = core
        self.address_map = AddressMap.of(core.signature, getattr(core, "interlock", None))
        members = {"aclk": In(1), "aresetn": In(1)}
        for prefix, flow, port in ("s_axis", In, core.i), ("m_axis", Out, core.o):
            members |= {
                f"{prefix}_tdata": flow(8 * word_bytes(layout_of(port))),
                f"{prefix}_tvalid": flow(1),
                f"{prefix}_tready": flow.flip()(1),
                f"{prefix}_tlast": flow(1),
            }
        if self.address_map:
            bus = axi_lite(self.address_map.address_bits)
            members |= {f"s_axil_{name}": member.flip() for name, member in bus.members.items()}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        m.submodules.core = core = self.core
        hold = self._add_registers(m) if self.address_map else Const(0)
        m.d.comb += [
            sync.clk.eq(self.aclk),
            sync.rst.eq(~self.aresetn),
            core.i.payload.data.eq(from_tdata(layout_of(core.i), self.s_axis_tdata)),
            core.i.payload.last.eq(self.s_axis_tlast),
            core.i.valid.eq(self.s_axis_tvalid & ~hold),
            self.s_axis_tready.eq(core.i.ready & ~hold & self.aresetn),
            self.m_axis_tdata.eq(to_tdata(core.o.payload.data)),
            self.m_axis_tlast.eq(core.o.payload.last),
            self.m_axis_tvalid.eq(core.o.valid & self.aresetn),
            core.o.ready.eq(self.m_axis_tready),
        ]
        return m

    def _add_registers(self, m: Module) -> Value:
        """Adds the AXI4-Lite registers. Returns the signal that stalls the input while they change."""
        interlock = getattr(self.core, "interlock", None)
        m.submodules.registers = registers = Registers(self.core.signature, interlock)
        m.d.comb += registers.accepted.eq(getattr(self.core, "active", self.core.i.valid & self.core.i.ready))
        for name, member in registers.bus.signature.members.items():
            self._join(m, f"s_axil_{name}", member.flow, getattr(registers.bus, name))
        if self.address_map.parameters:
            m.d.comb += self.core.parameters.eq(registers.parameters)
        if self.address_map.flags:
            m.d.comb += [registers.flags.eq(self.core.flags), self.core.clear_flags.eq(registers.clear_flags)]
        if self.address_map.tables:
            wiring.connect(m, registers.tables, self.core.tables)
        hold: Value = registers.hold
        return hold

    def _join(self, m: Module, name: str, flow: wiring.Flow, inner: Value) -> None:
        outer = getattr(self, name)
        if flow is In:
            m.d.comb += inner.eq(outer)
        else:
            m.d.comb += outer.eq(inner & self.aresetn if name.endswith("valid") else inner)


def manager_wires(prefix: str, bank: Any) -> Iterator[_Wire]:
    """The ports of a complete AXI4 manager. All bursts have the ID 0, so that they stay in order."""
    yield from bank_wires(prefix, bank)
    for channel in "aw", "ar":
        yield f"{prefix}{channel}id", Out, Const(0, 1)
        yield f"{prefix}{channel}size", Out, Const(exact_log2(len(bank.write.w.payload.strb)), 3)
        yield f"{prefix}{channel}burst", Out, Const(INCREMENTING, 2)
    for channel in "b", "r":
        yield f"{prefix}{channel}id", In, Signal(name="ignored")


def bank_wires(prefix: str, bank: Any) -> Iterator[_Wire]:
    """AXI4's names for the signals of a `Dram.bank`, with their directions as the manager has them."""
    for bus, outward in (bank.write, ("aw", "w")), (bank.read, ("ar",)):
        for channel in bus.signature.members:
            yield from _stream_wires(
                prefix + channel, Out if channel in outward else In, getattr(bus, channel)
            )


def link_wires(links: Any, plan: LinkPlan) -> Iterator[_Wire]:
    """The top module's ports for the cables and the status in `links`, which has the plan's signature."""
    for port in plan.ports:
        cable = getattr(links, f"cable_{port}")
        yield from _stream_wires(f"m_axis_{port}_t", Out, cable.tx)
        yield from _stream_wires(f"s_axis_{port}_t", In, cable.rx)
    yield "link_status", Out, links.status.as_value()


def _stream_wires(prefix: str, flow: wiring.Flow, port: stream.Interface) -> Iterator[_Wire]:
    for field, _ in port.payload.shape():
        yield prefix + field, flow, port.payload[field]
    yield prefix + "valid", flow, port.valid
    if not port.signature.always_ready:
        yield prefix + "ready", flow.flip(), port.ready
