"""A large kernel as instances of its distinct operators, with delay lines between them.

Each distinct operator is mapped, scheduled, written and synthesized once, and ends in a register.
"""

from collections import Counter, defaultdict
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from amaranth.hdl import Cat, Const, EnableInserter, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph import schedule
from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.datapath import Datapath, delayed, input_values, layout
from tailrace.cores.graph.names import Provenance, stage_suffix, traced_signal
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area, delay_line
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Word
from tailrace.cores.source import assigned_name, identifier
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.hls.kernel import Origin
from tailrace.hw.hls.partition import Operator


class Modules:
    """The operators of a circuit in their stages. As in a `Staging`, `latency` counts a last register."""

    def __init__(self, circuit: Circuit, operators: list[Operator], timing: Timing) -> None:
        self.circuit, self.operators, self.timing = circuit, operators, timing
        self.stagings = {own: Staging(own, timing) for own in dict.fromkeys(x.circuit for x in operators)}
        self._results = [word for port in circuit.results for word in port.words.flat]
        self._steady = {word for port in circuit.parameters for word in port.words.flat}
        self._steady.update(word for x in operators if not x.arguments for word in x.results)
        # Task 0 gives the circuit's inputs, the operators follow, and the last task takes the results.
        self._producers: dict[Word, int] = defaultdict(int)
        for number, operator in enumerate(operators, 1):
            self._producers |= dict.fromkeys(operator.results, number)
        self._reads = [
            ((), 0),
            *((x.arguments + x.parameters, self.stagings[x.circuit].latency) for x in operators),
            (tuple(word for word in self._results if word.constant is None), 1),
        ]
        self._problem = self._as_problem()
        self.latency = self._problem.earliest[-1]

    def _as_problem(self) -> schedule.Problem:
        tasks, readers = [schedule.Task(0.0)], defaultdict(list)
        for words, cycles in self._reads[1:]:
            for word in (word for word in words if word not in self._steady):
                readers[word].append(len(tasks))
            sources = sorted({0, *map(self._producers.__getitem__, words)})
            tasks.append(schedule.Task(0.0, tuple(sources), clocked=cycles))
        values = [schedule.Value(x.width, self._producers[x], tuple(own)) for x, own in readers.items()]
        return schedule.Problem(tasks, values, self.timing.budget)

    @cached_property
    def stages(self) -> list[int]:
        """In which the results of each task appear."""
        return schedule.schedule(self._problem, self.latency)

    def stage(self, word: Word) -> int:
        """In which an input of the circuit, or a result of an operator, appears."""
        return self.stages[self._producers[word]]

    def age(self, word: Word, stage: int) -> int:
        """How many registers such a word passes on its way to that stage."""
        return 0 if word in self._steady else stage - self.stage(word)

    @cached_property
    def ages(self) -> dict[Word, list[int]]:
        """Those at which each word is read, from 0 up."""
        ages: dict[Word, set[int]] = defaultdict(lambda: {0})
        for (words, cycles), stage in zip(self._reads, self.stages, strict=True):
            for word in words:
                ages[word].add(self.age(word, stage - cycles))
        return {word: sorted(own) for word, own in ages.items()}

    @property
    def area(self) -> Area:
        """As `datapath_area` gives it for a `Staging`."""
        total, delays = Area(), Counter[int]()
        for own, count in Counter(x.circuit for x in self.operators).items():
            last_register = Area(ffs=layout(own.results).size)
            total += (datapath_area(self.stagings[own]) + last_register) * count
        for word, ages in self.ages.items():
            for before, age in pairwise(ages):
                delays[age - before] += word.width
        return sum((delay_line(cycles, bits, self.timing.family) for cycles, bits in delays.items()), total)


