"""A machine behind the host's streams."""

from typing import Any

from amaranth.lib import wiring

from tailrace.designs.slater.presets import Preset
from tailrace.hw.fabric.gearbox import Gearbox
from tailrace.hw.hardware import Emulator
from tailrace.hw.hardware.commands import Commanded


class SlaterHardware(Commanded):
    name = "slater"

    def __init__(self, preset: Preset) -> None:
        self.preset, self.machine = preset, preset.machine()
        self.timing, self.commands, self.reply = (
            self.machine.timing,
            self.machine.commands,
            self.machine.reply,
        )

    def core(self) -> wiring.Component:
        return Gearbox(self.machine.core())

    def emulator(self) -> Emulator:
        respond = self.machine.emulator()
        return lambda engine, job: self.answer(results=respond(self.commands_of(job)))

    def describe(self) -> dict[str, Any]:
        machine = self.machine
        words = self.describe_words({"values": machine.arithmetic.sample, "results": machine.result})
        return {"architecture": self.preset.architecture, **vars(machine.sizes), **words}
