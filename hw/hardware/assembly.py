"""Several engines that work at once, behind one pair of streams."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from amaranth.lib import data, wiring

from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric import switch
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Emulator, Hardware, Job, describe_fields
from tailrace.hw.patterns.chain.engine import ChainEngine


class Assembly(Hardware):
    """Several engines behind a `Switch`. A design adds `compute`, which gives each its host program."""

    def __init__(self, name: str, engines: Mapping[str, ChainEngine]) -> None:
        self.name, self.engines = name, dict(engines)
        # They may differ in the price of a DSP.
        (self.timing,) = {Timing(engine.timing.part, engine.timing.mhz) for engine in engines.values()}

    @cached_property
    def _takes(self) -> data.StructLayout:
        return switch.tagged([engine.gear_in.layout for engine in self.engines.values()])

    @cached_property
    def _gives(self) -> data.StructLayout:
        return switch.tagged([engine.gear_out.layout for engine in self.engines.values()])

    def core(self) -> wiring.Component:
        return switch.Switch({name: engine.core() for name, engine in self.engines.items()})

    def emulator(self) -> Emulator:
        emulators = {name: engine.emulator() for name, engine in self.engines.items()}
        return lambda engine, job: emulators[engine](engine, job)

    def describe(self) -> dict[str, Any]:
        engines = {name: engine.describe() for name, engine in self.engines.items()}
        return {
            "inputs": describe_fields(self._takes, {}),
            "outputs": describe_fields(self._gives, {}),
            "parameters": [
                {**parameter, "name": f"{name}_{parameter['name']}"}
                for name, engine in engines.items()
                for parameter in engine.pop("parameters")
            ],
            "engines": [{"name": name, "core": core, **engines[name]} for core, name in enumerate(engines)],
        }

    def route(self, engine: str, job: Job) -> Job:
        return replace(
            job,
            words=switch.tag(self._takes, list(self.engines).index(engine), job.words),
            parameters={f"{engine}_{name}": value for name, value in job.parameters.items()},
            tables={f"{engine}_{name}": value for name, value in job.tables.items()},
        )

    def tag(self, engine: str, words: Words) -> Words:
        return switch.tag(self._gives, list(self.engines).index(engine), words)

    def sort(self, words: Words) -> dict[str, Words]:
        parts = switch.split(words, len(self.engines))
        return {
            name: part[:, : engine.gear_out.beat_bytes]
            for (name, engine), part in zip(self.engines.items(), parts, strict=True)
        }
