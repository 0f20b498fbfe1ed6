"""A kernel in many formats, through the bit-exact model."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.formats import Format, real_array
from tailrace.explore.inputs import Array, read_inputs
from tailrace.explore.judge import PROBE, Judge
from tailrace.explore.ladder import STANDARD, ladder, refinements
from tailrace.explore.study import Advance, Cost, Failure, Study, Trial
from tailrace.hw.hls.kernel import Kernel
from tailrace.hw.hls.pipeline import Pipeline, scheduled
from tailrace.hw.hls.trace import Function, trace
from tailrace.sim import stimulus

SEED = 0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to compile a function again as `sample` was compiled, but for the format."""

    function: Function
    reference: Function  # what it should compute
    sample: Pipeline
    pinned: Mapping[str, Format]  # arguments and parameters that keep a format of their own
    latency: int | None

    def trace(self, format: Format | str) -> Kernel:
        variables = self.sample.kernel.arguments + self.sample.kernel.parameters
        return trace(
            self.function,
            format={v.name: self.pinned.get(v.name, format) for v in variables},
            shapes={v.name: v.shape for v in variables},
            ranges={v.name: v.range for v in variables},
        )

    def compile(self, format: Format) -> Pipeline:
        pipeline = scheduled(self.trace(format), self.sample.timing, self.latency, self.sample.interval)
        pipeline.name = self.sample.name
        return pipeline


def sweep(
    recipe: Recipe,
    path: Path | None,
    parameters: Mapping[str, Any],
    formats: Sequence[Format],
    *,
    bound: float | None,
    relative: bool,
    advance: Advance,
) -> Study:
    """Tries `formats`, or else the ladder refined near the bound, on a file's inputs or else on `sim`'s."""
    sample = recipe.sample
    inputs, held = _inputs(sample, path, parameters)
    with redirect_stdout(io.StringIO()):  # a kernel that prints would do so for every input
        kernel = replace(recipe, pinned={}).trace("binary64")
        judge = Judge(recipe.reference, kernel, inputs, held, relative=relative, probe=_probe(recipe))
    tried: list[Format] = []

    @cache
    def trial(format: Format) -> Trial | Failure:
        # A search's length is not known ahead; it takes about twice the ladder's.
        advance(
            min(len(tried) / (len(formats) or (2 if bound is None else 4) * len(STANDARD)), 1), str(format)
        )
        tried.append(format)
        with redirect_stdout(io.StringIO()):
            return _trial(recipe, format, judge, inputs)

    chosen = list(formats) or ladder(lambda format: trial(format).error)
    if not formats and bound is not None:
        chosen += refinements(lambda format: trial(format).error, chosen, bound)
    rows = sorted(map(trial, dict.fromkeys(chosen)), key=lambda each: each.bits or 0)

    count = len(inputs[0])
    values = {name: value.tolist() for name, value in held.items()}
    return Study(
        name=sample.name,
        part=sample.timing.part,
        mhz=sample.mhz,
        rows=rows,
        measure=f"worst {'relative' if relative else 'absolute'} error",
        headings={"rms": "RMS"},
        subject=f"{count:,} inputs from {path.name}" if path else f"{count:,} made-up inputs",
        notes=[
            *(
                []
                if path
                else ["The inputs are the seeded, ordinary ones of `sim`; name a file to use your own."]
            ),
            *(f"The parameter {name} is {value}." for name, value in values.items()),
            *(f"{name} stays in {format}." for name, format in recipe.pinned.items()),
            *_method([row for row in rows if isinstance(row, Trial)], count, judge.left_out, relative),
        ],
        facts={"file": path and str(path), "inputs": count, "left_out": judge.left_out, "parameters": values},
    )


def _inputs(
    pipeline: Pipeline, path: Path | None, given: Mapping[str, Any]
) -> tuple[list[Array], dict[str, Array]]:
    """The arguments' values and the parameters'. Only made-up inputs go with a made-up parameter."""
    kernel, rng = pipeline.kernel, np.random.default_rng(SEED)
    patterns = stimulus.parameters(pipeline, given, rng)
    held = {}
    for parameter in kernel.parameters:
        value = given.get(parameter.name, parameter.default)
        if value is None and path:
            raise InputError(
                f"the parameter {parameter.name} has no default; give --set {parameter.name}=VALUE"
            )
        value = parameter.format.decode(patterns[parameter.name]) if value is None else value
        held[parameter.name] = real_array(value)
    if path:
        return read_inputs(path, kernel.arguments, held.keys() - given.keys()), held
    batch = stimulus.batches(pipeline, patterns, rng)["ordinary"]
    return [real_array(a.format.decode(x)) for a, x in zip(kernel.arguments, batch, strict=True)], held


def _probe(recipe: Recipe) -> Pipeline | None:
    try:
        return replace(recipe, pinned={}, latency=None).compile(PROBE)
    except TailraceError:
        return None


def _trial(recipe: Recipe, format: Format, judge: Judge, inputs: Sequence[Array]) -> Trial | Failure:
    try:
        pipeline = recipe.compile(format)
        errors = judge(pipeline)
    except TailraceError as error:
        return Failure(format=str(format), bits=format.width, reason=str(error))
    arguments = zip(pipeline.kernel.arguments, inputs, strict=True)
    figures = {
        "rms": errors.rms,
        "latency": pipeline.latency,
        "worst_input": errors.at + 1,
        "at": {argument.name: values[errors.at].tolist() for argument, values in arguments},
        "reference": errors.reference,
        "judged": errors.judged,
    }
    return Trial(
        format=str(format),
        bits=format.width,
        error=errors.worst,
        figures=figures,
        hardware=pipeline,
        cost=Cost.of(pipeline.area, pipeline.timing.part),
    )


def _method(trials: Sequence[Trial], count: int, left_out: int, relative: bool) -> list[str]:
    """Lines that say which error was measured, and against which reference."""
    references = {trial.figures["reference"] for trial in trials}
    sampled = {t.format: t.figures["judged"] for t in trials if t.figures["judged"] < count}
    reference = "binary64" if sampled or "binary64" in references else "mpmath"
    notes = [
        f"The error is the worst |model - exact|{' / |exact|' * relative}, and RMS its root mean square.",
        f"Exact is the function in {reference}, on the unrounded inputs.",
    ]
    if sampled:
        notes.append(
            f"For {', '.join(sampled)} that is too coarse, so exact is from mpmath, on the hardest inputs "
            f"and a random sample, {max(sampled.values()):,} in all."
        )
    if relative:
        notes.append("Where exact is zero, the divisor is that result's largest magnitude.")
    if any(np.isinf(trial.error) for trial in trials):
        notes.append("An error of inf means an overflow or a NaN where exact is finite.")
    if left_out:
        notes.append(f"Left out: {left_out:,} results where exact is NaN or infinite.")
    return notes
