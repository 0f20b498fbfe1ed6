"""A target's own small inputs through its model, recorded and judged."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tailrace import apps
from tailrace.cli.target import Target
from tailrace.cores.errors import InputError
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.sim import accuracy, stimulus
from tailrace.sim.replay import Recording

SEED = 0


@dataclass
class Trial:
    """A design has `checks`. A kernel has `parameters`, and `errors` if its function is known."""

    recording: Recording
    checks: list[apps.Check] = field(default_factory=list)
    errors: list[accuracy.WorstError] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)


def try_out(target: Target, *, judge: bool = True) -> Trial:
    """Without `judge`, a kernel's results are not compared with mpmath's."""
    hardware, rng = target.hardware, np.random.default_rng(SEED)
    trial = Trial(Recording(hardware))
    if target.design:
        trial.checks = apps.load(target.design).check(trial.recording)
    elif isinstance(hardware, Pipeline):
        held = stimulus.parameters(hardware, target.parameters, rng)
        promise = accuracy.promise(target.core) if target.core else None
        for kind, arguments in stimulus.batches(hardware, held, rng).items():
            results = hardware.compute(trial.recording, *arguments, raw=True, **held)
            if judge and target.reference is not None:
                trial.errors += accuracy.measure(
                    target.reference, hardware.kernel, arguments, held, results, kind, promise
                )
        trial.parameters = {
            p.name: p.format.decode(held[p.name]).tolist() for p in hardware.kernel.parameters
        }
    elif example := getattr(hardware, "example", None):
        args, kwargs = example(rng)
        hardware.compute(trial.recording, *args, **kwargs)
    else:
        raise InputError(
            f"{hardware.name} makes no input of its own; name the design itself, or use tr.simulate"
        )
    return trial
