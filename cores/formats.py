"""Number formats, and conversion between their bit patterns and NumPy's numbers."""

import math
import re
from collections import deque
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from numbers import Integral
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.limbs import LIMB_BITS, Patterns

Rounding: TypeAlias = Literal["nearest", "floor", "ceil", "trunc"]
Overflow: TypeAlias = Literal["saturate", "wrap"]

EXPONENT_BITS = range(2, 16)
FRACTION_BITS = range(1, 113)
FIXED_WIDTHS = range(1, 129)
_NESTS = (list, tuple, deque)
FLOAT64_PRECISION = 53


@dataclass(frozen=True)
class Float:
    """The IEEE 754 layout, with infinities, NaN, signed zeros and rounding to nearest even.

    Without `subnormals`, a subnormal input counts as zero, and a result that rounds (with an
    unbounded exponent) below the smallest normal number becomes zero.
    """

    exponent_bits: int
    fraction_bits: int
    subnormals: bool = False

    def __post_init__(self) -> None:
        _check_size(self, "exponent_bits", EXPONENT_BITS)
        _check_size(self, "fraction_bits", FRACTION_BITS)

    def __str__(self) -> str:
        spelled = f"e{self.exponent_bits}m{self.fraction_bits}" + "s" * self.subnormals
        return next((name for name, format in _STANDARD.items() if format == self), spelled)

    @property
    def width(self) -> int:
        """Bits in a pattern."""
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def precision(self) -> int:
        """Bits in the significand, the hidden one included."""
        return self.fraction_bits + 1

    @property
    def bias(self) -> int:
        """The exponent field of 1.0, and the exponent of the largest finite number."""
        return (1 << self.exponent_bits - 1) - 1

    @property
    def largest(self) -> float:
        """The largest finite number that float64 holds too."""
        return math.ldexp(2 - 2.0 ** (1 - min(self.precision, FLOAT64_PRECISION)), min(self.bias, 1023))

    def encode(self, values: ArrayLike) -> Patterns:
        """Round to this format. Patterns are uint64, or Python integers beyond 64 bits."""
        real = real_array(values)
        flat = real.reshape(-1)
        finite = np.isfinite(flat)
        magnitude = np.abs(flat, where=finite, out=np.zeros_like(flat))
        exponent = np.frexp(magnitude)[1] - 1
        if self.subnormals:
            exponent = np.maximum(exponent, 1 - self.bias)
        significand = _integers(np.rint(np.ldexp(magnitude, self.fraction_bits - exponent)), self.width - 1)
        # The hidden bit adds one to the exponent field, and a carry out of rounding one more.
        field = _integers(np.clip(exponent + (self.bias - 1), -2, 2 * self.bias - 1), self.width - 1)
        bits = (field << self.fraction_bits) + significand
        infinity = (2 * self.bias + 1) << self.fraction_bits
        bits[(significand == 0) | (bits < (0 if self.subnormals else 1 << self.fraction_bits))] = 0
        bits[~finite | (exponent > self.bias)] = infinity
        is_nan = np.isnan(flat)
        bits[is_nan] |= 1 << self.fraction_bits - 1
        sign = _patterns(_integers(np.signbit(flat) & ~is_nan, self.width - 1), self.width)
        patterns = _patterns(bits, self.width) | sign << self.width - 1
        if (whole := _long_integers(values)) is not None:
            patterns[whole != 0] = [self._encode_integer(value) for value in whole[whole != 0]]
        return np.reshape(patterns, real.shape)

    def _encode_integer(self, value: int) -> int:
        exponent = abs(value).bit_length() - 1
        significand = round(Fraction(abs(value) << self.fraction_bits, 1 << exponent))
        bits = (exponent + self.bias - 1 << self.fraction_bits) + significand
        return (value < 0) << self.width - 1 | min(bits, 2 * self.bias + 1 << self.fraction_bits)

    def decode(self, patterns: ArrayLike) -> NDArray[np.float64]:
        """The values of bit patterns, rounded to float64 if this format is wider."""
        checked = pattern_array(patterns, self)
        bits = checked.reshape(-1)
        field = (bits >> self.fraction_bits & 2 * self.bias + 1).astype(np.int32)
        fraction = bits & (1 << self.fraction_bits) - 1
        significand = np.where(field > 0, fraction | 1 << self.fraction_bits, fraction * self.subnormals)
        with np.errstate(over="ignore", under="ignore"):
            scale = np.maximum(field, 1) - (self.bias + self.fraction_bits)
            values = np.ldexp(significand.astype(np.float64), scale)
        special = field > 2 * self.bias
        values[special] = np.where(fraction[special] == 0, np.inf, np.nan)
        return np.reshape(np.where(bits >> self.width - 1, -values, values), checked.shape)


