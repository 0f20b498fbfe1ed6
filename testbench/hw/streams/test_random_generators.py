import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.streams.fields import Signature
from tailrace.hw.streams.stream import Behaviour, Stream
from testbench.hw.streams.judge import assert_follows_its_model, assert_same, in_python
from testbench.hw.streams.random_generators import random_generator


def seeds(quick, count):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(count)]


def inputs(seed, count):
    rng = np.random.default_rng(seed)
    return rng.uniform(-1, 1, count), rng.integers(0, 16, count, np.int16)


@pytest.mark.parametrize("seed", seeds(4, 100))
def test_the_model_gives_pythons_words(seed, tmp_path):
    function = random_generator(seed, tmp_path)
    behaviour = Behaviour(function, Signature(function, {"": "binary64", "ks": "int16"}, {}))
    args, kwargs = inputs(seed, 200), {"gain": 0.75, "bound": 5}
    found = behaviour.package(behaviour.call(args, kwargs).fields)
    assert_same(found, in_python(function, *args, **kwargs))


@pytest.mark.parametrize("seed", seeds(2, 40))
def test_the_logic_gives_the_models_words_through_gaps_stalls_and_a_reset(seed, tmp_path):
    real = "e5m4" if seed % 4 == 3 else "q4.8"
    formats = {"xs": real, "gain": real, "ks": "int16"}
    stream = tr.stream(random_generator(seed, tmp_path), format=formats, part="xc7a100t", mhz=100)
    if seed % 2:
        stream = Stream(stream.behaviour, stream.timing, stream.interval + 1 + seed % 5)
    assert_follows_its_model(stream, *inputs(seed, 30), seed=seed)
