"""The untimed model of a Fourier engine: the same commands and arithmetic, on arrays."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.graph.model import Model
from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.packing import fields
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.jobs import Destination
from tailrace.hw.patterns.fourier.arithmetic import (
    COARSE_SHIFT,
    HEIGHTS,
    NARROW,
    POTENTIAL,
    WIDE,
    column_circuit,
    product,
    row_circuit,
)
from tailrace.hw.patterns.fourier.engine import ROWS, Engine, Instruction, Opcode

Integers = NDArray[np.int64]

# Lanes are evaluated side by side as long as an array has about this many elements.
_AT_ONCE = 1 << 15


class FourierModel:
    """The engine's memories, and each lane's column, spectrum, and moments of a slab that is not closed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._memories: dict[Destination, dict[str, Integers]] = {
            command: {
                field.name: np.zeros((depth, *field.shape), np.int64)
                for field in fields(engine.commands.bodies[command])
            }
            for command, depth in engine.depths.items()
        }
        self._points, self._constants = self._memories[Command.SOURCE], self._memories[Command.CONSTANT]
        self._totals = np.zeros(engine.capacity, np.int64)
        self._indices = np.zeros((engine.lanes, 2), np.uint64)
        self._shifts = np.zeros((engine.lanes, 1), np.int64)
        self._spectra = np.zeros((engine.lanes, 2, ROWS), np.int64)
        self._open = np.zeros((HEIGHTS, engine.lanes, 2), np.int64)

    def store(self, destination: Destination, address: int, fields: Mapping[str, Patterns]) -> None:
        """See `ChainModel`."""
        memory = self._points if destination is Command.VALUES else self._memories[destination]
        for name, patterns in fields.items():
            memory[name][address : address + len(patterns)] = patterns
        if destination is Command.SOURCE:
            self._totals[address : address + len(fields["charge"])] = 0

    def follow(self, start: Mapping[str, Patterns]) -> dict[str, Patterns]:
        """See `ChainModel`."""
        runs = self._memories[Command.RUN]
        count = (runs["opcode"] == Opcode.END).argmax()
        instructions = map(Instruction, *(runs[name][:count].tolist() for name in Instruction._fields))
        replies = [self._totals[:0], *(sums for each in instructions for sums in self._follow(each))]
        return {"potential_sum": (np.concatenate(replies) & (1 << POTENTIAL) - 1).view(np.uint64)}

    def _follow(self, instruction: Instruction) -> Iterator[Integers]:
        lane, count = instruction.lane, instruction.count_less_one + 1
        digits = self._constants["digits"][instruction.start : instruction.start + count]
        if instruction.opcode == Opcode.CLAIM:
            self._indices[lane] = instruction.index_x, instruction.index_y
            self._shifts[lane] = COARSE_SHIFT * instruction.is_coarse
            self._spectra[lane] = self._open[:, lane] = 0
        elif instruction.opcode == Opcode.WEIGH:
            spectrum, (high, low) = _signed(self._spectra[lane, :, :count], WIDE), _signed(digits, NARROW).T
            self._spectra[lane, :, :count] = product(spectrum, high) + product(spectrum >> NARROW - 1, low)
        else:
            slabs = {
                k: v[instruction.first : instruction.last + 1]
                for k, v in self._memories[Command.SLAB].items()
            }
            counts, first = slabs["count_less_one"] + 1, slabs["start"][0]
            where, rows = slice(first, first + counts.sum()), _rows(digits[:, 0], slabs["heights"])
            shares = np.ascontiguousarray(_signed(self._points["shares"][where], NARROW).T)
            size = max(_AT_ONCE // max(shares.shape[1], rows[0].size), 1)
            for lanes in (slice(k, k + size) for k in range(0, self._engine.lanes, size)):
                waves = _columns(self._indices[lanes], self._points["position"][where])
                if instruction.opcode == Opcode.GATHER:
                    scaled = _signed(product(_signed(self._points["charge"][where], WIDE), waves), WIDE)
                    self._gather(lanes, scaled, shares, rows, slabs["start"] - first, slabs["closes"] > 0)
                else:
                    sums = self._scatter(lanes, shares, rows, counts)
                    potentials = _signed(product(_signed(sums, WIDE), waves).sum(axis=1), WIDE)
                    self._totals[where] += (potentials << self._shifts[lanes]).sum(axis=0)
            if instruction.emits:
                yield self._totals[where].copy()
                self._totals[where] = 0

    def _gather(
        self, lanes: slice, scaled: Integers, shares: Integers, rows: Integers, starts: Integers, closes: Any
    ) -> None:
        """Only the last slab can be left open."""
        for height in range(HEIGHTS):
            moments = np.add.reduceat(product(scaled, shares[height]), starts, axis=-1)
            moments[..., 0] += self._open[height, lanes]
            self._open[height, lanes] = moments[..., -1] * (not closes[-1])
            terms = product(_signed(moments[..., closes, np.newaxis], WIDE), rows[height, closes])
            self._spectra[lanes, :, : rows.shape[-1]] += terms.sum(axis=2)

    def _scatter(self, lanes: slice, shares: Integers, rows: Integers, counts: Integers) -> Integers:
        spectra = _signed(self._spectra[lanes, :, np.newaxis, : rows.shape[-1]], WIDE)
        moments = (_signed(product(spectra, each).sum(axis=-1), WIDE) for each in rows)
        terms = (
            product(each.repeat(counts, axis=-1), share) for each, share in zip(moments, shares, strict=True)
        )
        return np.asarray(sum(terms))


@cache
def _models() -> tuple[Model, Model]:
    return Model(column_circuit()), Model(row_circuit())


def _columns(indices: NDArray[np.uint64], positions: Integers) -> Integers:
    """[lanes, 2, points]"""
    inputs = {"index": indices[:, np.newaxis], "position": positions[np.newaxis].astype(np.uint64)}
    waves = _models()[0](inputs, every_step=True)["wave"]
    return np.ascontiguousarray(_signed(waves.astype(np.int64), NARROW).swapaxes(1, 2))


def _rows(rows: Integers, heights: Integers) -> Integers:
    """[heights, slabs, rows]"""
    inputs = {"row": rows[np.newaxis].astype(np.uint64), "height": heights.T.reshape(-1, 1).astype(np.uint64)}
    waves = _models()[1](inputs, every_step=True)["wave"]
    return _signed(waves.astype(np.int64), NARROW).reshape(HEIGHTS, len(heights), len(rows))


def _signed(patterns: Integers, width: int) -> Integers:
    """The low bits, as a signed number."""
    return patterns << 64 - width >> 64 - width
