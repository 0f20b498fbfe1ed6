"""The host's plan for a pair engine: which tiles of records are on chip in each job, and its schedule."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.hw.patterns.pairs.commands import Command, Run
from tailrace.hw.patterns.pairs.engine import Engine

# The ranges of records, in order, that hold every source near enough to matter to these targets.
Near: TypeAlias = Callable[[range], Sequence[range]]

# Schedule entries beside a block's sweeps: to load and unload targets, to drain, to pause and to end.
_SPARE_RUNS = 8


@dataclass(frozen=True, eq=False)
class Records:
    """The bit patterns of the fields that never change, a row for each record."""

    count: int
    fields: Mapping[str, Patterns]


class RecordTile(NamedTuple):
    """A range of records in on-chip memory, stored from `address` on by `command`."""

    command: Command
    records: Records
    rows: range
    address: int = 0

    def addresses(self, rows: range) -> range:
        """The on-chip addresses of those rows."""
        offset = self.address - self.rows.start
        return range(rows.start + offset, rows.stop + offset)


class Block(NamedTuple):
    """Targets that the lanes hold at once, and the sources that pass them."""

    targets: range
    sweeps: Sequence[range]


@dataclass(frozen=True, eq=False)
class PlannedJob:
    """One job: load `tiles` and `schedule`, and run the schedule from `start` to an entry that ends.

    `rows` are the records whose sums come back, in order.
    """

    tiles: tuple[RecordTile, ...]
    schedule: list[Run]
    rows: Sequence[range]
    pairs: int
    start: int = 0

    def within(self, schedule: list[Run], start: int) -> "PlannedJob":
        """The same job, as part of a longer schedule."""
        return replace(self, schedule=schedule, start=start)

    @cached_property
    def steps(self) -> int:
        """The number of cycles that the sequencer spends on the job."""
        runs = self.schedule[self.start :]
        return sum(run.length for run in runs[: [run.ends for run in runs].index(True) + 1])


def plan_jobs(
    engine: Engine,
    records: Records,
    targets: range,
    sources: range,
    *,
    near: Near | None = None,
    reacts: bool = False,
) -> list[PlannedJob]:
    """The jobs that pair these targets with these sources, both from the same records.

    Records that do not all fit go through in tiles, two at a time. With `reacts`, the sources' sums come
    back too.
    """
    capacity = size = engine.sizes.capacity
    if records.count > capacity:
        size = capacity // 2 // engine.lanes * engine.lanes or capacity // 2  # whole blocks, if one fits
    tiles = list(pieces(range(records.count), size))
    jobs: list[PlannedJob] = []
    for own in tiles:
        blocks: dict[int, list[Block]] = defaultdict(list)
        for block in pieces(overlap(own, targets), engine.lanes):
            first = max(sources.start, block.start + 1) if engine.pairing == "later" else sources.start
            sweeps: dict[int, list[range]] = defaultdict(list)
            if reacts:
                sweeps[own.start // size] = []  # so that every target leaves with the reactions on it
            for sweep in near(block) if near else [sources]:
                sweep = overlap(sweep, range(first, sources.stop))
                for number in range(sweep.start // size, (sweep.stop - 1) // size + 1) if sweep else ():
                    sweeps[number].append(overlap(sweep, tiles[number]))
            for number, found in sweeps.items():
                blocks[number].append(Block(block, _at_most(engine.sizes.runs - _SPARE_RUNS, found)))
        held = RecordTile(Command.SOURCE, records, own)
        for number, found_blocks in sorted(blocks.items()):
            passing = (
                held if tiles[number] == own else RecordTile(Command.SOURCE, records, tiles[number], size)
            )
            jobs += (
                _plan_job(engine, held, passing, batch, reacts) for batch in batches(engine, found_blocks)
            )
    return jobs


def split(
    targets: range,
    lanes: int,
    count: int,
    near: Near | None = None,
    sources: range = range(0),
    later: bool = False,
) -> list[range]:
    """Splits the targets into `count` ranges of whole blocks, each with about the same number of pairs."""
    blocks = list(pieces(targets, lanes))
    work = np.ones(len(blocks))
    if near is not None and count > 1:
        wanted = (range(max(sources.start, block.start * later), sources.stop) for block in blocks)
        work = lanes + np.array(
            [sum(len(overlap(s, w)) for s in near(b)) for b, w in zip(blocks, wanted, strict=True)]
        )
    cuts = np.searchsorted(np.cumsum(work) - work / 2, work.sum() * np.arange(count + 1) / count).tolist()
    return [targets[start * lanes : stop * lanes] for start, stop in itertools.pairwise(cuts)]


def pieces(whole: range, size: int) -> Iterator[range]:
    """Consecutive ranges of that size; the last may be shorter."""
    return (whole[start : start + size] for start in range(0, len(whole), size))


def overlap(a: range, b: range) -> range:
    """The intersection of two ranges."""
    return range(max(a.start, b.start), min(a.stop, b.stop))


def batches(engine: Engine, blocks: Iterable[Block], share: int = 1) -> Iterator[list[Block]]:
    """Groups the blocks so that each group's schedule fits in 1 / `share` of the schedule's memory."""
    batch: list[Block] = []
    room = size = engine.sizes.runs // share
    for block in blocks:
        needs = len(block.sweeps) + 1 + (bool(batch) and len(block.targets) != len(batch[-1].targets))
        if batch and needs > room - _SPARE_RUNS // 2:
            yield batch
            batch, room = [], size
        batch.append(block)
        room -= needs
    if batch:
        yield batch


def sweep_runs(blocks: Sequence[Block], *, collects: bool, emits: bool, reacts: bool) -> Iterator[Run]:
    """The schedule for these blocks of addresses. `collects` and `emits` apply to the targets' sums."""
    old = range(0)
    for new, sweeps in [*blocks, Block(range(0), ())]:
        for start, stop in itertools.pairwise(sorted({0, len(new), len(old)})):
            is_live, leaves = start < len(new), start < len(old)
            yield Run(
                stop - start,
                new[start] if is_live else 0,
                old[start] if leaves else 0,
                opens=start == 0,
                claims=True,
                live=is_live,
                collects=leaves,
                emits=leaves and emits,
            )
        yield from (Run(len(sweep), sweep.start, sweep.start, live=True, collects=reacts) for sweep in sweeps)
        old = new if collects else range(0)


