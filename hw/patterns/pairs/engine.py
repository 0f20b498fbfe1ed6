"""The sizes and layouts of a pair engine, which its hardware, its model and its host side share."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from amaranth.hdl import unsigned
from amaranth.lib import data

from tailrace.cores.graph.model import Model
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric import totals
from tailrace.hw.fabric.packing import word_bytes
from tailrace.hw.hardware.settings import whole
from tailrace.hw.hls.compiled import Compiled
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.patterns.chain.commands import Command, Commands
from tailrace.hw.patterns.chain.engine import ChainEngine
from tailrace.hw.patterns.guarded import GuardedSum
from tailrace.hw.patterns.pairs.kernel import ROLES, Circuits, Pairing, PairKernel
from tailrace.hw.patterns.pairs.schedule import Entries
from tailrace.hw.patterns.pairs.sequencer import sequencer_latency
from tailrace.hw.patterns.summed import Summed

_LIMITS = {"lanes": (1, 4096), "capacity": (2, 1 << 22), "runs": (16, 1 << 20)}


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """How many lanes there are, and how many records and entries of a schedule fit on chip."""

    lanes: int
    capacity: int
    runs: int = 512

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, check_size(field.name, getattr(self, field.name)))


def check_size(name: str, value: Any, like: str | None = None) -> int:
    """The value, if it is within the limits of that field of `Sizes`, or of the field that it is `like`."""
    return whole(name, value, *_LIMITS[like or name])


def cluster_size(lanes: int) -> int:
    """The side of the largest square arrays that have that many lanes in all."""
    return max(side for side in range(1, math.isqrt(lanes) + 1) if lanes % side**2 == 0)


class Engine(ChainEngine, Compiled):
    """A chain of lanes, which outputs the targets' `own` sums.

    Any `reaction` joins the own sum of the same record. `varying` names the field that can be replaced
    alone. An address holds a `cluster` of records, and the lanes hold the targets of `span` addresses.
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
        varying: str | None = None,
    ) -> None:
        self.pairing, self.own, self.reaction, self._varying = pairing, tuple(own), reaction, varying
        levels = (s.sum.levels for s in own if isinstance(s.sum, GuardedSum))
        self.ceiling_bits = max(levels, default=0).bit_length()
        # Clusters round the capacity up, to two of them at least.
        record_bits = (sizes.capacity + 2 * math.isqrt(_LIMITS["lanes"][1]) * bool(reaction) - 1).bit_length()
        self.circuits = Circuits(pair, pairing, record_bits, self.ceiling_bits)
        lane = self.circuits.terms(own[0], reaction) if reaction else self.circuits.lane(own)
        self.used = {role: pair.used(role) for role in ROLES}
        self.fields = self.used["target"] | self.used["source"]
        # The field that tells a cluster's records from its padding, by a name that is not the user's.
        self.present = "present" + "_" * max(map(len, pair.fields["source"])) * ("present" in self.fields)
        Compiled.__init__(self, pair.kernel, lane, timing)
        self._size(sizes)

    def _size(self, sizes: Sizes) -> None:
        self.sizes, self.cluster = sizes, cluster_size(sizes.lanes) if self.reaction else 1
        self.span = sizes.lanes // self.cluster**2
        self.depth = max(-(-sizes.capacity // self.cluster), 2)
        self.record = data.StructLayout(
            {**record_layout(self.fields).members, **({self.present: 1} if self.reaction else {})}
        )
        self.gives = self.clustered(sums_layout(self.own))
        source = self.clustered(self.record)
        self.packing = Entries((max(self.depth, self.span) - 1).bit_length(), word_bytes(source), sizes.runs)
        start = data.StructLayout({"ceiling": self.ceiling_bits} if self.ceiling_bits else {})
        self.commands = Commands(
            {Command.SOURCE: source, Command.RUN: self.packing.word, Command.START: start},
            address_bits=(max(self.depth, sizes.runs) - 1).bit_length(),
            varying=self._varying,
        )

    def _schedule(self, latency: int | None) -> Staging:
        """An array delays a field once for all its lanes, until the kernel needs it."""
        staging = Staging(self.circuit, self.timing, latency)
        if self.reaction:
            staging.postpone(["live"])
            for name in self.fields:
                staging.postpone([used[name].name for used in self.used.values() if name in used])
        return staging

    def resized(self, lanes: int) -> Self:
        other = copy.copy(self)
        for name in "gear_in", "gear_out", "read_latency":
            vars(other).pop(name, None)
        other._size(replace(self.sizes, lanes=lanes))
        return other

    def clustered(self, layout: data.StructLayout) -> data.StructLayout:
        """The layout with each field repeated for the records of a cluster."""
        members = layout.members.items()
        return data.StructLayout({name: data.ArrayLayout(shape, self.cluster) for name, shape in members})

    @property
    def lanes(self) -> int:
        """How many pairs it evaluates in a cycle."""
        return self.sizes.lanes

    @property
    def block(self) -> int:
        return self.span * self.cluster

    @property
    def output_bits(self) -> int:
        """A record a beat. Engines that share the stream pad their replies to the widest."""
        return min(super().output_bits, 8 * word_bytes(sums_layout(self.own)))

    @property
    def setting_widths(self) -> dict[str, int]:
        widths = {port.name: port.width for port in self.circuit.parameters}
        return widths | {name: table.width for name, table in self.circuit.loadable_tables.items()}

    def summed(self, role: str) -> tuple[Summed, ...]:
        """The sums of the records in that role."""
        return self.own if role == "target" else (self.reaction,) if self.reaction else ()

    @cached_property
    def sum_models(self) -> dict[str, Model]:
        """A bit-exact model of each role's sums: a row for each record, a step for each partner."""
        return {role: Model(self.circuits.sums(self.summed(role))) for role in ROLES}

    @cached_property
    def read_latency(self) -> int:
        """Cycles from an address to its records."""
        return self.read_latency_of(self.commands.bodies[Command.SOURCE], self.depth)

    @property
    def start_latency(self) -> int:
        return 1 + sequencer_latency(self.packing)

    @property
    def travel(self) -> int:
        """Cycles in which a record passes all the lanes."""
        return self.span * (self.cluster + 1) + self.cluster if self.reaction else self.lanes

    @property
    def reply_latency(self) -> int:
        chain = self.read_latency + self.staging.latency + 1 + self.travel
        return chain + totals.latency(self.depth, self.gives.size, self.timing) * bool(self.reaction)

    @property
    def queue_depth(self) -> int:
        """Totals leave back to back. Without them, at most two blocks' sums are in flight."""
        latency = self.reply_latency
        return (-(-latency // self.gear_out.beats) if self.reaction else min(2 * self.lanes, latency)) + 4

    def describe(self) -> dict[str, Any]:
        return {
            "lanes": self.lanes,
            "capacity": self.sizes.capacity,
            "cluster": self.cluster,
            "parameters": self.describe_parameters(),
            **self.describe_words({name: field.format for name, field in self.fields.items()}),
            "entry": [
                {"name": name, "offset": field.offset, "width": field.width}
                for name, field in self.packing.run
            ],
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
