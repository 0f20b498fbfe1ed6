"""The grid of cells, and the buffers at its edges. Every wire joins neighbours, and nothing has a reset.

The left operand moves along the rows and the right one down the columns, a cell in each cycle, while the sums
stay in place. Writes to the buffers and reads of the results travel the same way. So what is in order at the
first cell is in order at every other. From column to column there is no logic between two registers, so a
boundary between dies may lie there.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.cores.graph import storage
from tailrace.cores.graph.storage import Area
from tailrace.cores.parts import Family
from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.coprocessors.products.formulas import Formula, FormulaPipeline
from tailrace.hw.programs.coprocessors.products.shape import OPERAND_SLOTS, TILE_SLOTS, Shape

READ_LATENCY = 2
"""Of a memory, with the register behind it."""


@dataclass(frozen=True, kw_only=True)
class Grid:
    """An array whose cells' arithmetic has that `latency`.

    Each side has the width of an element, and is written along the terms (False), across them (True), or
    both. Sums start from `start` or, if that is None, from what was written to the cells.
    """

    shape: Shape
    latency: int
    total_width: int
    widths: Sequence[int]
    directions: Sequence[Sequence[bool]]
    start: int | None
    family: Family
    crossings: int = 0  # registers on the results' way back, if the array spans several dies

    @property
    def revisit(self) -> int:
        """The fewest cycles from one step of a block to its next."""
        return self.latency + READ_LATENCY + 1

    @property
    def drain_latency(self) -> int:
        """From a read of results to their data."""
        return self.shape.rows + self.shape.columns + READ_LATENCY + self.crossings

    @property
    def control(self) -> data.StructLayout:
        """A step of one block. The first reads its start, and the last writes its result."""
        flags = dict.fromkeys(["valid", "is_first", "is_last"], 1)
        slots = dict.fromkeys(["start_slot", "result_slot"], exact_log2(TILE_SLOTS))
        return data.StructLayout({"block": self.shape.block_bits, **flags, **slots})

    @property
    def access(self) -> data.StructLayout:
        """To the starts or results of one row of cells, which has its bit set."""
        return data.StructLayout(
            {"rows": self.shape.rows, "address": self.shape.block_bits + exact_log2(TILE_SLOTS)}
        )

    def address_bits(self, side: int) -> int:
        """Of an operand's buffers."""
        return self.shape.word_bits(side) + (OPERAND_SLOTS - 1).bit_length()

    def write(self, side: int, is_across: bool) -> data.StructLayout:
        """To the banks whose line and term both have their bits set, with an element for each of those."""
        lines, terms = self.shape.lines(side), self.shape.terms
        elements = (lines if is_across else terms) * self.widths[side]
        return data.StructLayout(
            {"lines": lines, "terms": terms, "address": self.address_bits(side), "elements": elements}
        )

    @property
    def area(self) -> Area:
        """As predicted, without the cells' arithmetic."""
        shape, family, width = self.shape, self.family, self.total_width
        passes = 1 + (self.start is None)
        cell = (
            cell_memories(shape.block_bits, width, passes, family)
            + Area(luts=width, ffs=2 * width + self.access.size) * passes
        )
        cell += storage.delay_line(self.latency, self.control.size, family)
        cell += Area(luts=4, ffs=shape.terms * sum(self.widths) + width + 3 * self.control.size)
        total = cell * shape.cells
        for side, directions in enumerate(self.directions):
            bank = bank_memory(shape.word_bits(side), self.widths[side], family)
            bank += Area(luts=1 + (len(directions) - 1) * self.widths[side], ffs=self.widths[side])
            buses = Area(ffs=sum(self.write(side, is_across).size for is_across in directions))
            total += (bank * shape.terms + buses) * shape.lines(side)
        skews = (storage.delay_line(cycles, width, family) for cycles in range(shape.columns))
        return total + sum(skews, Area()) * passes


@functools.cache
def cell_memories(block_bits: int, width: int, passes: int, family: Family) -> Area:
    """For the sums, and for each pass over a tile: the results, and perhaps the starts."""
    return (
        storage.memory(1 << block_bits, width, family)
        + storage.memory(TILE_SLOTS << block_bits, width, family) * passes
    )


@functools.cache
def bank_memory(word_bits: int, width: int, family: Family) -> Area:
    """For one term of one line of cells."""
    return storage.memory(OPERAND_SLOTS << word_bits, width, family)


