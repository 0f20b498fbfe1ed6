"""The untimed model of a Fourier engine: the same commands and arithmetic, on arrays."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.graph.model import Model
from tailrace.hw.fabric.packing import Words, fields, pack
from tailrace.hw.hardware import Job
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.fourier.arithmetic import (
    HEIGHTS,
    NARROW,
    WIDE,
    column_circuit,
    product,
    row_circuit,
)
from tailrace.hw.patterns.fourier.engine import ROWS, Engine, Instruction, Opcode

Integers = NDArray[np.int64]

# Lanes are evaluated side by side as long as an array has about this many elements.
_AT_ONCE = 1 << 15


class Memories:
    """What the commands have stored, by command and field."""

    def __init__(self, engine: Engine, commands: tuple[Command, ...]) -> None:
        self._commands = engine.commands
        self.stored = {
            command: {
                field.name: np.zeros((engine.depths[command], *field.shape), np.int64)
                for field in fields(engine.commands.bodies[command])
            }
            for command in commands
        }

    def take(self, words: Words) -> Iterator[tuple[Command, slice]]:
        """Stores what these words hold, and tells of each stretch of one command when it is done."""
        for command, where, bodies in self._commands.decode(words):
            memory = self.stored.get(Command.SOURCE if command is Command.VALUES else command, {})
            for name in bodies.keys() & memory.keys():
                memory[name][where] = bodies[name]
            yield command, where

    def instructions(self) -> Iterator[Instruction]:
        """The schedule, as far as its end."""
        runs = self.stored[Command.RUN]
        count = (runs["opcode"] == Opcode.END).argmax() + 1
        return map(Instruction, *(runs[name][:count].tolist() for name in Instruction._fields))

    def slabs(self, instruction: Instruction) -> dict[str, Integers]:
        """The fields of a gather's or a scatter's slabs."""
        return {k: v[instruction.first : instruction.last + 1] for k, v in self.stored[Command.SLAB].items()}


class Emulator:
    """The device's memories, and each lane's column, spectrum, and moments of a slab that is not closed."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._memories = engine, Memories(engine, tuple(engine.depths))
        self._points, self._constants = (self._memories.stored[c] for c in (Command.SOURCE, Command.CONSTANT))
        self._totals = np.zeros(engine.capacity, np.int64)
        self._indices = np.zeros((engine.lanes, 2), np.uint64)
        self._spectra = np.zeros((engine.lanes, 2, ROWS), np.int64)
        self._open = np.zeros((HEIGHTS, engine.lanes, 2), np.int64)

    def respond(self, name: str, job: Job) -> Words:
        """The device's reply to a job."""
        engine, replies = self._engine, []
        for command, where in self._memories.take(engine.gear_in.to_words(job.words, job.last)[0]):
            if command is Command.SOURCE:
                self._totals[where] = 0
            elif command is Command.START:
                replies += [sums for each in self._memories.instructions() for sums in self._follow(each)]
        words = pack(engine.gives, {"potential_sum": np.concatenate(replies) & (1 << WIDE) - 1})
        return engine.gear_out.to_beats(words, np.zeros(len(words), np.bool_))[0]

    def _follow(self, instruction: Instruction) -> Iterator[Integers]:
        lane, count = instruction.lane, instruction.count_less_one + 1
        digits = self._constants["digits"][instruction.start : instruction.start + count]
        if instruction.opcode == Opcode.CLAIM:
            self._indices[lane] = instruction.index_x, instruction.index_y
            self._spectra[lane] = self._open[:, lane] = 0
        elif instruction.opcode == Opcode.WEIGH:
            spectrum, (high, low) = _signed(self._spectra[lane, :, :count], WIDE), _signed(digits, NARROW).T
            self._spectra[lane, :, :count] = product(spectrum, high) + product(spectrum >> NARROW - 1, low)
        elif instruction.opcode == Opcode.END:
            yield np.zeros(1, np.int64)
        else:
            slabs = self._memories.slabs(instruction)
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
                    self._totals[where] += product(_signed(sums, WIDE), waves).sum(axis=(0, 1))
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
