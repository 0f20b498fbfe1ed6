"""A component with streams `i` and `o`, made into one that takes an array for each field."""

from typing import Any

from amaranth.hdl import Cat, Module, ResetInserter, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.streams import moves
from tailrace.hw.programs.blocks.interface import fields, is_stream
from tailrace.hw.programs.device.ports import ADDRESS_BITS
from tailrace.hw.programs.machine.signals import latch, load


class ElementWise(wiring.Component):
    """Joins the streams `x0`, `x1`, ... into `i`, and splits the first `count` words of `o` into `y0`, ...

    `takes` and `gives` have the bits of those fields. The component is held in reset between calls.
    """

    def __init__(self, name: str, component: Any) -> None:
        members, self._component = component.signature.members, component
        for own, flow in ("i", In), ("o", Out):
            if not is_stream(members.get(own)) or members[own].signature.members["valid"].flow != flow:
                raise InputError(
                    f"{name} is no block; give it i: In(stream.Signature(...)) and "
                    "o: Out(stream.Signature(...)), or else start and done"
                )
        if component.o.signature.always_ready or component.i.signature.always_valid:
            raise InputError(f"{name} cannot wait for memory; give i a valid signal, and o a ready signal")
        self.takes, self.gives = ([*map(len, fields(x.payload)[0])] for x in (component.i, component.o))
        sources = (data.StructLayout({"element": width, "last": 1}) for width in self.takes)
        arguments = {
            **{f"x{k}": In(stream.Signature(layout)) for k, layout in enumerate(sources)},
            **{f"y{k}": Out(stream.Signature(width)) for k, width in enumerate(self.gives)},
            "count": In(ADDRESS_BITS),
        }
        self.parameters = list(arguments)
        bits = sum(self.takes) + sum(self.gives)
        self.area = Area(luts=2 * ADDRESS_BITS + bits + 40, ffs=ADDRESS_BITS + 20)
        super().__init__({"start": In(1), "done": Out(1), **arguments})

    def elaborate(self, platform: object) -> Module:
        m, component = Module(), self._component
        is_running = latch(m, "is_running", set=self.start, clear=self.done)
        in_call = ResetInserter(~is_running)
        sources = [getattr(self, f"x{k}") for k in range(len(self.takes))]
        targets = [getattr(self, f"y{k}") for k in range(len(self.gives))]
        inputs, outputs = Buffer(sum(self.takes) + 1), Buffer(sum(self.gives))
        m.submodules.component, m.submodules.inputs, m.submodules.outputs = map(
            in_call, (component, inputs, outputs)
        )
        has_inputs = latch(m, "has_inputs", set=self.start, clear=moves(inputs.i) & inputs.i.payload[-1])
        unstored = Signal(ADDRESS_BITS, reset_less=True)
        has_outputs, stores = unstored.any(), Signal()
        taken, last = fields(component.i.payload)
        m.d.comb += [
            inputs.i.valid.eq(Cat(source.valid for source in sources).all()),
            inputs.i.payload.eq(Cat([source.payload.element for source in sources], sources[0].payload.last)),
            *(source.ready.eq(moves(inputs.i)) for source in sources),
            component.i.valid.eq(inputs.o.valid),
            Cat(taken, last).eq(inputs.o.payload),
            inputs.o.ready.eq(component.i.ready),
            outputs.i.valid.eq(component.o.valid),
            outputs.i.payload.eq(Cat(fields(component.o.payload)[0])),
            component.o.ready.eq(outputs.i.ready),
            # Words beyond the last that is wanted are dropped, so that the inputs can drain.
            outputs.o.ready.eq(Cat(target.ready for target in targets).all()),
            stores.eq(moves(outputs.o) & has_outputs),
            *(target.valid.eq(stores) for target in targets),
            Cat(target.payload for target in targets).eq(outputs.o.payload),
        ]
        load(m, unstored, (self.start, self.count), (stores, unstored - 1))
        m.d.sync += self.done.eq(is_running & ~self.done & ~has_inputs & ~has_outputs)
        return m
