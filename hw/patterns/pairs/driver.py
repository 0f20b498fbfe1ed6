"""The host driver of one engine on one device. It sends only the data that the device does not hold yet."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Job, Program
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.jobs import PlannedJob, RecordTile
from tailrace.hw.patterns.pairs.schedule import Schedule, schedule_of
from tailrace.hw.patterns.sums import Unrounded


class Driver:
    """Turns planned jobs into commands. It remembers the tiles, values and schedule that are on chip."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._tiles: tuple[RecordTile, ...] = ()
        self._values: Patterns | None = None
        self._schedule: Schedule = schedule_of([])

    def zeros(self, count: int) -> dict[str, Unrounded]:
        """Empty sums for the records of that many clusters, by result."""
        count *= self.engine.cluster
        return {name: sum.zeros((count, *result.shape)) for name, result, sum in self.engine.own}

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
            patterns = engine.sums_in((yield self.job(planned, values, parameters, tables or {}, ceiling)))
            for name, _, sum in engine.own:
                fresh, total = sum.from_patterns(name, patterns), self._clusters(sums[name])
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
        """The commands for one planned job. The driver then takes its data to be on chip.

        The windows of guarded sums stay below any `ceiling`.
        """
        engine = self.engine
        level = (1 << engine.ceiling_bits) - 1 if ceiling is None else ceiling
        start = engine.commands.words(
            Command.START, {"ceiling": np.array([level])} if engine.ceiling_bits else {}
        )
        words = np.concatenate([*self._words(planned, values), start])
        self._tiles, self._values, self._schedule = planned.tiles, values, planned.schedule
        sums = sum(map(len, planned.rows))
        return engine.job(words, sums, parameters=parameters, tables=tables, work=planned.pairs)

    def _words(self, planned: PlannedJob, values: Patterns | None) -> Iterator[Words]:
        commands = self.engine.commands
        varying = {} if values is None or commands.varying is None else {commands.varying: values}
        for tile in planned.tiles:
            rows = slice(tile.rows.start, tile.rows.stop)
            if tile not in self._tiles:
                fields = {**tile.records.fields, **varying}
                yield commands.seek(tile.address)
                yield commands.words(
                    Command.SOURCE, {k: self._clusters(fields[k])[rows] for k in self.engine.record.members}
                )
            elif values is not None and values is not self._values:
                yield commands.seek(tile.address)
                yield commands.values(self._clusters(values)[rows])
        if planned.schedule is not self._schedule and not np.array_equal(planned.schedule, self._schedule):
            yield commands.seek(0)
            yield commands.words(Command.RUN, self.engine.packing.encode(planned.schedule))

    def _clusters(self, rows: Patterns) -> Patterns:
        """A view with a row for each cluster."""
        return rows.reshape(len(rows) // self.engine.cluster, self.engine.cluster, *rows.shape[1:])
