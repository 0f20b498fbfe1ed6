"""A systolic array of one size, as the compiler sees it."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from amaranth.lib import wiring
from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, memory
from tailrace.hw.programs.coprocessors.products.array import Grid
from tailrace.hw.programs.coprocessors.products.core import Core
from tailrace.hw.programs.coprocessors.products.cycles import Forecast
from tailrace.hw.programs.coprocessors.products.edges import port_width
from tailrace.hw.programs.coprocessors.products.formulas import by_rank
from tailrace.hw.programs.coprocessors.products.plan import Plan
from tailrace.hw.programs.coprocessors.products.product import product_of, statements
from tailrace.hw.programs.coprocessors.products.work import Work
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import EnginePorts, StorePort
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.statements import Block
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.passes.effects import symbols_in
from tailrace.hw.programs.passes.simplify import junk

_STORE_LATENCY = 24
"""Cycles from a store's request until its room is free again, with some to spare."""


class Sizes(NamedTuple):
    """A grid, the price of a DSP for each cell, and the area of their arithmetic and the walkers."""

    grid: Grid
    dsp_prices: Sequence[float | None]
    area: Area


class ProductCoprocessor:
    """Does the `calls`, whose products make up the `work`. Its cells are scheduled only if it gets built."""

    name = "products"

    def __init__(self, calls: Sequence[Offload], work: Work, sizes: Sizes, memory: MemoryPlan) -> None:
        self._calls, self._work, self._sizes, self._memory = list(calls), work, sizes, memory
        self.grid, self._plan = sizes.grid, Plan(work, sizes.grid.shape, memory.depth)

    @functools.cached_property
    def _registers(self) -> tuple[Value, ...]:
        used = symbols_in([self._work.is_empty, *(loader.serves for loader in self._work.loaders)])
        used = used.union(
            *(x.parameters for x in self._plan.walkers),
            *(x.lane.formula.parameters for x in self._plan.edges),
        )
        return by_rank(used)

    @functools.cached_property
    def area(self) -> Area:
        """As predicted, without the memory system's side of its ports."""
        waiting = memory(self.grid.drain_latency, self._plan.drainer.taken_width, self._memory.family)
        return sum((edge.area for edge in self._plan.edges), self.grid.area + self._sizes.area + waiting)

    @functools.cached_property
    def ports(self) -> EnginePorts:
        """Of its component."""
        lanes = self.grid.shape.columns
        depth = 1 << ceil_log2(self.grid.drain_latency + self._work.drainer.formula.latency + _STORE_LATENCY)
        return EnginePorts(
            loads=tuple(port for edge in self._plan.edges for port in edge.ports),
            stores=tuple(StorePort(port_width(lanes, x.size), depth, x.size) for x in self._work.outputs),
            registers=tuple(x.type.width for x in self._registers),
        )

    def arguments(self, call: Offload) -> Sequence[Value]:
        """What the sequencer computes for the call."""
        columns = (self._work.merge.arguments[x] for x in self._registers)
        own = (column[self._calls.index(call)] for column in columns)
        return [junk(register) if x is None else x for x, register in zip(own, self._registers, strict=True)]

    def cycles(self, call: Offload, estimates: Estimates) -> float:
        """From `start` to `done`, as predicted."""
        return float(
            Forecast(product_of(call), estimates, self._memory).cycles(self.grid.shape, self.grid.revisit)[0]
        )

    def ordered(self, call: Offload) -> Block:
        """Statements that give the hardware's bits in the model."""
        arithmetic = self._work.arithmetic
        return statements(
            product_of(call), arithmetic.model, self.grid.shape.terms if arithmetic.is_fused else 1
        )

    def component(self) -> wiring.Component:
        """A new one."""
        kinds = {price: self._work.cell(self.grid.shape.terms, price) for price in self._sizes.dsp_prices}
        latency = max(cell.latency for cell in kinds.values())
        kinds = {price: cell.taking(latency) for price, cell in kinds.items()}
        cells = [kinds[price] for price in self._sizes.dsp_prices]
        return Core(self._plan, replace(self.grid, latency=latency), cells, self.ports, self._registers)
