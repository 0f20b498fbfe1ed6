"""What `reduce` and `scan` share: a kernel whose results are added up over each batch of a stream."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from amaranth.hdl import Module, ResetSignal
from amaranth.lib import wiring

from tailrace.cores.errors import InputError
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import Datapath, layout
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import select
from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.elastic import Elastic
from tailrace.hw.fabric.packing import Words, pack, unpack
from tailrace.hw.hardware import Emulator, Host, Job, describe_fields
from tailrace.hw.hls.compiled import Compiled, batch
from tailrace.hw.hls.kernel import Kernel
from tailrace.hw.hls.lower import lower
from tailrace.hw.patterns.guarded import GuardedSum, guarded
from tailrace.hw.patterns.summed import Summed, example_values, package
from tailrace.hw.patterns.sums import HEADROOM, sum_of

# No argument can have these names, since they are Python's keywords.
VALID, ENDS = "if", "break"
# A stream allows no second pass, so its window is wide: by default, this many bits beyond the precision.
SPARE_BITS = 96


class Accumulating(Compiled):
    """A kernel followed by accumulators. It takes one term a cycle, and a word with `last` ends a batch.

    Called with arrays, it sums along the last axis of the batch.
    """

    latency: int
    answers_every_word: ClassVar[bool]  # or else only the last of a batch

    def __init__(
        self, kernel: Kernel, timing: Timing, latency: int | None, window: int | None, stride: int = 1
    ) -> None:
        self.sums = [
            Summed(r.name, r, guarded(sum_of(r.format, window, spare_bits=SPARE_BITS)))
            for r in kernel.results
        ]
        lowered = lower(kernel)
        graph = lowered.graph
        valid, ends = (Port.input(graph, name, 1) for name in (VALID, ENDS))
        # The flag stays set, so a batch that is too long cannot pass for a short one.
        earlier, was_long = graph.state(0, (2 << HEADROOM) - 1), graph.state(0, 1)
        count, is_long = (earlier + valid.word)[: HEADROOM + 1], was_long | earlier[HEADROOM]
        graph.updates |= {earlier: select(ends.word, 0, count), was_long: select(ends.word, 0, is_long)}
        rounded, unrounded = [], []
        for summed in self.sums:
            after = [sum.after for sum in summed.accumulate(lowered, valid.word, ends.word, stride)]
            patterns = (summed.sum.round(parts, is_long, count) for parts in after)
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
        kind = type(self).__name__
        return f"<{kind} {self.name}: {self.latency} cycles on {self.part} at {self.mhz:g} MHz>"

    def core(self) -> wiring.Component:
        return _Core(self)

    def compute(self, host: Host, /, *args: Any, raw: bool = False, **kwargs: Any) -> Any:
        arguments = self.kernel.arguments
        given, parameters, tables = self.bind([argument.name for argument in arguments], args, kwargs, raw)
        shape, arrays = batch(arguments, given)
        *outer, length = shape or (1,)
        if length > 1 << HEADROOM:
            raise InputError(f"a sum holds 2**{HEADROOM} terms, not {length:,}; split it")
        encoded = {a.name: a.encode(x, raw) for a, x in zip(arguments, arrays, strict=True)}
        self.domain_check({name: x[np.newaxis] for name, x in encoded.items()}, parameters, tables)
        words = pack(self.takes, encoded)

        answers = (*outer, length)[: len(shape)] if self.answers_every_word else tuple(outer)
        count = math.prod(answers)
        if len(words):
            last = np.arange(1, len(words) + 1) % length == 0
            replies = host.run(
                Job(words=words, last=last, replies=count, parameters=parameters, tables=tables)
            )
        else:
            replies = pack(self.gives, {}).repeat(count, axis=0)
        patterns = unpack(self.gives, replies)
        self._refuse_doubt(patterns, answers)
        return package(self.kernel, self.sums, patterns, answers, raw)

    def _refuse_doubt(self, patterns: Mapping[str, Patterns], shape: tuple[int, ...]) -> None:
        for name, result, sum in self.sums:
            if isinstance(sum, GuardedSum) and (doubts := patterns[name] == sum.doubtful).any():
                index = np.argwhere(doubts.reshape(shape + result.shape))[0].tolist()
                raise InputError(
                    f"the terms of {self.name} cancel so far that {name}{index or ''} depends on bits below "
                    f"the window of {sum.window}; give a wider window=, up to {sum.widest_window}"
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
            "outputs": describe_fields(self.gives, {name: sum.format for name, _, sum in self.sums}),
            "parameters": self.describe_parameters(),
        }

    def _respond(self, job: Job) -> Words:
        """The model's reply to a job. Its batches are equally long, so they are evaluated in parallel."""
        inputs = {name: patterns[np.newaxis, np.newaxis] for name, patterns in job.parameters.items()}
        inputs |= {VALID: np.ones((1, 1), np.uint64), ENDS: np.zeros((1, 1), np.uint64)}
        batches = np.count_nonzero(job.last)
        for name, patterns in unpack(self.takes, job.words).items():
            inputs[name] = patterns.reshape(batches, -1, *patterns.shape[1:]).swapaxes(0, 1)
        return pack(self.gives, self._answers(inputs, job.tables))

    @abstractmethod
    def _answers(self, inputs: Mapping[str, Patterns], tables: Mapping[str, Patterns]) -> dict[str, Patterns]:
        """The fields of the output words, from inputs [terms, batches, *shape]."""


class _Core(wiring.Component):
    """The kernel and its accumulators between streams. After a reset, the next word starts a batch."""

    def __init__(self, pattern: Accumulating) -> None:
        self._pattern, self.interlock = pattern, pattern.interlock()
        super().__init__(pattern.members(pattern.takes, pattern.gives))

    def elaborate(self, platform: object) -> Module:
        m, pattern = Module(), self._pattern
        m.submodules.datapath = datapath = Datapath(pattern.staging)
        m.submodules.elastic = elastic = Elastic(pattern.takes, pattern.gives, latency=datapath.delay)
        wiring.connect(m, wiring.flipped(self.i), elastic.i)
        wiring.connect(m, elastic.o, wiring.flipped(self.o))
        operands = elastic.operands
        ends = operands.valid & operands.payload.last | ResetSignal(allow_reset_less=True)
        m.d.comb += [
            datapath.arguments.eq(operands.payload.data),
            datapath.arguments[VALID].eq(operands.valid),
            datapath.arguments[ENDS].eq(ends),
            elastic.yields.eq(operands.payload.last | pattern.answers_every_word),
            elastic.result.eq(datapath.results),
        ]
        pattern.connect_settings(m, self, datapath)
        return m
