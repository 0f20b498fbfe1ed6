"""The untimed model of a stencil engine: the same words in and out, and the same halos over the links."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.link.messages import Exchange, Receive, Send
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Job
from tailrace.hw.patterns.stencil.engine import OPPOSITE, Engine
from tailrace.hw.patterns.stencil.header import Header
from tailrace.hw.patterns.stencil.tiling import pieces, strips, yields

Cells: TypeAlias = dict[str, Patterns]  # each field's, as [rows, columns]

# The model works on this many cells at a time, so that its arrays stay in the processor's cache.
_CHUNK = 1 << 15


class Emulator:
    """The model of one device."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tables: dict[str, Patterns] = {}

    def respond(self, _: str, job: Job) -> Exchange:
        engine = self._engine
        self._tables |= job.tables
        words, _flags = engine.gear.to_words(job.words, job.last)
        header = engine.decode_header(words)
        frame = self._frame(header, words[engine.header_words :])
        for remaining in range(header.passes, 0, -1):
            for _step in range(header.steps if remaining > 1 else header.final_steps):
                frame = self._step(header, frame, job.parameters)
            if remaining > 1:
                yield from self._exchange(header, frame)
        lanes, replies = engine.lanes, np.empty((header.replies, words.shape[1]), np.uint8)
        tiles = {
            name: cells[header.top :].reshape(-1, header.pitch, lanes)[:, header.left :]
            for name, cells in frame.items()
        }
        for rows, columns, place in pieces(header.bottom - header.top, yields(header), lanes):
            replies[place] = engine.to_words({name: tile[rows, columns] for name, tile in tiles.items()})
        return engine.gear.to_beats(replies, np.zeros(len(replies), np.bool_))[0]

    def _frame(self, header: Header, words: Words) -> Cells:
        """The frame, assembled from its strips. Each field has the narrowest type for its patterns."""
        engine, shape = self._engine, (header.last_row + 1, header.pitch, self._engine.lanes)
        frame = {
            name: np.zeros(shape, np.min_scalar_type((1 << field.width) - 1)) for name, field in engine.cell
        }
        for rows, columns, place in pieces(shape[0], strips(header), engine.lanes):
            for name, cells in engine.to_cells(words[place]).items():
                frame[name][rows, columns] = cells.reshape(-1, header.span, engine.lanes)
        return {name: cells.reshape(shape[0], -1) for name, cells in frame.items()}

    def _step(self, header: Header, frame: Cells, parameters: Mapping[str, Patterns]) -> Cells:
        """One time step. The frame's rim lacks neighbours: here it goes stale, on the device it is junk."""
        engine, radius = self._engine, self._engine.radius
        left = max(header.free_left * engine.lanes + header.free_left_lane, radius)
        right = min(
            header.free_right * engine.lanes + header.free_right_lane, header.pitch * engine.lanes - radius
        )
        top, bottom = max(header.free_top, radius), min(header.free_bottom, header.last_row + 1 - radius)
        updated = {name: cells.copy() for name, cells in frame.items()}
        if right <= left:
            return updated
        height = max(1, _CHUNK // (right - left))
        for start in range(top, bottom, height):
            stop = min(start + height, bottom)
            arguments = {
                variable.name: _widened(
                    frame[field][start + row : stop + row, left + column : right + column]
                )
                for (field, row, column), variable in engine.update.taps.items()
            }
            results = engine.evaluate(
                arguments | {"held": np.zeros((1, 1), np.uint64)}, parameters, self._tables
            )
            for name, cells in updated.items():
                cells[start:stop, left:right] = results[name].reshape(stop - start, -1)
        return updated

    def _exchange(self, header: Header, frame: Cells) -> Any:
        """The halo exchange. Columns go first and then whole rows, which thus carry the corners."""
        lanes, everything = self._engine.lanes, slice(None)

        def columns(start: int, stop: int, borrowed: int = 0) -> tuple[slice, slice]:
            return everything, slice(start * lanes - borrowed, stop * lanes - borrowed)

        west, east = header.left, header.right - header.east_from
        north, south = header.top, header.bottom - header.south_from
        across = {
            "west": (
                west,
                columns(header.west_from, header.west_until, header.west_borrow),
                columns(0, west),
            ),
            "east": (
                east,
                columns(header.east_from, header.right, header.east_borrow),
                columns(header.right, header.right + east),
            ),
        }
        down = {
            "north": (north, slice(header.top, header.north_until), slice(0, north)),
            "south": (south, slice(header.south_from, header.bottom), slice(header.bottom, None)),
        }
        for axis in across, down:
            sides = {side: (edge, halo) for side, (depth, edge, halo) in axis.items() if depth}
            sent = {
                side: {f: cells[edge].copy() for f, cells in frame.items()}
                for side, (edge, _) in sides.items()
            }
            if self._engine.links:
                for side, edges in sent.items():
                    yield Send(f"{side}ward", edges)
            for side, (_, halo) in sides.items():
                far = OPPOSITE[side]
                received = (yield Receive(f"{far}ward")) if self._engine.links else sent[far]
                for name, cells in frame.items():
                    cells[halo] = received[name]


def _widened(cells: Patterns) -> Patterns:
    """The cells as one row of arguments for the model."""
    return cells.astype(np.promote_types(cells.dtype, np.uint64)).reshape(1, -1)
