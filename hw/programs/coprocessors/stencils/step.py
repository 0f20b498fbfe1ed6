"""One time step: for each stage, line buffers, a window that slides along them, and the lanes.

Nothing here stalls. Each valid word pushes another out, a fixed number of cycles later. That one has the
results for the word that came the step's `lag` earlier, so the last cells of a pass are pushed out by the
next pass, or by words that hold nothing. A step knows nothing of edges: masks travel with the cells.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from amaranth import hdl
from amaranth.hdl import Cat, Module, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, delay_line, memory
from tailrace.cores.parts import Family
from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.streams import held
from tailrace.hw.programs.coprocessors.stencils.form import Field, Offset, Stencil, Tap
from tailrace.hw.programs.coprocessors.stencils.formulas import Registers, read
from tailrace.hw.programs.coprocessors.stencils.lanes import CellUpdate, unpacked, width_of
from tailrace.hw.programs.coprocessors.stencils.tiling import BLOCK_DEPTH, Tiling
from tailrace.hw.programs.ir.values import BOOL, Integer, Value, wrap

IS_CELLS = Field("is_cells", BOOL, is_uniform=True)
IS_HEADER = Field("is_header", BOOL, is_uniform=True)
"""A header carries the scalars of one step. Each step takes the first of a row of them."""
_FLAGS = (IS_CELLS, IS_HEADER)
_ULTRA_DEPTH = 4096
_LEAST_BLOCK_DELAY = 8, 32
"""The cycles and bits from which a delay is a block RAM."""


class Cell(NamedTuple):
    """A field's number in that row, so many cells after the start of the word being computed."""

    field: Field
    row: Offset
    column: int


class Line(NamedTuple):
    """A line buffer, which takes the words of these fields from one row to an earlier one."""

    fields: tuple[Field, ...]
    newer: Offset
    older: Offset

    @property
    def rows(self) -> Offset:
        """How far apart they are."""
        return tuple(a - b for a, b in zip(self.newer, self.older, strict=True))


