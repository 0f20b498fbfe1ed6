"""An engine with a chain of lanes, as its hosts and forecasts see it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from amaranth.lib import data, wiring
from numpy.typing import NDArray

from tailrace.cores.graph.distance import read_latency
from tailrace.cores.graph.storage import Area
from tailrace.hw.fabric.gearbox import HOST_BITS, Gear, Gearbox
from tailrace.hw.fabric.packing import Words, unpack
from tailrace.hw.hardware import Hardware, Job, describe_fields
from tailrace.hw.patterns.chain.commands import Commands

# One byte is left for a `Switch`.
STREAM_BITS = HOST_BITS - 8
# A memory's output passes a register in its blocks, and one on the way to the chain.
LEAST_READ_LATENCY = 3


class Steps(NamedTuple):
    """A schedule as stretches of cycles, in each of which every cycle gives a reply or none does."""

    lengths: NDArray[np.int64]
    replies: NDArray[np.bool_]
    sweeps: int  # the cycles in which a record passes the lanes


StepCounter: TypeAlias = Callable[[Words], Steps]
"""From a job's command words to the schedule that they start. It remembers what a device would."""


class ChainEngine(Hardware):
    """It takes `commands`, and gives sums in the layout `gives`. An empty word ends each schedule."""

    commands: Commands
    gives: data.StructLayout

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.lanes} lanes on {self.part} at {self.mhz:g} MHz>"

    @property
    @abstractmethod
    def lanes(self) -> int:
        """How many lanes it has."""

    @property
    @abstractmethod
    def start_latency(self) -> int:
        """Cycles from the word that starts a schedule to its first step."""

    @property
    @abstractmethod
    def reply_latency(self) -> int:
        """Cycles from a step to the queue of replies."""

    @property
    @abstractmethod
    def queue_depth(self) -> int:
        """The depth at which the queue of replies keeps the output stream busy."""

    @abstractmethod
    def wide_core(self) -> wiring.Component:
        """A new core whose streams carry whole words."""

    @abstractmethod
    def step_counter(self) -> StepCounter:
        """A new one, for a device fresh from reset."""

    @abstractmethod
    def resized(self, lanes: int) -> Self:
        """The same engine with that many lanes, which is quick to make."""

    @abstractmethod
    def area(self) -> Area:
        """What Yosys would count, as estimated."""

    @property
    def block(self) -> int:
        """How many targets its lanes hold at once."""
        return self.lanes

    @property
    def setting_widths(self) -> dict[str, int]:
        """The bits in an element of each parameter and loadable table."""
        return {}

    @property
    def output_bits(self) -> int:
        """The most that its output stream may have."""
        return STREAM_BITS

    @cached_property
    def gear_in(self) -> Gear:
        """How a command word is split for the input stream."""
        return Gear.of(self.commands.layout, STREAM_BITS)

    @cached_property
    def gear_out(self) -> Gear:
        """How a reply is split for the output stream."""
        return Gear.of(self.gives, self.output_bits)

    def core(self) -> wiring.Component:
        return Gearbox(self.wide_core(), limit=STREAM_BITS, output_limit=self.output_bits)

    def read_latency_of(self, fields: data.StructLayout, depth: int) -> int:
        """Cycles from an address to these fields, each in a memory of that depth."""
        depth = 1 << (depth - 1).bit_length()
        latencies = (read_latency(depth, field.width, self.timing) for _, field in fields if field.width)
        return max([LEAST_READ_LATENCY, *latencies])

    def job(self, words: Words, sums: int, **options: Any) -> Job:
        """The job of these command words, which gives that many words of sums."""
        beats, last = self.gear_in.to_beats(words, np.arange(len(words)) == len(words) - 1)
        return Job(words=beats, last=last, replies=(sums + 1) * self.gear_out.beats, **options)

    def sums_in(self, replies: Words) -> dict[str, NDArray[Any]]:
        """The fields of a job's replies, without the last."""
        return unpack(self.gives, self.gear_out.to_words(replies, np.zeros(len(replies), np.bool_))[0][:-1])

    def describe_words(self, formats: Mapping[str, object]) -> dict[str, Any]:
        """Its streams, commands and replies, for the manifest."""
        return {
            "inputs": describe_fields(self.gear_in.layout, {}),
            "outputs": describe_fields(self.gear_out.layout, {}),
            "word": describe_fields(self.commands.layout, {}),
            "commands": [
                {"name": command.name.lower(), "code": int(command), "body": describe_fields(body, formats)}
                for command, body in self.commands.bodies.items()
            ],
            "reply": describe_fields(self.gives, {}),
        }
