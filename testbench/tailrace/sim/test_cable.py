import math

import numpy as np
import pytest

from tailrace.cores.errors import InputError
from tailrace.sim.cable import FLIGHT, Cable, Noise


def test_the_default_takes_150_cycles_at_300_mhz_and_a_word_in_each():
    assert (Cable().cycles(300), Cable().words_a_cycle(300)) == (150, 1)
    assert Cable(gbps=40).words_a_cycle(312.5) == 0.5


def test_bits_flip_at_their_rate_however_the_words_are_batched():
    whole, parts = np.zeros((2, 4000), FLIGHT)
    count = Noise(1e-3, np.random.default_rng(0)).damage(whole)
    noise = Noise(1e-3, np.random.default_rng(0))
    assert sum(noise.damage(part) for part in np.array_split(parts, 700)) == count
    assert np.array_equal(whole, parts)
    bits = np.unpackbits(whole["bits"], axis=1, bitorder="little")
    assert bits[:, :257].sum() == count == pytest.approx(4000 * 257e-3, rel=0.1)
    assert bits[:, 256].any(), "tlast never flips"


@pytest.mark.parametrize("name", ["microseconds", "gbps", "bit_error_rate"])
@pytest.mark.parametrize("value", [-1, math.nan, "0.001", None])
def test_an_impossible_cable_is_refused(name, value):
    with pytest.raises(InputError, match=f"not {value!r}"):
        Cable(**{name: value})
