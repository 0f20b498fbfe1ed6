import numpy as np
import pytest

from tailrace.cores.errors import TailraceError
from tailrace.hw.programs.heap import ALIGNMENT
from tailrace.hw.programs.image import MARGIN, Image
from tailrace.hw.programs.ir.operations import apply
from tailrace.hw.programs.ir.statements import Allocate, Axis, Fold, Load, Reduction
from tailrace.hw.programs.ir.values import BOOL, SIZE, Integer, as_value, symbol, within
from tailrace.hw.programs.link import link
from tailrace.hw.programs.model import Model, run
from testbench.hw.programs.routines import BINARY32, elementwise, patterns, routine, vector


def test_scalars_of_all_sizes_come_back_from_the_bank_alone():
    types = [BOOL, Integer.of(100, signed=True), Integer(-5, 5), BINARY32, SIZE]
    inputs, given = [symbol("x", type) for type in types], [1, -(2**90), -3, 0x3F800000, 12]
    linked = link(routine(inputs, [], [*inputs, as_value(-7)]))
    image = Image(linked, given)
    with pytest.raises(TailraceError, match="has not ended"):
        image.outputs(image.bank())
    assert image.outputs(Model(linked).run(image, image.bank()).tobytes()) == [*given, -7]


def test_every_nan_comes_back_positive_and_quiet():
    a, x = vector("a", BINARY32), symbol("x", BINARY32)
    b = vector("b", BINARY32, a.shape[0])
    body = elementwise(b, lambda _, y: apply(np.subtract, y, y), a)
    found = run(routine([a, x], body, [b, x]), [patterns(np.float32([np.inf, 1])), 0xFFC00001])
    assert found[0].tolist() == [0x7FC00000, 0] and found[1] == 0x7FC00000


def test_a_count_of_elements_bounds_the_heap_before_the_run():
    mask, i, x = vector("mask", BOOL), symbol("i", SIZE), symbol("x", BOOL)
    count, left, right = (symbol(name, SIZE) for name in ("count", "left", "right"))
    reduction = Reduction(count, x, as_value(0), left, right, within(left + right, SIZE))
    kept = vector("kept", length=count)
    body = [Fold((Axis(i, mask.shape[0]),), (Load(x, mask, (i,)),), (reduction,)), Allocate(kept)]
    linked, given = link(routine([mask], body, [kept])), [np.arange(64) < 5]
    assert Image(linked, given).size == 3 * ALIGNMENT + 64 * 8 + MARGIN
    assert Model(linked)(given)[0].shape == (5,)
