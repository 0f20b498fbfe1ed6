"""The numbers under a mask never reach the hardware."""

from collections import deque

import numpy as np
import pytest

import tailrace as tr
from tailrace.designs import DESIGNS

GAPPY = np.ma.masked_values([1, 2, -9999.0], -9999.0)
SMALL = {"format": "e5m6"}


def scale(x, *, k=1.0):
    return k * x


def pull(target, source):
    return source.mass


@pytest.mark.parametrize(
    "call",
    [
        lambda: tr.compile(scale, **SMALL).model(GAPPY),
        lambda: tr.compile(scale, **SMALL).model([[GAPPY], [GAPPY]]),
        lambda: tr.compile(scale, **SMALL).model(list(GAPPY)),
        lambda: tr.compile(scale, **SMALL).model(deque([GAPPY])),
        lambda: tr.compile(scale, **SMALL).model(np.array([1, np.ma.masked], object)),
        lambda: tr.compile(scale, **SMALL).model(1, k=np.ma.masked),
        lambda: tr.compile(scale, **SMALL).model(abs(GAPPY).astype(int), raw=True),
        lambda: tr.simulate(tr.compile(scale, **SMALL), x=GAPPY, simulator="icarus"),
        lambda: tr.reduce(scale, **SMALL).model(GAPPY),
        lambda: tr.scan(scale, **SMALL).model(GAPPY),
        lambda: tr.all_pairs(pull, shapes={"mass": ()}, **SMALL).model(mass=GAPPY),
        lambda: tr.stencil(lambda u: u[0, 1], **SMALL).model(np.ma.stack([GAPPY] * 3)),
        lambda: tr.tabulate(np.negative, domain=(-1e4, 2), error=1)(GAPPY),
        lambda: tr.cast(GAPPY, "q16.0"),
        lambda: tr.Float(5, 6).decode(np.ma.array([1, 2], mask=[0, 1])),
        *(
            pytest.param(
                lambda name=name: tr.design(name).model(np.ma.stack([GAPPY] * 3)),
                marks=[pytest.mark.slow] * (name == "supercap"),
            )
            for name in DESIGNS
        ),
    ],
)
def test_masked_elements_are_refused(call):
    with pytest.raises(tr.InputError, match=r"has masked elements.*\.filled"):
        call()


def test_an_array_with_nothing_masked_is_a_plain_one():
    whole = np.ma.array([1.0, 2.0], mask=False)
    assert tr.reduce(scale, **SMALL).model(whole) == 3
    assert type(tr.compile(scale, **SMALL).model(whole)) is np.ndarray
