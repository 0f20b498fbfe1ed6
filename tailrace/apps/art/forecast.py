"""A prediction of the cycles that a medium takes, from the host's own schedule."""

import math

import numpy as np

from tailrace.apps.art.accelerator import Visit, visits
from tailrace.apps.art.rays import Array
from tailrace.apps.art.tiling import Tiling
from tailrace.hw.designs.art.hardware import ArtHardware
from tailrace.sim.cable import Cable

# Cycles from a ray's last kernel into the next element's sequencer, and what a link adds beside its cable.
_HANDOVER, _LINK = 8, 40


def forecast(hardware: ArtHardware, shape: tuple[int, ...], vectors: Array, cable: Cable) -> int:
    """For one frequency."""
    tiling = Tiling(shape, hardware.sizes, hardware.preset.devices)
    hop = hardware.times.gather + _HANDOVER
    crossing = (cable.cycles(hardware.mhz) + _LINK) * (hardware.topology.devices > 1)
    return sum(_visit(hardware, tiling, visit, hop, crossing) for visit in visits(hardware, tiling, vectors))


def _visit(hardware: ArtHardware, tiling: Tiling, visit: Visit, hop: int, crossing: int) -> int:
    """Loading, tracing and reporting follow each other. The first device has the most cells."""
    schedule, elements = visit.schedule, np.array(hardware.sizes.elements)
    blocks = np.minimum(tiling.span, tiling.blocks - visit.tile * tiling.span)
    words = math.prod(np.minimum(blocks, elements) * tiling.extent) // hardware.sizes.lanes

    # A stretch is one direction in one layer of blocks. It waits for the layer, and for its own plane.
    axis, traced = schedule.order["axis"], schedule.direction >= 0
    starts = np.flatnonzero(
        traced & ((np.diff(schedule.direction, prepend=-1) != 0) | (np.diff(schedule.block, prepend=-1) != 0))
    )
    durations = np.add.reduceat((schedule.beats + schedule.order["rest"]) * traced, starts)
    clock = 0
    for major in np.unique(axis[traced]):
        layers: dict[int, int] = {}
        planes: dict[int, int] = {}
        for start, duration in zip(
            starts[axis[starts] == major].tolist(), durations[axis[starts] == major].tolist(), strict=True
        ):
            layer, direction = schedule.block[start], schedule.direction[start]
            layers[layer] = max(layers.get(layer, 0), planes.get(direction, 0)) + duration
            planes[direction] = layers[layer] - schedule.beats[start] + hop + crossing
        # Whenever the directions drift another way, the blocks beside each other swap their lead.
        drifts, beside = min(4, len(planes)), np.delete(blocks, major) - 1
        lag = hop * beside.max() + crossing * (beside // np.delete(elements, major)).max()
        clock += max(layers.values()) + drifts * lag
    return int(words * (hardware.gear_in.beats + hardware.gear_out.beats) + clock + 2 * hop + crossing)
