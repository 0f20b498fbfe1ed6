"""Small pieces of an engine: registers, shared multiplexers, delay lines, and the logic of gates."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal

from tailrace.hw.fabric.delay import delay
from tailrace.hw.programs.ir.values import Integer, Type, Value


def shape_of(type: Type) -> Shape:
    """An integer is a number, and anything else its bit pattern."""
    return Shape(type.width, isinstance(type, Integer) and type.signed)


def resized(value: hdl.Value, shape: Shape) -> hdl.Value:
    """Cut off, or extended according to its own sign."""
    if value.shape() == shape:
        return value
    if (missing := shape.width - len(value)) > 0:
        value = Cat(value, value[-1].replicate(missing) if value.shape().signed else Const(0, missing))
    return value[: shape.width].as_signed() if shape.signed else value[: shape.width]


def any_of(bits: Sequence[hdl.Value]) -> hdl.Value:
    """Whether one of them is high."""
    return bits[0] if len(bits) == 1 else Cat(bits).any() if bits else Const(0)


def flag(m: Module, name: str, following: hdl.Value) -> Signal:
    """A bit of control, one cycle later."""
    bit = Signal(name=name)
    m.d.sync += bit.eq(following)
    return bit


def latch(m: Module, name: str, *, set: hdl.Value, clear: hdl.Value) -> Signal:
    """A bit of control that is high from the cycle after `set` up to the next `clear`."""
    bit = Signal(name=name)
    m.d.sync += bit.eq(set | bit & ~clear)
    return bit


def load(m: Module, register: Signal, *sources: tuple[hdl.Value, hdl.Value]) -> Signal:
    """Gives the register the value of whichever source is enabled, which at most one is."""
    chosen = sources[-1][1]
    for enable, value in sources[:-1]:
        chosen = Mux(enable, value, chosen)
    with m.If(any_of([enable for enable, _ in sources])):
        m.d.sync += register.eq(chosen)
    return register


def gate(value: Value, operands: Sequence[Any]) -> hdl.Value:
    """The logic of a value that `Catalog` calls a gate or wiring."""
    match value.op, operands:
        case "wrap" | "within" | "bits", (x,):
            result = x
        case "shift_right", (x, _):
            result = x.shift_right(min(value.operands[1].detail, len(x) - x.shape().signed))
        case "primitive", (x,):
            result = Cat(x[:-1], ~x[-1] if value.detail[0] == "negative" else 0)
        case "linear", _:
            result = _sum(value, operands)
        case "and", (a, b):
            result = a & b
        case "or", (a, b):
            result = a | b
        case "xor", (a, b):
            result = a ^ b
        case "less", (a, b):
            result = a[-1] if value.operands[1].constant == 0 else a < b
        case "equal", (a, b):
            result = a == b
        case "minimum", (a, b):
            result = Mux(a < b, a, b)
        case "maximum", (a, b):
            result = Mux(a < b, b, a)
        case "select", (condition, a, b):
            result = Mux(condition, a, b)
        case _:
            raise AssertionError(f"{value!r} is no gate")
    return resized(result, shape_of(value.type))


def _sum(value: Value, operands: Sequence[hdl.Value]) -> hdl.Value:
    coefficients, offset = value.detail
    total = Const(offset) if offset or max(coefficients) < 0 else None
    for coefficient, operand in sorted(
        zip(coefficients, operands, strict=True), key=lambda pair: pair[0] < 0
    ):
        term = operand.shift_left(abs(coefficient).bit_length() - 1)
        total = term if total is None else total + term if coefficient > 0 else total - term
    return total


class Bus:
    """A register with many sources, at most one of them selected in a cycle. `valid` says that one was."""

    def __init__(self, name: str, width: int) -> None:
        self.payload = Signal(width, name=name, reset_less=True)
        self.valid = Signal(name=f"{name}_valid")
        self._sources: dict[object, tuple[hdl.Value, list[hdl.Value]]] = {}

    def drive(self, select: hdl.Value, value: hdl.Value | int = 0) -> None:
        """Adds a source. A signed one is extended with its sign."""
        source = hdl.Value.cast(value)
        key = source.value if isinstance(source, Const) else id(source)
        self._sources.setdefault(key, (source, []))[1].append(select)

    def connect(self, m: Module) -> None:
        """Call this once all sources are known."""
        sources = [
            (resized(x, self.payload.shape()), any_of(selects)) for x, selects in self._sources.values()
        ]
        m.d.sync += self.valid.eq(any_of([select for _, select in sources]))
        terms = [x if len(sources) == 1 else Mux(select, x, 0) for x, select in sources]
        while len(terms) > 1:
            terms = [a | b for a, b in zip(terms[::2], terms[1::2], strict=False)] + terms[len(terms) & ~1 :]
        m.d.sync += [self.payload.eq(term) for term in terms]


class DelayLines:
    """Signals as they were some cycles ago. All taps of one signal are on one line."""

    def __init__(self) -> None:
        self._taps: dict[int, dict[int, hdl.Value]] = defaultdict(dict)

    def tap(self, value: hdl.Value, age: int, name: str) -> hdl.Value:
        """The value, that many cycles later."""
        taps = self._taps[id(value)]
        taps[0] = value
        if age not in taps:
            taps[age] = Signal(value.shape(), name=f"{name}_d{age}")
        return taps[age]

    def connect(self, m: Module) -> None:
        """Call this once all taps are known."""
        for number, taps in enumerate(self._taps.values()):
            for before, age in pairwise(sorted(taps)):
                name = f"{taps[age].name.rpartition('_')[0]}_line{number}_{before}"
                m.d.comb += taps[age].eq(delay(m, taps[before], age - before, name=name))
