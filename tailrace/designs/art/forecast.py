"""A prediction of the cycles that a medium takes, from the host's own schedule."""

import itertools
import math

import numpy as np

from tailrace.designs.art.accelerator import visits
from tailrace.designs.art.hardware import ArtHardware
from tailrace.designs.art.protocol import Crossing
from tailrace.designs.art.rays import Array, Integers
from tailrace.designs.art.schedule import Schedule
from tailrace.designs.art.tiling import Pass, Tiling
from tailrace.sim.cable import Cable

# Cycles from a ray's last kernel into the next element's sequencer, and what a link adds beside its cable.
_HANDOVER, _LINK = 6, 40


def forecast(hardware: ArtHardware, shape: tuple[int, ...], vectors: Array, cable: Cable) -> int:
    """The predicted cycles of one sweep. In a tile, loading, tracing and reporting do not overlap."""
    tiling, cycles = Tiling(shape, hardware.sizes, hardware.preset.devices), 0
    # Passes that take the tiles in one order have much the same directions, so the first stands for all.
    for _, group in itertools.groupby(tiling.passes(vectors), lambda each: id(each.tiles)):
        first, *others = group
        directions = sum(len(each.vectors) for each in (first, *others))
        cycles += _pass(hardware, tiling, first, cable) * directions // len(first.vectors)
    return cycles


def _pass(hardware: ArtHardware, tiling: Tiling, given: Pass, cable: Cable) -> int:
    sizes, hop, cycles = hardware.sizes, hardware.times.gather + _HANDOVER, 0
    for tile, schedule, _ in visits(hardware, tiling, [given]):
        blocks = np.minimum(tiling.span, tiling.blocks - tile * tiling.span)
        # Along each axis, the cycles from the first block to each.
        ways = [
            hop * np.arange(count) + (cable.cycles(hardware.mhz) + _LINK) * (np.arange(count) // elements)
            for count, elements in zip(blocks, sizes.elements, strict=True)
        ]
        words = math.prod(np.minimum(blocks, sizes.elements) * tiling.extent) // sizes.lanes
        moving = words * (hardware.gear_in.beats + hardware.gear_out.beats) + 2 * hop
        cycles += int(moving + _tracing(schedule, ways, tile * tiling.span))
    return cycles


def _tracing(schedule: Schedule, ways: list[Integers], corner: Integers) -> int:
    """Follows each *stretch*, which is one direction in one layer of blocks.

    It starts when its blocks are free and its plane has come. No block ends before those that feed it rays.
    """
    order, clocks = schedule.order, np.zeros(list(map(len, ways)), np.int64)
    is_new = (np.diff(schedule.direction, prepend=-1) != 0) | (np.diff(schedule.block, prepend=-1) != 0)
    bounds = np.flatnonzero(np.append(is_new, True))
    planes: dict[int, tuple[int, Integers]] = {}  # the layer that each direction has left, and when
    for start, end in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
        if (direction := int(schedule.direction[start])) < 0:
            break
        axis, beats = int(order["axis"][start]), schedule.beats[start]
        place = int(schedule.block[start] - corner[axis])
        layer = clocks[(slice(None),) * axis + (slice(place, place + 1),)]
        if direction in planes:
            before, left = planes[direction]
            np.maximum(layer, left + abs(ways[axis][place] - ways[axis][before]), out=layer)
        layer += (beats + order["rest"][start:end]).sum()
        for heading in np.unique(
            order["enter_heading"][start:end][order["enter_crossing"][start:end] >= Crossing.ROW]
        ):
            flip = slice(None, None, -1 if heading % 2 else 1)
            line, way = (
                np.moveaxis(layer, heading // 2, -1)[..., flip],
                ways[heading // 2][flip] * (1 - 2 * (heading % 2)),
            )
            line[...] = np.maximum.accumulate(line - way, axis=-1) + way
        planes[direction] = place, layer - beats
    return int(clocks.max())
