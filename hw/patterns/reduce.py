"""The sum of a kernel over a stream, at one term a cycle, whatever their order."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.hdl import Module, ResetSignal
from amaranth.lib import wiring

from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import Datapath, layout
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import select
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.fabric.elastic import Elastic
from tailrace.hw.fabric.packing import Words, pack, unpack
from tailrace.hw.hardware import Emulator, Host, Job, Program, describe_fields, timing_for
from tailrace.hw.hls.compiled import Compiled, batch
from tailrace.hw.hls.kernel import Kernel
from tailrace.hw.hls.lower import lower
from tailrace.hw.hls.trace import Formats, Function, Ranges, Shapes, trace
from tailrace.hw.patterns.summed import Summed, example_values, package
from tailrace.hw.patterns.sums import HEADROOM, sum_of

# No argument can have these names, since they are Python's keywords.
_VALID, _ENDS = "if", "break"


def reduce(
    function: Function,
    *,
    format: Formats = DEFAULT_FORMAT,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
    latency: int | None = None,
    window: int | None = None,
) -> "Reduction":
    """Compile the sum of a function's results over a batch. The options are those of `compile`.

    A float sum is exact in `window` bits from the top of its largest term, by default 32 more than the
    format has, and is rounded once. A fixed-point sum is exact, with 31 more integer bits.
    """
    timing = timing_for(part, mhz)
    return Reduction(trace(function, format=format, shapes=shapes, ranges=ranges), timing, latency, window)


class Reduction(Compiled):
    """Takes a term's arguments in each cycle, and gives the sums `latency` cycles after the word with `last`.

    From arrays it sums along the last axis of the batch. Make one with `reduce`.
    """

    latency: int

    def __init__(self, kernel: Kernel, timing: Timing, latency: int | None, window: int | None) -> None:
        self._sums = [Summed(r.name, r, sum_of(r.format, window)) for r in kernel.results]
        lowered = lower(kernel)
        graph = lowered.graph
        valid, ends = (Port.input(graph, name, 1) for name in (_VALID, _ENDS))
        # The count sticks at its limit, so a batch that is too long cannot pass for a short one.
        limit = 1 << HEADROOM
        earlier = graph.state(0, 2 * limit - 1)
        count = (earlier + (valid.word & ~earlier[HEADROOM])).within(0, 2 * limit - 1)
        graph.updates[earlier] = select(ends.word, 0, count)
        rounded, unrounded = [], []
        for summed in self._sums:
            after = [sum.after for sum in summed.accumulate(lowered, valid.word, ends.word)]
            patterns = (summed.sum.round(parts, earlier[HEADROOM]) for parts in after)
            rounded.append(Port.of(summed.name, summed.sum.format.width, patterns, summed.result.shape))
            unrounded += summed.ports(after)
        circuit, self._unrounded = (
            Circuit(
                graph=graph,
                arguments=(*lowered.arguments, valid, ends),
                parameters=lowered.parameters,
                results=tuple(ports),
            )
            for ports in (rounded, unrounded)
        )
        super().__init__(kernel, circuit, timing, latency)
        self.latency = int(self.staging.latency)
        self.takes, self.gives = layout(lowered.arguments), layout(rounded)

    def __repr__(self) -> str:
        return f"<Reduction {self.name}: {self.latency} cycles on {self.part} at {self.mhz:g} MHz>"

    def core(self) -> wiring.Component:
        return _Core(self)

    def compute(self, host: Host, /, *args: Any, raw: bool = False, **kwargs: Any) -> Any:
        arguments = self.kernel.arguments
        given, parameters, tables = self.bind([argument.name for argument in arguments], args, kwargs, raw)
        shape, arrays = batch(arguments, given)
        *outer, length = shape or (1,)
        if length > 1 << HEADROOM:
            raise InputError(f"a sum holds 2**{HEADROOM} terms, not {length:,}; split it")
        words = pack(self.takes, {a.name: a.encode(x, raw) for a, x in zip(arguments, arrays, strict=True)})

        def program() -> Program[Words]:
            if not len(words):
                return pack(self.gives, {}).repeat(math.prod(outer), axis=0)
            last = np.arange(1, len(words) + 1) % length == 0
            return (
                yield Job(
                    words=words, last=last, replies=math.prod(outer), parameters=parameters, tables=tables
                )
            )

        return package(
            self.kernel, self._sums, unpack(self.gives, host.run_one(program())), tuple(outer), raw
        )

    def example(self, rng: np.random.Generator) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments of `model` for a few short sums."""
        arguments = {argument.name: argument for argument in self.kernel.arguments}
        values = example_values(self, arguments, 8 * 25, rng)
        return (), values | {name: values[name].reshape(8, 25, *a.shape) for name, a in arguments.items()}

    def emulator(self) -> Emulator:
        return self._respond

    def describe(self) -> dict[str, Any]:
        return {
            "inputs": describe_fields(self.takes, {a.name: a.format for a in self.kernel.arguments}),
            "outputs": describe_fields(self.gives, {name: sum.format for name, _, sum in self._sums}),
            "parameters": self.describe_parameters(),
        }

    @cached_property
    def _sum_model(self) -> Model:
        return Model(self._unrounded)

    def _respond(self, engine: str, job: Job) -> Words:
        """A job's batches are equally long, so they run side by side."""
        inputs = {name: patterns[np.newaxis, np.newaxis] for name, patterns in job.parameters.items()}
        inputs |= {_VALID: np.ones((1, 1), np.uint64), _ENDS: np.zeros((1, 1), np.uint64)}
        for name, patterns in unpack(self.takes, job.words).items():
            inputs[name] = patterns.reshape(job.replies, -1, *patterns.shape[1:]).swapaxes(0, 1)
        sums = self._sum_model(inputs, job.tables)
        return pack(
            self.gives, {name: sum.finish(sum.from_patterns(name, sums)) for name, _, sum in self._sums}
        )


class _Core(wiring.Component):
    """Only a word with `last` has a result. After a reset, the next word starts a batch."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        super().__init__(reduction.members(reduction.takes, reduction.gives))

    def elaborate(self, platform: object) -> Module:
        m, reduction = Module(), self._reduction
        m.submodules.datapath = datapath = Datapath(reduction.staging)
        m.submodules.elastic = elastic = Elastic(reduction.takes, reduction.gives, latency=datapath.delay)
        wiring.connect(m, wiring.flipped(self.i), elastic.i)
        wiring.connect(m, elastic.o, wiring.flipped(self.o))
        operands = elastic.operands
        ends = operands.valid & operands.payload.last | ResetSignal(allow_reset_less=True)
        m.d.comb += [
            datapath.arguments.eq(operands.payload.data),
            datapath.arguments[_VALID].eq(operands.valid),
            datapath.arguments[_ENDS].eq(ends),
            elastic.yields.eq(operands.payload.last),
            elastic.result.eq(datapath.results),
        ]
        reduction.connect_settings(m, self, datapath)
        return m
