"""The hardware that computes each value, with its time and area on a part.

Wiring costs nothing. A gate is a simple integer operation, which chains with others within a cycle. All else
is a word graph, pipelined as a kernel is. The large ones are *units*, which values share.
"""

import functools
from dataclasses import dataclass, field, replace

from tailrace.cores.formats import Float
from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.operations import Operation
from tailrace.hw.programs.ir.values import FALSE, Integer, Type, Value

SMALLEST_UNIT = 150
"""LUTs. A smaller operator costs less than the multiplexers that would share it."""
LONGEST_CHAIN = 6
"""Of integers that a pipeline adds one after another. More of them are added in a tree."""
# Integer operands of a unit are widened to one of these, or to a multiple of the last, so that more share it.
_UNIT_WIDTHS = (10, 18, 33)
_SIGN_CHANGES = ("negative", "absolute")


@dataclass(frozen=True, eq=False)
class Operator:
    """The result comes `cycles` cycles after the operands, and `delay` nanoseconds into that cycle.

    With no cycles, `delay` adds to the operands' own. A unit has a register on each side, which `cycles` and
    `area` include. `operation` has the operands that the `staging` takes.
    """

    cycles: int = 0
    delay: float = 0.0
    area: Area = field(default_factory=Area)
    is_unit: bool = False
    operation: Operation | None = None
    staging: Staging | None = None

    @property
    def operand_bits(self) -> int:
        """Of the staging's arguments."""
        return sum(port.width for port in self.staging.netlist.circuit.arguments) if self.staging else 0


WIRING = Operator()


def is_wiring(value: Value) -> bool:
    """Whether each bit is a constant, or a bit of one operand, perhaps inverted."""
    match value.op:
        case "wrap" | "within" | "bits":
            return True
        case "shift_right":
            return value.operands[1].constant is not None
        case "and" | "or" | "xor":
            return value.operands[0].constant is not None
        case "less":
            return value.operands[1] is FALSE
        case "linear":
            (first, *others), offset = value.detail
            return not others and not offset and first > 0 and first.bit_count() == 1
        case "primitive":
            return value.detail[0] in _SIGN_CHANGES
    return False


def wired_from(value: Value) -> Value:
    """The operand of wiring."""
    return next(operand for operand in value.operands if operand.constant is None)


class Catalog:
    """The operators of one part at one clock."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self._known: dict[Value, Operator] = {}

    def __getitem__(self, value: Value) -> Operator:
        if value not in self._known:
            found = WIRING if is_wiring(value) else self._gate(value)
            if found is None or found.delay > self.timing.budget:
                found = self._staged(value)
            self._known[value] = found
        return self._known[value]

    @property
    def lut(self) -> float:
        """The delay of one level of logic."""
        return self.timing.family.delays.lut

    @property
    def write_delay(self) -> float:
        """Of the multiplexer before a variable's register."""
        return self.lut

    def _staged(self, value: Value) -> Operator:
        return staged(general(value), self.timing)

    def _gate(self, value: Value) -> Operator | None:
        timing, width = self.timing, value.type.width
        widest = max(operand.type.width for operand in value.operands)
        choice = self.lut + timing.broadcast(width)
        match value.op:
            case "linear" if all(abs(c).bit_count() == 1 for c in value.detail[0]):
                coefficients, offset = value.detail
                adders = len(coefficients) - (not offset and max(coefficients) > 0)
                delay, luts = adders * timing.adder(width), adders * width
            case "and" | "or" | "xor":
                delay, luts = self.lut if width > 1 else self.lut / 2, width
            case "select":
                delay, luts = choice, width
            case "less":
                delay, luts = timing.adder(widest), widest
            case "equal":
                delay, luts = self.lut + timing.reduction(widest), (widest + 1) // 2
            case "minimum" | "maximum":
                delay, luts = timing.adder(widest) + choice, widest + width
            case _:
                return None
        return Operator(delay=delay, area=Area(luts=luts))


