"""The ray sequencer: from the schedule's directions to each element's steps, with the geometry in between."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import moves
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.blocks.rays.beats import step_layout, task_layout
from tailrace.hw.programs.blocks.rays.geometry import PARTS
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import (
    DIRECTION,
    HEADINGS,
    VISIT,
    Crossing,
    Route,
    TracerSizes,
    lateral,
)
from tailrace.hw.programs.blocks.rays.waiting import transfer_layout

TAG = data.StructLayout(
    {"axis": 2, "is_back": data.ArrayLayout(1, 3), "copy": 6, "block": 6, "layer": 6, "is_last": 1}
)
"""What passes through the geometry beside a segment. Signs and places are those of the tile as it lies."""


class Sequencer(wiring.Component):
    """Takes `directions` during a `visit`. It gives `tasks`, and the `loads` and `stores` of waiting rays.

    A layer takes three cycles and a step two, where an element needs at least as many as its plane has words.
    """

    def __init__(self, sizes: TracerSizes, kernel: StepKernel, geometry: Pipeline) -> None:
        self._sizes, self._kernel, self._geometry = sizes, kernel, geometry
        super().__init__(
            {
                "visit": In(VISIT),
                "gain": In(64),
                "directions": In(stream.Signature(DIRECTION)),
                "tasks": Out(stream.Signature(task_layout(sizes, kernel))).array(len(sizes.places)),
                "loads": Out(stream.Signature(transfer_layout(sizes))),
                "stores": Out(stream.Signature(transfer_layout(sizes))),
                "is_busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.geometry = geometry = self._geometry.component()
        m.d.comb += geometry.parameters.gain.eq(self.gain)
        is_walking = self._walk(m, geometry.i)
        steps, tag = self._form(m, geometry.o)
        m.d.sync += self.is_busy.eq(
            is_walking | geometry.o.valid | steps.valid | self._dispatch(m, steps, tag)
        )
        return m

    def _walk(self, m: Module, segments: Any) -> Value:
        """Asks the geometry for each part of each layer of a direction's block."""
        visit, row, tag = self.visit, Signal(DIRECTION, reset_less=True), Signal(TAG, reset_less=True)
        number, part = Signal(signed(16), reset_less=True), Signal(range(PARTS))
        later = Signal.like(tag.layer, reset_less=True)
        is_new, is_back = Signal(), select(row.axis, list(row.is_back))
        is_busy, last_layer = is_new | segments.valid, select(row.axis, [x - 1 for x in visit.extent])
        m.d.comb += self.directions.ready.eq(~is_busy)
        m.d.sync += is_new.eq(moves(self.directions))
        with m.If(~is_busy):
            given = self.directions.payload
            m.d.sync += [
                row.eq(given),
                row.is_back.eq(given.is_back.as_value() ^ visit.is_mirrored.as_value()),
            ]
        with m.If(is_new):
            last_block = select(row.axis, [Value.cast(count - 1) for count in self._sizes.elements])
            m.d.sync += [
                segments.valid.eq(1),
                number.eq(select(Cat(is_back, row.axis), list(visit.entry)) + row.layers_passed),
                later.eq(last_layer),
                *(tag[name].eq(row[name]) for name in ("axis", "is_back", "copy")),
                tag.block.eq(Mux(is_back, last_block - row.blocks_passed, row.blocks_passed)),
                tag.layer.eq(Mux(is_back, last_layer, 0)),
                tag.is_last.eq(last_layer == 0),
                segments.payload.layers.eq(select(row.axis, list(visit.layers))),
            ]
        with m.Elif(moves(segments) & (part != PARTS - 1)):
            m.d.sync += part.eq(part + 1)
        with m.Elif(moves(segments)):
            m.d.sync += [
                segments.valid.eq(~tag.is_last),
                part.eq(0),
                number.eq(number + 1),
                later.eq(later - 1),
                tag.layer.eq(tag.layer + Mux(is_back, -1, 1)),
                tag.is_last.eq(later == 1),
            ]
        given = {"layer": number, "part": part, "tag": tag}
        given |= {name: row[name] for name in ("slopes", "spacings", "firsts", "secant")}
        m.d.comb += [segments.payload[name].eq(value) for name, value in given.items()]
        return is_busy

    def _form(self, m: Module, segments: Any) -> tuple[Any, Any]:
        """The steps of those segments that exist, each with its tag. A step enters as the one before left."""
        layout = step_layout(self._sizes, self._kernel)
        steps = stream.Signature(layout, payload_init={"leave": {"crossing": Crossing.FACE}}).create()
        length, weight, ending, exists, bits = (segments.payload[f"result_{k}"] for k in range(5))
        step, arriving, tag = steps.payload, TAG(bits), Signal(TAG, reset_less=True)

        def heading(axis: Value) -> Value:
            return Cat(select(axis, list(arriving.is_back)), axis)

        sides = [select(arriving.axis, [Value.cast(lateral(axis)[k]) for axis in range(3)]) for k in (0, 1)]
        onward = Cat(Mux(arriving.is_last, Crossing.FACE, Crossing.LAYER)[0], 0, heading(arriving.axis))
        sideways = Cat(ending, Mux(ending == Crossing.ROW, heading(sides[0]), heading(sides[1])))
        m.d.comb += segments.ready.eq(~steps.valid | ~exists)
        with m.If(steps.valid):
            m.d.sync += steps.valid.eq(~steps.ready)
        with m.Elif(segments.valid & exists):
            m.d.sync += [steps.valid.eq(1), tag.eq(arriving), step.enter.eq(step.leave)]
            m.d.sync += [step.axis.eq(arriving.axis), step.layer.eq(arriving.layer)]
            m.d.sync += [
                step.length.eq(length),
                step.weight.eq(weight),
                step.leave.eq(Mux(ending.any(), sideways, onward)),
            ]
            with m.If(step.leave.crossing == Crossing.FACE):
                m.d.sync += step.enter.heading.eq(heading(arriving.axis))
        return steps, tag

    def _dispatch(self, m: Module, steps: Any, tag: Any) -> Value:
        """Gives each step to its copy's elements in its layer of blocks. Returns whether one still waits."""
        sizes, visit, step, bits = self._sizes, self.visit, steps.payload, exact_log2(self._sizes.lanes)
        outputs = [*self.tasks, self.loads, self.stores]
        is_waiting = Cat(each.valid for each in outputs).any()
        m.d.comb += steps.ready.eq(~is_waiting)
        m.d.sync += [each.valid.eq(each.valid & ~each.ready) for each in outputs]

        def by_axis(name: str, values: list[Value]) -> Value:
            return select(
                step.axis, [delay(m, value, 1, name=f"{name}{k}") for k, value in enumerate(values)]
            )

        def route(place: tuple[int, ...], face: Value) -> Value:
            is_outer = [
                place[k // 2] == (0 if k % 2 else sizes.elements[k // 2] - 1) for k in range(HEADINGS)
            ]
            return select(
                face,
                [
                    x if outer else Value.cast(Route.NEIGHBOUR)
                    for x, outer in zip(visit.routes, is_outer, strict=True)
                ],
            )

        rows, groups = ([visit.extent[lateral(axis)[k]][k * bits :] for axis in range(3)] for k in (0, 1))
        words = {
            Crossing.FACE: by_axis("plane_words", [a * b for a, b in zip(rows, groups, strict=True)]),
            Crossing.ROW: by_axis("row_words", groups),
            Crossing.COLUMN: by_axis("column_words", [x[bits:] for x in rows]),
        }
        is_active = [
            (tag.copy == k // sizes.count) & (tag.block == select(step.axis, list(map(Value.cast, place))))
            for k, place in enumerate(sizes.places)
        ]
        sources = [route(place, step.enter.heading ^ 1) for place in sizes.places]
        sinks = [route(place, step.leave.heading) for place in sizes.places]
        task = Signal.like(step, name="task", reset_less=True)
        shape = {
            "last_row": by_axis("last_row", [x - 1 for x in rows]),
            "last_group": by_axis("last_group", [x - 1 for x in groups]),
            # The next direction may begin in any cell.
            "rest": by_axis("rest", list(visit.rest))
            + Mux(step.leave.crossing == Crossing.FACE, self._kernel.settling, 0),
        }
        m.d.comb += [each.payload.step.eq(task) for each in self.tasks]
        with m.If(~is_waiting):
            m.d.sync += [task.eq(step), *(task[name].eq(value) for name, value in shape.items())]
            for each, active, source, sink in zip(self.tasks, is_active, sources, sinks, strict=True):
                m.d.sync += [
                    each.valid.eq(steps.valid & active),
                    each.payload.source.eq(source),
                    each.payload.sink.eq(sink),
                ]
            for each, end, routes in (self.loads, step.enter, sources), (self.stores, step.leave, sinks):
                elements = Cat(a & (x == Route.MEMORY) for a, x in zip(is_active, routes, strict=True))
                m.d.sync += [
                    each.valid.eq(steps.valid & (end.crossing != Crossing.LAYER) & elements.any()),
                    each.payload.elements.eq(elements),
                    each.payload.heading.eq(end.heading),
                    each.payload.words.eq(select(end.crossing, [words[Crossing.FACE], *words.values()])),
                ]
        return is_waiting
