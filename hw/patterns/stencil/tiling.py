"""The host's plan: a tile of the grid for each device, and the header that describes it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.hardware.settings import whole
from tailrace.hw.patterns.stencil.engine import LEAST_SPAN, Engine
from tailrace.hw.patterns.stencil.header import FIELD_BITS, Header

MOST_STEPS = 1 << 31
_PIECE = 1 << 16  # cells


@dataclass(frozen=True)
class Share:
    """One device's part of an axis, in rows or words, with the depths of the halos before and after it."""

    start: int
    length: int
    before: int
    after: int

    @property
    def end(self) -> int:
        """Where the device's own part ends in its frame."""
        return self.before + self.length

    @property
    def framed(self) -> int:
        return self.end + self.after

    @property
    def origin(self) -> int:
        """Where the frame starts in the grid."""
        return self.start - self.before


@dataclass(frozen=True)
class Axis:
    """One axis of the grid: `cells` cells in units of `unit`, divided among `devices`."""

    cells: int
    unit: int
    devices: int
    periodic: bool

    @property
    def units(self) -> int:
        return -(-self.cells // self.unit)

    @property
    def gap(self) -> int:
        """How far a periodic axis's last word reaches beyond its end. Those lanes repeat the first cells."""
        return -self.cells % self.unit if self.periodic else 0

    @property
    def deepest_halo(self) -> float:
        """The deepest possible halo in cells. It must all come from one neighbour's own words."""
        if self.devices == 1 and not self.periodic:
            return math.inf
        return (self.units // self.devices - bool(self.gap)) * self.unit

    def share(self, device: int, halo: int) -> Share:
        device %= self.devices
        start, stop = (k * self.units // self.devices for k in (device, device + 1))
        before, after = (halo * (self.periodic or inner) for inner in (device > 0, device < self.devices - 1))
        return Share(start, stop - start, before, after)

    def free(self, share: Share, radius: int, length: int) -> tuple[int, int]:
        """The cells that are updated, in a frame of that many units."""
        if self.periodic:
            return 0, length * self.unit
        first, end = (cell - share.origin * self.unit for cell in (radius, self.cells - radius))
        return max(first, 0), min(max(end, 0), length * self.unit)


class Tiling:
    """The division of a grid among a grid of devices, and of `steps` time steps into passes.

    A tile is whole words wide, so a narrow grid may leave the last columns of devices without one.
    """

    def __init__(self, engine: Engine, shape: tuple[int, int], devices: tuple[int, int], steps: int) -> None:
        self.engine, self.shape = engine, shape
        self.steps = whole("steps", steps, 0, MOST_STEPS)
        self.rows, self.columns = self._axis(0, 1, devices[0]), self._axis(1, engine.lanes, devices[1])

        # Small tiles have no room for the halos of a whole chain, so a pass then leaves some stages idle.
        halo = min(self.rows.deepest_halo, self.columns.deepest_halo, engine.chain * engine.radius)
        self.passes = max(1, math.ceil(self.steps / (int(halo) // engine.radius)))
        self.depth = max(1, math.ceil(self.steps / self.passes))
        self._halo_rows = self.depth * engine.radius
        self._halo_words = engine.words(self._halo_rows)
        self._margin = self._halo_words + bool(self.columns.gap)

        strips = [self._strips(self.columns.share(k, self._halo_words)) for k in range(self.columns.devices)]
        self._pitch = max((count - 1) * stride + span for count, stride, span in strips)
        self.bank_words = words = self._pitch * max(tile.rows.framed for tile in self.tiles)
        if words >= engine.memory.words:
            raise InputError(
                f"a tile of this grid takes {words:,} words, and a bank of memory holds "
                f"{engine.memory.words:,}; split it among more devices"
            )

    def _axis(self, number: int, unit: int, devices: int) -> Axis:
        radius, cells, name = self.engine.radius, self.shape[number], ("rows", "columns")[number]
        axis = Axis(cells, unit, devices, self.engine.periodic[number])
        if cells < (least := 1 if axis.periodic else 2 * radius + 1):
            raise InputError(f"a grid of {cells} {name} has no cell to update; it needs {least} or more")
        reach = -(-radius // unit)
        if devices > 1:
            # A ring cannot leave a device out, so there each needs whole words.
            least = (
                (devices * (reach + (unit > 1)) - 1) * unit + 1 if axis.periodic else (devices + 2) * radius
            )
            if axis.deepest_halo < radius if axis.periodic else cells < least:
                raise InputError(
                    f"a grid of {cells} {name} is too small to split {devices} ways; "
                    f"give it {least} {name} or more, or use fewer devices"
                )
        if not axis.periodic:
            return replace(axis, devices=min(devices, axis.units // reach))
        while axis.deepest_halo < radius:  # one device takes a tiny grid several times over
            axis = replace(axis, cells=axis.cells + cells)
        return axis

    def _strips(self, columns: Share) -> tuple[int, int, int]:
        """The number of strips, their stride, and their span."""
        if columns.framed <= self.engine.span:
            return 1, 0, max(columns.framed, LEAST_SPAN)
        inner = columns.framed - 2 * self._margin
        count = math.ceil(inner / (self.engine.span - 2 * self._margin))
        stride = math.ceil(inner / count)
        return count, stride, stride + 2 * self._margin

    @cached_property
    def tiles(self) -> list["GridTile"]:
        """Each device's tile, in row-major order."""
        places = np.ndindex(self.rows.devices, self.columns.devices)
        return [GridTile(self, place, *self._shares(*place)) for place in places]

    def _shares(self, down: int, across: int) -> tuple[Share, Share]:
        return self.rows.share(down, self._halo_rows), self.columns.share(across, self._halo_words)

    def header(self, tile: "GridTile") -> Header:
        engine, rows, columns, pitch = self.engine, tile.rows, tile.columns, self._pitch
        (down, across), (count, stride, span) = tile.place, self._strips(columns)
        north, west = self._shares(down - 1, across - 1)
        free_top, free_bottom = self.rows.free(rows, engine.radius, rows.framed)
        free_left, free_right = self.columns.free(columns, engine.radius, pitch)
        gap = self.columns.gap
        west_borrow = engine.lanes - gap if gap and across == 0 else 0
        east_borrow = gap if across == self.columns.devices - 1 else 0
        west_from = columns.before + bool(west_borrow)
        loaded, lag = count * rows.framed * span, engine.chain * (engine.radius * span + engine.reach)
        fed = loaded - rows.after * span + lag
        assert not fed >> FIELD_BITS  # strips overlap by at most half, and a bank has under 2**30 words
        return Header(
            passes=self.passes,
            steps=self.depth,
            final_steps=self.steps - (self.passes - 1) * self.depth,
            pitch=pitch,
            last_row=rows.framed - 1,
            span=span,
            stride=stride,
            last_origin=(count - 1) * stride,
            sound_from=self._margin,
            sound_until=max(span - self._margin, 0),
            loaded=loaded,
            fed=fed,
            lag=lag,
            stored=rows.framed * columns.framed,
            replies=rows.length * columns.length,
            top=rows.before,
            bottom=rows.end,
            left=columns.before,
            right=columns.end,
            free_top=free_top,
            free_bottom=free_bottom,
            free_left=free_left // engine.lanes,
            free_left_lane=free_left % engine.lanes,
            free_right=free_right // engine.lanes,
            free_right_lane=free_right % engine.lanes,
            north_until=2 * rows.before,
            south_from=rows.end - rows.after,
            west_from=west_from,
            west_until=west_from + columns.before,
            east_from=columns.end - columns.after,
            north_offset=(north.end - rows.before) * pitch,
            south_offset=(rows.after - rows.end) * pitch,
            west_offset=west.end - west_from,
            east_offset=columns.after - columns.end,
            west_borrow=west_borrow,
            east_borrow=east_borrow,
        )


@dataclass(frozen=True)
class GridTile:
    """The part of the grid that the device at `place` updates."""

    tiling: Tiling
    place: tuple[int, ...]
    rows: Share
    columns: Share

    @cached_property
    def header(self) -> Header:
        return self.tiling.header(self)

    def frame(self, grid: NDArray[np.generic], piece: "Piece") -> NDArray[np.generic]:
        """A piece of the tile with its halos, as [rows, cells]. Beyond an edge the grid starts again."""
        lanes = self.tiling.engine.lanes
        rows = self.rows.origin + np.arange(piece.rows.start, piece.rows.stop)
        columns = self.columns.origin * lanes + np.arange(
            piece.columns.start * lanes, piece.columns.stop * lanes
        )
        cells: NDArray[np.generic] = grid[np.ix_(rows % grid.shape[0], columns % grid.shape[1])]
        return cells

    def put(self, grid: NDArray[np.generic], piece: "Piece", values: NDArray[np.generic]) -> None:
        """Copies a piece of the tile, [words, lanes], into the grid, without the cells beyond its edge."""
        cells = values.reshape(piece.rows.stop - piece.rows.start, -1)
        top, left = self.rows.start + piece.rows.start, self.columns.start + piece.columns.start
        place = grid[top:, left * values.shape[1] :][: len(cells), : cells.shape[1]]
        place[...] = cells[: len(place), : place.shape[1]]


class Piece(NamedTuple):
    """Some `rows` of a strip, its `columns` in words, and their positions in the stream of `words`."""

    rows: slice
    columns: slice
    words: slice


def pieces(height: int, columns: list[slice], lanes: int) -> Iterator[Piece]:
    """Cuts strips of that height into pieces in stream order, so that converting them takes little memory."""
    word = 0
    for strip in columns:
        width = strip.stop - strip.start
        step = max(1, _PIECE // max(width * lanes, 1))
        for top in range(0, height if width else 0, step):
            count = min(step, height - top)
            yield Piece(slice(top, top + count), strip, slice(word, word := word + count * width))


def strips(header: Header) -> list[slice]:
    """The columns of the frame that each strip reads."""
    origins = range(0, header.last_origin + 1, header.stride or 1)
    return [slice(origin, origin + header.span) for origin in origins]


def yields(header: Header) -> list[slice]:
    """The columns of the tile that each strip gives."""
    cuts = [strip.start + header.sound_from - header.left for strip in strips(header)[1:]]
    return [slice(*ends) for ends in zip([0, *cuts], [*cuts, header.right - header.left], strict=True)]
