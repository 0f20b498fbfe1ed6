"""The untimed model of a pair engine: the same commands and word graphs, on arrays."""

import functools
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.limbs import LIMB_BITS, Patterns
from tailrace.hw.fabric.packing import fields
from tailrace.hw.fabric.runs import runs_of
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.jobs import Destination
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.kernel import ROLES
from tailrace.hw.patterns.pairs.schedule import IMAGE_BITS, Schedule, columns

Addresses = NDArray[np.int64]

# Sums are evaluated side by side in groups, whose arrays stay in the processor's cache. A group has the
# fewest rows, unless that leaves it fewer than `PAIRS`.
FEWEST_ROWS, MOST_ROWS, PAIRS = 512, 8192, 1 << 17


class Interaction(NamedTuple):
    """Targets that are all paired with the same sources, and whether the reactions are collected."""

    targets: Addresses
    sources: Addresses
    images: Addresses  # of each source
    reacts: bool


class _Records(NamedTuple):
    """Records in one role: their numbers, and the images in which they are seen."""

    rows: Addresses
    images: Addresses


class PairModel:
    """The engine's memories, with a row for each record. A schedule emits a sum only after its last term."""

    def __init__(self, engine: Engine) -> None:
        self._engine, count = engine, engine.depth * engine.cluster
        self._fields: dict[str, Patterns] = {
            field.name: np.zeros((count, *field.shape), np.uint64 if field.width <= LIMB_BITS else object)
            for field in fields(engine.record)
        }
        self._totals = {name: sum.zeros((count, *result.shape)) for name, result, sum in engine.own}
        self._schedules: dict[int, tuple[list[Interaction], Addresses]] = {}
        self._parameters: dict[str, Patterns] = {}
        self._tables: dict[str, Patterns] = {}

    def store(self, destination: Destination, address: int, fields: Mapping[str, Patterns]) -> None:
        """See `ChainModel`. A schedule comes whole."""
        engine = self._engine
        if destination is Command.RUN:
            self._schedules[address] = _read_schedule(engine.packing.decode(fields))
        elif isinstance(destination, Command):
            for name, patterns in fields.items():
                rows = slice(address * engine.cluster, (address + len(patterns)) * engine.cluster)
                self._fields[name][rows] = patterns.reshape(-1, *patterns.shape[2:])
            for sums in self._totals.values() if destination is Command.SOURCE and fields else ():
                sums[rows] = 0
        elif destination in engine.circuit.loadable_tables:
            self._tables[destination] = fields[destination]
        else:
            self._parameters[destination] = fields[destination][-1, ...]

    def follow(self, start: Mapping[str, Patterns]) -> dict[str, Patterns]:
        """See `ChainModel`."""
        engine, totals = self._engine, self._totals
        interactions = (each for own, _ in self._schedules.values() for each in own)
        tasks = [task for interaction in interactions for task in self._tasks(interaction)]
        evaluate = functools.partial(self._evaluate, {**self._parameters, **start})
        for role in {role for role, *_ in tasks}:  # compiles each model once
            evaluate((role, few := _Records(np.arange(2), np.zeros(2, np.int64)), few))
        with ThreadPoolExecutor(cpu_count()) as threads:
            for (role, (rows, _), _), patterns in zip(tasks, threads.map(evaluate, tasks), strict=True):
                for name, _, sum in engine.summed(role):
                    fresh = sum.from_patterns(name, patterns)
                    if role == "source":  # one may come in several images
                        np.add.at(totals[name], rows, fresh)
                    else:
                        totals[name][rows] = sum.merge(totals[name][rows], fresh)
        emitted, sums = self._records(self._schedules[0][1]), dict[str, Patterns]()
        for name, _, sum in engine.own:
            sums |= sum.to_patterns(name, totals[name][emitted])
            totals[name][emitted] = 0
        return sums

    def _records(self, addresses: Addresses) -> Addresses:
        """A row of records for each address."""
        return addresses[:, np.newaxis] * self._engine.cluster + np.arange(self._engine.cluster)

    def _present(self, addresses: Addresses, images: Addresses) -> _Records:
        engine, rows = self._engine, self._records(addresses).ravel()
        kept = self._fields[engine.present][rows] > 0 if engine.reaction else slice(None)
        return _Records(rows[kept], images.repeat(engine.cluster)[kept])

    def _tasks(self, interaction: Interaction) -> Iterator[tuple[str, _Records, _Records]]:
        """A role, the records in that role whose sums are wanted, and their partners."""
        targets, sources, images, reacts = interaction
        records = [self._present(targets, np.zeros_like(targets)), self._present(sources, images)]
        for role, own, partners in zip(ROLES[: 1 + reacts], records, records[::-1], strict=False):
            if count := len(partners.rows):
                size = min(max(FEWEST_ROWS, PAIRS // count), MOST_ROWS)
                for at in range(0, len(own.rows), size):
                    yield role, _Records._make(each[at : at + size] for each in own), partners

    def _evaluate(
        self, settings: Mapping[str, Patterns], task: tuple[str, _Records, _Records]
    ) -> dict[str, Patterns]:
        engine, (role, own, partners) = self._engine, task
        inputs = {name: patterns[np.newaxis, np.newaxis] for name, patterns in settings.items()}
        periods = inputs.pop("periods") if engine.periodic else None
        inputs |= {"live": np.ones((1, 1), np.uint64), "ends": np.zeros((1, 1), np.uint64)}
        for each, port in zip(ROLES, ("held", "passing"), strict=True):
            rows, images = (
                (x[np.newaxis] for x in own) if each == role else (x[:, np.newaxis] for x in partners)
            )
            inputs[port] = rows
            for name, field in engine.used[each].items():
                inputs[field.name] = self._fields[name].take(rows, axis=0)
                if periods is not None and name == engine.periodic and each == "source":
                    inputs[field.name] = _shifted(inputs[field.name], images, periods, field.format.width)
        return engine.sum_models[role](inputs, self._tables, shape=(len(partners.rows), len(own.rows)))


def _shifted(positions: Patterns, images: Addresses, periods: Patterns, width: int) -> Patterns:
    """The positions of those images."""
    axes = periods.size
    codes = np.arange(1 << IMAGE_BITS * axes)[:, np.newaxis] >> IMAGE_BITS * np.arange(axes)
    shifts = np.array([0, 1, -1, 0])[codes % (1 << IMAGE_BITS)].astype(np.uint64) * periods.ravel()
    return np.asarray(positions + shifts.take(images, axis=0) & np.uint64((1 << width) - 1))


def _read_schedule(schedule: Schedule) -> tuple[list[Interaction], Addresses]:
    """A schedule's interactions, and the address of each sum that it emits."""
    groups: dict[bytes, tuple[Schedule, list[Addresses]]] = {}
    emitted, claimed = [np.arange(0)], np.arange(0)
    for block in np.split(schedule, np.flatnonzero(columns(schedule)["opens"])):
        runs = columns(block)
        if (runs["claims"] & runs["emits"]).any():
            emitted.append(claimed)
        emitted.append(_addresses(block[runs["emits"] > runs["claims"]]))
        claimed = _addresses(block[(runs["live"] & runs["claims"]) > 0])
        if len(sweeps := block[runs["live"] > runs["claims"]]):
            groups.setdefault(sweeps.tobytes(), (sweeps, []))[1].append(claimed)
    interactions = []
    for sweeps, targets in groups.values():
        runs = columns(sweeps)
        images = runs["image"].repeat(runs["length"]).astype(np.int64)
        reacts = bool(runs["collects"].any())
        interactions.append(Interaction(np.concatenate(targets), _addresses(sweeps), images, reacts))
    return interactions, np.concatenate(emitted)


def _addresses(schedule: Schedule) -> Addresses:
    runs = columns(schedule)
    return runs_of(runs["start"].astype(np.int64), runs["length"])
