"""The sizes, layouts and latencies of a Fourier engine, which its hardware, its model and its host share."""

import enum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

from amaranth.lib import data

from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric import totals
from tailrace.hw.patterns.chain.commands import Command, Commands
from tailrace.hw.patterns.chain.core import rounded_depth
from tailrace.hw.patterns.chain.engine import ChainEngine
from tailrace.hw.patterns.fourier import arithmetic
from tailrace.hw.patterns.fourier.arithmetic import HEIGHTS, INDEX, NARROW, POTENTIAL, TURN, WIDE

ROWS = 512
"""The depth of a lane's spectrum. A column with more rows is split."""
# For each of its slabs and instructions, the engine has room for this many points and constants.
_POINTS_A_SLAB, _CONSTANTS_AN_INSTRUCTION = 8, 4
_PAUSE_BITS = 8


class Opcode(enum.IntEnum):
    """What an instruction does. Its constants are `count` rows or weights, from the address `start`."""

    CLAIM = 0  # `lane` takes the column `index`, and the next slab's spectrum replaces the old one
    GATHER = 1  # gather and analyse the slabs from `first` to `last`
    WEIGH = 2  # multiply the spectrum of `lane`
    SCATTER = 3  # synthesise and scatter those slabs; if it `emits`, the points' totals are output
    END = 4


class Instruction(NamedTuple):
    """One entry of the schedule. The next one starts `pause` cycles later than it could."""

    opcode: Opcode
    pause: int = 0
    lane: int = 0
    index_x: int = 0
    index_y: int = 0
    is_coarse: bool = False
    start: int = 0
    count_less_one: int = 0
    first: int = 0
    last: int = 0
    emits: bool = False


class Stagings(NamedTuple):
    """The circuits of `arithmetic`, pipelined."""

    column: Staging
    row: Staging
    scaling: Staging
    moments: Staging


@lru_cache(maxsize=4)
def _stagings(timing: Timing) -> Stagings:
    circuits = (getattr(arithmetic, f"{name}_circuit")() for name in Stagings._fields)
    return Stagings._make(Staging(circuit, timing) for circuit in circuits)


class Engine(ChainEngine):
    """A chain of `lanes`, with room for `capacity` points and for `constants`, which are rows and weights."""

    def __init__(self, name: str, timing: Timing, *, lanes: int, capacity: int, constants: int) -> None:
        self.name, self.timing, self._lanes = name, timing, lanes
        self.capacity, self.constants = capacity, max(constants, ROWS)
        self.depths = {
            Command.SOURCE: self.capacity,
            Command.SLAB: rounded_depth(capacity // _POINTS_A_SLAB),
            Command.CONSTANT: self.constants,
            Command.RUN: self.constants // _CONSTANTS_AN_INSTRUCTION,
        }
        address = {command: range(rounded_depth(depth)) for command, depth in self.depths.items()}
        point = {"position": data.ArrayLayout(TURN, 2), "shares": data.ArrayLayout(NARROW, HEIGHTS)}
        # A slab that goes on in the next tile is not analysed yet: only the last part `closes` it.
        slab = {"start": address[Command.SOURCE], "count_less_one": address[Command.SOURCE], "closes": 1}
        instruction = {
            "opcode": range(len(Opcode)),
            "pause": _PAUSE_BITS,
            "lane": range(max(lanes, 2)),
            **dict.fromkeys(("index_x", "index_y"), INDEX),
            "is_coarse": 1,
            "start": address[Command.CONSTANT],
            "count_less_one": range(ROWS),
            **dict.fromkeys(("first", "last"), address[Command.SLAB]),
            "emits": 1,
        }
        bodies: dict[Command, dict[str, Any]] = {
            Command.SOURCE: point | {"charge": WIDE},
            Command.SLAB: slab | {"heights": data.ArrayLayout(TURN, HEIGHTS)},
            Command.CONSTANT: {"digits": data.ArrayLayout(NARROW, 2)},  # a weight's, or in the first a row
            Command.RUN: instruction,
            Command.START: {},
        }
        self.commands = Commands(
            {command: data.StructLayout(body) for command, body in bodies.items()},
            address_bits=(max(self.depths.values()) - 1).bit_length(),
            varying="charge",
        )
        self.gives = data.StructLayout({"potential_sum": POTENTIAL})

    @property
    def lanes(self) -> int:
        """How many columns it takes in a pass over the points."""
        return self._lanes

    def resized(self, lanes: int) -> Self:
        return type(self)(
            self.name, self.timing, lanes=lanes, capacity=self.capacity, constants=self.constants
        )

    @property
    def stagings(self) -> Stagings:
        """Its datapaths."""
        return _stagings(self.timing)

    @cached_property
    def read_latency(self) -> int:
        """Cycles from an address to the entry of any of its memories."""
        bodies = self.commands.bodies
        return max(self.read_latency_of(bodies[command], depth) for command, depth in self.depths.items())

    @property
    def lookup_cycles(self) -> int:
        """Before each instruction and each slab, while it is read."""
        return self.read_latency + 1

    @property
    def settling_cycles(self) -> int:
        """Between the last term of the moments and their first use."""
        return self.stagings.moments.latency - 1

    @property
    def lead(self) -> int:
        """Cycles from a point or a row in the memory's output to the multipliers of the moments."""
        column, row, scaling, _ = self.stagings
        return max(column.latency + scaling.latency, row.latency)

    @property
    def spectrum_pause(self) -> int:
        """After an instruction that writes the spectrum, before one that reads it."""
        return max(self.stagings.moments.latency + 3 - self.lookup_cycles, 0)

    @property
    def scatter_pause(self) -> int:
        """After a scatter, whose points reach the column's circuits later than those of a gather."""
        return max(self.stagings.moments.latency + self.stagings.scaling.latency - self.lookup_cycles, 0)

    @property
    def start_latency(self) -> int:
        return 1

    @property
    def term_latency(self) -> int:
        lane = self.stagings.moments.latency + self.stagings.scaling.latency
        return self.read_latency + self.lead + lane + 2 + self.lanes

    @property
    def reply_latency(self) -> int:
        return self.term_latency + totals.latency(self.capacity, self.gives.size, self.timing)

    @property
    def queue_depth(self) -> int:
        return self.reply_latency + 4
