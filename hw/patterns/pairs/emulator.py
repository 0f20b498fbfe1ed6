"""The untimed model of a pair engine: the same commands and word graphs, on arrays."""

import functools
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.limbs import LIMB_BITS, Patterns
from tailrace.hw.fabric.packing import Words, fields, pack
from tailrace.hw.fabric.runs import runs_of
from tailrace.hw.hardware import Job
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.kernel import ROLES
from tailrace.hw.patterns.pairs.schedule import Schedule, columns

Addresses = NDArray[np.int64]

# Sums are evaluated side by side in groups, whose arrays stay in the processor's cache. A group has the
# fewest rows, unless that leaves it fewer than `PAIRS`.
FEWEST_ROWS, MOST_ROWS, PAIRS = 512, 8192, 1 << 17


class Interaction(NamedTuple):
    """Targets that are all paired with the same sources, and whether the reactions are collected."""

    targets: Addresses
    sources: Addresses
    reacts: bool


class Emulator:
    """The device's memories, with a row for each record. A schedule emits a sum only after its last term."""

    def __init__(self, engine: Engine) -> None:
        self._engine, count = engine, engine.depth * engine.cluster
        self._fields: dict[str, Patterns] = {
            field.name: np.zeros((count, *field.shape), np.uint64 if field.width <= LIMB_BITS else object)
            for field in fields(engine.record)
        }
        self._totals = {name: sum.zeros((count, *result.shape)) for name, result, sum in engine.own}
        self._interactions: list[Interaction] = []
        self._emitted: Addresses = np.arange(0)
        self._tables: dict[str, Patterns] = {}

    def respond(self, name: str, job: Job) -> Words:
        """The device's reply to a job."""
        engine, replies = self._engine, []
        self._tables.update(job.tables)
        for command, where, bodies in engine.commands.decode(engine.gear_in.to_words(job.words, job.last)[0]):
            if command is Command.START:
                settings = {name: patterns[-1, ...] for name, patterns in bodies.items()}
                replies.append(self._follow({**job.parameters, **settings}))
            elif command is Command.RUN:
                self._interactions, self._emitted = _read_schedule(engine.packing.decode(bodies))
            else:
                rows = slice(where.start * engine.cluster, where.stop * engine.cluster)
                for field, patterns in bodies.items():
                    self._fields[field][rows] = patterns.reshape(-1, *patterns.shape[2:])
                for sums in self._totals.values() if command is Command.SOURCE else ():
                    sums[rows] = 0
        joined = np.concatenate(replies)
        return engine.gear_out.to_beats(joined, np.zeros(len(joined), np.bool_))[0]

    def _follow(self, parameters: Mapping[str, Patterns]) -> Words:
        engine, totals = self._engine, self._totals
        tasks = [task for interaction in self._interactions for task in self._tasks(interaction)]
        for role in {role for role, *_ in tasks}:
            self._evaluate(parameters, (role, np.arange(2), np.arange(2)))  # compiles each model once
        with ThreadPoolExecutor(cpu_count()) as threads:
            results = threads.map(functools.partial(self._evaluate, parameters), tasks)
            for (role, rows, _), patterns in zip(tasks, results, strict=True):
                for name, _, sum in engine.summed(role):
                    totals[name][rows] = sum.merge(totals[name][rows], sum.from_patterns(name, patterns))
        emitted, sums = self._records(self._emitted), dict[str, Patterns]()
        for name, _, sum in engine.own:
            sums |= sum.to_patterns(name, totals[name][emitted])
            totals[name][emitted] = 0
        return np.concatenate([pack(engine.gives, sums), pack(engine.gives, {})])

    def _records(self, addresses: Addresses) -> Addresses:
        """A row of records for each address."""
        return addresses[:, np.newaxis] * self._engine.cluster + np.arange(self._engine.cluster)

    def _tasks(self, interaction: Interaction) -> Iterator[tuple[str, Addresses, Addresses]]:
        """A role, the records in that role whose sums are wanted, and their partners."""
        records = [
            self._records(addresses).ravel() for addresses in (interaction.targets, interaction.sources)
        ]
        if self._engine.reaction:
            records = [each[self._fields[self._engine.present][each] > 0] for each in records]
        for role, rows, partners in zip(
            ROLES[: 1 + interaction.reacts], records, records[::-1], strict=False
        ):
            if len(partners):
                size = min(max(FEWEST_ROWS, PAIRS // len(partners)), MOST_ROWS)
                yield from ((role, rows[at : at + size], partners) for at in range(0, len(rows), size))

    def _evaluate(
        self, parameters: Mapping[str, Patterns], task: tuple[str, Addresses, Addresses]
    ) -> dict[str, Patterns]:
        engine, (role, rows, partners) = self._engine, task
        inputs = {name: patterns[np.newaxis, np.newaxis] for name, patterns in parameters.items()}
        inputs |= {"live": np.ones((1, 1), np.uint64), "ends": np.zeros((1, 1), np.uint64)}
        for each, port in zip(ROLES, ("held", "passing"), strict=True):
            inputs[port] = rows[np.newaxis] if each == role else partners[:, np.newaxis]
            inputs |= {f.name: self._fields[k][inputs[port]] for k, f in engine.used[each].items()}
        return engine.sum_models[role](inputs, self._tables, shape=(len(partners), len(rows)))


def _read_schedule(schedule: Schedule) -> tuple[list[Interaction], Addresses]:
    """A schedule's interactions, and the address of each sum that it emits."""
    groups: dict[bytes, tuple[Schedule, list[Schedule]]] = {}
    for block in np.split(schedule, np.flatnonzero(columns(schedule)["opens"])):
        runs = columns(block)
        sweeps, claims = block[runs["live"] > runs["claims"]], block[(runs["live"] & runs["claims"]) > 0]
        if len(sweeps):
            groups.setdefault(sweeps.tobytes(), (sweeps, []))[1].append(claims)
    interactions = [
        Interaction(
            _addresses(np.concatenate(claims)), _addresses(sweeps), bool(columns(sweeps)["collects"].any())
        )
        for sweeps, claims in groups.values()
    ]
    return interactions, _addresses(schedule[columns(schedule)["emits"] > 0], "kept")


def _addresses(schedule: Schedule, field: str = "start") -> Addresses:
    runs = columns(schedule)
    return runs_of(runs[field].astype(np.int64), runs["length"])
