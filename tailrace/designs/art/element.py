"""A processing element: its lanes, and the queues through which it hands rays to its neighbours and its host.

A beat starts when the rays that it takes have arrived and there is room for those that it will give.
"""

import operator
from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.designs.art.kernels import TOTAL, Kernels
from tailrace.designs.art.lane import READ, Times
from tailrace.designs.art.protocol import Sizes
from tailrace.designs.art.sequencer import HOST, Sequencer, task_layout
from tailrace.hw.fabric.delay import delay, registered, taps
from tailrace.hw.fabric.elastic import Buffer, ResultQueue, delay_bit
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared

# Cycles from the start of a beat to the lanes' `cell`.
_LEAD = 2


def report_layout(sizes: Sizes, width: int) -> data.ArrayLayout:
    """A word for the host: rays, or totals."""
    return data.ArrayLayout(max(width, TOTAL.width), sizes.lanes)


class Element(wiring.Component):
    """A processing element. It has `inflow[k]` and `outflow[k]` streams for those headings and `HOST`."""

    def __init__(
        self,
        kernels: Kernels,
        sizes: Sizes,
        lane: Shared,
        load: data.Layout,
        inflows: Collection[int],
        outflows: Collection[int],
    ) -> None:
        self._sizes, self._lane, self._times, width = sizes, lane, Times.of(kernels), kernels.format.width
        self._word = data.ArrayLayout(width, sizes.lanes)
        gives = dict.fromkeys(outflows, self._word) | {HOST: report_layout(sizes, width)}
        super().__init__(
            {
                "load": In(stream.Signature(load, always_ready=True)),
                "tasks": In(stream.Signature(task_layout(sizes, width))),
                **{f"inflow{k}": In(stream.Signature(self._word)) for k in (*inflows, HOST)},
                **{f"outflow{k}": Out(stream.Signature(shape)) for k, shape in gives.items()},
            }
        )
        self.inflow = {k: getattr(self, f"inflow{k}") for k in (*inflows, HOST)}
        self.outflow = {k: getattr(self, f"outflow{k}") for k in gives}

    def elaborate(self, platform: object) -> Module:
        m, times = Module(), self._times
        m.submodules.sequencer = sequencer = Sequencer(self._sizes, self._word.elem_shape)
        wiring.connect(m, wiring.flipped(self.tasks), sequencer.i)
        inboxes, queues = {}, {}
        for k, port in self.inflow.items():
            m.submodules[f"inbox{k}"] = inbox = Buffer(self._word)
            wiring.connect(m, wiring.flipped(port), inbox.i)
            inboxes[k] = inbox.o
        for k, port in self.outflow.items():
            m.submodules[f"queue{k}"] = queues[k] = ResultQueue(
                port.payload.shape(), depth=self._sizes.queue_depth
            )
            wiring.connect(m, queues[k].o, wiring.flipped(port))

        beat = sequencer.o.payload
        lacks = [beat.enter.port[k] & ~inbox.valid for k, inbox in inboxes.items()]
        lacks += [beat.leave.port[k] & ~queue.room for k, queue in queues.items()]
        starts = sequencer.o.valid & sequencer.o.ready
        m.d.comb += sequencer.o.ready.eq(~Cat(lacks).any())
        m.d.comb += [
            inbox.ready.eq(starts & beat.enter.port[k] & beat.enter.completes) for k, inbox in inboxes.items()
        ]
        m.d.comb += [queue.reserve.eq(starts & beat.leave.port[k]) for k, queue in queues.items()]
        inflow = reduce(
            operator.or_,
            (Mux(beat.enter.port[k], Value.cast(inbox.payload), 0) for k, inbox in inboxes.items()),
        )

        # Lanes with nothing in flight cost a simulator nothing.
        awake = Signal(range(_LEAD + times.done + 2))
        m.d.sync += awake.eq(Mux(starts | self.load.valid, _LEAD + times.done + 1, awake - awake.any()))
        lanes = [self._lane.instance(awake.any()) for _ in range(self._sizes.lanes)]
        for number, lane in enumerate(lanes):
            m.submodules[f"lane{number}"] = lane
        self._load(m, lanes)

        # The beat at each time that matters, and whether it is real. Only that has a reset.
        beats, is_real = {0: beat}, {0: starts}
        wanted = (
            1,
            _LEAD + times.optics,
            _LEAD + times.transport - READ - 1,
            _LEAD + times.gather - 1,
            _LEAD + times.done - 1,
        )
        for before, time in zip((0, *wanted), wanted, strict=False):
            beats[time] = _later(m, beats[before], time - before, name=f"beat{time}")
            is_real[time] = delay_bit(m, is_real[before], time - before, name=f"is_real{time}", reset=True)
        located, measured, fetched, moved, done = wanted

        self._locate(m, lanes, beats[located])
        m.d.comb += [lane.length.eq(beats[measured].length) for lane in lanes]
        self._fetch(m, lanes, beats[fetched], delay(m, inflow, fetched + READ, name="inflow"))
        leaving = self._move(m, lanes, beats[moved], is_real[moved])
        m.d.comb += [lane.counts.eq(is_real[done]) for lane in lanes]

        gives = Mux(is_real[moved] & ~beats[moved].reports, beats[moved].leave.port, 0)
        reports = delay_bit(m, is_real[done] & beats[done].reports, 1, name="reports", reset=True)
        for k, queue in queues.items():
            m.d.comb += queue.i.valid.eq(
                delay_bit(m, gives[k], 2, name=f"gives{k}", reset=True) | reports & (k == HOST)
            )
            m.d.comb += [
                queue.i.payload[number].eq(Mux(reports, lane.total, ray) if k == HOST else ray)
                for number, (lane, ray) in enumerate(zip(lanes, leaving, strict=True))
            ]
        return m

    def _load(self, m: Module, lanes: Sequence[Any]) -> None:
        load, en = (
            registered(m, self.load.payload, name="load"),
            delay_bit(m, self.load.valid, 1, name="loads", reset=True),
        )
        m.d.comb += [
            lane.load.eq(Cat(en, load.address, load.kappa[k], load.source[k])) for k, lane in enumerate(lanes)
        ]

    def _locate(self, m: Module, lanes: Sequence[Any], beat: Any) -> None:
        """Computes each lane's cell address, which depends on the lane only if columns run along y."""
        bits = len(beat.origin)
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
                lane.is_new.eq(delay(m, is_new, READ, name=f"is_new{number}")),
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
            m.d.comb += [
                lane.arrival.eq(Cat(en, now.group, now.row, now.parity, arriving)),
                lane.weight.eq(now.weight),
            ]
            leaves = is_real & (beat.leave.every | beat.leave.outermost & is_outermost)
            leaving.append(Signal(len(arriving), name=f"leaving{number}", reset_less=True))
            with m.If(delay(m, leaves, 1, name=f"leaves{number}")):
                m.d.sync += leaving[-1].eq(arriving)
        return leaving

    def _outermost(self, beat: Any, end: Any) -> list[Value]:
        """For each lane, whether the ray that arrives in it has come from another group."""
        count = self._sizes.lanes
        return [Mux(end.is_back, beat.origin == (k + 1) % count, beat.origin == k) for k in range(count)]


def _later(m: Module, beat: Any, cycles: int, *, name: str) -> Any:
    """The beat delayed in registers and not in RAM, so that synthesis drops the unused fields."""
    return beat.shape()(taps(m, Value.cast(beat), cycles, name=name)[-1])
