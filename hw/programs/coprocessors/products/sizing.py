"""Find the shapes of array that are worth offering to the budget."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.graph.distance import crossing_stages
from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.coprocessors.products.array import READ_LATENCY, bank_memory, cell_memories
from tailrace.hw.programs.coprocessors.products.coprocessor import ProductCoprocessor, Sizes
from tailrace.hw.programs.coprocessors.products.cycles import Forecast
from tailrace.hw.programs.coprocessors.products.edges import Lane, port_width
from tailrace.hw.programs.coprocessors.products.formulas import width_of
from tailrace.hw.programs.coprocessors.products.plan import Plan
from tailrace.hw.programs.coprocessors.products.product import COLUMN, ROW, TERM, product_of
from tailrace.hw.programs.coprocessors.products.shape import Shape
from tailrace.hw.programs.coprocessors.products.work import Work
from tailrace.hw.programs.device.area import port_area
from tailrace.hw.programs.device.ports import LoadPort, StorePort
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.target import Target

_TERMS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 28, 32)
_MOST_SERIAL_TERMS = 12
_REPRODUCIBLE_BYTES = 16
"""Of a fused step's terms, if its bits may not depend on the budget. Any part's line holds so many."""
_LINES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 24, 28, 30, 32)
_MOST_BLOCKS, _MOST_WORDS = 512, 256
"""Of a tile, and of an operand's chunk in one bank."""
_SCALES = {1.0: 0.6, 0.7: 0.15, 3.0: 0.25}
"""Of the example's sizes, with the weight of each in the choice, so that speed does not hang on one."""
_DSP_HEADROOM = 1.2
"""The array may take so many times its share of the budget's LUTs as its share of the DSPs."""
_MOST_LUT_SHARE, _MOST_DSP_SHARE, _MOST_RAM_SHARE = 0.95, 0.985, 0.7
_FINE_SHARE, _FINE_STEP, _COARSE_STEP = 0.5, 1.02, 1.5
"""From that share of the budget on, the offers' speeds lie closer together."""
_TYPICAL_SHAPE = Shape(rows=6, columns=8, terms=8, row_blocks=12, column_blocks=8, steps=6)
_TURNS = Area(luts=400, ffs=600)
"""What it takes for the edges and the grid to take turns."""
_LARGE_BUDGET = 100_000


class ProductKind:
    """The products of a program that have one recurrence, and so share one array."""

    def __init__(self) -> None:
        self._work = functools.cache(lambda calls, timing: Work([product_of(call) for call in calls], timing))

    def options(self, calls: Sequence[Offload], target: Target, limit: Area) -> Sequence[ProductCoprocessor]:
        """Those worth choosing from, smallest first."""
        work = self._work(tuple(calls), target.catalog.timing)
        return [
            ProductCoprocessor(calls, work, x, target.memory) for x in _Search(work, target, limit).best()
        ]


class _Cell(NamedTuple):
    """A cell's arithmetic with few DSPs and with many."""

    lean: Area
    rich: Area
    latency: int


class _Frame(NamedTuple):
    """A grid of cells without its tiles, its rough LUTs, and how many of its cells use more DSPs."""

    rows: int
    columns: int
    terms: int
    luts: float = 0
    rich: int = 0


