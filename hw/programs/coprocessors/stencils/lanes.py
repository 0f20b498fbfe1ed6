"""The arithmetic of one stage, for one cell."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.coprocessors.stencils.form import Stage
from tailrace.hw.programs.coprocessors.stencils.formulas import Formula, Registers
from tailrace.hw.programs.ir.values import Value, bits, postorder, select, symbol
from tailrace.hw.programs.machine.signals import resized, shape_of

_LOGIC = ("symbol", "constant", "select", "and", "or", "xor", "within")


class CellUpdate:
    """`compute` does the arithmetic on the `early` taps. `merge` then chooses between its results and the
    `late` taps, which wait outside, in block RAM.

    Each of the stage's fields is a result.
    """

    def __init__(self, stage: Stage, registers: Registers, timing: Timing) -> None:
        computed: dict[Value, Value] = {}

        def is_logic(value: Value) -> bool:
            return all(part.op in _LOGIC or part.symbols <= registers.steady for part in postorder([value]))

        def merged(value: Value) -> Value:
            if is_logic(value):
                return value
            if value.op == "select" and is_logic(value.operands[0]):
                return select(value.operands[0], *map(merged, value.operands[1:]))
            return computed.setdefault(value, symbol("computed", value.type))

        self.fields = list(stage)
        results = [bits(merged(value), field.type) for field, value in stage.items()]
        self._compute = Formula(list(computed), registers, timing)
        self._merge, self._computed = Formula(results, registers, timing), list(computed.values())
        self.early = self._compute.arguments
        self.late = [tap for tap in self._merge.arguments if tap not in self._computed]
        self.parameters = self._compute.parameters + self._merge.parameters

    @property
    def structure(self) -> Hashable:
        """Equal for lanes that have the same hardware."""
        wiring = tuple(
            self._computed.index(x) if x in self._computed else None for x in self._merge.arguments
        )
        return self._compute.structure, self._merge.structure, wiring

    @property
    def wait(self) -> int:
        """Cycles from the early taps to the late ones."""
        return self._compute.latency

    @property
    def latency(self) -> int:
        """Cycles from the early taps to the results."""
        return self.wait + self._merge.latency

    @property
    def area(self) -> Area:
        """As predicted."""
        return self._compute.area + self._merge.area

    @cached_property
    def module(self) -> Shared:
        """It runs free, without a reset. Each port has its values side by side."""
        return Shared(lambda: _UpdateLane(self), "stencil_lane")

    def alone(self) -> wiring.Component:
        """The same as a top module, with its own `clk`, for measuring its area."""
        return _UpdateLane(self, has_clock=True)

    def build(self, ports: Any) -> Module:
        """The module's inside."""
        m, signals = Module(), dict[Value, Any]()
        for port, symbols in (ports.early, self.early), (ports.parameters, self.parameters):
            signals |= unpacked(port, symbols)
        computed = dict(zip(self._computed, self._compute.build(m, "compute", signals), strict=True))
        results = self._merge.build(m, "merge", signals | unpacked(ports.late, self.late) | computed)
        m.d.comb += ports.results.eq(Cat(results))
        return m


class _UpdateLane(wiring.Component):
    """One lane of a stencil's stage: the update of one cell a cycle."""

    def __init__(self, lane: CellUpdate, *, has_clock: bool = False) -> None:
        self._lane, self._has_clock = lane, has_clock
        inputs = {"early": lane.early, "late": lane.late, "parameters": lane.parameters}
        members = {name: In(max(width_of(symbols), 1)) for name, symbols in inputs.items()}
        members |= {"clk": In(1)} if has_clock else {}
        super().__init__({**members, "results": Out(width_of(lane.fields))})

    def elaborate(self, platform: object) -> Module:
        m = self._lane.build(self)
        if self._has_clock:
            m.domains.sync = sync = ClockDomain(reset_less=True)
            m.d.comb += sync.clk.eq(self.clk)
        return m


def width_of(items: Any) -> int:
    """The bits of these symbols or fields, side by side."""
    return sum(item.type.width for item in items)


def unpacked(word: Any, items: Any) -> dict[Any, Any]:
    """The bits of each of them."""
    parts, start = {}, 0
    for item in items:
        parts[item] = resized(word[start : start + item.type.width], shape_of(item.type))
        start += item.type.width
    return parts
