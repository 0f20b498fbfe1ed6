"""The sizes and layouts of a pair engine, which its hardware, its model and its host side share."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Self

from amaranth.hdl import unsigned
from amaranth.lib import data
from amaranth.utils import ceil_log2

from tailrace.cores.errors import InputError
from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.datapath import layout
from tailrace.cores.graph.distance import crossing_stages
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric import totals
from tailrace.hw.fabric.gearbox import Gear
from tailrace.hw.fabric.packing import word_bytes
from tailrace.hw.hardware.settings import whole
from tailrace.hw.hls.compiled import Compiled
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.patterns.chain.commands import Command, Commands
from tailrace.hw.patterns.chain.core import rounded_depth
from tailrace.hw.patterns.chain.engine import ChainEngine
from tailrace.hw.patterns.guarded import GuardedSum
from tailrace.hw.patterns.pairs.kernel import ROLES, Circuits, Pairing, PairKernel
from tailrace.hw.patterns.pairs.schedule import IMAGE_BITS, Entries
from tailrace.hw.patterns.pairs.sequencer import sequencer_latency
from tailrace.hw.patterns.summed import Summed

_LIMITS = {"lanes": (1, 4096), "capacity": (2, 1 << 22), "runs": (16, 1 << 20), "chains": (1, 16)}
# The entries of a schedule beside its sweeps and its drains: to load and unload targets, and to end.
_SPARE_RUNS = 8
_SHORTEST_QUEUE = 32  # a LUT holds that many entries

kernel_area = lru_cache(maxsize=8)(datapath_area)


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The lanes in all `chains`, and how many records and entries of each one's schedule fit on chip."""

    lanes: int
    capacity: int
    runs: int = 512
    chains: int = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, check_size(field.name, getattr(self, field.name)))
        if self.lanes % self.chains:
            raise InputError(f"{self.chains} chains cannot share {self.lanes} lanes equally")


def check_size(name: str, value: Any, like: str | None = None) -> int:
    """The value, if it is within the limits of that field of `Sizes`, or of the field that it is `like`."""
    return whole(name, value, *_LIMITS[like or name])


def cluster_size(lanes: int) -> int:
    """The side of the largest square arrays that have that many lanes in all."""
    return max(side for side in range(1, math.isqrt(lanes) + 1) if lanes % side**2 == 0)


def chains_for(lanes: int, most: int) -> int:
    """A chain for each square array of that many lanes, if there are at most that many; otherwise one."""
    arrays = lanes // cluster_size(lanes) ** 2
    return arrays if arrays <= most else 1


class Engine(ChainEngine, Compiled):
    """A chain of lanes, which outputs the targets' `own` sums.

    Any `reaction` joins the own sum of the same record. `varying` names the field that can be replaced
    alone. An address holds a `cluster` of records, and a chain's lanes hold the targets of `span` addresses.

    `periodic` names a fixed-point vector that the schedule may shift by the periods in `START`. Then the
    kernel needs no minimum image of its own.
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
        periodic: str | None = None,
    ) -> None:
        if sizes.chains > 1 and not reaction:
            raise InputError("only a symmetric engine has several chains")
        self.periodic = periodic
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
        self.sizes, self.chains = sizes, sizes.chains
        self.cluster = cluster_size(sizes.lanes // self.chains) if self.reaction else 1
        self.span = sizes.lanes // self.chains // self.cluster**2
        self.depth = max(-(-sizes.capacity // self.cluster), 2)
        self.record = data.StructLayout(
            {**record_layout(self.fields).members, **({self.present: 1} if self.reaction else {})}
        )
        self.gives = self.clustered(sums_layout(self.own))
        source = self.clustered(self.record)
        start: dict[str, Any] = {"ceiling": self.ceiling_bits} if self.ceiling_bits else {}
        start |= {"periods": self.record[self.periodic].shape} if self.periodic else {}
        image_bits = IMAGE_BITS * self.fields[self.periodic].nodes.size if self.periodic else 0
        address_bits = ceil_log2(max(self.depth, self.span))
        packing = Entries(address_bits, image_bits, self.span, word_bytes(source), sizes.runs)
        self.spare_runs = _SPARE_RUNS + self.depth // packing.longest
        self.packing = replace(packing, depth=rounded_depth(max(sizes.runs, 2 * self.spare_runs)))
        self.commands = Commands(
            {Command.SOURCE: source, Command.RUN: self.packing.word, Command.START: data.StructLayout(start)},
            address_bits=ceil_log2(max(self.depth, self.chains * self.schedule_words)),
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

    def resized(self, lanes: int, runs: int | None = None) -> Self:
        other = copy.copy(self)
        vars(other).pop("read_latency", None)
        other._size(
            replace(
                self.sizes, lanes=lanes, runs=runs or self.sizes.runs, chains=chains_for(lanes, self.chains)
            )
        )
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
        """How many targets a chain's lanes hold at once."""
        return self.span * self.cluster

    @property
    def schedule_words(self) -> int:
        """The addresses of `RUN` that each chain has, one chain after another."""
        return self.packing.depth // self.packing.per_word

    @cached_property
    def settings(self) -> dict[str, data.StructLayout]:
        shapes = dict(layout(self.circuit.parameters).members)
        shapes |= {name: table.width for name, table in self.circuit.loadable_tables.items()}
        return {name: data.StructLayout({name: shape}) for name, shape in shapes.items()}

    def is_signed(self, field: str) -> bool:
        return any(x.signed for s in self.own for x in s.sum.parts if field == f"{s.name}_{x.name}")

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
        """Cycles in which a record passes all the lanes of a chain."""
        return self.span * (self.cluster + 1) + self.cluster if self.reaction else self.lanes

    @property
    def entry_latency(self) -> int:
        """Cycles from a step to its records at the head of the chain. Shifting them takes one."""
        return self.read_latency + bool(self.periodic)

    @property
    def crossings(self) -> int:
        """Registers that take the sums back over the boundaries of the dies that its lanes fill."""
        return crossing_stages(kernel_area(self.staging) * self.lanes, self.timing)

    @property
    def term_latency(self) -> int:
        return self.entry_latency + self.staging.latency + 1 + self.travel + self.crossings

    @property
    def reply_latency(self) -> int:
        totalling = totals.latency(self.depth, self.gives.size, self.timing) + (self.chains - 1).bit_length()
        return self.term_latency + totalling * bool(self.reaction)

    @property
    def queue_depth(self) -> int:
        """Totals leave back to back. Other sums leave a block at a time, as fast if sources are few."""
        latency = self.reply_latency
        if self.reaction:
            return -(-latency // Gear.of(self.gives).beats) + 4
        return min(max(2 * self.lanes + 4, _SHORTEST_QUEUE), latency + 4)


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
