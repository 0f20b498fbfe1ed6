"""A kernel that takes an input every few cycles: a machine without state, whose operators are shared."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

from amaranth.lib import wiring

from tailrace.cores.budget import Budget
from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Float
from tailrace.cores.graph.datapath import layout
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.operators.fixed import trimmed
from tailrace.cores.scaled import Scaled
from tailrace.hw.hls.intervals import intervals
from tailrace.hw.hls.kernel import Kernel, Node
from tailrace.hw.hls.lower import LOGIC_RULES, lower
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.widths import Intermediate
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import BOOL, TRUE, Integer, Line, Value, as_value, select
from tailrace.hw.streams import fixed, floats
from tailrace.hw.streams.core import StreamCore
from tailrace.hw.streams.fixed import Exact
from tailrace.hw.streams.machine import Machine, Output, whole_term
from tailrace.hw.streams.plan import check_interval, plan


class SharedPipeline(Pipeline):
    """Its model is still the kernel's own word graph."""

    def __init__(
        self, kernel: Kernel, timing: Timing, interval: int, latency: int | None, budget: Budget
    ) -> None:
        check_interval(interval)
        self.interval, self.budget = int(interval), budget
        super().__init__(kernel, timing, latency)

    def _prepare(self) -> None:
        latency = self._pinned
        if self.circuit.loadable_tables:
            raise InputError("a loadable table takes an input every cycle; leave out interval= or loadable=")
        self._plan = plan(
            self.name, _Importer(self.kernel).machine(), self.timing, self.interval, self.budget
        )
        least = self._plan.timeline.latency
        if latency is not None and not (isinstance(latency, int) and latency >= least):
            raise InputError(f"latency {latency!r} is too short: this needs {least} cycles at that interval")
        self.timeline = replace(self._plan.timeline, delay=(latency or least) - least)
        self.latency = self.timeline.latency

    @cached_property
    def area(self) -> Area:
        return self._plan.area

    def core(self) -> wiring.Component:
        init = {name: patterns.tolist() for name, patterns in self._defaults.items()}
        parameters = layout(self.circuit.parameters)
        return StreamCore(self.timeline, self.takes, self.gives, parameters, init, together=False)


class _Importer:
    """Sums and products in fixed point become the machine's own. All else is the kernel's operator, made for
    the ranges that its operands have in the kernel's word graph, since those can decide its last bit."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._words, self._bounds = kernel, lower(kernel).values, intervals(kernel)
        self._numbers: dict[Node, Any] = {}

    def machine(self) -> Machine:
        kernel = self._kernel
        inputs, parameters = (
            tuple(self._input(x.name, node) for x in group for node in x.nodes.flat)
            for group in (kernel.arguments, kernel.parameters)
        )
        uses = Counter(x for node in kernel.nodes for x in node.operands)
        for node in (x for x in kernel.nodes if x not in self._numbers):
            number = self._converted(node, [self._numbers[x] for x in node.operands])
            if isinstance(number, Exact) and uses[node] > 1:
                number = number._replace(units=whole_term(number.units))
            value = number.units if isinstance(number, Exact) else number
            if value.operands and node.origin.file:
                value.origin = value.origin or Line(node.origin.file, node.origin.line)
            self._numbers[node] = number
        results = (self._numbers[node] for result in kernel.results for node in result.nodes.flat)
        formats = (result.format for result in kernel.results for _ in result.nodes.flat)
        words = (
            x.at(getattr(own, "fraction_bits", 0)) if isinstance(x, Exact) else x
            for x, own in zip(results, formats, strict=True)
        )
        last = values.symbol("last", BOOL)
        outputs = (Output(TRUE, last, tuple(words)),)
        return floats.with_canonical_outputs(
            Machine(inputs=inputs, parameters=parameters, last=last, outputs=outputs)
        )

    def _input(self, name: str, node: Node) -> Value:
        format = node.format
        symbol = values.symbol(name, Integer(*format.limits) if isinstance(format, Fixed) else format)
        is_fixed = isinstance(format, Fixed)
        self._numbers[node] = (
            self._narrowed(node, Exact(symbol, format.fraction_bits)) if is_fixed else symbol
        )
        return symbol

    def _narrowed(self, node: Node, x: Exact) -> Exact:
        """With the places and the range of the node's word, as its users get it."""
        own = trimmed(self._words[node])
        units = x.at(own.places) if own.places >= x.places else x.units >> x.places - own.places
        return Exact(values.within(units, Integer(own.word.least, own.word.greatest)), own.places)

    def _converted(self, node: Node, xs: list[Any]) -> Value | Exact:
        name, format, word = node.primitive, node.format, self._words[node]
        if isinstance(word, Scaled) and word.word.constant is not None:
            word = trimmed(word)
            return Exact(as_value(word.word.least), word.places)
        if name == "constant":
            return (
                as_value(node.detail)
                if node.is_boolean
                else operations.number(float.fromhex(node.detail), format)
            )
        if name == "cast":
            return self._cast(node, xs[0], format)
        if name == "table":
            own = self._kernel.table_argument(node)
            x = xs[0] if node.operands[0].format == own else self._cast(node.operands[0], xs[0], own)
            x = values.bits(x.at(own.fraction_bits), own) if isinstance(x, Exact) else x
            found = values.operation("primitive", [x], (name, node.detail), format)
            return Exact.from_bits(found, format) if isinstance(format, Fixed) else found
        if all(x.is_boolean for x in node.operands):
            truth: Any = select(*xs) if name == "where" else LOGIC_RULES[name](*xs)
            return truth  # type: ignore[no-any-return]
        detail = max(map(abs, self._bounds[node.operands[0]])) if name in ("sin", "cos") else node.detail
        if isinstance(format, Float):
            return (
                select(*xs)
                if name == "where"
                else xs[0]
                if name == "identity"
                else floats.primitive(name, xs, detail)
            )
        if name in ("add", "subtract"):
            (a, b), places = fixed.aligned(*xs)
            return self._fitted(Exact(a + b if name == "add" else a - b, places), format)
        if name == "multiply":
            return self._fitted(xs[0].times(xs[1]), format)
        if name == "where":
            (a, b), places = fixed.aligned(*xs[1:])
            return self._narrowed(node, self._fitted(Exact(select(xs[0], a, b), places), format))
        operands = [self._narrowed(own, x) for own, x in zip(node.operands, xs, strict=True)]
        ranges = [
            Integer(x.word.least, x.word.greatest)
            for x in (trimmed(self._words[own]) for own in node.operands)
        ]
        operands = [
            x._replace(units=values.bits(x.units, own) if x.units.symbols else x.units)
            for x, own in zip(operands, ranges, strict=True)
        ]
        found = fixed.function(name, () if detail is None else (detail,), operands, format)
        return found if node.is_boolean else self._narrowed(node, Exact(found, format.fraction_bits))

    def _fitted(self, x: Exact, format: Fixed) -> Exact:
        """An intermediate's format holds it, so it needs no logic for overflow."""
        if isinstance(format, Intermediate) and format.overflow == "wrap":
            return fixed.rounded(x, format.fraction_bits, format.rounding)
        return fixed.fit(x, format)[0]

    def _cast(self, node: Node, x: Value | Exact, format: Any) -> Value | Exact:
        if isinstance(format, Float):
            return fixed.to_float(x, format) if isinstance(x, Exact) else operations.cast(x, format)
        if isinstance(x, Exact) or isinstance(x.type, Integer):
            return self._fitted(x if isinstance(x, Exact) else Exact(x, 0), format)
        return Exact.from_bits(operations.cast(x, format), format)