@dataclass(frozen=True)
class Fixed:
    """Two's complement or unsigned fixed point. The sign counts among the integer bits.

    `rounding` is "nearest" (ties to even), "floor", "ceil" or "trunc" (towards zero).
    `overflow` is "saturate" or "wrap".
    """

    integer_bits: int
    fraction_bits: int
    signed: bool = True
    _: KW_ONLY
    rounding: Rounding = "nearest"
    overflow: Overflow = "saturate"

    def __post_init__(self) -> None:
        _check_size(self, "integer_bits", range(1 if self.signed else 0, FIXED_WIDTHS.stop))
        _check_size(self, "fraction_bits", range(FIXED_WIDTHS.stop))
        _check_size(self, "width", FIXED_WIDTHS)
        for name, choices in (("rounding", get_args(Rounding)), ("overflow", get_args(Overflow))):
            if getattr(self, name) not in choices:
                raise InputError(f"unknown {name} {getattr(self, name)!r}; choose from {', '.join(choices)}")

    def __str__(self) -> str:
        if is_numpy_integer(self):
            return str(dtype_of(self))
        options = [
            option for option in (self.rounding, self.overflow) if option not in ("nearest", "saturate")
        ]
        return "-".join([f"{'q' if self.signed else 'uq'}{self.integer_bits}.{self.fraction_bits}", *options])

    @property
    def width(self) -> int:
        """Bits in a pattern."""
        return self.integer_bits + self.fraction_bits

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value, in units of the last place."""
        least = -(1 << self.width - 1) if self.signed else 0
        return least, least + (1 << self.width) - 1

    def encode(self, values: ArrayLike) -> Patterns:
        """Round to this format. Integers keep all their bits, infinities saturate, and NaN is refused."""
        real = real_array(values)
        if (whole := _long_integers(values)) is not None:
            exact = whole << self.fraction_bits
            exact = np.clip(exact, *self.limits) if self.overflow == "saturate" else exact
            return np.reshape(_patterns(exact & (1 << self.width) - 1, self.width), real.shape)
        flat = real.reshape(-1)
        if np.isnan(flat).any():
            raise InputError(f"{self} has no NaN; replace it, or use a Float format")
        span = math.ldexp(1, self.integer_bits)
        near = np.clip(flat, -span, span)
        if self.overflow == "wrap":
            np.fmod(flat, span, where=np.isfinite(flat), out=near)
        rounded = ROUNDING_FUNCTIONS[self.rounding](np.ldexp(near, self.fraction_bits))
        units = _integers(rounded, self.width + 1)
        saturates = np.isinf(flat) | (self.overflow == "saturate")
        units = np.where(saturates, np.clip(units, *self.limits), units)
        return np.reshape(_patterns(units & (1 << self.width) - 1, self.width), real.shape)

    def decode(self, patterns: ArrayLike) -> NDArray[np.float64]:
        """The values of bit patterns, rounded to float64 if this format is wider."""
        units = self.units(patterns)
        return np.reshape(np.ldexp(units.reshape(-1).astype(np.float64), -self.fraction_bits), units.shape)

    def units(self, patterns: ArrayLike) -> NDArray[Any]:
        """The exact values of bit patterns, in units of the last place."""
        checked = pattern_array(patterns, self)
        units = _integers(checked.reshape(-1), self.width + 1)
        if self.signed:
            units -= units >> self.width - 1 << self.width
        return units.reshape(checked.shape)

    def overflows(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Which values lie beyond the limits by more than rounding explains. 1.0 in q1.15 does not."""
        real, (least, greatest) = real_array(values), self.limits
        if (whole := _long_integers(values)) is not None:
            units = whole.reshape(real.shape) << self.fraction_bits
            return np.asarray((units < least) | (units > greatest), dtype=np.bool_)
        low, high = (math.ldexp(end, -self.fraction_bits) for end in (least - 1, greatest + 1))
        return (
            (real < low) | (real > high) if self.fraction_bits else (np.ceil(real) < least) | (real >= high)
        )