def general(value: Value) -> Operation:
    """The value's operation in the form that most others can share."""
    operation = Operation.of(value)
    if value.op == "primitive":
        if value.detail[0] == "power":  # a constant base or exponent saves half of it
            return operation
        if value.detail[0] == "multiply" and any(map(_is_power_of_two, value.operands)):
            return operation
        return replace(operation, operands=tuple(_widened(operand.type) for operand in value.operands))
    is_by_constant = value.operands[-1].constant is not None
    if value.op == "multiply" or (value.op in ("floor_divide", "remainder") and not is_by_constant):
        operands = [_widened(operand.type) for operand in value.operands]
        widths = [operand.width for operand in operands]
        width = sum(widths) if value.op == "multiply" else max(widths) + 1
        return Operation(value.op, tuple(operands), None, Integer.of(width, signed=True))
    return operation


def _is_power_of_two(value: Value) -> bool:
    format, pattern = value.type, value.constant
    return isinstance(format, Float) and pattern is not None and not pattern % (1 << format.fraction_bits)


def _widened(type: Type) -> Type:
    if not isinstance(type, Integer):
        return type
    needed, step = type.width + (not type.signed), _UNIT_WIDTHS[-1]
    width = next((width for width in _UNIT_WIDTHS if needed <= width), -(-needed // step) * step)
    return Integer.of(width, signed=True)


@functools.lru_cache(maxsize=1024)
def _pipelined(operation: Operation, timing: Timing) -> tuple[Staging, Area]:
    staging = Staging(operation.circuit(), timing)
    return staging, datapath_area(staging)


@functools.lru_cache(maxsize=1024)
def staged(operation: Operation, timing: Timing, is_unit: bool | None = None) -> Operator:
    """The operation's word graph, pipelined. By default it is a unit if it is large."""
    staging, area = _pipelined(operation, timing)
    if is_unit is None:
        is_unit = bool(area.dsps or area.brams) or (area.luts >= SMALLEST_UNIT and staging.latency > 1)
    if is_unit:
        circuit = staging.netlist.circuit
        registers = Area(ffs=sum(port.width for port in circuit.arguments + circuit.results))
        return Operator(staging.latency + 1, 0.0, area + registers, True, operation, staging)
    delay = _longest_path(staging, timing) if staging.latency == 1 else timing.budget
    return Operator(staging.latency - 1, delay, area, False, operation, staging)


def _longest_path(staging: Staging, timing: Timing) -> float:
    tasks, ends = staging.problem.tasks, list[float]()
    for task in tasks[:-2]:  # the last two take the results
        ends.append(max([task.delay, *(ends[k] + task.delay_after(tasks[k]) for k in task.reads)]))
    way_out = tasks[-2].delay - timing.family.delays.memory_entry  # a DSP's, which its reader is charged
    return min(max(ends, default=0.0) + max(way_out, 0.0), timing.budget)


def normalized(value: Value) -> Value:
    """The same bits from operators that more values share: an adder, or a multiplier for a divider."""
    if value.op != "primitive" or not isinstance(format := value.type, Float):
        return value
    new = value
    if value.detail[0] == "subtract":
        negated = values.operation("primitive", value.operands[1:], ("negative", None), format)
        new = values.operation("primitive", (value.operands[0], negated), ("add", None), format)
    elif value.detail[0] == "divide" and (pattern := value.operands[1].constant) is not None:
        field, fraction = divmod(pattern % (1 << format.width - 1), 1 << format.fraction_bits)
        if not fraction and 0 < field < 2 * format.bias:  # a power of two with a normal reciprocal
            reciprocal = values.constant(
                pattern + (2 * (format.bias - field) << format.fraction_bits), format
            )
            new = values.operation("primitive", (value.operands[0], reciprocal), ("multiply", None), format)
    new.origin = new.origin or value.origin
    return new
