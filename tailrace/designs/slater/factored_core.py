"""The factored architecture's hardware: sweeps, the stack where the parts of Y meet, and the chains."""

import math
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring

from tailrace.designs.slater.machine import Kind, Machine
from tailrace.designs.slater.mesh import HALF_WORD
from tailrace.designs.slater.sweeps import Sweeps
from tailrace.designs.slater.tile import INNER, Chain, LaneTile
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.shared import Shared


def queue_depth(chain: Chain) -> int:
    """The output queue's depth: the replies in flight when each outer sum takes only two cycles."""
    return math.ceil(chain.latency / 2) + 4


class FactoredCore(wiring.Component):
    """Engines in lockstep. Their chains share one control `bus`, except for addresses and Y."""

    STORING = 5
    """Cycles from a sweep's last result until the lanes may read its Y."""

    def __init__(self, machine: Machine, chain: Chain) -> None:
        self._machine, self._chain = machine, chain
        super().__init__(core_members(machine.commands.word, machine.reply))

    def elaborate(self, platform: object) -> Module:
        m, chain = Module(), self._chain
        m.submodules.sweeps = sweeps = Sweeps(self._machine)
        m.submodules.queue = queue = ResultQueue(self.o.payload.shape(), depth=queue_depth(chain))
        wiring.connect(m, wiring.flipped(self.i), sweeps.i)
        wiring.connect(m, queue.o, wiring.flipped(self.o))

        bus, samples = Signal(chain.bus), sweeps.samples
        m.d.comb += bus.load.eq(Cat(samples.en, samples.tile, samples.row, samples.values))
        pairs = self._store(m, sweeps, bus.store)
        addresses, ends = self._read(m, sweeps, queue, bus.read)

        tile = Shared(lambda: LaneTile(chain), "tile")
        for number, address in enumerate(addresses):
            own, units = (
                Signal(chain.bus, name=f"bus{number}"),
                range(chain.sweeps * number, chain.sweeps * (number + 1)),
            )
            own_pairs = Cat(pairs[unit] for unit in units)
            m.d.comb += [own.eq(bus), own.store.pairs.eq(own_pairs), own.read.address.eq(address)]
            source, partial = own, chain.totals(Const(0, chain.totals.size))
            for position in range(chain.tiles):
                m.submodules[f"engine{number}_tile{position}"] = link = tile.instance()
                m.d.comb += [link.i.eq(source), link.sum_in.eq(partial)]
                source, partial = link.o, link.sum_out
            for unit, row_sum in zip(units, partial, strict=True):
                earlier = Signal(chain.sum_bits, name=f"earlier{unit}", reset_less=True)
                total = (earlier + row_sum)[: chain.sum_bits]
                m.d.sync += earlier.eq(Mux(ends, 0, total))
                m.d.comb += queue.i.payload.data.results[unit].eq(delay(m, total, 1, name=f"total{unit}"))
        return m

    def _store(self, m: Module, sweeps: Sweeps, store: Any) -> list[Value]:
        """Drives the control of the writes of Y, and returns each sweep unit's data for them.

        Before the centre, each step's shares go on a stack. After it, each sweep is where the other has been,
        so a step completes Y at two points.
        """
        chain, lag = self._chain, sweeps.latency + 1  # a share comes a step late
        step = registered(m, sweeps.step, lag, name="step")
        stores = registered(m, step, 2, name="store")
        place = Signal(
            data.StructLayout({"tile": len(store.tile), "row": len(store.place.row)}), reset_less=True
        )
        with m.If(~stores.is_late):
            m.d.sync += place.eq(0)
        with m.Elif(stores.phase.all() & (place.tile == chain.tiles - 1)):
            m.d.sync += [place.tile.eq(0), place.row.eq(place.row + 1)]
        with m.Elif(stores.phase.all()):
            m.d.sync += place.tile.eq(place.tile + 1)
        m.d.comb += [
            store.en.eq(stores.is_late << stores.phase[0]),
            store.place.half.eq(stores.phase[1]),
            store.tile.eq(place.tile),
            store.place.row.eq(place.row),
            store.place.slot.eq(delay_bit(m, sweeps.sweep.data.slot, lag + 2, name="slot", reset=False)),
        ]

        height, pairs = Cat(Mux(step.is_late, step.phase, ~step.phase), step.word), []
        for number, shares in enumerate(sweeps.results):
            depth = HALF_WORD * self._machine.finest.words
            stack = memory(m, f"stack{number}", depth, en=~step.is_late, address=height, word=shares)
            m.d.comb += stack.addr.eq(height)
            (outward, inward), (earlier_outward, earlier_inward) = (
                data.ArrayLayout(INNER.width, 2)(x)
                for x in (delay(m, shares, 1, name=f"shares{number}"), stack.data)
            )
            pair = Cat((inward + earlier_outward)[: INNER.width], (outward + earlier_inward)[: INNER.width])
            pairs.append(delay(m, pair, 1, name=f"pair{number}"))
        return pairs

    def _read(self, m: Module, sweeps: Sweeps, queue: ResultQueue, read: Any) -> tuple[list[Value], Value]:
        """Sequences the outer sums. Returns each engine's address, and a flag for the end of a sum."""
        commands, command, chain = self._machine.commands, sweeps.command, self._chain
        asked, filled = (commands.view(kind, command.payload.data) for kind in (Kind.OUTER, Kind.SWEEP))
        outer, last = Signal(asked.shape(), reset_less=True), Signal(reset_less=True)
        row, half = Signal.like(asked.outermost, reset_less=True), Signal()
        is_busy, is_final = Signal(), Signal()
        is_free = ~is_busy | is_final

        is_full, wait = Signal(2), sweeps.latency + self.STORING - 2
        fills = Cat(sweeps.step.is_final & (sweeps.sweep.data.slot == slot) for slot in range(2))
        for slot, bit in enumerate(is_full):
            emptied = sweeps.starts & (filled.slot == slot)
            m.d.sync += bit.eq(
                bit & ~emptied | delay_bit(m, fills[slot], wait, name=f"fills{slot}", reset=True)
            )

        starts = command.valid & is_free & is_full.bit_select(asked.slot, 1) & queue.room
        m.d.comb += [sweeps.taken.eq(starts), queue.reserve.eq(starts)]
        m.d.sync += is_final.eq(is_busy & ~half & (row == outer.outermost))
        with m.If(is_free):
            m.d.sync += [
                outer.eq(asked),
                last.eq(command.payload.last),
                is_busy.eq(starts),
                Cat(half, row).eq(0),
            ]
        with m.Else():
            m.d.sync += Cat(half, row).eq(Cat(half, row) + 1)

        # An address takes a cycle, and the total another.
        m.d.comb += read.place.eq(delay(m, Cat(half, row, outer.slot), 1, name="read"))
        m.d.comb += [
            queue.i.valid.eq(delay_bit(m, is_final, chain.latency + 2, name="valid", reset=True)),
            queue.i.payload.last.eq(delay_bit(m, last, chain.latency + 2, name="last", reset=False)),
        ]
        addresses = [
            delay(m, (Mux(half, u3, u1) + row)[: len(u1)], 1, name=f"address{number}")
            for number, (u1, u3) in enumerate(outer.bases)
        ]
        return addresses, delay_bit(m, is_free, chain.latency + 1, name="ends", reset=False)
