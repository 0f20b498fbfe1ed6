import numpy as np
from scipy import stats

from testbench.hw.programs.library.judge import agree, cases

SOURCES = np.random.PCG64, np.random.Philox


def doubles(rng, n):
    return rng.random(), rng.random(n), rng.uniform(-1, np.arange(3), (2, 3)), rng.uniform(2, 5)


def singles(rng, n):
    return rng.random(n, np.float32), rng.random(dtype=np.float32), rng.random(n, np.float32)


def seeded(seed):
    return np.random.default_rng(seed).random(3), np.random.Generator(np.random.Philox(seed)).random(5)


def about_to_carry():
    return np.random.Generator(np.random.Philox(1, counter=2**128 - 2))


@cases(
    *[
        (f, np.random.Generator(source(5)), n)
        for f in (doubles, singles)
        for source in SOURCES
        for n in (29, 0, 2)
    ],
    (doubles, about_to_carry(), 12),
    (lambda rng, low: rng.uniform(low, 1), about_to_carry(), 2),
    *[(seeded, seed) for seed in (0, 2**40 + 3, -1)],
    (lambda: seeded(2**100),),
)
def test_numpys_own_stream_and_state(engine, function, args):
    agree(engine, function, args)


def others(rng, n):
    normals = rng.standard_normal(n), rng.normal(3, 2, n), rng.exponential(2, n)
    return *normals, rng.integers(-3, 4, n), rng.integers(0, 3 * 2**61, n), rng.permutation(50)


@cases((others, np.random.default_rng(1), 3000))
def test_the_other_distributions(engine, function, args):
    with np.errstate(over="ignore"):
        standard, normal, exponential, few, many, order = engine(function, *args)
    laws = [(standard, stats.norm()), (normal, stats.norm(3, 2)), (exponential, stats.expon(0, 2))]
    for sample, law in [*laws, (many, stats.uniform(0, 3 * 2**61))]:
        assert stats.kstest(sample, law.cdf).pvalue > 0.001
    assert stats.chisquare(np.bincount(few + 3, minlength=7)).pvalue > 0.001 and few.max() == 3
    assert stats.chisquare(np.bincount(many % 3)).pvalue > 0.001
    assert sorted(order) == list(range(50)) != list(order)
