"""The host's plan for a Fourier engine: each job's points, constants and instructions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.jobs import ChainJob, Indices, Upload
from tailrace.hw.patterns.fourier.engine import ROWS, Engine, Instruction, Opcode
from tailrace.hw.patterns.fourier.transform import Column, Integers, Slab, Transform


@dataclass(eq=False)
class PointTile:
    """Consecutive points of a transform that are on chip together, as parts of its slabs."""

    transform: Transform
    slabs: list[Slab] = field(default_factory=list)
    is_closed: bool = True  # the last slab does not go on in the next tile

    @property
    def points(self) -> range:
        """All of them."""
        return range(self.slabs[0].points.start, self.slabs[-1].points.stop)

    @cached_property
    def uploads(self) -> tuple[Upload, Upload]:
        """Its points and its slabs."""
        own, count = slice(self.points.start, self.points.stop), len(self.slabs)
        points = {name: column[own] for name, column in self.transform.fields.items()}
        slabs = {
            "start": np.array([slab.points.start for slab in self.slabs]) - own.start,
            "count_less_one": np.array([len(slab.points) - 1 for slab in self.slabs]),
            "closes": np.arange(count) < count - (not self.is_closed),
            "heights": np.array([slab.heights for slab in self.slabs]),
        }
        return Upload(Command.SOURCE, points, rows=self.transform.order[own]), Upload(Command.SLAB, slabs)


class Pass(NamedTuple):
    """The slabs of a tile that an instruction gathers from, or scatters to."""

    tile: PointTile
    first: int
    last: int
    points: range


class _Order(NamedTuple):
    """An instruction, with what must be on chip for it."""

    instruction: Instruction
    constants: Integers | None = None
    over: Pass | None = None
    columns: int = 0


def plan_jobs(engine: Engine, transform: Transform, share: int = 0, shares: int = 1) -> list[ChainJob]:
    """The jobs for one of several shares of the columns, which take about equally long. A row is a point."""
    blocks, tiles = list(column_blocks(transform.columns, engine.lanes)), _tiles(engine, transform)
    # A block's cycles, roughly. Its first column is its longest.
    slabs = sum(slab.is_source + slab.is_sink for slab in transform.slabs)
    points = sum(len(slab.points) * (slab.is_source + slab.is_sink) for slab in transform.slabs)
    work = (
        points
        + engine.reply_latency
        + np.array([len(block[0].rows) for block in blocks]) * (slabs + engine.lanes)
    )
    cuts = np.searchsorted(np.cumsum(work) - work / 2, work.sum() * np.array([share, share + 1]) / shares)
    blocks = blocks[slice(*cuts)]
    gathers, scatters = (list(_passes(tiles, role)) for role in ("is_source", "is_sink"))
    if not (blocks and gathers and scatters):
        return []
    # Totals stay on the device for as long as their points do.
    orders = (
        order
        for block in blocks
        for order in _orders(engine, block, gathers, scatters, emits=len(tiles) > 1 or block is blocks[-1])
    )
    return list(_batches(engine, orders, gathers[0].tile))


def column_blocks(columns: Sequence[Column], lanes: int) -> Iterator[list[Column]]:
    """The columns that the lanes hold at once. All their rows together fit in a spectrum."""
    block: list[Column] = []
    rows: set[int] = set()
    for column in columns:
        rows.update(column.rows.tolist())
        if len(block) == lanes or len(rows) > ROWS:
            yield block
            block, rows = [], set(column.rows.tolist())
        block.append(column)
    if block:
        yield block


def _tiles(engine: Engine, transform: Transform) -> list[PointTile]:
    tiles, room = [PointTile(transform)], engine.capacity
    for slab in transform.slabs:
        rest = slab.points
        while rest:
            if not room or len(tiles[-1].slabs) == engine.depths[Command.SLAB]:
                tiles[-1].is_closed, room = rest == slab.points, engine.capacity
                tiles.append(PointTile(transform))
            part, rest = rest[:room], rest[room:]
            tiles[-1].slabs.append(slab._replace(points=part))
            room -= len(part)
    return tiles


def _passes(tiles: Sequence[PointTile], role: str) -> Iterator[Pass]:
    for tile in tiles:
        if numbers := [number for number, slab in enumerate(tile.slabs) if getattr(slab, role)]:
            first, last = numbers[0], numbers[-1]
            yield Pass(tile, first, last, range(tile.slabs[first].points.start, tile.slabs[last].points.stop))


def _orders(
    engine: Engine, block: Sequence[Column], gathers: Sequence[Pass], scatters: Sequence[Pass], *, emits: bool
) -> Iterator[_Order]:
    """A row that a column lacks has the weight zero, and so has every row of a lane without a column."""
    rows = np.unique(np.concatenate([column.rows for column in block]))
    waves, nothing = np.column_stack([rows, np.zeros_like(rows)]), np.zeros((len(rows), 2), np.int64)
    for lane in range(engine.lanes):
        (x, y), is_coarse = block[lane][:2] if lane < len(block) else ((0, 0), False)
        yield _Order(Instruction(Opcode.CLAIM, lane=lane, index_x=x, index_y=y, is_coarse=is_coarse))
    for over in gathers:
        yield _Order(Instruction(Opcode.GATHER, engine.spectrum_pause), waves, over, len(block))
    for lane in range(engine.lanes):
        digits = nothing
        if lane < len(block):
            digits = nothing.copy()
            digits[np.searchsorted(rows, block[lane].rows)] = block[lane].digits
        yield _Order(
            Instruction(Opcode.WEIGH, engine.spectrum_pause * (lane == engine.lanes - 1), lane), digits
        )
    for over in scatters:
        yield _Order(Instruction(Opcode.SCATTER, engine.scatter_pause, emits=emits), waves, over, len(block))


def _batches(engine: Engine, orders: Iterator[_Order], tile: PointTile) -> Iterator[ChainJob]:
    """A job ends where it needs another tile, or has no room for more instructions or constants."""
    batch = _Batch(engine, tile)
    for order in orders:
        if not batch.takes(order):
            yield batch.planned()
            batch = _Batch(engine, order.over.tile if order.over else batch.tile)
        batch.add(order)
    yield batch.planned()


class _Batch:
    """The instructions of one job, and their constants. Equal lists of constants are stored once."""

    def __init__(self, engine: Engine, tile: PointTile) -> None:
        self._engine, self.tile = engine, tile
        self._instructions: list[Instruction] = []
        self._constants: list[Integers] = []
        self._starts: dict[bytes, int] = {}
        self._rows: list[Indices] = []
        self._used = self._work = 0
        self._steps = engine.lookup_cycles + 1  # of the last instruction

    def takes(self, order: _Order) -> bool:
        _, constants, over, _ = order
        more = 0 if constants is None or constants.tobytes() in self._starts else len(constants)
        return (
            (over is None or over.tile is self.tile)
            and self._used + more <= self._engine.constants
            and len(self._instructions) + 1 < self._engine.depths[Command.RUN]
        )

    def add(self, order: _Order) -> None:
        instruction, constants, over, columns = order
        if constants is not None:
            start = self._starts.setdefault(constants.tobytes(), self._used)
            if start == self._used:
                self._constants.append(constants)
                self._used += len(constants)
            instruction = instruction._replace(start=start, count_less_one=len(constants) - 1)
            if over is not None:
                instruction = instruction._replace(first=over.first, last=over.last)
                self._work += columns * (len(over.points) + (over.last + 1 - over.first) * len(constants))
                self._rows += [
                    self.tile.transform.order[over.points.start : over.points.stop]
                ] * instruction.emits
        self._instructions.append(instruction)
        self._steps += self._engine.lookup_cycles + self._cycles(instruction, over) + instruction.pause

    def _cycles(self, instruction: Instruction, over: Pass | None) -> int:
        engine, constants = self._engine, instruction.count_less_one + 1
        if over is None:
            return constants
        slabs = over.last + 1 - over.first
        is_open = instruction.opcode == Opcode.GATHER and not self.tile.is_closed
        rows = (slabs - is_open) * (engine.settling_cycles + constants)
        return len(over.points) + slabs * engine.lookup_cycles + rows

    def planned(self) -> ChainJob:
        """Its `work` counts each point and each row that a column meets."""
        table = np.array([*self._instructions, Instruction(Opcode.END)], np.int64)
        uploads = [
            *self.tile.uploads,
            Upload(Command.RUN, dict(zip(Instruction._fields, table.T, strict=True))),
        ]
        if self._constants:
            uploads.append(Upload(Command.CONSTANT, {"digits": np.concatenate(self._constants)}))
        return ChainJob(uploads=uploads, start={}, rows=self._rows, steps=self._steps, work=self._work)
