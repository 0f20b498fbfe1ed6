"""The example programs, against NumPy. The same function takes other sizes than it was compiled for."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr

FOLDER = Path(__file__).parents[1] / "examples"
# The function, a small size, a tiny one, and the error allowed as a share of the greatest result.
EXAMPLES = {
    "conjugate_gradient": ("conjugate_gradient", (12,), (3,), 1e-8),
    "lorenz": ("lorenz", (5, 10_000), (3, 4), 0),
    "lattice_boltzmann": ("channel", (12, 50), (4, 2), 0),
    "heat": ("heat", (13, 20), (5, 2), 0),
    "molecular_dynamics": ("dynamics", (3, 10), (1, 2), 1e-12),
    "option_price": ("asian_call", (20_000, 6), (7, 2), None),
    "spectral_filter": ("band_pass", (3, 256), (1, 256), 1e-5),
    "neural_network": ("classify", (9, 20), (2, 5), 1e-4),
}

SLOW = ("lattice_boltzmann", "option_price")


@functools.cache
def compiled(name):
    example, (function, small, *_) = runpy.run_path(str(FOLDER / f"{name}.py")), EXAMPLES[name]
    return (
        example[function],
        example["arguments"],
        tr.program(example[function], *example["arguments"](*small)),
    )


def results(function, arguments):
    """What it returns, and the arrays that it may have changed."""
    returned = function(*arguments)
    return [
        *(returned if isinstance(returned, tuple) else [returned]),
        *(x for x in arguments if isinstance(x, np.ndarray)),
    ]


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.slow] * (x in SLOW)) for x in EXAMPLES])
def test_the_model_gives_numpys_answer(name):
    (function, arguments, program), (_, size, _, error) = compiled(name), EXAMPLES[name]
    found, expected = results(program.model, arguments(*size)), results(function, arguments(*size))
    if error is None:  # other random numbers, so the prices agree within their standard errors
        assert np.all(abs(found[0] - expected[0]) < 4 * np.hypot(found[1], expected[1]))
        np.testing.assert_allclose(found[1], expected[1], rtol=0.1, strict=True)
        return
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=error * np.max(np.abs(theirs)), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_verilog_gives_the_models_bits(name):
    (_, arguments, program), size = compiled(name), EXAMPLES[name][2]
    simulated = results(functools.partial(tr.simulate, program), arguments(*size))
    np.testing.assert_equal(simulated, results(program.model, arguments(*size)))
