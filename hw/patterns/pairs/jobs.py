"""The host's plan for a pair engine: which tiles of records are on chip in each job, and its schedule.

Ranges count clusters, which are single records unless the engine is symmetric.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.runs import runs_of
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.neighbours import Spans
from tailrace.hw.patterns.pairs.schedule import Run, Schedule, schedule_of

# The spans, in order, that hold every source near enough to matter to these targets.
Near: TypeAlias = Callable[[range], Spans]

# Schedule entries beside a block's sweeps: to load and unload targets, to drain and to end.
_SPARE_RUNS = 8


@dataclass(frozen=True, eq=False)
class Records:
    """The bit patterns of the fields that never change, a row for each record of `count` clusters."""

    count: int
    fields: Mapping[str, Patterns]


class RecordTile(NamedTuple):
    """A range of clusters in on-chip memory, stored from `address` on."""

    records: Records
    rows: range
    address: int = 0

    @property
    def offset(self) -> int:
        """What turns a row into its address."""
        return self.address - self.rows.start


class Block(NamedTuple):
    """Targets that the lanes hold at once, and the sources that pass them."""

    targets: range
    sweeps: Spans


@dataclass(frozen=True, eq=False)
class PlannedJob:
    """One job: load `tiles` and `schedule`, and follow that. The sums of `rows` come back, in order."""

    tiles: tuple[RecordTile, ...]
    schedule: Schedule
    rows: Sequence[range]
    pairs: int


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
    size = engine.depth
    if records.count > engine.depth:
        size = (
            engine.depth // 2 // engine.span * engine.span or engine.depth // 2
        )  # whole blocks, if one fits
    tiles = list(pieces(range(records.count), size))
    jobs: list[PlannedJob] = []
    for own in tiles:
        blocks: dict[int, list[Block]] = defaultdict(list)
        for block in pieces(overlap(own, targets), engine.span):
            sweeps = _by_tile(_sweeps(engine, block, sources, near), size)
            if reacts:  # so that every target leaves with the reactions on it
                sweeps.setdefault(own.start // size, np.zeros((0, 2), np.intp))
            for number, found in sweeps.items():
                blocks[number].append(Block(block, _at_most(engine.sizes.runs - _SPARE_RUNS, found)))
        held = RecordTile(records, own)
        for number, found_blocks in sorted(blocks.items()):
            passing = held if tiles[number] == own else RecordTile(records, tiles[number], size)
            *earlier, last = _batches(engine, found_blocks)
            jobs += (_plan_job(engine, held, passing, batch, reacts, range(0)) for batch in earlier)
            jobs.append(_plan_job(engine, held, passing, last, reacts, _left(found_blocks if reacts else [])))
    return jobs


def split(
    engine: Engine, targets: range, count: int, near: Near | None = None, sources: range = range(0)
) -> list[range]:
    """Splits the targets into `count` ranges of whole blocks, each with about the same number of pairs."""
    blocks, span = list(pieces(targets, engine.span)), engine.span
    work = np.ones(len(blocks))
    if near is not None and count > 1:
        work = span + np.array([np.diff(_sweeps(engine, block, sources, near)).sum() for block in blocks])
    cuts = np.searchsorted(np.cumsum(work) - work / 2, work.sum() * np.arange(count + 1) / count).tolist()
    return [targets[start * span : stop * span] for start, stop in itertools.pairwise(cuts)]


def pieces(whole: range, size: int) -> Iterator[range]:
    """Consecutive ranges of that size; the last may be shorter."""
    return (whole[start : start + size] for start in range(0, len(whole), size))


def overlap(a: range, b: range) -> range:
    """The intersection of two ranges."""
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _sweeps(engine: Engine, block: range, sources: range, near: Near | None) -> Spans:
    """The sources that a block must meet. A cluster of one record does not meet itself."""
    first = max(sources.start, block.start + (engine.cluster == 1)) if engine.reaction else sources.start
    spans = np.clip(near(block) if near else np.array([[sources.start, sources.stop]]), first, sources.stop)
    return spans[spans[:, 0] < spans[:, 1]]


def _by_tile(spans: Spans, size: int) -> dict[int, Spans]:
    """The spans, cut where they cross from one tile of that size to the next, by the tile's number."""
    if not len(spans):
        return {}
    firsts, lasts = spans[:, 0] // size, (spans[:, 1] - 1) // size
    if firsts[0] == lasts[-1]:
        return {int(firsts[0]): spans}
    numbers = runs_of(firsts, lasts - firsts + 1)
    starts = size * numbers[:, np.newaxis]
    cut = np.clip(spans.repeat(lasts - firsts + 1, axis=0), starts, starts + size)
    found, places = np.unique(numbers, return_index=True)
    return dict(zip(found.tolist(), np.split(cut, places[1:]), strict=True))


