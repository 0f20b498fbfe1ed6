"""A stream's operators. One is shared only where that saves something: else it is made for its one value."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Word
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.operations import Operation
from tailrace.hw.programs.ir.values import FALSE, Integer, Value, as_value
from tailrace.hw.programs.schedule.operators import Catalog, Operator, general, staged
from tailrace.hw.streams import banks
from tailrace.hw.streams.fixed import circuit_of

_PRODUCTS = ("multiply", "multiply_add")
SMALLEST_SHARED = 1.2
"""LUTs for each bit of its operands. A smaller operator costs little more than its multiplexers would."""


class StreamCatalog(Catalog):
    """Values that are `shareable` may have a unit in common.

    Besides a machine's operations it has "bank", "multiply_add", and "store", which is all of a turn's writes
    to a RAM. Its operands are the token, their parts, and the loads that must come first; its detail is how
    many they are.
    """

    def __init__(self, timing: Timing, shareable: Sequence[Value]) -> None:
        super().__init__(timing)
        self._kinds = {
            x: general(x)
            for x in shareable
            if x.op not in ("bank", "load", "store", *_PRODUCTS) and x.operands
        }
        products: dict[tuple[int, ...], list[Value]] = defaultdict(list)
        for value in (x for x in shareable if x.op in _PRODUCTS):
            widths = zip(map(_signed_width, _factors(value)), timing.family.multiplier, strict=False)
            products[tuple(-(-own // port) for own, port in widths)].append(value)
        for group in products.values():
            self._kinds |= dict.fromkeys(group, _multiplier(group))
        self._counts = Counter(self._kinds.values())

    @property
    def write_delay(self) -> float:
        """None: a register has one source, and its enable and reset are the flip-flop's own."""
        return 0.0

    def _staged(self, value: Value) -> Operator:
        delays = self.timing.family.delays
        if value.op == "bank":
            return banks.operator_of(value.detail, self.timing)
        if value.op == "load":
            return Operator(1, min(delays.block_ram, self.timing.budget))
        if value.op == "store":
            return Operator(value.detail - 1, self.lut + delays.memory_entry)
        if value in self._kinds and self._counts[kind := self._kinds[value]] > 1:
            unit = staged(kind, self.timing, True)
            if unit.area.dsps or unit.area.brams or unit.area.luts > SMALLEST_SHARED * unit.operand_bits:
                return unit
        operation = Operation.of(value)
        return staged(
            _with_addend(operation) if value.op == "multiply_add" else operation, self.timing, False
        )


def multiply_add(factors: Sequence[Value], constant: int) -> Value:
    """Their product plus the constant, which a DSP adds for nothing. That is half a place, as a rule."""
    total = factors[0] * factors[1] + constant
    is_product = all(x.constant is None for x in factors)
    return (
        values.operation("multiply_add", [*factors, as_value(constant)], None, total.type)
        if is_product
        else total
    )


def columns_of(unit: Operator, uses: Sequence[Value]) -> list[tuple[Value, ...]]:
    """For each of the unit's arguments, what it is for each of those values."""
    assert unit.operation
    rows = (_factors(x) if x.op in _PRODUCTS else x.operands for x in uses)
    pairs = zip(zip(*rows, strict=True), unit.operation.operands, strict=False)
    return [column for column, operand in pairs if not isinstance(operand, Value)]


def _factors(product: Value) -> list[Value]:
    """The wider first, as a shared multiplier takes them, and then the addend."""
    return [*sorted(product.operands[:2], key=_signed_width, reverse=True), *product.operands[2:], FALSE][:3]


def _multiplier(products: Sequence[Value]) -> Operation:
    """One that can make any of them."""
    *factors, addends = zip(*map(_factors, products), strict=True)
    types = tuple(Integer.of(max(map(_signed_width, own)), signed=True) for own in factors)
    result = Integer.of(max(x.type.width for x in products) + 1, signed=True)
    if set(addends) == {FALSE}:
        return Operation("multiply", types, None, result)
    addend = (
        addends[0] if len(set(addends)) == 1 else functools.reduce(values.union, (x.type for x in addends))
    )
    return _with_addend(Operation("multiply_add", (*types, addend), None, result))


def _with_addend(operation: Operation) -> Operation:
    """A "multiply_add" as a circuit."""
    types = tuple(x.type if isinstance(x, Value) else x for x in operation.operands)
    return replace(
        operation, op="circuit", detail=circuit_of(_multiply_add, (operation.type.width,), types)[0]
    )


def _multiply_add(width: int, a: Word, b: Word, addend: Word) -> list[Word]:
    return [(a * b + addend)[:width]]


def _signed_width(value: Value) -> int:
    return values.union(value.type, Integer(-1, 0)).width
