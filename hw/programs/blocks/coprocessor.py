"""A block as a coprocessor: its calls, and their predicted area and cycles."""

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from amaranth.lib import wiring

from tailrace.cores.graph.storage import Area
from tailrace.hw.fabric.link.area import links_area
from tailrace.hw.programs.blocks import Block
from tailrace.hw.programs.blocks.core import BlockCore
from tailrace.hw.programs.blocks.interface import ArrayMember
from tailrace.hw.programs.device.ports import ADDRESS_BITS, EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.ir import statements
from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import with_blocks
from tailrace.hw.programs.ir.statements import Routine, Statement
from tailrace.hw.programs.ir.values import Integer, Value
from tailrace.hw.programs.loops.addresses import modular
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.target import Target

_STORE_DEPTH = 32
_CALL_CYCLES = 12
_PORT = Area(luts=4 * ADDRESS_BITS, ffs=3 * ADDRESS_BITS)


def offload_blocks(routine: Routine) -> Routine:
    """Puts each call of a block into an `Offload`, which the budget and the sequencer know."""

    def wrapped(body: statements.Block) -> Iterator[Statement]:
        for each in body:
            if isinstance(each, Exchange):
                yield Offload(BlockKind(each.block), (), (each,), each.results, origin=each.origin)
            else:
                yield with_blocks(each, wrapped)

    body = tuple(wrapped(routine.body))
    return routine if body == routine.body else replace(routine, body=body)


@dataclass(frozen=True)
class BlockKind:
    """The `kind` of one block's calls."""

    block: Block

    def options(self, calls: Sequence[Offload], target: Target, limit: Area) -> list["BlockCoprocessor"]:
        return [BlockCoprocessor(size, target) for size in self.block.sizes(target)]


class BlockCoprocessor:
    """See `protocol.Coprocessor`."""

    def __init__(self, block: Block, target: Target) -> None:
        self.name, self._block, self._interface = block.name, block, block.interface
        self._memory, self._family = target.memory, target.catalog.timing.family

    @cached_property
    def ports(self) -> EnginePorts:
        interface, loads, stores = self._interface, list[LoadPort](), list[StorePort]()
        for array in interface.arrays:
            width = self._width(array)
            loads += [LoadPort(width, width // 8, self._memory.depth, not array.is_scattered)] * array.loads
            stores += [StorePort(width, _STORE_DEPTH)] * array.stores
        return EnginePorts(
            loads=tuple(loads),
            stores=tuple(stores),
            registers=(
                *[ADDRESS_BITS, ADDRESS_BITS + 1] * len(interface.arrays),
                *(x.width for x in interface.scalars.values()),
            ),
            results=sum(map(len, interface.results)) + 1,
            links=interface.links,
        )

    @property
    def area(self) -> Area:
        total = self._block.area + links_area(self.ports.links, self._family)
        for array in self._interface.arrays:
            bits, width = 8 * array.word_bytes, self._width(array)
            total += (_PORT + Area(ffs=bits - width)) * array.loads
            total += (_PORT + Area(luts=(bits - width) / 2 + width / 4, ffs=width)) * array.stores
        return total

    def arguments(self, call: Offload) -> Sequence[Value]:
        exchange = _exchange(call)
        places = [x for a in exchange.arrays for x in (modular(a.memory), a.shape[0] * a.element_bytes - 1)]
        return [*places, *exchange.scalars[: len(self._interface.scalars)]]

    def cycles(self, call: Offload, estimates: Estimates) -> float:
        """What the block says, but slower if memory is narrower than its words. Or else one pass."""
        exchange, interface, memory = _exchange(call), self._interface, self._memory
        arrays = dict(zip(interface.arrays, exchange.arrays, strict=True))
        sizes = {member.name: estimates.count(array.shape[0]) for member, array in arrays.items()}
        beats = {member: 8 * member.word_bytes // self._width(member) for member in arrays}
        given = {x.name: own for x, array in arrays.items() if (own := estimates.elements(array)) is not None}
        if (predicted := self._block.predict(memory, sizes, given)) is not None:
            busy = predicted
        elif self._block.cycles:
            scalars = zip(interface.scalars, exchange.scalars, strict=False)
            known = sizes | {name: _number(value, estimates) for name, value in scalars}
            cycles, numbers = self._block.cycles, map(known.get, interface.parameters)
            if "line_bytes" in inspect.signature(cycles).parameters:
                busy = cycles(*numbers, line_bytes=memory.line_bytes)
            else:
                busy = cycles(*numbers) * max(beats.values(), default=1)
        else:
            lengths = {member: sizes[member.name] * array.element_bytes for member, array in arrays.items()}
            requests = (
                math.ceil(size / member.word_bytes) * beats[member] for member, size in lengths.items()
            )
            busy = max(sum(lengths.values()) / memory.line_bytes, *requests, 0)
        return busy + memory.hit_latency + memory.miss_penalty + _CALL_CYCLES

    def ordered(self, call: Offload) -> statements.Block:
        return call.body

    def component(self) -> wiring.Component:
        return BlockCore(self._interface, self.ports)

    def _width(self, array: ArrayMember) -> int:
        return min(8 * array.word_bytes, self._memory.line_bits)


def _exchange(call: Offload) -> Exchange:
    (exchange,) = call.body
    assert isinstance(exchange, Exchange)
    return exchange


def _number(value: Value, estimates: Estimates) -> int | None:
    """An integer, or a typical count where data decides it. A float is None."""
    if not isinstance(value.type, Integer):
        return None
    number = estimates.number(value)
    return estimates.count(value) if number is None else number
