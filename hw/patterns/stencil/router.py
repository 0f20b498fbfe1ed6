"""The halo exchange: routes results and neighbours' words to every place that needs them."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.elastic import ResultQueue
from tailrace.hw.fabric.mux import select
from tailrace.hw.patterns.stencil import header
from tailrace.hw.patterns.stencil.banks import SLACK
from tailrace.hw.patterns.stencil.engine import AXES, Engine

OUTBOX_DEPTH = 16
VERTICAL = AXES[0]


class Router(wiring.Component):
    """The halo router: one word a cycle to local memory (`here`), and a copy to each neighbour needing it.

    A corner goes west or east first, and the neighbour passes it on. So words from the north and south wait
    only for memory, words from the west and east for those too, and results for all: no cycle of waits can
    form. Words for the other `bank` belong to the next pass, and stay in their link, as do all unless it
    `exchanges`.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        sides = wiring.Signature({side: Out(stream.Signature(engine.packet)) for side in engine.sides})
        super().__init__(
            {
                "header": In(header.LAYOUT),
                "bank": In(1),
                "exchanges": In(1),
                "results": In(stream.Signature(engine.routed)),
                "here": Out(stream.Signature(engine.routed, always_ready=True)),
                "room": In(1),
                "arriving": In(sides),
                "leaving": Out(sides),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        outboxes = {
            side: ResultQueue(engine.packet, depth=OUTBOX_DEPTH, burst=SLACK) for side in engine.sides
        }
        routed, is_result = self._choose(m, {side: outbox.room for side, outbox in outboxes.items()})
        m.d.comb += [self.here.valid.eq(routed.to.here), self.here.payload.eq(routed)]

        previous = Signal(engine.word.size, reset_less=True)
        m.d.sync += previous.eq(Mux(is_result, routed.word.as_value(), previous))
        for side, outbox in outboxes.items():
            m.submodules[f"{side}_outbox"] = outbox
            packet, word = outbox.i.payload, routed.word.as_value()
            if side not in VERTICAL:
                m.d.comb += [packet.north.eq(routed.to.north), packet.south.eq(routed.to.south)]
                if engine.periodic[1]:
                    word = self._borrow(previous, word, self.header[f"{side}_borrow"])
            m.d.comb += [
                outbox.reserve.eq(outbox.i.valid),
                outbox.i.valid.eq(routed.to[side] & self.exchanges),
                packet.word.eq(word),
                packet.address.eq(routed.address + self.header[f"{side}_offset"]),
                packet.bank.eq(self.bank),
            ]
            wiring.connect(m, outbox.o, wiring.flipped(getattr(self.leaving, side)))
        return m

    def _choose(self, m: Module, rooms: dict[str, Value]) -> tuple[data.View, Value]:
        """The arbiter, which gives its choice a cycle later. Halos have priority, since they are few."""
        engine = self._engine
        has_room, can_turn, can_send = Signal(), Signal(), Signal()
        m.d.sync += [
            has_room.eq(self.room),
            can_turn.eq(self.room & Cat(room for side, room in rooms.items() if side in VERTICAL).all()),
            can_send.eq(self.room & Cat(rooms.values()).all()),
        ]
        chosen, is_free = [], Const(1)
        for side in engine.sides:
            port, routed = getattr(self.arriving, side), Signal(engine.routed, name=f"from_{side}")
            may_go = (
                self.exchanges
                & (port.payload.bank == self.bank)
                & (has_room if side in VERTICAL else can_turn)
            )
            m.d.comb += [
                port.ready.eq(is_free & may_go),
                routed.word.eq(port.payload.word),
                routed.address.eq(port.payload.address),
                routed.to.here.eq(1),
                routed.to.north.eq(port.payload.north),
                routed.to.south.eq(port.payload.south),
            ]
            chosen.append((port.valid & may_go, routed.as_value()))
            is_free = is_free & ~(port.valid & may_go)
        m.d.comb += self.results.ready.eq(is_free & can_send)

        value = self.results.payload.as_value()
        for goes, candidate in reversed(chosen):
            value = Mux(goes, candidate, value)
        taken, valid, is_result = Signal(engine.routed, reset_less=True), Signal(), Signal()
        m.d.sync += [
            taken.eq(value),
            is_result.eq(self.results.valid & self.results.ready),
            valid.eq(~is_free | self.results.valid & can_send),
        ]
        routed = Signal(engine.routed, name="routed")
        m.d.comb += [routed.eq(taken), routed.to.eq(Mux(valid, taken.to.as_value(), 0))]
        return routed, is_result

    def _borrow(self, previous: Value, word: Value, count: Value) -> Value:
        """The word that starts `count` cells before this one."""
        engine, both = self._engine, Cat(previous, word)
        starts = range(len(word), 0, -engine.cell.size)
        return select(count[: (engine.lanes - 1).bit_length()], [both[k : k + len(word)] for k in starts])
