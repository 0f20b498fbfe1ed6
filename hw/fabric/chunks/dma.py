"""The DMA engine that copies chunks from the store into device memory, and the lookup that does not."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.bursts import BurstReader
from tailrace.hw.fabric.chunks.plan import DESCRIPTOR, ITEM_BITS, SLOT_BITS, PortPlan
from tailrace.hw.fabric.chunks.store import INDEX_BITS, Partition
from tailrace.hw.fabric.chunks.stripes import StripedWriter
from tailrace.hw.fabric.elastic import Fifo
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import Register, fifo, merge, moves, through

COPIES = 32
"""Maximum chunks that are being read from the store, and likewise being written to device memory."""
FETCHED = Partition.SCRIPT, Partition.DATA
"""The partitions of the store that a device reads, in the order of `Dma.channels`."""


def copy_layout(plan: PortPlan) -> data.StructLayout:
    """The fields of a descriptor that the DMA engine holds while it copies the chunk."""
    address = plan.dram.command["address"].shape
    return data.StructLayout({"address": address, "channel": 1, "final": plan.offset_bits, "tail": ITEM_BITS})


class Dma(wiring.Component):
    """Serves each of its `channels` in order: it reads a chunk's descriptor, and then copies its words.

    Reading a descriptor takes the store's whole latency, so there is room for as many as the channels can ask
    for. No burst ever waits for the engine. It rests while `clear` is high.
    """

    def __init__(self, plan: PortPlan) -> None:
        self._plan, dram = plan, plan.dram
        super().__init__(
            {
                "clear": In(1),
                "channels": In(plan.channel).array(len(FETCHED)),
                "directory": Out(dram.read_bus),
                "store": Out(dram.read_bus),
                "stripes": Out(dram.write_bus).array(plan.stripes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        m.submodules.reader = reader = BurstReader(plan.dram, is_buffered=True)
        m.submodules.writer = writer = StripedWriter(plan)
        wiring.connect(m, reader.bus, wiring.flipped(self.store))
        for own, outer in zip(writer.buses, self.stripes, strict=True):
            wiring.connect(m, own, wiring.flipped(outer))
        wiring.connect(m, through(m, reader.o, words=Register(plan.word_bits)), writer.i)

        found, layout = self._look_up(m), copy_layout(plan)
        m.submodules.reading = reading = Fifo(layout, depth=COPIES)
        m.submodules.writing = writing = Fifo(layout, depth=COPIES)
        _issue(m, found, reader.command, reading.i)
        _issue(m, self._place(m, reading.o), writer.command, writing.i)
        copy = writing.o.payload
        m.d.comb += writing.o.ready.eq(writer.done)
        for k, channel in enumerate(self.channels):
            m.d.sync += [
                channel.arrivals.valid.eq(writer.done & (copy.channel == k)),
                channel.arrivals.payload.words.eq(copy.final + 1),
                channel.arrivals.payload.tail.eq(copy.tail),
            ]
        return m

    def _look_up(self, m: Module) -> Any:
        """Reads the descriptors. Gives a stream of copies, each with its address in the store."""
        plan, bus = self._plan, self.directory
        copy = _read_descriptors(m, plan, self.channels, bus)
        # With one queue, the first data would wait for all of the script.
        queues = [fifo(copy.shape(), depth) for depth in plan.outstanding]
        for k, queue in enumerate(queues):
            m.submodules[f"descriptors{k}"] = queue
            m.d.comb += [queue.i.valid.eq(bus.r.valid & (copy.channel == k)), queue.i.payload.eq(copy)]
        return merge(m, [queue.o for queue in queues], name="found")

    def _place(self, m: Module, copies: Any) -> Any:
        """Adds to each copy its destination: the address of the next slot in its channel's ring buffer."""
        m.submodules.placed = placed = Register(copies.payload.shape())
        slots = []
        for k, channel in enumerate(self.channels):
            serial = Signal(SLOT_BITS, name=f"serial{k}", reset_less=True)
            with m.If(self.clear):
                m.d.sync += serial.eq(channel.serial)
            with m.Elif(moves(copies) & (copies.payload.channel == k)):
                m.d.sync += serial.eq(serial + 1)
            slots.append((channel.region.base + (serial & channel.region.mask))[:SLOT_BITS])
        address = Cat(Const(0, self._plan.offset_bits), select(copies.payload.channel, slots))
        m.d.comb += [
            placed.i.valid.eq(copies.valid),
            placed.i.payload.eq(copies.payload),
            placed.i.payload.address.eq(address),
            copies.ready.eq(placed.i.ready),
        ]
        return placed.o


class Locator(wiring.Component):
    """Takes the DMA engine's part where chunks are read in place: one has arrived once its descriptor has."""

    def __init__(self, plan: PortPlan) -> None:
        self._plan = plan
        super().__init__(
            {"channels": In(plan.channel).array(len(FETCHED)), "directory": Out(plan.dram.read_bus)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        found = _read_descriptors(m, self._plan, self.channels, self.directory)
        for k, channel in enumerate(self.channels):
            m.d.sync += [
                channel.arrivals.valid.eq(self.directory.r.valid & (found.channel == k)),
                channel.arrivals.payload.words.eq(found.final + 1),
                channel.arrivals.payload.tail.eq(found.tail),
                channel.arrivals.payload.address.eq(found.address),
            ]
        return m


def _read_descriptors(m: Module, plan: PortPlan, channels: Any, bus: Any) -> Any:
    """Sends the channels' requests to the directory. Gives each answer as a copy, while `bus.r` is valid."""
    requests = merge(m, [channel.requests for channel in channels], name="requests")
    descriptor, copy = DESCRIPTOR(bus.r.payload.data[: DESCRIPTOR.size]), Signal(copy_layout(plan))
    m.d.comb += [
        bus.ar.valid.eq(requests.valid),
        bus.ar.payload.addr.eq(Cat(Const(0, exact_log2(plan.dram.word_bytes)), requests.payload)),
        requests.ready.eq(bus.ar.ready),
        bus.r.ready.eq(1),
        copy.address.eq(descriptor.address),
        copy.channel.eq(descriptor.id[INDEX_BITS]),
        copy.final.eq(descriptor.final),
        copy.tail.eq(descriptor.metadata.tail),
    ]
    return copy


def _issue(m: Module, copies: Any, command: Any, queue: Any) -> None:
    """Makes a command of each copy, and queues the copy."""
    m.d.comb += [
        command.valid.eq(copies.valid & queue.ready),
        command.payload.address.eq(copies.payload.address),
        command.payload.count.eq(copies.payload.final + 1),
        copies.ready.eq(command.ready & queue.ready),
        queue.valid.eq(moves(copies)),
        Value.cast(queue.payload).eq(copies.payload),
    ]
