import math
import random
from fractions import Fraction

import pytest

from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.truncation import Factor, truncation
from tailrace.cores.graph.word import Graph
from tailrace.cores.scaled import (
    REFERENCE_FAMILY,
    Scaled,
    constant_product,
    either,
    places_for,
    shifted,
    truncated_product,
)
from testbench.cores.graph.graphs import modelled

WIDTH = 250


class Bench:
    """Arguments with exact values, weighted to the runs of ones that truncation loses most of."""

    def __init__(self, seed, cases=300):
        self.rng, self.graph, self.cases, self.ports, self.inputs = (
            random.Random(seed),
            Graph(),
            cases,
            [],
            {},
        )

    def argument(self, least, greatest, places):
        rng, width = self.rng, max((greatest - least).bit_length(), 1)

        def draw():
            near = rng.choice([least, greatest, rng.randint(least, greatest)])
            return min(near | rng.choice([0, 2 ** rng.randrange(width) - 1]), greatest)

        port, units = (
            Port.input(self.graph, f"x{len(self.ports)}", width),
            [draw() for _ in range(self.cases)],
        )
        self.ports.append(port)
        self.inputs[port.name] = [value - least for value in units]
        word = port.word.within(0, greatest - least) + least
        return Scaled(word, places), [value / Fraction(2) ** places for value in units]

    def random_argument(self):
        size = 2 ** self.rng.randint(1, 60)
        least = self.rng.choice([0, -size, size // 2, -size // 3])
        return self.argument(least, size - 1, self.rng.randint(-5, 60))

    def values(self, *results):
        ports = tuple(Port.of(f"y{at}", WIDTH, [x.word[:WIDTH]]) for at, x in enumerate(results))
        found = modelled(Circuit(graph=self.graph, arguments=tuple(self.ports), results=ports), self.inputs)
        half = 2 ** (WIDTH - 1)
        return [
            [((bits ^ half) - half) / Fraction(2) ** x.places for bits in found[port.name]]
            for port, x in zip(ports, results, strict=True)
        ]


@pytest.mark.parametrize("seed", range(40))
def test_products_are_within_their_error(seed):
    bench = Bench(seed)
    (a, xs), (b, ys) = bench.random_argument(), bench.random_argument()
    error = a.magnitude * b.magnitude * 2 ** -bench.rng.uniform(-1, 1.2 * max(a.word.width, b.word.width))
    constant = Fraction(b.magnitude) * bench.rng.choice([1, -1]) / 3
    products, multiples = bench.values(truncated_product(a, b, error), constant_product(a, constant, error))
    assert max(abs(got - x * y) for got, x, y in zip(products, xs, ys, strict=True)) <= error
    assert max(abs(got - x * constant) for got, x in zip(multiples, xs, strict=True)) <= error


def test_half_the_bits_cost_much_less():
    factor = Factor(0, 2**52 - 1, 52)
    half, whole = (truncation(factor, factor, 2.0**-bits, REFERENCE_FAMILY).area for bits in (50, 104))
    assert half < 0.85 * whole


@pytest.mark.parametrize("seed", range(5))
def test_exact_operations(seed):
    bench = Bench(seed, cases=50)
    (a, xs), (b, ys), (bit, flags) = bench.random_argument(), bench.random_argument(), bench.argument(0, 1, 0)
    results = (
        a + b,
        a - b,
        a * b,
        a.scale(3) + 1,
        either(bit.word, a, b),
        a.complement(bit.word),
        a.truncate(-6),
    )
    unit = Fraction(2) ** -a.places
    expected = [
        (x + y, x - y, x * y, 8 * x + 1, x if flag else y, -x - unit if flag else x, x // 64 * 64)
        for x, y, flag in zip(xs, ys, flags, strict=True)
    ]
    assert list(zip(*bench.values(*results), strict=True)) == expected


def test_shifted_rounds_down():
    bench = Bench(0)
    (x, xs), (exponent, powers) = bench.argument(2**20, 2**21 - 1, 20), bench.argument(-40, 3, 0)
    is_zero, zeros = bench.argument(0, 1, 0)
    (found,) = bench.values(shifted(x, exponent.word, largest=3, places=25, is_zero=is_zero.word))
    expected = [
        math.floor(x * 2 ** (k + 25)) * (1 - zero) for x, k, zero in zip(xs, powers, zeros, strict=True)
    ]
    assert [value * 2**25 for value in found] == expected


@pytest.mark.parametrize(("error", "places"), [(1, 0), (0.99, 1), (0.5, 1), (0.26, 2), (7, -2)])
def test_places_for(error, places):
    assert places_for(error) == places
