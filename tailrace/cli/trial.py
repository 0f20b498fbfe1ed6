"""A target's own small inputs through its model, recorded and judged."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tailrace.cli.target import Target
from tailrace.cores.errors import InputError
from tailrace.explore.inputs import read_samples
from tailrace.files import calls
from tailrace.hw.hardware import Host, ModelHost
from tailrace.hw.hls.compiled import Compiled
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.streams.stream import Stream
from tailrace.sim import accuracy, stimulus, streams
from tailrace.sim.agreement import Comparison
from tailrace.sim.replay import Recording

SEED = 0


@dataclass
class Trial:
    """A kernel has `parameters`, `errors`, and any `disagreements` with NumPy.

    A stream has `parameters`, each field's `deviations` from Python, and the variables that have `saturated`.
    """

    recording: Recording
    errors: list[accuracy.WorstError] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    disagreements: list[str] = field(default_factory=list)
    deviations: dict[str, float] = field(default_factory=dict)
    saturated: tuple[str, ...] = ()


def try_out(target: Target, *, judge: bool = True) -> Trial:
    """Runs the target's model on seeded inputs. With `judge`, compares a kernel with its function too."""
    hardware, rng = target.hardware, np.random.default_rng(SEED)
    trial = Trial(Recording(hardware))
    if isinstance(hardware, Pipeline):
        _try_kernel(trial, target, hardware, trial.recording, rng, judge=judge)
    elif isinstance(hardware, Stream):
        _try_stream(trial, target, hardware, judge=judge)
    elif example := getattr(hardware, "example", None):
        args, kwargs = example(rng)
        hardware.compute(trial.recording, *args, **kwargs)
        if judge and isinstance(hardware, Compiled) and hardware.reference is not None:
            alone = Pipeline(hardware.kernel, hardware.timing)
            alone.reference = hardware.reference
            _try_kernel(trial, target, alone, ModelHost(alone), rng, judge=True)
    else:
        raise InputError(
            f"{hardware.name} makes no input of its own; name the design itself, or use tr.simulate"
        )
    return trial


def _try_stream(trial: Trial, target: Target, stream: Stream, *, judge: bool) -> None:
    behaviour = stream.behaviour
    held = streams.settings(behaviour, target.parameters)
    if target.inputs:
        inputs = read_samples(target.inputs, behaviour, held)
    else:
        inputs = streams.made_up(behaviour, held, stream.interval, SEED)
    outputs, trial.saturated = streams.in_model(behaviour, inputs, held)
    stream.compute(trial.recording, *inputs, **held)
    trial.parameters = {
        x.name: str(held.get(x.name, x.default))
        if x.dtype.kind == "c"
        else np.asarray(held.get(x.name, x.default)).tolist()
        for x in behaviour.parameters
    }
    if judge:
        trial.deviations = calls.errors(outputs, streams.in_python(behaviour, inputs, held))


def _try_kernel(
    trial: Trial, target: Target, pipeline: Pipeline, host: Host, rng: np.random.Generator, *, judge: bool
) -> None:
    """A core is held to its promise by mpmath, and a user's function to what NumPy makes of it."""
    kernel, function = pipeline.kernel, target.reference or pipeline.reference
    held = stimulus.parameters(pipeline, target.parameters, rng)
    trial.parameters = {p.name: p.format.decode(held[p.name]).tolist() for p in kernel.parameters}
    for kind, arguments in stimulus.batches(pipeline, held, rng).items():
        returned = pipeline.compute(host, *arguments, raw=True, **held)
        if not judge or function is None:
            continue
        results = returned if kernel.returns_tuple else [returned]
        if target.core:
            values = accuracy.Values("mpmath", accuracy.evaluate(function, kernel, arguments, held))
        else:
            comparison = Comparison(function, kernel, arguments, held)
            if disagreement := comparison.disagreement(results, is_ordinary=kind == "ordinary"):
                trial.disagreements.append(f"{pipeline.name} disagrees with NumPy: {disagreement}")
            values = accuracy.closest_values(function, kernel, arguments, held, comparison.wanted)
        promise = accuracy.promise(target.core) if target.core else None
        trial.errors += accuracy.measure(values, kernel, arguments, results, kind, promise)
