"""What a ray tracer takes of its part, predicted without synthesis."""

from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.hw.fabric.area import fifo_area, queue
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.blocks.rays.array import REPORTS_IN_FLIGHT
from tailrace.hw.programs.blocks.rays.beats import task_layout
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import DIRECTION, TOTAL_BITS, VISIT, TracerSizes
from tailrace.hw.programs.blocks.rays.waiting import QUEUED_STEPS, transfer_layout

# The counters and flags of a lane, of an element, and of the sequencer and the phases of a call.
_LANE, _ELEMENT, _CONTROL = Area(luts=30, ffs=40), Area(luts=200, ffs=400), Area(luts=2000, ffs=1500)


def tracer_area(sizes: TracerSizes, kernel: StepKernel, geometry: Pipeline, crossing: int) -> Area:
    """Without its links and its ports to memory."""
    family, width, count = kernel.timing.family, kernel.ray.format.width, len(sizes.places)
    word, task, report = width * sizes.lanes, task_layout(sizes, kernel).size, TOTAL_BITS * sizes.lanes
    lane = kernel.pipeline.area + kernel.memories + memory(2 * sizes.plane_words, width, family) + _LANE
    lane += multiplexer(2, 2 * width, family) + Area(
        luts=TOTAL_BITS, ffs=8 * width + 3 * TOTAL_BITS + 3 * kernel.cell_bits
    )
    outflow, inbox = queue(sizes.queue_depth, word, family), queue(2, word, family)
    element = (
        lane * sizes.lanes
        + fifo_area(QUEUED_STEPS, task, family)
        + delay_line(kernel.latency, task // 2, family)
    )
    element += fifo_area(sizes.queue_depth, word, family) + outflow + inbox * bool(crossing) + _ELEMENT
    element += Area(ffs=crossing * (2 * word + 2 * report + task))
    shared = geometry.area + _CONTROL + Area(ffs=VISIT.size + DIRECTION.size)
    shared += fifo_area(QUEUED_STEPS, transfer_layout(sizes).size, family) * 2 + multiplexer(
        count + 3, word, family
    )
    reports = report * sizes.elements_a_word
    shared += (
        Area(luts=reports, ffs=2 * reports)
        + queue(REPORTS_IN_FLIGHT, reports, family)
        + multiplexer(sizes.words_an_address, reports, family)
    )
    return (
        shared
        + element * count
        + (outflow + inbox + multiplexer(2, word, family)) * len(list(sizes.passages()))
    )
