"""Sums whose terms reach below the window. Exact fractions are the judge."""

from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.fabric.packing import pack, unpack
from tailrace.hw.hardware import Job, ModelHost
from tailrace.sim.host import DeviceHost
from tailrace.sim.replay import Recording
from testbench.hw.patterns.benches import under_cocotb

DOUBT = r"cancel so far that result\[2\] depends on bits below the window of 128; .* up to 2048"


def identity(x):
    return x


def of_others(target, source):
    return source.x


def is_faithful(got, exact, format):
    return abs(Fraction(got) - exact) <= abs(exact) * Fraction(2) ** (1 - format.precision)


def cancelling(rng, format, count):
    """Pairs that cancel, and a few terms that do not, all of any size."""
    terms = tr.cast(
        rng.normal(size=count) * 2.0 ** rng.integers(-format.bias // 2, format.bias // 2, count), format
    )
    return rng.permutation(np.append(terms, -terms[: count - rng.integers(0, 3)]))


def test_small_terms_survive_the_cancellation_of_large_ones():
    assert tr.scan(identity).model([1e30, -1e30, 1, 2])[2:].tolist() == [1, 3]


def test_bits_that_were_dropped_are_an_error_only_if_they_reach_the_result():
    running, total = tr.scan(identity), tr.reduce(identity)
    assert running.model([2.0**500, 1, 2.0**500]).tolist() == [2.0**500, 2.0**500, 2.0**501]
    assert running.model([2.0**500, -(2.0**500), 0]).tolist() == [2.0**500, 0, 0]
    with pytest.raises(tr.InputError, match=DOUBT):
        running.model([1e200, -1e200, 1, 2])
    with pytest.raises(tr.InputError, match=DOUBT):
        total.model([[1, 2, 3], [1e200, 1, 1], [1, 1e200, -1e200]])


@pytest.mark.parametrize(("format", "window"), [("binary32", 24), ("e8m31", 64), ("binary64", None)])
def test_a_sum_is_faithful_or_refused(format, window):
    rng, outcomes = np.random.default_rng(0), set()
    running, total = (pattern(identity, format=format, window=window) for pattern in (tr.scan, tr.reduce))
    format = running.kernel.results[0].format
    for _ in range(60):
        terms = cancelling(rng, format, 3)
        exact = list(accumulate(map(Fraction, terms)))
        for hardware, wanted in (running, exact), (total, exact[-1:]):
            try:
                got = np.atleast_1d(hardware.model(terms))
            except tr.InputError:
                outcomes.add("refused")
            else:
                outcomes.add("right")
                assert all(is_faithful(a, b, format) for a, b in zip(got, wanted, strict=True))
    assert outcomes == {"right", "refused"}


@pytest.mark.parametrize("pattern", [tr.reduce, tr.scan])
def test_the_verilog_gives_a_nan_of_all_ones_where_the_model_does(pattern):
    hardware, format = pattern(identity, format="bfloat16", window=8), tr.Float(8, 7, True)
    rng = np.random.default_rng(1)
    terms = np.array([cancelling(rng, format, 4)[:6] for _ in range(30)])
    words, last = pack(hardware.takes, {"x": format.encode(terms.ravel())}), np.arange(180) % 6 == 5
    job = Job(words=words, last=last, replies=180 if pattern is tr.scan else 30)

    with DeviceHost(hardware, "icarus") as host:
        replies = host.run(job)
    assert np.array_equal(replies, ModelHost(hardware).run(job))
    patterns = unpack(hardware.gives, replies)["result"]
    assert 0 < np.count_nonzero(patterns == 0xFFFF) == np.isnan(format.decode(patterns)).sum() < job.replies


@pytest.mark.parametrize(
    ("format", "window"), [("binary32", 24), pytest.param("e11m31", None, marks=pytest.mark.slow)]
)
def test_all_pairs_goes_over_them_again_until_every_sum_is_faithful(format, window):
    rng, options = np.random.default_rng(2), {"shapes": {"x": ()}, "format": format, "window": window}
    engine, tiled = (
        tr.all_pairs(of_others, **options),
        tr.all_pairs(of_others, lanes=3, capacity=4, **options),
    )
    format = engine.kernel.results[0].format
    for _ in range(15):
        x = cancelling(rng, format, 4)
        sums, exact = engine.model(x=x), sum(map(Fraction, x))
        assert all(is_faithful(got, exact - Fraction(own), format) for got, own in zip(sums, x, strict=True))
        assert np.array_equal(sums, tiled.model(x=x))


def test_all_pairs_takes_one_pass_unless_it_needs_more():
    engine = tr.all_pairs(of_others, shapes={"x": ()}, lanes=2, capacity=8, format="bfloat16")
    for x, passes in ([2.0**100, 2.0**100, 1, 2], 1), ([2.0**100, -(2.0**100), 1, 2], 2):
        host = Recording(engine)
        host.call(x)
        assert len(host.jobs) == passes
    assert under_cocotb(engine, "icarus", x)[2:].tolist() == [2, 1]
