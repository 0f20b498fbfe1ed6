"""A call of what `tr.stencil` gives: its update at every cell, step after step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.patterns.stencil.pattern import Stencil
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.hardware.ports import Call, Results, evaluate
from tailrace.hw.programs.front.numbers.convert import as_integer
from tailrace.hw.programs.front.objects import Scalar, Shape, Tensor
from tailrace.hw.programs.front.registry import CALLABLES
from tailrace.hw.programs.ir.values import FALSE, Value, bits, maximum, select


def _call(b: Builder, stencil: Stencil, /, *args: Any, steps: Any = 1, **kwargs: Any) -> Any:
    fields = {name: replace(field, name=name) for name, field in stencil.update.fields.items()}
    call, count = Call(b, stencil, fields, args, kwargs), as_integer(b, steps, "steps")
    if len(call.shape) != 2:
        raise CompileError(f"{stencil.name} takes a grid of two dimensions, not {len(call.shape)}")
    b.check(count >= 0, InputError, "steps must not be negative")
    rims = [0 if wraps else stencil.radius for wraps in stencil.periodic]
    for length, rim in zip(call.shape, rims, strict=True):
        least = max(2 * rim + 1, stencil.radius)
        b.check(length >= least, InputError, f"{stencil.name} needs a grid of {least} cells or more a side")
    inner = tuple(maximum(length - 2 * rim, 0) for length, rim in zip(call.shape, rims, strict=True))
    dtypes: Any = {name: DType(np.dtype(float), field.format) for name, field in fields.items()}  # type: ignore[arg-type]
    grids, following = (
        {name: b.allocate(shape, dtypes[name]) for name in fields} for shape in (call.shape, inner)
    )

    def write(tensors: dict[str, Tensor], at: Shape, patterns: Sequence[Value]) -> None:
        for tensor, pattern in zip(tensors.values(), patterns, strict=True):
            b.store(tensor, at, Scalar(tensor.dtype, (bits(pattern, tensor.array.element),)))

    def beside(at: Shape, offsets: Sequence[int] = (0, 0)) -> Shape:
        moved = zip(at, offsets, rims, call.shape, strict=True)
        return tuple(x + by + rim if rim else _wrapped(x + by, by, length) for x, by, rim, length in moved)

    def update(at: Shape) -> None:
        taps = stencil.update.taps.items()
        words = {x.name: [b.load(grids[tap.field], beside(at, tap[1:])).value] for tap, x in taps}
        call.check_domains(words)
        write(following, at, evaluate(stencil.circuit, words | call.parameters | {"held": [FALSE]}))

    def step(*_: object) -> list[Value]:
        b.nest(inner, update)
        b.nest(inner, lambda at: write(grids, beside(at), [b.load(x, at).value for x in following.values()]))
        return []

    b.nest(call.shape, lambda at: write(grids, at, [word for (word,) in call.read(at).values()]))
    b.loop(maximum(count, 0), step)
    results = Results(b, list(fields.values()), call.shape, is_tuple=stencil.kernel.returns_tuple)
    b.nest(call.shape, lambda at: results.write(at, [b.load(x, at).value for x in grids.values()]))
    return results.returned()


def _wrapped(index: Value, offset: int, length: Value) -> Value:
    if offset < 0:
        return select(index < 0, index + length, index)
    return select(index < length, index, index - length) if offset else index


CALLABLES[Stencil] = _call
