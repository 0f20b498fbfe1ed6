"""A stencil's update at every cell, step after step: as a routine of its own, or called in a program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import write_layout
from tailrace.hw.patterns.stencil import StencilKernel
from tailrace.hw.programs.front.builder import Builder, new_tensor
from tailrace.hw.programs.front.dtypes import DType, Types
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.hardware.ports import Call, Results, Words, evaluate
from tailrace.hw.programs.front.numbers.convert import as_integer
from tailrace.hw.programs.front.objects import Scalar, Shape, Tensor
from tailrace.hw.programs.front.specialisation import Specialisation
from tailrace.hw.programs.ir.statements import Array, Routine
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    FALSE,
    INT64,
    SIZE,
    Integer,
    Value,
    as_value,
    bits,
    maximum,
    select,
    symbol,
)

_EXAMPLE = 256
"""The rows, columns and steps that the routine is tuned for."""


def routine_of(update: StencilKernel) -> Routine:
    """It updates an array of patterns for each field in place. It also takes the steps, the words of the
    parameters, and the entries of each loadable table.

    The host must see to it that the grid has `least_shape`, and that no table is called outside its domain.
    """
    b = Builder(Types(), Specialisation())
    sides = zip(("rows", "columns"), update.least_shape, strict=True)
    shape = tuple(symbol(name, replace(SIZE, least=least)) for name, least in sides)
    count = symbol("steps", replace(INT64, least=0))
    grids = {name: new_tensor(name, shape, dtype) for name, dtype in _dtypes(update).items()}
    parameters = {
        port.name: [symbol(port.name, Integer.of(port.width, signed=False)) for _ in port.words.flat]
        for port in update.circuit.parameters
    }
    circuit, entries, tables = update.circuit, list[Array](), {}
    for name, table in circuit.loadable_tables.items():
        address, element = symbol(name, ADDRESS), Integer.of(table.width, signed=False)
        entries.append(Array.contiguous(address, element, (as_value(len(table.entries)),)))
        width = max(write_layout(table).size, ADDRESS.width)
        port = Port.input(circuit.graph, name, width)  # see the coprocessor's `tables`
        circuit = replace(circuit, parameters=(*circuit.parameters, port))
        tables[name] = [bits(address, Integer.of(width, signed=False))]
    _step(b, update, circuit, grids, parameters | tables, count)
    arrays = tuple(grid.array for grid in grids.values())
    scalars = [count, *(word for words in parameters.values() for word in words)]
    inputs: tuple[Value | Array, ...] = (*arrays, *scalars, *entries)
    example = dict.fromkeys((*shape, count), _EXAMPLE)
    return Routine(update.kernel.name, inputs, tuple(b.region.statements), arrays, example)


def call_stencil(b: Builder, update: StencilKernel, /, *args: Any, steps: Any = 1, **kwargs: Any) -> Any:
    """New arrays, as the stencil's `model` gives them."""
    name, fields = update.kernel.name, update.named_fields
    call, count = Call(b, update.pipeline, fields, args, kwargs), as_integer(b, steps, "steps")
    if len(call.shape) != 2:
        raise CompileError(f"{name} takes a grid of two dimensions, not {len(call.shape)}")
    b.check(count >= 0, InputError, "steps must not be negative")
    for length, rim in zip(call.shape, update.rims, strict=True):
        least = max(2 * rim + 1, update.radius)
        b.check(length >= least, InputError, f"{name} needs a grid of {least} cells or more a side")
    grids = {field: b.allocate(call.shape, dtype) for field, dtype in _dtypes(update).items()}
    b.nest(call.shape, lambda at: _write(b, grids, at, [word for (word,) in call.read(at).values()]))
    _step(b, update, update.circuit, grids, call.parameters, maximum(count, 0), call)
    results = Results(b, list(fields.values()), call.shape, is_tuple=update.kernel.returns_tuple)
    b.nest(call.shape, lambda at: results.write(at, _read(b, grids, at)))
    return results.returned()


def _step(
    b: Builder,
    update: StencilKernel,
    circuit: Circuit,
    grids: Mapping[str, Tensor],
    parameters: Words,
    count: Value,
    checked: Call | None = None,
) -> None:
    """The loop. Each turn copies the fields, and then updates all cells inside the rims from those copies."""
    kernel, shape = update.kernel, next(iter(grids.values())).shape
    inner = tuple(maximum(length - 2 * rim, 0) for length, rim in zip(shape, update.rims, strict=True))

    def beside(at: Shape, offsets: Sequence[int] = (0, 0)) -> Shape:
        moved = zip(at, offsets, update.rims, shape, strict=True)
        return tuple(x + by + rim if rim else _wrapped(x + by, by, length) for x, by, rim, length in moved)

    def turn(*_: object) -> list[Value]:
        before = {name: b.allocate(shape, grid.dtype) for name, grid in grids.items()}
        b.nest(shape, lambda at: _write(b, before, at, _read(b, grids, at)))

        def at_cell(at: Shape) -> None:
            words = {argument.name: [FALSE] for argument in kernel.arguments}
            for (field, *offsets), tap in update.taps.items():
                words[tap.name] = [b.load(before[field], beside(at, offsets)).value]
            if checked:
                checked.check_domains(words)
            _write(b, grids, beside(at), evaluate(circuit, words | parameters))

        b.nest(inner, at_cell)
        return []

    b.loop(count, turn)


def _dtypes(update: StencilKernel) -> dict[str, DType]:
    return {name: DType(np.dtype(float), field.format) for name, field in update.fields.items()}  # type: ignore[arg-type]


def _read(b: Builder, tensors: Mapping[str, Tensor], at: Shape) -> list[Value]:
    return [b.load(tensor, at).value for tensor in tensors.values()]


def _write(b: Builder, tensors: Mapping[str, Tensor], at: Shape, patterns: Sequence[Value]) -> None:
    for tensor, pattern in zip(tensors.values(), patterns, strict=True):
        b.store(tensor, at, Scalar(tensor.dtype, (bits(pattern, tensor.array.element),)))


def _wrapped(index: Value, offset: int, length: Value) -> Value:
    if offset < 0:
        return select(index < 0, index + length, index)
    return select(index < length, index, index - length) if offset else index
