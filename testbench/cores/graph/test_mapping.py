import random

import pytest

from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.mapping import map_to_part
from tailrace.cores.graph.word import Graph, Op
from testbench.cores.graph.graphs import TIMINGS, RandomGraph, modelled


@pytest.mark.parametrize("seed", range(2 * len(TIMINGS)))
def test_no_bit_depends_on_part_or_clock(seed):
    graph = RandomGraph(100 + seed, size=25)
    assert modelled(map_to_part(graph.circuit, TIMINGS[seed % len(TIMINGS)]), graph.inputs) == graph.expected


@pytest.mark.parametrize("timing", TIMINGS, ids=lambda timing: f"{timing.part.name}-{timing.mhz}")
def test_products_are_exact_and_fit_the_dsps(timing):
    rng, graph = random.Random(timing.mhz), Graph()
    x, y = Port.input(graph, "x", 56), Port.input(graph, "y", 56)
    corners = [0, 2**56 - 1, 2**56 // 3, 2**57 // 3]
    xs, ys = zip(*((a, b) for a in corners for b in corners), strict=True)
    xs, ys = ([*values, *(rng.getrandbits(56) for _ in range(50))] for values in (xs, ys))

    def factor(width, kind):
        """Of a word or an integer: an unsigned field, a signed one, or a significand."""
        offset = {"unsigned": 0, "signed": 0, "significand": 2**width}[kind]
        flip = 2 ** (width - 1) if kind == "signed" else 0
        return lambda value: ((value & 2**width - 1 ^ flip) - flip) | offset

    def draw(kind):
        f, g = (factor(rng.randint(1, 55), rng.choice(["unsigned", "signed", "significand"])) for _ in "fg")
        constant = rng.getrandbits(40) - 2**39
        return lambda a, b: f(a) * (g(b), f(a), constant)[kind]

    products, expected = [], {}
    for number in range(12):
        product = draw(number % 3)
        products.append(Port.of(f"p{number}", 114, [product(x.word, y.word)[:114]]))
        expected[f"p{number}"] = [product(a, b) % 2**114 for a, b in zip(xs, ys, strict=True)]
    mapped = map_to_part(Circuit(graph=graph, arguments=(x, y), results=tuple(products)), timing)
    assert modelled(mapped, {"x": xs, "y": ys}) == expected
    tiles = [word.operands for word in mapped.words if word.op is Op.MULTIPLY]
    assert bool(tiles) == timing.has_dsps
    for tile in tiles:
        short, long = sorted(operand.width + (not operand.signed) for operand in tile)
        assert long <= timing.family.multiplier[0] and short <= timing.family.multiplier[1]
