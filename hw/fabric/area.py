"""The estimated area of queues, without synthesis."""

from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, memory
from tailrace.cores.parts import Family
from tailrace.hw.fabric.elastic import SHALLOW
from tailrace.hw.fabric.streams import DeepFifo


def queue(depth: int, width: int, family: Family) -> Area:
    """The area of a `ResultQueue`: its RAM, two pointers, two counters and, if it is deep, a write bypass."""
    is_deep, counters = depth > SHALLOW, 4 * (ceil_log2(depth) + 1)
    logic = Area(luts=2 * counters + is_deep * width, ffs=counters + is_deep * width)
    return memory(depth, width, family, is_clocked=is_deep) + logic


def fifo_area(depth: int, width: int, family: Family) -> Area:
    """The area of the queue that `streams.fifo` builds."""
    if depth <= SHALLOW:
        return queue(depth, width, family)
    bits = ceil_log2(depth)
    return (
        memory(1 << bits, width, family)
        + queue(DeepFifo.LATENCY, width, family)
        + Area(luts=4 * bits, ffs=2 * width + 4 * bits)
    )