@dataclass(frozen=True)
class Boolean:
    """The format of a comparison's result: one bit."""

    width = 1

    def __str__(self) -> str:
        return "bool"

    def encode(self, values: ArrayLike) -> Patterns:
        """Zero or one."""
        return np.asarray(values, dtype=np.bool_).astype(np.uint64)

    def decode(self, patterns: ArrayLike) -> NDArray[np.bool_]:
        """False or True."""
        return np.asarray(patterns, dtype=np.bool_)


Format: TypeAlias = Float | Fixed
FormatLike: TypeAlias = Format | str | DTypeLike

ROUNDING_FUNCTIONS: dict[Rounding, np.ufunc] = {
    "nearest": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}


def parse_format(format: FormatLike) -> Format:
    """The format of that name, in any letter case, or of that NumPy type."""
    if isinstance(format, Float | Fixed):
        return format
    name = (np.dtype(format).name if isinstance(format, type | np.dtype) else str(format)).strip().lower()
    if known := _STANDARD.get(name) or _NUMPY.get(name):
        return known
    if match := re.fullmatch(r"e(\d{1,9})m(\d{1,9})(s?)", name):
        return Float(int(match[1]), int(match[2]), subnormals=bool(match[3]))
    if match := re.fullmatch(r"(u?)q(\d{1,9})\.(\d{1,9})(?:-(floor|ceil|trunc))?(?:-(wrap))?", name):
        options: dict[str, Any] = {"rounding": match[4] or "nearest", "overflow": match[5] or "saturate"}
        return Fixed(int(match[2]), int(match[3]), signed=not match[1], **options)
    raise InputError(
        f"unknown format {format!r}; use {', '.join(_STANDARD)}, a float such as e11m31, "
        "fixed point such as q8.24 or uq0.32, or a NumPy type such as float32 or uint8"
    )


def dtype_of(format: Format) -> np.dtype[Any]:
    """NumPy's type for the format. Where it has none, float64 stands in."""
    return np.dtype(_NUMPY_NAMES.get(format, "float64"))


def is_numpy_integer(format: Format) -> bool:
    """Whether it is one of int8 to uint64, which truncate and wrap."""
    return isinstance(format, Fixed) and format in _NUMPY_NAMES


def numbers_of(patterns: ArrayLike, format: Format | Boolean) -> NDArray[Any]:
    """Values for the user: float64, but integers for NumPy's own and where float64 would round whole ones."""
    if not isinstance(format, Fixed) or format.fraction_bits:
        return format.decode(patterns)
    if is_numpy_integer(format):
        return format.units(patterns).astype(dtype_of(format))
    if format.width <= FLOAT64_PRECISION:
        return format.decode(patterns)
    try:
        return format.units(patterns).astype(np.int64 if format.signed else np.uint64)
    except OverflowError:
        return format.units(patterns)


