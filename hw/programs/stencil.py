"""`tr.stencil`: one cell's update, as a program that steps a whole grid."""

import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from amaranth.lib import wiring
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.hardware import timing_for
from tailrace.hw.hardware.settings import MOST_DEVICES, read_grid, whole
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.hls.trace import Formats, Function, Ranges, Shapes, Tracing
from tailrace.hw.patterns.stencil import StencilKernel
from tailrace.hw.patterns.summed import example_values
from tailrace.hw.programs.front.hardware.stencils import call_stencil, routine_of
from tailrace.hw.programs.front.patterns import from_elements, in_pieces, to_elements
from tailrace.hw.programs.front.registry import CALLABLES
from tailrace.hw.programs.image import Datum
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import FALSE, Integer
from tailrace.hw.programs.program import Program

EDGES = ("fixed", "periodic")
MOST_STEPS = 1 << 31


def stencil(
    function: Function,
    *,
    lanes: int = 1,
    chain: int = 1,
    edges: str | Sequence[str] = "fixed",
    devices: Sequence[int] | int | None = None,
    width: int | None = None,
    format: Formats = DEFAULT_FORMAT,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
) -> "Stencil":
    """Compile one cell's update into a program that steps a whole 2D grid.

    Each positional argument is a field, indexed by offset as in `u[-1, 0]`; the function returns each one's
    next value. `lanes` cells pass `chain` time steps in every cycle. `edges` is "fixed", which keeps the
    outer ring as deep as the radius, or "periodic", or one for each axis. Several `devices` share the grid's
    rows and exchange halos. Rows of over `width` cells go through in tiles.
    """
    kinds = [edges] * 2 if isinstance(edges, str) or not isinstance(edges, Sequence) else edges
    if len(kinds) != 2 or any(kind not in EDGES for kind in kinds):
        raise InputError(f'edges is "fixed", "periodic", or one of those for each axis; not {edges!r}')
    count = 1 if devices is None else math.prod(read_grid("devices", devices, axes=2, most=MOST_DEVICES))
    tracing = Tracing(function, format, shapes or {}, ranges or {})
    if shaped := [name for name in tracing.positional if name in (shapes or {})]:
        raise InputError(f"the field {shaped[0]} is one number a cell; make a field of each component")
    update = StencilKernel.trace(
        function, tracing, timing_for(part, mhz), (kinds[0] == "periodic", kinds[1] == "periodic")
    )
    return Stencil(
        update, {"lanes": lanes, "chain": chain, **({} if width is None else {"width": width})}, count
    )


class Stencil(Program):
    """What `tr.stencil` gives. It takes an array for each field and `steps=`, and gives the new fields."""

    def __init__(self, update: StencilKernel, sizes: Mapping[str, int], devices: int) -> None:
        self.update = update
        super().__init__(_in_python(update), _FrontEnd(update), update.pipeline.timing, sizes, False, devices)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Its `model`, so that a function which calls it means the same in Python and as a program."""
        return self.model(*args, **kwargs)

    def model(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self.update.circuit.loadable_tables:
            return super().model(*args, **kwargs)
        if self.host:
            raise InputError(f"{self.name} has loadable tables, so its model takes no host functions")
        return _Call(self.update, args, kwargs).modelled()

    def component(self) -> wiring.Component:
        """A new, pure Amaranth component, with the ports of a program's device."""
        return self.top()

    def entries(self, function: Any, table: str | None = None) -> Patterns:
        """What a loadable table holds for that function. One of several needs naming."""
        return self.update.pipeline.entries(function, table)

    def describe(self) -> dict[str, Any]:
        size, edges = self.chain_size, [EDGES[wraps] for wraps in self.update.periodic]
        sizes = {"lanes": size.lanes, "chain": size.chain, "width": size.lanes * size.capacity}
        return super().describe() | sizes | {"radius": self.update.radius, "edges": edges}

    def example(self) -> dict[str, Any]:
        """The arguments of a small call with ragged words and three passes, for commands without --inputs."""
        rng, size, radius = np.random.default_rng(0), self.chain_size, self.update.radius
        shape = (2 * radius + 3) * self.devices, 2 * size.lanes + 2 * radius + 1
        grids = {name: rng.uniform(0.25, 1, shape) for name in self.update.fields}
        return grids | example_values(self.update.pipeline, {}, 0, rng) | {"steps": 2 * size.chain + 1}


