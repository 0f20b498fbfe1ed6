"""The bit-exact model of a device. It takes each step whole, in the order of the commands."""

from collections import defaultdict, deque
from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.designs.art.array import passages
from tailrace.designs.art.kernels import Kernels
from tailrace.designs.art.protocol import Crossing, Kind, Route, Sizes, Triple, from_lanes, to_lanes
from tailrace.hw.fabric.link.messages import Receive, Send
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware.commands import Commands

Step = Mapping[str, Any]


class Device:
    """The model of one device. A plane of rays is an array [row, column], except on its way to the host."""

    def __init__(self, kernels: Kernels, sizes: Sizes, devices: Triple, commands: Commands) -> None:
        self._kernels, self._sizes, self._commands = kernels, sizes, commands
        self._leaving = {(each.sender, each.heading): each for each in passages(sizes, devices)}
        self._entering = {(each.receiver, each.heading): each for each in self._leaving.values()}
        self._cells = np.zeros((3, sizes.count, *[sizes.block] * 3), np.uint64)  # kappa, source and total
        self._planes: dict[int, Patterns] = {}
        self._queues: dict[tuple[int, int], deque[Patterns]] = defaultdict(deque)
        self._from_host: dict[int, Patterns] = {}

    def run(self, words: Words) -> Generator[Send | Receive, Any, Patterns]:
        """A job's replies, as [word, lane]."""
        self._load(self._commands.unpack(Kind.CELLS, words))
        rays = self._commands.unpack(Kind.RAYS, words)
        self._from_host = {k: rays["intensity"][rays["element"] == k] for k in range(self._sizes.count)}
        steps, replies = self._commands.unpack(Kind.STEP, words), []
        for values in zip(*(column.tolist() for column in steps.values()), strict=True):
            step = dict(zip(steps, values, strict=True))
            active = [k for k, source in enumerate(step["sources"]) if source != Route.IDLE]
            planes = []
            for element in active:
                planes.append((yield from self._enter(element, step)))
            onward, totals = self._advance(active, step, np.array(planes))
            for element, plane, total in zip(active, onward, totals, strict=True):
                self._planes[element] = plane
                if step["reports"]:
                    replies.append(to_lanes(total, step["layer"] + np.arange(len(total)), self._sizes.lanes))
                elif step["sinks"][element] != Route.VOID:
                    replies += yield from self._leave(element, step, plane)
        return np.vstack([reply.reshape(-1, self._sizes.lanes) for reply in replies])

    def _load(self, cells: Mapping[str, Patterns]) -> None:
        sizes = self._sizes
        x, y, group = (
            index[:, np.newaxis]
            for index in np.unravel_index(
                cells["address"].astype(np.int64), (sizes.block, sizes.block, sizes.groups)
            )
        )
        z = group * sizes.lanes + (np.arange(sizes.lanes) - x - y) % sizes.lanes
        self._cells[:, cells["element"][:, np.newaxis], x, y, z] = (
            cells["kappa"],
            cells["source"],
            0 * cells["source"],
        )

    def _shape(self, step: Step) -> tuple[int, int]:
        return step["last_row"] + 1, (step["last_group"] + 1) * self._sizes.lanes

    def _enter(self, element: int, step: Step) -> Generator[Receive, Any, Patterns]:
        """The element's plane at the start of the step."""
        crossing, heading, source = step["enter_crossing"], step["enter_heading"], step["sources"][element]
        if crossing == Crossing.LAYER:
            return self._planes[element]
        plane, edge = np.zeros(self._shape(step), np.uint64), -(heading % 2)
        if crossing != Crossing.FACE:
            plane = np.roll(self._planes[element], 1 + 2 * edge, axis=crossing - Crossing.ROW)
        new = _edge(plane, crossing, edge)
        if source == Route.VOID:
            new[...] = 0
        elif source == Route.HOST:
            words, self._from_host[element] = np.split(
                self._from_host[element], [new.size // self._sizes.lanes]
            )
            new[...] = from_lanes(
                words.reshape(*new.shape[:-1], -1, self._sizes.lanes), _offset(new, step["layer"], edge)
            )
        elif channel := self._entering[element, heading].channel:
            new[...] = yield Receive(channel)
        else:
            new[...] = self._queues[element, heading].popleft()
        return plane

    def _advance(self, active: list[int], step: Step, planes: Patterns) -> tuple[Patterns, Patterns]:
        """The active elements' planes and totals after the step."""
        rows, columns = self._shape(step)
        layers = np.moveaxis(self._cells, 2 + step["axis"], 2)[:, :, step["layer"], :rows, :columns]
        kappa, source, total = layers[:, active].reshape(3, 1, -1)
        inputs = {"kappa": kappa, "source": source, "total": total, "intensity": planes.reshape(1, -1)}
        results = self._kernels.model(
            inputs | {name: np.array([[step[name]]], np.uint64) for name in ("length", "weight")}
        )
        layers[2, active] = totals = results["result_1"].reshape(planes.shape)
        return results["result_0"].reshape(planes.shape), totals

    def _leave(self, element: int, step: Step, plane: Patterns) -> Generator[Send, Any, list[Patterns]]:
        """Sends on the rays that leave the element, and returns those that are for the host."""
        crossing, heading = step["leave_crossing"], step["leave_heading"]
        is_back, passage = heading % 2, self._leaving.get((element, heading))
        gone = _edge(plane, crossing, is_back - 1)
        if step["sinks"][element] == Route.HOST:
            layer = step["layer"] + (1 - 2 * is_back) * (crossing == Crossing.FACE)
            return [to_lanes(gone, _offset(gone, layer, -is_back), self._sizes.lanes)]
        assert passage is not None
        if passage.channel:
            yield Send(passage.channel, gone)
        else:
            self._queues[passage.receiver, heading].append(gone)
        return []


def _edge(plane: Patterns, crossing: int, index: int) -> Patterns:
    """A view of the rays that change elements."""
    return (
        plane if crossing == Crossing.FACE else plane[index] if crossing == Crossing.ROW else plane[:, index]
    )


def _offset(rays: Patterns, layer: int, edge: int) -> Any:
    """For `to_lanes`, of rays that arrive in a whole layer, or at its first or its last row or column."""
    return layer + (np.arange(len(rays)) if rays.ndim == 2 else edge)
