import random

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.graph.bits import add_aligned, leading_zeros, normalize
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.mapping import map_to_part
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph, Op, select
from tailrace.cores.parts import PARTS
from testbench.cores.graph.graphs import modelled

IN_LUTS, IN_DSPS = (Timing(PARTS["xcvu9p"], 300, dsp_shifters=count) for count in (0, 2))


def check(circuit, inputs, expected, *, dsps):
    """The graph itself and both its mappings give the expected values."""
    mapped = [map_to_part(circuit, timing) for timing in (IN_LUTS, IN_DSPS)]
    assert [sum(word.op is Op.MULTIPLY for word in each.words) for each in mapped] == [0, dsps]
    for each in circuit, *mapped:
        assert modelled(each, inputs) == expected


def test_an_aligned_sum_is_exact_at_every_distance():
    rng, graph, widths = random.Random(0), Graph(), (4, 11, 12, 13, 14, 15, 24, 26, 27)
    x, y, k, flags = ports = tuple(map(Port.input, [graph] * 4, "xykf", (27, 27, 7, 3)))
    patterns = [0, 2**27 - 1, *(1 << at for at in range(27))]
    cases = [(rng.getrandbits(27), b, d, rng.randrange(8)) for d in [*range(36), 64, 127] for b in patterns]
    results, expected = [], {}
    for width in widths:
        a, b = x.word[:width], y.word[:width]
        subtracts, is_absent, swaps = (flags.word[at] for at in range(3))
        total = add_aligned(a, select(swaps, a, b), k.word, subtracts, is_absent, 2)
        results.append(Port.of(f"sum{width}", 32, [total[:32]]))
        expected[f"sum{width}"] = own = []
        for first, second, distance, bits in cases:
            addend = 0 if bits & 2 else (first if bits & 4 else second) % 2**width << 2
            aligned = addend >> distance << 1 | (addend % 2**distance != 0)
            own.append(((first % 2**width << 3) + (-aligned if bits & 1 else aligned)) % 2**32)
    inputs = dict(zip("xykf", zip(*cases, strict=True), strict=True))
    check(Circuit(graph=graph, arguments=ports, results=tuple(results)), inputs, expected, dsps=7)


def test_normalising_is_exact_for_every_count_of_zeros():
    rng, graph, widths = random.Random(0), Graph(), (8, 12, 16, 17, 28, 29)
    port, results, expected = Port.input(graph, "x", 29), [], {}
    xs = [0, *(1 << at | rng.choice([0, 2**at - 1, rng.getrandbits(at)]) for at in list(range(29)) * 6)]
    for width in widths:
        field, values = port.word[:width], [x % 2**width for x in xs]
        zeros = select(field.any(), leading_zeros(field, width), 0)
        results += [Port.of(f"y{width}", 29, [normalize(field, width)]), Port.of(f"z{width}", 5, [zeros])]
        expected[f"y{width}"] = [x << width - x.bit_length() for x in values]
        expected[f"z{width}"] = [x and width - x.bit_length() for x in values]
    check(Circuit(graph=graph, arguments=(port,), results=tuple(results)), {"x": xs}, expected, dsps=4)


@pytest.mark.slow
def test_a_budget_of_few_luts_buys_dsps_and_changes_no_bit():
    def total(a, b, c):
        return a + b - c

    plain = tr.compile(total, format="e8m23")
    lean = tr.compile(total, format="e8m23", budget={"luts": 0.75 * plain.area.luts})
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000)) * 2.0 ** rng.integers(-15, 15, (2, 2000))
    c = (a + b) * (1 + rng.normal(size=2000) * 2.0 ** rng.integers(-26, 0, 2000))
    a, b, c = (x.astype(np.float32) for x in (a, b, c))
    assert np.array_equal(tr.simulate(lean, a, b, c, simulator="icarus"), total(a, b, c))
    used = tr.synthesize(lean, bare=True)
    assert used.dsps >= 2 and used.luts < 0.75 * tr.synthesize(plain, bare=True).luts
