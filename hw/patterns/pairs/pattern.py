"""A pair engine by itself, behind a host's streams: its core, its model, and the words that both take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from amaranth.lib import wiring

from tailrace.cores.graph.storage import Area
from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.gearbox import Gear, Gearbox
from tailrace.hw.fabric.packing import Words, pack, unpack
from tailrace.hw.hardware import Emulator, Host, Job, describe_fields
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.engine import ChainModel
from tailrace.hw.patterns.chain.jobs import ChainJob, with_missing_uploads
from tailrace.hw.patterns.pairs.area import engine_area
from tailrace.hw.patterns.pairs.core import Core
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.model import PairModel
from tailrace.hw.patterns.sums import Unrounded


class PairPattern(Engine):
    """A command word is a byte for the opcode, and then the body. Subclasses add `compute`."""

    @property
    def gear_in(self) -> Gear:
        """How a command word is split for the input stream."""
        return Gear.of(self.commands.layout)

    @property
    def gear_out(self) -> Gear:
        """How a reply is split for the output stream."""
        return Gear.of(self.gives)

    def wide_core(self) -> wiring.Component:
        return Core(self)

    def core(self) -> wiring.Component:
        return Gearbox(self.wide_core())

    def chain_model(self) -> ChainModel:
        return PairModel(self)

    def area(self) -> Area:
        return engine_area(self)

    def emulator(self) -> Emulator:
        model = self.chain_model()

        def respond(job: Job) -> Words:
            settings = {name: patterns[np.newaxis] for name, patterns in job.parameters.items()}
            for setting, patterns in {**settings, **job.tables}.items():
                model.store(setting, 0, {setting: patterns})
            words, address = self.gear_in.to_words(job.words, job.last)[0], 0
            for alike in np.split(words, np.flatnonzero(np.diff(words[:, 0])) + 1):
                command = Command(alike[0, 0])
                fields = unpack(self.commands.bodies[command], alike[:, 1:])
                if command is Command.SEEK:
                    address = int(fields["address"][-1])
                elif command is not Command.START:
                    model.store(command, address, fields)
            sums = model.follow({name: patterns[-1, ...] for name, patterns in fields.items()})
            replies = np.concatenate([pack(self.gives, sums), pack(self.gives, {})])
            return self.gear_out.to_beats(replies, np.zeros(len(replies), np.bool_))[0]

        return respond

    def run_jobs(
        self, host: Host, jobs: Sequence[ChainJob], count: int, ceiling: int | None = None, **settings: Any
    ) -> dict[str, Unrounded]:
        """By result, the sums of the records of `count` clusters.

        The windows of guarded sums stay below any `ceiling`. `settings` are those of a `Job`.
        """
        sums = {name: sum.zeros((count, self.cluster, *result.shape)) for name, result, sum in self.own}
        level = (1 << self.ceiling_bits) - 1 if ceiling is None else ceiling
        start = {"ceiling": np.array(level)} if self.ceiling_bits else {}
        for job, missing in with_missing_uploads(jobs):
            parts = []
            for upload in missing:
                assert isinstance(upload.destination, Command)
                parts.append(self._words(Command.SEEK, {"address": np.array(upload.address)}))
                parts.append(self._words(upload.destination, upload.fields))
            words = np.concatenate([*parts, self._words(Command.START, start)])
            beats, last = self.gear_in.to_beats(words, np.arange(len(words)) == len(words) - 1)
            replies = (job.replies + 1) * self.gear_out.beats
            answer = host.run(Job(words=beats, last=last, replies=replies, work=job.work, **settings))
            patterns = unpack(self.gives, self.gear_out.to_words(answer, np.zeros(replies, np.bool_))[0])
            for name, _, sum in self.own:
                fresh = sum.from_patterns(name, patterns)
                for rows in job.rows:
                    sums[name][rows], fresh = (
                        sum.merge(sums[name][rows], fresh[: len(rows)]),
                        fresh[len(rows) :],
                    )
        return {name: each.reshape(count * self.cluster, *each.shape[2:]) for name, each in sums.items()}

    def describe(self) -> dict[str, Any]:
        formats = {name: field.format for name, field in self.fields.items()}
        return {
            "lanes": self.lanes,
            "capacity": self.sizes.capacity,
            "cluster": self.cluster,
            "chains": self.chains,
            "parameters": self.describe_parameters(),
            "inputs": describe_fields(self.gear_in.layout, {}),
            "outputs": describe_fields(self.gear_out.layout, {}),
            "word": describe_fields(self.commands.layout, {}),
            "commands": [
                {"name": command.name.lower(), "code": int(command), "body": describe_fields(body, formats)}
                for command, body in self.commands.bodies.items()
            ],
            "reply": describe_fields(self.gives, {}),
            "entry": [{"name": name, "offset": x.offset, "width": x.width} for name, x in self.packing.run],
        }

    def _words(self, command: Command, fields: Mapping[str, Patterns]) -> Words:
        """A word for each row of the fields, or one if they have none."""
        bodies = pack(self.commands.bodies[command], fields)
        words = np.pad(bodies, [(0, 0), (1, self.commands.body_bytes - bodies.shape[1])])
        words[:, 0] = command
        return words
