"""The untimed model of a pair engine: the same commands and word graphs, on arrays."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.limbs import LIMB_BITS, Patterns
from tailrace.hw.fabric.packing import Words, pack
from tailrace.hw.hardware import Job
from tailrace.hw.patterns.pairs.commands import Command, Run
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.kernel import ROLES
from tailrace.hw.patterns.summed import Summed
from tailrace.hw.patterns.sums import Unrounded

Addresses = NDArray[np.int64]

# Sums are evaluated side by side in groups of this size, whose arrays stay in the processor's cache.
ROWS = 512


class Interaction(NamedTuple):
    """Targets that are all paired with the same sources, and which of the resulting sums are collected."""

    targets: Addresses
    sources: Addresses
    keeps_own: bool
    keeps_reactions: bool


class Emulator:
    """The device's memories as arrays. A schedule must emit an address only after its last term."""

    def __init__(self, engine: Engine) -> None:
        self._engine, sizes = engine, engine.sizes
        depths = dict.fromkeys(engine.source_fields, sizes.capacity)
        self._columns: dict[str, Patterns] = {}
        for name, field in (engine.used["target"] | engine.source_fields | engine.target_fields).items():
            kind = np.uint64 if field.format.width <= LIMB_BITS else object
            self._columns[name] = np.zeros((depths.get(name, sizes.targets), *field.shape), kind)
        self._schedule = np.zeros((sizes.runs, len(Run._fields)), np.int64)
        self._totals = _zeros(engine.given, sizes.capacity)
        self._own_totals = _zeros(engine.own, sizes.targets) if engine.feedback else self._totals
        self._tables: dict[str, Patterns] = {}

    def respond(self, name: str, job: Job) -> Words:
        """The device's reply to a job."""
        engine, address = self._engine, 0
        self._tables.update(job.tables)
        words, _ = engine.gear_in.to_words(job.words, job.last)
        replies = []
        for alike in np.split(words, np.flatnonzero(np.diff(words[:, 0])) + 1):
            command, fields = Command(alike[0, 0]), engine.commands.read(alike)
            if command is Command.SEEK:
                address = int(fields["address"][-1])
            elif command is Command.START:
                settings = {name: patterns[-1, ...] for name, patterns in fields.items()}
                replies.append(self._follow(address, {**job.parameters, **settings}))
            else:
                where = slice(address, address + len(next(iter(fields.values()), alike)))
                self._store(command, where, fields)
                address = where.stop
        joined = np.concatenate(replies)
        return engine.gear_out.to_beats(joined, np.zeros(len(joined), np.bool_))[0]

    def _store(self, command: Command, where: slice, fields: Mapping[str, Patterns]) -> None:
        if command is Command.RUN:
            self._schedule[where] = np.column_stack([fields[name] for name in Run._fields])
            return
        for name, patterns in fields.items():
            self._columns[name][where] = patterns
        cleared = {Command.SOURCE: self._totals, Command.TARGET: self._own_totals}.get(command, {})
        for sums in cleared.values():
            sums[where] = 0

    def _follow(self, start: int, parameters: Mapping[str, Patterns]) -> Words:
        engine, entries = self._engine, self._schedule[start:]
        interactions, claimed, emitted = _read_schedule(entries[: entries[:, -1].argmax() + 1].tobytes())
        tasks = [task for interaction in interactions for task in self._tasks(interaction)]
        for role in {role for role, *_ in tasks}:
            self._evaluate(parameters, (role, np.arange(2), np.arange(2)))  # compiles each model once
        with ThreadPoolExecutor(cpu_count()) as threads:
            results = threads.map(functools.partial(self._evaluate, parameters), tasks)
            for (role, rows, _), patterns in zip(tasks, results, strict=True):
                totals = self._own_totals if role == "target" else self._totals
                for name, _, sum in engine.summed(role):
                    totals[name][rows] = sum.merge(totals[name][rows], sum.from_patterns(name, patterns))
        if engine.feedback:
            self._feed(emitted[claimed])
            emitted = emitted[~claimed]
        words = pack(engine.gives, _emit(engine.given, self._totals, emitted))
        return np.concatenate([words, pack(engine.gives, {})])

    def _tasks(self, interaction: Interaction) -> Iterator[tuple[str, Addresses, Addresses]]:
        """A role, the records in that role whose sums are wanted, and their partners."""
        targets, sources, *kept = interaction
        for role, rows, partners, is_kept in zip(
            ROLES, (targets, sources), (sources, targets), kept, strict=True
        ):
            if is_kept and len(partners):
                yield from (
                    (role, rows[start : start + ROWS], partners) for start in range(0, len(rows), ROWS)
                )

    def _evaluate(
        self, parameters: Mapping[str, Patterns], task: tuple[str, Addresses, Addresses]
    ) -> dict[str, Patterns]:
        engine, (role, rows, partners) = self._engine, task
        inputs = {name: patterns[np.newaxis, np.newaxis] for name, patterns in parameters.items()}
        inputs |= {"live": np.ones((1, 1), np.uint64), "ends": np.zeros((1, 1), np.uint64)}
        for each, port in zip(ROLES, ("held", "passing"), strict=True):
            inputs[port] = rows[np.newaxis] if each == role else partners[:, np.newaxis]
            inputs |= {f.name: self._columns[k][inputs[port]] for k, f in engine.used[each].items()}
        return engine.sum_models[role](inputs, self._tables, shape=(len(partners), len(rows)))

    def _feed(self, addresses: Addresses) -> None:
        engine = self._engine
        assert engine.feedback is not None
        pipeline, field = engine.feedback
        (sums,) = _emit(engine.own, self._own_totals, addresses).values()
        others = (self._columns[argument.name][addresses] for argument in pipeline.kernel.arguments[1:])
        self._columns[field][addresses] = pipeline.model(sums, *others, raw=True)


