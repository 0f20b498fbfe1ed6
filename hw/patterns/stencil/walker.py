"""Address generators: where each word of the stream lies in the frame."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.delay import taps
from tailrace.hw.patterns.stencil import header
from tailrace.hw.patterns.stencil.engine import WALKER_LATENCY, Engine


class Countdown:
    """A down-counter. It is `done` after `count` ticks, at least one, and `last` before the final tick."""

    def __init__(self, m: Module, name: str, *, load: Value, count: Value, tick: Value) -> None:
        left = Signal(len(count), name=f"{name}_left", reset_less=True)
        self.last, self.done = Signal(name=f"{name}_last"), Signal(name=f"{name}_done", init=1)
        with m.If(load):
            m.d.sync += [left.eq(count), self.last.eq(count == 1), self.done.eq(0)]
        with m.Elif(tick):
            m.d.sync += [left.eq(left - 1), self.last.eq(left == 2), self.done.eq(self.done | self.last)]


class Rows:
    """A counter of the rows of each strip. It may advance every other cycle; its flags are a cycle late."""

    def __init__(self, m: Module, bits: int, frame: data.View, *, restart: Value, advance: Value) -> None:
        self.row, self.origin, self.address = (Signal(bits, name=n) for n in ("row", "origin", "row_address"))
        self.in_last_row, self.in_first_strip, self.in_last_strip = Signal(), Signal(), Signal()
        m.d.sync += [
            self.in_last_row.eq(self.row == frame.last_row[:bits]),
            self.in_first_strip.eq(self.origin == 0),
            self.in_last_strip.eq(self.origin == frame.last_origin[:bits]),
        ]
        following = self.origin + frame.stride
        with m.If(restart):
            m.d.sync += [self.row.eq(0), self.origin.eq(0), self.address.eq(0)]
        with m.Elif(advance & self.in_last_row):
            m.d.sync += [self.row.eq(0), self.origin.eq(following), self.address.eq(following)]
        with m.Elif(advance):
            m.d.sync += [self.row.eq(self.row + 1), self.address.eq(self.address + frame.pitch)]


class Walker(wiring.Component):
    """The address generator: `WALKER_LATENCY` cycles after each `advance`, it classifies the next word.

    `held` has a bit for each lane whose cell is not updated. `to` has the word's destinations, and is zero if
    it is no result. Such a word `lends` its cells to the first result of its row, if that crosses a periodic
    edge.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        super().__init__(
            {
                "header": In(header.LAYOUT),
                "restart": In(1),
                "advance": In(1),
                "slot": Out(range(engine.span)),
                "address": Out(engine.address_bits),
                "held": Out(engine.lanes),
                "to": Out(engine.routed.members["to"]),
                "lends": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine, frame = Module(), self._engine, self.header
        bits, slot_bits = engine.address_bits, engine.span.bit_length()

        def later(value: Value, name: str, cycles: int = 1) -> Value:
            return taps(m, value, cycles, name=name)[-1]

        counted, ends_row = Signal(slot_bits), Signal()
        rows = Rows(m, bits, frame, restart=self.restart, advance=self.advance & ends_row)
        second_last = later((frame.span - 2)[:slot_bits], "second_last")
        with m.If(self.restart):
            m.d.sync += [counted.eq(0), ends_row.eq(0)]
        with m.Elif(self.advance):
            m.d.sync += [counted.eq(Mux(ends_row, 0, counted + 1)), ends_row.eq(counted == second_last)]

        # The first cycle finds the place, the second compares it, and the third combines the answers.
        slot, row = later(counted, "slot"), later(rows.row, "row")
        column = later((rows.origin + counted)[:bits], "column")

        def before(position: Value, limit: str) -> Value:
            return later(position < frame[limit][: len(position)], f"before_{limit}")

        def is_at(position: Value, limit: str) -> Value:
            return later(position == frame[limit][: len(position)], f"at_{limit}")

        def lanes_before(limit: str) -> Value:
            lane = frame[f"{limit}_lane"][: engine.lanes.bit_length()]
            lower = later(Cat(Const(number) < lane for number in range(engine.lanes)), f"{limit}_lanes")
            return Mux(before(column, limit), -1, Mux(is_at(column, limit), lower, 0))[: engine.lanes]

        is_free_row = ~before(row, "free_top") & before(row, "free_bottom")
        held = Mux(is_free_row, lanes_before("free_left") | ~lanes_before("free_right"), -1)
        is_sound = (later(rows.in_first_strip, "first_strip") | ~before(slot, "sound_from")) & (
            later(rows.in_last_strip, "last_strip") | before(slot, "sound_until")
        )
        is_own_row = ~before(row, "top") & before(row, "bottom")
        here = is_sound & is_own_row & ~before(column, "left") & before(column, "right")
        to = Cat(
            here,
            here & before(row, "north_until"),
            here & ~before(row, "south_from"),
            here & ~before(column, "west_from") & before(column, "west_until"),
            here & ~before(column, "east_from"),
        )
        lends = is_own_row & is_at((slot + 1)[:slot_bits], "sound_from")
        m.d.comb += [
            self.slot.eq(later(slot, "late_slot", WALKER_LATENCY - 1)),
            self.address.eq(later((rows.address + counted)[:bits], "address", WALKER_LATENCY)),
            self.held.eq(later(held[: engine.lanes], "held")),
            self.to.eq(later(to, "to")),
            self.lends.eq(later(lends, "lends") if engine.periodic[1] else 0),
        ]
        return m
