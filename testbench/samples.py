"""Inputs for formats too wide to exhaust: computed corners, and random ones weighted to where it is hard."""

import itertools
import math

import gmpy2
import numpy as np

from testbench.judge import OPERATIONS, bias_of


def samples(name, format, count, seed=0):
    """An array of patterns for each argument of that operation: the corners, then `count` random rows."""
    rng, arity = np.random.default_rng(seed), OPERATIONS[name].arity
    edges = corners(format) if arity == 1 else _limits(format, arity)
    fixed = np.array(list(itertools.product(edges, repeat=arity)), dtype=np.uint64).T
    columns = [_weighted(format, count, rng) for _ in range(arity)]
    if arity > 1:
        related = _related(name, format, [format.decode(column) for column in columns[:-1]], rng)
        columns[-1] = np.where(rng.random(count) < 0.6, related, columns[-1])
    return [np.concatenate(parts) for parts in zip(fixed, columns, strict=True)]


def corners(format):
    """The patterns around every place where some function changes its method or leaves the format's range."""
    bias, precision = bias_of(format), format.fraction_bits + 1
    reaches = np.array(
        [bias + 1, bias, bias - 1, bias + precision - 2, bias + precision - 1, precision, precision + 1]
    )
    powers = 2.0 ** np.arange(-precision - 2, precision + 2)
    values = [
        *(powers, 1 + powers[:precision], 1 - powers[:precision], np.arange(1, 40) / 2),
        *(reaches, reaches * math.log(2), reaches * math.log(2) / 2, np.sqrt(reaches * math.log(2))),
        np.arange(1, 17) * math.pi / 4,
        _near_quarter_turns(format),
    ]
    return _around(format, [*format.encode(np.concatenate(values)), *_limits(format, 2)], 1)


def _limits(format, arity):
    """The ends of the format's ranges; with fewer arguments, also small numbers and all their neighbours."""
    one, normal = bias_of(format) << format.fraction_bits, 1 << format.fraction_bits
    infinity = 2 * one + normal
    if arity > 2:
        return _around(format, [0, 1, normal, one - 1, one, infinity - 1, infinity, infinity + 1], 0)
    return _around(format, [0, normal, one, one + normal, one + 3 * normal // 2, infinity], 1)


def _around(format, patterns, distance):
    sign = 1 << format.width - 1
    near = {(int(pattern) + step) % sign for pattern in patterns for step in range(-distance, distance + 1)}
    return sorted(near | {pattern + sign for pattern in near})


def _near_quarter_turns(format):
    """The numbers nearest to multiples of π/2: each binade's best convergent, for the 20 best binades."""
    found = []
    with gmpy2.context(precision=bias_of(format) + 4 * format.fraction_bits + 100):
        for exponent in range(bias_of(format) + 1):
            turns = gmpy2.frac(gmpy2.mpfr(2) ** (exponent - format.fraction_bits + 1) / gmpy2.const_pi())
            rest, previous, significand = turns, 0, 1
            while (following := int(1 / rest) * significand + previous) < 2 << format.fraction_bits:
                rest, previous, significand = gmpy2.frac(1 / rest), significand, following
            miss = abs(turns * significand - gmpy2.rint(turns * significand))
            found.append((miss, math.ldexp(significand, exponent - format.fraction_bits)))
    return [value for _, value in sorted(found)[:20]]


def _weighted(format, count, rng):
    """Exponents of any size, moderate or extreme; fractions at random, or with long runs of one bit."""
    bias, bits = bias_of(format), format.fraction_bits
    fields = [
        rng.integers(0, 2 * bias + 1, count),
        bias + rng.integers(-bits - 3, bits + 3, count),
        bias + rng.integers(-4, format.exponent_bits, count),
        bias + rng.integers(-3, 3, count),
        bias - rng.integers(0, 2, count),
        rng.choice([0, 1, 2 * bias], count),
    ]
    field = np.clip(np.choose(rng.integers(len(fields), size=count), fields), 0, 2 * bias)
    plain, cut = rng.integers(2**bits, size=count), rng.integers(bits, size=count)
    fractions = [plain, plain, plain, plain >> cut, 2**bits - 1 - (plain >> cut), plain >> cut << cut]
    fraction = np.choose(rng.integers(len(fractions), size=count), fractions)
    sign = (rng.random(count) < 0.4).astype(np.uint64)
    return sign << format.width - 1 | (field << bits | fraction).astype(np.uint64)


def _related(name, format, others, rng):
    """A last argument that cancels against the others, is of their size, or keeps a power in range."""
    count = len(others[0])
    with np.errstate(all="ignore"):
        if name == "pow":
            reach = bias_of(format) + format.fraction_bits + 2
            exponent = rng.uniform(-reach, reach, count) / np.log2(np.abs(others[0]))
            return format.encode(np.where(others[0] < 0, np.rint(exponent), exponent))
        distance = 2.0 ** -rng.integers(0, 2 * format.fraction_bits + 6, count)
        factors = [
            1 + distance * rng.uniform(-1, 1, count),
            distance,
            distance * rng.uniform(1, 2, count),
            1 / distance,
        ]
        factor = np.choose(rng.integers(len(factors), size=count), factors) * rng.choice([-1, 1], count)
        return format.encode(np.prod(others, axis=0) * factor)
