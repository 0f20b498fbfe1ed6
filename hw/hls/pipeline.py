"""A function compiled to a pipeline that takes one input a cycle."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from html import escape
from typing import Any, NoReturn

import numpy as np
from amaranth.hdl import Module, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.budget import Budget, within_budget
from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT
from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.datapath import Datapath, layout
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.core import Interlock, layout_of
from tailrace.hw.fabric.elastic import Elastic
from tailrace.hw.fabric.packing import Words, pack, unpack
from tailrace.hw.hardware import Emulator, Host, Job, describe_fields, timing_for
from tailrace.hw.hls.compiled import Compiled, batch
from tailrace.hw.hls.kernel import Kernel
from tailrace.hw.hls.lower import lower, to_circuit
from tailrace.hw.hls.modular import ModularDatapath, Modules
from tailrace.hw.hls.partition import partition
from tailrace.hw.hls.trace import Formats, Function, Ranges, Shapes, trace

# The model works on this many inputs at a time, so that its arrays stay in the processor's cache.
CHUNK = 1 << 14


def compile(
    function: Function,
    *,
    format: Formats = DEFAULT_FORMAT,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
    latency: int | None = None,
    budget: Budget = None,
    interval: int = 1,
    fuse: bool = False,
) -> "Pipeline":
    """Compile a NumPy function, or a ufunc, for a part and clock.

    Positional arguments stream, and are scalars unless `shapes` says otherwise. Keyword-only
    arguments are run-time parameters. `format` is one format, or a mapping by argument. `ranges`
    promises that arguments lie between two bounds, which can make sines and cosines cheaper. `latency`
    pins the number of cycles; without it, the pipeline is as short as the clock allows.

    With an `interval`, it takes an input every so many cycles, and shares its operators to suit. A `budget`
    is a share of the part, or counts such as {"dsps": 4}. Products move between DSPs and LUTs until the
    predicted area fits it. Neither changes a bit.

    With `fuse`, sums and products of floats are not normalised or rounded in between, which saves
    logic. Each then errs in proportion to its terms, and not to its result.
    """
    timing = timing_for(part, mhz)
    kernel = trace(function, format=format, shapes=shapes, ranges=ranges, fuse=bool(fuse))
    if fuse and interval != 1:
        raise InputError("fused operators differ too much to be shared; omit fuse= or interval=")
    pipeline = scheduled(kernel, timing, latency, interval, budget)
    pipeline.reference, pipeline.budget = function, budget
    return pipeline


def scheduled(
    kernel: Kernel, timing: Timing, latency: int | None, interval: int | None, budget: Budget = None
) -> "Pipeline":
    """The kernel's pipeline."""
    if interval is None or (interval == 1 and interval is not True):
        lowered = lower(kernel)
        circuit = to_circuit(kernel, lowered)
        operators = partition(lowered, circuit) if latency is None and not kernel.is_fused else None

        def build(priced: Timing) -> Pipeline:
            if operators:
                return ModularPipeline(kernel, Modules(circuit, operators, priced))
            return Pipeline(kernel, priced, latency, circuit)

        return within_budget(kernel.name, build, _area_with_streams, timing, budget)
    from tailrace.hw.streams.kernels import SharedPipeline  # which is built on this module

    return SharedPipeline(kernel, timing, interval, latency, budget)


def _area_with_streams(pipeline: "Pipeline") -> Area:
    results = queue(pipeline.latency + 1, pipeline.gives.size + 1, pipeline.timing.family)
    return pipeline.area + results


