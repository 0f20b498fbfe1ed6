"""What a chunk port and its helpers take of a part, predicted without synthesis."""

from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, memory, multiplexer
from tailrace.cores.parts import Family
from tailrace.hw.fabric.area import fifo_area, queue
from tailrace.hw.fabric.bursts import BURST_BITS, read_depth
from tailrace.hw.fabric.chunks.dma import copy_layout
from tailrace.hw.fabric.chunks.feeder import ORDERS
from tailrace.hw.fabric.chunks.items import Items
from tailrace.hw.fabric.chunks.plan import SERIAL_BITS, PortPlan
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.fabric.chunks.writer import LABELS, WORDS

# The serials, regions and counts of two rings and the log, with their adders and the registers on their way.
_CONTROL = Area(luts=3000, ffs=2600)
_BURSTS = Area(luts=200, ffs=150)  # what cuts a reader's or a writer's commands into bursts


def feeder_area(plan: PortPlan, payload_bits: int, family: Family) -> Area:
    order = payload_bits + 25
    return queue(plan.queue, plan.word_bits, family) + queue(ORDERS, order, family) + Area(luts=60, ffs=order)


def unpack_area(items: Items, family: Family) -> Area:
    width = items.layout.size
    return multiplexer(items.per_word, width, family) + Area(ffs=(items.per_word + 1) * width)


def outbox_area(plan: PortPlan, family: Family) -> Area:
    label = plan.packet["label"].width
    return (
        queue(2 * plan.chunk, plan.word_bits, family)
        + queue(LABELS, label, family)
        + Area(luts=60, ffs=plan.word_bits)
    )


def port_area(plan: PortPlan, tokens: Items, units: int, family: Family) -> Area:
    """The estimated area of a `ChunkPort`, including the arbiter among its units' packets."""
    bits, side, operand = ceil_log2(plan.slots), plan.side_slots, tokens.layout["operand"].width
    entry = 11 + plan.slot_bits * plan.in_place
    tables = (
        memory(plan.slots, ID_BITS - bits + SERIAL_BITS, family)
        + memory(plan.slots, entry, family)
        + memory(side, entry, family)
    )
    waiting = fifo_area(plan.ahead, operand + bits + 3, family) + fifo_area(side, 2, family)
    packets = multiplexer(units, plan.packet.size, family) + queue(2, plan.packet.size, family)
    packets += queue(WORDS, plan.word_bits, family)
    script = feeder_area(plan, 0, family) + unpack_area(tokens, family)
    return _CONTROL + tables + waiting + packets + script + Area(ffs=plan.word_bits) + _dma_area(plan, family)


def _dma_area(plan: PortPlan, family: Family) -> Area:
    """The estimated area of the DMA engine, including the FIFOs of each bank."""
    if plan.in_place:
        depths, banks = (read_depth(plan.dram), 2 << BURST_BITS), len(plan.store_banks)
        return sum((queue(depth, plan.dram.word_bits, family) + _BURSTS for depth in depths), Area()) * banks
    readers = 1 + plan.stripes * (plan.stripes > 1)
    return (
        sum((fifo_area(depth, copy_layout(plan).size, family) for depth in plan.outstanding), Area())
        + (queue(read_depth(plan.dram), plan.word_bits, family) + _BURSTS) * readers
        + (queue(2 << BURST_BITS, plan.word_bits, family) + _BURSTS) * plan.stripes
        + multiplexer(plan.stripes, plan.word_bits, family)
        + Area(ffs=plan.word_bits)
    )
