"""The host driver of one Fourier engine. It sends only the data that the device does not hold yet."""

from collections.abc import Iterator, Sequence

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Program
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.fourier.engine import POTENTIAL, Engine
from tailrace.hw.patterns.fourier.jobs import PlannedJob, PointTile
from tailrace.hw.patterns.sums import Unrounded


class Driver:
    """Turns planned jobs into commands. It remembers the points, charges and schedule that are on chip."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._latest: PlannedJob | None = None
        self._charges: Patterns | None = None

    def run(self, jobs: Sequence[PlannedJob], sums: Unrounded, charges: Patterns) -> Program[Unrounded]:
        """Runs the jobs, adds to `sums` and returns them. Pass a new array to change the `charges`."""
        engine = self.engine
        # It is silent for the pauses around each slab too, and for each weight of each lane.
        pauses = engine.reply_latency * engine.depths[Command.RUN] + engine.lanes * engine.constants
        for planned in jobs:
            words = np.concatenate([*self._words(planned, charges), engine.commands.words(Command.START, {})])
            self._latest, self._charges = planned, charges
            silence = pauses + (engine.lookup_cycles + engine.settling_cycles) * planned.steps
            replies = yield engine.job(
                words, sum(map(len, planned.rows)), work=planned.steps, silence=silence
            )
            fresh = POTENTIAL.from_patterns("potential", engine.sums_in(replies))
            for rows in planned.rows:
                sums[rows.start : rows.stop] += fresh[: len(rows)]
                fresh = fresh[len(rows) :]
        return sums

    def _words(self, planned: PlannedJob, charges: Patterns) -> Iterator[Words]:
        commands, tile = self.engine.commands, planned.tile
        rows = slice(tile.points.start, tile.points.stop)
        if self._latest is None or tile is not self._latest.tile:
            fields = {**tile.transform.fields, "charge": charges}
            yield commands.seek(0)
            yield commands.words(Command.SOURCE, {name: column[rows] for name, column in fields.items()})
            yield commands.seek(0)
            yield commands.words(Command.SLAB, _slab_fields(tile))
        elif charges is not self._charges:
            yield commands.seek(0)
            yield commands.values(charges[rows])
        if planned is not self._latest:
            yield planned.schedule


def _slab_fields(tile: PointTile) -> dict[str, Patterns]:
    return {
        "start": np.array([slab.points.start for slab in tile.slabs]) - tile.points.start,
        "count_less_one": np.array([len(slab.points) - 1 for slab in tile.slabs]),
        "closes": np.arange(len(tile.slabs)) < len(tile.slabs) - (not tile.is_closed),
        "heights": np.array([slab.heights for slab in tile.slabs]),
    }