def _after(m: Module, value: Any, cycles: int = 1, *, name: str) -> hdl.Value:
    """In registers or shift-register LUTs, never in block RAM, of which the grid has better uses."""
    return taps(m, hdl.Value.cast(value), cycles, name=name)[-1]


class Feeder(wiring.Component):
    """One line's share of an operand's buffer: a bank for each term. `elements` follow `read` by 3 cycles."""

    def __init__(self, grid: Grid, side: int) -> None:
        self._grid, self._side = grid, side
        buses = {"read": grid.address_bits(side)}
        buses |= {f"write{at}": grid.write(side, x).size for at, x in enumerate(grid.directions[side])}
        super().__init__({**_passing(buses), "elements": Out(grid.shape.terms * grid.widths[side])})

    def elaborate(self, platform: object) -> Module:
        m, grid, width = Module(), self._grid, self._grid.widths[self._side]
        m.d.comb += self.next_read.eq(_after(m, self.read, name="read"))
        writes = []
        for at, is_across in enumerate(grid.directions[self._side]):
            write = grid.write(self._side, is_across)(
                _after(m, getattr(self, f"write{at}"), name=f"write{at}")
            )
            onward = Cat(write.lines >> 1, write.terms, write.address, write.elements >> is_across * width)
            m.d.comb += getattr(self, f"next_write{at}").eq(onward)
            writes.append((write, is_across))
        is_last = writes[-1][0].lines[0]

        def chosen(options: Sequence[hdl.Value]) -> hdl.Value:
            return options[0] if len(options) == 1 else Mux(is_last, options[1], options[0])

        address, words = Signal(len(self.read)), []
        m.d.comb += address.eq(chosen([write.address for write, _ in writes]))
        for term in range(grid.shape.terms):
            enable = Cat(write.lines[0] & write.terms[term] for write, _ in writes).any()
            word = chosen(
                [write.elements.word_select(0 if is_across else term, width) for write, is_across in writes]
            )
            bank = memory(m, f"bank{term}", 1 << len(address), en=enable, address=address, word=word)
            m.d.comb += bank.addr.eq(self.next_read)
            words.append(bank.data)
        m.d.comb += self.elements.eq(_after(m, Cat(words), name="elements"))
        return m


class Cell(wiring.Component):
    """The sums of one place in each block. Its operands follow `control` by 2 cycles."""

    def __init__(self, grid: Grid, arithmetic: Formula) -> None:
        self._grid, self._arithmetic, terms = grid, arithmetic, grid.shape.terms
        buses = {
            "control": grid.control.size,
            "left": terms * grid.widths[0],
            "right": terms * grid.widths[1],
        }
        buses |= {"drain": grid.access.size, "result": grid.total_width}
        if grid.start is None:
            buses |= {"fill": grid.access.size, "start": grid.total_width}
        super().__init__(_passing(buses))

    def elaborate(self, platform: object) -> Module:
        m, grid = Module(), self._grid
        controls = [grid.control(x) for x in taps(m, self.control, grid.revisit, name="control")]
        reading, choosing, writing = controls[1], controls[2], controls[-1]
        m.submodules.arithmetic = arithmetic = FormulaPipeline(self._arithmetic)
        total = arithmetic.outputs
        sums = memory(
            m, "sums", 1 << grid.shape.block_bits, en=writing.valid, address=writing.block, word=total
        )
        addend = _after(m, Mux(choosing.is_first, self._start(m, reading), sums.data), name="addend")
        m.d.comb += [
            self.next_control.eq(reading),
            self.next_left.eq(_after(m, self.left, name="left")),
            self.next_right.eq(_after(m, self.right, name="right")),
            sums.addr.eq(reading.block),
            arithmetic.inputs.eq(Cat(self.next_left, self.next_right, addend)),
        ]
        address = Cat(writing.block, writing.result_slot)
        results = memory(
            m, "results", 1 << len(address), en=writing.valid & writing.is_last, address=address, word=total
        )
        drain = self._pass_on(m, "drain")
        is_mine = _after(m, drain.rows[0], READ_LATENCY, name="is_mine")
        result = Mux(is_mine, _after(m, results.data, name="own"), self.result)
        m.d.comb += [results.addr.eq(drain.address), self.next_result.eq(_after(m, result, name="result"))]
        return m

    def _start(self, m: Module, reading: Any) -> hdl.Value:
        if self._grid.start is not None:
            return Const(self._grid.start, self._grid.total_width)
        fill = self._pass_on(m, "fill")
        m.d.comb += self.next_start.eq(_after(m, self.start, name="start"))
        starts = memory(
            m, "starts", 1 << len(fill.address), en=fill.rows[0], address=fill.address, word=self.next_start
        )
        m.d.comb += starts.addr.eq(Cat(reading.block, reading.start_slot))
        return starts.data

    def _pass_on(self, m: Module, name: str) -> Any:
        access = self._grid.access(_after(m, getattr(self, name), name=name))
        m.d.comb += getattr(self, f"next_{name}").eq(Cat(access.rows >> 1, access.address))
        return access


