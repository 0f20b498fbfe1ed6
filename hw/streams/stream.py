"""`tr.stream`: a generator as hardware."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.lib import wiring

from tailrace.cores.budget import Budget
from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT, refuse_masked
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.fabric.packing import Words, pack, unpack
from tailrace.hw.hardware import Emulator, Hardware, Host, Job, describe_fields, timing_for
from tailrace.hw.hls.pipeline import Unframed
from tailrace.hw.hls.trace import Formats, Shapes
from tailrace.hw.programs.front.errors import located
from tailrace.hw.programs.front.python.deques import UNBOUNDED
from tailrace.hw.streams.arrays import place_arrays
from tailrace.hw.streams.core import StreamCore
from tailrace.hw.streams.fields import Field, Signature, layout_of
from tailrace.hw.streams.first_turn import without_first_turn
from tailrace.hw.streams.integers import narrow
from tailrace.hw.streams.machine import Need
from tailrace.hw.streams.model import Run, StreamModel, limbs
from tailrace.hw.streams.plan import check_interval, plan
from tailrace.hw.streams.quantize import quantize
from tailrace.hw.streams.translate import NO_YIELD, translate
from tailrace.hw.streams.transposed import in_direct_form

MOST_OUTPUTS = 16
"""Of one turn, unless the interval is longer. A loop that yields more runs over several turns."""


def stream(
    function: Callable[..., Iterable[Any]],
    *,
    format: Formats = DEFAULT_FORMAT,
    interval: int | None = None,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    budget: Budget = None,
    shapes: Shapes | None = None,
) -> "Stream":
    """Compile a generator, with its state, for data that never ends.

    Positional arguments are the input stream, of scalars unless `shapes` says otherwise, and each `yield` is
    a word of the output. Arguments with defaults, and keyword-only ones, are run-time parameters. `format` is
    one format, or a mapping by argument or variable name. It takes an input every `interval` cycles, and
    shares operators to suit; by default that is the least that its recurrences and any `budget` allow.
    """
    if interval is not None:
        check_interval(interval)
    timing = replace(timing_for(part, mhz), is_tight=True)
    signature = Signature(function, format, {} if shapes is None else shapes)
    return Stream(Behaviour(function, signature, max(MOST_OUTPUTS, interval or 0)), timing, interval, budget)


class Behaviour:
    """What a stream computes, which depends on no part, clock or interval."""

    def __init__(
        self, function: Callable[..., Any], signature: Signature, most_outputs: int = MOST_OUTPUTS
    ) -> None:
        self.function, self.signature, self.name = function, signature, signature.name
        self.translation = translation = translate(function, signature, most_outputs)
        machine = narrow(without_first_turn(translation.machine))
        machine = machine if (placed := place_arrays(machine)) is machine else narrow(placed)
        for check in (x for x in machine.checks if x.message == UNBOUNDED):
            raise InputError(located(check.origin, UNBOUNDED))
        for check in translation.machine.checks[-1:] if not machine.outputs else ():
            cause = f"{self.name} yields nothing, and can raise {check.exception.__name__}: {check.message}"
            raise InputError(located(check.origin, cause))
        if not machine.outputs:
            raise InputError(NO_YIELD.format(self.name))
        machine = in_direct_form(machine, signature)
        self.machine, self.results = quantize(machine, signature, translation.results)
        self.arguments, self.parameters = signature.arguments, signature.parameters
        self.defaults = {x.name: _setting(x, x.default) for x in self.parameters if x.default is not None}

    @cached_property
    def _model(self) -> StreamModel:
        return StreamModel(self.name, self.machine, self.results)

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], raw: bool = False
    ) -> tuple[dict[str, Patterns], dict[str, Patterns]]:
        """The patterns of a call's inputs, and of every parameter."""
        try:
            given = self.signature.python.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InputError(
                f"{self.name}{self.signature.python} cannot be called this way: {error}"
            ) from None
        held = self.defaults | {
            x.name: _setting(x, given.pop(x.name), raw) for x in self.parameters if x.name in given
        }
        for name, line in self.translation.fixed.items():
            if not np.array_equal(held[name], self.defaults[name]):
                raise InputError(located(line, f"this line fixes {name} at its default; compile for another"))
        inputs = {x.name: x.encode(_rows(x, given.pop(x.name), raw), raw) for x in self.arguments}
        for name, item in given.items():
            if item is not (default := self.signature.python.parameters[name].default) and item != default:
                raise InputError(f"{name} is no number, so it is fixed at {default!r}; compile for another")
        if len({len(patterns) for patterns in inputs.values()}) > 1:
            sizes = ", ".join(f"{name} has {len(patterns):,}" for name, patterns in inputs.items())
            raise InputError(f"the arguments differ in length: {sizes}")
        return inputs, held

    def run(
        self,
        inputs: Mapping[str, Patterns],
        last: Any,
        settings: Sequence[Mapping[str, Patterns]],
        setting: Any = 0,
    ) -> Run:
        """From reset. Each input has its tlast, and the place of the settings that hold for it."""
        if not len(last):
            if self.translation.is_framed or self.machine.first_need != Need.INPUT:
                raise InputError(f"{self.name} starts with its first input; give it one at least")
            empty = {x.name: np.zeros((0, *x.shape), np.uint64) for x in self.results}
            return Run(empty, np.zeros(0, bool), np.zeros(0, np.int64), 0, ())
        held = [limbs(x, np.stack([own[x.name] for own in settings])) for x in self.parameters]
        return self._model(
            [limbs(x, inputs[x.name]) for x in self.arguments], last, held, setting if held else 0
        )

    def package(self, fields: Mapping[str, Patterns], raw: bool = False) -> Any:
        """Words as `np.array(list(...))` has them, or a tuple of such arrays."""
        arrays = [fields[x.name] if raw else x.numbers(fields[x.name]) for x in self.results]
        return tuple(arrays) if self.translation.gives_tuple else arrays[0]

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any], raw: bool = False) -> Run:
        """A whole run, as one batch."""
        inputs, held = self.bind(args, kwargs, raw)
        return self.run(inputs, _ends(inputs), [held])


