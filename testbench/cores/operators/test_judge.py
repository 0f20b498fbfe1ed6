"""The judge must fail what is wrong, and binary64 must pass nothing that MPFR would fail."""

import numpy as np
import pytest

from tailrace.cores.formats import parse_format
from testbench import judge
from testbench.samples import samples


@pytest.mark.parametrize("name", ["add", "div", "fma", "exp", "log", "sin", "erfc", "ndtr", "pow"])
@pytest.mark.parametrize("format", ["e4m3", "binary16", "binary32", "e11m31"])
@pytest.mark.parametrize("faithful", [False, True])
def test_screening_changes_no_verdict(name, format, faithful):
    format, operation, rng = parse_format(format), judge.OPERATIONS[name], np.random.default_rng(1)
    inputs = samples(name, format, 2000)
    chosen = rng.choice(len(inputs[0]), 400)
    inputs = [column[chosen] for column in inputs]
    with np.errstate(all="ignore"):
        right = format.encode(np.ma.getdata(operation.estimate(*map(format.decode, inputs))))
    steps = rng.choice([0, 1, -1, 2, -2, 2 ** (format.width - 1)], len(right))
    outputs = (right + steps.astype(np.uint64)) % 2**format.width
    unscreened = operation._replace(estimate=lambda x, *_: np.ma.array(x, mask=True))
    screened, full = (
        judge.verdict(op, inputs, outputs, format, faithful=faithful) for op in (operation, unscreened)
    )
    assert screened.wrong == full.wrong
    assert 50 < len(full.wrong) < 380


@pytest.mark.parametrize("format", ["binary32", "binary64"])
def test_the_error_is_in_units_of_the_last_place(format):
    format = parse_format(format)
    inputs = [format.encode([1.0]), format.encode([2.0 ** -(format.fraction_bits + 2)])]
    above = inputs[0] + 1
    assert judge.verdict(judge.OPERATIONS["add"], inputs, inputs[0], format) == ([], 0.25)
    assert judge.verdict(judge.OPERATIONS["add"], inputs, above, format, faithful=True) == ([], 0.75)
    assert judge.verdict(judge.OPERATIONS["add"], inputs, above, format).wrong
