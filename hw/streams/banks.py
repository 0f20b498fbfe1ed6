"""A bank works out long sums of products over several cycles, with few multipliers and an accumulator a sum.

The sums of one bank have the same operands, as in a matrix times a vector, and so share its multiplexers.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Mux, Signal

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.datapath import Datapath
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area, multiplexer
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Word
from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.mux import select
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, Integer, Value
from tailrace.hw.programs.machine.signals import resized, shape_of
from tailrace.hw.programs.schedule.operators import Operator
from tailrace.hw.streams.fixed import circuit_of
from tailrace.hw.streams.taps import Tap
from tailrace.hw.streams.windows import READ_CYCLES, Window, build_window, window_of

Column: TypeAlias = tuple[Value, ...]
"""What one input of a multiplier is in each step."""


class Row(NamedTuple):
    """`bias` + Σ factor × operand, as a factor for each operand."""

    factors: dict[Value, Value]
    bias: int


class _Lane(NamedTuple):
    """The columns of `factor` × (`operand` + `sign` × `partner`)."""

    factor: int
    operand: int
    partner: int
    sign: int


class _Group(NamedTuple):
    """The lanes of a sum. With `low_bits`, each product holds that of a second sum above those."""

    lanes: tuple[_Lane, ...]
    low_bits: int


@dataclass(frozen=True, eq=False)
class Bank:
    """The detail of a "bank" value, whose bits are its sums from the lowest up.

    `circuit` takes the columns. A column's window, if it has one, gives some of its steps their operands.
    """

    steps: int
    columns: tuple[Column, ...]
    windows: tuple[Window | None, ...]
    operands: tuple[Value, ...]
    circuit: Circuit
    sums: tuple[Integer, ...]
    biases: tuple[int, ...]
    partials: tuple[Integer, ...]

    @property
    def lead(self) -> int:
        """The cycles from a step to its multiplexers."""
        return READ_CYCLES * any(self.windows)


def bank_of(rows: Sequence[Row], interval: int, timing: Timing, taps: Mapping[Value, Tap]) -> list[Value]:
    """The sums. Their operands must hold still for up to `interval` cycles."""
    pairs, sign = [(x, FALSE) for x in dict.fromkeys(x for row in rows for x in row.factors)], 1
    for own in (1, -1) if len(rows) == 1 else ():
        folded = _folded(rows[0], own)
        if -(-len(folded) // interval) < -(-len(pairs) // interval):
            pairs, sign = folded, own
    lanes = -(-len(pairs) // interval)
    steps = -(-len(pairs) // lanes)
    pairs += [(FALSE, FALSE)] * (lanes * steps - len(pairs))
    chunks = [pairs[lane * steps : (lane + 1) * steps] for lane in range(lanes)]
    columns: dict[Column, int] = {}

    def column(entries: Sequence[Value]) -> int:
        return columns.setdefault(tuple(entries), len(columns))

    def lane(chunk: Sequence[tuple[Value, Value]], factor: Callable[[Value], Value]) -> _Lane:
        some = factor(chunk[0][0])  # for a step that only pads
        factors = column([some if x is FALSE else factor(x) for x, _ in chunk])
        return _Lane(factors, column([x for x, _ in chunk]), column([y for _, y in chunk]), sign)

    groups, pending = [], list(rows)
    while pending:
        low = pending.pop(0)
        bits = _packed_width(low, pending[0], timing) if pending else 0
        high = pending.pop(0) if bits else Row({}, 0)
        factor = functools.partial(_factor, low, high, bits)
        groups.append(_Group(tuple(lane(chunk, factor) for chunk in chunks), bits))
    types = tuple(functools.reduce(values.union, (x.type for x in own)) for own in columns)
    circuit, partials = circuit_of(_step, (tuple(groups),), types)
    windows = tuple(window_of(own, taps) for own in columns)
    read = [x for pair in zip(columns, windows, strict=True) for x in _untapped(*pair)]
    read += [x for window in windows if window for x in (window.newest, window.when)]
    operands = tuple(dict.fromkeys(x for x in read if x.symbols))
    sums = tuple(
        values.linear([(row.bias, 1), *((1, x * y) for x, y in row.factors.items())]).range for row in rows
    )
    biases = tuple(row.bias for row in rows)
    bank = Bank(steps, tuple(columns), windows, operands, circuit, sums, biases, tuple(partials))
    joined = values.operation("bank", operands, bank, Integer.of(sum(x.width for x in sums), signed=False))
    starts = itertools.accumulate((x.width for x in sums), initial=0)
    return [values.bits(joined >> start, type) for start, type in zip(starts, sums, strict=False)]


def _untapped(column: Column, window: Window | None) -> list[Value]:
    """The entries that the window does not give."""
    return [x for at, x in enumerate(column) if not window or window.ages[at] is None]


def _folded(row: Row, sign: int) -> list[tuple[Value, Value]]:
    """Its operands, in pairs where their constants are equal, or opposite, as in a symmetric filter."""
    waiting: dict[int | None, Value] = {}
    partners: dict[Value, Value] = {}
    for operand, factor in row.factors.items():
        if factor.constant is not None and sign * factor.constant in waiting:
            partners[waiting.pop(sign * factor.constant)] = operand
        else:
            waiting[factor.constant], partners[operand] = operand, FALSE
    return list(partners.items())


def _factor(low: Row, high: Row, bits: int, operand: Value) -> Value:
    own = low.factors.get(operand, FALSE)
    return own + (high.factors.get(operand, FALSE) << bits) if bits else own


def _packed_width(low: Row, high: Row, timing: Timing) -> int:
    """The bits of the lower one's products, if one DSP can make both rows' from one operand. Else 0."""
    both = [*low.factors.items(), *high.factors.items()]
    if any(factor.constant is None for _, factor in both) or not timing.has_dsps:
        return 0
    signed = functools.partial(functools.reduce, values.union)
    operand: Integer = signed([x.type for x, _ in both], Integer(-1, 0))
    factor: Integer = signed([y.type for _, y in both], Integer(-1, 0))
    bits = (values.symbol("x", operand) * values.symbol("y", factor)).range.width
    long, short = timing.family.multiplier
    return bits if bits + factor.width < long and operand.width <= short else 0


def _step(groups: Sequence[_Group], *columns: Word) -> list[Word]:
    """What one step adds to each sum."""
    partials = []
    for lanes, bits in groups:
        operands = [
            columns[x.operand] + columns[x.partner] if x.sign > 0 else columns[x.operand] - columns[x.partner]
            for x in lanes
        ]
        products = [operand * columns[lane.factor] for operand, lane in zip(operands, lanes, strict=True)]
        if bits:  # a negative lower product has borrowed from the upper
            partials += [
                tree([x.wrap(bits) for x in products]),
                tree([(x >> bits) + x[bits - 1] for x in products]),
            ]
        else:
            partials.append(tree(products))
    return partials


def tree(terms: Sequence[Word]) -> Word:
    """Their sum, by a balanced tree."""
    half = len(terms) // 2
    return tree(terms[:half]) + tree(terms[half:]) if half else terms[0]


@functools.lru_cache(maxsize=256)
def operator_of(bank: Bank, timing: Timing) -> Operator:
    """Its multiplexers take a cycle, its circuit some more, and its accumulators one after the last step."""
    staging, family = Staging(bank.circuit, timing), timing.family
    area = datapath_area(staging) + Area(luts=2 * math.log2(bank.steps + 1), ffs=staging.latency)
    for column, window, port in zip(bank.columns, bank.windows, bank.circuit.arguments, strict=True):
        constants = [x.detail for x in column if x.constant is not None]
        if len(constants) < len(column):
            options = len(_untapped(column, window)) + bool(window)
            area += multiplexer(options, port.width, family) + Area(ffs=port.width)
            area += window.area(port.width, family) if window else Area()
        else:
            patterns = {tuple(x >> bit & 1 for x in constants) for bit in range(port.width)}
            depth = math.ceil(bank.steps / 2**family.lut_inputs)
            area += Area(luts=depth, ffs=1) * sum(len(set(x)) > 1 for x in patterns)
    bits = sum(x.width for x in bank.sums)
    return Operator(
        bank.lead + staging.latency + bank.steps + 1,
        0.0,
        area + Area(luts=bits, ffs=3 * bits),
        staging=staging,
    )


def build(
    m: Module, bank: Bank, staging: Staging, start: hdl.Value, read: Callable[[int, int], hdl.Value]
) -> hdl.Value:
    """Its value. `read` gives the operand at a place, as it is so many cycles after `start`."""
    step = Signal(range(bank.steps), name="step")
    is_last = step == bank.steps - 1
    m.d.sync += step.eq(Mux(is_last, 0, step + (start | step.any())))
    m.submodules += (datapath := Datapath(staging))
    places, choice = {x: at for at, x in enumerate(bank.operands)}, taps(m, step, bank.lead, name="step")[-1]

    def operand(x: Value, cycle: int, width: int) -> hdl.Value:
        shape = hdl.unsigned(width)
        return resized(read(places[x], cycle), shape) if x.symbols else Const(x.detail, shape)

    for column, window, port in zip(bank.columns, bank.windows, bank.circuit.arguments, strict=True):
        if window:
            newest, shifts = operand(window.newest, 0, port.width), operand(window.when, bank.steps - 1, 1)
            tap = Signal(port.width, name="tap")
            m.d.comb += tap.eq(build_window(m, window, start, step, newest, shifts))
        sources = [
            tap if window and window.ages[at] is not None else operand(x, bank.lead + at, port.width)
            for at, x in enumerate(column)
        ]
        chosen = Signal(port.width, name="factor", reset_less=True)
        m.d.sync += chosen.eq(select(choice, sources) if _untapped(column, window) else tap)
        m.d.comb += datapath.arguments[port.name].eq(chosen)
    begins, totals = taps(m, start, bank.lead + 1 + staging.latency, name="begins")[-1], []
    for port, partial, type, bias in zip(
        bank.circuit.results, bank.partials, bank.sums, bank.biases, strict=True
    ):
        term, total = (
            Signal(shape_of(x), name=name, reset_less=True)
            for x, name in ((partial, "term"), (type, "total"))
        )
        m.d.sync += [
            term.eq(datapath.results[port.name]),
            total.eq(term + Mux(begins, Const(bias, total.shape()), total)),
        ]
        totals.append(total)
    return Cat(totals)