class Pipeline(Compiled):
    """A result for each input, `latency` cycles later. Make one with `compile`."""

    latency: int
    budget: Budget = None
    interval = 1

    def __init__(
        self, kernel: Kernel, timing: Timing, latency: int | None = None, circuit: Circuit | None = None
    ) -> None:
        super().__init__(kernel, circuit or to_circuit(kernel), timing, latency)
        self.takes, self.gives = layout(self.circuit.arguments), layout(self.circuit.results)

    def _prepare(self) -> None:
        self.latency = int(self.staging.latency)

    @property
    def is_pinned(self) -> bool:
        """Whether its latency was asked for."""
        return self._pinned is not None

    def datapath(self, enable: Value | None = None) -> Any:
        """A new `Datapath`. If an `EnableInserter` is to go around it, pass that one's signal."""
        return Datapath(self.staging)

    @cached_property
    def area(self) -> Area:
        """As predicted, without synthesis."""
        return datapath_area(self.staging)

    def __repr__(self) -> str:
        return f"<Pipeline {self.name}: {self.latency} cycles on {self.part} at {self.mhz:g} MHz>"

    def _repr_html_(self) -> str:
        """A summary for a notebook."""
        kernel, used = self.kernel, self.area.counts()
        groups = {"arguments": kernel.arguments, "parameters": kernel.parameters, "results": kernel.results}
        rows = {
            **{
                name: ", ".join(f"{v.name}{list(v.shape) or ''}: {v.format}" for v in group)
                for name, group in groups.items()
            },
            "timing": f"a latency of {self.latency} cycles on {self.part} at {self.mhz:g} MHz",
            "estimated area": "{luts:,} LUTs, {ffs:,} flip-flops, {dsps:,} DSPs, {brams:,} BRAM18".format(
                **used
            ),
        }
        cells = (f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in rows.items() if text)
        return f"<table><caption>Pipeline {escape(self.name)}</caption>{''.join(cells)}</table>"

    def component(self) -> wiring.Component:
        """A new, pure Amaranth component in `sync`.

        The payload of stream `i` has a field for each argument, and that of `o` one for each result.
        `parameters`, if there are any, must hold still while inputs are in flight.
        """
        return Unframed(self.core())

    def model(self, /, *args: Any, raw: bool = False, **kwargs: Any) -> Any:
        """The hardware's results, bit for bit. Arrays broadcast, and are first rounded to their formats.

        With `raw`, arguments, parameters and results are bit patterns. A loadable table's name is a
        keyword for another function, or for its `entries`.
        """
        arguments, results = self.kernel.arguments, self.kernel.results
        given, parameters, tables = self.bind([a.name for a in arguments], args, kwargs, raw)
        shape, arrays = batch(arguments, given)

        def run(start: int) -> list[Any]:
            chunks = (array[np.newaxis, start : start + CHUNK] for array in arrays)
            encoded = {a.name: a.encode(chunk, raw) for a, chunk in zip(arguments, chunks, strict=True)}
            self.domain_check(encoded, parameters, tables)
            patterns = self.evaluate(encoded, parameters, tables)
            return [patterns[r.name] if raw else r.decode(patterns[r.name]) for r in results]

        chunks = [run(0)]  # this compiles the model, once
        with ThreadPoolExecutor() as threads:
            chunks += threads.map(run, range(CHUNK, math.prod(shape), CHUNK))
        joined = {r.name: np.concatenate(parts) for r, *parts in zip(results, *chunks, strict=True)}
        return self.kernel.package(joined, shape, raw=True)

    def core(self) -> wiring.Component:
        return _Core(self)

    def compute(self, host: Host, /, *args: Any, raw: bool = False, **kwargs: Any) -> Any:
        arguments = self.kernel.arguments
        given, parameters, tables = self.bind([a.name for a in arguments], args, kwargs, raw)
        shape, arrays = batch(arguments, given)
        encoded = {a.name: a.encode(x, raw) for a, x in zip(arguments, arrays, strict=True)}
        self.domain_check({name: x[np.newaxis] for name, x in encoded.items()}, parameters, tables)
        words = pack(self.takes, encoded)
        count = len(words)
        job = Job(
            words=words,
            last=np.arange(count) == count - 1,
            replies=count,
            parameters=parameters,
            tables=tables,
            silence=self.latency + self.interval,
        )
        replies = host.run(job) if count else self._respond(job)
        return self.kernel.package(unpack(self.gives, replies), shape, raw)

    def emulator(self) -> Emulator:
        return self._respond

    def _respond(self, job: Job) -> Words:
        arguments = {name: patterns[np.newaxis] for name, patterns in unpack(self.takes, job.words).items()}
        return pack(self.gives, self.evaluate(arguments, job.parameters, job.tables))

    def describe(self) -> dict[str, Any]:
        return {
            "interval": self.interval,
            "inputs": describe_fields(self.takes, {a.name: a.format for a in self.kernel.arguments}),
            "outputs": describe_fields(self.gives, {r.name: r.format for r in self.kernel.results}),
            "parameters": self.describe_parameters(),
        }


class ModularPipeline(Pipeline):
    """A large kernel, built of instances of its distinct operators. It has no `staging` of the whole."""

    def __init__(self, kernel: Kernel, modules: Modules) -> None:
        self._modules = modules
        super().__init__(kernel, modules.timing, None, modules.circuit)

    def _prepare(self) -> None:
        self.latency = self._modules.latency

    def _schedule(self, latency: int | None) -> NoReturn:
        raise AssertionError("its operators are scheduled one by one")

    @cached_property
    def area(self) -> Area:
        return self._modules.area

    def datapath(self, enable: Value | None = None) -> ModularDatapath:
        return ModularDatapath(self._modules, enable)

    def interlock(self) -> Interlock:
        return Interlock(self.latency, frozenset())


class _Core(wiring.Component):
    """The datapath between streams. The queue that absorbs back-pressure is its last register."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self.interlock = pipeline, pipeline.interlock()
        super().__init__(pipeline.members(pipeline.takes, pipeline.gives))

    def elaborate(self, platform: object) -> Module:
        m, pipeline = Module(), self._pipeline
        m.submodules.datapath = datapath = pipeline.datapath()
        m.submodules.elastic = elastic = Elastic(pipeline.takes, pipeline.gives, latency=datapath.delay)
        wiring.connect(m, wiring.flipped(self.i), elastic.i)
        wiring.connect(m, elastic.o, wiring.flipped(self.o))
        m.d.comb += [
            datapath.arguments.eq(elastic.operands.payload.data),
            elastic.result.eq(datapath.results),
        ]
        pipeline.connect_settings(m, self, datapath)
        return m


class Unframed(wiring.Component):
    """A core whose payloads are just the arguments or the results. `has_last` adds `last` ports."""

    def __init__(self, core: wiring.Component, *, has_last: bool = False) -> None:
        self._core, self._has_last = core, has_last
        self._others = {
            name: member for name, member in core.signature.members.items() if name not in ("i", "o")
        }
        streams = {
            "i": In(stream.Signature(layout_of(core.i))),
            "o": Out(stream.Signature(layout_of(core.o))),
        }
        super().__init__(streams | self._others | ({"i_last": In(1), "o_last": Out(1)} if has_last else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        m.d.comb += [
            core.i.payload.data.eq(self.i.payload),
            core.i.valid.eq(self.i.valid),
            self.i.ready.eq(core.i.ready),
            self.o.payload.eq(core.o.payload.data),
            self.o.valid.eq(core.o.valid),
            core.o.ready.eq(self.o.ready),
        ]
        if self._has_last:
            m.d.comb += [core.i.payload.last.eq(self.i_last), self.o_last.eq(core.o.payload.last)]
        for name, member in self._others.items():
            outer, inner = getattr(self, name), getattr(core, name)
            if member.is_signature:
                wiring.connect(m, wiring.flipped(outer), inner)
            else:
                m.d.comb += inner.eq(outer) if member.flow is In else outer.eq(inner)
        return m
