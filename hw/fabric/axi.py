"""The top module: a core behind AXI4-Stream and AXI4-Lite ports."""

from amaranth.hdl import ClockDomain, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.address_map import AddressMap
from tailrace.hw.fabric.axi_lite import Registers, axi_lite
from tailrace.hw.fabric.core import layout_of
from tailrace.hw.fabric.packing import from_tdata, to_tdata, word_bytes


class AxiTop(wiring.Component):
    """Gives a core the ports `aclk`, `aresetn`, `s_axis_*` and `m_axis_*`, and adds no latency.

    `s_axil_*` exists only if the core has parameters or tables. The reset is synchronous and takes one cycle;
    `s_axis_tready` and every valid output are low for as long as it lasts.
    """

    def __init__(self, core: wiring.Component) -> None:
        self.core = core
        self.address_map = AddressMap.of(core.signature)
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
        m.d.comb += [
            sync.clk.eq(self.aclk),
            sync.rst.eq(~self.aresetn),
            core.i.payload.data.eq(from_tdata(layout_of(core.i), self.s_axis_tdata)),
            core.i.payload.last.eq(self.s_axis_tlast),
            core.i.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(core.i.ready & self.aresetn),
            self.m_axis_tdata.eq(to_tdata(core.o.payload.data)),
            self.m_axis_tlast.eq(core.o.payload.last),
            self.m_axis_tvalid.eq(core.o.valid & self.aresetn),
            core.o.ready.eq(self.m_axis_tready),
        ]
        if self.address_map:
            self._add_registers(m)
        return m

    def _add_registers(self, m: Module) -> None:
        m.submodules.registers = registers = Registers(self.core.signature)
        for name, member in registers.bus.signature.members.items():
            outer, inner = getattr(self, f"s_axil_{name}"), getattr(registers.bus, name)
            if member.flow is In:
                m.d.comb += inner.eq(outer)
            else:
                m.d.comb += outer.eq(inner & self.aresetn if name.endswith("valid") else inner)
        if self.address_map.parameters:
            m.d.comb += self.core.parameters.eq(registers.parameters)
        if self.address_map.tables:
            wiring.connect(m, registers.tables, self.core.tables)
