"""One sweep of all directions through the devices, tile by tile.

The host carries rays between tiles as they are, and adds up the totals of the passes.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.designs.art.hardware import ArtHardware
from tailrace.designs.art.protocol import HEADINGS, Kind, Route, from_lanes, to_lanes
from tailrace.designs.art.rays import Array, Integers
from tailrace.designs.art.schedule import Schedule, Sweep
from tailrace.designs.art.tiling import MOVES, Pass, Tiling
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Host, Program

Bundles: TypeAlias = dict[tuple[int, ...], Patterns]
"""Words from or for the host, by a block's place and a heading."""

_REPORT = HEADINGS  # in place of a heading


class Visit(NamedTuple):
    """A tile in a pass."""

    tile: Integers
    schedule: Schedule
    work: float  # in directions through the whole mesh


def visits(hardware: ArtHardware, tiling: Tiling, passes: Iterable[Pass]) -> Iterator[Visit]:
    """The visits of each pass to each tile, in the order in which they must run."""
    for alike, tiles in passes:
        traced = Sweep(tiling, alike, hardware.times.spacing)
        yield from (Visit(tile, traced.through(tile), len(alike) / len(tiles)) for tile in tiles)


def sweep(
    host: Host, depth: Array, source: Array, vectors: Array, gain: float, on_progress: Callable[[float], None]
) -> Patterns:
    """Each cell's `TOTAL` of `gain` times J, which may have wrapped. All values must fit the format."""
    hardware = host.hardware
    assert isinstance(hardware, ArtHardware)
    tiling = Tiling(depth.shape, hardware.sizes, hardware.preset.devices)
    padding = [(0, int(size)) for size in tiling.blocks * tiling.extent - depth.shape]
    cells = [np.pad(hardware.format.encode(x), padding) for x in (depth, source)]
    totals, waiting, done = np.zeros_like(cells[0]), Bundles(), 0.0
    on_progress(0)
    for tile, schedule, work in visits(hardware, tiling, tiling.passes(vectors)):
        programs = {
            name: _Job(hardware, tiling, places, schedule).program(cells, len(vectors) / gain, waiting)
            for name, device in host.devices.items()
            if tiling.holds_cells(places := tiling.places(tile, device)).any()
        }
        given = host.run(programs)
        waiting = {key: words for key, words in waiting.items() if (key[:3] // tiling.span != tile).any()}
        for (*place, heading), words in (item for bundles in given.values() for item in bundles.items()):
            if heading == _REPORT:
                layers = words.reshape(
                    -1, tiling.extent[1], tiling.extent[2] // hardware.sizes.lanes, words.shape[1]
                )
                totals[tiling.cells(np.array(place))][: len(layers)] += from_lanes(
                    layers, np.indices(layers.shape[:2]).sum(axis=0)
                )
            else:
                waiting[(*(place + MOVES[heading]).tolist(), heading)] = words
        done += work
        on_progress(done / len(vectors))
    return totals[tuple(map(slice, depth.shape))]


class _Job:
    """One device's part of a visit. `places` has the coordinates of its processing elements' blocks."""

    def __init__(self, hardware: ArtHardware, tiling: Tiling, places: Integers, schedule: Schedule) -> None:
        self._hardware, self._tiling, self._places, self._schedule = hardware, tiling, places, schedule
        order, routes = schedule.order, tiling.routes(places).T
        # [step, element]
        self._is_active = (places.T[order["axis"]] == schedule.block[:, np.newaxis]) & tiling.holds_cells(
            places
        )
        self._sources, self._sinks = (
            np.where(schedule.words(end)[:, np.newaxis] > 0, routes[heading], Route.VOID)
            for end, heading in {"enter": order["enter_heading"] ^ 1, "leave": order["leave_heading"]}.items()
        )
        self._sources[order["reports"] == 1], self._sinks[order["reports"] == 1] = Route.VOID, Route.HOST
        self._sources, self._sinks = self._sources * self._is_active, self._sinks * self._is_active

    def program(self, cells: list[Patterns], divisor: float, waiting: Bundles) -> Program[Bundles]:
        """The host program of the job. It sends the `waiting` rays, and returns those that come back.

        A segment's weight in its cell's total is its share of the layer, over `divisor`.
        """
        hardware, schedule = self._hardware, self._schedule
        steps = np.flatnonzero(self._is_active.any(axis=1))
        commands = hardware.commands.pack(
            Kind.STEP,
            **{name: values[steps] for name, values in schedule.order.items()},
            length=hardware.format.encode(schedule.length[steps]),
            weight=hardware.format.encode(schedule.share[steps] / divisor),
            sources=self._sources[steps],
            sinks=self._sinks[steps],
            words=schedule.words("leave")[steps],
        )
        step, element, heading = self._host_words(self._sources, "enter")
        intensity = np.zeros((len(step), hardware.sizes.lanes), np.uint64)
        for key, which in self._by_bundle(element, heading):
            intensity[which] = waiting[key]
        rays = hardware.commands.pack(Kind.RAYS, element=element, intensity=intensity)
        commands = np.insert(commands, np.searchsorted(steps, step), rays, axis=0)

        step, element, heading = self._host_words(self._sinks, "leave")
        cycles = int((schedule.beats + schedule.order["rest"]).sum())
        work = int(schedule.beats @ self._is_active.sum(axis=1)) * hardware.sizes.lanes
        job = hardware.job(np.vstack([*self._loads(cells), commands]), len(step), work=work, silence=cycles)
        words = hardware.replies_of((yield job))["values"]
        heading[schedule.order["reports"][step] == 1] = _REPORT
        return {key: words[which] for key, which in self._by_bundle(element, heading)}

    def _loads(self, cells: list[Patterns]) -> Iterator[Words]:
        sizes, extent = self._hardware.sizes, self._tiling.extent
        x, y, group = np.indices((*extent[:2], extent[2] // sizes.lanes))
        for element in np.flatnonzero(self._tiling.holds_cells(self._places)):
            own = self._tiling.cells(self._places[element])
            kappa, source = (
                to_lanes(array[own], (x + y)[..., 0], sizes.lanes).reshape(-1, sizes.lanes) for array in cells
            )
            address = sizes.address(x, y, group).ravel()
            yield self._hardware.commands.pack(
                Kind.CELLS, element=element, address=address, kappa=kappa, source=source
            )

    def _host_words(self, routes: Integers, end: str) -> tuple[Integers, Integers, Integers]:
        """The step, the element and the heading of each word that takes the host's way, in order."""
        step, element = np.nonzero(routes == Route.HOST)
        step, element = (x.repeat(self._schedule.words(end)[step]) for x in (step, element))
        return step, element, self._schedule.order[f"{end}_heading"][step]

    def _by_bundle(self, element: Integers, heading: Integers) -> Iterator[tuple[tuple[int, ...], Integers]]:
        """Groups words by element and heading. Yields each group's key and the indices of its words."""
        codes = element * (_REPORT + 1) + heading
        for code in np.unique(codes).tolist():
            own, way = divmod(code, _REPORT + 1)
            yield (*self._places[own].tolist(), way), np.flatnonzero(codes == code)
