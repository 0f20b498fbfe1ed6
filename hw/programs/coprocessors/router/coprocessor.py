"""The router's calls, with their predicted area and cycles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from amaranth.lib import wiring

from tailrace.cores.graph.storage import Area
from tailrace.hw.fabric.link.area import links_area
from tailrace.hw.fabric.link.plan import FRAME_WORDS, WORD_BITS, Channel, LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.programs.coprocessors.router.core import HEADER, RouterCore
from tailrace.hw.programs.device.ports import ADDRESS_BITS, EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.statements import Block
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.loops.addresses import modular
from tailrace.hw.programs.loops.estimates import CableSpeed, Estimates
from tailrace.hw.programs.target import Target

NORTH, SOUTH = "north", "south"
"""The ports towards the device with the next lower number, and the next higher one."""
_HOP_CYCLES, _CALL_CYCLES = 40, 12
_ROUND_BITS = 6
_LINGER = 4


class Transfer(NamedTuple):
    """The `work` of a call. It sends `runs` of `northward` bytes from `north_address`, and as many south.

    Runs are `stride` bytes apart. With no `rounds` the call ends once they are sent. Otherwise it also waits
    for all that the neighbours have sent since their last such call. In each round after the first, it
    passes on the blocks that it has just received. All devices make the same calls in the same order.
    """

    north_address: Value
    northward: Value
    south_address: Value
    southward: Value
    runs: Value
    stride: Value
    rounds: Value


def ring(devices: int) -> Topology:
    """Each device's south port is cabled to the next one's north port, and the last one's to the first's."""
    return Topology.grid((devices,), ports=[(NORTH, SOUTH)], periodic=True)


@dataclass(frozen=True)
class RouterKind:
    """The `kind` of all transfers. There is one size of router."""

    def options(self, calls: Sequence[Offload], target: Target, limit: Area) -> list["Router"]:
        return [Router(target)]


class Router:
    """See `protocol.Coprocessor`. Its area includes the links."""

    name = "router"

    def __init__(self, target: Target) -> None:
        self._memory, self._timing = target.memory, target.catalog.timing
        self._width = min(WORD_BITS, self._memory.line_bits)
        assert self._width >= HEADER.size

    @cached_property
    def ports(self) -> EnginePorts:
        width, memory = self._width, self._memory
        channels = (
            Channel("northward", width, send=NORTH, receive=SOUTH, linger=_LINGER),
            Channel("southward", width, send=SOUTH, receive=NORTH, linger=_LINGER),
        )
        return EnginePorts(
            loads=(LoadPort(width, width // 8, memory.depth, coalesce=True),) * 2,
            stores=(StorePort(width, memory.lut_ram_depth),) * 2,
            registers=(*[ADDRESS_BITS] * (len(Transfer._fields) - 1), _ROUND_BITS),
            links=LinkPlan(channels),
        )

    @property
    def area(self) -> Area:
        walker = Area(luts=2 * HEADER.size, ffs=HEADER.size + 2 * ADDRESS_BITS)
        direction = walker * 2 + Area(luts=3 * HEADER.size, ffs=2 * HEADER.size + self._width * 3 // 2)
        return direction * 2 + links_area(self.ports.links, self._timing.family)

    def arguments(self, call: Offload) -> Sequence[Value]:
        return [modular(value) for value in call.work]

    def cycles(self, call: Offload, estimates: Estimates) -> float:
        work: Transfer = call.work
        north, south, runs, rounds = (
            estimates.number(x) or 0 for x in (work.northward, work.southward, work.runs, work.rounds)
        )
        return self.transfer_cycles(max(north, south), runs, rounds, estimates.cable)

    def transfer_cycles(
        self, size: int, runs: int, rounds: int, cable: CableSpeed = Estimates.cable
    ) -> float:
        """Of a call whose longer runs have `size` bytes."""
        words = runs * (8 * size / self._width + 2) * (1 + 1 / FRAME_WORDS)
        words *= max(self._width * self._timing.mhz / (1000 * cable.gbps), 1)
        sending = _CALL_CYCLES + self._memory.hit_latency + self._memory.miss_penalty + words
        return max(rounds, 1) * sending + rounds * (_HOP_CYCLES + cable.microseconds * self._timing.mhz)

    def ordered(self, call: Offload) -> Block:
        """The model does all the work as one device, which sends nothing."""
        return ()

    def component(self) -> wiring.Component:
        return RouterCore(self.ports)
