"""Rays that wait in device memory between two tiles. Each axis has a queue of them there.

The tile that gave them lies mirrored, and took the same steps along the other axes. So the rays come back in
the order in which they went, to the same elements.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import fifo, moves, through
from tailrace.hw.programs.blocks.interface import ArrayPort
from tailrace.hw.programs.blocks.rays.element import ray_word
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import VISIT, TracerSizes
from tailrace.hw.programs.device.ports import ADDRESS_BITS

QUEUED_STEPS = 512
"""The depth of a queue of steps or of transfers: a dozen directions."""
_LOADS_IN_FLIGHT = 64


def transfer_layout(sizes: TracerSizes) -> data.StructLayout:
    """So many `words` of rays with that `heading`, for each of the `elements` whose bit is set."""
    return data.StructLayout(
        {"elements": len(sizes.places), "heading": 3, "words": range(sizes.plane_words + 1)}
    )


def waiting_port(sizes: TracerSizes, kernel: StepKernel) -> ArrayPort:
    return ArrayPort(8 * kernel.ray_type.itemsize * sizes.lanes, loads=1, stores=1)


class WaitingRays(wiring.Component):
    """Does the `loads` into the elements' `inflows`, and the `stores` from their `outflows`, each in order.

    Its queues in `memory` begin where the `visit` says, in the last cycle in which it `rewinds`.
    """

    def __init__(self, sizes: TracerSizes, kernel: StepKernel) -> None:
        self._sizes, self._word, self._bits = sizes, ray_word(sizes, kernel), 8 * kernel.ray_type.itemsize
        super().__init__(
            {
                "visit": In(VISIT),
                "rewinds": In(1),
                "loads": In(stream.Signature(transfer_layout(sizes))),
                "stores": In(stream.Signature(transfer_layout(sizes))),
                "inflows": Out(stream.Signature(self._word)).array(len(sizes.places)),
                "outflows": In(stream.Signature(self._word)).array(len(sizes.places)),
                "memory": Out(waiting_port(sizes, kernel)),
                "is_busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._load(m, self._words(m, "load", self.loads, self.visit.sources)[0])
        words, is_busy = self._words(m, "store", self.stores, self.visit.sinks)
        self._store(m, words)
        m.d.sync += self.is_busy.eq(is_busy | self.memory.stores[0].valid)
        return m

    def _words(self, m: Module, name: str, given: Any, starts: Any) -> tuple[Any, Value]:
        """The element, sign and index in memory of each word of the transfers, and whether any is left."""
        count = len(self._sizes.places)
        layout = data.StructLayout({"element": range(max(count, 2)), "is_back": 1, "index": ADDRESS_BITS})
        transfers = through(m, given, **{f"{name}_transfers": fifo(given.payload.shape(), QUEUED_STEPS)})
        words, transfer = stream.Signature(layout).create(path=(name,)), Signal.like(transfers.payload)
        left, element = Signal.like(transfer.words), Signal.like(words.payload.element)
        positions = [
            Signal(ADDRESS_BITS, name=f"{name}_position{axis}", reset_less=True) for axis in range(3)
        ]
        is_idle, axis = ~words.valid & ~transfer.elements.any(), transfer.heading[1:]
        m.d.comb += [
            transfers.ready.eq(is_idle),
            words.payload.eq(Cat(element, transfer.heading[0], select(axis, positions))),
        ]
        with m.If(moves(transfers)):
            m.d.sync += transfer.eq(transfers.payload)
        with m.Elif(~words.valid & ~is_idle):
            m.d.sync += [words.valid.eq(1), left.eq(transfer.words)]
            m.d.sync += transfer.elements.eq(transfer.elements & transfer.elements - 1)
            for k in reversed(range(count)):
                with m.If(transfer.elements[k]):
                    m.d.sync += element.eq(k)
        with m.Elif(moves(words)):
            m.d.sync += [left.eq(left - 1), words.valid.eq(left != 1)]
        for k, position in enumerate(positions):
            with m.If(self.rewinds | moves(words) & (axis == k)):
                m.d.sync += position.eq(Mux(self.rewinds, starts[k], position + 1))
        buffered = through(m, words, **{f"{name}_words": Buffer(layout)})
        return buffered, transfers.valid | ~is_idle | buffered.valid

    def _load(self, m: Module, words: Any) -> None:
        request, response = self.memory.loads[0].request, self.memory.loads[0].response
        m.submodules.receivers = receivers = fifo(len(words.payload.element), _LOADS_IN_FLIGHT)
        receiver, rays = (
            receivers.o.payload,
            data.ArrayLayout(self._bits, self._sizes.lanes)(response.payload),
        )
        m.d.comb += [
            request.valid.eq(words.valid & receivers.i.ready),
            request.payload.eq(words.payload.index),
            words.ready.eq(request.ready & receivers.i.ready),
            receivers.i.valid.eq(moves(words)),
            receivers.i.payload.eq(words.payload.element),
            response.ready.eq(select(receiver, [inflow.ready for inflow in self.inflows])),
            receivers.o.ready.eq(moves(response)),
        ]
        for k, inflow in enumerate(self.inflows):
            m.d.comb += inflow.valid.eq(response.valid & (receiver == k))
            m.d.comb += [ours.eq(theirs) for ours, theirs in zip(inflow.payload, rays, strict=True)]

    def _store(self, m: Module, words: Any) -> None:
        """A ray has moved on to the next lane. In the mirrored tile, it stays in the one that it had."""
        store, word = self.memory.stores[0], words.payload
        rays, is_back = Signal(self._word, reset_less=True), Signal(reset_less=True)
        index, is_free = Signal.like(word.index, reset_less=True), ~store.valid | store.ready
        has_come = select(word.element, [outflow.valid for outflow in self.outflows])
        m.d.comb += words.ready.eq(is_free & has_come)
        m.d.comb += [
            x.ready.eq(is_free & words.valid & (word.element == k)) for k, x in enumerate(self.outflows)
        ]
        with m.If(is_free):
            m.d.sync += [
                store.valid.eq(words.valid & has_come),
                is_back.eq(word.is_back),
                index.eq(word.index),
            ]
            m.d.sync += rays.eq(
                select(word.element, [outflow.payload.as_value() for outflow in self.outflows])
            )
        padding, lanes = Const(0, self._bits - len(rays[0])), self._sizes.lanes
        unmoved = (Mux(is_back, rays[(k - 1) % lanes], rays[(k + 1) % lanes]) for k in range(lanes))
        m.d.comb += [
            store.payload.index.eq(index),
            store.payload.data.eq(Cat(Cat(x, padding) for x in unmoved)),
        ]
