"""In binary64 and on integers, the model gives what Python gives."""

import numpy as np
import pytest

from tailrace.hw.streams.fields import Signature
from tailrace.hw.streams.stream import Behaviour
from testbench.hw.streams.generators import FLOATS, INTEGERS, ROUNDED
from testbench.hw.streams.judge import assert_same, columns, in_python


@pytest.mark.parametrize("function", FLOATS + ROUNDED + INTEGERS, ids=lambda x: x.__name__)
def test_an_ordinary_generator_gives_pythons_words(function):
    rng, is_integer = np.random.default_rng(0), function in INTEGERS
    behaviour = Behaviour(function, Signature(function, "int16" if is_integer else "binary64", {}))
    inputs = [
        rng.integers(-30_000, 30_000, 151, np.int16) if is_integer else rng.uniform(-1, 1, 151)
        for _ in behaviour.arguments
    ]
    got, wanted = behaviour.package(behaviour.call(inputs, {}).fields), in_python(function, *inputs)
    assert [x.dtype for x in columns(got)] == [x.dtype for x in wanted]
    assert_same(got, wanted, 1e-12 * (function in ROUNDED))
