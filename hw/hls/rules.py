"""The ufuncs that are one primitive of the kernel graph, or a choice between a few."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.special

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Float, is_numpy_integer
from tailrace.hw.hls.intervals import can_be_undefined
from tailrace.hw.hls.kernel import ancestors
from tailrace.hw.hls.operations import apply, cast, compare, logical, where
from tailrace.hw.hls.overloads import overloadable
from tailrace.hw.hls.promotion import home, numbers, promoted
from tailrace.hw.hls.tracer import FUNCTIONS, UFUNCS, as_objects, each, is_traced
from tailrace.hw.hls.values import Value, exactly, is_truth, is_whole
from tailrace.hw.hls.widths import addend, constant_bits, holding, working_places

# NumPy shifts its longest integers to nothing from this count on.
LONGEST_SHIFT = 64


@overloadable
def fma(a: Any, b: Any, c: Any) -> Any:
    """a × b + c with a single rounding: to the kernel's format in a kernel, and to float64 on arrays."""
    result = each(_fma, a, b, c)
    return result if is_traced(result) else np.array(as_objects(result), dtype=np.float64)[()]


def _fma(*operands: Any) -> Any:
    if is_traced(operands):
        return apply("fma", *operands, is_real=True)
    a, b, c = map(float, operands)
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c  # which gives a zero its sign
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _primitive(name: str, **options: Any) -> Callable[..., Any]:
    return functools.partial(apply, name, **options)


def _arithmetic(name: str, on_truths: str) -> Callable[[Any, Any], Any]:
    """As in NumPy, truth values add by `or` and multiply by `and`."""
    return lambda a, b: (
        logical(on_truths, a, b) if is_truth(a) and is_truth(b) else apply(name, a, b, commutes=True)
    )


def _integers(*operands: Any) -> Fixed:
    """The format of an operation on bits."""
    kind = promoted(operands)
    if not kind.is_whole:
        raise InputError(
            "& | ^ ~ << and >> need integers or comparisons; put each in parentheses, and "
            'give an integer a format such as "int32", or make one with astype'
        )
    return kind.format if isinstance(kind.format, Fixed) and not kind.is_weak else Fixed(LONGEST_SHIFT, 0)


def _bitwise(name: str) -> Callable[[Any, Any], Any]:
    def rule(a: Any, b: Any) -> Any:
        if is_truth(a) and is_truth(b):
            return logical(name, a, b)
        _integers(a, b)
        return apply(f"bitwise_{name}", a, b, commutes=True)

    return rule


def _invert(x: Any) -> Any:
    if is_truth(x):
        return logical("not", x)
    format = _integers(x)
    return apply("bitwise_xor", x, -1 if format.signed else format.limits[1], commutes=True)


def _left_shift(x: Any, count: Any) -> Any:
    return apply("left_shift", x, count, detail=max(_integers(x, count).width, LONGEST_SHIFT))


def _right_shift(x: Any, count: Any) -> Any:
    _integers(x, count)
    return apply("right_shift", x, count)


def _is_nan(x: Any) -> Any:
    return compare("is_nan", x) if isinstance(x, Value) else math.isnan(x)


def _test(primitive: str) -> Callable[[Any], Any]:
    """A test for NaN or infinity, which fixed point would already have replaced."""

    def rule(x: Any) -> Any:
        if isinstance(x.format, Fixed) and any(
            can_be_undefined(n, x.graph.bounds) for n in ancestors([x.node])
        ):
            raise InputError(
                f"{x.format} has no NaN or infinity to test for; test the operands instead, as in b == 0"
            )
        return compare(primitive, x)

    return rule


def _extreme(*, is_greatest: bool, keeps_nan: bool) -> Callable[[Any, Any], Any]:
    """np.minimum and its kin. A bound that the format cannot reach changes nothing."""

    def rule(a: Any, b: Any) -> Any:
        format = home([a, b])
        for x, bound in ((a, b), (b, a)):
            if numbers([x]) and not isinstance(bound, Value) and not is_numpy_integer(format):
                least, greatest = (
                    (-format.largest, format.largest) if isinstance(format, Float) else x.graph.bounds[x.node]
                )
                if bound < least if is_greatest else bound > greatest:
                    is_kept = keeps_nan or isinstance(format, Fixed)
                    return x if is_kept else where(_is_nan(x), cast(bound, format), x)
        if isinstance(format, Fixed) and not is_numpy_integer(format):
            a, b = (x if isinstance(x, Value) or is_whole(x) else _held(x, format) for x in (a, b))
        is_first = compare("less", *((b, a) if is_greatest else (a, b)), is_short=True)
        return where(logical("or", is_first, _is_nan(a if keeps_nan else b)), a, b, widens=False)

    return rule


def _held(constant: Any, format: Fixed) -> float:
    """The constant as a result would hold it. With one node for it, the result's interval ends there."""
    holding(format, constant, constant)
    return float(addend(exactly(constant), working_places(format), constant_bits(format)))


