"""A symmetric pair engine as the block behind `tr.all_pairs` in a program.

The records are the program's own, so no host has sorted them or written a script. A state machine loads them,
writes the schedule of all pairs, and stores the sums. A record is a word with a 64-bit integer for each
element of each field, and so are its sums, with several for an element that is wider.
"""

import inspect
import math
from functools import lru_cache
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, multiplexer
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import LIMB_BITS, limb_count, to_limbs
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import fields, to_tdata
from tailrace.hw.fabric.streams import moves, through
from tailrace.hw.patterns.all_pairs import AllPairs
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.pairs.engine import cluster_size, sums_layout
from tailrace.hw.patterns.pairs.jobs import Records, plan_jobs
from tailrace.hw.programs.blocks import ArrayBlock, Block
from tailrace.hw.programs.blocks.interface import Interface
from tailrace.hw.programs.chains.script import Integers
from tailrace.hw.programs.target import Target

_COUNT_BITS, _SPARE_RUNS = 24, 16
_engine = lru_cache(maxsize=8)(AllPairs.for_program)


class DenseBlock(ArrayBlock):
    """It takes the `records`, their `count`, each element of each parameter, and gives the `sums`.

    There are at most `capacity` records. The budget may give it fewer lanes than the pattern has.
    """

    def __init__(self, pattern: AllPairs, lanes: int | None = None, timing: Timing | None = None) -> None:
        lanes, capacity = lanes or pattern.lanes, pattern.sizes.capacity
        # The schedule has two entries for each block of targets.
        runs = 2 * math.ceil(capacity * cluster_size(lanes) / lanes) + _SPARE_RUNS
        self._pattern, self.engine = pattern, _engine(pattern, timing or pattern.timing).resized(lanes, runs)
        component = DensePairs(self.engine)
        self.capacity = capacity - capacity % self.engine.block
        self.record_numbers, self.sum_numbers = component.record_numbers, component.sum_numbers

        def model(records: Integers, count: int, *rest: Any) -> None:
            _follow(self.engine, records, rest[:-1], rest[-1])

        model.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in component.parameters]
        )
        interface = Interface(f"{pattern.name}_pairs", component, component.parameters)
        super().__init__(interface, model, self.engine.area() + component.area, self._cycles)

    def sizes(self, target: Target) -> list[Block]:
        most, timing = self._pattern.lanes, target.catalog.timing
        lanes = sorted({most, *(4**k for k in range(most.bit_length()) if 4**k < most)})
        return [DenseBlock(self._pattern, count, timing) for count in lanes]

    def _cycles(self, records: int, count: int, *rest: Any) -> float:
        engine = self.engine
        blocks = math.ceil(count / engine.block)
        sweeps = engine.span * blocks * (blocks + 3) / 2
        return 2 * blocks * (engine.block + 1) + sweeps + engine.start_latency + engine.reply_latency