class StagePlan:
    """One stage, so many `lanes` wide, which also hands on the fields that are `kept`.

    `lane` has its taps and fields. `twin` has the same hardware, and is shared with other stages. If it
    `is_ultra`, its line buffers are deep enough to go into UltraRAM.
    """

    def __init__(
        self,
        stencil: Stencil,
        lane: CellUpdate,
        twin: CellUpdate,
        kept: Sequence[Field],
        lanes: int,
        *,
        is_ultra: bool,
    ) -> None:
        self._least_depth = _ULTRA_DEPTH if is_ultra else 1
        self.lane, self.twin, self.kept, self.lanes, self._taps = lane, twin, kept, lanes, stencil.taps
        self._centre = (0,) * stencil.rank
        early, late = ([stencil.taps[symbol] for symbol in part] for part in (lane.early, lane.late))
        self._waiting = self._cells([*late, *(Tap(field, self._centre) for field in kept)])
        self._window = list(dict.fromkeys([*self._cells(early), *self._waiting]))
        self.lead_row = max(cell.row for cell in self._window)
        self.lead_words = max(cell.column // lanes for cell in self._window)
        self.latency = 1 + twin.latency

    @cached_property
    def lines(self) -> list[Line]:
        """Fields that are read in the same rows share their buffers."""
        rows: dict[Field, set[Offset]] = defaultdict(lambda: {self.lead_row})
        for cell in self._window:
            rows[cell.field].add(cell.row)
        lines: dict[tuple[Offset, Offset], list[Field]] = defaultdict(list)
        for field, own in rows.items():
            for pair in pairwise(sorted(own, reverse=True)):
                lines[pair].append(field)
        return [Line(tuple(lines[pair]), *pair) for pair in sorted(lines, reverse=True)]

    def lag(self, tiling: Tiling) -> Value:
        """Words from one that enters to its results."""
        return tiling.distance(self.lead_row) + self.lead_words

    def pointer_bits(self, tiling: Tiling) -> int:
        """Enough for each line buffer, and to count the lag."""
        longest = [tiling.longest(line.rows) for line in self.lines]
        return (max(tiling.longest(self.lead_row) + self.lead_words + 1, 2, *longest) - 1).bit_length()

    def settings(self, tiling: Tiling) -> list[Value]:
        """The lag, and how far behind the writing each line buffer is read."""
        pointer = Integer.of(self.pointer_bits(tiling), signed=False)
        behind = (1 + tiling.size.read_registers - tiling.distance(line.rows) for line in self.lines)
        return [wrap(value, pointer) for value in (self.lag(tiling), *behind)]

    def buffers(self, tiling: Tiling) -> list[tuple[int, int]]:
        """The depth and the width of each line buffer."""
        depths = (1 << (tiling.longest(line.rows) - 1).bit_length() for line in self.lines)
        widths = (self._width(line.fields) for line in self.lines)
        return [(max(depth, self._least_depth), width) for depth, width in zip(depths, widths, strict=True)]

    def area(self, tiling: Tiling, family: Family) -> Area:
        """As predicted."""
        bits, total = self.pointer_bits(tiling), self.twin.area * self.lanes
        for depth, width in self.buffers(tiling):
            total += memory(depth, width, family) + Area(luts=bits, ffs=tiling.size.read_registers * width)
        ages = (self.lead_words - cell.column // self.lanes + 1 for cell in self._window)
        total += Area(
            ffs=sum(age * cell.field.type.width for age, cell in zip(ages, self._window, strict=True))
        )
        total += _delay_area(self.twin.wait, width_of(cell.field for cell in self._waiting), family)
        total += delay_line(self.twin.latency - self.twin.wait, self._width(self.kept), family)
        return total + Area(luts=bits + 4, ffs=bits + self.latency)

    def build(
        self,
        m: Module,
        tiling: Tiling,
        family: Family,
        valid: hdl.Value,
        words: Mapping[Field, hdl.Value],
        settings: Sequence[hdl.Value],
        parameters: hdl.Value,
    ) -> tuple[hdl.Value, dict[Field, hdl.Value]]:
        """The valid bit and the fields that leave."""
        lag, *behind = settings
        pointer, is_primed = Signal(self.pointer_bits(tiling)), Signal()
        with m.If(valid):
            m.d.sync += [pointer.eq(pointer + 1), is_primed.eq(is_primed | (pointer == lag))]

        rows = {(field, self.lead_row): word for field, word in words.items()}
        for number, (depth, width) in enumerate(self.buffers(tiling)):
            line, name, reads_at = self.lines[number], f"line{number}", pointer + behind[number]
            newer = [rows[field, line.newer] for field in line.fields]
            is_ultra = memory(depth, width, family).urams > 0
            older = _ring(
                m, name, depth, Cat(newer), valid, pointer, reads_at[: len(pointer)], is_ultra=is_ultra
            )
            for age in range(tiling.size.read_registers):
                older = held(m, older, valid, name=f"{name}_read{age}")
            rows |= {
                (field, line.older): part for field, part in zip(line.fields, _cut(older, newer), strict=True)
            }

        window = self._slide(m, valid, rows)
        for flag in _FLAGS:  # until the lag has passed, the buffers give junk
            (cell,) = self._cells([Tap(flag, self._centre)])
            window[cell] &= is_primed
        waiting = [window[cell] for cell in self._waiting]
        waited = _cut(_delayed(m, Cat(waiting), self.twin.wait, "waiting"), waiting)
        late = dict(zip(self._waiting, waited, strict=True))

        results = []
        for number in range(self.lanes):
            m.submodules[f"lane{number}"] = lane = self.twin.module.instance()
            m.d.comb += [
                lane.early.eq(Cat(window[self._cell(self._taps[x], number)] for x in self.lane.early)),
                lane.late.eq(Cat(late[self._cell(self._taps[x], number)] for x in self.lane.late)),
                lane.parameters.eq(parameters),
            ]
            results.append(unpacked(lane.results, self.lane.fields))
        leaving = {field: Cat(result[field] for result in results) for field in self.lane.fields}
        for field in self.kept:
            word = Cat(late[cell] for cell in self._cells([Tap(field, self._centre)]))
            leaving[field] = taps(m, word, self.twin.latency - self.twin.wait, name="kept")[-1]
        return delay_bit(m, valid, self.latency, name="valid", reset=True), leaving

    def _slide(
        self, m: Module, valid: hdl.Value, rows: Mapping[tuple[Field, Offset], hdl.Value]
    ) -> dict[Cell, hdl.Value]:
        """The window, a cycle after each valid word."""
        recent: dict[tuple[Field, Offset], list[hdl.Value]] = {}
        window = {}
        for cell in self._window:
            line = recent.setdefault(cell[:2], [rows[cell[:2]]])
            word, column = divmod(cell.column, self.lanes)
            while len(line) <= (age := self.lead_words - word + 1):
                line.append(held(m, line[-1], valid, name=f"window{len(line)}"))
            window[cell] = line[age].word_select(column, cell.field.type.width)
        return window

    def _cell(self, tap: Tap, lane: int) -> Cell:
        return Cell(tap.field, tap.offset[:-1], 0 if tap.field.is_uniform else lane + tap.offset[-1])

    def _cells(self, read: Iterable[Tap]) -> list[Cell]:
        return list(dict.fromkeys(self._cell(tap, lane) for tap in read for lane in range(self.lanes)))

    def _width(self, fields: Iterable[Field]) -> int:
        return sum(word_width(field, self.lanes) for field in fields)


class StepPlan:
    """All stages, so many `lanes` wide. `word` has the fields that enter a step, and leave it.

    `announced` has a field of the header for each scalar that the stages read.
    """

    def __init__(
        self,
        stencil: Stencil,
        arithmetic: Sequence[tuple[CellUpdate, CellUpdate]],
        lanes: int,
        *,
        is_ultra: bool,
    ) -> None:
        self.stencil, self.lanes = stencil, lanes
        self.announced = {
            x: Field("header", x.type, is_uniform=True) for x in (stencil.active, *stencil.tables)
        }
        self.word = [*_FLAGS, *self.announced.values(), *stencil.streamed]
        results = {state.source.field: state.result for state in stencil.states}
        self.leaving = [results.get(field, field) for field in self.word]
        self.stages: list[StagePlan] = []
        needed = self.leaving
        for lane, twin in reversed(arithmetic):
            kept = [field for field in dict.fromkeys(needed) if field not in lane.fields]
            self.stages.insert(0, StagePlan(stencil, lane, twin, kept, lanes, is_ultra=is_ultra))
            needed = [*kept, *(stencil.taps[symbol].field for symbol in lane.early + lane.late)]
        self.latency = sum(stage.latency for stage in self.stages)
        self.width = sum(word_width(field, lanes) for field in self.word)

    def packed(self, words: Mapping[Field, hdl.Value]) -> hdl.Value:
        """A word, from its fields."""
        return Cat(words[field] for field in self.word)

    def unpacked(self, word: hdl.Value) -> dict[Field, hdl.Value]:
        """A word's fields."""
        sizes = [range(word_width(field, self.lanes)) for field in self.word]
        return dict(zip(self.word, _cut(word, sizes), strict=True))


class TimeStep(wiring.Component):
    """One time step of a stencil, with its line buffers and lanes.

    `settings` and `is_running` are handed on a cycle later. While that is low, the step is emptied.
    """

    def __init__(self, plan: StepPlan, tiling: Tiling, family: Family, registers: Registers) -> None:
        self._plan, self._tiling, self._family, self._registers = plan, tiling, family, registers
        self._settings = step_settings(plan, tiling, registers)
        widths = {
            "valid": 1,
            "word": plan.width,
            "is_running": 1,
            "settings": max(width_of(self._settings), 1),
        }
        members = {name: In(width) for name, width in widths.items()}
        super().__init__(members | {f"next_{name}": Out(width) for name, width in widths.items()})

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        m.d.sync += self.next_is_running.eq(self.is_running)
        m.d.comb += self.next_settings.eq(taps(m, self.settings, 1, name="settings")[1])
        signals = unpacked(self.next_settings, self._settings)

        valid, words = self.valid, plan.unpacked(self.word)
        follows_header = held(m, words[IS_HEADER], valid, name="follows_header", reset=True)
        is_own = valid & words[IS_HEADER] & ~follows_header
        words |= {
            field: held(m, words[own], is_own, name=field.name) for field, own in plan.announced.items()
        }
        words[IS_HEADER] &= follows_header
        for number, stage in enumerate(plan.stages):
            inner = Module()
            settings = [read(self._registers(value), signals) for value in stage.settings(self._tiling)]
            parameters = Cat(signals[symbol] for symbol in stage.lane.parameters)
            valid, words = stage.build(inner, self._tiling, self._family, valid, words, settings, parameters)
            m.submodules[f"stage{number}"] = ResetInserter(~self.next_is_running)(inner)
        m.d.comb += [
            self.next_valid.eq(valid),
            self.next_word.eq(Cat(words[field] for field in plan.leaving)),
        ]
        return m


def step_settings(plan: StepPlan, tiling: Tiling, registers: Registers) -> list[Value]:
    """The symbols of the registers that a step reads."""
    values = [registers(value) for stage in plan.stages for value in stage.settings(tiling)]
    values += [symbol for stage in plan.stages for symbol in stage.lane.parameters]
    return [value for value in dict.fromkeys(values) if value.constant is None]


def word_width(field: Field, lanes: int) -> int:
    """The bits that a field takes in a word."""
    return field.type.width * (1 if field.is_uniform else lanes)


def _cut(word: hdl.Value, like: Sequence[Any]) -> list[hdl.Value]:
    """Its parts, as long as each of those."""
    parts, start = [], 0
    for each in like:
        parts.append(word[start : start + len(each)])
        start += len(each)
    return parts


def _ring(
    m: Module,
    name: str,
    depth: int,
    word: hdl.Value,
    enable: hdl.Value,
    writes_at: hdl.Value,
    reads_at: hdl.Value,
    *,
    is_ultra: bool = False,
) -> hdl.Value:
    """The read register of a memory that is written, and read elsewhere, whenever `enable` is high."""
    attrs = {"no_rw_check": 1, **({"ram_style": "ultra"} if is_ultra else {})}
    m.submodules[name] = entries = Memory(shape=len(word), depth=depth, init=[], attrs=attrs)
    writing, reading = entries.write_port(), entries.read_port()
    m.d.comb += [
        writing.addr.eq(writes_at),
        writing.data.eq(word),
        writing.en.eq(enable),
        reading.addr.eq(reads_at),
        reading.en.eq(enable),
    ]
    return reading.data


def _is_in_block(cycles: int, width: int) -> bool:
    least_cycles, least_width = _LEAST_BLOCK_DELAY
    return cycles >= least_cycles and width >= least_width


def _delayed(m: Module, word: hdl.Value, cycles: int, name: str) -> hdl.Value:
    """The word as it was so many cycles ago. Block RAM is plentiful here, and LUTs are not."""
    if not _is_in_block(cycles, len(word)):
        return taps(m, word, cycles, name=name)[-1]
    depth = max(BLOCK_DEPTH, 1 << ceil_log2(cycles))
    reads_at = Signal(range(depth), name=f"{name}_reads_at", reset_less=True)
    writes_at = Signal(range(depth), name=f"{name}_writes_at", reset_less=True, init=cycles - 2)
    m.d.sync += [reads_at.eq(reads_at + 1), writes_at.eq(reads_at + cycles - 1)]
    return taps(m, _ring(m, name, depth, word, hdl.Const(1), writes_at, reads_at), 1, name=name)[1]


def _delay_area(cycles: int, width: int, family: Family) -> Area:
    if not _is_in_block(cycles, width):
        return delay_line(cycles, width, family)
    bits = ceil_log2(max(BLOCK_DEPTH, cycles))
    return memory(1 << bits, width, family) + Area(luts=4, ffs=width + 2 * bits)
