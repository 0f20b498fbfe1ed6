"""Every cell of a grid from its neighbours, step after step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from amaranth.lib import wiring
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw import hardware
from tailrace.hw.fabric.dram import BankUse
from tailrace.hw.fabric.gearbox import Gearbox
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Host, Job, Program, timing_for
from tailrace.hw.hardware.settings import MOST_DEVICES, read_grid
from tailrace.hw.hls.domains import DomainCheck
from tailrace.hw.hls.trace import Formats, Function, Ranges, Shapes, Tracing
from tailrace.hw.patterns.stencil.core import Core
from tailrace.hw.patterns.stencil.emulator import Emulator
from tailrace.hw.patterns.stencil.engine import AXES, Engine, Sizes
from tailrace.hw.patterns.stencil.kernel import StencilKernel
from tailrace.hw.patterns.stencil.tiling import GridTile, Tiling, pieces, strips, yields
from tailrace.hw.patterns.summed import example_values

Grids: TypeAlias = dict[str, NDArray[Any]]

EDGES = ("fixed", "periodic")


def stencil(
    function: Function,
    *,
    lanes: int = 1,
    chain: int = 1,
    edges: str | Sequence[str] = "fixed",
    devices: Sequence[int] | None = None,
    width: int | None = None,
    format: Formats = DEFAULT_FORMAT,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
) -> "Stencil":
    """Compile one cell's update into an engine that steps a whole 2D grid.

    Each positional argument is a field, indexed by offset as in `u[-1, 0]`; the function returns each one's
    next value. `lanes` cells pass `chain` time steps in every cycle. `edges` is "fixed", which keeps the
    outer ring as deep as the radius, or "periodic", or one for each axis. With `devices`, as (rows, columns),
    that many FPGAs share the grid and exchange halos. Rows of over `width` cells go through in strips.
    """
    timing, sizes = timing_for(part, mhz), Sizes(lanes=lanes, chain=chain, width=width)
    kinds = [edges] * 2 if isinstance(edges, str) or not isinstance(edges, Sequence) else edges
    if len(kinds) != 2 or any(kind not in EDGES for kind in kinds):
        raise InputError(f'edges is "fixed", "periodic", or one of those for each axis; not {edges!r}')
    tracing = Tracing(function, format, shapes or {}, ranges or {})
    if shaped := [name for name in tracing.positional if name in (shapes or {})]:
        raise InputError(f"the field {shaped[0]} is one number a cell; make a field of each component")
    periodic = (kinds[0] == "periodic", kinds[1] == "periodic")
    engine = Stencil(StencilKernel.trace(tracing), timing, sizes, periodic=periodic, devices=devices)
    engine.reference = partial(engine.update.call, function)
    return engine


def device_grid(devices: Any) -> tuple[int, int]:
    """Rows and columns of devices, checked."""
    rows, columns = read_grid("devices", devices, axes=2, most=MOST_DEVICES)
    return rows, columns


class Stencil(Engine):
    """A stencil engine. It takes an array for each field and `steps=`, and gives the updated fields."""

    def __init__(
        self,
        update: StencilKernel,
        timing: Timing,
        sizes: Sizes,
        *,
        periodic: tuple[bool, bool] = (False, False),
        devices: Sequence[int] | None = None,
    ) -> None:
        if "steps" in (*update.fields, *(parameter.name for parameter in update.kernel.parameters)):
            raise InputError("a field or parameter cannot be called 'steps', which is taken; rename it")
        self.devices = (1, 1) if devices is None else device_grid(devices)
        super().__init__(update, timing, sizes, periodic=periodic, linked=devices is not None)
        if self.links:
            self.topology = Topology.grid(self.devices, ports=AXES, periodic=periodic)

    def __repr__(self) -> str:
        sizes = f"{self.lanes} lanes, chain of {self.chain}"
        return f"<Stencil {self.name}: {sizes}, on {self.part} at {self.mhz:g} MHz>"

    def core(self) -> wiring.Component:
        return Gearbox(Core(self))

    def emulator(self) -> hardware.Emulator:
        return Emulator(self).respond

    def tiling(self, shape: Sequence[int], steps: int) -> Tiling:
        """How a grid of that shape is divided among the devices. Too small or large a grid is refused."""
        if len(shape) != 2:
            raise InputError(f"{self.name} takes a grid of two dimensions, not one of shape {tuple(shape)}")
        return Tiling(self, (shape[0], shape[1]), self.devices, steps)

    def compute(self, host: Host, /, *args: Any, steps: int = 1, raw: bool = False, **kwargs: Any) -> Any:
        given, parameters, tables = self.bind(list(self.update.fields), args, kwargs, raw)
        grids = {
            name: replace(field, name=name).as_array(given[name])
            for name, field in self.update.fields.items()
        }
        try:
            shape = np.broadcast_shapes(*(grid.shape for grid in grids.values()))
        except ValueError:
            shapes = ", ".join(f"{name} is {grid.shape}" for name, grid in grids.items())
            raise InputError(f"the fields differ in shape: {shapes}") from None
        tiles = self.tiling(shape, steps).tiles
        grids = {name: np.broadcast_to(grid, shape) for name, grid in grids.items()}
        if self.domain_check:
            self._check_domains(grids, steps, parameters, tables, raw)
        devices = dict(zip(np.ndindex(self.devices), host.devices, strict=True))
        job = partial(self._job, grids=grids, parameters=parameters, tables=tables, raw=raw)
        replies = host.run({devices[tile.place]: self._program(tile, job) for tile in tiles})
        results: Grids = {}
        for tile in tiles:
            words = replies.pop(devices[tile.place])
            for piece in pieces(tile.rows.length, yields(tile.header), self.lanes):
                for name, patterns in self.to_cells(words[piece.words]).items():
                    values = patterns if raw else self.update.fields[name].format.decode(patterns)
                    if name not in results:
                        results[name] = np.empty(shape, values.dtype)
                    tile.put(results[name], piece, values)
        return tuple(results.values()) if self.kernel.returns_tuple else results.popitem()[1]

    def example(self, rng: np.random.Generator) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments of `model` for a small grid with ragged words, and three passes."""
        rows, words = 2 * self.radius + 3, self.reach + 2
        shape = (rows * self.devices[0], words * self.lanes * self.devices[1] + 2 * self.radius - 1)
        grids = {name: rng.uniform(0.25, 1, shape) for name in self.update.fields}
        return (), example_values(self, {}, 0, rng) | grids | {"steps": 2 * self.chain + 1}

    @cached_property
    def domain_check(self) -> DomainCheck:
        return DomainCheck(self.kernel, [field.format for field in self.update.fields.values()])

    def _check_domains(
        self,
        grids: Grids,
        steps: int,
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
        raw: bool,
    ) -> None:
        """Steps the whole grid in the model. A device's frame would not do: its rim holds junk."""
        cells = {name: np.array(field.encode(grids[name], raw)) for name, field in self.update.fields.items()}
        free = tuple(slice(None) if wraps else slice(self.radius, -self.radius) for wraps in self.periodic)
        for _ in range(steps):
            taps = {
                variable.name: np.roll(cells[field], (-row, -column), (0, 1))[free].reshape(1, -1)
                for (field, row, column), variable in self.update.taps.items()
            }
            self.domain_check(taps, parameters, tables)
            results = self.evaluate(taps | {"held": np.zeros((1, 1), np.uint64)}, parameters, tables)
            for name, grid in cells.items():
                grid[free] = results[name].reshape(grid[free].shape)

    def _program(self, tile: GridTile, job: Callable[[GridTile], Job]) -> Program[Words]:
        """One device's host program. It returns the tile's words, strip by strip."""
        beats = yield job(tile)
        return self.gear.to_words(beats, np.zeros(len(beats), np.bool_))[0]

    def _job(
        self,
        tile: GridTile,
        grids: Grids,
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
        raw: bool,
    ) -> Job:
        header = tile.header
        fields = {name: replace(field, name=name) for name, field in self.update.fields.items()}
        words = np.empty((self.header_words + header.loaded, self.gear.word_bytes), np.uint8)
        words[: self.header_words] = self.encode_header(header)
        for piece in pieces(tile.rows.framed, strips(header), self.lanes):
            cells = {name: fields[name].encode(tile.frame(grid, piece), raw) for name, grid in grids.items()}
            words[self.header_words :][piece.words] = self.to_words(cells)
        ends = np.zeros(len(words), np.bool_)
        ends[-1] = True
        beats, last = self.gear.to_beats(words, ends)
        return Job(
            words=beats,
            last=last,
            replies=header.replies * self.gear.beats,
            parameters=parameters,
            tables=tables,
            work=header.passes * header.fed * self.lanes * self.chain,
            silence=header.lag + self.flight,
            banks=BankUse([tile.tiling.bank_words * self.memory.word_bytes] * self.memory.banks),
        )
