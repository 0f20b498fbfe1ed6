"""What the architectures have in common: orbitals and one λ's table on chip, and engines in lockstep.

The device obeys commands in order. A job starts with its loads, which nothing checks against work in flight.
The last command of its work has `last` set, and so has that one's reply.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from amaranth.lib import data, wiring
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.designs.slater.arithmetic import Arithmetic, Table
from tailrace.designs.slater.mesh import MOST_POINTS, WORD, Padding, positions
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware.commands import Commands

Indices: TypeAlias = NDArray[np.int64]

TUPLE = 4
"""Orbitals in an integral."""
# The model runs this many steps, of all its rows, at a time.
_MODEL_STEPS = 1 << 17


class Kind(enum.IntEnum):
    """The kinds of command. `SWEEP` and `OUTER` name each orbital by its first address."""

    SAMPLES = 0  # a word of an orbital
    RECORD = 1  # an entry of the table of the sweeps
    SWEEP = 2  # a sweep for each sweep unit
    OUTER = 3  # a density for each engine, to be summed against each of its Ys


@dataclass(frozen=True, kw_only=True)
class Sizes:
    engines: int = 1
    lanes: int = 0  # of each engine's outer sum, where it has an array for that
    sweeps: int = 1  # sweep units in each engine; each gives it a Y
    capacity: int  # samples on chip, padding included
    points: int  # of the finest mesh

    @property
    def units(self) -> int:
        """The sweep units of all engines. A reply has an integral for each."""
        return self.engines * self.sweeps


class Work(NamedTuple):
    """Commands, with the number of their replies, and where each tuple's integral is among all results."""

    words: Words
    replies: int
    places: Indices


class Machine(ABC):
    """The hardware of one architecture, how a host uses it, and its bit-exact model.

    Its sweeps go through `circuit`, which takes `streams` orbitals in each of `directions` at once.
    """

    row_words = 1
    most_tuples: int  # in a job

    def __init__(self, arithmetic: Arithmetic[Any], circuit: Circuit, sizes: Sizes, timing: Timing) -> None:
        self.arithmetic, self.circuit, self.sizes, self.timing = arithmetic, circuit, sizes, timing
        self.directions, self.streams = map(int, circuit.arguments[0].words.shape)
        self.passes = 2 // self.directions
        self.finest = Padding(sizes.points, self.row_words)
        self.depth = sizes.capacity // WORD
        self.result = arithmetic.result
        self.record = data.StructLayout(
            {name: data.ArrayLayout(width, self.directions) for name, width in arithmetic.record.items()}
        )

    @cached_property
    def staging(self) -> Staging:
        """The sweeps' circuit, pipelined."""
        return Staging(self.circuit, self.timing)

    @cached_property
    def commands(self) -> Commands:
        return Commands(self._bodies())

    @cached_property
    def reply(self) -> data.StructLayout:
        return data.StructLayout({"results": data.ArrayLayout(self.result.width, self.sizes.units)})

    def padding(self, points: int) -> Padding:
        """How a mesh lies in memory, if it fits."""
        padding, sizes = Padding(points, self.row_words), self.sizes
        if points > MOST_POINTS:
            raise InputError(f"the mesh has {points:,} points; the most is {MOST_POINTS - 1:,}")
        if padding.steps > self.finest.steps or self.slots(padding) < TUPLE:
            raise InputError(
                f"a mesh of {points:,} points does not fit this hardware, which has "
                f"points={sizes.points} and capacity={sizes.capacity}; it needs --set points={points} "
                f"and a capacity of at least {TUPLE * padding.steps}"
            )
        return padding

    def slots(self, padding: Padding) -> int:
        """How many orbitals fit on chip."""
        return self.depth // padding.words

    def load_samples(self, padding: Padding, slots: Indices, samples: Patterns) -> Words:
        """Commands that put these orbitals [orbital, point] into those slots."""
        address = (padding.words * slots[:, np.newaxis] + np.arange(padding.words)).ravel()
        values = padding.to_words(samples).reshape(-1, WORD)
        return self.commands.pack(Kind.SAMPLES, values=values, **self._addresses(address))

    def load_table(self, table: Table) -> Words:
        """Commands that replace the table. With one direction, the inward records follow the outward ones."""
        fields = {name: x.reshape(self.directions, -1).T for name, x in table.fields.items()}
        return self.commands.pack(Kind.RECORD, address=np.arange(len(fields["live"])), **fields)

    def emulator(self) -> Callable[[Words], Patterns]:
        """A new device, which gives the results [reply, unit] of a job's commands."""
        memories = Memories(self)

        def respond(words: Words) -> Patterns:
            memories.load(words)
            return self._results(memories, words).reshape(-1, self.sizes.units)

        return respond

    @abstractmethod
    def core(self) -> wiring.Component:
        """A new core, which takes the `commands` and gives `reply`s."""

    @abstractmethod
    def work(self, padding: Padding, slots: Indices) -> Work:
        """Commands for tuples [tuple, 4] of slots."""

    @abstractmethod
    def cycles(self, padding: Padding, words: Words, beats: int, reply_beats: int) -> int:
        """The estimated cycles of a job, given the beats of a command and of a reply."""

    @abstractmethod
    def _results(self, memories: "Memories", words: Words) -> Patterns:
        """The model's results for a job, in the order of the replies and the units."""

    def _bodies(self) -> dict[enum.IntEnum, dict[str, Any]]:
        bases = data.ArrayLayout(data.ArrayLayout(range(self.depth), self.streams), self.sizes.units)
        values = data.ArrayLayout(self.arithmetic.sample.width, WORD)
        return {
            Kind.SAMPLES: {"address": range(self.depth), "values": values},
            Kind.RECORD: {"address": range(self.passes * self.finest.steps), **self.record.members},
            Kind.SWEEP: {"outermost": range(max(self.finest.words, 2)), "bases": bases},
        }

    def _addresses(self, address: Indices) -> dict[str, Indices]:
        """The fields that say where a word of samples goes."""
        return {"address": address}

    @cached_property
    def model(self) -> Model:
        return Model(self.circuit)


