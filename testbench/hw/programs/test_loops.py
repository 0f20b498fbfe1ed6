"""Flat loops against the nests that they came from, both in the model, and both against NumPy."""

from dataclasses import replace

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.graph.storage import Area
from tailrace.cores.parts import PARTS
from tailrace.hw.hardware import timing_for
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.front.translate import translate
from tailrace.hw.programs.link import link
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.lower import candidates, lower
from tailrace.hw.programs.model import Model
from tailrace.hw.programs.passes import optimize
from tailrace.hw.programs.schedule.operators import Catalog
from tailrace.hw.programs.target import Target
from testbench.hw.programs import samples

SIZES = [(3, 4, 37), (1, 1, 1), (2, 3, 0), (0, 0, 5), (4, 5, 131), (3, 18, 16)]


def results(returned):
    return returned if isinstance(returned, tuple) else (returned,)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("function", samples.SHAPES, ids=lambda function: function.__name__)
def test_a_flat_loop_gives_the_bits_of_its_nest_at_any_size(function):
    translation = translate(function, samples.arguments(function, np.float32, k=20, m=30, n=50), {})
    linked = link(optimize(translation.routine))
    target = Target(
        catalog=Catalog(timing_for("xcvu9p", None)),
        estimates=Estimates(linked.body, linked.example),
        memory=MemoryPlan.of(PARTS["xcvu9p"]),
        reproducible=False,
    )
    found = candidates(linked.body, target, Area(16_000, np.inf, 100, 100))
    fastest = {statement: candidate.options[-1] for statement, candidate in found.items()}
    models = [Model(replace(linked, body=body)) for body in lower(linked.body, fastest)]
    for k, m, n in SIZES:
        given = [samples.arguments(function, np.float32, k=k, m=m, n=n) for _ in range(3)]
        calls = [translation.bind(*own) for own in given[:2]]
        ordered, flat = (
            results(call.result(model(call.inputs))) for call, model in zip(calls, models, strict=True)
        )
        for ours, theirs, expected in zip(flat, ordered, results(function(*given[2])), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
            np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize("function", [samples.axpy, samples.dot, samples.five_point, samples.matrix_vector])
def test_regular_work_is_one_pipeline_of_several_lanes(function):
    program = tr.program(function, *samples.arguments(function, np.float32, k=200, m=200, n=200))
    (pipeline,) = program.design.pipelines
    assert pipeline.loop.arrangement.lanes >= 4
    assert pipeline.schedule.interval == 1


def lower_triangle(a):
    return np.tril(a)


def test_a_triangle_is_copied_as_vectors():
    (pipeline,) = tr.program(lower_triangle, np.ones((200, 200), np.float32)).design.pipelines
    assert pipeline.loop.arrangement.lanes >= 8