def drain_runs(addresses: range) -> list[Run]:
    """The schedule entries that output the totals at these addresses, and then end the job."""
    drain = [Run(len(addresses), kept=addresses.start, collects=True, emits=True)] if addresses else []
    return [*drain, Run(1, ends=True)]


def count_pairs(blocks: Iterable[Block]) -> int:
    """How many pairs the lanes evaluate."""
    return sum(len(block.targets) * sum(map(len, block.sweeps)) for block in blocks)


def _plan_job(
    engine: Engine, held: RecordTile, passing: RecordTile, blocks: list[Block], reacts: bool
) -> PlannedJob:
    placed = [Block(held.addresses(b.targets), [passing.addresses(s) for s in b.sweeps]) for b in blocks]
    rows = _joined([block.targets for block in blocks])
    drained = range(0)
    if reacts and (sweeps := [sweep for block in blocks for sweep in block.sweeps]):
        # A target's total leaves with its own sum. Those of the sources beyond the targets are left.
        first = max(min(sweep.start for sweep in sweeps), rows[-1].stop)
        drained = range(first, max(sweep.stop for sweep in sweeps))
    schedule = [
        *sweep_runs(placed, collects=True, emits=True, reacts=reacts),
        *drain_runs(passing.addresses(drained)),
    ]
    tiles = (held,) if passing is held else (held, passing)
    return PlannedJob(tiles, schedule, [*rows, *([drained] if drained else [])], count_pairs(blocks))


def _joined(ranges: Sequence[range]) -> list[range]:
    joined = [ranges[0]]
    for following in ranges[1:]:
        if following.start == joined[-1].stop:
            joined[-1] = range(joined[-1].start, following.stop)
        else:
            joined.append(following)
    return joined


def _at_most(count: int, sweeps: list[range]) -> list[range]:
    """The sweeps, with the shortest gaps between them filled until there are only that many."""
    if len(sweeps) <= count:
        return sweeps
    gaps = [b.start - a.stop for a, b in itertools.pairwise(sweeps)]
    cuts = [0, *sorted(np.argsort(gaps, kind="stable")[len(gaps) - count + 1 :] + 1), len(sweeps)]
    return [range(sweeps[a].start, sweeps[b - 1].stop) for a, b in itertools.pairwise(cuts)]
