"""A stream's operators. One is shared only where that saves something: else it is made for its one value."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.operations import Operation
from tailrace.hw.programs.ir.values import Integer, Value
from tailrace.hw.programs.schedule.operators import Catalog, Operator, general, staged
from tailrace.hw.streams import banks

SMALLEST_SHARED = 1.2
"""LUTs for each bit of its operands. A smaller operator costs little more than its multiplexers would."""


class StreamCatalog(Catalog):
    """Values that are `shareable` may have a unit in common.

    Besides a machine's operations it has "bank", and "store", which is all of a turn's writes to a RAM: its
    operands are the token, their parts, and the loads that must come first. Its detail is how many they are.
    """

    def __init__(self, timing: Timing, shareable: Sequence[Value]) -> None:
        super().__init__(timing)
        self._kinds = {
            x: general(x) for x in shareable if x.op not in ("bank", "load", "store") and x.operands
        }
        products: dict[tuple[int, ...], list[Value]] = defaultdict(list)
        for value in (x for x in shareable if x.op == "multiply"):
            widths = [_signed_width(x) for x in factors_of(value)]
            products[
                tuple(-(-own // port) for own, port in zip(widths, timing.family.multiplier, strict=True))
            ].append(value)
        for group in products.values():
            widths = [max(_signed_width(factors_of(x)[at]) for x in group) for at in (0, 1)]
            types = tuple(Integer.of(width, signed=True) for width in widths)
            product = Integer.of(max(x.type.width for x in group) + 1, signed=True)
            self._kinds |= dict.fromkeys(group, Operation("multiply", types, None, product))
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
        return staged(Operation.of(value), self.timing, False)


def factors_of(product: Value) -> list[Value]:
    """The wider first, as a shared multiplier takes them."""
    return sorted(product.operands, key=_signed_width, reverse=True)


def _signed_width(value: Value) -> int:
    return values.union(value.type, Integer(-1, 0)).width
