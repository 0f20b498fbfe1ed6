"""A call of what `tr.compile` gives."""

from typing import Any

from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.hardware.ports import Call, Results, evaluate
from tailrace.hw.programs.front.objects import Shape
from tailrace.hw.programs.front.registry import CALLABLES


def _call(b: Builder, pipeline: Pipeline, /, *args: Any, **kwargs: Any) -> Any:
    kernel = pipeline.kernel
    call = Call(b, pipeline, {argument.name: argument for argument in kernel.arguments}, args, kwargs)
    results = Results(b, kernel.results, call.shape, is_tuple=kernel.returns_tuple)

    def at_point(at: Shape) -> None:
        call.check_domains(words := call.read(at))
        results.write(at, evaluate(pipeline.circuit, words | call.parameters))

    b.nest(call.shape, at_point)
    return results.returned()


CALLABLES[Pipeline] = _call
