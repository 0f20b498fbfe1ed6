"""The host's plan for a pair engine: which tiles of records are on chip in each job, and its schedules.

Ranges count clusters, which are single records unless the engine is symmetric.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.runs import places_in_runs
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.jobs import ChainJob, Upload
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.neighbours import Spans
from tailrace.hw.patterns.pairs.schedule import Run, Schedule, columns, schedule_of

# The spans that hold every source near enough to matter to these targets.
Near: TypeAlias = Callable[[range], Spans]


class RecordTile(NamedTuple):
    """A range of clusters in on-chip memory, stored from `address` on."""

    rows: range
    address: int = 0

    @property
    def offset(self) -> int:
        """What turns a row into its address."""
        return self.address - self.rows.start


class Records:
    """The bit patterns of the fields, a row for each record of `count` clusters."""

    def __init__(self, count: int, fields: Mapping[str, Patterns]) -> None:
        self.count, self.fields = count, fields
        self._uploads: dict[RecordTile, Upload] = {}

    def upload(self, engine: Engine, tile: RecordTile) -> Upload:
        """Always the same one for a tile, so that jobs can tell that it is on chip."""
        if tile not in self._uploads:
            own = slice(tile.rows.start * engine.cluster, tile.rows.stop * engine.cluster)
            fields = {
                name: patterns[own].reshape(len(tile.rows), engine.cluster, *patterns.shape[1:])
                for name, patterns in self.fields.items()
                if name in engine.record.members
            }
            self._uploads[tile] = Upload(Command.SOURCE, fields, tile.address, np.array(tile.rows))
        return self._uploads[tile]


class Block(NamedTuple):
    """Targets that a chain's lanes hold at once, and the sources that pass them."""

    targets: range
    sweeps: Spans

    @property
    def sources(self) -> int:
        """How many pass."""
        return int((self.sweeps[:, 1] - self.sweeps[:, 0]).sum())


def plan_jobs(
    engine: Engine,
    records: Records,
    targets: range,
    sources: range,
    *,
    near: Near | None = None,
    reacts: bool = False,
    settings: Sequence[Upload] = (),
    start: Mapping[str, Patterns] | None = None,
) -> list[ChainJob]:
    """The jobs that pair these targets with these sources, both from the same records.

    Records that do not all fit go through in tiles, two at a time. With `reacts`, the sources' sums come
    back too. Each job gets these `settings`, and this body for its `START`.
    """
    size = engine.depth
    if records.count > engine.depth:  # whole blocks, if one fits
        size = engine.depth // 2 // engine.span * engine.span or engine.depth // 2
    tiles, jobs = list(pieces(range(records.count), size)), []
    for own in tiles:
        held = RecordTile(own)
        for number, blocks in _blocks(engine, overlap(own, targets), sources, near, size):
            passing = held if tiles[number] == own else RecordTile(tiles[number], size)
            uploads = [*settings, *(records.upload(engine, tile) for tile in dict.fromkeys([held, passing]))]
            batches = list(_batches(engine, blocks))
            for batch in batches:
                drained = _with_totals(held, passing, blocks, reacts) if engine.reaction else []
                drained = drained if batch is batches[-1] else []
                schedules = [_schedule(engine, held, passing, chain, reacts, drained) for chain in batch]
                jobs.append(_job(engine, batch, schedules, drained, uploads, start or {}))
    return jobs


def split(
    engine: Engine, targets: range, count: int, near: Near | None = None, sources: range = range(0)
) -> list[range]:
    """Splits the targets into `count` ranges of whole blocks, each with about the same number of pairs."""
    blocks, span = list(pieces(targets, engine.span)), engine.span
    work = np.ones(len(blocks))
    if near is not None and count > 1:
        work = span + np.array([Block(own, _sweeps(engine, own, sources, near)).sources for own in blocks])
    cuts = np.searchsorted(np.cumsum(work) - work / 2, work.sum() * np.arange(count + 1) / count).tolist()
    return [targets[start * span : stop * span] for start, stop in itertools.pairwise(cuts)]


def pieces(whole: range, size: int) -> Iterator[range]:
    """Consecutive ranges of that size; the last may be shorter."""
    return (whole[start : start + size] for start in range(0, len(whole), size))