def refuse_masked(values: object, name: str = "the array") -> None:
    """Refuse masked elements, in nested lists too. `np.asarray` would pass on the numbers under the mask."""
    if isinstance(values, np.ndarray) and not np.ma.is_masked(values):
        plain = np.asarray(values)  # a subclass may report another type than it stores
        values = plain.ravel().tolist() if plain.dtype == object else ()
    if isinstance(values, _NESTS):
        if any(issubclass(kind, (*_NESTS, np.ma.MaskedArray)) for kind in set(map(type, values))):
            for item in values:
                refuse_masked(item, name)
    elif isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(
            f"{name} has masked elements, and hardware has no masks; "
            "replace them with .filled(value), or leave them out with .compressed()"
        )


def real_array(values: ArrayLike) -> NDArray[np.float64]:
    """A user's numbers as float64."""
    refuse_masked(values)
    try:
        array = np.asarray(values)
        return array.astype(
            np.float64, casting="unsafe" if array.dtype == object else "same_kind", copy=False
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"expected an array of real numbers: {error}") from None


def pattern_array(patterns: ArrayLike, format: Format | Boolean) -> Patterns:
    """A user's bit patterns, checked against the format's width."""
    refuse_masked(patterns)
    # NumPy would take a list with integers on both sides of 2**63 for floats.
    array = np.asarray(patterns) if isinstance(patterns, np.ndarray) else np.array(patterns, dtype=object)
    if array.dtype.kind not in "iub" and not all(isinstance(item, Integral) for item in array.flat):
        raise InputError(f"bit patterns are integers; encode values as {format} first")
    if array.size and not 0 <= int(array.min()) <= int(array.max()) < 1 << format.width:
        raise InputError(f"bit patterns of {format} lie between 0 and 2**{format.width} - 1")
    return _patterns(array, format.width)


def _long_integers(values: ArrayLike) -> NDArray[np.object_] | None:
    """The values as a row of Python integers, if they are integers and float64 could round one of them."""
    array = np.asarray(values)
    if array.dtype.kind not in "iuO" and isinstance(values, np.ndarray):
        return None
    if not np.any(abs(array.astype(np.float64)) >= 2.0**FLOAT64_PRECISION):
        return None
    # NumPy takes a list with integers on both sides of 2**63 for floats.
    items = np.array(values, dtype=object).reshape(-1)
    return _integers(items, LIMB_BITS) if all(isinstance(item, Integral) for item in items) else None


def _check_size(format: Format, name: str, allowed: range) -> None:
    size = getattr(format, name)
    if not isinstance(size, Integral) or size not in allowed:
        kind = type(format).__name__
        raise InputError(f"a {kind} has {name} from {allowed[0]} to {allowed[-1]}, not {size!r}")
    if name != "width":
        object.__setattr__(format, name, int(size))  # NumPy's integers would overflow in shifts


def _integers(whole: NDArray[Any], magnitude_bits: int) -> NDArray[Any]:
    """Whole numbers in a signed integer type that has room for them."""
    if magnitude_bits < LIMB_BITS:
        return whole.astype(np.int64)
    return np.asarray(np.frompyfunc(int, 1, 1)(whole), dtype=object)


def _patterns(integers: NDArray[Any], width: int) -> Patterns:
    return integers.astype(np.uint64, copy=False) if width <= LIMB_BITS else _integers(integers, width)


_STANDARD = {
    "binary16": Float(5, 10, subnormals=True),
    "bfloat16": Float(8, 7, subnormals=True),
    "binary32": Float(8, 23, subnormals=True),
    "binary64": Float(11, 52, subnormals=True),
}
_NUMPY: dict[str, Format] = {f"float{bits}": _STANDARD[f"binary{bits}"] for bits in (16, 32, 64)} | {
    f"{'' if signed else 'u'}int{bits}": Fixed(bits, 0, signed, rounding="trunc", overflow="wrap")
    for signed in (True, False)
    for bits in (8, 16, 32, 64)
}
_NUMPY_NAMES = {format: name for name, format in _NUMPY.items()}
DEFAULT_FORMAT = Float(11, 31)  # binary64's range, which physical constants in SI units need
