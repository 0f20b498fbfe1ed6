"""The options, and the model against NumPy."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.errors import InputError
from testbench.hw.programs.stencil.cases import BYTE, box, check, lopsided

ROOT = Path(__file__).parents[4]


@pytest.mark.parametrize(
    ("function", "edges", "devices"),
    [(box, "fixed", None), (box, ("periodic", "fixed"), (2, 2)), (lopsided, "periodic", None)],
)
def test_the_model_equals_numpy(function, edges, devices):
    engine = tr.stencil(function, format=BYTE, lanes=3, chain=2, edges=edges, devices=devices)
    assert not engine.design.pipelines
    for shape, steps in [((7, 9), 0), ((12, 40), 5), *[((1, 2), 3), ((5, 30), 2)] * (edges == "periodic")]:
        check(function, engine, engine.model, shape, steps, np.random.default_rng(0))


def test_the_farthest_offset_and_raw_patterns():
    engine = tr.stencil(lambda u: u[0, -64], format="e11m60", edges="periodic", lanes=200)
    patterns = np.arange(1, 141).reshape(2, 70).astype(object) << 62 | 1
    assert np.array_equal(engine.model(patterns, raw=True), np.roll(patterns, 64, axis=1))
    assert engine.describe()["lanes"] == 16  # as many as a line of memory holds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lanes": 0}, "lanes is a whole number from 1"),
        ({"chain": 1.5}, "chain is a whole number"),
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


@pytest.mark.slow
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
