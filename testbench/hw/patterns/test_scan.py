import numpy as np
import pytest

import tailrace as tr
from testbench.hw.patterns.benches import under_cocotb


def identity(x):
    return x


@pytest.mark.parametrize("format", ["e8m31", "binary16", "q12.8"])
def test_each_sum_is_what_reduce_gives_for_the_terms_so_far(format):
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(5, 30)) * 2.0 ** rng.integers(-8, 8, (5, 30))
    total = tr.reduce(identity, format=format)
    expected = np.transpose([total.model(terms[:, :end]) for end in range(1, 31)])
    assert np.array_equal(tr.scan(identity, format=format).model(terms), expected)


@pytest.mark.parametrize("stride", [2, 3, 7])
def test_with_a_stride_the_sums_take_turns(stride):
    terms = np.random.default_rng(1).integers(-99, 99, 20)
    expected = [terms[at % stride : at + 1 : stride].sum() for at in range(20)]
    assert tr.scan(identity, stride=stride).model(terms).tolist() == expected


def test_the_sums_have_the_shape_of_the_terms():
    running = tr.scan(identity, shapes={"x": 3})
    for shape in (3,), (0, 3), (4, 3), (2, 0, 3), (2, 5, 3):
        assert running.model(np.ones(shape)).shape == shape


@pytest.mark.parametrize("stride", [0, 65, 1.5, "2"])
def test_a_stride_that_is_no_small_whole_number_is_refused(stride):
    with pytest.raises(tr.InputError, match="stride is a whole number from 1 to 64"):
        tr.scan(identity, stride=stride)


def test_the_verilog_keeps_its_turns_through_gaps_and_starts_anew_with_each_batch():
    def both(x, *, scale):
        return x * scale, tr.cast(x, "q8.0")

    x = np.random.default_rng(2).integers(-20, 20, (6, 11))
    floats, integers = under_cocotb(tr.scan(both, format="binary16", stride=2), "icarus", x, scale=0.5)
    for parity in 0, 1:
        assert np.array_equal(integers[:, parity::2], x[:, parity::2].cumsum(axis=1))
    assert np.array_equal(floats, integers / 2)
