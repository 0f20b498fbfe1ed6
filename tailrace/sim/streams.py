"""A stream's run through its Verilog, and through its own Python."""

import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import CycleLimitError, InputError, TailraceError
from tailrace.cores.formats import Boolean, Fixed
from tailrace.hw.hls.blame import blaming_the_user
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.program import Program
from tailrace.hw.streams.fields import Field
from tailrace.hw.streams.stream import Behaviour, Stream
from tailrace.sim import programs
from tailrace.sim.host import DeviceHost

CYCLES, FEWEST_INPUTS, MOST_INPUTS = 2000, 40, 1 << 14
"""Made-up inputs take about so many cycles, but are more if so few give no word."""
_AMPLITUDES = (1, 30, 1000)


@dataclass(frozen=True, kw_only=True)
class StreamProfile:
    """One run in simulated RTL. `cycles` go from the first input word to the last output word."""

    result: Any = field(repr=False)
    cycles: int


def profile(hardware: Program | Stream | Pipeline, /, *args: Any, **kwargs: Any) -> Any:
    """Simulate as `tr.simulate` does, and count the cycles. A program's also has bytes, and area by line."""
    if not isinstance(hardware, Stream | Pipeline):
        return programs.profile(hardware, *args, **kwargs)
    with DeviceHost(hardware, kwargs.pop("simulator", "verilator")) as host:
        return StreamProfile(result=host.call(*args, **kwargs), cycles=host.cycles)


def in_python(
    behaviour: Behaviour, inputs: Sequence[NDArray[Any]], parameters: Mapping[str, Any]
) -> dict[str, NDArray[Any]]:
    """All that the generator yields, by field. A `next` that finds no more input ends it."""
    pairs = zip(behaviour.arguments, inputs, strict=True)
    args = [
        iter(x.copy()) if own.name in behaviour.translation.takes_iterators else x.copy() for own, x in pairs
    ]
    items = []
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), blaming_the_user():
        try:
            for item in behaviour.function(*args, **parameters):
                items.append(item)
        except RuntimeError as error:
            if not isinstance(error.__cause__, StopIteration):
                raise
    rows = items if behaviour.translation.gives_tuple else [(item,) for item in items]
    return {
        x.name: np.array([row[at] for row in rows]).reshape(-1, *x.own_shape)
        for at, x in enumerate(behaviour.results)
    }


def in_model(
    behaviour: Behaviour, inputs: Sequence[NDArray[Any]], parameters: Mapping[str, Any]
) -> tuple[dict[str, NDArray[Any]], tuple[str, ...]]:
    """The same from the model, and what saturates. What the generator raises is the fault of its inputs."""
    try:
        run = behaviour.call(inputs, parameters)
    except TailraceError:
        raise
    except tuple({check.exception for check in behaviour.machine.checks}) as error:
        raise InputError(f"{type(error).__name__}: {error}") from None
    return {x.name: x.numbers(run.fields[x.name]) for x in behaviour.results}, run.saturated


def settings(behaviour: Behaviour, given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that a call needs or is given, as Python takes them. One without a value gets 1."""
    values = {}
    for own in behaviour.parameters:
        if own.name in given or own.default is None:
            value = np.asarray(given.get(own.name, np.ones(own.shape)), float)
            value = value[..., 0] + 1j * value[..., 1] if own.dtype.kind == "c" else value
            own.parts(value)
            values[own.name] = value.astype(own.dtype) if own.own_shape else value.astype(own.dtype).item()
    return values


def made_up(
    behaviour: Behaviour, parameters: Mapping[str, Any], interval: int, seed: int
) -> list[NDArray[Any]]:
    """A seeded tone with noise for each argument: larger, longer or positive, if words come out only then."""
    count, failure = max(CYCLES // interval, FEWEST_INPUTS), None
    while count <= MOST_INPUTS:
        for amplitude, is_signed in ((x, y) for y in (True, False) for x in _AMPLITUDES):
            rng = np.random.default_rng(seed)
            inputs = [_signal(x, count, amplitude, is_signed, rng) for x in behaviour.arguments]
            try:
                if len(next(iter(in_model(behaviour, inputs, parameters)[0].values()))):
                    return inputs
            except (InputError, CycleLimitError) as error:
                failure = error
        count = count * 8 if failure is None else MOST_INPUTS + 1
    cause = (
        f"fails on made-up inputs: {failure}\nGive" if failure else "yields nothing for made-up inputs; give"
    )
    raise InputError(f"{behaviour.name} {cause} some of your own with --inputs")


def _signal(
    own: Field, count: int, amplitude: float, is_signed: bool, rng: np.random.Generator
) -> NDArray[Any]:
    """On the format's grid."""
    shape, format = (count, *own.shape), own.format
    phases = 2 * np.pi * (np.arange(count).reshape(-1, *[1] * len(own.shape)) / 37 + rng.random(own.shape))
    wave = 0.5 * np.sin(phases) + rng.uniform(-0.45, 0.45, shape)
    if isinstance(format, Boolean):
        return wave > 0
    if isinstance(format, Fixed):
        greatest = format.limits[1] / 2**format.fraction_bits
        amplitude = min(amplitude * (1 if format.fraction_bits else 100), greatest)
        is_signed &= format.signed
    return own.numbers(format.encode(amplitude * (wave if is_signed else 0.5 + wave / 2)))
