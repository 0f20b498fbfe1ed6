"""The kernel graph: operations on real numbers, each of which rounds to its own format."""

import inspect
import math
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import (
    Boolean,
    Fixed,
    Float,
    Format,
    is_numpy_integer,
    numbers_of,
    pattern_array,
    real_array,
    refuse_masked,
)
from tailrace.cores.limbs import Patterns

Interval: TypeAlias = tuple[float, float]

MOST_OPERATIONS = 20_000
UNBOUNDED = (-math.inf, math.inf)


_LIBRARIES = ("tailrace.", "numpy.", "scipy.", "weakref", "contextlib")


class Origin(NamedTuple):
    """The line of a user's or a design's source that first asked for a node, if there is one."""

    file: str
    line: int
    operation: str = ""
    number: int = 0


def origin(operation: str = "", number: int = 0) -> Origin:
    """Where the running kernel is now."""
    frame = inspect.currentframe()
    while frame and (module := str(frame.f_globals.get("__name__"))) != "tailrace.hw.hls.trace":
        if module.startswith("tailrace.designs") or not module.startswith(_LIBRARIES):
            return Origin(frame.f_code.co_filename, frame.f_lineno, operation, number)
        frame = frame.f_back
    return Origin("", 0, operation, number)


@dataclass(frozen=True, eq=False)
class Node:
    """One primitive applied to earlier nodes.

    A boolean node keeps the format of the numbers that it came from. A fixed-point node's operands may
    have any fixed-point formats; a floating-point node's have its own. A constant's detail is its value
    in hexadecimal. A node `is_streamed` if it depends on a scalar argument.
    """

    primitive: str
    operands: tuple["Node", ...]
    format: Format
    is_boolean: bool
    detail: Any
    number: int
    origin: Origin
    is_streamed: bool = False


