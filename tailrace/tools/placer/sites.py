"""The chip as the placer sees it: one list of sites, in which each column is a run."""

import enum
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SLICE = 4
"""The sites of a slice. Each is a LUT with its two flip-flops."""
# A wire's nanoseconds, fitted to routed cores: for any at all, and for each tile across and along a column.
WIRE, PER_TILE = 0.45, (0.025, 0.04)
GRID = np.divide(PER_TILE, (2, SLICE))
"""The spacing of a grid on which no two sites coincide."""
_WIDE_HOLE = 36  # tiles; wires pass over a narrower one


class Kind(enum.IntEnum):
    """What a site holds. One for `MEMORY`, in a SLICEM, holds `LOGIC` too. A `BLOCK_RAM` has 18 kb."""

    LOGIC = 0
    MEMORY = 1
    DSP = 2
    BLOCK_RAM = 3


class Bel(NamedTuple):
    """A slice's carry chain, a DSP or a RAMB18, as nextpnr names and locates it. Rows count downwards."""

    name: str
    kind: Kind
    x: int
    y: int

    @property
    def site(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def is_slice(self) -> bool:
        return self.kind <= Kind.MEMORY

    @property
    def is_second(self) -> bool:
        """Of the two in its tile: the right slice, or the upper DSP or RAM."""
        return not self.site.endswith("_X0Y0")

    @property
    def column(self) -> tuple[int, bool]:
        return self.x, self.is_slice and self.is_second


class Strait(NamedTuple):
    """A wire that crosses the line at `x` must do so between `low` and `high`, since holes lie beyond."""

    x: float = 0
    low: float = -math.inf
    high: float = math.inf

    def distances(self, a: NDArray[np.floating], b: NDArray[np.floating]) -> NDArray[np.floating]:
        """Between those points, in nanoseconds."""
        beyond = np.maximum(self.low - np.maximum(a[:, 1], b[:, 1]), np.minimum(a[:, 1], b[:, 1]) - self.high)
        detours = np.where((a[:, 0] < self.x) != (b[:, 0] < self.x), 2 * np.maximum(beyond, 0), 0)
        return np.asarray(np.abs(a - b).sum(axis=1) + detours)


@dataclass(frozen=True)
class Sites:
    """Each has its name in nextpnr, a bit for each kind that it `accepts`, and a position in nanoseconds.

    Sites that follow each other are joined by carry chains or cascades. Between runs lie some that accept
    nothing, so that every run starts at a multiple of `SLICE`.
    """

    names: list[str]
    accepts: NDArray[np.uint8]
    positions: NDArray[np.float32]
    strait: Strait

    @classmethod
    def of(cls, bels: Iterable[Bel]) -> Self:
        (strait, usable), gap = _find_strait(list(bels)), ("", 0, 0.0, 0.0)
        rows = [gap] * SLICE
        for run in _runs(usable):
            rows += itertools.chain.from_iterable(map(_sites, run))
            rows += [gap] * (SLICE + -len(rows) % SLICE)
        names, accepts, *tiles = zip(*rows, strict=True)
        positions = (np.column_stack(tiles) * PER_TILE).astype(np.float32)
        return cls(list(names), np.array(accepts, np.uint8), positions, strait)

    def of_kind(self, kind: Kind) -> NDArray[np.intp]:
        return np.flatnonzero(self.accepts >> kind & 1)

    def nearest(self) -> NDArray[np.int32]:
        """For each kind and each point of the `GRID`, the nearest site."""
        points = np.rint(self.positions / GRID).astype(int)
        tables = np.zeros((len(Kind), *points.max(axis=0) + 1), np.int32)
        for kind, table in zip(Kind, tables, strict=True):
            own = self.of_kind(kind)
            table[*points[own].T] = own
            found = ndimage.distance_transform_edt(table == 0, GRID, False, return_indices=True)
            table[:] = table[*found]
        return tables


def _find_strait(bels: list[Bel]) -> tuple[Strait, list[Bel]]:
    """That between the transceivers of a large chip, and the bels but for those on islands among them."""
    columns = defaultdict[int, set[int]](set)
    for bel in bels:
        if bel.is_slice:
            columns[bel.y].add(bel.x)
    holes = {}  # of each row that has any: the last slice before them, and the first after
    for row, own in columns.items():
        if gaps := [(a, b) for a, b in itertools.pairwise(sorted(own)) if b - a > _WIDE_HOLE]:
            holes[row] = gaps[0][0], gaps[-1][1]
    if not holes:
        return Strait(), bels
    whole, (across, along) = columns.keys() - holes.keys(), PER_TILE
    strait = Strait(
        across * float(np.median([sum(x) / 2 for x in holes.values()])),
        along * min(whole),
        along * max(whole),
    )
    return strait, [x for x in bels if x.y not in holes or not holes[x.y][0] < x.x < holes[x.y][1]]


def _runs(bels: Iterable[Bel]) -> Iterator[list[Bel]]:
    """Each column from the bottom up, cut where it has a hole. A row of clock buffers is none."""
    run: list[Bel] = []
    for bel in sorted(bels, key=lambda bel: (bel.column, -bel.y, bel.is_second)):
        if run and (bel.column != run[-1].column or run[-1].y - bel.y > (2 if bel.is_slice else 6)):
            yield run
            run = []
        run.append(bel)
    yield run


def _sites(bel: Bel) -> list[tuple[str, int, float, float]]:
    if not bel.is_slice:  # its tile is five rows high, and located by the lowest
        return [(bel.site, 1 << bel.kind, bel.x, bel.y - 0.25 - 2.5 * bel.is_second)]
    accepts = 1 << bel.kind | 1 << Kind.LOGIC
    return [(bel.site, accepts, bel.x + bel.is_second / 2, bel.y + 1 - k / SLICE) for k in range(SLICE)]