def _passing(buses: dict[str, int]) -> dict[str, wiring.Member]:
    return {name: In(width) for name, width in buses.items()} | {
        f"next_{name}": Out(width) for name, width in buses.items()
    }


class SystolicArray(wiring.Component):
    """Takes a step of a block in each cycle: its `control`, and where each side `read`s its operands.

    A write or a `fill` counts for steps from the next cycle on. A `drain` sees the results of steps that
    came more than `revisit` cycles before it, and gives a row of a block. It may sleep unless it is `awake`.
    Each of the `cells` has the arithmetic of one; they differ only in how many DSPs they use.
    """

    def __init__(self, grid: Grid, cells: Sequence[Formula]) -> None:
        self._cells = cells
        self._grid, row = grid, grid.shape.columns * grid.total_width
        members = {"awake": In(1), "control": In(grid.control), "drain": In(grid.access), "results": Out(row)}
        members |= {"fill": In(grid.access), "starts": In(row)}
        for side, directions in enumerate(grid.directions):
            members[f"read{side}"] = In(grid.address_bits(side))
            members |= {f"write{side}_{at}": In(grid.write(side, x)) for at, x in enumerate(directions)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m, grid, width = Module(), self._grid, self._grid.total_width
        rows, columns = grid.shape.rows, grid.shape.columns
        controls = taps(m, self.control.as_value(), rows, name="control")[1:]
        lefts = [{"control": x, "left": y} for x, y in zip(controls, self._feed(m, 0), strict=True)]
        drains = taps(m, self.drain.as_value(), columns - 1, name="drain")
        fills = taps(m, self.fill.as_value(), columns - 1, name="fill") if grid.start is None else []
        kinds = {x: Shared(functools.partial(Cell, grid, x), "product_cell") for x in self._cells}
        results = []
        for column, right in enumerate(self._feed(m, 1)):
            above = {"right": right, "drain": drains[column], "result": Const(0)}
            if fills:
                start = _after(m, self.starts.word_select(column, width), column, name=f"start{column}")
                above |= {"fill": fills[column], "start": start}
            for row in range(rows):
                shared = kinds[self._cells[column * rows + row]]
                m.submodules[f"cell{row}_{column}"] = cell = shared.instance(awake=self.awake)
                lefts[row], above = _through(m, cell, lefts[row]), _through(m, cell, above)
            wait = columns - 1 - column + grid.crossings
            results.append(_after(m, above["result"], wait, name=f"result{column}"))
        m.d.comb += self.results.eq(Cat(results))
        return m

    def _feed(self, m: Module, side: int) -> list[hdl.Value]:
        grid, name = self._grid, ("left", "right")[side]
        shared, elements = Shared(lambda: Feeder(grid, side), f"product_{name}_feeder"), []
        buses = {"read": getattr(self, f"read{side}")}
        buses |= {
            f"write{at}": getattr(self, f"write{side}_{at}") for at in range(len(grid.directions[side]))
        }
        for line in range(grid.shape.lines(side)):
            m.submodules[f"{name}_feeder{line}"] = feeder = shared.instance(awake=self.awake)
            buses = _through(m, feeder, buses)
            elements.append(feeder.elements)
        return elements


def _through(m: Module, stage: Any, buses: dict[str, Any]) -> dict[str, Any]:
    """Joins buses to a feeder or a cell, and gives them as they leave it."""
    m.d.comb += [getattr(stage, name).eq(bus) for name, bus in buses.items()]
    return {name: getattr(stage, f"next_{name}") for name in buses}
