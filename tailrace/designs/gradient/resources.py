"""The design's resource model."""

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.storage import Area, memory
from tailrace.designs.gradient.element import READ, queue_depth
from tailrace.designs.gradient.hardware import GradientHardware
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.chunks.area import feeder_area, outbox_area, port_area, unpack_area


def area(hardware: GradientHardware) -> Area:
    """The estimate of what Yosys would count."""
    plan, port, family = hardware.plan, hardware.store_port, hardware.timing.family
    each = (
        datapath_area(plan.kernel.staging)
        + memory(plan.depth, plan.format.width, family) * 3
        + feeder_area(port, hardware.operand_bits, family)
        + unpack_area(plan.nodes, family)
        + Area(luts=plan.triangles.layout.size, ffs=(READ + 1) * plan.triangles.layout.size)
        + queue(2, plan.triangles.layout.size + plan.format.width + hardware.operand_bits, family)
        + queue(queue_depth(plan), plan.results.layout.size + 1, family)
        + outbox_area(port, family)
    )
    return each * hardware.elements + port_area(port, hardware.tokens, hardware.elements, family)
