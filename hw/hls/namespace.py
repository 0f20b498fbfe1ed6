"""Lets NumPy's functions see traced values inside lists.

NumPy asks only its arguments themselves how to treat them. So `np.sum([a > 0, b > 0])` and
`np.asarray(x, dtype=float)` would never reach the tracer. While a kernel is traced, the names by which the
user's functions know NumPy are therefore bound to thin wrappers. On anything untraced those are NumPy itself.
"""

import dis
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.hls.dtypes import astype, homogeneous
from tailrace.hw.hls.reach import cells, mentions
from tailrace.hw.hls.tracer import Scalar, Traced, as_objects, each, is_traced, wrap

NO_RANDOM_NUMBERS = (
    "a kernel cannot draw random numbers, which would be frozen into constants; "
    "draw them outside, and pass them as an argument"
)

_NUMBER_OR_ARRAY = (
    "{} would answer one way for a number and the other for an array of them, and a kernel is both; "
    "keep the branch for arrays alone"
)

_MODULES = ("numpy", "numpy.linalg", "numpy.random", "scipy", "scipy.special")
_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_SEEDED = (np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence)
# Their lists are no arrays.
_TAKE_LISTS = (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack, np.select, np.piecewise)


@contextmanager
def numpy_wrapped(functions: Iterable[FunctionType]) -> Iterator[None]:
    """Rebind NumPy's names in these functions' globals and closures, until the block ends."""
    with ExitStack() as stack:
        for function in functions:
            names = function.__globals__
            for name in mentions(function.__code__) & names.keys():
                if (wrapper := _wrapped(names[name])) is not names[name]:
                    stack.callback(names.__setitem__, name, names[name])
                    names[name] = wrapper
            if "isinstance" in mentions(function.__code__) and "isinstance" not in names:
                stack.callback(names.pop, "isinstance")
                names["isinstance"] = _is_instance
            for cell in cells(function).values():
                if (wrapper := _wrapped(cell.cell_contents)) is not cell.cell_contents:
                    stack.callback(setattr, cell, "cell_contents", cell.cell_contents)
                    cell.cell_contents = wrapper
        yield


def _is_instance(x: Any, kinds: Any) -> bool:
    """A traced value stands for a number, and for an array of them, so both must give one answer."""
    if not isinstance(x, Traced):
        return isinstance(x, kinds)
    example = np.zeros(as_objects(x).shape, x.dtype)
    if isinstance(example[()], kinds) != isinstance(example, kinds):
        raise InputError(_NUMBER_OR_ARRAY.format("isinstance"))
    return isinstance(example, kinds)


def _wrapped(x: Any) -> Any:
    if isinstance(x, ModuleType):
        return _Wrapper(x) if x.__name__ in _MODULES else x
    owner = getattr(x, "__self__", None) if type(x) is type(np.add.reduce) else None
    is_numpy = type(x) in (type(np.sum), type(np.array), FunctionType, type(np.random.default_rng)) and str(
        x.__module__
    ).startswith("numpy")
    return (
        _Wrapper(x)
        if is_numpy or x is np.r_ or x is np.c_ or isinstance(x, np.ufunc) or isinstance(owner, np.ufunc)
        else x
    )


class _Wrapper:
    """A module, function or ufunc of NumPy's."""

    def __init__(self, target: Any) -> None:
        self.__target = target

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.__target, name)
        # A type such as np.float32 must stay itself, except where it is called.
        is_type = isinstance(attribute, type) and issubclass(attribute, (np.number, np.bool_, *_SEEDED))
        if is_type and _is_called(sys._getframe(1)):
            return _Wrapper(attribute)
        return _wrapped(attribute)

    def __getitem__(self, key: Any) -> Any:
        joined = self.__target[key]
        return wrap(homogeneous(joined)) if is_traced(joined) else joined

    def __repr__(self) -> str:
        return repr(self.__target)

    def __eq__(self, other: object) -> bool:
        return bool(self.__target == (other.__target if isinstance(other, _Wrapper) else other))

    def __hash__(self) -> int:
        return hash(self.__target)

    def __call__(self, *args: Any, **options: Any) -> Any:
        function = self.__target
        is_type = isinstance(function, type)
        takes_seed = function is np.random.default_rng or (is_type and issubclass(function, _SEEDED))
        if takes_seed and all(seed is None for seed in (*args, *options.values())):
            raise InputError(NO_RANDOM_NUMBERS)
        if not is_traced([args, list(options.values())]):
            result = function(*args, **options)
            return wrap(result) if type(result) is np.ndarray and result.ndim else result
        if function is np.isscalar and isinstance(args[0], Scalar):
            raise InputError(_NUMBER_OR_ARRAY.format("np.isscalar"))
        if is_type:
            return _gathered(*args).astype(function, copy=False)
        if function in _CONVERSIONS and args:
            return _as_array(function, *args, **options)
        if function is np.full:
            return _full(*args, **options)
        if function not in _TAKE_LISTS:
            args, options = tuple(map(_gathered, args)), {name: _gathered(x) for name, x in options.items()}
        result = function(*args, **options)
        return wrap(homogeneous(result)) if type(result) is np.ndarray and result.dtype == object else result


def _is_called(frame: FrameType) -> bool:
    """Whether a call starts with the expression that the frame is evaluating."""
    instructions = list(dis.get_instructions(frame.f_code))
    starts = [i.positions and (i.positions.lineno, i.positions.col_offset) for i in instructions]
    now = max(k for k, i in enumerate(instructions) if i.offset <= frame.f_lasti)
    later = zip(instructions[now:], starts[now:], strict=True)
    return any(i.opname.startswith("CALL") and start == starts[now] for i, start in later)


def _gathered(x: Any) -> Any:
    return wrap(as_objects(x)) if is_traced(x) and not isinstance(x, Traced) else x


def _as_array(function: Any, x: Any, dtype: Any = None, *args: Any, **options: Any) -> Any:
    """np.array and np.asarray. Asking for floats keeps the kernel's own format, in which floats are built."""
    copies = options.pop("copy", function is np.array)
    if args or options:
        raise InputError(f"np.{function.__name__} takes only dtype= and copy= in a kernel")

    def convert(item: Any) -> Any:
        is_own = isinstance(item, Scalar) and item.format == item.graph.real_format and item.dtype.kind == "f"
        return item if is_own and not item.is_whole and np.dtype(dtype) == np.float64 else astype(item, dtype)

    objects = as_objects(x)
    converted = as_objects(each(convert, objects))
    is_same = all(
        getattr(a, "node", a) is getattr(b, "node", b)
        for a, b in zip(objects.flat, converted.flat, strict=True)
    )
    return x if isinstance(x, Traced) and is_same and not copies else wrap(converted)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return wrap(np.broadcast_to(as_objects(each(lambda x: astype(x, dtype), fill_value)), shape).copy())
