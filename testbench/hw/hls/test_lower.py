"""What fixed point and declared ranges make of a kernel's hardware."""

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.formats import parse_format
from tailrace.cores.graph.word import Op
from tailrace.hw.hls.intervals import intervals
from tailrace.hw.hls.lower import lower
from tailrace.hw.hls.trace import trace
from testbench import judge
from testbench.samples import samples


def logic(function, **options):
    """The words that are more than wiring."""
    words = tr.compile(function, **options).circuit.words
    return [word for word in words if word.op not in (Op.INPUT, Op.CONSTANT, Op.SLICE, Op.JOIN)]


def test_widening_and_wrapping_casts_are_wiring():
    assert not logic(lambda x: tr.cast(tr.cast(x, "q20.30"), "q2.3-floor-wrap"), format="q4.8")


def test_a_product_of_widened_values_is_a_narrow_multiplier():
    def kernel(a, b):
        return tr.cast(tr.cast(a, "q16.40") * tr.cast(b, "q16.40"), "q4.12-floor-wrap")

    (product,) = logic(kernel, format={"a": "q2.16", "b": "q3.20"})
    assert product.op is Op.MULTIPLY and [word.width for word in product.operands] == [18, 23]


@pytest.mark.parametrize("function", [np.square, np.abs, np.sqrt])
def test_what_cannot_be_negative_is_unsigned(function):
    kernel = trace(function, format="q4.12")
    assert not lower(kernel).values[kernel.results[0].nodes.item()].word.signed


@pytest.mark.parametrize(
    ("function", "format", "expected"),
    [
        (lambda x: 2.0 * x, "q1.15", [-0.5, 0.75]),
        (lambda x: 1 - x, "q1.15", [1 - 2**-15, 0.625]),
        (lambda x: np.clip(x, -5, 5), "q1.15", [-0.25, 0.375]),
        (lambda x: np.where(x > 0, 2.0, -3.0) * x, "q3.15", [0.75, 0.75]),
        (np.sign, "q2.15", [-1, 1]),
        (lambda x: 100.0, "q8.15", [100, 100]),
    ],
)
def test_constants_keep_their_integer_bits(function, format, expected):
    pipe = tr.compile(function, format="q1.15")
    assert str(pipe.kernel.results[0].format) == format
    assert pipe.model([-0.25, 0.375]).tolist() == expected


@pytest.mark.one_in(5)
@pytest.mark.parametrize("format", ["binary16", "e8m31", "binary64"])
@pytest.mark.parametrize(
    ("bound", "limit"), [(0.1, 0.125), (0.7, 1), (np.pi, 4), (1000, 1024), (1e9, 2**30), (1e15, 2**50)]
)
def test_sines_are_faithful_in_a_range_and_nan_far_beyond_it(format, bound, limit):
    format = parse_format(format)
    (x,) = samples("sin", format, 2000)
    turns = np.random.default_rng(0).integers(1 + limit / 1.6, size=500)
    x = np.concatenate([x, format.encode(turns * np.pi / 2)])
    is_inside = abs(format.decode(x)) < limit
    pipe = tr.compile(lambda x: (np.sin(x), np.cos(x)), format=format, ranges={"x": (-bound, bound / 2)})
    for name, got in zip(("sin", "cos"), pipe.model(x, raw=True), strict=True):
        assert not judge.verdict(
            judge.OPERATIONS[name], [x[is_inside]], got[is_inside], format, faithful=True
        ).wrong
        assert np.isnan(format.decode(got[~is_inside])).all()


@pytest.mark.parametrize(
    ("angle", "ranges"),
    [
        (lambda x, k: k * x + 1, {"x": (0, 10), "k": (-3, 3)}),
        (lambda x, k: np.clip(x, -3, 3), {}),
        (lambda x, k: np.minimum(abs(x), 3), {}),
        (lambda x, k: 2 * np.pi * (x - np.floor(x)), {}),
        (lambda x, k: tr.cast(tr.cast(x, "q4.20"), "e8m31"), {}),
    ],
)
def test_a_known_range_makes_the_sine_cheaper(angle, ranges):
    def product_bits(function, **options):
        products = [word.operands for word in logic(function, **options) if word.op is Op.MULTIPLY]
        return sum(a.width * b.width for a, b in products)

    def sine_of(argument):
        return product_bits(lambda x, *, k: (angle(x, k), np.sin(argument(x, k))), ranges=ranges)

    assert sine_of(angle) < 0.75 * sine_of(lambda x, k: 1 / x)


@pytest.mark.parametrize(("function", "format"), [(np.log1p, "e15m112"), (np.log, "q64.64")])
def test_a_format_too_wide_for_the_bound_is_refused(function, format):
    with pytest.raises(tr.InputError, match=f"be built in {format}; .* narrower format"):
        tr.compile(function, format=format)


STEPS = [
    *(
        np.add,
        np.subtract,
        np.multiply,
        np.divide,
        np.minimum,
        np.maximum,
        np.fmin,
        np.fmax,
        np.hypot,
        np.copysign,
    ),
    *(np.power, np.arctan2, lambda a, b: np.where(a < b, a, b), lambda a, b: tr.fma(a, b, -a)),
    *(
        lambda a, b, f=f: f(a)
        for f in (
            np.abs,
            np.square,
            np.sqrt,
            np.reciprocal,
            np.exp,
            np.expm1,
            np.log,
            np.log1p,
            np.cos,
            np.rint,
            np.ceil,
        )
    ),
    *(lambda a, b, n=n: a**n for n in (-0.5, 1.5)),
    *(lambda a, b, c=c: a * c for c in (-3.3, 0.3, 2)),
    *(lambda a, b, to=to: tr.cast(a, to) for to in ("e3m2", "q3.2", "q2.3-ceil-wrap", "uq2.2")),
    lambda a, b: a - np.floor(a),
    lambda a, b: np.where(a > b, 2.6, -7.3),
]


@pytest.mark.one_in(3)
@pytest.mark.parametrize("seed", range(6))
def test_intervals_hold_every_value(seed):
    rng, format = np.random.default_rng(seed), ["e4m3", "e3m3s", "q4.3"][seed % 3]
    ranges = {name: tuple(np.sort(rng.normal(0.5, 3, 2))) for name in "xy"}
    steps = [(step, rng.integers(2 + k, size=2)) for k, step in enumerate(rng.permutation(STEPS))]

    def kernel(x, y):
        values = [x, y]
        for step, operands in steps:
            values.append(step(*(values[at] for at in operands)))
        return values

    pipe = tr.compile(kernel, format=format, ranges=ranges)
    bounds, grid = intervals(pipe.kernel), np.meshgrid(*(np.linspace(*ends, 120) for ends in ranges.values()))
    for result, values in zip(pipe.kernel.results, pipe.model(*grid), strict=True):
        least, greatest = bounds[result.nodes.item()]
        assert not np.any((values < least) | (values > greatest)), (
            result.nodes.item().primitive,
            least,
            greatest,
        )
