"""A timeline between streams: when a turn may start, and the queue that its words go into."""

import functools
from collections.abc import Mapping
from typing import Any

from amaranth import hdl
from amaranth.hdl import Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.core import Interlock, core_members
from tailrace.hw.fabric.elastic import ResultQueue
from tailrace.hw.fabric.packing import elements
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.signals import any_of, load, resized, shape_of
from tailrace.hw.streams.datapath import Logic
from tailrace.hw.streams.machine import Need
from tailrace.hw.streams.timeline import Timeline


class StreamCore(wiring.Component):
    """A core, as `fabric.core` defines it. A turn starts only if the queue has room for all that may follow.

    `active` is high while it goes on without taking an input. With `together`, its parameters are to change
    in one cycle.
    """

    def __init__(
        self,
        timeline: Timeline,
        takes: data.StructLayout,
        gives: data.StructLayout,
        parameters: data.StructLayout,
        init: Mapping[str, Any],
        *,
        together: bool,
    ) -> None:
        self._timeline, machine = timeline, timeline.machine
        self.interlock = Interlock(timeline.last + 1, together=together and len(parameters.members) > 1)
        members = core_members(takes, gives, parameters=parameters, init=init)
        if machine.saturations:
            flags = data.StructLayout({x.name: 1 for x in machine.saturations})
            members |= {"flags": Out(flags), "clear_flags": In(flags)}
        if machine.need.constant != Need.INPUT or machine.first_need != Need.INPUT:
            members["active"] = Out(1)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m, timeline, machine = Module(), self._timeline, self._timeline.machine
        ports = dict(zip(machine.inputs, _scalars(self.i.payload.data), strict=True)) | {
            machine.last: self.i.payload.last
        }
        if machine.parameters:
            ports |= zip(machine.parameters, _scalars(self.parameters), strict=True)
        start, need = Signal(), Const(Need.INPUT, 2)
        logic = Logic(m, timeline, start, ports)
        if "active" in self.signature.members:
            need, cycle = Signal(2, init=machine.first_need), timeline.schedule.stops
            load(m, need, (logic.valid[cycle], logic.read(machine.need, cycle)))
            m.d.comb += self.active.eq(start | (need == Need.NOTHING))
        may_start = self._output(m, logic) & ~logic.is_clearing & self._is_on_beat(m, logic)
        m.d.comb += [
            self.i.ready.eq(may_start & (need == Need.INPUT)),
            start.eq(may_start & (self.i.valid | (need == Need.NOTHING))),
        ]
        for name, when, _ in machine.saturations:
            cycle = timeline.ready([when])
            flag, happens = self.flags[name], logic.valid[cycle] & logic.read(when, cycle)
            m.d.sync += flag.eq(flag & ~self.clear_flags[name] | happens)
        logic.connect()
        return m

    def _is_on_beat(self, m: Module, logic: Logic) -> hdl.Value:
        """Turns that are in flight together start whole intervals apart, so that they never want one unit."""
        interval = self._timeline.interval
        if interval == 1:
            return Const(1)
        left = Signal(range(-1, interval), init=-1, name="until_beat")
        beats = logic.valid[::interval] if self._timeline.units else logic.valid[:1]
        m.d.sync += left.eq(Mux(left[-1], Mux(any_of(beats), interval - 2, -1), left - 1))
        return left[-1]

    def _output(self, m: Module, logic: Logic) -> hdl.Value:
        """Gives whether the queue has room. It holds only the bits that the words' integers need."""
        timeline, outputs = self._timeline, self._timeline.machine.outputs
        columns = [*zip(*(x.values for x in outputs), strict=True), tuple(x.is_last for x in outputs)]
        shapes = [_shape(column) for column in columns]
        layout = data.StructLayout({f"x{at}": shape for at, shape in enumerate(shapes)})
        burst, cycles = timeline.words_in_flight, range(timeline.first_output, timeline.last + 1)
        m.submodules.queue = queue = ResultQueue(layout, depth=burst + 1, burst=burst)
        for (name, field), column in zip(layout, columns, strict=True):
            word = logic.read(column[0], cycles[0])
            for value, cycle in zip(column[1:], cycles[1:], strict=False):
                word = Mux(logic.valid[cycle], logic.read(value, cycle), word)
            m.d.comb += queue.i.payload[name].eq(resized(word, field.shape))
        gives = any_of(
            [logic.valid[at] & logic.read(x.when, at) for x, at in zip(outputs, cycles, strict=False)]
        )
        targets = [*_scalars(self.o.payload.data), self.o.payload.last]
        m.d.comb += [
            target.eq(queue.o.payload[name]) for target, (name, _) in zip(targets, layout, strict=True)
        ]
        m.d.comb += [queue.i.valid.eq(gives), queue.reserve.eq(gives)]
        m.d.comb += [self.o.valid.eq(queue.o.valid), queue.o.ready.eq(self.o.ready)]
        room: hdl.Value = queue.room
        return room


def _scalars(word: data.View) -> list[hdl.Value]:
    return [bits for _, _, bits in elements(word)]


def _shape(column: tuple[Value, ...]) -> hdl.Shape:
    return shape_of(functools.reduce(values.union, (x.type for x in column)))
