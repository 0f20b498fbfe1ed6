"""One cell's update, traced on fields that are indexed by offset."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Boolean
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import select
from tailrace.cores.operators.convert import cast
from tailrace.hw.hls.kernel import Kernel, Variable
from tailrace.hw.hls.lower import lower, to_pattern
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
    """A kernel whose arguments are taps, and whose results are the fields' next values."""

    kernel: Kernel
    fields: Mapping[str, Variable]  # each one's tap at the cell itself
    taps: Mapping[Tap, Variable]  # those that matter

    @classmethod
    def trace(cls, tracing: Tracing) -> "StencilKernel":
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
        return cls(kernel, {name: used[Tap(name, 0, 0)] for name in names}, used)

    def call(self, function: Function, /, *values: Any, **parameters: Any) -> Any:
        """The traced function on plain values of the kernel's arguments."""
        given = {argument.name: value for argument, value in zip(self.kernel.arguments, values, strict=True)}
        fields = (Field(name, lambda tap: given[tap.prefix + tap.field]) for name in self.fields)
        return function(*fields, **parameters)

    @cached_property
    def radius(self) -> int:
        """The farthest offset along either axis."""
        return max(abs(offset) for tap in self.taps for offset in (tap.row, tap.column))

    @cached_property
    def staging(self) -> Callable[[Timing], Staging]:
        """The circuit, pipelined once for each clock, however many sizes of engine are tried around it."""
        return cache(partial(Staging, self.circuit))

    @cached_property
    def circuit(self) -> Circuit:
        """Each field's next pattern, by the field's name. A cell that is `held` keeps its own."""
        lowered = lower(self.kernel)
        ports = {port.name: port for port in lowered.arguments}
        held = Port.input(lowered.graph, "held", 1)
        results = []
        for (name, field), result in zip(self.fields.items(), self.kernel.results, strict=True):
            value, format = lowered.values[result.nodes.item()], field.format
            assert not isinstance(format, Boolean)
            updated = to_pattern(value if result.format == format else cast(value, format), format.width)
            results.append(Port.of(name, format.width, [select(held.word, ports[field.name].word, updated)]))
        arguments = (*(ports[variable.name] for variable in self.taps.values()), held)
        return Circuit(
            graph=lowered.graph, arguments=arguments, parameters=lowered.parameters, results=tuple(results)
        )
