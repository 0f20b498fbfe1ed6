"""A call of hand-made hardware."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth import hdl
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.programs.blocks import ArrayBlock, Block, ElementBlock
from tailrace.hw.programs.front.arrays.elementwise import assign
from tailrace.hw.programs.front.arrays.lengths import as_length, broadcast, broadcast_shape, size_of
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor, copy, scalar_in
from tailrace.hw.programs.front.arrays.reshaping import is_contiguous
from tailrace.hw.programs.front.builder import Builder, as_count
from tailrace.hw.programs.front.dtypes import DType, native_format
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import narrowed, rounded
from tailrace.hw.programs.front.objects import Scalar, Shape, Tensor, whole
from tailrace.hw.programs.front.patterns import from_elements, to_elements
from tailrace.hw.programs.front.registry import CALLABLES
from tailrace.hw.programs.ir.exchange import Answer, Exchange
from tailrace.hw.programs.ir.statements import Array, If
from tailrace.hw.programs.ir.values import BOOL, FALSE, Integer, Value, symbol, within

# The model is tried on so many ones, to learn the dtypes and the length of what it gives.
_TRIAL_LENGTH = 12


def _call_on_arrays(b: Builder, block: ArrayBlock, *args: Any, **kwargs: Any) -> Any:
    """Its results, if it has any. A view goes through a copy, and is written back."""
    interface = block.interface
    try:
        bound = inspect.signature(block.model).bind(*args, **kwargs)
    except TypeError as error:
        raise CompileError(f"{block.name} takes {', '.join(interface.parameters)}: {error}") from None
    bound.apply_defaults()
    given = {member: _array(block, member.name, bound.arguments[member.name]) for member in interface.arrays}
    for member, x in given.items():
        if member.stores:
            if any(other.array.memory is x.array.memory for own, other in given.items() if own is not member):
                raise CompileError(f"{block.name} writes {member.name}, so no other argument may be its view")
            b.changing(x)
    passed = [_packed(b, x) for x in given.values()]
    scalars = [_scalar(b, block, name, bound.arguments[name]) for name in interface.scalars]
    lengths = [length for x in passed for length in x.shape]
    answer = _ArrayAnswer(block, [(x.dtype, len(x.shape)) for x in passed], [x.dtype for x in scalars])
    results = _emit(b, block, answer, passed, [*(x.value for x in scalars), *lengths])
    for (member, x), own in zip(given.items(), passed, strict=True):
        if member.stores:
            b.changing(own)
            assign(b, x, own)
    numbers = tuple(map(whole, results))
    return numbers if len(numbers) > 1 else next(iter(numbers), None)


def _call_on_elements(b: Builder, block: ElementBlock, *args: Any) -> Any:
    """Its results, in new arrays."""
    operands, framed = [as_numeric(b, item) for item in args], block.interface.component
    _check_fields(block, "takes", framed.takes, [x.dtype for x in operands])
    shape = broadcast_shape(b, [x.shape for x in operands])
    sources = [_packed(b, broadcast(b, as_tensor(b, x), shape)) for x in operands]
    trial, is_tuple = _trial(block, [x.dtype for x in sources], len(shape))
    chosen = {x.dtype.numpy: x.dtype for x in reversed(sources)}
    dtypes = [chosen.get(result.dtype) or b.types.of(result.dtype) for result in trial]
    _check_fields(block, "gives", framed.gives, dtypes)

    count = size_of(shape)
    if block.length:
        own: Shape = (as_length(b, b.call(block.length, whole(count))),)
    else:
        own = shape if trial[0].shape else ()
    targets = [b.allocate(own, dtype) for dtype in dtypes]
    b.check((count > 0) | size_of(own).equals(0), ValueError, f"{block.name} cannot take an empty array")
    answer = _ElementAnswer(block, [x.dtype for x in sources], dtypes, is_scalar=not shape)
    with b.inside("branch", count > 0) as region:
        _emit(b, block, answer, [*sources, *targets], [as_count(size_of(own))])
    b.emit(If, count > 0, tuple(region.statements))
    results = tuple(target if own else scalar_in(b, target) for target in targets)
    return results if is_tuple else results[0]


def _emit(
    b: Builder, block: Block, answer: Answer, tensors: Sequence[Tensor], scalars: Sequence[Value]
) -> list[Value]:
    """The call, and its results."""
    arrays = [
        Array.contiguous(x.array.memory, x.array.element, (as_count(size_of(x.shape)),)) for x in tensors
    ]
    results = [symbol(f"{block.name}_result", _range(x.shape())) for x in block.interface.results]
    overran = symbol("overran", BOOL)
    b.emit(Exchange, block, answer, tuple(arrays), tuple(scalars), (*results, overran))
    b.check(~overran, IndexError, f"{block.name} stored beyond the end of an array; allocate more")
    return results


def _array(block: Block, name: str, item: Any) -> Tensor:
    if not isinstance(item, Tensor) or item.dtype.is_complex:
        raise CompileError(f"{name} of {block.name} must be an array of real numbers")
    return item


def _packed(b: Builder, x: Tensor) -> Tensor:
    """The array itself if it is contiguous from the start of its memory, and else a copy."""
    return x if x.offset is FALSE and is_contiguous(b, x) else copy(b, x)


def _scalar(b: Builder, block: Block, name: str, item: Any) -> Scalar:
    x, shape = as_numeric(b, item), block.interface.scalars[name]
    if not isinstance(x, Scalar) or x.dtype.is_complex:
        raise CompileError(f"{name} of {block.name} must be a real number")
    if format := x.dtype.format:
        _check_fields(block, f"has for {name}", [shape.width], [x.dtype])
        return Scalar(x.dtype, (rounded(x.value, format),))
    value, holds = narrowed(x.value, x.dtype), _range(shape)
    b.check_range(value, holds, OverflowError, f"{name} is outside the {shape.width} bits of {block.name}")
    return Scalar(x.dtype, (within(value, holds),))


def _range(shape: hdl.Shape) -> Integer:
    return Integer.of(shape.width, signed=shape.signed)


@dataclass(frozen=True, eq=False)
class _ArrayAnswer:
    """The block's model on bit patterns. `arrays` has each one's dtype and rank."""

    block: ArrayBlock
    arrays: list[tuple[DType, int]]
    scalars: list[DType]

    def __call__(self, arrays: Sequence[NDArray[Any]], scalars: Sequence[int], /) -> list[int]:
        interface, numbers = self.block.interface, iter(scalars)
        given: dict[str, Any] = {}
        for name, dtype in zip(interface.scalars, self.scalars, strict=True):
            pattern = np.array([next(numbers)], np.int64).view(np.uint64)
            given[name] = dtype.python(_decoded(pattern, dtype)[0])
        for member, patterns, (dtype, rank) in zip(interface.arrays, arrays, self.arrays, strict=True):
            x = patterns if self.block.is_raw and dtype.format else _decoded(patterns, dtype)
            given[member.name] = x = x.reshape([next(numbers) for _ in range(rank)])
            x.flags.writeable = bool(member.stores)
        bound = inspect.signature(self.block.model).bind_partial()
        bound.arguments.update(given)
        returned = self.block.model(*bound.args, **bound.kwargs)
        for member, patterns, (dtype, _) in zip(interface.arrays, arrays, self.arrays, strict=True):
            if member.stores and patterns.size and not np.may_share_memory(patterns, given[member.name]):
                patterns[:] = _encoded(given[member.name], dtype, patterns.dtype)
        results = [] if returned is None else [int(x) for x in _listed(returned)]
        ranges = [_range(x.shape()) for x in interface.results]
        if len(results) != len(ranges) or any(
            x != r.wrapped(x) for x, r in zip(results, ranges, strict=True)
        ):
            raise InputError(
                f"the model of {self.block.name} returns {returned}, which its results cannot hold"
            )
        return [*results, False]


@dataclass(frozen=True, eq=False)
class _ElementAnswer:
    """The block's model on bit patterns. It sees its arguments flattened, as the hardware does."""

    block: ElementBlock
    takes: list[DType]
    gives: list[DType]
    is_scalar: bool

    def __call__(self, arrays: Sequence[NDArray[Any]], scalars: Sequence[int], /) -> list[int]:
        arguments = [_decoded(x, dtype).copy() for x, dtype in zip(arrays, self.takes, strict=False)]
        results = _listed(self.block.model(*(x[0] if self.is_scalar else x for x in arguments)))
        for target, result, dtype in zip(arrays[len(self.takes) :], results, self.gives, strict=True):
            if result.size != target.size:
                raise InputError(
                    f"the model of {self.block.name} gives {result.size} elements for {arrays[0].size}, "
                    f"where {target.size} were expected; say how many with length="
                )
            target[:] = _encoded(result, dtype, target.dtype)
        return [False]


def _decoded(patterns: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """A view of the patterns, where NumPy has a dtype with those bits."""
    if dtype.format == native_format(dtype.numpy):
        return patterns.astype(f"<u{dtype.numpy.itemsize}", copy=False).view(dtype.numpy)
    assert dtype.format
    return dtype.format.decode(from_elements(patterns, dtype.format.width)).astype(dtype.numpy)


def _encoded(numbers: NDArray[Any], dtype: DType, patterns: np.dtype[Any]) -> NDArray[Any]:
    if dtype.format:
        return to_elements(dtype.format.encode, numbers.ravel(), patterns.itemsize)
    return numbers.astype(patterns).ravel()


def _listed(returned: Any) -> list[NDArray[Any]]:
    return [np.asarray(x) for x in (returned if isinstance(returned, tuple) else (returned,))]


def _trial(block: ElementBlock, dtypes: Sequence[DType], rank: int) -> tuple[list[NDArray[Any]], bool]:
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


CALLABLES[ArrayBlock] = _call_on_arrays
CALLABLES[ElementBlock] = _call_on_elements
