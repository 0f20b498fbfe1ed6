"""What NumPy's types mean for single elements: `astype`, assignment, and arrays made of unlike elements."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Float, is_numpy_integer, parse_format
from tailrace.hw.hls.kernel import elementwise
from tailrace.hw.hls.operations import apply, cast, chosen, truth
from tailrace.hw.hls.promotion import dtype, float64_of, has_numpy_type
from tailrace.hw.hls.values import BINARY64, Choice, Value, is_truth, is_whole, known


def astype(x: Any, target: DTypeLike | None) -> Any:
    """A value or constant in that type. float64 stands for every format that NumPy has no type for."""
    if target is None or (target := np.dtype(target)) == np.object_:
        return x
    if target.kind not in "biuf" or target.itemsize > 8:
        raise InputError(f"a kernel has no {target} values; use real numbers, and tr.cast for other formats")
    if not isinstance(x, Value):
        return np.asarray(known(x)).astype(target)[()]
    if target.kind == "b":
        return truth(x)
    if isinstance(options := known(x), Choice) and target in (np.int64, np.float64):
        with np.errstate(all="ignore"):
            return chosen(options.map(lambda constant: astype(constant, target)), x, x.format)
    if target == dtype(x) and (x.is_weak or target != np.float64 or not x.is_whole):
        return x
    if target != np.float64:
        return cast(x, parse_format(target))
    if x.is_weak or not has_numpy_type(x):
        return apply("identity", x, is_real=True)
    return cast(x, float64_of(x.graph))


def as_real(x: Any) -> Any:
    """A value or constant that is no integer or truth value, with as little change as that takes."""
    return astype(x, np.float64) if is_whole(x) else x


def as_count(x: Any) -> Any:
    """The term of a sum or product. As in NumPy, truth values and short integers become 64-bit integers."""
    if is_truth(x):
        return astype(x, np.int64)
    if isinstance(x, Value) and not x.is_weak and x.is_whole:
        format = x.format
        assert isinstance(format, Fixed)
        if format.overflow == "wrap" and format.width < 64:
            return astype(x, np.int64 if format.signed else np.uint64)
    return astype(x, f"{x.dtype.kind}8") if isinstance(x, np.integer) else x


def stored(x: Any, old: Any, *, is_update: bool = False) -> Any:
    """What an array holds after x took the place of `old`: it keeps a type that is narrower than float64.

    As in NumPy, an update such as `+=` or `out=` must not lose a fraction or make a number a truth value.
    """
    target = _strict_type(old)
    if target is None or (target.kind == "f" and isinstance(x, Value) and isinstance(x.format, Fixed)):
        return as_real(x) if not is_whole(old) and (is_truth(x) or _strict_type(x) is not None) else x
    own = dtype(x) if not is_whole(x) or _strict_type(x) is not None else target
    if is_update and not np.can_cast(own, target, "same_kind"):
        raise InputError(f"a result of type {own} cannot be stored in {target} in place; assign it to a name")
    return astype(x, target)


def homogeneous(array: NDArray[Any]) -> NDArray[Any]:
    """The array with its truth values and NumPy integers promoted to the type of the whole, as NumPy's is."""
    types = {np.dtype(np.int64) if _is_plain_integer(x) else dtype(x) for x in array.flat}
    if len(types) < 2 or not all(own.kind in "biuf" for own in types):
        return array
    common = np.result_type(*types)

    def promote(x: Any) -> Any:
        if _is_plain_integer(x):
            return x if isinstance(x, Value) or common.kind != "f" else float(x)
        return astype(x, common) if is_whole(x) else x

    return elementwise(promote, array)


def _is_plain_integer(x: Any) -> bool:
    """Whether it is whole, but of no type of NumPy's."""
    return is_whole(x) and _strict_type(x) is None


def _strict_type(x: Any) -> np.dtype[Any] | None:
    """Its type, if that is one of NumPy's other than float64."""
    if isinstance(x, Value) and not is_truth(x) and not x.is_weak:
        is_float = isinstance(x.format, Float) and x.format != BINARY64 and has_numpy_type(x)
        return dtype(x) if is_float or is_numpy_integer(x.format) else None
    return dtype(x) if isinstance(x, Value | np.generic | bool) and dtype(x) != np.float64 else None