class _Search:
    """Tries frames with a rough area, and for the best of them tiles that suit the example's sizes."""

    def __init__(self, work: Work, target: Target, limit: Area) -> None:
        self.work, self.memory, self.limit = work, target.memory, limit
        self.forecasts = {
            s: [Forecast(x, target.estimates, self.memory, s) for x in work.products] for s in _SCALES
        }
        self.control = sum((x.area for x in Plan(work, _TYPICAL_SHAPE, self.memory.depth).walkers), _TURNS)
        is_serial = work.arithmetic.is_serial
        self.terms = [x for x in _TERMS if not is_serial or x <= _MOST_SERIAL_TERMS]
        if target.reproducible and work.arithmetic.is_fused:
            widest = max((stream.size for x in work.loaders for stream in x.lane.streams), default=1)
            self.terms = [max(_REPRODUCIBLE_BYTES // widest, 1)]
        self.samples = (1, 3) if is_serial else (4, 16) if limit.luts > _LARGE_BUDGET else (2, 6)
        self.lean_price = (
            None
            if work.cell(self.samples[0], None).area.dsps < work.cell(self.samples[0], 0).area.dsps
            else math.inf
        )
        self.edge, self.cell = functools.cache(self._edge), functools.cache(self._cell)
        self.brams = functools.cache(self._brams)

    def best(self) -> list[Sizes]:
        """Each is larger and faster than the one before. There is one, even if it does not fit."""
        frames = [x for sizes in itertools.product(_LINES, _LINES, self.terms) if (x := self.frame(*sizes))]
        pairs = [(frame, shape) for frame in self.promising(frames) for shape in self.shapes(frame)]
        if not pairs:
            least = _Frame(1, 1, self.terms[0])
            return [self.sizes(least, Shape(*least[:3], 4, max(self.work.least_columns, 4), 2))]
        times = self.times([shape for _, shape in pairs])
        front: list[int] = []
        for at in np.lexsort((times, [frame.luts for frame, _ in pairs])):
            front += [at] if not front or times[at] < times[front[-1]] else []
        offers = front[-1:]
        for at in reversed(front):
            step = _FINE_STEP if pairs[at][0].luts > _FINE_SHARE * self.limit.luts else _COARSE_STEP
            offers += [at] if times[at] > step * times[offers[-1]] else []
        return [self.sizes(*pairs[at]) for at in reversed(offers)]

    def sizes(self, frame: _Frame, shape: Shape) -> Sizes:
        cell, lean = self.cell(frame.terms), shape.cells - frame.rich
        area = self.control + cell.rich * frame.rich + cell.lean * lean
        grid = replace(self.work.grid(shape, cell.latency), crossings=crossing_stages(area, self.work.timing))
        return Sizes(grid, [0] * frame.rich + [self.lean_price] * lean, area)

    def times(self, shapes: Sequence[Shape]) -> Any:
        """A weighted geometric mean of the cycles at several sizes."""
        columns = np.array([list(vars(shape).values()) for shape in shapes]).T
        together = Shape(*columns[..., np.newaxis, np.newaxis])
        revisit = np.reshape([self.cell(x.terms).latency + READ_LATENCY + 1 for x in shapes], (-1, 1, 1))
        return math.prod(
            sum(x.cycles(together, revisit) for x in self.forecasts[scale]) ** weight
            for scale, weight in _SCALES.items()
        )

    def promising(self, frames: Sequence[_Frame]) -> list[_Frame]:
        """Those that, with one likely tile, are nearly as fast as any that is no larger."""
        if not (frames := sorted(frames, key=lambda frame: frame.luts)):
            return []
        times = self.times([self.likely(frame) for frame in frames])
        slack = np.array([1.15 if x.luts > _FINE_SHARE * self.limit.luts else 1 for x in frames])
        return list(itertools.compress(frames, times <= slack * np.minimum.accumulate(times)))

    def likely(self, frame: _Frame) -> Shape:
        """Large enough to hide the cells' latency, and for the loaders to keep up."""
        cells = frame.rows * frame.columns
        side = max(1.2 * cells, math.sqrt(2 * cells * self.cell(frame.terms).latency), 32)
        rows, columns = (math.ceil(side / lines) for lines in (frame.rows, frame.columns))
        return Shape(frame.rows, frame.columns, frame.terms, rows, columns, 96 // frame.terms)

    def shapes(self, frame: _Frame) -> list[Shape]:
        """With tiles and chunks that divide the largest product evenly."""
        counts = max((x.counts for x in self.forecasts[1]), key=math.prod)

        def lengths(axis: int, grain: int, sizes: Sequence[int]) -> set[int]:
            return {math.ceil(counts[axis] / math.ceil(counts[axis] / size) / grain) for size in sizes}

        sizes = (16, 32, 48, 64, 96, 128, 256)
        least = math.ceil(self.work.least_columns / frame.columns)
        columns = {max(x, least) for x in lengths(COLUMN, frame.columns, sizes)}
        tiles = itertools.product(
            sorted(lengths(ROW, frame.rows, sizes)),
            sorted(columns),
            sorted(lengths(TERM, frame.terms, (16, 40, 80, 128))),
        )
        found = (
            Shape(*frame[:3], *x)
            for x in tiles
            if x[0] * x[1] <= _MOST_BLOCKS and max(x[:2]) * x[2] <= _MOST_WORDS
        )
        return [
            x
            for x in found
            if self.brams(frame, x.block_bits, x.word_bits(0), x.word_bits(1))
            <= _MOST_RAM_SHARE * self.limit.brams
        ]

    def frame(self, rows: int, columns: int, terms: int) -> _Frame | None:
        """With as many DSPs as suit its LUTs, if it can fit the budget."""
        work, cells, limit = self.work, rows * columns, self.limit
        lean, rich, _ = self.cell(terms)
        if cells * rich.luts > limit.luts or cells * lean.dsps > limit.dsps:
            return None
        lanes = [(x.lane, (rows, columns)[x.side] if x.is_across else terms) for x in work.loaders]
        edges = [self.edge(*x) for x in (*lanes, (work.filler, columns), (work.drainer, columns)) if x[0]]
        if None in edges:
            return None
        fixed = sum(filter(None, edges), self.control)
        choices = (
            lines * terms * width_of(work.elements[side]) * (len(work.directions[side]) - 1)
            for side, lines in enumerate((rows, columns))
        )
        luts = fixed.luts + sum(choices) + cells * (lean.luts + 3 * width_of(work.totals))
        dsps = fixed.dsps + cells * lean.dsps
        saved, spent = lean.luts - rich.luts, max(rich.dsps - lean.dsps, 1)
        rate = _DSP_HEADROOM * limit.dsps / max(limit.luts, 1)
        count = min(
            (rate * luts - dsps) / (spent + rate * saved), (_MOST_DSP_SHARE * limit.dsps - dsps) / spent
        )
        count = min(max(int(count), 0), cells) if saved > 0 else 0
        luts, dsps = luts - count * saved, dsps + count * spent
        return (
            _Frame(rows, columns, terms, luts, count)
            if luts <= _MOST_LUT_SHARE * limit.luts and dsps <= limit.dsps
            else None
        )

    def _cell(self, terms: int) -> _Cell:
        """In line with two sample cells."""
        (few, many), scale = self.samples, float if self.work.arithmetic.is_serial else math.log2

        def area(price: float | None) -> Area:
            low, high = (self.work.cell(x, price).area for x in self.samples)
            return low + (high + low * -1) * ((terms - few) / (many - few))

        low, high = (self.work.cell(x, self.lean_price).latency for x in self.samples)
        latency = low + (high - low) * (scale(terms) - scale(few)) / (scale(many) - scale(few))
        return _Cell(area(self.lean_price), area(0), math.ceil(latency))

    def _edge(self, lane: Lane, lanes: int) -> Area | None:
        """With its ports, if a line of memory holds their vectors."""
        ports: list[LoadPort | StorePort] = [*lane.ports(lanes, self.memory.depth)]
        if lane is self.work.drainer:
            ports += [
                StorePort(port_width(lanes, x.size), self.memory.depth, x.size) for x in self.work.outputs
            ]
        if any(port.width > self.memory.line_bits for port in ports):
            return None
        return sum((port_area(port, self.memory) for port in ports), lane.formula.area * lanes)

    def _brams(self, frame: _Frame, block_bits: int, *word_bits: int) -> float:
        work, family = self.work, self.memory.family
        cell = cell_memories(block_bits, width_of(work.totals), 1 + (work.start is None), family)
        left, right = (
            bank_memory(bits, width_of(x), family).brams
            for bits, x in zip(word_bits, work.elements, strict=True)
        )
        return frame.rows * frame.columns * cell.brams + frame.terms * (
            frame.rows * left + frame.columns * right
        )