class ModularDatapath(wiring.Component):
    """Stands for a `Datapath`. An `EnableInserter` around it misses the instances, so pass its signal too."""

    arguments: Any
    parameters: Any
    results: Any

    def __init__(self, modules: Modules, enable: Value | None = None) -> None:
        self._modules, self._enable, circuit = modules, enable, modules.circuit
        self.delay = modules.latency - 1
        super().__init__(
            {
                "arguments": In(layout(circuit.arguments)),
                "parameters": In(layout(circuit.parameters)),
                "results": Out(layout(circuit.results)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, modules, circuit = Module(), self._modules, self._modules.circuit
        taps: dict[tuple[Word, int], Value] = {}

        def add_delay_line(word: Word, value: Value, name: str, origin: Origin) -> None:
            def register(width: int, stages: range) -> Signal:
                provenance = Provenance(origin.file, origin.line, stages[0] - 1)
                return traced_signal(width, name + stage_suffix(stages), provenance, reset_less=True)

            taps[word, 0], first = value, modules.stage(word) + 1
            for before, age in pairwise(modules.ages.get(word, [])):
                taps[word, age] = value = delayed(m, value, range(first + before, first + age), register)

        def read(word: Word, stage: int) -> Value:
            if word.constant is not None:
                return Const(word.constant)
            value = taps[word, modules.age(word, stage)]
            return value.as_signed() if word.signed else value

        inputs = input_values(circuit, self)
        for port in circuit.arguments + circuit.parameters:
            for at, word in enumerate(port.words.flat):
                name = identifier(port.name) + f"_{at}" * (port.words.size > 1)
                add_delay_line(word, inputs[word], name, Origin("", 0))

        shared: dict[Circuit, Shared] = {}
        for number, operator in enumerate(modules.operators, 1):
            staging, origin, end = modules.stagings[operator.circuit], operator.origin, modules.stages[number]
            if operator.circuit not in shared:
                build = partial(_Unit, staging, has_enable=self._enable is not None)
                shared[operator.circuit] = Shared(build, origin.operation)
            stem = f"{assigned_name(origin.file, origin.line)}_{origin.operation}_{number}".lstrip("_")
            m.submodules[stem] = unit = shared[operator.circuit].instance()
            for port, words in (unit.arguments, operator.arguments), (unit.parameters, operator.parameters):
                if words:
                    m.d.comb += port.eq(Cat(read(word, end - staging.latency) for word in words))
            if self._enable is not None:
                m.d.comb += unit.enable.eq(self._enable)
            unit.results.name = f"{stem}_s{end}"
            unit.results.provenance = Provenance(origin.file, origin.line, end - 1)
            start = 0
            for at, word in enumerate(operator.results):
                add_delay_line(word, unit.results[start : start + word.width], f"{stem}_y{at}", origin)
                start += word.width

        for port in circuit.results:
            fields = Value.cast(self.results[port.name])
            for at, word in enumerate(port.words.flat):
                m.d.comb += fields.word_select(at, port.width).eq(read(word, self.delay))
        return m


class _Unit(wiring.Component):
    """An operator, with its last register. Each port has its words side by side, the first lowest."""

    arguments: Any
    parameters: Any
    enable: Any
    results: Any

    def __init__(self, staging: Staging, *, has_enable: bool) -> None:
        self._staging, circuit = staging, staging.netlist.circuit
        super().__init__(
            {
                "arguments": In(layout(circuit.arguments).size),
                "parameters": In(layout(circuit.parameters).size),
                "results": Out(layout(circuit.results).size),
            }
            | ({"enable": In(1)} if has_enable else {})
        )

    def elaborate(self, platform: object) -> Any:
        m = Module()
        m.submodules.datapath = datapath = Datapath(self._staging)
        last = Signal(len(self.results), name="last", reset_less=True)
        m.d.sync += last.eq(datapath.results)
        m.d.comb += [
            datapath.arguments.eq(self.arguments),
            datapath.parameters.eq(self.parameters),
            self.results.eq(last),
        ]
        return EnableInserter(self.enable)(m) if "enable" in self.signature.members else m
