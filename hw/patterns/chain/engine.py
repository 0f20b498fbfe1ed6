"""An engine with a chain of lanes, as its hosts and its block see it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol, Self

from amaranth.lib import data, wiring

from tailrace.cores.graph.distance import read_latency
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.hw.patterns.chain.commands import Commands
from tailrace.hw.patterns.chain.jobs import Destination

# A memory's output passes a register in its blocks, and one on the way to the chain.
LEAST_READ_LATENCY = 3


class ChainModel(Protocol):
    """An engine's memories and its arithmetic, bit for bit, without timing."""

    def store(self, destination: Destination, address: int, fields: Mapping[str, Patterns]) -> None:
        """Consecutive entries, one for each row of the fields."""

    def follow(self, start: Mapping[str, Patterns]) -> dict[str, Patterns]:
        """Runs the schedule, and gives each field of its replies, with a row for each but the last."""


class ChainEngine(ABC):
    """It takes `commands`, and gives sums in the layout `gives`. An empty reply ends each schedule.

    An address of its memory holds a `cluster` of records, and a reply has the sums of one.
    """

    name: str
    timing: Timing
    commands: Commands
    gives: data.StructLayout
    cluster = 1

    def __repr__(self) -> str:
        where = f"on {self.timing.part.name} at {self.timing.mhz:g} MHz"
        return f"<{type(self).__name__} {self.name}: {self.lanes} lanes {where}>"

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
    def term_latency(self) -> int:
        """Cycles from a step to its sums at the end of the chain."""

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
        """A new core whose streams carry whole commands and replies."""

    @abstractmethod
    def chain_model(self) -> ChainModel:
        """A new one, with empty memories."""

    @abstractmethod
    def resized(self, lanes: int) -> Self:
        """The same engine with that many lanes, which is quick to make."""

    @abstractmethod
    def area(self) -> Area:
        """What Yosys would count of `wide_core`, as estimated."""

    @property
    def settings(self) -> dict[str, data.StructLayout]:
        """For each parameter and loadable table, the layout of an entry. Its one field has the same name."""
        return {}

    def is_signed(self, field: str) -> bool:
        """Whether the numbers in that field of a reply are."""
        return True

    def read_latency_of(self, fields: data.StructLayout, depth: int) -> int:
        """Cycles from an address to these fields, each in a memory of that depth."""
        depth = 1 << (depth - 1).bit_length()
        latencies = (read_latency(depth, field.width, self.timing) for _, field in fields if field.width)
        return max([LEAST_READ_LATENCY, *latencies])
