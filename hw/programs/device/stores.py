"""The hardware behind an engine's store ports, as clients of the cache. `loads` describes their turns."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.memory import ring
from tailrace.hw.fabric.streams import Register, held, moves, through
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import StorePort
from tailrace.hw.programs.device.shifters import rotate_up, shift_up, shifter_cycles


def store_layout(plan: MemoryPlan) -> data.StructLayout:
    return data.StructLayout(
        {"line": plan.line_address_bits, "data": plan.line_bits, "strobe": plan.line_bytes}
    )


def request_layout(port: StorePort, plan: MemoryPlan) -> data.StructLayout:
    """A request in terms of aligned words: a strobe for each granule of one, and `spills` for the next."""
    size, granules = port.width // 8, port.width // 8 // (port.granule or 1)
    return data.StructLayout(
        {
            "place": plan.offset_bits - exact_log2(size),
            "line": plan.line_address_bits,
            "data": port.width,
            "strobes": granules,
            "spills": granules * port.straddles,
        }
    )


class Store(wiring.Component):
    """Merges requests into one line, and hands it over when another line begins or at a fence.

    `is_empty` says that all requests of earlier cycles have had their turn.
    """

    def __init__(self, port: StorePort, plan: MemoryPlan) -> None:
        self._port, self._plan = port, plan
        super().__init__(
            {
                "port": In(port.signature),
                "fence": In(1),
                "is_empty": Out(1),
                "wants": Out(1),
                "grant": In(1),
                "access": Out(store_layout(plan)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, is_valid, is_shifting = self._aligned(m)
        has_bytes, crosses = Cat(request.strobes, request.spills).any(), _crosses(request)
        m.submodules.order = order = ResultQueue(
            data.StructLayout({"is_new": 1, "has_bytes": 1, "crosses": 1}), depth=self._port.depth
        )
        latest = held(m, request.line + crosses, is_valid & has_bytes, name="latest")
        head = through(m, order.o, head=Register(order.o.payload.shape()))
        is_open, is_drained = Signal(), ~order.o.valid & ~head.valid & ~is_shifting
        is_fenced = delay_bit(m, self.fence, 1, name="is_fenced", reset=True)
        closes = head.valid & head.payload.is_new & is_open
        # A request that crosses into the next line takes a turn for its first, once any other is closed.
        is_crossing = head.valid & head.payload.crosses
        m.d.comb += [
            order.i.valid.eq(is_valid),
            order.i.payload.is_new.eq(has_bytes & (request.line != latest)),
            order.i.payload.has_bytes.eq(has_bytes),
            order.i.payload.crosses.eq(crosses),
            self.wants.eq(closes | is_crossing | is_fenced & is_drained & is_open),
            head.ready.eq(Mux(is_crossing, self.grant & ~closes, self.grant | ~closes)),
            self.is_empty.eq(is_drained & ~is_open),
        ]
        m.d.sync += [
            is_open.eq(moves(head) & head.payload.has_bytes | is_open & ~self.grant),
            self.port.retired.eq(moves(head)),
        ]
        oldest = ring(
            m, "requests", self._port.depth, push=is_valid, word=request.as_value(), pop=moves(head)
        )
        self._merge(m, registered(m, request.shape()(oldest), self._plan.ram_registers, name="entry"), head)
        return m

    def _aligned(self, m: Module) -> tuple[Any, Value, Value]:
        """Each request in `request_layout`, whether it is there, and whether any is on its way."""
        port, request = self._port, self.port.request
        given, aligned = request.payload, Signal(request_layout(port, self._plan))
        low, granule = exact_log2(port.width // 8), port.granule or 1
        strobes, distance = Cat(given.strobe[::granule]), given.address[exact_log2(granule) : low]
        if not port.straddles:
            m.d.comb += aligned.eq(Cat(given.address[low:], given.data, strobes))
            return aligned, request.valid, Const(0)
        valid = Signal(shifter_cycles(len(distance)))
        m.d.sync += valid.eq(Cat(request.valid, valid))
        address = delay(m, given.address[low:], len(valid), name="address")
        word = rotate_up(m, given.data, distance, 8 * granule)
        m.d.comb += aligned.eq(Cat(address, word, shift_up(m, strobes, distance)))
        return aligned, valid[-1], valid.any()

    def _merge(self, m: Module, entry: Any, head: Any) -> None:
        """A line is shown in the very cycle at whose end the next line's first request replaces it."""
        plan, granule, count = self._plan, self._port.granule or 1, len(entry.strobes)
        merges, crosses, is_shown = (
            delay_bit(m, bit, plan.grant_latency, name=name, reset=True)
            for name, bit in (
                ("merges", moves(head) & head.payload.has_bytes),
                ("crosses", moves(head) & head.payload.crosses),
                ("is_shown", self.grant),
            )
        )

        def at(place: int, strobes: Value, when: Value) -> Value:
            return Mux(when & (entry.place == place % places), strobes, Const(0, count))

        # `placed` joins the line that stays open, and `ending` the one that a crossing request hands over.
        places, ending = 1 << len(entry.place), Signal(count)
        strobes, placed = Signal(places * count), Signal(places * count)
        words = (
            at(k, entry.strobes, merges & ~crosses) | at(k - 1, entry.spills, merges) for k in range(places)
        )
        m.d.comb += [placed.eq(Cat(words)), ending.eq(Mux(crosses, entry.strobes, 0))]
        m.d.sync += strobes.eq(Mux(is_shown, 0, strobes) | placed)
        parts = [entry.data.word_select(k, 8 * granule) for k in range(count)]
        merged = [held(m, parts[k % count], on, name=f"part_{k}") for k, on in enumerate(placed)]
        line, shown = held(m, entry.line + crosses, merges, name="line"), strobes
        if self._port.straddles:
            merged[-count:] = map(Mux, ending, parts, merged[-count:])
            line, shown = Mux(crosses, entry.line, line), strobes | ending.shift_left(len(strobes) - count)
        m.d.comb += [
            self.access.line.eq(line),
            self.access.data.eq(Cat(merged)),
            self.access.strobe.eq(Cat(bit.replicate(granule) for bit in shown)),
        ]


def _crosses(request: Any) -> Value:
    """Whether it has bytes in the line after its own."""
    return request.place.all() & request.spills.any() if len(request.spills) else Const(0)
