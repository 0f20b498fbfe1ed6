"""One ray a cycle: a lane's cells, its part of the plane, its totals, and the three kernels between them."""

from typing import Any, NamedTuple

from amaranth.hdl import Cat, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath
from tailrace.designs.art.kernels import TOTAL, Kernels
from tailrace.designs.art.protocol import Sizes
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.memory import memory

READ = 2
"""Cycles from an address to its word in a register."""


class Times(NamedTuple):
    """When each kernel takes its arguments, and when the last is done, in cycles after a lane's `cell`."""

    optics: int
    transport: int
    gather: int
    done: int

    @classmethod
    def of(cls, kernels: Kernels) -> "Times":
        optics, transport, gather = (pipeline.latency for pipeline in kernels.pipelines)
        return cls(READ, READ + optics, READ + optics + transport, READ + optics + transport + gather)

    @property
    def spacing(self) -> int:
        """The fewest cycles between two steps of one ray, or in one cell."""
        return max(self.gather - self.transport, self.done - self.gather) + READ + 1


class RayLane(wiring.Component):
    """A lane: one ray step a cycle, without stalls. Each port's comment says in which cycle it is used."""

    def __init__(self, kernels: Kernels, sizes: Sizes) -> None:
        self._kernels, self._cells = kernels, sizes.block * sizes.plane_words
        width, cell, ray = kernels.format.width, range(self._cells), range(2 * sizes.plane_words)
        super().__init__(
            {
                "load": In(data.StructLayout({"en": 1, "address": cell, "kappa": width, "source": width})),
                "cell": In(cell),  # 0
                "length": In(width),  # optics
                "ray": In(ray),  # READ before transport
                "is_new": In(1),  # a cycle before transport: the ray is `inflow`, and not in memory
                "inflow": In(width),
                "onward": Out(width),  # gather
                "arrival": In(data.StructLayout({"en": 1, "ray": ray, "intensity": width})),
                "weight": In(width),
                "counts": In(1),  # a cycle before done
                "total": Out(TOTAL.width),  # done
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, load, arrival, times = Module(), self.load, self.arrival, Times.of(self._kernels)

        def run(number: int, **arguments: Value) -> Any:
            """A kernel's results, a cycle before its latency is over."""
            pipeline = self._kernels.pipelines[number]
            m.submodules[pipeline.name] = datapath = Datapath(pipeline.staging)
            m.d.comb += [datapath.arguments[name].eq(value) for name, value in arguments.items()]
            return datapath.results

        cells = memory(
            m, "cells", self._cells, en=load.en, address=load.address, word=Cat(load.kappa, load.source)
        )
        m.d.comb += cells.addr.eq(self.cell)
        kappa, source = data.ArrayLayout(len(load.kappa), 2)(delay(m, cells.data, 1, name="medium"))
        shares = run(0, kappa=kappa, length=self.length)

        rays = memory(
            m, "rays", 1 << len(self.ray), en=arrival.en, address=arrival.ray, word=arrival.intensity
        )
        m.d.comb += rays.addr.eq(self.ray)
        moved = run(
            1,
            intensity=delay(m, Mux(self.is_new, self.inflow, rays.data), 1, name="intensity"),
            source=delay(m, source, times.transport - times.optics, name="source"),
            at_end=delay(m, shares.result_0, 1, name="at_end"),
            on_average=delay(m, shares.result_1, 1, name="on_average"),
        )
        m.d.comb += self.onward.eq(delay(m, moved.result_0, 1, name="onward"))

        read = delay(m, self.cell, times.gather - READ, name="read")
        written = Mux(load.en, load.address, delay(m, read, times.done - times.gather + 1, name="written"))
        totals = memory(
            m,
            "totals",
            self._cells,
            en=delay(m, self.counts | load.en, 1, name="writes"),
            address=delay(m, written, 1, name="address"),
            word=self.total,
        )
        m.d.comb += totals.addr.eq(read)
        total = run(
            2,
            total=delay(m, totals.data, 1, name="earlier"),
            mean=delay(m, moved.result_1, 1, name="mean"),
            weight=self.weight,
        )
        m.d.comb += self.total.eq(delay(m, Mux(load.en, 0, total.result), 1, name="total"))
        return m
