import math

import pytest

from tailrace import Float
from tailrace.explore.ladder import STANDARD, ladder, refinements


def needing(exponent_bits):
    return lambda format: 2.0**-format.fraction_bits if format.exponent_bits >= exponent_bits else math.inf


@pytest.mark.parametrize("exponent_bits", [2, 6, 9, 11])
def test_the_ladder_has_exponent_bits_enough_for_the_data(exponent_bits):
    formats = ladder(needing(exponent_bits))
    assert {"bfloat16", "e8m31", "e11m31", "e10m35", "binary64"} <= set(map(str, formats))
    assert {format.exponent_bits for format in formats if format not in STANDARD} == {exponent_bits}


@pytest.mark.parametrize("exponent_bits", [3, 9])
@pytest.mark.parametrize("fraction_bits", [2, 7, 19, 32, 50])
def test_refining_finds_the_narrowest_format(exponent_bits, fraction_bits):
    error = needing(exponent_bits)
    found = refinements(error, ladder(error), 2.0**-fraction_bits)
    assert found == [Float(exponent_bits, fraction_bits + step) for step in (-1, 0, 1)]


def test_refining_looks_past_a_format_that_misses():
    def error(format):
        return float(format.fraction_bits not in (15, *range(17, 60)))

    assert refinements(error, [Float(8, 31)], 0.5)[1] == Float(2, 15)


def test_nothing_is_refined_if_nothing_meets_the_bound():
    assert refinements(needing(5), list(STANDARD), 1e-30) == []