class DensePairs(wiring.Component):
    """The component of `DenseBlock`. It pads the records to whole blocks, and drops the padding's sums."""

    def __init__(self, engine: AllPairs) -> None:
        self._engine = engine
        self._fields = [x for x in fields(engine.record) if x.name != engine.present]
        (self._sums,) = fields(sums_layout(engine.own))
        self.record_numbers = 1 << ceil_log2(max(sum(x.count for x in self._fields), 1))
        self.sum_numbers = 1 << ceil_log2(self._sums.count * limb_count(self._sums.width))
        self._scalars = {
            f"parameter_{port.name}_{k}": In(port.width)
            for port in engine.circuit.parameters
            for k in range(port.words.size)
        }
        members = {
            "records": In(stream.Signature(LIMB_BITS * self.record_numbers)),
            "count": In(_COUNT_BITS),
            **self._scalars,
            "sums": Out(stream.Signature(LIMB_BITS * self.sum_numbers)),
        }
        self.parameters = list(members)
        super().__init__(members | {"start": In(1), "done": Out(1), "progress": Out(1)})

    @property
    def area(self) -> Area:
        """Without the engine."""
        engine, sums = self._engine, self._sums.count * self._sums.width
        registers = engine.commands.bodies[Command.SOURCE].size + engine.packing.word.size
        choices = multiplexer(engine.cluster, sums, engine.timing.family) + queue(
            2, sums, engine.timing.family
        )
        return (
            Area(luts=8 * _COUNT_BITS + engine.packing.word.size, ffs=6 * _COUNT_BITS + registers) + choices
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        m.submodules.engine = core = engine.wide_core()
        if self._scalars:
            m.d.comb += core.parameters.as_value().eq(Cat(getattr(self, name) for name in self._scalars))
        # Each phase begins with a SEEK. A command follows a cycle after its body is whole.
        sends = {command: Signal(name=f"sends_{command.name.lower()}") for command in engine.commands.bodies}
        rows, has_loaded = (
            Signal(range(engine.depth + engine.span + 1), name="rows"),
            Signal(name="has_loaded"),
        )
        cluster = self._load(m, sends[Command.SOURCE], rows, has_loaded)
        has_scheduled, entries = self._schedule(m, sends[Command.RUN], rows, has_loaded)
        m.d.sync += [sends[Command.SEEK].eq(self.start | has_loaded), sends[Command.START].eq(has_scheduled)]
        word = core.i.payload.data
        m.d.comb += [
            core.i.valid.eq(Cat(sends.values()).any()),
            word.command.eq(sum(Mux(flag, int(command), 0) for command, flag in sends.items())),
            word.body.as_value().eq(
                Mux(sends[Command.RUN], to_tdata(entries), Mux(sends[Command.SEEK], 0, to_tdata(cluster)))
            ),
            self.progress.eq(~core.i.ready),
        ]
        self._store(m, core.o)
        return m

    def _load(self, m: Module, is_whole: Signal, rows: Signal, ends: Signal) -> Any:
        """Shifts records into a cluster, and counts the `rows`. It `ends` a cycle after the last is whole."""
        engine, is_loading = self._engine, Signal(name="is_loading")
        cluster = Signal(engine.commands.bodies[Command.SOURCE], name="cluster", reset_less=True)
        left = Signal(range(-1, 1 << _COUNT_BITS), name="unloaded", reset_less=True)  # records, less one
        place, row = (
            Signal(range(max(x, 2)), name=k) for k, x in (("place", engine.cluster), ("row", engine.span))
        )
        is_padding, is_last = left[-1], place == engine.cluster - 1
        stops = is_loading & is_padding & (place == 0) & (row == 0)
        shifts = is_loading & ~stops & (self.records.valid | is_padding)
        m.d.comb += self.records.ready.eq(is_loading)
        m.d.sync += [
            is_whole.eq(shifts & is_last),
            ends.eq(stops),
            is_loading.eq(self.start | is_loading & ~stops),
        ]
        numbers = (self.records.payload.word_select(k, LIMB_BITS) for k in range(self.record_numbers))
        fresh = {x.name: Cat(next(numbers)[: x.width] for _ in range(x.count)) for x in self._fields}
        with m.If(shifts):
            for name, own in {**fresh, engine.present: ~is_padding}.items():
                field = Value.cast(cluster[name])
                m.d.sync += field.eq(Cat(field[len(own) :], own))
            m.d.sync += [place.eq(Mux(is_last, 0, place + 1)), left.eq(left - ~is_padding)]
            with m.If(is_last):
                m.d.sync += [rows.eq(rows + 1), row.eq(Mux(row == engine.span - 1, 0, row + 1))]
        with m.If(self.start):
            m.d.sync += [left.eq(self.count - 1), rows.eq(0)]
        return cluster

    def _schedule(self, m: Module, is_whole: Signal, rows: Signal, begins: Value) -> tuple[Value, Any]:
        """An entry a cycle. Gives a pulse with the last word, and the word."""
        engine, packing = self._engine, self._engine.packing
        entries, entry = (
            Signal(packing.word, name="entries", reset_less=True),
            Signal(packing.run, name="entry"),
        )
        first, later = (Signal.like(rows, name=name, reset_less=True) for name in ("first", "later"))
        claims, sweeps, releases, drains, ends, has_ended = (
            Signal(name=name) for name in ("claims", "sweeps", "releases", "drains", "ends", "has_ended")
        )
        place = Signal(ceil_log2(packing.per_word), name="entry_place")
        writes, has_more = Cat(claims, sweeps, releases, drains, ends).any(), later >= engine.span
        m.d.comb += [
            entry.length.eq(Mux(sweeps, later, Mux(drains, rows - 1, Mux(ends, 0, engine.span - 1)))),
            entry.start.eq(Mux(drains, 0, first)),
            Cat(entry.opens, entry.claims).eq((claims | releases).replicate(2)),
            entry.live.eq(claims | sweeps),
            entry.collects.eq(claims & (first != 0) | sweeps | releases | drains),
            entry.emits.eq(drains),
            entry.ends.eq(ends),
        ]
        m.d.sync += [
            claims.eq(begins | sweeps & has_more),
            sweeps.eq(claims),
            releases.eq(sweeps & ~has_more),
            drains.eq(releases),
            ends.eq(drains | ends & ~place.all()),  # until the word is full
            has_ended.eq(ends & place.all()),
            is_whole.eq(writes & place.all()),
        ]
        with m.If(writes):
            word = entries.as_value()
            m.d.sync += [word.eq(Cat(word[packing.run.size :], entry)), place.eq(place + 1)]
        with m.If(sweeps):
            m.d.sync += [first.eq(first + engine.span), later.eq(later - engine.span)]
        with m.If(begins):
            m.d.sync += [first.eq(0), later.eq(rows - 1)]
        return has_ended, entries

    def _store(self, m: Module, replies: Any) -> None:
        engine, sums = self._engine, self._sums
        left = Signal(range(-1, 1 << _COUNT_BITS), name="unstored", reset_less=True)
        place = Signal(range(max(engine.cluster, 2)), name="sum_place")
        one = stream.Signature(data.ArrayLayout(sums.width, sums.count)).create(path=("one",))
        buffered = through(m, one, stores=Buffer(one.payload.shape()))
        is_last, is_end = place == engine.cluster - 1, replies.payload.last
        leaves = replies.valid & ~is_end & one.ready
        records = [Value.cast(each) for each in replies.payload.data[sums.name]]
        m.d.comb += [
            one.valid.eq(replies.valid & ~is_end & ~left[-1]),
            one.payload.eq(select(place, records)),
            replies.ready.eq(Mux(is_end, ~buffered.valid, one.ready & is_last)),
            self.sums.valid.eq(buffered.valid),
            self.sums.payload.eq(Cat(Cat(x, Const(0, -sums.width % LIMB_BITS)) for x in buffered.payload)),
            buffered.ready.eq(self.sums.ready),
        ]
        m.d.sync += self.done.eq(moves(replies) & is_end)
        with m.If(leaves):
            m.d.sync += [place.eq(Mux(is_last, 0, place + 1)), left.eq(left - ~left[-1])]
        with m.If(self.start):
            m.d.sync += left.eq(self.count - 1)


def _follow(engine: AllPairs, records: Integers, parameters: tuple[int, ...], sums: Integers) -> None:
    """The block's model."""
    count, model, scalars = len(records), engine.chain_model(), iter(parameters)
    for port in engine.circuit.parameters:
        own = np.array([next(scalars) for _ in port.words.flat], np.uint64).reshape(1, *port.words.shape)
        model.store(port.name, 0, {port.name: own})
    padded, columns = np.pad(records.view(np.uint64), [(0, -count % engine.cluster), (0, 0)]), 0
    own_fields: dict[str, Any] = {engine.present: np.arange(len(padded)) < count}
    for field in fields(engine.record):
        if field.name != engine.present:
            own_fields[field.name] = padded[:, columns : columns + field.count].reshape(-1, *field.shape)
            columns += field.count
    everyone, ((name, _, sum),) = range(len(padded) // engine.cluster), engine.own
    totals = sum.zeros((len(everyone), engine.cluster, *engine.own[0].result.shape))
    for job in plan_jobs(engine, Records(len(everyone), own_fields), everyone, everyone, reacts=True):
        for upload in job.uploads:
            model.store(upload.destination, upload.address, upload.fields)
        totals[np.concatenate([np.arange(0), *job.rows])] = sum.from_patterns(name, model.follow({}))
    limbs = to_limbs(sum.finish(totals).reshape(len(padded), -1)[:count], sum.format.width).reshape(count, -1)
    sums[:] = np.pad(limbs, [(0, 0), (0, sums.shape[1] - limbs.shape[1])]).view(np.int64)
