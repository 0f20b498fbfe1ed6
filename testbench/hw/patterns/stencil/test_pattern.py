"""The options, and the model against NumPy."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import tailrace as tr
from tailrace.cores.errors import InputError
from testbench.hw.patterns.stencil.cases import BYTE, box, check, lopsided

ROOT = Path(__file__).parents[4]
EDGES = st.sampled_from(["fixed", "periodic"])


@settings(max_examples=40)
@given(
    function=st.sampled_from([box, lopsided]),
    lanes=st.integers(1, 5),
    chain=st.integers(1, 3),
    edges=st.tuples(EDGES, EDGES),
    devices=st.none() | st.tuples(st.integers(1, 3), st.integers(1, 3)),
    shape=st.tuples(st.integers(1, 30), st.integers(1, 150)),
    steps=st.integers(0, 7),
)
def test_the_model_equals_numpy(function, shape, steps, **options):
    engine = tr.stencil(function, format=BYTE, width=64, **options)
    try:
        engine.tiling(shape, steps)
    except InputError:
        reject()
    check(function, engine, engine.model, shape, steps, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lanes": 0}, "lanes is a whole number from 1"),
        ({"chain": 1.5}, "chain is a whole number"),
        ({"lanes": 200}, "at most 128 lanes"),
        ({"chain": 8, "width": 20}, "give 36 or more"),
        ({"edges": "open"}, '"fixed", "periodic"'),
        ({"edges": ["fixed"]}, "one of those for each axis"),
        ({"devices": (2, 2, 2)}, "one for each of 2 axes"),
        ({"devices": (9, 9)}, "1 to 64 devices"),
        ({"shapes": {"u": (3,)}}, "a field of each component"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        tr.stencil(box, format=BYTE, **options)


def test_bad_arguments():
    engine, grid = tr.stencil(lopsided, format=BYTE), np.zeros((8, 8))
    for args, steps, message in [
        ((grid, grid[1:]), 1, r"u is \(8, 8\), v is \(7, 8\)"),
        ((grid[0], 0), 1, "two dimensions"),
        ((grid[:6], 0), 1, "6 rows has no cell to update"),
        ((grid, 0), -1, "steps is a whole number"),
        ((grid,), 1, "got no v"),
    ]:
        with pytest.raises(InputError, match=message):
            engine.model(*args, steps=steps, gain=1)


def test_the_wave_example_follows_a_standing_wave():
    path = ROOT / "examples" / "wave.py"
    i, j = np.indices((40, 40)) * np.pi / 20
    ripple, phase = np.sin(i + j), 0.25 * np.sqrt(2) * np.pi / 20
    u, _ = runpy.run_path(str(path))["engine"].model(ripple, ripple * np.cos(phase), steps=30, courant=0.25)
    assert np.abs(u - ripple * np.cos(30 * phase)).max() < 5e-4
    assert len(path.read_text().splitlines()) < 40


def test_the_manual_runs():
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "stencil.md").read_text("utf-8"), re.DOTALL
    )
    exec(example, {})
