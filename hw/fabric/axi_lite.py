"""A core's parameters and tables behind a 32-bit AXI4-Lite port."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from tailrace.hw.fabric.address_map import BUS_BITS, BUS_BYTES, AddressMap, Region
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import elements

OKAY, SLVERR = 0b00, 0b10
BYTE_ADDRESS_BITS = exact_log2(BUS_BYTES)


def axi_lite(address_bits: int) -> wiring.Signature:
    """The five channels, as the manager sees them."""
    channels = {
        "aw": (Out, {"addr": address_bits, "prot": 3}),
        "w": (Out, {"data": BUS_BITS, "strb": BUS_BYTES}),
        "b": (In, {"resp": 2}),
        "ar": (Out, {"addr": address_bits, "prot": 3}),
        "r": (In, {"data": BUS_BITS, "resp": 2}),
    }
    members: dict[str, wiring.Member] = {}
    for channel, (flow, payload) in channels.items():
        members |= {channel + name: flow(width) for name, width in payload.items()}
        members |= {channel + "valid": flow(1), channel + "ready": flow.flip()(1)}
    return wiring.Signature(members)


class Registers(wiring.Component):
    """Drives the `parameters` and `tables` of a core with the given signature, as its `AddressMap` says.

    Address and data may come in either order, and a write takes two cycles. It has reached the core when its
    response is taken. An unmapped address, or a read from a table, gets SLVERR and changes nothing.
    """

    def __init__(self, core: wiring.Signature) -> None:
        self.map = AddressMap.of(core)
        driven = {
            name: core.members[name].flip() for name in ("parameters", "tables") if name in core.members
        }
        super().__init__({"bus": In(axi_lite(self.map.address_bits)), **driven})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words = []
        if self.map.parameters:
            for _, _, bits in elements(self.parameters):
                words += [bits[low : low + BUS_BITS] for low in range(0, len(bits), BUS_BITS)]
        self._write_channels(m, words)
        self._read_channels(m, words)
        return m

    def _write_channels(self, m: Module, words: list[Value]) -> None:
        bus = self.bus
        writing = Signal()
        has_address, (address,) = _hold(m, bus.awvalid, bus.awready, [bus.awaddr], release=writing)
        has_word, (word, strobes) = _hold(m, bus.wvalid, bus.wready, [bus.wdata, bus.wstrb], release=writing)
        address = address[BYTE_ADDRESS_BITS:]
        m.d.comb += writing.eq(has_address & has_word & ~bus.bvalid)

        def store(target: Value, selected: Value) -> None:
            for lane, low in enumerate(range(0, len(target), 8)):
                with m.If(writing & selected & strobes[lane]):
                    m.d.sync += target[low : low + 8].eq(word.word_select(lane, 8))

        mapped = [_below(address, len(words))]
        for index, target in enumerate(words):
            store(target, address == index)

        staged = Signal(max((table.width for table in self.map.tables), default=0), reset_less=True)
        parts: list[list[Value]] = [[] for _ in range(0, len(staged), BUS_BITS)]
        for table in self.map.tables:
            entry, selects = _decode(table, address)
            port = getattr(self.tables, table.name)
            # The address register keeps its value for one cycle after the write, which is when `en` is high.
            m.d.comb += [port.addr.eq(entry), port.data.eq(staged)]
            m.d.sync += port.en.eq(writing & selects[-1] & strobes[(table.width - 1) % BUS_BITS // 8])
            mapped += selects
            for part, selected in zip(parts, selects, strict=False):
                part.append(selected)
        for index, part in enumerate(parts):
            store(staged[index * BUS_BITS : (index + 1) * BUS_BITS], Cat(part).any())

        m.d.sync += bus.bvalid.eq(writing | (bus.bvalid & ~bus.bready))
        with m.If(writing):
            m.d.sync += bus.bresp.eq(Mux(Cat(mapped).any(), OKAY, SLVERR))

    def _read_channels(self, m: Module, words: list[Value]) -> None:
        bus = self.bus
        reading = Signal()
        has_address, (address,) = _hold(m, bus.arvalid, bus.arready, [bus.araddr], release=reading)
        address = address[BYTE_ADDRESS_BITS:]
        word = Signal(BUS_BITS, reset_less=True)
        m.d.comb += [reading.eq(has_address & ~bus.rvalid), bus.rdata.eq(word)]
        m.d.sync += bus.rvalid.eq(reading | (bus.rvalid & ~bus.rready))
        with m.If(reading):
            m.d.sync += [
                word.eq(select(address, words)),
                bus.rresp.eq(Mux(_below(address, len(words)), OKAY, SLVERR)),
            ]


def _hold(
    m: Module, valid: Value, ready: Value, payload: list[Signal], *, release: Value
) -> tuple[Value, list[Value]]:
    """Keeps one transfer of a channel until `release`. Gives whether it has one, and its payload."""
    held = Signal()
    copies: list[Value] = [
        Signal(len(signal), name=f"held_{signal.name}", reset_less=True) for signal in payload
    ]
    m.d.comb += ready.eq(~held)
    m.d.sync += held.eq((held | valid) & ~release)
    with m.If(~held):
        m.d.sync += Cat(copies).eq(Cat(payload))
    return held, copies


def _decode(table: Region, address: Value) -> tuple[Value, list[Value]]:
    """The entry of `table` that a word address means, and a select for each word of an entry."""
    (depth,) = table.shape
    part_bits = exact_log2(table.stride // BUS_BYTES)
    span_bits = part_bits + ceil_log2(depth)
    part, entry, page = address[:part_bits], address[part_bits:span_bits], address[span_bits:]
    inside = _equal(page, table.address // BUS_BYTES >> span_bits) & _below(entry, depth)
    return entry, [inside & _equal(part, index) for index in range(table.words)]


def _equal(value: Value, constant: int) -> Value:
    return value == constant if len(value) else Const(1)


def _below(value: Value, limit: int) -> Value:
    """`value < limit` in plain gates: synthesis would spend a carry chain on the operator."""
    if limit >> len(value):
        return Const(1)
    below: Value = Const(0)
    for index, bit in enumerate(value):
        below = ~bit | below if limit >> index & 1 else ~bit & below
    return below
