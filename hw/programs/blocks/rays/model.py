"""A call of the ray tracer, bit for bit. It takes the planes of all directions with one heading together."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import Fixed
from tailrace.cores.graph.model import Model
from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.packing import unpack
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.blocks.rays.geometry import PARTS, SIDEWAYS
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import (
    DIRECTION,
    HEADINGS,
    ROW_BITS,
    VISIT,
    Route,
    TracerSizes,
    lateral,
)

_CONSTANTS = ("slopes", "spacings", "firsts", "secant")


class TracerModel:
    """Of a device that has no neighbours. Waiting rays lie in an order of its own, which only it reads."""

    def __init__(self, sizes: TracerSizes, kernel: StepKernel, geometry: Pipeline) -> None:
        self._sizes, self._kernel = sizes, kernel
        self._step, self._segment = Model(kernel.pipeline.circuit), Model(geometry.circuit)

    def __call__(
        self,
        cells: NDArray[Any],
        schedule: NDArray[np.uint64],
        waiting: NDArray[Any],
        totals: NDArray[np.uint64],
        visit: int,
        cells_at: int,
        totals_at: int,
        words: int,
        gain: float,
        work: int,
        is_poll: int,
        flag: int,
    ) -> int:
        """Traces a tile, whose `words` of cells and totals begin at those. A poll only returns the flag."""
        if is_poll:
            return flag
        sizes, kernel, table = self._sizes, self._kernel, schedule.view(np.uint8).reshape(-1, ROW_BITS // 8)
        header = {name: x[0].astype(np.int64) for name, x in unpack(VISIT, table[visit : visit + 1]).items()}
        rows = unpack(DIRECTION, table[header["first_row"] :][: header["rows"]])
        order, box = sizes.order(header["extent"]), header["extent"] * sizes.elements
        fields = np.empty((box.prod() + 1, kernel.columns), np.uint64)
        fields[order] = cells.reshape(-1, order.shape[1], kernel.columns)[cells_at:][:words]
        sums, faces = np.zeros(box.prod() + 1, np.uint64), _Faces(waiting, header, sizes.lanes)
        for heading in range(HEADINGS):
            axis = heading // 2
            is_own = (
                (rows["axis"] == axis)
                & (rows["is_back"][:, axis] == heading % 2)
                & (rows["blocks_passed"] == 0)
            )
            if is_own.any():
                directions = {name: x[is_own] for name, x in rows.items()}
                views = (np.moveaxis(x[:-1].reshape(*box, -1), axis, 0) for x in (fields, sums))
                self._trace(axis, directions, header, gain, faces, *views)
        own = totals.reshape(-1)[totals_at * order.shape[1] :][: order.size]
        own[:] = sums[order.ravel()] + (own if header["adds"] else np.uint64(0))
        return 0

    def _trace(
        self,
        axis: int,
        directions: Mapping[str, Patterns],
        header: Mapping[str, Any],
        gain: float,
        faces: "_Faces",
        *layers: Patterns,
    ) -> None:
        """`layers` are the fields and the totals, as [layer, row, column, field]."""
        is_back = directions["is_back"].astype(np.int64) ^ header["is_mirrored"]
        heading, count = 2 * axis + is_back[0, axis], len(is_back)
        fields, totals = (x[::-1] if heading % 2 else x for x in layers)
        numbers = header["entry"][heading] + np.arange(len(fields))
        given = {
            "layer": np.repeat(numbers, PARTS).astype(np.uint16),
            "layers": header["layers"][axis],
            "part": np.tile(np.arange(PARTS), len(fields)),
            "tag": 0,
            "gain": np.float64(gain).view(np.uint64),
        }
        inputs = {name: np.asarray(x, np.uint64).reshape(-1, 1) for name, x in given.items()}
        inputs |= {name: directions[name][np.newaxis] for name in _CONSTANTS}
        lengths, weights, endings, exists, _ = self._segment(inputs, every_step=True).values()

        planes = faces.enter(heading, (count, *fields.shape[1:3]))
        for step in np.flatnonzero(exists.any(axis=1)):
            own, layer = np.flatnonzero(exists[step]), step // PARTS
            planes[own], terms = self._advance(
                planes[own], lengths[step, own], weights[step, own], fields[layer]
            )
            totals[layer, ..., 0] += terms.sum(axis=0)
            for side, back in np.ndindex(2, 2):
                other = lateral(axis)[side]
                moving = own[(endings[step, own] == SIDEWAYS + side) & (is_back[own, other] == back)]
                moved = np.roll(planes[moving], 1 - 2 * back, axis=1 + side)
                edge = moved.swapaxes(1, 1 + side)[:, -back]
                faces.leave(2 * other + back, edge)
                edge[...] = faces.enter(2 * other + back, edge.shape)
                planes[moving] = moved
        faces.leave(heading, planes)

    def _advance(
        self, planes: Patterns, lengths: Patterns, weights: Patterns, cells: Patterns
    ) -> tuple[Patterns, Patterns]:
        """The planes after a step, and their terms with all 64 bits."""
        kernel = self._kernel
        inputs = {field.name: cells[..., k].reshape(1, -1) for k, field in enumerate(kernel.fields)}
        inputs |= {"length": lengths[:, np.newaxis], "weight": weights[:, np.newaxis]}
        inputs[kernel.ray.name] = planes.reshape(len(planes), -1)
        onward, terms = (x.reshape(planes.shape) for x in self._step(inputs, every_step=True).values())
        format = kernel.term.format
        assert isinstance(format, Fixed)
        sign = np.uint64(format.signed << format.width - 1)
        return onward, (terms ^ sign) - sign


class _Faces:
    """The rays that enter a tile and those that leave it, in order for each axis."""

    def __init__(self, waiting: NDArray[Any], header: Mapping[str, Any], lanes: int) -> None:
        self._waiting, self._routes = waiting, header["routes"]
        self._sources, self._sinks = header["sources"] * lanes, header["sinks"] * lanes

    def enter(self, heading: int, shape: tuple[int, ...]) -> Patterns:
        if self._routes[heading ^ 1] != Route.MEMORY:
            return np.zeros(shape, np.uint64)
        return self._next(self._sources, heading, math.prod(shape)).astype(np.uint64).reshape(shape)

    def leave(self, heading: int, rays: Patterns) -> None:
        if self._routes[heading] == Route.MEMORY:
            self._next(self._sinks, heading, rays.size)[:] = rays.ravel()

    def _next(self, positions: NDArray[np.int64], heading: int, count: int) -> NDArray[Any]:
        positions[heading // 2] += count
        return self._waiting[positions[heading // 2] - count : positions[heading // 2]]
