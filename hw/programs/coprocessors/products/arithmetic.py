"""What a cell computes in a cycle, and the form in which it takes its operands."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tailrace.cores.formats import EXPONENT_BITS, Float
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word
from tailrace.cores.operators import dot
from tailrace.hw.programs.coprocessors.products.product import Recurrence, Term, in_order
from tailrace.hw.programs.ir import operations
from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.values import (
    TRUE,
    Integer,
    Value,
    operation,
    postorder,
    select,
    symbol,
    terms_of,
)

Element: TypeAlias = tuple[Value, ...]
"""An operand's values at one index, as the buffers and the cells hold them."""


class Arithmetic:
    """Takes the recurrence's own operations, one term after another.

    The sides that are `masked` may lack a term that the other side has, as in a triangle.
    """

    is_serial = True
    """Whether each term waits for the one before."""
    is_fused = False
    """Whether the bits depend on how many terms a step has."""

    def __init__(self, recurrence: Recurrence, masked: tuple[bool, bool]) -> None:
        self.recurrence, self.masked = recurrence, masked

    def encode(self, side: int, values: Sequence[Value], present: Value) -> Element:
        """The work that is done once for each element of an operand, not in each cell."""
        names = self.recurrence[1 + side]
        own = [self._normalized(name, x) for name, x in zip(names, values, strict=True)]  # type: ignore[arg-type]
        return (*own, present) if side == 0 or self.masked[side] else tuple(own)

    def step(self, lefts: Sequence[Element], rights: Sequence[Element]) -> Sequence[Value]:
        """The totals after those terms."""
        recurrence, totals = self.recurrence, self.recurrence.totals
        for left, right in zip(lefts, rights, strict=True):
            known = dict(zip(recurrence.totals, totals, strict=True))
            known |= dict(zip(recurrence.left, left, strict=False)) | dict(
                zip(recurrence.right, right, strict=False)
            )
            for x in self._products:
                known[x] = operation(
                    "primitive", (known[factor] for factor in x.operands), ("multiply", x.type), x.type
                )
            present = left[-1] & (right[-1] if self.masked[1] else TRUE)
            totals = tuple(
                _if_present(present, new, old)
                for new, old in zip(substituted(recurrence.steps, known), totals, strict=True)
            )
        return totals

    def model(self, recurrence: Recurrence, terms: Sequence[Term]) -> Sequence[Value]:
        """A `Step` with the bits of `step`."""
        return in_order(recurrence, terms)

    def element(self, side: int) -> Element:
        """New symbols for one."""
        names: Sequence[Value] = self.recurrence[1 + side]  # type: ignore[assignment]
        encoded = self.encode(side, names, symbol("present", Integer(0, 1)))
        return tuple(symbol(("left", "right")[side], x.type) for x in encoded)

    @functools.cached_property
    def _products(self) -> list[Value]:
        """The products of two operands that are used in nothing but products, and may be subnormal."""
        names, parts = {*self.recurrence.left, *self.recurrence.right}, postorder(self.recurrence.steps)
        found = [x for x in parts if _is_product(x) and names.issuperset(x.operands) and _wider(x.type)]
        others = {operand for x in parts if x not in found for operand in x.operands}
        return found if all(others.isdisjoint(x.operands) for x in found) else []

    def _normalized(self, name: Value, value: Value) -> Value:
        wider = _wider(value.type) if any(name in x.operands for x in self._products) else None
        return operations.cast(value, wider) if wider else value


class _Factors(NamedTuple):
    """Which values of the left and the right operand a sum multiplies."""

    left: int
    right: int


class FusedDot(Arithmetic):
    """Sums of products of floats, with one rounding for all the terms of a step."""

    is_serial, is_fused = False, True

    def __init__(
        self, recurrence: Recurrence, masked: tuple[bool, bool], factors: Sequence[_Factors]
    ) -> None:
        super().__init__(recurrence, masked)
        self._factors = factors

    def encode(self, side: int, values: Sequence[Value], present: Value) -> Element:
        own = []
        for x in values:
            assert isinstance(x.type, Float)
            factor = select(present, x, _zero(x, is_negative=side == 0))
            own += operations.call(dot.prepare_circuit(x.type, 1), [factor], [_prepared(x.type)])
        return (*own, present) if self.masked[side] else tuple(own)

    def step(self, lefts: Sequence[Element], rights: Sequence[Element]) -> Sequence[Value]:
        totals = []
        for total, at in zip(self.recurrence.totals, self._factors, strict=True):
            format = self.recurrence.left[at.left].type
            assert isinstance(format, Float) and isinstance(total.type, Float)
            a = [self._beside(y, 1, x[at.left], format) for x, y in zip(lefts, rights, strict=True)]
            b = [self._beside(x, 0, y[at.right], format) for x, y in zip(lefts, rights, strict=True)]
            totals += operations.call(
                dot.dot_circuit(format, len(a), total.type), [*a, *b, total], [total.type]
            )
        return totals

    def model(self, recurrence: Recurrence, terms: Sequence[Term]) -> Sequence[Value]:
        def factors(side: int, at: int) -> list[Value]:
            own = [(term.present, (term.left, term.right)[side][at]) for term in terms]
            return [select(present, x, _zero(x, is_negative=side == 0)) for present, x in own]

        pairs = zip(recurrence.totals, self._factors, strict=True)
        return [operations.dot(factors(0, at.left), factors(1, at.right), total) for total, at in pairs]

    def _beside(self, other: Element, side: int, factor: Value, format: Float) -> Value:
        """An absent element is a zero. The factor beside it must make their product -0, even if infinite."""
        if not self.masked[side]:
            return factor
        return select(other[-1], factor, operations.call(_finite(format, side), [factor], [factor.type])[0])


