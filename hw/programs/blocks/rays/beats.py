"""From an element's steps to its *beats*: a word of the plane each, with what it needs of the queues."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import HEADINGS, REST_BITS, Crossing, Route, TracerSizes

MEMORY = HEADINGS
"""An element's port for rays that wait in memory. The others are numbered by the heading of their rays."""


def step_layout(sizes: TracerSizes, kernel: StepKernel) -> data.StructLayout:
    """The fields of a step that are the same for all elements. `rest` is the idle cycles after it."""
    coordinate, move = range(sizes.block), data.StructLayout({"crossing": 2, "heading": 3})
    place = {"axis": 2, "layer": coordinate, "last_row": coordinate, "last_group": coordinate}
    return data.StructLayout({**place, "enter": move, "leave": move, "rest": REST_BITS, **_segment(kernel)})


def task_layout(sizes: TracerSizes, kernel: StepKernel) -> data.StructLayout:
    """A step, with one element's routes."""
    return data.StructLayout({"step": step_layout(sizes, kernel), "source": 2, "sink": 2})


def _segment(kernel: StepKernel) -> dict[str, int]:
    return {x.name: x.format.width for x in (kernel.length, kernel.weight)}


def beat_layout(sizes: TracerSizes, kernel: StepKernel) -> data.StructLayout:
    """The control word of one cycle. `origin` is the lane of the group's first column.

    At each end, `every` lane's ray changes elements or only the `outermost`, which for a heading that
    `is_back` is the lane before the origin. A word of outermost rays serves as many rows as it has lanes.
    """
    side, lanes = exact_log2(sizes.block), exact_log2(sizes.lanes)
    end = data.StructLayout({"port": MEMORY + 1, "completes": 1, "every": 1, "outermost": 1, "is_back": 1})
    place = {"axis": 2, "layer": side, "row": side, "group": side - lanes, "origin": lanes, "parity": 1}
    moves = {"enter": end, "leave": end, "by_row": 1, "by_column": 1}
    return data.StructLayout({**place, **moves, **_segment(kernel)})


class BeatGenerator(wiring.Component):
    """Expands each step into a beat a cycle. The only gaps between steps are their `rest` cycles."""

    def __init__(self, sizes: TracerSizes, kernel: StepKernel) -> None:
        self._sizes = sizes
        super().__init__(
            {
                "i": In(stream.Signature(task_layout(sizes, kernel))),
                "o": Out(stream.Signature(beat_layout(sizes, kernel))),
                "is_busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, lane_bits = Module(), exact_log2(self._sizes.lanes)
        task, beat = (
            Signal(self.i.payload.shape(), reset_less=True),
            Signal(self.o.payload.shape(), reset_less=True),
        )
        step = task.step
        row, group = Signal.like(step.last_row), Signal.like(step.last_group)
        is_busy, parity, rest = self.is_busy, Signal(), Signal(REST_BITS)
        is_last_row, is_last_group = row == step.last_row, group == step.last_group
        is_final = is_last_row & is_last_group
        advances = ~self.o.valid | self.o.ready
        is_free = Mux(is_busy, is_final & (step.rest == 0), rest[1:] == 0)
        m.d.comb += [self.i.ready.eq(advances & is_free), self.o.payload.eq(beat)]

        def end(crossing: Value, heading: Value, route: Value, *, leaves: bool) -> Value:
            is_high = heading[0] ^ leaves
            every = (crossing == Crossing.FACE) | (crossing == Crossing.ROW) & Mux(
                is_high, is_last_row, row == 0
            )
            outermost = (crossing == Crossing.COLUMN) & Mux(is_high, is_last_group, group == 0)
            completes = every | outermost & row[:lane_bits].all()
            ports = Cat(
                *((route == Route.NEIGHBOUR) & (heading == k) for k in range(HEADINGS)), route == Route.MEMORY
            )
            return Cat(
                Mux(completes if leaves else every | outermost, ports, 0),
                completes,
                every,
                outermost,
                heading[0],
            )

        with m.If(advances):
            m.d.sync += [beat[name].eq(step[name]) for name in ("axis", "layer", "length", "weight")]
            m.d.sync += [
                self.o.valid.eq(is_busy),
                beat.row.eq(row),
                beat.group.eq(group),
                beat.origin.eq(step.layer + row),
                beat.parity.eq(parity),
                beat.enter.eq(end(step.enter.crossing, step.enter.heading, task.source, leaves=False)),
                beat.leave.eq(end(step.leave.crossing, step.leave.heading, task.sink, leaves=True)),
                beat.by_row.eq(step.enter.crossing == Crossing.ROW),
                beat.by_column.eq(step.enter.crossing == Crossing.COLUMN),
            ]
            with m.If(is_busy):
                m.d.sync += [
                    group.eq(Mux(is_last_group, 0, group + 1)),
                    rest.eq(step.rest),
                    is_busy.eq(~is_final),
                ]
                with m.If(is_last_group):
                    m.d.sync += [row.eq(Mux(is_last_row, 0, row + 1)), parity.eq(parity ^ is_last_row)]
            with m.Elif(~is_free):
                m.d.sync += rest.eq(rest - 1)
            with m.If(is_free):
                m.d.sync += [task.eq(self.i.payload), is_busy.eq(self.i.valid)]
        return m
