"""The merger's area, predicted without synthesis."""

import itertools

from amaranth.utils import ceil_log2

from tailrace.cores.graph.distance import crossing_stages
from tailrace.cores.graph.storage import Area, memory, multiplexer
from tailrace.hw.fabric.area import fifo_area, queue
from tailrace.hw.programs.merger import element, trie, writer
from tailrace.hw.programs.merger.plan import COLUMN_BITS, RADIX, MergerPlan

# Logic and registers beside the memories, with LUTs of six inputs.
_LEVEL = Area(luts=170, ffs=190)
_ELEMENT = Area(luts=900, ffs=1100)
_CLUSTER = Area(luts=900, ffs=900)


def area(plan: MergerPlan) -> Area:
    """Without the device's side of its ports."""
    return sum((_relays(plan, stages) for stages in crossings(plan) if stages), sum(_clusters(plan), Area()))


def crossings(plan: MergerPlan) -> list[int]:
    """The registers on the way to each cluster. They fill one die after another."""
    return [crossing_stages(total, plan.timing) for total in itertools.accumulate(_clusters(plan))]


def _clusters(plan: MergerPlan) -> list[Area]:
    return [_cluster(plan, size) + _element(plan) * size for size in plan.clusters]


def _relays(plan: MergerPlan, stages: int) -> Area:
    """Of a `Remote`: three words of entries, one of row pointers, and a position for each of its streams."""
    bits = 3 * plan.entries.size + (plan.word + 11) * plan.position_bits
    return Area(ffs=stages * bits, luts=200) + queue(2 * stages + 2, bits, plan.timing.family)


def _logic(plan: MergerPlan, usual: Area) -> Area:
    return usual + Area(luts=usual.luts / 2) * (plan.timing.family.lut_inputs < 6)


def _element(plan: MergerPlan) -> Area:
    family, width = plan.timing.family, plan.format.width
    total = plan.multiplier.area + plan.adder.area + _logic(plan, _ELEMENT + _LEVEL * plan.levels)
    for level in range(plan.levels):
        total += memory(plan.nodes(level), RADIX, family)
    for level in trie.allocated_levels(plan):
        total += memory(RADIX * plan.nodes(level - 1), max(ceil_log2(plan.nodes(level)), 1), family)
    for depth, bits in (
        (plan.rows, plan.span().size),
        (plan.depth, plan.span(plan.factor).size),
        (plan.depth, element.word_layout(plan).size),
        (plan.depth, plan.position_bits),
        (element.product_depth(plan), width),
        (8, 3 * (COLUMN_BITS + width)),
    ):
        total += queue(depth, bits, family)
    total += memory(RADIX * plan.blocks, width, family) + multiplexer(plan.word, plan.entry.size, family)
    return total + fifo_area(plan.backlog, plan.result.size, family) + Area(ffs=plan.result.size)


def _cluster(plan: MergerPlan, size: int) -> Area:
    family, step = plan.timing.family, plan.step(plan.word, plan.factor).size + size
    total = _logic(plan, _CLUSTER)
    for name, lines in plan.cache_lines.items():
        bits = plan.word * plan.position_bits if name == "pointers_of_b" else plan.entries.size
        total += memory(lines * plan.line // plan.word, bits, family) + Area(ffs=2 * bits + 7 * step)
        total += memory(lines, plan.position_bits - ceil_log2(lines * plan.line), family)
        total += queue(2 * plan.depth, step, family) + queue(2 * plan.depth, plan.position_bits, family)
    total += multiplexer(size, plan.result.size + step + 2 * plan.position_bits, family)
    total += multiplexer(plan.word, plan.entry.size + 2 * plan.position_bits, family)
    total += queue(2 * plan.batch, plan.span().size, family) + fifo_area(plan.rows_in_flight, 4, family) * 2
    total += queue(2, plan.result.size + 5 * step, family) + queue(writer.DEPTH, plan.result.size, family)
    return (
        total
        + multiplexer(plan.word, plan.entries.size, family)
        + Area(luts=plan.entries.size / 2, ffs=3 * plan.entries.size)
    )