class _Call:
    """One call's arguments, checked. The device holds the fields' bit patterns."""

    def __init__(self, update: StencilKernel, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._update, self._fields, self._is_raw = (
            update,
            list(update.named_fields.values()),
            kwargs.pop("raw", False),
        )
        self._steps = whole("steps", kwargs.pop("steps", 1), 0, MOST_STEPS)
        given, self._parameters, self._tables = update.pipeline.bind(
            list(update.fields), args, kwargs, self._is_raw
        )
        self._grids = update.grids(given)

    @cached_property
    def inputs(self) -> list[Datum]:
        """Those of `routine_of`."""
        update, inputs = self._update, list[Datum]()
        if update.pipeline.domain_check:
            self._stepped()
        # Several turns of a ring that is shorter than the stencil all step alike.
        turns = [math.ceil(a / b) for a, b in zip(update.least_shape, self._grids[0].shape, strict=True)]
        for field, grid in zip(self._fields, self._grids, strict=True):
            elements = to_elements(partial(field.encode, raw=self._is_raw), grid, _bytes(field.format.width))
            inputs.append(np.tile(elements, turns) if max(turns) > 1 else elements)
        inputs += [
            self._steps,
            *(int(x) for own in update.kernel.parameters for x in self._parameters[own.name].flat),
        ]
        for name, table in update.circuit.loadable_tables.items():
            entries = np.array(self._tables.get(name, table.entries), object)
            inputs.append(to_elements(np.asarray, entries, _bytes(table.width)))
        return inputs

    def result(self, outputs: Sequence[Any]) -> Any:
        """From the routine's outputs."""
        (rows, columns), fields = self._grids[0].shape, zip(self._fields, outputs, strict=True)
        return self._returned([self._decoded(field, elements[:rows, :columns]) for field, elements in fields])

    def modelled(self) -> Any:
        """The same result from the kernel's model, which unlike a program's can load its tables."""
        fields = zip(self._fields, self._stepped(), strict=True)
        return self._returned([x if self._is_raw else field.format.decode(x) for field, x in fields])

    def _stepped(self) -> list[Patterns]:
        cells = [
            field.encode(grid, self._is_raw) for field, grid in zip(self._fields, self._grids, strict=True)
        ]
        return self._update.stepped(cells, self._steps, self._parameters, self._tables)

    def _decoded(self, field: Variable, elements: NDArray[Any]) -> NDArray[Any]:
        patterns = partial(from_elements, width=field.format.width)
        return (
            patterns(elements)
            if self._is_raw
            else in_pieces(lambda x: field.format.decode(patterns(x)), elements)
        )

    def _returned(self, grids: Sequence[NDArray[Any]]) -> Any:
        return tuple(grids) if self._update.kernel.returns_tuple else grids[0]


def _bytes(width: int) -> int:
    return Array(FALSE, Integer.of(width, signed=False), (), ()).element_bytes


class _FrontEnd:
    """A stencil's `FrontEnd`."""

    def __init__(self, update: StencilKernel) -> None:
        self._update, self.routine = update, routine_of(update)

    def bind(self, /, *args: Any, **kwargs: Any) -> _Call:
        return _Call(self._update, args, kwargs)

    def describe(self) -> dict[str, Any]:
        fields = self._update.named_fields.values()
        grids = [{"name": x.name, "format": str(x.format), "shape": ["rows", "columns"]} for x in fields]
        scalars = [{"name": "steps", "dtype": "int64"}, *self._update.pipeline.describe_parameters()]
        return {"arguments": grids + scalars, "results": grids}


def _in_python(update: StencilKernel) -> Callable[..., Any]:
    """What a call means: the user's function at one cell after another, in binary64."""
    defaults = {each.name: each.default for each in update.kernel.parameters}

    def stepped(*args: Any, steps: int = 1, **kwargs: Any) -> Any:
        given = dict(zip(update.fields, args, strict=False)) | kwargs
        grids: NDArray[np.float64] = np.array(update.grids(given), float)
        parameters = {name: given.get(name, default) for name, default in defaults.items()}
        rows, columns = (
            range(rim, length - rim) for rim, length in zip(update.rims, grids.shape[1:], strict=True)
        )
        for _ in range(steps):
            before = dict(zip(update.fields, grids.copy(), strict=True))
            for row, column in itertools.product(rows, columns):
                grids[:, row, column] = update.at_cell(before, row, column, parameters)
        return tuple(grids) if update.kernel.returns_tuple else grids[0]

    named = inspect.Parameter
    keywords = {"steps": 1} | {name: named.empty if x is None else x for name, x in defaults.items()}
    arguments = [named(name, named.POSITIONAL_OR_KEYWORD) for name in update.fields]
    arguments += (named(name, named.KEYWORD_ONLY, default=default) for name, default in keywords.items())
    vars(stepped).update(__signature__=inspect.Signature(arguments))
    return stepped


CALLABLES[Stencil] = lambda b, called, /, *args, **kwargs: call_stencil(b, called.update, *args, **kwargs)
