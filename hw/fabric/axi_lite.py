"""A core's parameters and tables behind a 32-bit AXI4-Lite port."""

import math
from itertools import groupby

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from tailrace.hw.fabric.address_map import BUS_BITS, BUS_BYTES, AddressMap, Region
from tailrace.hw.fabric.core import Interlock
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import elements

OKAY, SLVERR = 0b00, 0b10
LINGER = 32
BYTE_ADDRESS_BITS = exact_log2(BUS_BYTES)


def axi_lite(address_bits: int) -> wiring.Signature:
    """The five AXI4-Lite channels, with their directions as the manager sees them."""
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


class _Word:
    """Up to 32 bits of a shadow register, and a flag for each byte written since the core's last update."""

    def __init__(self, bits: Value) -> None:
        self.bits, self.written = bits, Signal(math.ceil(len(bits) / 8), name="written")


class Registers(wiring.Component):
    """AXI4-Lite registers that drive a core's `parameters` and `tables`, laid out by its `AddressMap`.

    Address and data may come in either order, and a write takes two cycles. An unmapped address, or a read
    from a table, gets SLVERR and changes nothing.

    Writes to a parameter gather in a shadow register, which is what a read gives. Once each of its bytes has
    been written, in any order, all of it goes to the core in one cycle: that is when the response is taken.

    With an `interlock`, drive `accepted` in each cycle in which the core takes an input, and offer it none
    while `hold` is high. A parameter, and the next write, then wait until the pipeline has drained.
    For parameters that go together, `hold` lasts `LINGER` cycles longer, in which the next write may come.
    """

    def __init__(self, core: wiring.Signature, interlock: Interlock | None = None) -> None:
        self.map, self._interlock = AddressMap.of(core, interlock), interlock
        names = ("parameters", "tables", "flags", "clear_flags")
        driven = {name: core.members[name].flip() for name in names if name in core.members}
        super().__init__(
            {"bus": In(axi_lite(self.map.address_bits)), "accepted": In(1), "hold": Out(1), **driven}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words: list[_Word] = []
        drained, complete = self._drained(m), []
        defers = Const(0) if self.map.defer is None else Signal(name="defers")
        if self.map.parameters:
            shadow = Signal.like(self.parameters, name="shadow")
            for name, scalars in groupby(elements(shadow), key=lambda element: element[0].name):
                own = [
                    _Word(bits[low : low + BUS_BITS])
                    for *_, bits in scalars
                    for low in range(0, len(bits), BUS_BITS)
                ]
                words += own
                complete.append(self._commit(m, name, shadow, own, drained, defers))
        m.submodules.port = port = Subordinate(self.map.address_bits)
        wiring.connect(m, wiring.flipped(self.bus), port.bus)
        words += [] if self.map.defer is None else [_Word(defers)]
        readable = [*(word.bits for word in words), *self._flags(m, port, len(words))]
        loading = self._write(m, port, words, len(readable), drained, is_pending=Cat(complete).any())
        m.d.comb += [
            port.word.eq(select(port.read.payload, readable)),
            port.refuses_read.eq(~_below(port.read.payload, len(readable))),
        ]
        if self.map.defer is not None:
            left = Signal(range(-1, LINGER), name="lingers", init=-1)
            goes_on = Cat(complete).any() | ~left[-1] & port.has_address
            m.d.sync += left.eq(Mux(goes_on, LINGER - 1, left - ~left[-1]))
            loading.append(~left[-1])
        if self._interlock:
            m.d.comb += self.hold.eq(Cat(*complete, *loading).any())
        return m

    def _flags(self, m: Module, subordinate: "Subordinate", first: int) -> list[Value]:
        """Their words, from that one on."""
        write, count = subordinate.write, len(self.map.flags)
        for at, flag in enumerate(self.map.flags):
            is_addressed = write.valid & (write.payload.address == first + at // BUS_BITS)
            is_set = write.payload.data[flag.bit] & write.payload.strobe[flag.bit // 8]
            m.d.comb += self.clear_flags[flag.name].eq(is_addressed & is_set)
        return [self.flags.as_value()[low : low + BUS_BITS] for low in range(0, count, BUS_BITS)]

    def _drained(self, m: Module) -> Value:
        """A signal that is high while no input is in the core's pipeline."""
        if self._interlock is None:
            return Const(1)
        left = Signal(range(-1, self._interlock.latency), name="in_flight", init=-1)
        m.d.sync += left.eq(Mux(self.accepted, self._interlock.latency - 1, left - ~left[-1]))
        return left[-1]

    def _commit(
        self, m: Module, name: str, shadow: data.View, words: list[_Word], drained: Value, defers: Value
    ) -> Value:
        """Copies a fully written parameter to the core. Returns the flag that says that this is pending."""
        is_complete = Signal(name=f"{name}_complete")
        m.d.comb += is_complete.eq(Cat(word.written for word in words).all() & ~defers)
        with m.If(is_complete & drained):
            m.d.sync += [self.parameters[name].eq(shadow[name]), *(word.written.eq(0) for word in words)]
        return is_complete

    def _write(
        self,
        m: Module,
        subordinate: "Subordinate",
        words: list[_Word],
        count: int,
        drained: Value,
        is_pending: Value,
    ) -> list[Value]:
        """Adds the write logic, for `count` words and then the tables.

        Returns a flag for each interlocked table, high while it is loading.
        """
        writing, write = subordinate.write.valid, subordinate.write.payload
        address, word, strobes = write.address, write.data, write.strobe
        waits = [is_pending] if self._interlock else []

        def store(target: Value, selected: Value, written: Value | None = None) -> None:
            for lane, low in enumerate(range(0, len(target), 8)):
                with m.If(writing & selected & strobes[lane]):
                    m.d.sync += target[low : low + 8].eq(word.word_select(lane, 8))
                    m.d.sync += [] if written is None else written[lane].eq(1)

        mapped, loading = [_below(address, count)], []
        for index, target in enumerate(words):
            store(target.bits, address == index, target.written)

        staged = Signal(max((table.width for table in self.map.tables), default=0), reset_less=True)
        parts: list[list[Value]] = [[] for _ in range(0, len(staged), BUS_BITS)]
        for table in self.map.tables:
            entry, selects = _decode(table, address)
            port = getattr(self.tables, table.name)
            # The address register keeps its value for one cycle after the write, which is when `en` is high.
            m.d.comb += [port.addr.eq(entry), port.data.eq(staged)]
            m.d.sync += port.en.eq(writing & selects[-1] & strobes[(table.width - 1) % BUS_BITS // 8])
            mapped += selects
            if self._interlock and table.name in self._interlock.tables:
                is_addressed = subordinate.has_address & Cat(selects).any()
                loading.append(_loading(m, table, begins=is_addressed, stores=port.en))
                waits.append(is_addressed & ~(loading[-1] & drained))
            for part, selected in zip(parts, selects, strict=False):
                part.append(selected)
        for index, part in enumerate(parts):
            store(staged[index * BUS_BITS : (index + 1) * BUS_BITS], Cat(part).any())

        m.d.comb += [subordinate.waits.eq(Cat(waits).any()), subordinate.refuses_write.eq(~Cat(mapped).any())]
        return loading


class Subordinate(wiring.Component):
    """An AXI4-Lite subordinate that turns each transaction into one cycle of `write` or `read`.

    Their addresses count 32-bit words. In that cycle, drive `word` with the read data, and `refuses_write` or
    `refuses_read` for SLVERR. A write's address is valid from when `has_address` rises until one cycle after
    the write. The write is delayed while `waits` is high.
    """

    def __init__(self, address_bits: int) -> None:
        bits = address_bits - BYTE_ADDRESS_BITS
        write = data.StructLayout({"address": bits, "data": BUS_BITS, "strobe": BUS_BYTES})
        super().__init__(
            {
                "bus": In(axi_lite(address_bits)),
                "write": Out(stream.Signature(write, always_ready=True)),
                "has_address": Out(1),
                "waits": In(1),
                "refuses_write": In(1),
                "read": Out(stream.Signature(bits, always_ready=True)),
                "word": In(BUS_BITS),
                "refuses_read": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, bus, write, read = Module(), self.bus, self.write, self.read
        has_target, (target,) = _hold(m, bus.awvalid, bus.awready, [bus.awaddr], release=write.valid)
        has_word, word = _hold(m, bus.wvalid, bus.wready, [bus.wdata, bus.wstrb], release=write.valid)
        has_source, (source,) = _hold(m, bus.arvalid, bus.arready, [bus.araddr], release=read.valid)
        m.d.comb += [
            self.has_address.eq(has_target),
            write.valid.eq(has_target & has_word & ~bus.bvalid & ~self.waits),
            write.payload.eq(Cat(target[BYTE_ADDRESS_BITS:], *word)),
            read.valid.eq(has_source & ~bus.rvalid),
            read.payload.eq(source[BYTE_ADDRESS_BITS:]),
        ]
        m.d.sync += [
            bus.bvalid.eq(write.valid | bus.bvalid & ~bus.bready),
            bus.rvalid.eq(read.valid | bus.rvalid & ~bus.rready),
        ]
        with m.If(write.valid):
            m.d.sync += bus.bresp.eq(Mux(self.refuses_write, SLVERR, OKAY))
        answer = Signal(BUS_BITS, reset_less=True)
        m.d.comb += bus.rdata.eq(answer)
        with m.If(read.valid):
            m.d.sync += [answer.eq(self.word), bus.rresp.eq(Mux(self.refuses_read, SLVERR, OKAY))]
        return m


def _hold(
    m: Module, valid: Value, ready: Value, payload: list[Signal], *, release: Value
) -> tuple[Value, list[Value]]:
    """A holding register for one AXI channel, full until `release`. Returns its full flag and its payload."""
    held = Signal(name=f"has_{payload[0].name}")
    copies: list[Value] = [
        Signal(len(signal), name=f"held_{signal.name}", reset_less=True) for signal in payload
    ]
    m.d.comb += ready.eq(~held)
    m.d.sync += held.eq((held | valid) & ~release)
    with m.If(~held):
        m.d.sync += Cat(copies).eq(Cat(payload))
    return held, copies


def _loading(m: Module, table: Region, *, begins: Value, stores: Value) -> Value:
    """A flag that is high from the cycle after `begins` until a whole table has been stored."""
    (depth,) = table.shape
    loading, stored = Signal(name=f"{table.name}_loading"), Signal(range(depth), name=f"{table.name}_stored")
    ends = stores & (stored == depth - 1)
    m.d.sync += [loading.eq(begins | loading & ~ends), stored.eq(Mux(ends, 0, stored + stores))]
    return loading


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