def _at_most(count: int, sweeps: Spans) -> Spans:
    """The sweeps, with the shortest gaps between them filled until there are only that many."""
    if len(sweeps) <= count:
        return sweeps
    cuts = np.sort(np.argsort(sweeps[1:, 0] - sweeps[:-1, 1], kind="stable")[len(sweeps) - count :])
    return np.column_stack([sweeps[np.r_[0, cuts + 1], 0], sweeps[np.r_[cuts, -1], 1]])


def _batches(engine: Engine, blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Groups the blocks so that each group's schedule fits in the schedule's memory."""
    batch: list[Block] = []
    room = engine.sizes.runs
    for block in blocks:
        needs = len(block.sweeps) + 1 + (bool(batch) and len(block.targets) != len(batch[-1].targets))
        if batch and needs > room - _SPARE_RUNS // 2:
            yield batch
            batch, room = [], engine.sizes.runs
        batch.append(block)
        room -= needs
    if batch:
        yield batch


def _left(blocks: Sequence[Block]) -> range:
    """The sources that still have reactions after these blocks. A target's leave with its own sum."""
    if not (spans := [block.sweeps for block in blocks if len(block.sweeps)]):
        return range(0)
    first = max(min(int(each[0, 0]) for each in spans), blocks[-1].targets.stop)
    return range(first, max(int(each[-1, 1]) for each in spans))


def _plan_job(
    engine: Engine, held: RecordTile, passing: RecordTile, blocks: list[Block], reacts: bool, drained: range
) -> PlannedJob:
    parts, old = [], range(0)
    for targets, sweeps in blocks:
        new = range(targets.start + held.offset, targets.stop + held.offset)
        runs = schedule_of([Run(0, live=True, collects=reacts)]).repeat(len(sweeps), axis=0)
        runs[:, 0], runs[:, 1:3] = sweeps[:, 1] - sweeps[:, 0], sweeps[:, :1] + passing.offset
        parts += [schedule_of(_swap(old, new)), runs]
        old = new
    drain = [Run(len(drained), kept=drained.start + passing.offset, collects=True, emits=True)]
    parts.append(schedule_of([*_swap(old, range(0)), *drain * bool(drained), Run(1, ends=True)]))
    return PlannedJob(
        (held,) if passing is held else (held, passing),
        np.concatenate(parts),
        [*_joined([block.targets for block in blocks]), *[drained] * bool(drained)],
        engine.cluster**2 * sum(len(targets) * int(np.diff(sweeps).sum()) for targets, sweeps in blocks),
    )


def _swap(old: range, new: range) -> Iterator[Run]:
    """The entries by which the targets at the `new` addresses push out the `old` ones' sums."""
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
            emits=leaves,
        )


def _joined(ranges: Sequence[range]) -> list[range]:
    joined = [ranges[0]]
    for following in ranges[1:]:
        if following.start == joined[-1].stop:
            joined[-1] = range(joined[-1].start, following.stop)
        else:
            joined.append(following)
    return joined