class KernelGraph:
    """Owns nodes, and makes each distinct one once."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Hashable, Node] = {}

    def node(
        self,
        primitive: str,
        operands: tuple[Node, ...],
        format: Format,
        *,
        is_boolean: bool = False,
        detail: Hashable = None,
        is_streamed: bool = False,
    ) -> Node:
        """The one node with this definition."""
        key = (primitive, operands, format, is_boolean, detail)
        if key not in self._known:
            if len(self._known) >= MOST_OPERATIONS:
                raise InputError(
                    f"the kernel has over {MOST_OPERATIONS:,} operations, more than any part holds; "
                    "loops are unrolled, so stream their data instead"
                )
            number, is_streamed = len(self.nodes), is_streamed or any(x.is_streamed for x in operands)
            self.nodes.append(Node(*key, number, origin(primitive, number), is_streamed))
            self._known[key] = self.nodes[-1]
        return self._known[key]


@dataclass(frozen=True, eq=False)
class Variable:
    """An argument, parameter or result: an array of nodes in one format. A scalar has shape ().

    `trusted` has the kernel's inputs that would give a wrong number, and not NaN, outside their ranges.
    """

    name: str
    format: Format | Boolean
    nodes: NDArray[Any]
    default: ArrayLike | None = None
    range: Interval = UNBOUNDED
    trusted: Collection[Node] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one value."""
        return self.nodes.shape

    def as_array(self, values: ArrayLike) -> NDArray[Any]:
        """A user's values or patterns, checked to be [..., *shape]."""
        refuse_masked(values, self.name)
        try:
            array = np.asarray(values)
        except ValueError:
            raise InputError(f"the rows of {self.name} differ in length") from None
        if array.shape[max(array.ndim - len(self.shape), 0) :] != self.shape:
            raise InputError(f"{self.name} has the shape {array.shape}, which must end in {self.shape}")
        # NumPy takes a list with integers on both sides of 2**63 for floats, which loses bits.
        is_rounded = array.dtype.kind == "f" and isinstance(values, list) and np.any(array >= 2.0**63)
        return np.array(values, dtype=object) if is_rounded else array

    def encode(self, values: ArrayLike, raw: bool = False) -> Patterns:
        """A user's values as bit patterns. With `raw` they are patterns already.

        Values that overflow a fixed-point format, or break a range that the hardware trusts, are refused.
        """
        try:
            patterns = pattern_array(values, self.format) if raw else self._rounded(values)
            if self.range != UNBOUNDED and self.nodes.flat[0] in self.trusted:
                self._check_range(patterns)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        return patterns

    def encode_setting(self, value: ArrayLike, raw: bool = False) -> Patterns:
        """A parameter's value as bit patterns. One that rounds to zero or to infinity is refused too."""
        patterns = self.encode(value, raw)
        if not raw:
            given, rounded = real_array(value), self.format.decode(patterns)
            if np.any(is_lost := np.isinf(rounded) & np.isfinite(given) | (given != 0) & ~rounded.any()):
                raise InputError(
                    f"{self.name}: {given[is_lost][0]:g} would be {rounded[is_lost][0]:g} in {self.format}; "
                    f"give it a format that holds it, as in format={{{self.name!r}: ...}}"
                )
        return patterns

    def decode(self, patterns: Patterns) -> NDArray[Any]:
        """Bit patterns as the user's numbers."""
        return numbers_of(patterns, self.format)

    @property
    def limits(self) -> tuple[int, int]:
        """A fixed-point variable's range, rounded as its values are, in units of the last place."""
        assert isinstance(self.format, Fixed)
        least, greatest = self.format.units(replace(self.format, overflow="saturate").encode(self.range))
        return int(least), int(greatest)

    def _rounded(self, values: ArrayLike) -> Patterns:
        format = self.format
        if not isinstance(format, Fixed):
            return format.encode(values)
        if np.any(overflows := format.overflows(values)):
            least, greatest = (math.ldexp(end, -format.fraction_bits) for end in format.limits)
            raise InputError(
                f"{np.asarray(values)[overflows][0]} lies outside {format}, which holds {least:.10g} to "
                f"{greatest:.10g}; use a wider format, or first saturate or wrap the values with tr.cast"
            )
        return replace(format, overflow="saturate").encode(values)

    def _check_range(self, patterns: Patterns) -> None:
        format = self.format
        if isinstance(format, Fixed):
            values, (least, greatest) = format.units(patterns), self.limits
        else:
            values, (least, greatest) = format.decode(patterns), format.decode(format.encode(self.range))
        if np.any(is_outside := (values < least) | (values > greatest)):
            raise InputError(
                f"{format.decode(patterns)[is_outside][0]:.10g} lies outside its declared range, "
                f"{self.range[0]:.10g} to {self.range[1]:.10g}; widen that in ranges="
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel:
    """A traced function. Arguments stream; parameters hold for a batch.

    If it `is_fused`, its sums and products of floats are rounded only where something else reads them.
    """

    name: str
    arguments: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    results: tuple[Variable, ...]
    returns_tuple: bool
    is_fused: bool = False

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node that a result depends on, operands first."""
        return ancestors(node for result in self.results for node in result.nodes.flat)

    def table_argument(self, node: Node) -> Format:
        """The format that a "table" node's hardware takes.

        The calls of a loadable table share their entries, so in fixed point it is one that holds them all.
        """
        own = node.operands[0].format
        if node.detail.name is None or not isinstance(own, Fixed):
            return own
        formats = (
            n.operands[0].format for n in self.nodes if n.primitive == "table" and n.detail is node.detail
        )
        return common_format(format for format in formats if isinstance(format, Fixed))

    def uses(self, variable: Variable) -> bool:
        """Whether a result depends on it."""
        return not set(self.nodes).isdisjoint(variable.nodes.flat)

    def package(self, patterns: Mapping[str, Patterns], shape: tuple[int, ...], raw: bool) -> Any:
        """A batch of results as the function would have returned them, with that leading shape."""
        values = [patterns[r.name] if raw else r.decode(patterns[r.name]) for r in self.results]
        shaped = [value.reshape(shape + r.shape)[()] for r, value in zip(self.results, values, strict=True)]
        return tuple(shaped) if self.returns_tuple else shaped[0]


def ancestors(roots: Iterable[Node]) -> list[Node]:
    """These nodes and all that they depend on, operands first."""
    found: set[Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.operands
    return sorted(found, key=lambda node: node.number)


def common_format(formats: Iterable[Format]) -> Format:
    """The format of an operation on these: the narrowest float that holds the floats, if there are any.

    Otherwise it is the narrowest fixed point that holds them all. It rounds and overflows as the first,
    where NumPy's integer types come last.
    """
    distinct = sorted(dict.fromkeys(formats), key=is_numpy_integer)
    if len(distinct) == 1:
        return distinct[0]
    if floats := [format for format in distinct if isinstance(format, Float)]:
        return Float(
            max(format.exponent_bits for format in floats),
            max(format.fraction_bits for format in floats),
            subnormals=any(format.subnormals for format in floats),
        )
    fixed = [format for format in distinct if isinstance(format, Fixed)]
    signed = any(format.signed for format in fixed)
    return Fixed(
        max(format.integer_bits + (signed and not format.signed) for format in fixed),
        max(format.fraction_bits for format in fixed),
        signed,
        rounding=fixed[0].rounding,
        overflow=fixed[0].overflow,
    )


def elementwise(function: Any, array: NDArray[Any]) -> NDArray[Any]:
    """An object array of the function's values, with the same shape."""
    return np.fromiter(map(function, array.flat), dtype=object, count=array.size).reshape(array.shape)
