"""The design's resource model: what a device takes of its part, for any sizes."""

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.cores.parts import Family
from tailrace.designs.art.array import QUEUED_STEPS, link_plan, passages
from tailrace.designs.art.kernels import TOTAL, Kernels
from tailrace.designs.art.lane import Times
from tailrace.designs.art.protocol import Sizes, Triple
from tailrace.designs.art.sequencer import task_layout
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.link.area import links_area


class ResourceModel:
    """Estimates what Yosys would count. Counters and flags are left out."""

    def __init__(self, kernels: Kernels, family: Family, devices: Triple) -> None:
        self._family, self._devices, self._width = family, devices, kernels.format.width
        self._times = Times.of(kernels)
        self._kernels = sum((datapath_area(pipeline.staging) for pipeline in kernels.pipelines), Area())

    def __call__(self, sizes: Sizes) -> Area:
        family, width, times = self._family, self._width, self._times
        cells, word, report = sizes.block * sizes.plane_words, width * sizes.lanes, TOTAL.width * sizes.lanes
        memories = (
            memory(cells, 2 * width, family)
            + memory(cells, TOTAL.width, family)
            + memory(2 * sizes.plane_words, width, family)
        )
        lines = delay_line(times.transport - times.optics, width, family) + delay_line(
            times.transport, width, family
        )
        lane = self._kernels + memories + lines + Area(luts=4 * width, ffs=12 * width + 2 * TOTAL.width)
        passage = queue(sizes.queue_depth, word, family) + queue(2, word, family)
        task = task_layout(sizes, width).size
        for_host = passage + queue(sizes.queue_depth, report, family) + multiplexer(2, report, family)
        element = (
            lane * sizes.lanes
            + for_host
            + queue(QUEUED_STEPS, task, family)
            + Area(luts=2 * task, ffs=6 * task)
        )
        return (
            element * sizes.count
            + passage * len(list(passages(sizes, self._devices)))
            + links_area(link_plan(sizes, self._devices, width), family)
        )
