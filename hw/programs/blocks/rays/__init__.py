# amaranth: UnusedElaboratable=no
"""`tr.rays`: a block that takes parallel rays through a 3D mesh, with the user's kernel for each step.

The array of elements is that of Kobayashi et al., "GPU–FPGA-accelerated Radiative Transfer Simulation with
Inter-FPGA Communication".
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.graph.distance import crossing_stages
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.hardware.settings import MOST_DEVICES, power_of_two, read_grid, whole
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.blocks import block as make_block
from tailrace.hw.programs.blocks.rays import geometry
from tailrace.hw.programs.blocks.rays.area import tracer_area
from tailrace.hw.programs.blocks.rays.array import RayArray
from tailrace.hw.programs.blocks.rays.element import ending
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import PORTS, TOTAL_BITS, TracerSizes
from tailrace.hw.programs.blocks.rays.model import TracerModel
from tailrace.hw.programs.blocks.rays.sequencer import TAG
from tailrace.hw.programs.blocks.rays.tiling import CABLE_CYCLES, LINK_CYCLES, Schedule, Tiling

MOST_ELEMENTS = 64
LARGEST_BLOCK = 64
_CALL_CYCLES = 250  # for a call's reads that wait for memory, and for its phases to fall quiet


def rays(
    step: Pipeline,
    *,
    elements: int | str | Sequence[int] = 1,
    block: int = 16,
    lanes: int = 1,
    copies: int = 1,
    devices: int | str | Sequence[int] = 1,
) -> "RayTracer":
    """Hardware for a program that adds up, in each cell of a mesh, what parallel rays leave there.

    `step(ray, length, weight, *fields)` is a compiled kernel, which takes a ray through one segment in a cell
    with those fields. It gives the ray after that, and a term in fixed point for the cell's total. A ray
    starts as zero, and a cell whose fields are zero must keep it so.

    Each of a grid of `devices` has `copies` of an array of `elements`, each of which holds a cube of `block`
    cells a side and takes `lanes` steps a cycle. None of these changes a bit of a total.
    """
    return RayTracer(
        step, read_sizes(elements=elements, block=block, lanes=lanes, copies=copies, devices=devices)
    )


def read_sizes(*, elements: Any, block: Any, lanes: Any, copies: Any, devices: Any) -> TracerSizes:
    """A user's sizes, checked."""
    side = power_of_two("block", block, 2, LARGEST_BLOCK)
    a, b, c = read_grid("elements", elements, axes=3, most=MOST_ELEMENTS)
    x, y, z = read_grid("devices", devices, axes=3, most=MOST_DEVICES)
    return TracerSizes(
        elements=(a, b, c),
        block=side,
        lanes=power_of_two("lanes", lanes, 1, side),
        copies=whole("copies", copies, 1, MOST_ELEMENTS // (a * b * c)),
        devices=(x, y, z),
    )


class RayTracer:
    """What `tr.rays` gives. The host calls `tiling`, and a program `sweep` and `anywhere`.

    `topology` has the devices and their cables, for `with_host`. `area` is predicted, without the links.
    """

    def __init__(self, step: Pipeline, sizes: TracerSizes) -> None:
        self.sizes, self._kernel = sizes, StepKernel(step, sizes)
        kernel, timing = self._kernel, self._kernel.timing
        length, weight = (x.nodes.item().format for x in (kernel.length, kernel.weight))
        segment = geometry.pipeline(length, weight, TAG.size, timing)
        crossing = crossing_stages(tracer_area(sizes, kernel, segment, 0), timing)
        self.area, self.links = (
            tracer_area(sizes, kernel, segment, crossing),
            sizes.links(kernel.ray.format.width),
        )
        self.topology = Topology.grid(sizes.devices, ports=PORTS)
        self._latency = 2 * (ending(kernel) + sizes.copies * (1 + crossing)) + _CALL_CYCLES
        self._trace = make_block(
            RayArray(sizes, kernel, segment, crossing),
            model=TracerModel(sizes, kernel, segment),
            area={name: count for name, count in self.area.counts().items() if name != "ffs"},
            cycles=self._cycles,
            links=self.links,
        )
        self._entries, self._ray_type = sizes.elements_a_word * sizes.lanes, kernel.ray_type
        self._most_gain = min(kernel.weight.range[1], geometry.MOST_GAIN)

    def tiling(self, shape: Sequence[int], devices: int = 1) -> Tiling:
        """How a mesh of that shape lies on one device, or on all."""
        if len(shape) != 3 or not all(1 <= side <= geometry.LONGEST_SIDE for side in shape):
            raise InputError(
                f"a mesh has three sides of 1 to {geometry.LONGEST_SIDE:,} cells, not {tuple(shape)}"
            )
        if devices not in (1, math.prod(self.sizes.devices)):
            raise InputError(
                f"these rays are traced on {math.prod(self.sizes.devices)} devices or one, not {devices}"
            )
        return Tiling(shape, self.sizes, self._kernel, self.sizes.devices if devices > 1 else (1, 1, 1))

    def sweep(
        self,
        cells: NDArray[Any],
        schedule: Schedule,
        totals: NDArray[np.uint64],
        gain: float = 1.0,
        cells_at: int = 0,
        totals_at: int = 0,
    ) -> None:
        """Traces all directions through the cells, and leaves the sum of each one's terms in `totals`.

        A segment's weight is `gain` times the share of its cell's layer that it covers. The arrays may hold
        several meshes of `schedule.size` cells each, and those that begin at these cells are taken.
        """
        if not 0 <= gain <= self._most_gain:
            raise ValueError("the gain is outside the range of the kernel's weight")
        if len(cells) < (cells_at + schedule.size) * self._kernel.columns:
            raise IndexError("the cells end before the schedule's mesh does")
        rows, words, work = schedule.rows, schedule.words, schedule.work
        waiting = np.empty(schedule.waiting, self._ray_type)
        for visit, tile in enumerate(schedule.visits):
            first_cell, first_total = cells_at // self._entries + tile, totals_at // self._entries + tile
            self._trace(cells, rows, waiting, totals, visit, first_cell, first_total, words, gain, work, 0, 0)

    def anywhere(self, flag: Any, schedule: Schedule) -> Any:
        """Whether the flag is set on any device. All must ask."""
        if self.links is None:
            return flag
        cells, waiting, totals = np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0, np.uint64)
        return self._trace(cells, schedule.rows, waiting, totals, 0, 0, 0, 0, 1.0, 0, 1, int(flag)) == 1

    def _cycles(self, *given: Any, line_bytes: int) -> float:
        """Of a call with those arguments. Loading, tracing and storing do not overlap."""
        *_, words, _, work, is_poll, _ = given
        if is_poll:
            return 2 * (LINK_CYCLES + CABLE_CYCLES) * (sum(self.sizes.devices) - 3)
        lines = (max(self._entries * x / 8 / line_bytes, 1) for x in (self._kernel.cell_bits, TOTAL_BITS))
        return float(self._latency + work + words * sum(lines))
