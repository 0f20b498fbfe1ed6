"""One cell's update, traced on fields that are indexed by offset."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Boolean
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.cores.operators.convert import cast
from tailrace.hw.hls.domains import DomainCheck
from tailrace.hw.hls.kernel import Kernel, Variable
from tailrace.hw.hls.lower import lower, to_pattern
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.trace import Function, Tracing
from tailrace.hw.hls.tracer import wrap

LARGEST_RADIUS = 64


class Tap(NamedTuple):
    """A field of the cell at an offset of `row` down and `column` right of the cell being updated."""

    field: str
    row: int
    column: int

    @property
    def prefix(self) -> str:
        """The prefix of the tap's argument name, before the field's name."""
        return f"at_{self.row}_{self.column}_".replace("-", "m")


class Field:
    """A field as the function sees it: `u[0, 0]` is the cell itself, and `u[-1:2, -1:2]` a block."""

    def __init__(self, name: str, read: Callable[[Tap], Any]) -> None:
        self._name, self._read = name, read

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple) or len(key) != 2:
            raise InputError(f"index {self._name} with two offsets, as in {self._name}[-1, 0]")
        rows, columns = map(self._offsets, key)
        block = np.empty(rows.shape + columns.shape, dtype=object)
        for above, row in np.ndenumerate(rows):
            for beside, column in np.ndenumerate(columns):
                block[above + beside] = self._read(Tap(self._name, int(row), int(column)))
        return np.array(block.tolist())[()] if isinstance(block.flat[0], np.number) else wrap(block)

    def _offsets(self, index: Any) -> Any:
        try:
            is_slice = isinstance(index, slice)
            offsets = range(index.start, index.stop, index.step or 1) if is_slice else [operator.index(index)]
        except (TypeError, InputError):
            raise InputError(
                f"an offset into {self._name} is a constant integer, or a slice with both ends such as -1:2"
            ) from None
        if not offsets or max(abs(offsets[0]), abs(offsets[-1])) > LARGEST_RADIUS:
            raise InputError(
                f"offsets into {self._name} lie from -{LARGEST_RADIUS} to {LARGEST_RADIUS}: {index}"
            )
        return np.array(offsets if is_slice else offsets[0])

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise InputError(f"{self._name} is a whole field; write {self._name}[0, 0] for the cell itself")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __array__
    __neg__ = __pow__ = __abs__ = __iter__ = __lt__ = __le__ = __gt__ = __ge__ = __array__


class _Taps:
    """Makes an argument of each tap when the function first reads it."""

    def __init__(self, tracing: Tracing) -> None:
        self._tracing = tracing
        self.arguments: list[Variable] = []
        self.variables: dict[Tap, Variable] = {}

    def value(self, tap: Tap) -> Any:
        if tap not in self.variables:
            self.variables[tap] = self._tracing.variable(tap.field, tap.prefix, is_fed_back=True)
            self.arguments.append(self.variables[tap])
        return self._tracing.value(self.variables[tap])


@dataclass(frozen=True)
class StencilKernel:
    """A kernel whose arguments are taps, and whose results are the fields' next values.

    `pipeline` is that kernel by itself. Along an axis that is `periodic` the grid is a ring.
    """

    function: Function
    pipeline: Pipeline
    fields: Mapping[str, Variable]  # each one's tap at the cell itself
    taps: Mapping[Tap, Variable]  # those that matter
    periodic: tuple[bool, bool]

    @classmethod
    def trace(
        cls, function: Function, tracing: Tracing, timing: Timing, periodic: tuple[bool, bool]
    ) -> "StencilKernel":
        """Call the function with a field for each positional argument."""
        names, taps = tracing.positional, _Taps(tracing)
        if not names:
            raise InputError(f"{tracing.name} has no positional argument, so it has no field to update")
        tracing.check_names(names)
        for name in names:
            taps.value(Tap(name, 0, 0))
        kernel = tracing.run(taps.arguments, [Field(name, taps.value) for name in names])
        if len(kernel.results) != len(names) or any(r.shape or r.format == Boolean() for r in kernel.results):
            raise InputError(
                f"{kernel.name} must return one number for each of its fields: {', '.join(names)}"
            )
        used = {tap: v for tap, v in taps.variables.items() if tap[1:] == (0, 0) or kernel.uses(v)}
        if len(used) == len(names):
            raise InputError(f"{kernel.name} reads no neighbour, so it is no stencil; use tr.compile")
        if "steps" in (*names, *(parameter.name for parameter in kernel.parameters)):
            raise InputError("a field or parameter cannot be called 'steps', which is taken; rename it")
        fields, pipeline = {name: used[Tap(name, 0, 0)] for name in names}, Pipeline(kernel, timing)
        update = cls(function, pipeline, fields, used, periodic)
        pipeline.domain_check = DomainCheck(kernel, [field.format for field in fields.values()])
        pipeline.reference = update._on_taps
        return update

    @property
    def kernel(self) -> Kernel:
        """The pipeline's."""
        return self.pipeline.kernel

    @cached_property
    def named_fields(self) -> dict[str, Variable]:
        """The fields under their own names, as messages should call them."""
        return {name: replace(field, name=name) for name, field in self.fields.items()}

    @cached_property
    def radius(self) -> int:
        """The farthest offset along either axis."""
        return max(abs(offset) for tap in self.taps for offset in (tap.row, tap.column))

    @property
    def rims(self) -> list[int]:
        """Along each axis, the cells at either end that stay as they are."""
        return [0 if wraps else self.radius for wraps in self.periodic]

    @property
    def least_shape(self) -> list[int]:
        """Of a grid in which a cell has all its neighbours, and none of them twice."""
        return [2 * self.radius + 1] * 2

    def grids(self, given: Mapping[str, Any]) -> list[NDArray[Any]]:
        """A user's fields, broadcast to one shape, which must have a cell to update."""
        grids = {name: field.as_array(given[name]) for name, field in self.named_fields.items()}
        try:
            shape = np.broadcast_shapes(*(grid.shape for grid in grids.values()))
        except ValueError:
            shapes = ", ".join(f"{name} is {grid.shape}" for name, grid in grids.items())
            raise InputError(f"the fields differ in shape: {shapes}") from None
        if len(shape) != 2:
            raise InputError(f"{self.kernel.name} takes a grid of two dimensions, not one of shape {shape}")
        for length, rim, name in zip(shape, self.rims, ("rows", "columns"), strict=True):
            if length <= 2 * rim:
                raise InputError(
                    f"a grid of {length} {name} has no cell to update; give {2 * rim + 1} or more"
                )
        return [np.broadcast_to(grid, shape) for grid in grids.values()]

    def at_cell(
        self, grids: Mapping[str, NDArray[Any]], row: int, column: int, parameters: Mapping[str, Any]
    ) -> Any:
        """The user's function on plain numbers."""

        def read(tap: Tap) -> Any:
            grid = grids[tap.field]
            return grid[(row + tap.row) % grid.shape[0], (column + tap.column) % grid.shape[1]]

        return self.function(*(Field(name, read) for name in self.fields), **parameters)

    def stepped(
        self,
        grids: Sequence[Patterns],
        steps: int,
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
    ) -> list[Patterns]:
        """The fields' patterns after those steps. It raises where a table is called outside its domain."""
        cells = {name: np.array(grid) for name, grid in zip(self.fields, grids, strict=True)}
        inner = tuple(slice(rim, -rim or None) for rim in self.rims)
        held = {name: patterns[np.newaxis, np.newaxis] for name, patterns in parameters.items()}
        taps = {argument.name: np.zeros((1, 1), np.uint64) for argument in self.kernel.arguments}
        for _ in range(steps):
            for (field, row, column), variable in self.taps.items():
                taps[variable.name] = np.roll(cells[field], (-row, -column), (0, 1))[inner].reshape(1, -1)
            self.pipeline.domain_check(taps, parameters, tables)
            results = self._model(taps | held, {name: entries.tolist() for name, entries in tables.items()})
            for name, grid in cells.items():
                grid[inner] = results[name].reshape(grid[inner].shape)
        return list(cells.values())

    @cached_property
    def circuit(self) -> Circuit:
        """Each field's next pattern, in the field's own format and by its name."""
        lowered, results = lower(self.kernel), []
        for (name, field), result in zip(self.fields.items(), self.kernel.results, strict=True):
            value, format = lowered.values[result.nodes.item()], field.format
            assert not isinstance(format, Boolean)
            updated = to_pattern(value if result.format == format else cast(value, format), format.width)
            results.append(Port.of(name, format.width, [updated]))
        return Circuit(
            graph=lowered.graph,
            arguments=lowered.arguments,
            parameters=lowered.parameters,
            results=tuple(results),
        )

    @cached_property
    def _model(self) -> Model:
        return Model(self.circuit)

    def _on_taps(self, /, *values: Any, **parameters: Any) -> Any:
        """The user's function on plain values of the kernel's arguments."""
        given = {argument.name: value for argument, value in zip(self.kernel.arguments, values, strict=True)}
        fields = (Field(name, lambda tap: given[tap.prefix + tap.field]) for name in self.fields)
        return self.function(*fields, **parameters)