class Stream(Hardware):
    """Takes an input every `interval` cycles, and gives its first word for it `latency` cycles later.

    Make one with `stream`. `area` is predicted.
    """

    latency: int

    def __init__(
        self, behaviour: Behaviour, timing: Timing, interval: int | None, budget: Budget = None
    ) -> None:
        self.behaviour, self.name, self.timing = behaviour, behaviour.name, timing
        planned = plan(self.name, behaviour.machine, timing, interval, budget)
        self.timeline, self.area = planned.timeline, planned.area
        self.interval, self.latency = self.timeline.interval, self.timeline.latency
        self.takes, self.gives = layout_of(behaviour.arguments), layout_of(behaviour.results)

    def __repr__(self) -> str:
        return (
            f"<Stream {self.name}: an input every {self.interval} and a latency of {self.latency} cycles "
            f"on {self.part} at {self.mhz:g} MHz>"
        )

    def model(self, /, *args: Any, raw: bool = False, **kwargs: Any) -> Any:
        """`np.array(list(function(...)))` in the hardware's bits, or a tuple of such arrays, from reset.

        With `raw`, arguments, parameters and results are bit patterns.
        """
        return self.behaviour.package(self.behaviour.call(args, kwargs, raw).fields, raw)

    def saturated(self, /, *args: Any, **kwargs: Any) -> tuple[str, ...]:
        """The variables and results whose flags that call would set."""
        return self.behaviour.call(args, kwargs).saturated

    def component(self) -> wiring.Component:
        """A new, pure Amaranth component in `sync`, with streams `i` and `o`, as a kernel's.

        `parameters` must hold still while inputs are in flight. `flags` are sticky until `clear_flags`. A
        generator that yields after its input's end also has `i_last` and `o_last`, which mark that end.
        """
        return Unframed(self.core(), has_last=self.behaviour.translation.is_framed)

    def core(self) -> wiring.Component:
        init = {name: patterns.tolist() for name, patterns in self.behaviour.defaults.items()}
        parameters = layout_of(self.behaviour.parameters)
        return StreamCore(self.timeline, self.takes, self.gives, parameters, init, together=True)

    def compute(self, host: Host, /, *args: Any, raw: bool = False, **kwargs: Any) -> Any:
        """The model says how many words the host is to wait for, since no tlast need follow the last."""
        inputs, held = self.behaviour.bind(args, kwargs, raw)
        run = self.behaviour.run(inputs, last := _ends(inputs), [held])
        clearing = max((len(ram.initial) for ram in self.timeline.machine.rams), default=0)
        job = Job(
            words=pack(self.takes, inputs),
            last=last,
            replies=len(run.last),
            parameters=held,
            work=run.turns * self.interval,
            silence=clearing + self.timeline.last + self.interval * (1 + run.turns - len(last)),
            ends=run.last,
        )
        return self.behaviour.package(unpack(self.gives, host.run(job)) if len(last) else run.fields, raw)

    def emulator(self) -> Emulator:
        """It runs all the jobs that it has had again, which gives it their state."""
        jobs: list[Job] = []

        def respond(job: Job) -> Words:
            jobs.append(job)
            inputs = unpack(self.takes, np.concatenate([x.words for x in jobs]))
            setting = np.repeat(np.arange(len(jobs)), [len(x.words) for x in jobs])
            run = self.behaviour.run(
                inputs, np.concatenate([x.last for x in jobs]), [x.parameters for x in jobs], setting
            )
            return pack(self.gives, run.fields)[sum(x.replies for x in jobs[:-1]) :]

        return respond

    def describe(self) -> dict[str, Any]:
        own = self.behaviour
        return {
            "interval": self.interval,
            "framed": own.translation.is_framed,
            "inputs": describe_fields(self.takes, {x.name: x.format for x in own.arguments}),
            "outputs": describe_fields(self.gives, {x.name: x.format for x in own.results}),
            "parameters": [{"name": x.name, "format": str(x.format)} for x in own.parameters],
        }


def _ends(inputs: Mapping[str, Patterns]) -> Any:
    """The tlast of each input of one batch."""
    count = len(next(iter(inputs.values())))
    return np.arange(count) == count - 1


def _rows(field: Field, items: Any, raw: bool) -> Any:
    refuse_masked(items, field.name)
    is_iterator = isinstance(items, Iterable) and not hasattr(items, "__len__")
    items = list(items) if is_iterator else items
    if hasattr(items, "__len__") and np.ndim(items) == 1 and not len(items):
        items = np.zeros((0, *(field.shape if raw else field.own_shape)), int)
    rows = field.as_array(items) if raw else field.parts(items)
    if rows.ndim != 1 + len(field.shape):
        wanted = ", ".join(["inputs", *map(str, field.own_shape)])
        raise InputError(
            f"{field.name} has the shape {np.shape(items)}, not ({wanted}); declare vectors with shapes="
        )
    return rows


def _setting(field: Field, value: Any, raw: bool = False) -> Patterns:
    array = field.as_array(value) if raw else field.parts(value)
    if array.shape != field.shape:
        raise InputError(
            f"the parameter {field.name} has the shape {field.own_shape}, not {np.shape(value)}; "
            "declare another with shapes=, or make it a positional argument to stream it"
        )
    return field.encode_setting(array, raw)
