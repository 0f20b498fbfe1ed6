"""An engine with its hardware and its models."""

import numpy as np
from amaranth.lib import wiring

from tailrace.cores.graph.storage import Area
from tailrace.hw import hardware
from tailrace.hw.fabric.packing import Words
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.engine import StepCounter, Steps
from tailrace.hw.patterns.pairs.area import engine_area
from tailrace.hw.patterns.pairs.core import Core
from tailrace.hw.patterns.pairs.emulator import Emulator
from tailrace.hw.patterns.pairs.engine import Engine
from tailrace.hw.patterns.pairs.schedule import columns


class PairPattern(Engine):
    """A pair engine with its core, its emulator and its forecasts. Subclasses add `compute`."""

    def wide_core(self) -> wiring.Component:
        return Core(self)

    def emulator(self) -> hardware.Emulator:
        return Emulator(self).respond

    def area(self) -> Area:
        return engine_area(self)

    def step_counter(self) -> StepCounter:
        steps = Steps(np.zeros(0, np.int64), np.zeros(0, np.bool_), 0)

        def count(words: Words) -> Steps:
            nonlocal steps
            if len(stored := words[words[:, 0] == Command.RUN]):
                runs = columns(self.packing.decode(self.commands.fields(stored)))
                lengths, replies = runs["length"].astype(np.int64), (runs["emits"] | runs["ends"]) > 0
                steps = Steps(lengths, replies, int(lengths @ (runs["live"] > runs["claims"])))
            return steps

        return count
