"""Finds each product's place, by merging a chunk of B with the sorted list of the row's blocks so far."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.designs.spgemm import sums
from tailrace.designs.spgemm.protocol import KEY_BITS, OFFSET_BITS, SpgemmPlan
from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.streams import DeepFifo, Register, moves, through

# From a block's last step until the list can give it for the next: the open block, the queue, the head, and
# the comparison.
_ROUND_TRIP = 1 + DeepFifo.LATENCY + 2


def entry_layout(plan: SpgemmPlan) -> data.StructLayout:
    """An entry of B with its a_ik as the `operand`, or the token that `is_end` of the row."""
    flags = dict.fromkeys(("is_end", "is_in_open_block", "last"), 1)
    return data.StructLayout(
        {
            **flags,
            "offset": OFFSET_BITS,
            "key": KEY_BITS,
            "value": plan.format.width,
            "operand": plan.operand_bits,
        }
    )


def return_delay(plan: SpgemmPlan) -> int:
    """Cycles for which a block is held back, so that no sum is read before it has been written."""
    return max(sums.spacing(plan) - _ROUND_TRIP, 0)


def round_trip(plan: SpgemmPlan) -> int:
    """The fewest cycles that a chunk of B takes."""
    return _ROUND_TRIP + return_delay(plan)


class Merger(wiring.Component):
    """The merger: an entry of B a cycle, plus a cycle for each block of the list that it skips.

    The list circulates in a FIFO, once a chunk. A block has a *segment* of the memory of sums, and a mask
    of the columns that it has had. Blocks beyond the plan's number drop off the list's end, and set `is_cut`.
    At a row's end the list leaves by `blocks`, and then `i`'s token by `end`.
    """

    def __init__(self, plan: SpgemmPlan) -> None:
        self._plan, width = plan, plan.format.width
        step = {
            "adds": 1,
            "is_first": 1,
            "offset": OFFSET_BITS,
            "segment": range(plan.segments),
            "a": width,
            "b": width,
        }
        super().__init__(
            {
                "i": In(stream.Signature(entry_layout(plan))),
                "step": Out(data.StructLayout(step)),
                "blocks": Out(stream.Signature(plan.block)),
                "end": Out(stream.Signature(plan.operand_bits)),
                "is_cut": Out(1),
                "is_active": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, entry = Module(), self._plan, self.i.payload
        kept = stream.Signature(plan.block).create(path=("kept",))
        old = through(m, kept, blocks=DeepFifo(plan.block, depth=plan.segments), head=Register(plan.block))

        # Once a chunk's entries are used up, it is `finishing` while the rest of the list goes by.
        has_old, is_finishing = Signal(), Signal()
        is_entry, is_end = (self.i.valid & ~is_finishing & flag for flag in (~entry.is_end, entry.is_end))
        compares = is_entry & ~entry.is_in_open_block & has_old & old.valid
        takes_old = is_finishing & old.valid | compares & (old.payload.key <= entry.key)
        takes_entry = is_entry & (entry.is_in_open_block | ~has_old) | compares & (
            entry.key <= old.payload.key
        )
        remains = has_old & ~((takes_old | moves(self.blocks)) & old.payload.last)
        is_used_up = is_finishing | takes_entry & entry.last
        m.d.comb += [
            self.blocks.valid.eq(is_end & old.valid & has_old),
            self.blocks.payload.eq(old.payload),
            self.end.valid.eq(is_end & ~has_old),
            self.end.payload.eq(entry.operand),
            old.ready.eq(takes_old | moves(self.blocks)),
            self.i.ready.eq(takes_entry | moves(self.end)),
        ]
        m.d.sync += [has_old.eq(remains | is_used_up), is_finishing.eq(is_used_up & remains)]

        flags = {
            "is_old": takes_old,
            "is_new": takes_entry & ~entry.is_in_open_block & ~takes_old,
            "multiplies": takes_entry,
            "ends": is_used_up & ~remains,
            "is_drained": moves(self.blocks),
        }
        decided = {name: delay_bit(m, flag, 1, name=name, reset=True) for name, flag in flags.items()}
        self._follow(
            m, registered(m, entry, name="entry"), registered(m, old.payload, name="old"), kept, **decided
        )
        with m.If(moves(self.end)):
            m.d.sync += self.is_cut.eq(0)
        return m

    def _follow(
        self,
        m: Module,
        entry: Any,
        old: Any,
        kept: Any,
        *,
        is_old: Value,
        is_new: Value,
        multiplies: Value,
        ends: Value,
        is_drained: Value,
    ) -> None:
        """The stage after the comparison: opens that block, and puts the last one back on the list."""
        plan, opens = self._plan, is_old | is_new
        block, is_open, has_ended = Signal(plan.block, reset_less=True), Signal(), Signal()
        # It counts down to -1 as blocks are kept.
        room = Signal(range(-1, plan.blocks), init=plan.blocks - 1)
        is_kept = Mux(opens, ~room[-1], is_open)
        fresh = self._allocate(
            m, takes=is_new & ~room[-1], frees=is_old & room[-1] | is_drained, freed=old.segment
        )

        segment = Mux(is_old, old.segment, Mux(is_new, fresh, block.segment))
        mask = Mux(is_old, old.mask, Mux(is_new, 0, block.mask))
        closes, cycles = is_open & (has_ended | opens), return_delay(plan)
        m.d.comb += [
            kept.valid.eq(delay_bit(m, closes, cycles, name="closes", reset=True)),
            kept.payload.eq(registered(m, block, cycles, name="closed")),
            self.is_active.eq(opens | multiplies),
        ]
        m.d.sync += [
            block.key.eq(Mux(is_old, old.key, Mux(is_new, entry.key, block.key))),
            block.segment.eq(segment),
            block.mask.eq(mask | multiplies << entry.offset),
            block.last.eq(ends | Mux(opens, room == 0, block.last)),
            is_open.eq(Mux(opens, ~room[-1], is_open & ~has_ended)),
            has_ended.eq(ends),
            room.eq(Mux(ends, room.init, room - (opens & ~room[-1]))),
        ]
        with m.If(opens & ~is_kept):
            m.d.sync += self.is_cut.eq(1)
        step = Cat(multiplies & is_kept, ~mask.bit_select(entry.offset, 1), entry.offset, segment)
        m.d.comb += self.step.eq(
            delay(m, Cat(step, entry.operand[: plan.format.width], entry.value), 1, name="step")
        )

    def _allocate(self, m: Module, *, takes: Value, frees: Value, freed: Value) -> Value:
        """A free segment: one that has never been used, or else the one that has been free for longest."""
        segments = self._plan.segments
        m.submodules.free = free = DeepFifo(len(freed), depth=segments)
        unused = Signal(range(-1, segments), init=segments - 1)
        m.d.comb += [free.i.valid.eq(frees), free.i.payload.eq(freed), free.o.ready.eq(takes & unused[-1])]
        m.d.sync += unused.eq(unused - (takes & ~unused[-1]))
        return Mux(unused[-1], free.o.payload, unused[: len(freed)])
