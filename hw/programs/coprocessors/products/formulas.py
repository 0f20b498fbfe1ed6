"""Values of the intermediate form as free-running pipelines, and ways to cut and to share them."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from amaranth import hdl
from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.formats import Float
from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import Datapath
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph, Word
from tailrace.cores.operators import unpacked
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.hw.hls.lower import FLOAT_RULES
from tailrace.hw.programs.ir.operations import Operation, copy_words, read_pattern
from tailrace.hw.programs.ir.values import (
    Integer,
    Type,
    Value,
    as_value,
    linear,
    postorder,
    rebuilt,
    select,
    symbol,
    terms_of,
    union,
    wrap,
)
from tailrace.hw.programs.passes.effects import symbols_in

Signals: TypeAlias = Mapping[Value, hdl.Value]
"""The bit pattern of each of some values."""

_STAY_UNPACKED = ("add", "subtract", "multiply", "negative")


def width_of(values: Iterable[Value]) -> int:
    """Of their patterns, side by side."""
    return sum(widths_of(values))


def widths_of(values: Iterable[Value]) -> list[int]:
    """Of each pattern."""
    return [value.type.width for value in values]


def fields(word: hdl.Value, values: Iterable[Value]) -> dict[Value, hdl.Value]:
    """The patterns that lie side by side in a word, from its lowest bits up."""
    found, start = {}, 0
    for value in values:
        found[value] = word[start : start + value.type.width]
        start += value.type.width
    return found


def by_rank(symbols: Iterable[Value]) -> tuple[Value, ...]:
    """In an order that is the same in every run."""
    return tuple(sorted(symbols, key=lambda x: x.rank))


class Formula:
    """The outputs, `latency` cycles after the inputs. Other symbols are `parameters`, which hold still.

    Each output is cut or extended to its entry of `widths`.
    """

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        widths: Sequence[int],
        timing: Timing,
        latency: int | None = None,
    ) -> None:
        self.inputs, self.outputs, self.widths, self.timing = tuple(inputs), tuple(outputs), widths, timing
        self._latency = latency
        self.parameters = by_rank(symbols_in(outputs).difference(inputs))

    @functools.cached_property
    def staging(self) -> Staging:
        """Its schedule."""
        return Staging(
            _circuit(self.inputs, self.parameters, self.outputs, self.widths), self.timing, self._latency
        )

    @property
    def latency(self) -> int:
        """With a register at its end."""
        return self.staging.latency

    @functools.cached_property
    def area(self) -> Area:
        """As predicted."""
        return datapath_area(self.staging) + Area(ffs=width_of(self.parameters) + sum(self.widths))

    def taking(self, latency: int) -> "Formula":
        """The same, but slower."""
        return (
            self
            if latency == self.latency
            else Formula(self.inputs, self.outputs, self.widths, self.timing, latency)
        )

    def connect(self, m: Module, pipeline: Any, signals: Signals) -> hdl.Value:
        """Feeds a `FormulaPipeline`, or an instance of one. Gives its outputs, side by side."""
        m.d.comb += [
            pipeline.inputs.eq(Cat(signals[x] for x in self.inputs)),
            pipeline.parameters.eq(Cat(signals[x] for x in self.parameters)),
        ]
        return pipeline.outputs

    def place(self, m: Module, name: str, signals: Signals) -> hdl.Value:
        """Adds a pipeline to the module, and connects it."""
        m.submodules[name] = pipeline = FormulaPipeline(self)
        return self.connect(m, pipeline, signals)


class FormulaPipeline(wiring.Component):
    """A formula, with its values side by side. Parameters pass a register, since many share them."""

    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        super().__init__(
            {
                "inputs": In(max(width_of(formula.inputs), 1)),
                "parameters": In(max(width_of(formula.parameters), 1)),
                "outputs": Out(sum(formula.widths)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.datapath = datapath = Datapath(self._formula.staging)
        parameters, outputs = (Signal.like(x, reset_less=True) for x in (self.parameters, self.outputs))
        m.d.sync += [parameters.eq(self.parameters), outputs.eq(datapath.results.as_value())]
        m.d.comb += [
            datapath.arguments.as_value().eq(self.inputs),
            datapath.parameters.as_value().eq(parameters),
            self.outputs.eq(outputs),
        ]
        return m


def _circuit(
    inputs: Sequence[Value], parameters: Sequence[Value], outputs: Sequence[Value], widths: Sequence[int]
) -> Circuit:
    """Floats stay unpacked between sums, products and choices."""
    graph = Graph()
    ports = {x: Port.input(graph, f"x{at}", x.type.width) for at, x in enumerate((*inputs, *parameters))}
    words: dict[Value, Word | Unpacked] = {x: port.word for x, port in ports.items()}

    def pattern(value: Value) -> Word:
        x = words[value]
        return unpacked.pack(x) if isinstance(x, Unpacked) else x[: value.type.width]

    def number(value: Value) -> Unpacked:
        x = words[value]
        assert isinstance(value.type, Float)
        return x if isinstance(x, Unpacked) else unpacked.unpack(x, value.type)

    def result(at: int) -> Port:
        type, word = outputs[at].type, pattern(outputs[at])
        return Port.of(
            f"y{at}",
            widths[at],
            [(read_pattern(word, type) if isinstance(type, Integer) else word)[: widths[at]]],
        )

    for value in postorder(outputs, ports):
        if value.constant is not None:
            words[value] = graph.word(value.constant)
        elif value.op == "primitive" and value.detail[0] in _STAY_UNPACKED:
            name, detail = value.detail
            rounded: Any = FLOAT_RULES[name](
                *map(number, value.operands), *([] if detail is None else [detail])
            )
            words[value] = rounded
        elif value.op == "select" and isinstance(value.type, Float) and _has_arithmetic(value, words):
            words[value] = unpacked.where(pattern(value.operands[0]), *map(number, value.operands[1:]))
        else:
            circuit = Operation.of(value).circuit()
            operands = (pattern(x) for x in value.operands if x.constant is None)
            copies = {port.word: word for port, word in zip(circuit.arguments, operands, strict=True)}
            copy_words(circuit.words, graph, copies)
            words[value] = copies[circuit.results[0].word]
    return Circuit(
        graph=graph,
        arguments=tuple(ports[x] for x in inputs),
        parameters=tuple(ports[x] for x in parameters),
        results=tuple(map(result, range(len(outputs)))),
    )


def _has_arithmetic(choice: Value, words: Mapping[Value, Word | Unpacked]) -> bool:
    return any(isinstance(words[x], Unpacked) for x in choice.operands)


def separate(
    values: Iterable[Value], is_early: Callable[[Value], bool], name: Callable[[str, Type], Value] = symbol
) -> tuple[tuple[Value, ...], dict[Value, Value]]:
    """Cuts the largest parts that are early out of the values. Gives what is left, and each part's symbol.

    The early terms of a sum are one part.
    """
    parts: dict[Value, Value] = {}

    def cut(part: Value) -> Value:
        if part not in parts:
            parts[part] = name(part.detail if part.op == "symbol" else "part", part.type)
        return parts[part]

    def split(value: Value, modulus: Integer | None) -> Value:
        terms, offset = terms_of(value)
        early = linear((factor, x) for x, factor in terms.items() if is_early(x))
        late = linear((factor, visit(x)) for x, factor in terms.items() if not is_early(x))
        return late + offset + (0 if early.constant is not None else cut(wrap(early, modulus or early.range)))

    @functools.cache
    def visit(value: Value) -> Value:
        if value.constant is not None:
            return value
        if is_early(value):
            return cut(value)
        if value.op == "linear":
            return split(value, None)
        if value.op == "wrap" and value.operands[0].op == "linear":
            return wrap(split(value.operands[0], value.range), value.range)
        return rebuilt(value, tuple(map(visit, value.operands)))

    rest = tuple(map(visit, values))
    return rest, {own: part for part, own in parts.items()}


class Merger:
    """Makes one value serve several calls, by anti-unification.

    What depends on none of the `varying` symbols becomes an argument, to which each call gives its own value.
    Where the calls differ in more than that, an argument chooses among them.
    """

    def __init__(self, varying: Iterable[Value] = ()) -> None:
        self.varying = set(varying)
        self.arguments: dict[Value, tuple[Value | None, ...]] = {}
        self._merged: dict[tuple[Value | None, ...], Value] = {}

    def symbol(self, name: str, type: Type) -> Value:
        """A new one that varies."""
        self.varying.add(new := symbol(name, type))
        return new

    def __call__(self, values: Iterable[Value | None]) -> Value:
        """From a value for each call, or None where it does not matter."""
        if (key := tuple(values)) not in self._merged:
            self._merged[key] = self._merge(key)
        return self._merged[key]

    def _is_steady(self, value: Value) -> bool:
        """Whether the caller can compute it."""
        return not any(x in self.varying or x in self.arguments for x in value.symbols)

    def _merge(self, values: tuple[Value | None, ...]) -> Value:
        given = [x for x in values if x is not None]
        forms = [None if x is None else self._form(x) for x in values]
        first = next(form for form in forms if form)
        if any(form and form[0] != first[0] for form in forms):
            alike = [form and form[0] == first[0] for form in forms]
            ours, theirs = (
                [x if same is side else None for x, same in zip(values, alike, strict=True)]
                for side in (True, False)
            )
            return select(
                self(None if same is None else as_value(same) for same in alike), self(ours), self(theirs)
            )
        if self._is_steady(given[0]):
            if given[0].constant is not None and len(set(given)) == 1:
                return given[0]
            argument = symbol("argument", functools.reduce(union, (x.type for x in given)))
            self.arguments[argument] = values
            return argument
        operands = [self(form and form[1][at] for form in forms) for at in range(len(first[1]))]
        if given[0].op == "linear":
            factors, offset = first[0][1:]
            return linear([*zip((*factors, 1), operands, strict=True), (offset, 1)])
        return rebuilt(given[0], tuple(operands))

    def _form(self, value: Value) -> tuple[Any, tuple[Value, ...]]:
        """What must be equal for two values to share their last operation, and their operands."""

        def kind(x: Value) -> Hashable:
            return Integer if isinstance(x.type, Integer) else x.type

        if self._is_steady(value):
            return ("steady",), ()
        if value.op == "symbol":
            return (value,), ()
        if value.op == "linear":
            terms, offset = terms_of(value)
            moving = {x: factor for x, factor in terms.items() if not self._is_steady(x)}
            steady = linear((factor, x) for x, factor in terms.items() if x not in moving)
            return ("linear", tuple(moving.values()), offset), (*moving, steady)
        has_own_type = value.op in ("wrap", "within", "bits", "primitive", "circuit")
        operands = tuple(
            x.type if value.op in ("bits", "primitive", "circuit") else kind(x) for x in value.operands
        )
        return (value.op, value.detail, value.type if has_own_type else None, operands), value.operands
