"""A processing element: its lanes, and the queues through which it hands rays on.

A beat starts when the rays that it takes have arrived and there is room for those that it will give.
"""

import operator
from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.delay import delay, registered, taps
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.blocks.rays.beats import BeatGenerator, task_layout
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.lane import cell_layout
from tailrace.hw.programs.blocks.rays.layout import TOTAL_BITS, TracerSizes

# Cycles from the start of a beat to the lanes' `cell`.
_LEAD = 2


def ending(kernel: StepKernel) -> int:
    """Cycles from the start of a beat to the end of its kernel."""
    return _LEAD + kernel.reading + kernel.latency


def ray_word(sizes: TracerSizes, kernel: StepKernel) -> data.ArrayLayout:
    return data.ArrayLayout(kernel.ray.format.width, sizes.lanes)


def access_layout(sizes: TracerSizes) -> data.StructLayout:
    return data.StructLayout({"stores": 1, "reports": 1, "address": range(sizes.block * sizes.plane_words)})


class Element(wiring.Component):
    """A processing element, with a stream `inflowK` or `outflowK` for each of those ports.

    While it has no tasks, an `access` may store `cells`, or report the lanes' `totals` a cycle after the
    `ending`. They include the `earlier` ones, which come at the `ending`.
    """

    def __init__(
        self,
        kernel: StepKernel,
        sizes: TracerSizes,
        lane: Shared,
        inflows: Collection[int],
        outflows: Collection[int],
    ) -> None:
        self._kernel, self._sizes, self._lane, self._word = kernel, sizes, lane, ray_word(sizes, kernel)
        super().__init__(
            {
                "tasks": In(stream.Signature(task_layout(sizes, kernel))),
                **{f"inflow{k}": In(stream.Signature(self._word)) for k in inflows},
                **{f"outflow{k}": Out(stream.Signature(self._word)) for k in outflows},
                "is_busy": Out(1),
                "access": In(access_layout(sizes)),
                "cells": In(data.ArrayLayout(cell_layout(kernel), sizes.lanes)),
                **({"earlier": In(data.ArrayLayout(TOTAL_BITS, sizes.lanes))} if sizes.copies > 1 else {}),
                "totals": Out(data.ArrayLayout(TOTAL_BITS, sizes.lanes)),
            }
        )
        self._inflows = {k: getattr(self, f"inflow{k}") for k in inflows}
        self._outflows = {k: getattr(self, f"outflow{k}") for k in outflows}

    def elaborate(self, platform: object) -> Module:
        m, kernel, access = Module(), self._kernel, self.access
        m.submodules.beats = generator = BeatGenerator(self._sizes, kernel)
        wiring.connect(m, wiring.flipped(self.tasks), generator.i)
        inflows, queues = self._inflows, {}
        for k, port in self._outflows.items():
            m.submodules[f"queue{k}"] = queues[k] = ResultQueue(self._word, depth=self._sizes.queue_depth)
            wiring.connect(m, queues[k].o, wiring.flipped(port))

        beat = generator.o.payload
        lacks = [beat.enter.port[k] & ~port.valid for k, port in inflows.items()]
        lacks += [beat.leave.port[k] & ~queue.room for k, queue in queues.items()]
        starts = generator.o.valid & generator.o.ready
        m.d.comb += generator.o.ready.eq(~Cat(lacks).any())
        m.d.comb += [
            x.ready.eq(starts & beat.enter.port[k] & beat.enter.completes) for k, x in inflows.items()
        ]
        m.d.comb += [queue.reserve.eq(starts & beat.leave.port[k]) for k, queue in queues.items()]
        inflow = reduce(
            operator.or_, (Mux(beat.enter.port[k], x.payload.as_value(), 0) for k, x in inflows.items())
        )

        # Lanes with nothing in flight cost a simulator nothing.
        start, end = _LEAD + kernel.reading, ending(kernel)
        awake = Signal(range(end + 3))
        m.d.sync += awake.eq(Mux(starts | access.stores | access.reports, end + 2, awake - awake.any()))
        held = (
            generator.is_busy,
            generator.o.valid,
            awake.any(),
            *(x.valid for x in self._outflows.values()),
        )
        m.d.sync += self.is_busy.eq(Cat(held).any())
        lanes = [self._lane.instance(awake.any()) for _ in range(self._sizes.lanes)]
        for number, lane in enumerate(lanes):
            m.submodules[f"lane{number}"] = lane

        # In registers and not in RAM, so that synthesis drops the fields that are no longer needed.
        beats = [beat.shape()(x) for x in taps(m, beat.as_value(), end - 1, name="beat")]
        is_real = delay_bit(m, starts, end - 1, name="is_real", reset=True)
        self._locate(m, lanes, beat)
        self._fetch(m, lanes, beats[start - 3], delay(m, inflow, start - 1, name="inflow"))
        for name in "length", "weight":
            time = start + kernel.pipeline.staging.arrivals[name]
            m.d.comb += [getattr(lane, name).eq(beats[time][name]) for lane in lanes]
        leaving = self._move(m, lanes, beats[end - 1], is_real)
        gives = Mux(is_real, beats[end - 1].leave.port, 0)
        for k, queue in queues.items():
            m.d.comb += queue.i.valid.eq(delay_bit(m, gives[k], 2, name=f"gives{k}", reset=True))
            m.d.comb += queue.i.payload.eq(Cat(leaving))
        self._keep(m, lanes, is_real)
        return m

    def _keep(self, m: Module, lanes: Sequence[Any], is_real: Value) -> None:
        """Drives the lanes' memories of cells and totals. `is_real` says that a step is about to end."""
        end, cells = ending(self._kernel), registered(m, self.cells, _LEAD, name="cells")
        stores = delay_bit(m, self.access.stores, _LEAD, name="stores", reset=True)
        clears = delay_bit(m, stores, end - _LEAD, name="clears", reset=True)
        reports = delay_bit(m, self.access.reports, end, name="reports", reset=True)
        adds = delay_bit(m, is_real, 1, name="adds", reset=True)
        writes = delay_bit(m, adds | clears, 1, name="writes", reset=True)
        for k, lane in enumerate(lanes):
            m.d.comb += [
                lane.stores.eq(stores),
                lane.fields.eq(cells[k]),
                lane.clears.eq(clears),
                lane.reports.eq(reports),
                lane.writes.eq(writes),
                self.totals[k].eq(lane.total),
            ]
            if self._sizes.copies > 1:
                m.d.comb += lane.earlier.eq(self.earlier[k])

    def _locate(self, m: Module, lanes: Sequence[Any], given: Any) -> None:
        """Computes each lane's cell address, which depends on the lane only if columns run along y."""
        bits, access, beat = (
            len(given.origin),
            self.access,
            Signal.like(given, name="located", reset_less=True),
        )
        m.d.sync += beat.eq(given)
        with m.If(access.stores | access.reports):
            m.d.sync += [beat.axis.eq(0), Cat(beat.group, beat.row, beat.layer).eq(access.address)]
        for number, lane in enumerate(lanes):
            column = Cat((number - beat.origin)[:bits], beat.group)
            by_axis = (
                Cat(beat.group, beat.row, beat.layer),
                Cat(beat.group, beat.layer, beat.row),
                Cat(beat.layer[bits:], column, beat.row),
            )
            m.d.comb += lane.cell.eq(delay(m, select(beat.axis, by_axis), 1, name=f"cell{number}"))

    def _fetch(self, m: Module, lanes: Sequence[Any], beat: Any, inflow: Value) -> None:
        """Computes each lane's ray address. The last step left the ray in this lane, at its old place."""
        back = Mux(beat.enter.is_back, 1, -1)
        row, other_group = (
            (beat.row + Mux(beat.by_row, back, 0))[: len(beat.row)],
            (beat.group + back)[: len(beat.group)],
        )
        for number, (lane, is_outermost) in enumerate(
            zip(lanes, self._outermost(beat, beat.enter), strict=True)
        ):
            group = Mux(beat.by_column & is_outermost, other_group, beat.group)
            is_new = beat.enter.every | beat.enter.outermost & is_outermost
            m.d.comb += [
                lane.ray.eq(
                    delay(m, Cat(group[: len(beat.group)], row, ~beat.parity), 1, name=f"ray{number}")
                ),
                lane.is_new.eq(delay(m, is_new, 2, name=f"is_new{number}")),
                lane.inflow.eq(self._word(inflow)[number]),
            ]

    def _move(self, m: Module, lanes: Sequence[Any], beat: Any, is_real: Value) -> list[Value]:
        """Passes each ray to its next lane after one cycle. Returns those that leave, after two."""
        now, en = registered(m, beat, name="moving"), delay(m, is_real, 1, name="moves")
        leaving = []
        for number, (lane, is_outermost) in enumerate(
            zip(lanes, self._outermost(beat, beat.leave), strict=True)
        ):
            arriving = Mux(
                now.leave.is_back, lanes[(number + 1) % len(lanes)].onward, lanes[number - 1].onward
            )
            m.d.comb += lane.arrival.eq(Cat(en, now.group, now.row, now.parity, arriving))
            leaves = is_real & (beat.leave.every | beat.leave.outermost & is_outermost)
            leaving.append(Signal(len(arriving), name=f"leaving{number}", reset_less=True))
            with m.If(delay(m, leaves, 1, name=f"leaves{number}")):
                m.d.sync += leaving[-1].eq(arriving)
        return leaving

    def _outermost(self, beat: Any, end: Any) -> list[Value]:
        """For each lane, whether the ray that arrives in it has come from another group."""
        count = self._sizes.lanes
        return [Mux(end.is_back, beat.origin == (k + 1) % count, beat.origin == k) for k in range(count)]
