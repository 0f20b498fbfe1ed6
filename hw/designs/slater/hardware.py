"""A machine behind the host's streams."""

from typing import Any

import numpy as np
from amaranth.lib import wiring

from tailrace.hw.designs.slater.presets import Preset
from tailrace.hw.fabric.gearbox import Gear, Gearbox
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Emulator, Hardware, Job, describe_fields


class SlaterHardware(Hardware):
    """A command or a reply that is wider than a stream takes several beats."""

    name = "slater"

    def __init__(self, preset: Preset) -> None:
        self.preset, self.machine = preset, preset.machine()
        self.timing = self.machine.timing
        self.gear_in, self.gear_out = Gear.of(self.machine.commands.word), Gear.of(self.machine.reply)

    def core(self) -> wiring.Component:
        return Gearbox(self.machine.core())

    def job(self, commands: Words, replies: int, work: int) -> Job:
        """From whole commands, and the number of whole replies."""
        words, last = self.gear_in.to_beats(commands, np.arange(len(commands)) == len(commands) - 1)
        return Job(words=words, last=last, replies=replies * self.gear_out.beats, work=work)

    def commands(self, job: Job) -> Words:
        """The inverse of `job`."""
        return self.gear_in.to_words(job.words, job.last)[0]

    def replies(self, beats: Words) -> Words:
        """Whole replies, from what the stream gave."""
        return self.gear_out.to_words(beats, np.zeros(len(beats), np.bool_))[0]

    def emulator(self) -> Emulator:
        machine = self.machine.emulator()

        def respond(engine: str, job: Job) -> Words:
            replies = machine(self.commands(job))
            return self.gear_out.to_beats(replies, np.zeros(len(replies), np.bool_))[0]

        return respond

    def describe(self) -> dict[str, Any]:
        machine = self.machine
        return {
            "architecture": self.preset.architecture,
            **vars(machine.sizes),
            "sample_format": str(machine.arithmetic.sample),
            "beats_in": self.gear_in.beats,
            "beats_out": self.gear_out.beats,
            "commands": machine.commands.describe(),
            "outputs": describe_fields(machine.reply, {"results": machine.result}),
        }