class IntegerDot(Arithmetic):
    """Sums of products of integers, whose order changes nothing. The terms of a step are added in a tree."""

    is_serial = False

    def __init__(
        self, recurrence: Recurrence, masked: tuple[bool, bool], factors: Sequence[_Factors]
    ) -> None:
        super().__init__(recurrence, masked)
        self._factors = factors

    def encode(self, side: int, values: Sequence[Value], present: Value) -> Element:
        return tuple(select(present, x, 0) for x in values)

    def step(self, lefts: Sequence[Element], rights: Sequence[Element]) -> Sequence[Value]:
        totals = []
        for total, at in zip(self.recurrence.totals, self._factors, strict=True):
            a, b = [x[at.left] for x in lefts], [y[at.right] for y in rights]
            totals += operations.call(
                _integer_dot(a[0].range, b[0].range, total.range, len(a)), [*a, *b, total], [total.type]
            )
        return totals


def arithmetic_for(recurrence: Recurrence, masked: tuple[bool, bool]) -> Arithmetic:
    """The smallest that keeps the recurrence's promises."""
    pairs = list(zip(recurrence.totals, recurrence.steps, strict=True))
    for kind, addend in ((IntegerDot, _integer_addend), (FusedDot, _float_addend)):
        found = [_factors(recurrence, addend(total, step)) for total, step in pairs]
        factors = [x for x in found if x]
        if len(factors) == len(found) and not (kind is FusedDot and recurrence.is_ordered):
            return kind(recurrence, masked, factors)
    return Arithmetic(recurrence, masked)


def _is(value: Value, primitive: str) -> bool:
    return value.op == "primitive" and value.detail[0] == primitive


def _is_product(value: Value) -> bool:
    """Whether it multiplies two floats of its own format."""
    return _is(value, "multiply") and all(x.type == value.type for x in value.operands)


def _factors(recurrence: Recurrence, term: Value | None) -> _Factors | None:
    for a, b in (term.operands, term.operands[::-1]) if term is not None else ():
        if a in recurrence.left and b in recurrence.right:
            return _Factors(recurrence.left.index(a), recurrence.right.index(b))
    return None


def _float_addend(total: Value, step: Value) -> Value | None:
    """The product that the step adds, which NumPy may widen first."""
    if not _is(step, "add") or step.operands[0] is not total:
        return None
    term = step.operands[1].operands[0] if _is(step.operands[1], "cast") else step.operands[1]
    return term if _is_product(term) and term.type.width <= total.type.width else None


def _integer_addend(total: Value, step: Value) -> Value | None:
    def unwrapped(x: Value) -> Value:
        is_harmless = x.op == "within" or (x.op == "wrap" and x.type.width >= total.type.width)
        return unwrapped(x.operands[0]) if is_harmless else x

    if not isinstance(total.type, Integer):
        return None
    terms, offset = terms_of(unwrapped(step))
    if offset or terms.pop(total, 0) != 1 or list(terms.values()) != [1]:
        return None
    term = unwrapped(next(iter(terms)))
    return term if term.op == "multiply" else None


def _if_present(present: Value, new: Value, old: Value) -> Value:
    """For a sum it is cheaper to add a zero than to keep the old total."""
    if (_is(new, "add") or _is(new, "subtract")) and new.operands[0] is old:
        term = select(present, new.operands[1], _zero(old, is_negative=_is(new, "add")))
        return operation("primitive", (old, term), new.detail, new.type)
    return select(present, new, old)


def _zero(like: Value, *, is_negative: bool) -> Value:
    assert isinstance(like.type, Float)
    return operations.number(-0.0 if is_negative else 0.0, like.type)


def _wider(format: object) -> Float | None:
    """A format in which that one's subnormal numbers are normal, so that no cell need normalise them."""
    if not isinstance(format, Float) or not format.subnormals:
        return None
    bits = (format.bias + format.fraction_bits).bit_length() + 1
    return Float(bits, format.fraction_bits) if bits in EXPONENT_BITS else None


def _prepared(format: Float) -> Integer:
    return Integer.of(dot.prepared_width(format), signed=False)


@functools.cache
def _finite(format: Float, sign: int) -> Circuit:
    graph = Graph()
    x = Port.input(graph, "x", dot.prepared_width(format))
    return Circuit(
        graph=graph, arguments=(x,), results=(Port.of("result", x.width, [dot.finite(x.word, format, sign)]),)
    )


@functools.cache
def _integer_dot(left: Integer, right: Integer, total: Integer, terms: int) -> Circuit:
    graph = Graph()
    a, b = Port.input(graph, "a", left.width, (terms,)), Port.input(graph, "b", right.width, (terms,))
    addend = Port.input(graph, "addend", total.width)
    read = operations.read_pattern
    sums: list[Word] = [read(x, left) * read(y, right) for x, y in zip(a.words, b.words, strict=True)]
    while len(sums) > 1:
        sums = [x + y for x, y in zip(sums[::2], sums[1::2], strict=False)] + sums[len(sums) & ~1 :]
    result = Port.of("result", total.width, [(sums[0] + addend.word)[: total.width]])
    return Circuit(graph=graph, arguments=(a, b, addend), results=(result,))