class Memories:
    """The model's copy of a device's memories, which last from job to job."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        empty = np.zeros((0, machine.commands.word.size // 8), np.uint8)
        samples, records = (machine.commands.unpack(kind, empty) for kind in (Kind.SAMPLES, Kind.RECORD))
        self._samples = np.zeros((machine.depth, WORD), samples["values"].dtype)
        shape = machine.passes * machine.finest.steps, machine.directions
        self._records = {name: np.zeros(shape, records[name].dtype) for name in machine.record.members}

    def load(self, words: Words) -> None:
        samples, records = (
            self._machine.commands.unpack(kind, words) for kind in (Kind.SAMPLES, Kind.RECORD)
        )
        self._samples[samples["address"]] = samples["values"]
        for name, entries in self._records.items():
            entries[records["address"]] = records[name]

    def orbitals(self, bases: Patterns, words: int) -> tuple[Patterns, Indices]:
        """The distinct orbitals at these addresses as [orbital, position], and which of them each one is."""
        distinct, which = np.unique(bases.astype(np.int64), return_inverse=True)
        padded = np.empty((len(distinct), WORD * words), self._samples.dtype)
        padded[:, positions(words)] = self._samples[distinct[:, np.newaxis] + np.arange(words)]
        return padded, which.reshape(bases.shape)

    def sweep(self, bases: Patterns, words: int, *, every_step: bool) -> Patterns:
        """The circuit's result for each row of `bases`: at its last step, or at each along a first axis."""
        machine, (padded, which) = self._machine, self.orbitals(bases, words)
        # [step, orbital, direction], where with one direction the steps go out and then in
        both = np.array([padded.T, padded.T[::-1]]).reshape(machine.directions, -1, len(padded))
        streams = np.moveaxis(both, 0, -1)
        inputs = {name: entries[: len(streams), np.newaxis] for name, entries in self._records.items()}
        inputs["ends"] = np.zeros((1, 1), np.uint64)
        results = [
            machine.model(inputs | {"samples": streams[:, part].swapaxes(2, 3)}, every_step=every_step)[
                "result"
            ]
            for part in chunks(which, len(streams))
        ]
        return np.concatenate(results, axis=int(every_step))


def chunks(rows: NDArray[Any], steps: int) -> list[NDArray[Any]]:
    """The rows in batches of a size that suits the model."""
    size = max(_MODEL_STEPS // steps, 8)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def in_rounds(count: int, engines: int) -> Indices:
    """Assigns `count` items to engines, as [round, engine]. Spare engines repeat the last item."""
    return np.minimum(np.arange(count + -count % engines), count - 1).reshape(-1, engines)