def _zeros(sums: Sequence[Summed], count: int) -> dict[str, Unrounded]:
    return {name: sum.zeros((count, *result.shape)) for name, result, sum in sums}


def _emit(
    sums: Sequence[Summed], totals: Mapping[str, Unrounded], addresses: Addresses
) -> dict[str, Patterns]:
    patterns: dict[str, Patterns] = {}
    for name, _, sum in sums:
        patterns |= sum.to_patterns(name, totals[name][addresses])
        totals[name][addresses] = 0
    return patterns


@functools.lru_cache(maxsize=16)
def _read_schedule(entries: bytes) -> tuple[list[Interaction], NDArray[np.bool_], Addresses]:
    """A schedule's interactions; and for each sum that it emits, whether it is a target's, and where."""
    runs = [Run._make(row) for row in np.frombuffer(entries, np.int64).reshape(-1, len(Run._fields)).tolist()]
    blocks: list[list[Run]] = [[]]
    for run in runs:
        if run.opens:
            blocks.append([])
        blocks[-1].append(run)
    groups: dict[tuple[tuple[Run, ...], bool], list[Run]] = {}
    for block, following in zip(blocks, [*blocks[1:], []], strict=True):
        sweeps = tuple(run for run in block if run.live and not run.claims)
        keeps_own = any(run.claims and run.collects for run in following)
        groups.setdefault((sweeps, keeps_own), []).extend(run for run in block if run.live and run.claims)
    interactions = [
        Interaction(_addresses(claims), _addresses(sweeps), keeps_own, any(run.collects for run in sweeps))
        for (sweeps, keeps_own), claims in groups.items()
    ]
    emitting = [run._replace(start=run.kept) for run in runs if run.emits]
    claimed = np.repeat([bool(run.claims) for run in emitting], [run.length for run in emitting])
    return interactions, claimed.astype(np.bool_), _addresses(emitting)


def _addresses(runs: Sequence[Run]) -> Addresses:
    return np.concatenate([np.arange(0), *(np.arange(run.start, run.start + run.length) for run in runs)])
