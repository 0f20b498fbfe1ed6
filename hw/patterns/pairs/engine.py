"""The sizes and layouts of a pair engine, which its hardware, its model and its host side share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from amaranth.hdl import unsigned
from amaranth.lib import data

from tailrace.cores.graph.distance import read_latency
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric import totals
from tailrace.hw.fabric.gearbox import HOST_BITS, Gear
from tailrace.hw.hardware import describe_fields
from tailrace.hw.hardware.settings import whole
from tailrace.hw.hls.compiled import Compiled
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.patterns.guarded import GuardedSum
from tailrace.hw.patterns.pairs.commands import Commands
from tailrace.hw.patterns.pairs.kernel import ROLES, Circuits, Pairing, PairKernel
from tailrace.hw.patterns.summed import Summed

# One byte is left for a `Switch`.
STREAM_BITS = HOST_BITS - 8
# A memory's output passes a register in its blocks, and one on the way to the chain.
LEAST_READ_LATENCY = 3

_LIMITS = {"lanes": (1, 4096), "capacity": (2, 1 << 22), "runs": (16, 1 << 20), "targets": (0, 1 << 22)}


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """How many lanes there are, and how many records and entries of a schedule fit on chip.

    `targets` is the capacity of a memory for targets alone. Without one, both roles share `capacity`.
    """

    lanes: int
    capacity: int
    runs: int = 512
    targets: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, check_size(field.name, getattr(self, field.name)))


def check_size(name: str, value: Any, like: str | None = None) -> int:
    """The value, if it is within the limits of that field of `Sizes`, or of the field that it is `like`."""
    return whole(name, value, *_LIMITS[like or name])


class Feedback(NamedTuple):
    """Keeps a target's finished sums on the device, where `pipeline` computes its `field` from them.

    Its first argument is the sums. Its others are more fields of the target, which no lane sees.
    """

    pipeline: Pipeline
    field: str


class Engine(Compiled):
    """A chain of lanes. It outputs the targets' `own` sums, or with `feedback` the sources' `reaction`.

    Without feedback, a reaction joins the own sum of the record at the same address. `varying` names the
    source's field that can be replaced alone.
    """

    def __init__(
        self,
        pair: PairKernel,
        timing: Timing,
        sizes: Sizes,
        *,
        pairing: Pairing,
        own: Sequence[Summed],
        reaction: Summed | None = None,
        feedback: Feedback | None = None,
        varying: str | None = None,
    ) -> None:
        self.sizes, self.pairing = sizes, pairing
        self.own, self.reaction, self.feedback = tuple(own), reaction, feedback
        self.address_bits = (max(sizes.capacity, sizes.targets, sizes.runs, sizes.lanes) - 1).bit_length()
        levels = (s.sum.levels for s in own if isinstance(s.sum, GuardedSum))
        self.ceiling_bits = max(levels, default=0).bit_length()
        record_bits = (max(sizes.capacity, sizes.targets) - 1).bit_length()
        self.circuits = Circuits(pair, pairing, record_bits, self.ceiling_bits)
        super().__init__(pair.kernel, self.circuits.lane(own, reaction), timing)

        self.used = {role: pair.used(role) for role in ROLES}
        self.source_fields = self.used["source"]
        self.target_fields: dict[str, Variable] = {}
        if feedback:
            self.target_fields = {k: field for k, field in self.used["target"].items() if k != feedback.field}
            self.target_fields |= {field.name: field for field in feedback.pipeline.kernel.arguments[1:]}
        else:
            self.source_fields = self.used["target"] | self.source_fields
        self.commands = Commands(
            source=record_layout(self.source_fields),
            target=record_layout(self.target_fields),
            varying=varying,
            address_bits=self.address_bits,
            ceiling_bits=self.ceiling_bits,
        )
        self.gear_in = Gear.of(self.commands.layout, STREAM_BITS)
        self.gear_out = Gear.of(self.gives, STREAM_BITS)

    @property
    def lanes(self) -> int:
        """How many pairs it evaluates in a cycle."""
        return self.sizes.lanes

    @cached_property
    def given(self) -> tuple[Summed, ...]:
        """The sums that it outputs."""
        return (self.reaction,) if self.feedback and self.reaction else self.own

    def summed(self, role: str) -> tuple[Summed, ...]:
        """The sums of the records in that role."""
        return self.own if role == "target" else (self.reaction,) if self.reaction else ()

    @cached_property
    def sum_models(self) -> dict[str, Model]:
        """A bit-exact model of each role's sums: a row for each record, a step for each partner."""
        return {role: Model(self.circuits.sums(self.summed(role))) for role in ROLES}

    @cached_property
    def gives(self) -> data.StructLayout:
        """The layout of an output word."""
        return sums_layout(self.given)

    @cached_property
    def slot(self) -> data.StructLayout:
        """The layout of the sums that travel along the chain with one record."""
        return sums_layout([*self.own, *(self.given if self.feedback else ())])

    @cached_property
    def read_latency(self) -> int:
        """Cycles from a record's address to its fields. Feedback must have them by the time of its total."""
        fields = record_layout(self.used["target"] | self.source_fields | self.target_fields)
        depth = 1 << (max(self.sizes.capacity, self.sizes.targets) - 1).bit_length()
        cycles = max(
            [LEAST_READ_LATENCY, *(read_latency(depth, f.width, self.timing) for _, f in fields if f.width)]
        )
        return min(cycles, totals.LATENCY) if self.feedback else cycles

    @property
    def chain_latency(self) -> int:
        """Cycles from a record's address to its slot at the end of the chain."""
        return self.read_latency + self.staging.latency + 1 + self.lanes

    @property
    def feedback_latency(self) -> int:
        """Cycles from the end of the chain until the feedback's result is written."""
        return totals.LATENCY + self.feedback.pipeline.latency + 1 if self.feedback else 0

    @property
    def reply_latency(self) -> int:
        """Cycles from a record's address to the queue of replies."""
        return self.chain_latency + totals.LATENCY * bool(self.reaction)

    def queue_depth(self, lanes: int) -> int:
        """The depth at which the output queue never stalls an engine of that many lanes.

        Totals leave one a cycle. Without them, at most the sums of two blocks of targets are in flight.
        """
        latency = self.reply_latency - self.lanes + lanes
        return (latency if self.reaction else min(2 * lanes, latency)) + 4

    def describe(self) -> dict[str, Any]:
        formats = {name: field.format for name, field in (self.source_fields | self.target_fields).items()}
        return {
            "lanes": self.lanes,
            "capacity": self.sizes.capacity,
            "inputs": describe_fields(self.gear_in.layout, {}),
            "outputs": describe_fields(self.gear_out.layout, {}),
            "parameters": self.describe_parameters(),
            "word": describe_fields(self.commands.layout, {}),
            "commands": [
                {"name": command.name.lower(), "code": int(command), "body": describe_fields(body, formats)}
                for command, body in self.commands.bodies.items()
            ],
            "reply": describe_fields(self.gives, {}),
        }


def record_layout(record: Mapping[str, Variable]) -> data.StructLayout:
    """A field for each variable."""
    return data.StructLayout({name: _array(v.format.width, v.shape) for name, v in record.items()})


def sums_layout(sums: Sequence[Summed]) -> data.StructLayout:
    """A field for each part of each result."""
    return data.StructLayout(
        {f"{s.name}_{part.name}": _array(part.width, s.result.shape) for s in sums for part in s.sum.parts}
    )


def _array(width: int, shape: tuple[int, ...]) -> Any:
    return data.ArrayLayout(_array(width, shape[1:]), shape[0]) if shape else unsigned(width)
