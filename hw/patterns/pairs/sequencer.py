"""Steps through a schedule in memory, one address a cycle and with no gap between entries."""

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.mux import select
from tailrace.hw.patterns.pairs.schedule import RUN_FLAGS, Entries

# A stage chooses among as many entries of a word as one LUT can.
_CHOICE_BITS = 2


def choosing_stages(packing: Entries) -> int:
    """The stages that take one entry out of a word."""
    return max(-(-(packing.per_word.bit_length() - 1) // _CHOICE_BITS), 1)


def sequencer_latency(packing: Entries) -> int:
    """Cycles from `start` to the first `step`."""
    return 3 + choosing_stages(packing)


class Sequencer(wiring.Component):
    """Expands the schedule's entries into one `step` a cycle.

    `write` stores a word of `entries` at `address`, and `start` begins with the first. `step` is registered:
    it is a `Run` of one address, or has no flag set, and `kept` is the address of the sums that leave with
    it. A step that `replies` first `waits` for `room` in the output queue, and raises `reserves` a cycle
    before it appears.
    """

    def __init__(self, packing: Entries) -> None:
        self._packing, self._depth = packing, packing.depth
        super().__init__(
            {
                "address": In(range(self._depth // packing.per_word)),
                "entries": In(packing.word.size),
                "write": In(1),
                "start": In(1),
                "room": In(1),
                "waits": Out(1),
                "reserves": Out(1),
                "step": Out(packing.run),
                "kept": Out(packing.address_bits),
                "replies": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, layout = Module(), self._packing.run
        is_running, advances, stops = (Signal(name=name) for name in ("running", "advances", "stops"))
        is_waiting, following = self._fetch(m, advances, stops)
        waiting, run = layout(following), Signal(layout, name="run", reset_less=True)
        # Steps after the next one; -1 in the last.
        left = Signal(range(-1, 1 << len(run.length)), reset_less=True)
        replies = Signal(reset_less=True)
        kept, claimed = (
            Signal.like(self.kept, name=name, reset_less=True) for name in ("sums_at", "claimed")
        )
        steps = is_running & (self.room | ~replies)
        begins = ~is_running | steps & left[-1]

        m.d.comb += [
            advances.eq(~is_waiting | begins),
            stops.eq(begins & is_waiting & waiting.ends),
            self.waits.eq(is_running & replies),
            self.reserves.eq(steps & replies),
        ]
        m.d.sync += [self.step.eq(run), self.kept.eq(kept), self.replies.eq(self.reserves)]
        with m.If(steps):
            m.d.sync += [
                run.start.eq(run.start + 1),
                kept.eq(kept + 1),
                run.opens.eq(0),
                left.eq(left - 1),
            ]
        with m.Else():
            m.d.sync += [self.step[name].eq(0) for name in RUN_FLAGS]
        with m.If(begins):
            m.d.sync += [
                is_running.eq(is_waiting),
                run.eq(waiting),
                left.eq(waiting.length - 1),
                replies.eq(waiting.emits | waiting.ends),
            ]
            with m.If(is_waiting & waiting.opens):
                m.d.sync += [kept.eq(claimed), claimed.eq(waiting.start)]
            with m.Elif(~waiting.claims):
                m.d.sync += kept.eq(waiting.start)
        return m

    def _fetch(self, m: Module, advances: Value, stops: Value) -> tuple[Value, Value]:
        """A pipeline that moves when it `advances`. It gives whether it has an entry, and that entry."""
        per_word, size, stages = (
            self._packing.per_word,
            self._packing.run.size,
            choosing_stages(self._packing),
        )
        m.submodules.schedule = schedule = Memory(
            shape=len(self.entries), depth=self._depth // per_word, init=[], attrs={"no_rw_check": 1}
        )
        write, read = schedule.write_port(), schedule.read_port()
        pointer = Signal(range(self._depth), name="pointer", reset_less=True)
        valid = Signal(2 + stages, name="valid")  # the pointer, the word that is read, and each choice
        place_bits = per_word.bit_length() - 1
        m.d.comb += [
            write.addr.eq(self.address),
            write.data.eq(self.entries),
            write.en.eq(self.write),
            read.addr.eq(pointer[place_bits:]),
            read.en.eq(advances),
        ]
        entries, place = [read.data.word_select(k, size) for k in range(per_word)], pointer[:place_bits]
        with m.If(advances):
            m.d.sync += [pointer.eq(pointer + 1), valid.eq(Cat(valid[0], valid))]
            for stage in range(stages):
                index, ways = Signal(len(place), name=f"place{stage}", reset_less=True), 1 << _CHOICE_BITS
                groups = [entries[k : k + ways] for k in range(0, len(entries), ways)]
                entries = [
                    Signal(size, name=f"entry{stage}_{k}", reset_less=True) for k in range(len(groups))
                ]
                m.d.sync += index.eq(place)
                m.d.sync += [
                    a.eq(select(index[:_CHOICE_BITS], b)) for a, b in zip(entries, groups, strict=True)
                ]
                place = index[_CHOICE_BITS:]
        with m.If(stops):
            m.d.sync += valid.eq(0)
        with m.If(self.start):
            m.d.sync += [valid[0].eq(1), pointer.eq(0)]
        return valid[-1], entries[0]