def _sign(x: Any) -> Any:
    one = 1 if is_whole(x) else 1.0
    sign = where(x == 0, 0 * one, where(_is_nan(x), x, where(_is_negative(x), -one, one)))
    return cast(sign, x.format) if is_numpy_integer(x.format) and numbers([x]) else sign


def _is_negative(x: Any) -> Any:
    return x < 0 if isinstance(x.format, Fixed) else np.copysign(1, x) < 0


def _rounding(direction: str) -> Callable[[Any], Any]:
    return lambda x: x if is_whole(x) else apply("round", x, detail=direction)


def _reciprocal(x: Any) -> Any:
    if is_numpy_integer(x.format):
        raise InputError(f"np.reciprocal drops the fraction in {x.format}; write 1 / x")
    return apply("reciprocal", x)


def _frexp(primitive: str, x: Any) -> Any:
    """One of the two results of np.frexp."""
    if not isinstance(x, Value):
        return np.frexp(x)[primitive == "exponent"]
    format = x.node.format
    if is_truth(x) or not isinstance(format, Float) or format.exponent_bits < 3:
        raise InputError(f"np.frexp needs a float of 3 or more exponent bits, not {x.format}; use tr.cast")
    if primitive == "mantissa":
        return x.beside(x.graph.node(primitive, (x.node,), format), format)
    whole = Fixed((format.bias + format.precision).bit_length() + 1, 0)
    return x.beside(x.graph.node(primitive, (x.node,), whole), whole, is_whole=True)


FUNCTIONS[np.frexp] = lambda x: tuple(each(functools.partial(_frexp, k), x) for k in ("mantissa", "exponent"))
UFUNCS.update(
    {
        np.add: _arithmetic("add", "or"),
        np.multiply: _arithmetic("multiply", "and"),
        np.subtract: _primitive("subtract"),
        np.divide: _primitive("divide"),
        np.reciprocal: _reciprocal,
        np.fmod: _primitive("fmod"),
        np.remainder: _primitive("remainder"),
        np.square: lambda x: x * x,
        np.positive: lambda x: x,
        np.conjugate: lambda x: x,
        np.negative: _primitive("negative"),
        np.absolute: _primitive("absolute"),
        np.fabs: _primitive("absolute", is_real=True),
        np.copysign: _primitive("copysign"),
        np.sign: _sign,
        np.heaviside: lambda x, at_zero: where(x == 0, at_zero, where(_is_nan(x), x, where(x > 0, 1.0, 0.0))),
        np.minimum: _extreme(is_greatest=False, keeps_nan=True),
        np.maximum: _extreme(is_greatest=True, keeps_nan=True),
        np.fmin: _extreme(is_greatest=False, keeps_nan=False),
        np.fmax: _extreme(is_greatest=True, keeps_nan=False),
        np.floor: _rounding("floor"),
        np.ceil: _rounding("ceil"),
        np.trunc: _rounding("trunc"),
        np.rint: _rounding("nearest"),
        np.less: functools.partial(compare, "less"),
        np.less_equal: functools.partial(compare, "less_equal"),
        np.greater: lambda a, b: compare("less", b, a),
        np.greater_equal: lambda a, b: compare("less_equal", b, a),
        np.equal: functools.partial(compare, "equal"),
        np.not_equal: lambda a, b: ~compare("equal", a, b),
        np.isnan: _test("is_nan"),
        np.isinf: _test("is_inf"),
        np.isfinite: lambda x: ~(np.isnan(x) | np.isinf(x)),
        np.signbit: _is_negative,
        np.logical_and: functools.partial(logical, "and"),
        np.logical_or: functools.partial(logical, "or"),
        np.logical_xor: functools.partial(logical, "xor"),
        np.logical_not: functools.partial(logical, "not"),
        np.bitwise_and: _bitwise("and"),
        np.bitwise_or: _bitwise("or"),
        np.bitwise_xor: _bitwise("xor"),
        np.invert: _invert,
        np.left_shift: _left_shift,
        np.right_shift: _right_shift,
        np.sqrt: _primitive("sqrt"),
        np.cbrt: _primitive("cbrt"),
        np.exp: _primitive("exp"),
        np.exp2: _primitive("exp2"),
        np.expm1: _primitive("expm1"),
        np.log: _primitive("log"),
        np.log2: _primitive("log2"),
        np.log10: _primitive("log10"),
        np.log1p: _primitive("log1p"),
        np.tanh: _primitive("tanh"),
        np.hypot: _primitive("hypot", commutes=True),
        np.arctan2: _primitive("arctan2"),
        np.arctan: lambda x: np.arctan2(x, 1),
        np.sin: _primitive("sin"),
        np.cos: _primitive("cos"),
        scipy.special.cbrt: _primitive("cbrt"),
        scipy.special.exp2: _primitive("exp2"),
        scipy.special.expm1: _primitive("expm1"),
        scipy.special.log1p: _primitive("log1p"),
        scipy.special.erf: _primitive("erf"),
        scipy.special.erfc: _primitive("erfc"),
        scipy.special.ndtr: _primitive("ndtr"),
    }
)
