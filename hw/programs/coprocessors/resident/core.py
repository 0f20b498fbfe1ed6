"""The coprocessor's top module: the path of a beat from the memory, through one unit, to its target."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Signal, unsigned
from amaranth.lib import wiring

from tailrace.hw.fabric.delay import delay, taps
from tailrace.hw.fabric.elastic import Fifo, ResultQueue, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import held, moves
from tailrace.hw.programs.coprocessors.products.core import SETTLING
from tailrace.hw.programs.coprocessors.products.formulas import FormulaPipeline
from tailrace.hw.programs.coprocessors.resident.encoding import TransferFields
from tailrace.hw.programs.coprocessors.resident.grid import Bank, Cell, ReducerPipeline
from tailrace.hw.programs.coprocessors.resident.instructions import (
    ANSWER,
    MEMORY,
    File,
    Operation,
    Register,
    Unit,
)
from tailrace.hw.programs.coprocessors.resident.issue import instruction_layout, issue
from tailrace.hw.programs.coprocessors.resident.plan import TILE_STAGE, Plan
from tailrace.hw.programs.coprocessors.resident.transfers import Step, Transfers
from tailrace.hw.programs.device.ports import EnginePorts
from tailrace.hw.programs.device.shifters import rotate_down
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.signals import resized, shape_of

QUEUE_DEPTH = 16
"""The instructions by which the sequencer may run ahead."""


class Core(wiring.Component):
    """Its registers are a transfer's fields, and then an instruction's."""

    def __init__(self, plan: Plan, transfers: Transfers, ports: EnginePorts) -> None:
        self._parts = plan, transfers, ports
        super().__init__(ports.signature)

    def elaborate(self, platform: object) -> Module:
        return _Builder(self, *self._parts).m


class _Write(NamedTuple):
    """A result, a cycle before its unit's latency. A write to memory has the tile's `rows` and `columns`."""

    valid: hdl.Value
    address: hdl.Value
    lanes: hdl.Value
    rows: hdl.Value
    columns: hdl.Value
    is_down: hdl.Value


class _Builder:
    def __init__(self, core: Any, plan: Plan, transfers: Transfers, ports: EnginePorts) -> None:
        self.m = m = Module()
        self.plan, self.units, self.side = plan, plan.units, plan.side
        registers, count = ports.registers_of(core), len(TransferFields._fields)
        given = TransferFields(*registers[:count])
        m.submodules.queue = queue = Fifo(instruction_layout(plan), depth=QUEUE_DEPTH)
        self.beats = issue(m, plan, queue.o)
        self.follow()

        # An instruction waits for room in the queue, and a transfer for the end of all that is in it.
        waits, is_transfer, is_answered = Signal(name="call_waits"), given.loads | given.stores, Signal()
        is_called, is_queued = core.start | waits, moves(queue.i)
        transfer_begins = waits & is_transfer & self.beats.is_empty & ~self.awake
        m.d.comb += [
            queue.i.valid.eq(is_called & ~is_transfer & ~given.receives),
            queue.i.payload.eq(Cat(registers[count:], core.caller)),
            core.is_serving.eq(self.beats.waits),
            core.serving.eq(self.at[0].caller),
        ]
        m.d.sync += waits.eq(is_called & ~is_queued & ~transfer_begins & ~is_answered)
        self.picked = [
            Signal(self.side * self.units.element.width, reset_less=True) for _ in range(plan.group)
        ]
        begins = delay_bit(m, transfer_begins, SETTLING, name="transfer_begins", reset=True)
        step = transfers.place(m, core, given, begins, self.picked)

        self.read(step)
        self.vectors = {
            x: Signal(self.side * self.units.widths[x], name=_name(x)) for x in self.units.written
        }
        self.writes: dict[Register, list[_Write]] = defaultdict(list)
        self.update()
        for number, unit in enumerate(self.units.all):
            self.run(unit, f"{unit.operation.value}{number}")
        self.write_memory(step)
        for register in self.units.written:
            if register not in (MEMORY, ANSWER):
                self.write_vector(register)

        if ANSWER in self.writes:
            m.submodules.answers = answers = ResultQueue(len(core.results), depth=self.units.answers)
            answer = self.merged(ANSWER)
            m.d.comb += [
                answers.i.valid.eq(answer.valid),
                answers.i.payload.eq(answer.lanes),
                answers.o.ready.eq(is_called & given.receives),
                is_answered.eq(moves(answers.o)),
                core.results.eq(answers.o.payload),
            ]
        returns = delay_bit(m, is_queued | step.is_done, 1, name="returns", reset=True)
        m.d.comb += core.done.eq(returns | is_answered)
        m.d.sync += core.progress.eq(self.awake | step.writes | step.reads)

    def follow(self) -> None:
        """A beat at each stage, with the lanes that its spans have."""
        m, plan, (goes, beat, *_) = self.m, self.plan, self.beats
        self.at: list[Any] = [beat.shape()(x) for x in taps(m, beat.as_value(), plan.longest, name="beat")]
        self.valid = Signal(plan.longest + 2, name="valid")
        m.d.sync += self.valid.eq(Cat(Const(0), goes, self.valid[1:]))
        remaining = Signal(range(plan.longest + 2), name="remaining")
        m.d.sync += remaining.eq(Mux(goes, plan.longest + 1, remaining - remaining.any()))
        self.awake = remaining.any()

        def mask(top: hdl.Value, more: hdl.Value, name: str) -> list[hdl.Value]:
            lanes = range(self.side)
            inside = Cat(
                (top.as_signed() >= lanes[-1] - k) & (more.as_signed() >= k - self.side) for k in lanes
            )
            return taps(m, inside, plan.longest, name=name)

        self.outer = mask(beat.outer_top, beat.outer_more, "outer_mask")
        self.inner = mask(beat.inner_top, beat.inner_more, "inner_mask")

    def read(self, step: Step) -> None:
        """A beat's `tile`, by row and column; and then its `line`, with each lane's index."""
        m, plan, side, width = self.m, self.plan, self.side, self.units.element.width
        shared, beat = Shared(lambda: Bank(plan), "resident_bank"), self.at[0]
        self.banks = [shared.instance() for _ in range(side)]
        address = delay(m, Mux(step.reads, step.tile, beat.read), 1, name="read_address")
        for row, bank in enumerate(self.banks):
            m.submodules[f"bank{row}"] = bank
            m.d.comb += bank.read.eq(address)
        self.tile = [[bank.elements.word_select(k, width) for k in range(side)] for bank in self.banks]

        low = plan.group.bit_length() - 1
        choice = Mux(step.reads, Cat(step.lane, Const(0))[low:], Cat(beat.lane, beat.reads_down)[low:])
        choice = delay(m, choice, TILE_STAGE, name="choice")
        lines = [*map(Cat, self.tile), *map(Cat, zip(*self.tile, strict=True))]
        m.d.sync += [word.eq(select(choice, lines[k :: plan.group])) for k, word in enumerate(self.picked)]
        newest = delay(m, select(self.at[TILE_STAGE + 1].lane[:low], self.picked), 1, name="newest")
        older, early = held(m, newest, self.valid[TILE_STAGE + 2], name="older"), self.at[TILE_STAGE + 1]
        are_older = delay(m, Cat(early.primes & (early.shift <= k) for k in range(side)), 1, name="are_older")
        merged = Cat(
            Mux(x, older.word_select(k, width), newest.word_select(k, width)) for k, x in enumerate(are_older)
        )
        self.line = rotate_down(m, merged, self.at[TILE_STAGE + 2].shift, width, side * width)
        top = self.at[plan.line_stage - 1].outer_top
        self.indices = [
            delay(m, (top - (side - 1 - k))[: len(top) - 1], 1, name="index") for k in range(side)
        ]

    def inputs(self, symbols: Iterable[Value], outer: int, inner: int = 0, element: Any = None) -> hdl.Value:
        """Their patterns in one cell, which has that `element`, or else in one lane."""
        patterns = []
        for x in symbols:
            register = self.units.registers[x]
            if register == MEMORY:
                word = self.line.word_select(outer, self.units.element.width) if element is None else element
                word = resized(resized(word, shape_of(self.units.element)), shape_of(x.type))
            elif register.file is File.INDEX:
                word = self.indices[outer]
            elif register.file is File.SCALAR:
                word = self.at[self.plan.line_stage][_name(register)]
            else:
                lane = inner if register.file is File.RIGHT else outer
                word = self.vectors[register].word_select(lane, self.units.widths[register])
            patterns.append(_resized(word, x.type.width))
        return Cat(patterns)

    def runs(self, unit: Unit, stage: int) -> hdl.Value:
        """Whether a beat of that unit is at that stage."""
        is_own = self.at[stage - 1].unit == self.units.all.index(unit)
        return delay_bit(self.m, self.valid[stage - 1] & is_own, 1, name="runs", reset=True)

    def update(self) -> None:
        """The cells, which all updates share."""
        if not self.units.of(Operation.UPDATE):
            return
        m, formula = self.m, self.units.cell
        shared, (which, *symbols) = Shared(lambda: Cell(formula), "resident_cell"), formula.inputs
        unit = _resized(self.at[TILE_STAGE].unit, which.type.width)
        for row, bank in enumerate(self.banks):
            for column, element in enumerate(self.tile[row]):
                m.submodules[f"cell{row}_{column}"] = cell = shared.instance(awake=self.awake)
                m.d.comb += [
                    cell.inputs.eq(Cat(unit, self.inputs(symbols, row, column, element))),
                    bank.cells[column].eq(cell.outputs),
                ]

    def run(self, unit: Unit, name: str) -> None:
        """Places its hardware, and offers its results to its targets."""
        stage = self.plan.latency(unit) - 1
        beat, valid, outer, inner = (
            self.at[stage],
            self.runs(unit, stage),
            self.outer[stage],
            self.inner[stage],
        )
        lanes: Sequence[hdl.Value] = []
        if unit.operation is Operation.MAP:
            lanes, whens = self.map(unit, name)
            outer &= whens
        elif unit.operation is Operation.FOLD:
            lanes, valid = [self.fold(unit, name)], valid & beat.outer_more[-1]
        elif unit.operation is Operation.SUM:
            lanes, valid, inner = self.sum(unit, name), valid & beat.inner_more[-1], Const(1, self.side)
        rows, columns = Mux(beat.writes_down, outer, inner), Mux(beat.writes_down, inner, outer)
        for target in self.units.targets[unit]:
            is_own = valid & (beat.target == self.units.written.index(target))
            word = Cat(_resized(lane, self.units.widths[target]) for lane in lanes)
            self.writes[target].append(_Write(is_own, beat.write, word, rows, columns, beat.writes_down))

    def map(self, unit: Unit, name: str) -> tuple[list[hdl.Value], hdl.Value]:
        """Each lane's value, and whether to write it."""
        inputs = [self.inputs(self.units.inputs(unit), lane) for lane in range(self.side)]
        if not (formula := self.units.lane(unit)):
            return inputs, Const(1).replicate(self.side)
        shared, outputs = Shared(lambda: FormulaPipeline(formula), f"resident_{name}"), []
        for lane, word in enumerate(inputs):
            self.m.submodules[f"{name}_lane{lane}"] = pipeline = shared.instance(awake=self.awake)
            self.m.d.comb += pipeline.inputs.eq(word)
            outputs.append(pipeline.outputs)
        return [word[:-1] for word in outputs], Cat(word[-1] for word in outputs)

    def fold(self, unit: Unit, name: str) -> hdl.Value:
        stage, symbols = self.plan.line_stage, self.units.inputs(unit)
        terms = Cat(Cat(self.outer[stage][k], self.inputs(symbols, k)) for k in range(self.side))
        return self.reduce(unit, name, stage, self.beats.begins, [terms])[0]

    def sum(self, unit: Unit, name: str) -> list[hdl.Value]:
        symbols, directions, mask = (
            self.units.inputs(unit),
            self.units.directions[unit],
            self.inner[TILE_STAGE],
        )
        is_down = self.at[TILE_STAGE].reads_down if len(directions) > 1 else None

        def term(outer: int, inner: int) -> hdl.Value:
            down, along = self.tile[outer][inner], self.tile[inner][outer]
            element = (
                (down if True in directions else along) if is_down is None else Mux(is_down, down, along)
            )
            return Cat(mask[inner], self.inputs(symbols, outer, inner, element))

        terms = [Cat(term(outer, inner) for inner in range(self.side)) for outer in range(self.side)]
        return self.reduce(unit, name, TILE_STAGE, self.beats.starts_row, terms)

    def reduce(
        self, unit: Unit, name: str, stage: int, begins: hdl.Value, terms: list[Any]
    ) -> list[hdl.Value]:
        """A reducer for each word of terms at that stage. Gives their totals."""
        m, totals = self.m, []
        shared = Shared(lambda: ReducerPipeline(self.plan.reducer(unit)), f"resident_{name}")
        valid, begins = self.runs(unit, stage), delay(m, begins, stage, name=f"{name}_begins")
        for lane, word in enumerate(terms):
            m.submodules[f"{name}_reducer{lane}"] = reducer = shared.instance(awake=self.awake)
            m.d.comb += [reducer.valid.eq(valid), reducer.begins.eq(begins), reducer.inputs.eq(word)]
            totals.append(reducer.total)
        return totals

    def merged(self, target: Register) -> _Write:
        """Whichever unit's write is valid, or else zeros."""
        words = self.writes[target]
        columns = ([Mux(x.valid, x[at], 0) for x in words] for at in range(len(_Write._fields)))
        return _Write(*(functools.reduce(operator.or_, column, Const(0)) for column in columns))

    def write_vector(self, register: Register) -> None:
        """And read it, so that it arrives with the tile or the line."""
        m, plan, write, name = self.m, self.plan, self.merged(register), _name(register)
        valid = delay_bit(m, write.valid, 1, name=f"{name}_writes", reset=True)
        address = delay(m, write.address, 1, name=f"{name}_address")
        word = delay(m, write.lanes, 1, name=f"{name}_word")
        read = memory(m, f"{name}_entries", plan.entries, en=valid, address=address, word=word)
        stage = plan.read_stage(register.file)
        top = self.at[stage].inner_top if register.file is File.RIGHT else self.at[stage].outer_top
        wait = (plan.line_stage if register.file is File.OPERAND else TILE_STAGE) - stage - 1
        m.d.comb += [
            read.addr.eq(top[plan.side_bits :]),
            self.vectors[register].eq(delay(m, read.data, wait, name=f"{name}_read")),
        ]

    def write_memory(self, step: Step) -> None:
        m, side, group, width = self.m, self.side, self.plan.group, self.units.element.width
        write, loads = self.merged(MEMORY), step.writes
        in_group = Cat(step.lane == row - row % group for row in range(side))
        rows = delay(m, _resized(Mux(loads, in_group, write.rows), side), 1, name="write_rows")
        columns = delay(m, write.columns | loads.replicate(side), 1, name="write_columns")
        address = delay(m, Mux(loads, step.tile, write.address), 1, name="write_address")
        is_down = delay(m, write.is_down, 1, name="writes_down")
        lines = [delay(m, Mux(loads, row, write.lanes), 1, name="write_line") for row in step.rows]
        for row, bank in enumerate(self.banks):
            m.d.comb += [
                bank.write.eq(address),
                bank.columns.eq(Mux(rows[row], columns, 0)),
                bank.is_down.eq(is_down),
                bank.row.eq(lines[row % group]),
                bank.column.eq(lines[0].word_select(row, width)),
            ]
        if updates := self.units.of(Operation.UPDATE):
            stage = self.plan.latency(updates[0])
            is_update = delay(m, self.valid[stage - 1] & self.at[stage - 1].is_update, 1, name="is_update")
            m.d.comb += [bank.is_update.eq(is_update) for bank in self.banks]


def _name(register: Register) -> str:
    return f"{register.file.value}{register.number}"


def _resized(word: hdl.Value, width: int) -> hdl.Value:
    return resized(word.as_unsigned(), unsigned(width))
