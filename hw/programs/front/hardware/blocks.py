"""A call of hand-made hardware."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.programs.blocks import Block
from tailrace.hw.programs.front.arrays.lengths import as_length, broadcast, broadcast_shape, size_of
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor, copy, scalar_in
from tailrace.hw.programs.front.builder import Builder, as_count
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import Shape, Tensor, whole
from tailrace.hw.programs.front.registry import CALLABLES
from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.statements import Array, If

# The model is tried on so many ones, to learn the dtypes and the length of what it gives.
_TRIAL_LENGTH = 12


def _call(b: Builder, block: Block, *args: Any) -> Any:
    """Its results, in new arrays."""
    operands = [as_numeric(b, item) for item in args]
    _check_fields(block, "takes", block.takes, [x.dtype for x in operands])
    shape = broadcast_shape(b, [x.shape for x in operands])
    sources = [copy(b, broadcast(b, as_tensor(b, x), shape)) for x in operands]
    trial, is_tuple = _trial(block, [x.dtype for x in sources], len(shape))
    chosen = {x.dtype.numpy: x.dtype for x in reversed(sources)}
    dtypes = [chosen.get(result.dtype) or b.types.of(result.dtype) for result in trial]
    _check_fields(block, "gives", block.gives, dtypes)

    count = size_of(shape)
    if block.length:
        own: Shape = (as_length(b, b.call(block.length, whole(count))),)
    else:
        own = shape if trial[0].shape else ()
    targets = [b.allocate(own, dtype) for dtype in dtypes]
    b.check((count > 0) | size_of(own).equals(0), ValueError, f"{block.name} cannot take an empty array")
    answer = _Answer(block, [x.dtype for x in sources], dtypes, is_scalar=not shape)
    with b.inside("branch", count > 0) as region:
        b.emit(Exchange, block, answer, tuple(map(_flat, sources)), tuple(map(_flat, targets)))
    b.emit(If, count > 0, tuple(region.statements))
    results = tuple(target if own else scalar_in(b, target) for target in targets)
    return results if is_tuple else results[0]


@dataclass(frozen=True, eq=False)
class _Answer:
    """The block's model on bit patterns. It sees its arguments flattened, as the hardware does."""

    block: Block
    takes: list[DType]
    gives: list[DType]
    is_scalar: bool

    def __call__(self, sources: Sequence[NDArray[Any]], targets: Sequence[NDArray[Any]], /) -> None:
        arguments = [_decoded(patterns, dtype) for patterns, dtype in zip(sources, self.takes, strict=True)]
        results = _listed(self.block.model(*(x[0] if self.is_scalar else x for x in arguments)))
        for target, result, dtype in zip(targets, results, self.gives, strict=True):
            if result.size != target.size:
                raise InputError(
                    f"the model of {self.block.name} gives {result.size} elements for {sources[0].size}, "
                    f"where {target.size} were expected; say how many with length="
                )
            target[:] = (dtype.format.encode(result) if dtype.format else result.astype(target.dtype)).ravel()


def _decoded(patterns: NDArray[Any], dtype: DType) -> NDArray[Any]:
    return (dtype.format.decode(patterns) if dtype.format else patterns).astype(dtype.numpy)


def _listed(returned: Any) -> list[NDArray[Any]]:
    return [np.asarray(x) for x in (returned if isinstance(returned, tuple) else (returned,))]


def _trial(block: Block, dtypes: Sequence[DType], rank: int) -> tuple[list[NDArray[Any]], bool]:
    shape = (_TRIAL_LENGTH,) * min(rank, 1)
    with np.errstate(all="ignore"):
        returned = block.model(*(np.ones(shape, dtype.numpy)[()] for dtype in dtypes))
    shapes = {result.shape for result in _listed(returned)}
    if len(shapes) != 1 or not (block.length or shapes <= {shape, ()}):
        raise CompileError(
            f"the model of {block.name} gives the shapes {sorted(shapes)} for {shape}; "
            "give all results one length, and say which with length="
        )
    return _listed(returned), isinstance(returned, tuple)


def _check_fields(block: Block, verb: str, widths: list[int], dtypes: Sequence[DType]) -> None:
    if any(dtype.is_complex for dtype in dtypes) or widths != [dtype.type.width for dtype in dtypes]:
        raise CompileError(
            f"{block.name} {verb} fields of {', '.join(map(str, widths))} bits, but the call has "
            f"{', '.join(map(str, dtypes))}; use astype or tr.cast, and give a complex number as two parts"
        )


def _flat(tensor: Tensor) -> Array:
    return Array.contiguous(tensor.array.memory, tensor.array.element, (as_count(size_of(tensor.shape)),))


CALLABLES[Block] = _call
