import re

import numpy as np
import pytest

import tailrace as tr
from testbench.hw.programs import samples


def product(**options):
    return tr.program(
        samples.product, *samples.arguments(samples.product, np.float32, k=99, m=99, n=256), **options
    )


@pytest.mark.slow
def test_a_larger_budget_buys_speed():
    least, more, most = (product(budget={"luts": luts}).cycles for luts in (12_000, 24_000, 100_000))
    assert least > 1.7 * more and more > 3 * most


def test_a_budget_that_is_too_small_is_refused_with_the_least_that_would_do():
    with pytest.raises(tr.InputError, match=r"needs at least [\d,]+ LUTs.*budget has 500 LUTs") as refusal:
        product(budget={"luts": 500})
    least = int(re.search(r"least ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert product(budget={"luts": least}).area.luts <= least


@pytest.mark.parametrize("budget", [0, 1.5, True, "half", {"gates": 5}, {"luts": -1}, {"dsps": "many"}])
def test_a_budget_that_makes_no_sense_is_refused(budget):
    with pytest.raises(tr.InputError, match="budget"):
        product(budget=budget)


def test_reproducible_sums_have_the_same_bits_on_any_hardware():
    def sums(a, x):
        return a @ x, x @ x, a.sum(axis=0)

    given = samples.arguments(samples.matrix_vector, np.float32, m=40, n=333)
    options = [{}, {"budget": {"luts": 14_000}}, {"part": "ecp5-85k", "mhz": 60}]
    first, *others = (
        np.hstack(tr.program(sums, *given, reproducible=True, **own).model(*given)) for own in options
    )
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{"luts": 12_000, "dsps": 4, "brams": 24, "urams": 0}, {"luts": 30_000}])
def test_yosys_counts_no_more_than_the_budget(budget):
    used = tr.synthesize(product(budget=budget))
    assert all(getattr(used, name) <= count for name, count in budget.items())
