"""The repeated modules: a row of the memory, a cell, and a reducer. Each registers its inputs."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.mux import select
from tailrace.hw.programs.coprocessors.products.formulas import Formula, fields, width_of
from tailrace.hw.programs.coprocessors.resident.instructions import Operation
from tailrace.hw.programs.coprocessors.resident.plan import Plan, Reducer


class Bank(wiring.Component):
    """One row of every tile. `elements` come three cycles after the address to `read`.

    The elements that have their `columns` bit set are written: from the `row`, or all from the one element of
    a `column` if the write `is_down`. In an update they come from the `cells`, which may also decline.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, side, width = plan, plan.side, plan.units.element.width
        self._has_cells = bool(plan.units.of(Operation.UPDATE))
        members = {
            "read": In(plan.address_bits),
            "elements": Out(side * width),
            "write": In(plan.address_bits),
            "columns": In(side),
            "is_down": In(1),
            "row": In(side * width),
            "column": In(width),
        }
        updates = {"is_update": In(1), "cells": In(data.ArrayLayout(width + 1, side))}
        super().__init__(members | (updates if self._has_cells else {}))

    def elaborate(self, platform: object) -> Module:
        m, side, width = Module(), self._plan.side, len(self.column)
        word, enables = Mux(self.is_down, self.column.replicate(side), self.row), self.columns
        if self._has_cells:
            word = Mux(self.is_update, Cat(cell[:-1] for cell in self.cells), word)
            enables &= Cat(cell[-1] | ~self.is_update for cell in self.cells)
        layout, attrs = data.ArrayLayout(width, side), {"no_rw_check": 1}
        m.submodules.tiles = tiles = Memory(shape=layout, depth=self._plan.depth, init=[], attrs=attrs)
        write, read = tiles.write_port(granularity=1), tiles.read_port()
        m.d.comb += [
            write.addr.eq(delay(m, self.write, 1, name="write")),
            write.en.eq(delay(m, enables, 1, name="enables")),
            write.data.eq(delay(m, word, 1, name="word")),
            read.addr.eq(delay(m, self.read, 1, name="read")),
            self.elements.eq(registered(m, read.data, name="elements")),
        ]
        return m


class Cell(wiring.Component):
    """A formula with a register before it."""

    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        super().__init__({"inputs": In(width_of(formula.inputs)), "outputs": Out(sum(formula.widths))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.outputs.eq(
            _placed(m, "formula", self._formula, delay(m, self.inputs, 1, name="inputs"))
        )
        return m


class ReducerPipeline(wiring.Component):
    """Takes the `inputs` of each `valid` beat. A reduction `begins` with one, and may pause between them.

    The `total` of all its beats so far is there `Reducer.latency` cycles after each.
    """

    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer
        inputs, total = width_of(reducer.across.inputs), sum(reducer.join.widths)
        super().__init__({"valid": In(1), "begins": In(1), "inputs": In(inputs), "total": Out(total)})

    def elaborate(self, platform: object) -> Module:
        m, (_, across, combine, join, identities, ways) = Module(), self._reducer
        term = _placed(m, "across", across, delay(m, self.inputs, 1, name="inputs"))
        identity = Cat(Const(x.detail % (1 << w), w) for x, w in zip(identities, join.widths, strict=True))

        # A cycle before its term is there, a beat takes the next way, and that way's partial result.
        valid = delay_bit(m, self.valid, across.latency, name="valid", reset=True)
        begins = delay_bit(m, self.begins, across.latency, name="begins", reset=False)
        following, has_wrapped = Signal(range(ways), reset_less=True), Signal(reset_less=True)
        way, is_fresh = Mux(begins, 0, following), begins | ~has_wrapped
        with m.If(valid):
            m.d.sync += [
                following.eq(Mux(way == ways - 1, 0, way + 1)),
                has_wrapped.eq(~is_fresh | (way == ways - 1)),
            ]

        lands = delay_bit(m, valid, ways, name="lands", reset=True)
        landing, clears = delay(m, way, ways, name="landing"), delay(m, begins, ways, name="clears")
        partials = [Signal(len(identity), name=f"partial{k}", reset_less=True) for k in range(ways)]
        addend = Signal(len(identity), reset_less=True)
        total: Any = _placed(m, "combine", combine, Cat(addend, term))
        m.d.sync += addend.eq(
            Mux(is_fresh, identity, Mux(lands & (landing == way), total, select(way, partials)))
        )
        for k, partial in enumerate(partials):
            with m.If(lands & (landing == k)):
                m.d.sync += partial.eq(total)
            with m.Elif(lands & clears):
                m.d.sync += partial.eq(identity)
        m.d.comb += self.total.eq(_placed(m, "join", join, Cat(partials)))
        return m


def _placed(m: Module, name: str, formula: Formula, word: Any) -> Any:
    """Its outputs, from its inputs side by side."""
    return formula.place(m, name, fields(word, formula.inputs))