def overlap(a: range, b: range) -> range:
    """The intersection of two ranges."""
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _blocks(
    engine: Engine, targets: range, sources: range, near: Near | None, size: int
) -> list[tuple[int, list[Block]]]:
    """The blocks for each tile of sources, by its number. Each is short enough for a schedule."""
    blocks: dict[int, list[Block]] = defaultdict(list)
    most = engine.packing.depth - engine.spare_runs
    for own in pieces(targets, engine.span):
        sweeps = _cut(
            _cut(_sweeps(engine, own, sources, near), size), engine.packing.longest, where_long=True
        )
        for number in np.unique(numbers := sweeps[:, 0] // size).tolist():
            found = sweeps[numbers == number]
            blocks[number] += (Block(own, found[at : at + most]) for at in range(0, len(found), most))
    return sorted(blocks.items())


def _sweeps(engine: Engine, block: range, sources: range, near: Near | None) -> Spans:
    """The sources that a block must meet. A cluster of one record does not meet itself."""
    first = max(sources.start, block.start + (engine.cluster == 1)) if engine.reaction else sources.start
    spans = near(block).copy() if near else np.array([[sources.start, sources.stop, 0]])
    spans[:, :2] = np.minimum(np.maximum(spans[:, :2], first), sources.stop)
    return spans[spans[:, 0] < spans[:, 1]]


def _cut(spans: Spans, size: int, *, where_long: bool = False) -> Spans:
    """The spans, cut at each multiple of `size`; or, `where_long`, that far apart from their own starts."""
    origins = spans[:, 0] if where_long else spans[:, 0] // size * size
    counts = -((origins - spans[:, 1]) // size)
    if len(spans) == counts.sum():
        return spans
    parts, lows = spans.repeat(counts, axis=0), origins.repeat(counts) + size * places_in_runs(counts)
    parts[:, 0], parts[:, 1] = np.maximum(parts[:, 0], lows), np.minimum(parts[:, 1], lows + size)
    return parts


def _batches(engine: Engine, blocks: Iterable[Block]) -> Iterator[list[list[Block]]]:
    """Each job's blocks for each chain. The chain with least work takes the next, while it has room."""
    chains, room = range(engine.chains), engine.packing.depth - engine.spare_runs + 2
    batch, steps, runs = [list[Block]() for _ in chains], [0] * len(chains), [0] * len(chains)
    for block in blocks:
        needs, chain = len(block.sweeps) + 1 + (engine.span > 1), min(chains, key=steps.__getitem__)
        if runs[chain] + needs > room:
            yield batch
            batch, steps, runs = [[] for _ in chains], [0] * len(chains), [0] * len(chains)
        batch[chain].append(block)
        steps[chain] += len(block.targets) + block.sources
        runs[chain] += needs
    yield batch


def _with_totals(
    held: RecordTile, passing: RecordTile, blocks: Sequence[Block], reacts: bool
) -> list[RecordTile]:
    """The parts of the tiles in which a symmetric engine has totals after these blocks."""
    targets = range(blocks[0].targets.start, blocks[-1].targets.stop)
    parts = [(held, targets)]
    if reacts:
        sweeps = np.concatenate([block.sweeps for block in blocks])
        first, stop = int(sweeps[:, 0].min()), int(sweeps[:, 1].max())
        parts.append((passing, range(max(first, targets.stop), stop)))
    return [RecordTile(rows, rows.start + tile.offset) for tile, rows in parts if rows]


def _schedule(
    engine: Engine,
    held: RecordTile,
    passing: RecordTile,
    blocks: Sequence[Block],
    reacts: bool,
    drained: Sequence[RecordTile],
) -> Schedule:
    """One chain's. A symmetric engine keeps all sums in its totals, until it drains those."""
    parts, old, emits = [], range(0), not engine.reaction
    sweep = schedule_of([Run(0, live=True, collects=reacts)])
    for targets, sweeps in blocks:
        new = range(targets.start + held.offset, targets.stop + held.offset)
        runs = sweep.repeat(len(sweeps), axis=0)
        runs[:, :3] = np.column_stack(
            [sweeps[:, 1] - sweeps[:, 0], sweeps[:, 0] + passing.offset, sweeps[:, 2]]
        )
        parts += [schedule_of(_swap(old, new, emits)), runs]
        old = new
    drains = (
        Run(len(rows), rows.start + tile.offset, collects=True, emits=True)
        for tile in drained
        for rows in pieces(tile.rows, engine.packing.longest)
    )
    return np.concatenate([*parts, schedule_of([*_swap(old, range(0), emits), *drains, Run(1, ends=True)])])


def _swap(old: range, new: range, emits: bool) -> Iterator[Run]:
    """The entries by which the targets at the `new` addresses push out the `old` ones' sums."""
    for start, stop in itertools.pairwise(sorted({0, len(new), len(old)})):
        is_live, leaves = start < len(new), start < len(old)
        yield Run(
            stop - start,
            new[start] if is_live else 0,
            opens=start == 0,
            claims=True,
            live=is_live,
            collects=leaves,
            emits=leaves and emits,
        )


def _job(
    engine: Engine,
    batch: Sequence[Sequence[Block]],
    schedules: Sequence[Schedule],
    drained: Sequence[RecordTile],
    uploads: Sequence[Upload],
    start: Mapping[str, Patterns],
) -> ChainJob:
    blocks = [block for chain in batch for block in chain]
    rows = [tile.rows for tile in drained] if engine.reaction else _joined([x.targets for x in blocks])
    stored = (
        Upload(Command.RUN, engine.packing.encode(schedule), chain * engine.schedule_words)
        for chain, schedule in enumerate(schedules)
    )
    return ChainJob(
        uploads=[*uploads, *stored],
        start=start,
        rows=[np.array(each) for each in rows],
        steps=max(int(columns(schedule)["length"].sum()) for schedule in schedules),
        work=engine.cluster**2 * sum(len(block.targets) * block.sources for block in blocks),
        spreads_replies=not engine.reaction,
    )


def _joined(ranges: Sequence[range]) -> list[range]:
    joined = [ranges[0]]
    for following in ranges[1:]:
        if following.start == joined[-1].stop:
            joined[-1] = range(joined[-1].start, following.stop)
        else:
            joined.append(following)
    return joined
