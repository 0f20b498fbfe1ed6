"""Values as free-running pipelines, and the registers that feed them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property

from amaranth import hdl

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.datapath import Datapath
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric.delay import taps
from tailrace.hw.programs.coprocessors.stencils.form import abstracted
from tailrace.hw.programs.coprocessors.stencils.tables import table_operands
from tailrace.hw.programs.ir.circuits import circuit_of
from tailrace.hw.programs.ir.values import Value, postorder, symbol
from tailrace.hw.programs.machine.signals import resized, shape_of


class Registers:
    """Whatever depends only on the `steady` symbols is computed by the sequencer, once for each call.

    `symbols` has a symbol for each such value.
    """

    def __init__(self, steady: Iterable[Value], symbols: Mapping[Value, Value] | None = None) -> None:
        self.steady, self.symbols = frozenset(steady), dict(symbols or {})

    def __call__(self, value: Value) -> Value:
        """The value in terms of registers."""
        return abstracted(value, lambda part: part.symbols <= self.steady, self._register)

    def _register(self, value: Value) -> Value:
        if value not in self.symbols:
            self.symbols[value] = symbol("setting", value.type)
        return self.symbols[value]


class Formula:
    """The `results`, from `arguments` that are new in each cycle and `parameters` that keep still."""

    def __init__(self, results: Sequence[Value], registers: Registers, timing: Timing) -> None:
        self.results, self._timing = tuple(map(registers, results)), timing
        symbols = [part for part in postorder(self.results) if part.op == "symbol"]
        held = set(registers.symbols.values())
        self.arguments = [each for each in symbols if each not in held]
        self.parameters = [each for each in symbols if each in held]

    @cached_property
    def structure(self) -> Hashable:
        """Equal for formulas that differ only in their symbols."""
        order = {part: at for at, part in enumerate(postorder(self.results))}
        parts = tuple(
            (
                x.op,
                x in self.parameters if x.op == "symbol" else x.detail,
                x.type,
                *map(order.get, x.operands),
            )
            for x in order
        )
        return parts, tuple(map(order.get, self.results))

    @cached_property
    def staging(self) -> Staging:
        """The pipelined circuit."""
        return Staging(circuit_of(self.results, self.arguments, self.parameters), self._timing)

    @property
    def latency(self) -> int:
        """Cycles from the arguments to the registers of the results."""
        return int(self.staging.latency) if self.results else 0

    @cached_property
    def area(self) -> Area:
        """As predicted."""
        registers = Area(ffs=sum(result.type.width for result in self.results))
        return datapath_area(self.staging) + registers if self.results else Area()

    def build(self, m: hdl.Module, name: str, signals: Mapping[Value, hdl.Value]) -> list[hdl.Value]:
        """The results, given a signal for each argument and parameter."""
        if not self.results:
            return []
        m.submodules[name] = datapath = Datapath(self.staging)
        m.d.comb += [
            *(datapath.arguments[f"x{k}"].eq(signals[x]) for k, x in enumerate(self.arguments)),
            *(datapath.parameters[f"p{k}"].eq(signals[x]) for k, x in enumerate(self.parameters)),
            *(
                datapath.writes[table.name].eq(signals[x])
                for x, table in table_operands(self.results).items()
            ),
        ]
        return [
            resized(taps(m, datapath.results[f"y{k}"], 1, name=f"{name}_{k}")[1], shape_of(result.type))
            for k, result in enumerate(self.results)
        ]


def read(value: Value, signals: Mapping[Value, hdl.Value]) -> hdl.Value:
    """A constant, or a symbol's signal."""
    return signals[value] if value.constant is None else hdl.Const(value.constant, shape_of(value.type))
