"""The estimated area of a device's links, without synthesis."""

from tailrace.cores.graph.storage import Area, memory
from tailrace.cores.parts import Family
from tailrace.hw.fabric.link.plan import WORD_BITS, LinkPlan


def links_area(plan: LinkPlan | None, family: Family) -> Area:
    """Each port's replay buffer, CRCs, multiplexers and registers, and each channel's receive buffer."""
    if plan is None:
        return Area()
    logic = Area(luts=WORD_BITS * 72 / family.lut_inputs, ffs=WORD_BITS * 10)
    ports = (logic + memory(plan.window, WORD_BITS + 1, family)) * len(plan.ports)
    return sum(
        (memory(each.depth, WORD_BITS + 1, family) + Area(ffs=each.width) for each in plan.channels), ports
    )
