"""A read-only cache in front of a block's load ports."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import Buffer, ResultQueue, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import Register, moves, through
from tailrace.hw.fabric.tags import look_up
from tailrace.hw.programs.merger.plan import MergerPlan

LATENCY = 3
"""Cycles from `serves` to that step on `o`."""


class ReadCache(wiring.Component):
    """Gives each step with its word of `entries`, in order and one a cycle, however many misses are pending.

    An entry has a field from each of the load ports `array_0` and so on, whose elements take `strides` bits.
    It is direct-mapped, and empty after `clear`. As in the device's cache, tags are checked at the front of a
    queue, and lines are filled and read behind it. Filling takes a cycle for each word. A step that is void
    fetches nothing, and gets junk.

    `o` cannot stall: a step is only served while the user has `room`, and `serves` reserves that.
    """

    def __init__(
        self,
        plan: MergerPlan,
        step: data.StructLayout,
        entry: data.StructLayout,
        strides: Sequence[int],
        lines: int,
    ) -> None:
        self._plan, self._entry, self._strides, self._lines = plan, entry, strides, lines
        self._word_bits = exact_log2(plan.line // plan.word)
        answer = data.StructLayout({"step": step, "entries": data.ArrayLayout(entry, plan.word)})
        super().__init__(
            {
                "clear": In(1),
                "i": In(stream.Signature(step)),
                "room": In(1, init=1),
                "serves": Out(1),
                "o": Out(stream.Signature(answer, always_ready=True)),
                **{f"array_{k}": Out(plan.load(stride)) for k, stride in enumerate(strides)},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, slot_bits = Module(), exact_log2(self._lines)
        loads = [getattr(self, f"array_{k}") for k in range(len(self._strides))]
        access = data.StructLayout({"step": self.i.payload.shape(), "is_miss": 1})
        m.submodules.queue = queue = ResultQueue(access, depth=2 * self._plan.depth)

        step = registered(m, self.i.payload, name="step")
        is_valid = delay_bit(m, moves(self.i), 1, name="is_valid", reset=True)
        line = step.index[self._word_bits :]
        is_hit = look_up(m, line, line[:slot_bits], is_valid & ~step.is_void, registers=1, clear=self.clear)
        checked = registered(m, step, 3, name="checked")
        m.d.comb += [
            self.i.ready.eq(queue.room),
            queue.reserve.eq(moves(self.i)),
            queue.i.valid.eq(delay_bit(m, is_valid, 3, name="is_checked", reset=True)),
            queue.i.payload.step.eq(checked),
            queue.i.payload.is_miss.eq(~delay(m, is_hit, 1, name="is_hit") & ~checked.is_void),
        ]
        self._fetch(m, queue.i, [load.request for load in loads])
        self._serve(m, through(m, queue.o, head=Register(access)), [load.response for load in loads])
        return m

    def _fetch(self, m: Module, accesses: Any, requests: Sequence[Any]) -> None:
        """Requests every word of each line that was missed."""
        line = accesses.payload.step.index[self._word_bits :]
        m.submodules.misses = misses = ResultQueue(len(line), depth=2 * self._plan.depth + 1)
        m.d.comb += [misses.i.valid.eq(accesses.valid & accesses.payload.is_miss), misses.i.payload.eq(line)]
        missed, word = through(m, misses.o, missed=Buffer(len(line))), Signal(self._word_bits)
        asks = missed.valid & Cat(request.ready for request in requests).all()
        m.d.sync += word.eq(word + asks)
        m.d.comb += missed.ready.eq(asks & word.all())
        for request in requests:
            m.d.comb += [request.valid.eq(asks), request.payload.eq(Cat(word, missed.payload))]

    def _serve(self, m: Module, head: Any, responses: Sequence[Any]) -> None:
        """Fills the line of a miss, and then reads the step's word."""
        step, filled = head.payload.step, Signal(self._word_bits + 1)
        address = step.index[: self._word_bits + exact_log2(self._lines)]
        is_filling = head.payload.is_miss & ~filled[-1]
        fills = head.valid & is_filling & Cat(response.valid for response in responses).all()
        m.d.sync += filled.eq(filled + fills)
        with m.If(self.serves):
            m.d.sync += filled.eq(0)

        fields = list(zip(self._entry.members.values(), responses, self._strides, strict=True))
        fetched = Cat(
            response.payload[place * stride :][:bits]
            for place in range(self._plan.word)
            for bits, response, stride in fields
        )
        words = memory(
            m,
            "words",
            1 << len(address),
            en=delay_bit(m, fills, 1, name="fills", reset=True),
            address=delay(m, Cat(filled[:-1], address[self._word_bits :]), 1, name="written"),
            word=delay(m, fetched, 1, name="fetched"),
        )
        m.d.comb += [
            *(response.ready.eq(fills) for response in responses),
            head.ready.eq(self.room & ~is_filling),
            self.serves.eq(moves(head)),
            words.addr.eq(delay(m, address, 1, name="read")),
            self.o.valid.eq(delay_bit(m, self.serves, LATENCY, name="is_served", reset=True)),
            self.o.payload.step.eq(registered(m, step, LATENCY, name="served")),
            self.o.payload.entries.as_value().eq(delay(m, words.data, 1, name="entries")),
        ]
