"""A grid of devices, each with an array of elements behind the host's streams."""

from functools import cached_property
from typing import Any

from amaranth.lib import wiring

from tailrace.designs.art import array, protocol
from tailrace.designs.art.emulator import Device
from tailrace.designs.art.kernels import Kernels
from tailrace.designs.art.lane import Times
from tailrace.designs.art.presets import Preset
from tailrace.hw.fabric.gearbox import Gearbox
from tailrace.hw.fabric.link.messages import Exchange
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.hardware import Emulator, Job, timing_for
from tailrace.hw.hardware.commands import Commanded


class ArtHardware(Commanded):
    name = "art"

    def __init__(self, preset: Preset) -> None:
        self.preset, self.sizes, self.format = preset, preset.sizes, preset.format
        self.timing, width = timing_for(preset.part, preset.mhz), preset.format.width
        self.kernels = Kernels(self.format, self.timing)
        self.commands, self.reply = (
            protocol.commands(self.sizes, width),
            array.reply_layout(self.sizes, width),
        )
        self.links = array.link_plan(self.sizes, preset.devices, width)
        self.topology = Topology.grid(preset.devices, ports=array.PORTS)

    @cached_property
    def times(self) -> Times:
        return Times.of(self.kernels)

    def core(self) -> wiring.Component:
        return Gearbox(array.Array(self.kernels, self.sizes, self.preset.devices, self.commands))

    def emulator(self) -> Emulator:
        device = Device(self.kernels, self.sizes, self.preset.devices, self.commands)

        def respond(engine: str, job: Job) -> Exchange:
            return self.answer(values=(yield from device.run(self.commands_of(job))))

        return respond

    def describe(self) -> dict[str, Any]:
        formats = dict.fromkeys(("kappa", "source", "intensity", "length", "weight"), self.format)
        return {**vars(self.sizes), "format": str(self.format), **self.describe_words(formats)}
