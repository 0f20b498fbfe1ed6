"""An address generator for spans of an array."""

from amaranth.hdl import Module, Mux, ShapeLike, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.streams import held
from tailrace.hw.programs.merger.plan import MergerPlan


class Walker(wiring.Component):
    """Gives a step for each word of `word` entries that a span touches, one a cycle, also across spans."""

    def __init__(self, plan: MergerPlan, word: int, payload: ShapeLike = 0) -> None:
        self._bits = exact_log2(word)
        super().__init__(
            {
                "i": In(stream.Signature(plan.span(payload))),
                "o": Out(stream.Signature(plan.step(word, payload))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, span, step, bits, takes = Module(), self.i.payload, self.o.payload, self._bits, self.i.ready
        index, first = Signal.like(step.index, reset_less=True), Signal.like(step.first, reset_less=True)
        final = held(m, (span.end - 1)[: len(span.end)], takes, name="final")
        with m.If(takes):
            m.d.sync += [index.eq(span.start[bits:]), first.eq(span.start)]
        with m.Elif(self.o.ready):
            m.d.sync += [index.eq(index + 1), first.eq(0)]
        m.d.comb += [
            takes.eq(~self.o.valid | self.o.ready & step.last),
            self.o.valid.eq(held(m, self.i.valid, takes, name="is_walking", reset=True)),
            step.index.eq(index),
            step.first.eq(first),
            step.final.eq(Mux(step.last, final, -1)),
            step.is_void.eq(held(m, span.start >= span.end, takes, name="is_void")),
            step.last.eq(step.is_void | (index == final[bits:])),
            step.payload.eq(held(m, span.payload, takes, name="payload")),
        ]
        return m
