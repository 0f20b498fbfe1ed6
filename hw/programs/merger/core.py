"""The merger's top: it distributes batches of rows to the clusters, and finds where each goes in C."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.elastic import Buffer, difference
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import held, moves, through
from tailrace.hw.programs.blocks.interface import ArrayPort
from tailrace.hw.programs.merger.area import crossings
from tailrace.hw.programs.merger.cluster import LAST, LOADED, STORED, Cluster, length_layout, strides
from tailrace.hw.programs.merger.element import SETTINGS, Element
from tailrace.hw.programs.merger.plan import COLUMN_BITS, INDEX_BITS, MergerPlan
from tailrace.hw.programs.merger.remote import Remote

_POINTER = data.StructLayout({"pointer": INDEX_BITS, "last": 1})


class Merger(wiring.Component):
    """C = A B, all three in compressed sparse rows. Its result is the count of C's entries.

    The clusters take batches of consecutive rows in turn. A batch is stored as soon as the lengths of all
    rows before it are known, so C has no gaps, and no bit of it depends on timing.
    """

    def __init__(self, plan: MergerPlan) -> None:
        self._plan, count = plan, len(plan.clusters)
        loaded, stored = (
            {name: plan.word * bits for name, bits in strides(plan, x).items()} for x in (LOADED, STORED)
        )
        super().__init__(
            {
                "start": In(1),
                "done": Out(1),
                "progress": Out(1),
                "results": Out(plan.position_bits),
                "a_indptr": In(stream.Signature(_POINTER)),
                "c_indptr": Out(stream.Signature(INDEX_BITS)),
                **{name: Out(ArrayPort(bits, loads=count)) for name, bits in loaded.items()},
                **{name: Out(ArrayPort(bits, loads=0, stores=count)) for name, bits in stored.items()},
                "columns": In(COLUMN_BITS),
                "keeps_zeros": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        element = Shared(partial(Element, plan), "element")
        kinds = {
            size: Shared(partial(Cluster, plan, element, size), f"cluster{size}") for size in plan.clusters
        }
        clusters = [
            Remote(kinds[size].instance(), stages) if stages else kinds[size].instance()
            for size, stages in zip(plan.clusters, crossings(plan), strict=True)
        ]
        # The first window is half of the least power of two that holds all columns, or the trie's reach.
        final, settings = Signal(COLUMN_BITS, reset_less=True), Signal(SETTINGS, reset_less=True)
        m.d.sync += [
            final.eq(self.columns - 1),
            settings.first_window.eq(Cat(final[k + 1 :].any() for k in range(plan.reach_bits))),
            settings.keeps_zeros.eq(self.keeps_zeros),
        ]
        for k, cluster in enumerate(clusters):
            m.submodules[f"cluster{k}"] = cluster
            m.d.comb += [cluster.start.eq(self.start), cluster.settings.eq(settings)]
            for name in LOADED:
                wiring.connect(m, getattr(cluster, name), wiring.flipped(getattr(self, name).loads[k]))
            for name in STORED:
                wiring.connect(m, getattr(cluster, name), wiring.flipped(getattr(self, name).stores[k]))

        batches = Signal(
            range(4 * plan.rows_in_flight * len(clusters))
        )  # that are begun, and not yet counted
        has_batch = Signal()
        begins, is_exhausted = self._dispatch(m, clusters)
        ends, is_counting = self._count(m, clusters, has_batch)
        m.d.sync += batches.eq(batches + difference(begins, ends))
        m.d.comb += has_batch.eq(batches != 0)
        is_idle = ~has_batch & ~is_counting & Cat(cluster.is_idle for cluster in clusters).all()
        m.d.sync += self.progress.eq(Cat(cluster.is_active for cluster in clusters).any())
        m.d.sync += self.done.eq(is_exhausted & is_idle & ~self.done)
        return m

    def _dispatch(self, m: Module, clusters: Sequence[Any]) -> tuple[Value, Value]:
        """Sends a row a cycle. Gives whether a batch begins, and whether the call has no more rows."""
        plan, pointers = self._plan, through(m, wiring.flipped(self.a_indptr), pointers=Buffer(_POINTER))
        m.submodules.rows = rows = Buffer(plan.span(LAST))
        pointer, row = pointers.payload, rows.i.payload
        has_start, place, is_exhausted = Signal(), Signal(range(plan.batch)), Signal()
        m.d.comb += [
            rows.i.valid.eq(pointers.valid & has_start),
            row.start.eq(held(m, pointer.pointer, moves(pointers), name="row_start")),
            row.end.eq(pointer.pointer),
            row.payload.last.eq(pointer.last | place.all()),
            pointers.ready.eq(rows.i.ready),
        ]
        with m.If(moves(pointers)):
            m.d.sync += [
                has_start.eq(~pointer.last),
                place.eq(Mux(pointer.last, 0, place + has_start)),
                is_exhausted.eq(pointer.last),
            ]
        with m.If(self.done):
            m.d.sync += is_exhausted.eq(0)

        turn = _turn(m, "dispatch_turn", len(clusters), moves(rows.o) & rows.o.payload.payload.last)
        m.d.comb += rows.o.ready.eq(select(turn, [cluster.rows.ready for cluster in clusters]))
        for k, cluster in enumerate(clusters):
            m.d.comb += [
                cluster.rows.valid.eq(rows.o.valid & (turn == k)),
                cluster.rows.payload.eq(rows.o.payload),
            ]
        return moves(rows.i) & (place == 0), is_exhausted

    def _count(self, m: Module, clusters: Sequence[Any], has_batch: Value) -> tuple[Value, Value]:
        """Adds up the rows' lengths, one a cycle, for C's row pointers and each batch's offset.

        Gives whether a batch ends, and whether a pointer has yet to be stored.
        """
        total, is_pending, is_open = Signal(self._plan.position_bits, reset_less=True), Signal(), Signal()
        length, is_free = Signal(length_layout(self._plan)), ~is_pending | self.c_indptr.ready
        takes = Signal()
        ends = takes & length.last
        turn = _turn(m, "count_turn", len(clusters), ends)
        opens = ~is_open & has_batch & select(turn, [cluster.offsets.ready for cluster in clusters])
        m.d.comb += [
            length.eq(select(turn, [cluster.lengths.payload.as_value() for cluster in clusters])),
            takes.eq(is_open & is_free & select(turn, [cluster.lengths.valid for cluster in clusters])),
            self.c_indptr.valid.eq(is_pending),
            self.c_indptr.payload.eq(total),
            self.results.eq(total),
        ]
        for k, cluster in enumerate(clusters):
            m.d.comb += [
                cluster.offsets.valid.eq(~is_open & has_batch & (turn == k)),
                cluster.offsets.payload.eq(total),
                cluster.lengths.ready.eq(is_open & is_free & (turn == k)),
            ]
        m.d.sync += [is_open.eq(opens | is_open & ~ends), is_pending.eq(self.start | takes | ~is_free)]
        with m.If(self.start):
            m.d.sync += total.eq(0)
        with m.Elif(takes):
            m.d.sync += total.eq(total + length.count)
        return ends, is_pending


def _turn(m: Module, name: str, count: int, advances: Value) -> Signal:
    """Goes round that many."""
    turn = Signal(range(count), name=name)
    with m.If(advances):
        m.d.sync += turn.eq(Mux(turn == count - 1, 0, turn + 1))
    return turn
