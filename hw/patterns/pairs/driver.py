"""The host driver of one engine on one device. It sends only the data that the device does not hold yet."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.packing import Words, unpack
from tailrace.hw.hardware import Job, Program
from tailrace.hw.patterns.pairs.commands import Run
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.jobs import PlannedJob, RecordTile
from tailrace.hw.patterns.sums import Unrounded


class Driver:
    """Turns planned jobs into commands. It remembers the tiles, values and schedule that are on chip."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._tiles: tuple[RecordTile, ...] = ()
        self._values: Patterns | None = None
        self._schedule: list[Run] = []

    def zeros(self, count: int) -> dict[str, Unrounded]:
        """Empty sums for that many records, by result."""
        return {name: sum.zeros((count, *result.shape)) for name, result, sum in self.engine.given}

    def run(
        self,
        jobs: Sequence[PlannedJob],
        sums: Mapping[str, Unrounded],
        *,
        values: Patterns | None = None,
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns] | None = None,
        ceiling: int | None = None,
    ) -> Program[None]:
        """Runs the jobs and adds to `sums`. `values` is the varying field; pass a new array to change it."""
        engine = self.engine
        for planned in jobs:
            replies = yield self.job(planned, values, parameters, tables or {}, ceiling)
            words, _ = engine.gear_out.to_words(replies, np.zeros(len(replies), np.bool_))
            patterns = unpack(engine.gives, words)
            for name, _, sum in engine.given:
                fresh, total = sum.from_patterns(name, patterns), sums[name]
                for rows in planned.rows:
                    where = slice(rows.start, rows.stop)
                    total[where], fresh = sum.merge(total[where], fresh[: len(rows)]), fresh[len(rows) :]

    def job(
        self,
        planned: PlannedJob,
        values: Patterns | None,
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
        ceiling: int | None = None,
    ) -> Job:
        """The commands for one planned job. The driver then takes its data to be on chip."""
        engine = self.engine
        words = np.concatenate([*self._words(planned, values), engine.commands.start(ceiling)])
        self._tiles, self._values, self._schedule = planned.tiles, values, planned.schedule
        beats, last = engine.gear_in.to_beats(words, np.arange(len(words)) == len(words) - 1)
        replies = (sum(map(len, planned.rows)) + 1) * engine.gear_out.beats
        return Job(
            words=beats, last=last, replies=replies, parameters=parameters, tables=tables, work=planned.pairs
        )

    def _words(self, planned: PlannedJob, values: Patterns | None) -> Iterator[Words]:
        commands = self.engine.commands
        for tile in planned.tiles:
            rows, body = slice(tile.rows.start, tile.rows.stop), commands.bodies[tile.command].members
            varies = values is not None and commands.varying in body
            if tile not in self._tiles:
                fields = {name: tile.records.fields[name][rows] for name in body if name != commands.varying}
                if varies and values is not None and commands.varying is not None:
                    fields[commands.varying] = values[rows]
                yield commands.seek(tile.address)
                yield commands.words(tile.command, fields, len(tile.rows))
            elif varies and values is not None and values is not self._values:
                yield commands.seek(tile.address)
                yield commands.values(values[rows])
        if planned.schedule is not self._schedule and planned.schedule != self._schedule:
            yield commands.seek(0)
            yield commands.runs(planned.schedule)
        yield commands.seek(planned.start)
