"""Every core under cocotb, against mpmath. Cores share a build, as the results of one kernel."""

import functools
import inspect

import numpy as np
import pytest

import tailrace as tr
from tailrace.export import build
from tailrace.hw.hls.library import BOUNDS, CORES, CORRECTLY_ROUNDED, FAITHFUL, cast_to
from tailrace.sim import accuracy, stimulus
from tailrace.sim.program import SIMULATORS
from tailrace.sim.replay import Recording
from tailrace.tools.toolchain import require

ROUNDED = (*CORRECTLY_ROUNDED, "cast")
GROUPS = [
    pytest.param(ROUNDED, "e4m3s", id="rounded-e4m3s"),
    pytest.param(tuple(FAITHFUL), "e5m6", id="faithful-e5m6"),
    pytest.param(("add", "mul", "div", "sqrt"), "e8m31", id="rounded-e8m31"),
    pytest.param(("exp", "log", "erf", "sincos"), "e8m31", id="faithful-e8m31"),
    *(
        pytest.param(names, format, id=f"{kind}-{format}", marks=pytest.mark.slow)
        for kind, names in (("all-rounded", ROUNDED), ("all-faithful", tuple(FAITHFUL)))
        for format in ("q4.6", "binary16", "e8m31")
    ),
]


def together(functions):
    def cores(a, b, c):
        results = []
        for function in functions:
            arity = (
                function.nin
                if isinstance(function, np.ufunc)
                else len(inspect.signature(function).parameters)
            )
            result = function(*(a, b, c)[:arity])
            results += result if isinstance(result, tuple) else [result]
        return tuple(results)

    return cores


@functools.cache
def recorded(names, format):
    """The model's answers, and their errors."""
    functions = CORES | {"cast": cast_to("e3m2")}
    pipe = tr.compile(together([functions[name] for name in names]), format=format)
    reference = together([accuracy.reference(name) for name in names])
    (promise,) = {accuracy.promise(name) for name in names}
    recording, errors = Recording(pipe), []
    for kind, arguments in stimulus.batches(pipe, {}, np.random.default_rng(0), count=150).items():
        results = pipe.compute(recording, *arguments, raw=True)
        exact = accuracy.Values("mpmath", accuracy.evaluate(reference, pipe.kernel, arguments, {}))
        errors += accuracy.measure(exact, pipe.kernel, arguments, results, kind, promise)
    return recording, errors


def test_no_core_is_left_out():
    assert {name for group in GROUPS if not group.marks for name in group.values[0]} == set(BOUNDS)


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize(("names", "format"), GROUPS)
def test_the_verilog_equals_a_model_that_keeps_its_bound(names, format, simulator):
    recording, errors = recorded(names, format)
    assert len(errors) >= 2 * len(names)
    assert [(error.result, error.breach) for error in errors if error.breach] == []
    assert recording.replay(simulator) == (300, 300)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("options", [{}, {"bare": True, "enable": True}], ids=["axi", "bare"])
@pytest.mark.parametrize(("names", "format"), GROUPS)
def test_verilator_has_no_warning(names, format, options, tmp_path):
    source, _ = build(recorded(names, format)[0].hardware, **options).save(tmp_path)
    assert "%Warning" not in require("verilator").run("--lint-only", source)
