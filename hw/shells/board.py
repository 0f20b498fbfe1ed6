"""The logic between a board's link and a design's AXI ports."""

import math
from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Cat, ClockDomain, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.axi import bank_wires
from tailrace.hw.fabric.delay import delay
from tailrace.hw.shells.bridge import Bridge
from tailrace.hw.shells.commands import REGISTER_BYTES, SPACE_SHIFT, Space
from tailrace.hw.shells.datagrams import UDP, Datagrams
from tailrace.hw.shells.interpreter import Interpreter
from tailrace.hw.shells.shared_memory import Arbiter, AxiAdapter, BlockRam, BoardMemory
from tailrace.hw.shells.uart import Uart

CONTROLLER_BITS = 5
"""The width of a register number of the DRAM controller."""
_LOCAL_LATENCY = 3  # cycles that a register of the board's own takes
_RESET_CYCLES = 4


class BoardShell(wiring.Component):
    """Has the opposite of each of the `design`'s ports, and its clock `aclk`. `rst` forgets the session.

    A bit on the serial line takes `cycles_a_bit`. With `has_network` it has the ports `udp_*` too, and it
    answers on the link that spoke last. Where the `memory` is DRAM, `dram_*` are the wires of its port, and
    `csr_*` reach the controller's registers, which give their values a cycle after their numbers.
    """

    def __init__(
        self,
        design: Mapping[str, wiring.Member],
        memory: BoardMemory | None,
        *,
        fingerprint: int,
        description: bytes,
        cycles_a_bit: int,
        has_network: bool,
    ) -> None:
        self._design, self._memory, self._has_network = design, memory, has_network
        self._fingerprint, self._description, self._cycles_a_bit = fingerprint, description, cycles_a_bit
        members = {name: member.flip() for name, member in design.items()}
        members |= {"aclk": In(1), "rst": In(1), "rx": In(1), "tx": Out(1)}
        if has_network:
            members |= {f"udp_{name}": member for name, member in UDP.members.items()}
        if memory and memory.is_dram:
            members |= {f"dram_{name}": Out(field.width) for name, field in memory.request}
            members |= {"dram_valid": Out(1), "dram_ready": In(1)}
            members |= {"dram_word": In(8 * memory.word_bytes), "dram_word_valid": In(1)}
            members |= {"csr_number": Out(CONTROLLER_BITS), "csr_writes": Out(1)}
            members |= {"csr_written": Out(32), "csr_read": In(32)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m, memory = Module(), self._memory
        m.domains.sync, m.domains.session = sync, session = ClockDomain("sync"), ClockDomain("session")
        m.submodules.bridge = bridge = Bridge(self._fingerprint)
        sizes = (self._bytes_of("s_axis_tdata"), self._bytes_of("m_axis_tdata"))
        m.submodules.interpreter = interpreter = DomainRenamer("session")(Interpreter(*sizes, memory))
        self._add_links(m, bridge)
        self._join_streams(m, interpreter)
        arbiter, is_exceeded = self._add_memory(m, memory, interpreter) if memory else (None, Signal())
        is_refused = self._add_registers(m, interpreter.registers, arbiter)

        # A session's reset lasts until the memory has answered all reads of the session before.
        resets = Signal(_RESET_CYCLES, init=-1)
        is_draining = resets[0] & ~arbiter.is_idle if arbiter else 0
        m.d.sync += resets.eq(Mux(bridge.resets | is_draining, -1, resets[1:]))
        m.d.comb += [
            sync.clk.eq(self.aclk),
            sync.rst.eq(self.rst),
            session.clk.eq(self.aclk),
            session.rst.eq(resets[0]),
            self.aresetn.eq(~resets[0]),
        ]
        for source, sink in (bridge.o, interpreter.i), (interpreter.o, bridge.i):
            m.d.comb += [
                sink.valid.eq(source.valid & self.aresetn),
                sink.payload.eq(source.payload),
                source.ready.eq(sink.ready & self.aresetn),
            ]
        m.d.comb += bridge.faults.eq(Mux(self.aresetn, Cat(is_refused, is_exceeded), 0))
        return m

    def _bytes_of(self, port: str) -> int:
        """A design without that stream gets a byte, which goes nowhere."""
        return len(getattr(self, port)) // 8 if port in self._design else 1

    def _add_links(self, m: Module, bridge: Bridge) -> None:
        m.submodules.uart = uart = Uart(self._cycles_a_bit)
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        if not self._has_network:
            wiring.connect(m, uart.o, bridge.rx)
            wiring.connect(m, bridge.tx, uart.i)
            return
        m.submodules.datagrams = datagrams = Datagrams()
        for name, member in UDP.members.items():
            outer, inner = getattr(self, f"udp_{name}"), getattr(datagrams.udp, name)
            m.d.comb += outer.eq(inner) if member.flow is Out else inner.eq(outer)
        is_remote = Signal()
        m.d.sync += [
            is_remote.eq(datagrams.o.valid | is_remote & ~uart.o.valid),
            bridge.rx.valid.eq(uart.o.valid | datagrams.o.valid),
            bridge.rx.payload.eq(Mux(datagrams.o.valid, datagrams.o.payload, uart.o.payload)),
        ]
        m.d.comb += bridge.tx.ready.eq(Mux(is_remote, datagrams.i.ready, uart.i.ready))
        for link, is_chosen in (datagrams, is_remote), (uart, ~is_remote):
            m.d.comb += [link.i.valid.eq(bridge.tx.valid & is_chosen), link.i.payload.eq(bridge.tx.payload)]

    def _join_streams(self, m: Module, interpreter: Interpreter) -> None:
        inputs, outputs = interpreter.inputs, interpreter.outputs
        if "s_axis_tdata" in self._design:
            m.d.comb += [
                self.s_axis_tvalid.eq(inputs.valid),
                self.s_axis_tdata.eq(inputs.payload.data),
                self.s_axis_tlast.eq(inputs.payload.last),
                inputs.ready.eq(self.s_axis_tready),
            ]
        if "m_axis_tdata" in self._design:
            m.d.comb += [
                outputs.valid.eq(self.m_axis_tvalid),
                outputs.payload.data.eq(self.m_axis_tdata),
                outputs.payload.last.eq(self.m_axis_tlast),
                self.m_axis_tready.eq(outputs.ready),
            ]

    def _add_memory(self, m: Module, plan: BoardMemory, interpreter: Interpreter) -> tuple[Arbiter, Value]:
        """Also gives whether a master has gone beyond its share."""
        clients, exceeded = [interpreter.memory], []
        for number in range(plan.banks):
            prefix = f"m_axi_{number}_"
            adapter = AxiAdapter(plan, number, len(getattr(self, f"{prefix}araddr")))
            m.submodules[f"adapter{number}"] = DomainRenamer("session")(adapter)
            for name, flow, inner in bank_wires(prefix, adapter.bank):
                m.d.comb += inner.eq(getattr(self, name)) if flow is Out else getattr(self, name).eq(inner)
            clients += [adapter.reads, adapter.writes]
            exceeded.append(adapter.is_exceeded)
        m.submodules.arbiter = arbiter = Arbiter(plan, len(clients))
        for client, port in zip(clients, arbiter.clients, strict=True):
            wiring.connect(m, client, port)
        if plan.is_dram:
            requests, words = arbiter.memory.requests, arbiter.memory.words
            m.d.comb += [
                *(getattr(self, f"dram_{name}").eq(requests.payload[name]) for name, _ in plan.request),
                self.dram_valid.eq(requests.valid),
                requests.ready.eq(self.dram_ready),
                words.valid.eq(self.dram_word_valid),
                words.payload.eq(self.dram_word),
            ]
        else:
            m.submodules.block_ram = block_ram = BlockRam(plan)
            wiring.connect(m, arbiter.memory, block_ram.port)
        return arbiter, Cat(exceeded).any()

    def _add_registers(self, m: Module, port: Any, arbiter: Arbiter | None) -> Value:
        """Serves each `Space`, and gives whether the design has refused an access."""
        space, number = port.address[SPACE_SHIFT:], port.address[2:SPACE_SHIFT]
        age = Signal(_LOCAL_LATENCY + 1)  # a one for each cycle of the access so far
        m.d.sync += age.eq(Mux(port.valid & ~port.done, Cat(1, age), 0))
        begins = port.valid & ~age[0]
        values = {Space.DESCRIPTION: _read_only(m, self._description, number)}
        if arbiter:
            m.d.comb += arbiter.page.eq(number)
            values[Space.DIRTY] = arbiter.is_dirty
        if self._memory and self._memory.is_dram:
            m.d.sync += [
                self.csr_number.eq(number),
                self.csr_written.eq(port.written),
                self.csr_writes.eq(begins & port.is_write & (space == Space.CONTROLLER)),
            ]
            values[Space.CONTROLLER] = self.csr_read
        m.d.sync += port.done.eq(age[-1] & ~port.done)
        for each, value in values.items():
            with m.If(space == each):
                m.d.sync += port.read.eq(value)
        if "s_axil_awaddr" not in self._design:
            return port.done & (space == Space.DESIGN)
        return self._reach_design(m, port, begins, space == Space.DESIGN)

    def _reach_design(self, m: Module, port: Any, begins: Value, is_chosen: Value) -> Value:
        """Makes the access on its AXI4-Lite port, and gives whether the response is an error."""
        m.d.comb += [
            self.s_axil_awaddr.eq(port.address),
            self.s_axil_araddr.eq(port.address),
            self.s_axil_wdata.eq(port.written),
            self.s_axil_wstrb.eq(-1),
            self.s_axil_bready.eq(1),
            self.s_axil_rready.eq(1),
        ]
        for channel, is_used in ("aw", port.is_write), ("w", port.is_write), ("ar", ~port.is_write):
            valid, ready = (getattr(self, f"s_axil_{channel}{name}") for name in ("valid", "ready"))
            m.d.session += valid.eq(begins & is_chosen & is_used | valid & ~ready)
        is_written, is_read = self.s_axil_bvalid, self.s_axil_rvalid
        with m.If(is_chosen):
            m.d.sync += [port.done.eq(is_written | is_read), port.read.eq(self.s_axil_rdata)]
        return is_written & self.s_axil_bresp[1] | is_read & self.s_axil_rresp[1]


def _read_only(m: Module, text: bytes, number: Value) -> Value:
    """The length of the text and then its words, two cycles after their number."""
    words = [
        int.from_bytes(text[REGISTER_BYTES * k :][:REGISTER_BYTES], "little")
        for k in range(math.ceil(len(text) / REGISTER_BYTES))
    ]
    m.submodules.description = rom = Memory(shape=32, depth=1 + len(words), init=[len(text), *words])
    port = rom.read_port()
    m.d.comb += port.addr.eq(number)
    return delay(m, port.data, 1, name="described")
