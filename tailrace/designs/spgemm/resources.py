"""The design's resource model."""

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.storage import Area, memory, multiplexer
from tailrace.designs.spgemm import element
from tailrace.designs.spgemm.hardware import SpgemmHardware
from tailrace.designs.spgemm.merger import entry_layout
from tailrace.designs.spgemm.protocol import BLOCK
from tailrace.hw.fabric.area import fifo_area, queue
from tailrace.hw.fabric.chunks.area import feeder_area, outbox_area, port_area, unpack_area
from tailrace.hw.fabric.chunks.plan import SERIAL_BITS
from tailrace.hw.fabric.chunks.port import handle_layout

# An element's comparisons, masks and counters, and the registers of its stages.
_CONTROL = Area(luts=600, ffs=900)


def area(hardware: SpgemmHardware) -> Area:
    """The estimate of what Yosys would count."""
    plan, port, family = hardware.plan, hardware.store_port, hardware.timing.family
    handle, result = handle_layout(port, plan.operand_bits).size, plan.entries.layout.size + 1
    each = (
        datapath_area(plan.product.staging)
        + datapath_area(plan.accumulate.staging)
        + memory(plan.segments * BLOCK, plan.format.width, family)
        + fifo_area(plan.segments, plan.block.size, family)
        + fifo_area(plan.segments, plan.block["segment"].width, family)
        + fifo_area(element.HANDLES, handle, family)
        + queue(element.beat_depth(plan), port.beat(plan.task).size, family)
        + queue(element.RESULTS, result, family)
        + queue(2, entry_layout(plan).size, family)
        + unpack_area(plan.entries, family)
        + multiplexer(2, handle + result, family)
        + _CONTROL
    )
    cluster = (
        feeder_area(port, plan.task.size + 20, family) + outbox_area(port, family) + Area(ffs=port.word_bits)
    )
    cluster += queue(2, handle + result, family)
    if plan.cache:
        cluster += memory(plan.cache * port.chunk, port.word_bits, family) + memory(
            plan.cache, SERIAL_BITS, family
        )
        cluster += Area(luts=port.word_bits, ffs=4 * port.word_bits)
    clusters = len(hardware.clusters)
    return each * hardware.elements + cluster * clusters + port_area(port, hardware.tokens, clusters, family)
