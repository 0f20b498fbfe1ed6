"""The cutoff of `all_pairs`, against NumPy on every pair."""

import numpy as np
import pytest

import tailrace as tr
from testbench.hw.patterns.benches import under_cocotb

POINT = {"position": 3}
XYZ = np.random.default_rng(0).uniform(0, 10, (200, 3))


def separations(xyz, box=None):
    d = xyz - xyz[:, np.newaxis]
    d = d if box is None else d - np.multiply(box, np.rint(d / np.where(np.equal(box, 0), np.inf, box)))
    return np.linalg.norm(d, axis=-1) + np.diag(np.full(len(xyz), np.inf))


def coulomb(target, source):
    d = target.position - source.position
    return np.dot(d, d) ** -0.5


def one(target, source):
    return 1.0


def test_terms_beyond_the_cutoff_are_masked_on_any_lanes():
    r = separations(tr.cast(XYZ, "e11m31"))
    first, other = (tr.all_pairs(coulomb, shapes=POINT, cutoff=2.5, lanes=n).model(XYZ) for n in (1, 8))
    np.testing.assert_allclose(first, np.where(r <= 2.5, 1 / r, 0).sum(axis=1), rtol=1e-8)
    assert np.array_equal(first, other)


@pytest.mark.parametrize("box", [None, (10, 0, 7.3)])
@pytest.mark.parametrize("format", ["binary32", "q9.3", "uq5.4-wrap", "uq4.0"])
def test_neighbours_are_counted_exactly(format, box):
    xyz = tr.cast(XYZ, format).astype(float)
    engine = tr.all_pairs(one, shapes=POINT, cutoff=2.0, box=box, lanes=4, format=format)
    assert np.array_equal(engine.model(xyz), (separations(xyz, box) <= 2).sum(axis=1))


def test_lengths_may_be_parameters():
    engine = tr.all_pairs(lambda a, b, *, reach, box=(1, 1, 1): 1.0, shapes=POINT, cutoff="reach", box="box")
    for reach, box in (2.5, (10, 10, 10)), (1.5, (0, 10, 0)):
        wanted = (separations(XYZ, box) <= reach).sum(axis=1)
        assert np.array_equal(engine.model(XYZ, reach=reach, box=box), wanted)


def test_a_coarse_mask_keeps_the_same_pairs_on_any_lanes():
    xyz = np.random.default_rng(1).uniform(-40, 40, (300, 3))
    options = {"shapes": POINT, "cutoff": 1.7, "box": 9.7, "format": "e5m5"}
    first, other = (
        tr.all_pairs(lambda a, b: b.position[0] > -99, lanes=n, **options).model(xyz) for n in (1, 512)
    )
    assert first.any() and np.array_equal(first, other)


def test_the_verilog_masks_both_terms_of_a_pair():
    engine = tr.all_pairs(
        lambda a, b: (1.0, 1.0), shapes=POINT, symmetric=True, cutoff=4, format="q6.2", capacity=32
    )
    xyz = tr.cast(XYZ[:20], "q6.2")
    assert np.array_equal(under_cocotb(engine, "icarus", xyz), (separations(xyz) <= 4).sum(axis=1))


IMAGES = {
    "rint": lambda d: d - 10 * np.rint(d / 10),
    "floor": lambda d: d - 10 * np.floor(d / 10 + 0.5),
    "remainder": lambda d: (d + 5) % 10 - 5,
    "where": lambda d: np.where(d > 5, d - 10, np.where(d < -5, d + 10, d)),
    "minimum": lambda d: np.minimum(abs(d), 10 - abs(d)),
    "scaled": lambda d: 10 * (d / 10 - np.rint(d / 10)),
    "one axis": lambda d: np.stack([d[0], d[1], d[2] - 10 * np.rint(d[2] / 10)]),
}


def periodic(image):
    def kernel(target, source):
        d = image(source.position - target.position)
        return np.dot(d, d)

    return kernel


@pytest.mark.parametrize("image", IMAGES)
def test_a_minimum_image_without_a_box_is_refused(image):
    engine = tr.all_pairs(periodic(IMAGES[image]), shapes=POINT, cutoff=2.5, format="e5m10")
    with pytest.raises(
        tr.InputError, match=r"minimum image, with a period of 10 along axis .* none there.*box="
    ):
        engine.model(XYZ)


def test_the_box_must_be_the_kernels_own():
    def kernel(target, source, *, side):
        return periodic(lambda d: d - side * np.rint(d / side))(target, source)

    engine, r = tr.all_pairs(kernel, shapes=POINT, cutoff=2.5, box=10), separations(XYZ, 10)
    np.testing.assert_allclose(
        engine.model(XYZ, side=10), np.where(r <= 2.5, r * r, 0).sum(axis=1), rtol=1e-7
    )
    with pytest.raises(tr.InputError, match="period of 12 along axis 0, but its cutoff has a period of 10"):
        engine.model(XYZ, side=12)


def test_other_folds_are_no_minimum_image():
    def kernel(target, source):
        d = source.position - target.position
        r = np.sqrt(np.dot(d, d))
        return np.sin(d[0]) + r / 3 - np.floor(r / 3) + np.clip(d[1], -1, 1) + np.floor(4 * d[2]) - 4 * d[2]

    assert tr.all_pairs(kernel, shapes=POINT, cutoff=2.5, format="e5m10").model(XYZ).shape == (200,)


def test_a_table_needs_no_values_beyond_the_cutoff():
    table = tr.tabulate(np.sqrt, domain=(0, 4), error=0.01)

    def kernel(target, source):
        return table(periodic(lambda d: d)(target, source))

    xyz = tr.cast(XYZ, "q10.4")
    r = separations(xyz)
    got = tr.all_pairs(kernel, shapes=POINT, cutoff=2, format="q10.8").model(xyz)
    np.testing.assert_allclose(got, np.where(r <= 2, r, 0).sum(axis=1), atol=0.1)


def test_a_cutoff_whose_square_overflows_is_refused():
    with pytest.raises(tr.InputError, match="square of the cutoff 1e\\+20 is beyond binary32"):
        tr.all_pairs(one, shapes=POINT, cutoff=1e20, format="binary32")
