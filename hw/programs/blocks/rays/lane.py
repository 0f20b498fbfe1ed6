"""One ray a cycle: a lane's cells, its part of the plane, its totals, and the kernel between them."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.formats import Fixed
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.memory import memory
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import TOTAL_BITS, TracerSizes


def cell_layout(kernel: StepKernel) -> data.StructLayout:
    return data.StructLayout({field.name: field.format.width for field in kernel.fields})


class RayLane(wiring.Component):
    """A lane: one ray step a cycle, without stalls.

    Each port's comment says when it is used. The kernel *starts* its `reading` cycles after `cell`, and has
    *ended* its `latency` later. Instead of a step, a cycle may store a cell and clear its total, or report
    that.
    """

    def __init__(self, kernel: StepKernel, sizes: TracerSizes) -> None:
        self._kernel, self._cells = kernel, sizes.block * sizes.plane_words
        width, ray = kernel.ray.format.width, range(2 * sizes.plane_words)
        self._is_chained = sizes.copies > 1
        super().__init__(
            {
                "cell": In(range(self._cells)),  # first
                "stores": In(1),
                "fields": In(cell_layout(kernel)),
                "ray": In(ray),  # two cycles before the start
                "is_new": In(1),  # a cycle before the start: the ray is `inflow`, and not in memory
                "inflow": In(width),
                "length": In(kernel.length.format.width),  # at their arrivals in the kernel
                "weight": In(kernel.weight.format.width),
                "onward": Out(width),  # at the end
                "arrival": In(data.StructLayout({"en": 1, "ray": ray, "value": width})),
                "clears": In(1),
                "reports": In(1),  # the total gains the `earlier` copies' totals, and no term
                **({"earlier": In(TOTAL_BITS)} if self._is_chained else {}),
                "total": Out(TOTAL_BITS),  # a cycle after the end
                "writes": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, kernel, arrival = Module(), self._kernel, self.arrival

        def stored(name: str, read: Value, **write: Value) -> Value:
            port = memory(m, name, self._cells, is_ultra=kernel.is_ultra, **write)
            m.d.comb += port.addr.eq(read)
            return delay(m, port.data, kernel.reading - 1, name=f"{name}_read")

        cell = self.fields.shape()(
            stored("cells", self.cell, en=self.stores, address=self.cell, word=self.fields.as_value())
        )
        rays = memory(m, "rays", 1 << len(self.ray), en=arrival.en, address=arrival.ray, word=arrival.value)
        m.d.comb += rays.addr.eq(self.ray)
        arguments = {field.name: cell[field.name] for field in kernel.fields}
        arguments |= {"length": self.length, "weight": self.weight}
        arguments[kernel.ray.name] = delay(m, Mux(self.is_new, self.inflow, rays.data), 1, name="entering")
        m.submodules.step = step = kernel.pipeline.datapath()
        m.d.comb += [step.arguments[name].eq(value) for name, value in arguments.items()]
        m.d.comb += self.onward.eq(delay(m, step.results.result_0, 1, name="onward"))

        format, term = kernel.term.format, Signal(TOTAL_BITS, reset_less=True)
        assert isinstance(format, Fixed)
        m.d.sync += term.eq(step.results.result_1.as_signed() if format.signed else step.results.result_1)
        read = delay(m, self.cell, kernel.latency, name="read")
        written = delay(m, read, kernel.reading + 1, name="written")
        before = stored("totals", read, en=self.writes, address=written, word=self.total)
        # As a difference, so that synthesis puts the multiplexer into the adder's LUTs.
        addend = Mux(self.reports, self.earlier if self._is_chained else 0, term)
        total = (Cat(Const(0, 1), before) - Cat(Const(1, 1), ~addend))[1 : TOTAL_BITS + 1]
        m.d.comb += self.total.eq(delay(m, Mux(self.clears, 0, total), 1, name="total"))
        return m
