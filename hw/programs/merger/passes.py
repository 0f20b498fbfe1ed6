"""An element's control: the passes that it makes over its rows."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.streams import moves
from tailrace.hw.programs.merger.plan import COLUMN_BITS, MergerPlan


class Passes(wiring.Component):
    """Issues each of its `rows` on `o`, on the guess that the trie can hold it in one pass.

    It `has_room` for another row if it is not just getting one, has issued all, and does not hold the most.

    When a pass fails, those already issued behind it are discarded. The row is then made one *window* of
    columns at a time, from the lowest up. A window is an aligned range of a power of two of columns: at first
    that of the `first_window` mask, and half as many after each failure. Each holds the least column that the
    pass before left out, so none is empty.

    Every column of a pass is shown on `column`, and counts only if it `is_inside`. The end of every pass is
    reported on `ends`, with whether it `fails`. Its entries are only kept while `is_discarding` is low, and
    are the last of their row if it `completes`.
    """

    def __init__(self, plan: MergerPlan) -> None:
        self._rows = plan.rows
        super().__init__(
            {
                "first_window": In(COLUMN_BITS),
                "has_room": Out(1),
                "rows": In(stream.Signature(plan.span(), always_ready=True)),
                "o": Out(stream.Signature(plan.span())),
                "column": In(stream.Signature(COLUMN_BITS, always_ready=True)),
                "is_inside": Out(1),
                "ends": In(1),
                "fails": In(1),
                "is_discarding": Out(1),
                "completes": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Counts of rows, modulo twice the most that it holds.
        received, issued, ended, completed = (
            Signal(exact_log2(self._rows) + 1, name=name)
            for name in ("received", "issued", "ended", "completed")
        )
        m.submodules.spans = spans = memory.Memory(
            shape=self.o.payload.shape().size, depth=self._rows, init=[]
        )
        write, read = spans.write_port(), spans.read_port(domain="comb")
        is_retrying, has_rest, is_quiet = Signal(), Signal(), issued == ended
        m.d.comb += [
            self.has_room.eq((received ^ completed != self._rows) & (issued == received) & ~self.rows.valid),
            write.en.eq(self.rows.valid),
            write.addr.eq(received),
            write.data.eq(self.rows.payload),
            read.addr.eq(issued),
            self.o.valid.eq((issued != received) & ~self.is_discarding & (is_quiet | ~is_retrying)),
            self.o.payload.as_value().eq(read.data),
            self.completes.eq(~self.fails & ~self.is_discarding & ~has_rest),
        ]
        m.d.sync += [
            received.eq(received + self.rows.valid),
            issued.eq(issued + moves(self.o)),
            ended.eq(ended + self.ends),
        ]

        # `window` has ones for the bits in which the window's columns differ from `base`.
        window, base, least = Signal(COLUMN_BITS), Signal(COLUMN_BITS), Signal(COLUMN_BITS, reset_less=True)
        column, has_failed = self.column.payload, Signal()
        m.d.comb += self.is_inside.eq(~is_retrying | ((column ^ base) & ~window == 0))
        is_above, above = Signal(), Signal(COLUMN_BITS, reset_less=True)
        m.d.sync += [
            is_above.eq(self.column.valid & is_retrying & (column > base | window)),
            above.eq(column),
        ]
        with m.If(is_above & (~has_rest | (above < least))):
            m.d.sync += [least.eq(above), has_rest.eq(1)]

        with m.If(self.is_discarding & is_quiet):
            m.d.sync += [self.is_discarding.eq(0), is_retrying.eq(1), has_rest.eq(0)]
            m.d.sync += [issued.eq(completed), ended.eq(completed)]
            with m.If(has_failed):
                m.d.sync += window.eq(Mux(is_retrying, window >> 1, self.first_window))
            m.d.sync += base.eq(Mux(is_retrying, Mux(has_failed, base, least), 0))
        with m.Elif(self.ends & self.completes):
            m.d.sync += [completed.eq(completed + 1), is_retrying.eq(0)]
        with m.Elif(self.ends & ~self.is_discarding):
            m.d.sync += [self.is_discarding.eq(1), has_failed.eq(self.fails)]
        return m
