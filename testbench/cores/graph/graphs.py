"""Random word graphs with the values that Python's integers give them, and ways to run a circuit."""

import operator
import random
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Value
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph import bits, word
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import Datapath
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import PARTS
from tailrace.netlist import to_verilog
from testbench.tailrace.netlist.harness import Block, lint, under_icarus

# Each family, and the clocks at which adders are cut and DSPs or block RAMs are too slow.
TIMINGS = [
    Timing(PARTS[part], mhz)
    for part, mhz in [
        ("xcvu9p", 300),
        ("xcvu9p", 800),
        ("xc7a100t", 20),
        ("stratix10", 300),
        ("ecp5-85k", 100),
        ("ecp5-85k", 160),
        ("ecp5-45k", 210),
    ]
]
WIDEST = 90


class Known(NamedTuple):
    word: word.Word
    values: list[int]


class RandomGraph:
    def __init__(self, seed, *, size=40, cases=40):
        self.rng, self.graph, self.cases = random.Random(seed), word.Graph(), cases
        widths = [1, 3, 8, *(self.rng.randint(2, 50) for _ in range(4))]
        arguments = tuple(Port.input(self.graph, f"x{at}", width) for at, width in enumerate(widths))
        self.inputs = {port.name: [self.pattern(port.width) for _ in range(cases)] for port in arguments}
        self.known = [Known(port.word, self.inputs[port.name]) for port in arguments]
        for _ in range(size):
            made = self.step()
            self.known.append(made if made.word.width <= WIDEST else self.field(made, WIDEST // 2))
        shown = self.rng.sample(self.known, size // 2) + self.known[-3:]
        shown = [self.field(known, self.rng.choice([known.word.width + 1] * 3 + [20])) for known in shown]
        results = tuple(Port.of(f"y{at}", WIDEST + 1, [known.word]) for at, known in enumerate(shown))
        self.expected = {port.name: known.values for port, known in zip(results, shown, strict=True)}
        self.circuit = Circuit(graph=self.graph, arguments=arguments, results=results)

    def pattern(self, width):
        rng = self.rng
        sparse = rng.getrandbits(width) >> rng.randrange(width)
        return rng.choice([0, 2**width - 1, 2 ** (width - 1), sparse, sparse, *[rng.getrandbits(width)] * 4])

    def apply(self, on_words, on_integers, *operands):
        values = zip(*(operand.values for operand in operands), strict=True)
        return Known(on_words(*(x.word for x in operands)), [int(on_integers(*case)) for case in values])

    def field(self, x, width):
        return self.apply(lambda x: x[:width], lambda x: x % 2**width, x)

    def operand(self):
        rng = self.rng
        if rng.random() < 0.8:
            return rng.choice(self.known)
        constant = self.pattern(rng.randint(1, 40)) * rng.choice([1, 1, -1])
        return Known(self.graph.word(constant), [constant] * self.cases)

    def step(self):
        rng, a, b, c = self.rng, self.operand(), self.operand(), self.operand()
        n, half = rng.randint(1, 45), 2 ** rng.randint(0, 40)
        bit, index, distance, field = (self.field(c, width) for width in (1, 2, rng.randint(1, 6), n))
        nonzero = self.apply(*[lambda x: x | 1] * 2, field)
        entries = [rng.randint(-half, half) for _ in range(rng.choice([3, 20, 64, 500]))]
        binary = ["add", "sub", "mul", "mul", "and_", "or_", "xor", "lt", "le", "gt", "ge"]
        steps = [(getattr(operator, name), None, a, b) for name in binary] + [
            (lambda x: x * x, None, a),
            (operator.neg, None, a),
            (lambda x: x ^ -1, None, a),
            (lambda x: x << n, None, a),
            (lambda x: x >> n // 3, None, a),
            (lambda x, y: x ^ -y, None, a, bit),
            (operator.lshift, None, self.field(a, n), distance),
            (operator.rshift, None, self.field(a, n), distance),
            (word.add, lambda x, y, carry: x + y + carry, a, b, bit),
            (word.Word.any, bool, a),
            (word.Word.equals, operator.eq, a, b),
            (lambda x: x.wrap(n), lambda x: (x + 2 ** (n - 1)) % 2**n - 2 ** (n - 1), a),
            (lambda x, y: word.join(x, y, n), lambda x, y: x * 2**n + y, a, field),
            (word.select, lambda test, x, y: x if test else y, bit, a, b),
            (lambda k, *xs: word.choose(k, xs), lambda k, *xs: xs[min(k, 2)], index, a, b, c),
            (lambda x: word.clamp(x, -half, n), lambda x: min(max(x, -half), n), a),
            (lambda k: bits.lookup(k, entries), lambda k: (entries + entries[-1:] * k)[k], self.field(a, 9)),
            (bits.shifted_out, lambda x, k: x % 2**k != 0, self.field(a, n), distance),
            (lambda x: bits.leading_zeros(x, n), lambda x: n - x.bit_length(), nonzero),
            (lambda x: bits.normalize(x, n), lambda x: x << n - x.bit_length(), field),
        ]
        on_words, on_integers, *operands = rng.choice(steps)
        return self.apply(on_words, on_integers or on_words, *operands)


class RandomSums(RandomGraph):
    """Sums of products that fit a DSP or a few, with common factors, truncated terms and other addends."""

    def __init__(self, seed, *, size=6, cases=30):
        super().__init__(seed, size=size, cases=cases)

    def factor(self, widest):
        rng, width = self.rng, self.rng.choice([8, 8, 16, 17, self.rng.randint(2, widest)])
        if rng.random() < 0.15:
            constant = rng.randint(-(2**width), 2**width)
            return Known(self.graph.word(constant), [constant] * self.cases)
        x, start = rng.choice(self.known[3:]), rng.choice([0, 0, 3, 17])
        x = self.field(self.apply(*[lambda x: x >> start] * 2, x), width)
        half = 2 ** (width - 1)
        signed = self.apply(lambda x: x.wrap(width), lambda x: (x + half) % (2 * half) - half, x)
        return rng.choice([x, signed, signed])

    def term(self, common):
        rng, n = self.rng, self.rng.choice([1, 5, 17])
        a, b, c = self.factor(24), rng.choice([common, self.factor(18), self.factor(40)]), self.factor(20)
        forms = [
            *[lambda a, b, c: a * b] * 4,
            lambda a, b, c: (a + c) * b,
            lambda a, b, c: (a - c) * b,
            lambda a, b, c: a * b >> n,
            lambda a, b, c: a * b << n,
            lambda a, b, c: a << n,
        ]
        return self.apply(*[rng.choice(forms)] * 2, a, b, c)

    def step(self):
        rng, common = self.rng, self.factor(17)
        total = self.term(common)
        for _ in range(rng.choice([0, 1, 1, 2, 3, 8])):
            total = self.apply(
                *[rng.choice([operator.add] * 3 + [operator.sub])] * 2, total, self.term(common)
            )
        return (
            self.apply(word.add, lambda *x: sum(x), total, *(self.field(self.operand(), n) for n in (2, 1)))
            if rng.random() < 0.2
            else total
        )


def modelled(circuit, inputs):
    """Each result for each case, from the compiled model."""
    results = Model(circuit)({name: np.array([values], dtype=object) for name, values in inputs.items()})
    return {name: [int(value) for value in values] for name, values in results.items()}


def verilog_of(staging):
    """The datapath, with a port for each of the circuit's."""
    datapath, circuit = Datapath(staging), staging.netlist.circuit
    fields = {port.name: datapath.arguments[port.name] for port in circuit.arguments}
    fields |= {port.name: datapath.parameters[port.name] for port in circuit.parameters}
    fields |= {"writes": Value.cast(datapath.writes)} if circuit.loadable_tables else {}

    def body(m, ports):
        m.submodules.datapath = datapath
        m.d.comb += [field.eq(getattr(ports, name)) for name, field in fields.items()]
        m.d.comb += [getattr(ports, port.name).eq(datapath.results[port.name]) for port in circuit.results]

    members = {name: In(len(Value.cast(field))) for name, field in fields.items()}
    return to_verilog(Block(body, members | {port.name: Out(port.width) for port in circuit.results}), "dut")


def simulated(staging, rows, folder):
    """The results under Icarus, lined up with the rows. These have the arguments, and may have `writes`."""
    verilog = verilog_of(staging)
    lint(verilog, folder)
    return results_of(verilog, staging, rows, folder)


def results_of(verilog, staging, rows, folder, *flags):
    delay = staging.latency - 1
    shown = under_icarus(verilog, rows + rows[-1:] * delay, folder, *flags)[delay:]
    return {port.name: [row[port.name] for row in shown] for port in staging.netlist.circuit.results}


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
