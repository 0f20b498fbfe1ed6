"""What a pipeline and the patterns have in common: a kernel inside a scheduled circuit."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, wiring

from tailrace.cores.errors import InputError
from tailrace.cores.formats import refuse_masked
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.datapath import layout
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Op
from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.core import Interlock, TablePort, core_members
from tailrace.hw.hardware import Hardware
from tailrace.hw.hls.domains import DomainCheck
from tailrace.hw.hls.kernel import Kernel, Variable
from tailrace.hw.hls.tabulate import loaders
from tailrace.hw.hls.trace import Function


class Compiled(Hardware):
    """Hardware around one circuit, which has the kernel's parameters.

    `reference` is the user's own function, as one of the kernel's arguments and parameters.
    """

    reference: Function | None = None

    def __init__(self, kernel: Kernel, circuit: Circuit, timing: Timing, latency: int | None = None) -> None:
        self.name, self.kernel, self.circuit, self.timing = kernel.name, kernel, circuit, timing
        self._loaders = loaders(kernel)
        self._pinned = latency
        self._prepare()
        self._defaults = {
            p.name: _encode_once(p, p.default) for p in kernel.parameters if p.default is not None
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Its `model`, so that a function which calls it means the same in Python and as a program."""
        return self.model(*args, **kwargs)

    def _prepare(self) -> None:
        """Schedules it now, so that what cannot be scheduled is refused at once."""
        self.staging  # noqa: B018

    @cached_property
    def staging(self) -> Staging:
        """The circuit, pipelined to take an input every cycle."""
        return self._schedule(self._pinned)

    def _schedule(self, latency: int | None) -> Staging:
        """The circuit, pipelined."""
        return Staging(self.circuit, self.timing, latency)

    @cached_property
    def _model(self) -> Model:
        return Model(self.circuit)

    @cached_property
    def domain_check(self) -> DomainCheck:
        """For inputs that call a table outside its domain."""
        return DomainCheck(self.kernel)

    def evaluate(
        self,
        arguments: Mapping[str, Patterns],
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
    ) -> dict[str, Patterns]:
        """The circuit's results, from arguments shaped as `Model` takes them."""
        held = {name: patterns[np.newaxis, np.newaxis] for name, patterns in parameters.items()}
        return self._model(
            {**arguments, **held}, {name: entries.tolist() for name, entries in tables.items()}
        )

    def members(self, takes: data.Layout, gives: data.Layout) -> dict[str, wiring.Member]:
        """The members of a core with these streams, and the circuit's parameters and tables."""
        tables = self.circuit.loadable_tables
        return core_members(
            takes,
            gives,
            parameters=layout(self.circuit.parameters),
            init={name: patterns.tolist() for name, patterns in self._defaults.items()},
            tables={name: TablePort(depth=len(t.entries), width=t.width) for name, t in tables.items()},
        )

    def interlock(self) -> Interlock:
        """For a core whose inputs go straight into the circuit's datapath."""
        reads = Counter(word.detail.name for word in self.circuit.words if word.op is Op.LOOKUP)
        tables = frozenset(name for name in self.circuit.loadable_tables if reads[name] > 1)
        return Interlock(int(self.staging.latency), tables)

    def connect_settings(self, m: Module, core: Any, user: Any, busy: Value | None = None) -> None:
        """Drive a datapath's `parameters` and `writes` from a core with those members.

        While the core is `busy` with a job, the datapath keeps the parameters that the job began with.
        """
        if self.circuit.parameters:
            parameters = core.parameters.as_value()
            if busy is not None:
                latest, parameters = (
                    parameters,
                    Signal(len(parameters), name="job_parameters", reset_less=True),
                )
                m.d.sync += parameters.eq(Mux(busy, parameters, latest))
            m.d.comb += user.parameters.eq(parameters)
        for name in self.circuit.loadable_tables:
            port, write = getattr(core.tables, name), user.writes[name]
            m.d.comb += [write.addr.eq(port.addr), write.data.eq(port.data), write.en.eq(port.en)]

    def describe_parameters(self) -> list[dict[str, Any]]:
        """Each parameter's format, for the manifest."""
        return [{"name": p.name, "format": str(p.format)} for p in self.kernel.parameters]

    def entries(self, function: Any, table: str | None = None) -> Patterns:
        """What to write to a loadable table, for it to compute that function. One of several needs naming.

        Entries that were made earlier are checked and handed back.
        """
        tables = self.circuit.loadable_tables
        name = next(iter(tables)) if table is None and len(tables) == 1 else table
        if name not in tables:
            raise InputError(f"name a loadable table of {self.name}; it has {', '.join(tables) or 'none'}")
        if callable(function):
            return self._loaders[name](function)
        refuse_masked(function, str(name))
        entries, depth, width = (
            np.array(function, dtype=object),
            len(tables[name].entries),
            tables[name].width,
        )
        if entries.shape != (depth,) or not all(isinstance(e, Integral) and not e >> width for e in entries):
            raise InputError(f"{name} takes a function, or {depth} unsigned integers of {width} bits")
        return entries

    def bind(
        self, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any], raw: bool
    ) -> tuple[dict[str, Any], dict[str, Patterns], dict[str, Patterns]]:
        """A call's values for the streamed `names`, every parameter's patterns, and the tables to load."""
        parameters = {parameter.name: parameter for parameter in self.kernel.parameters}
        keywords = [*parameters, *self.circuit.loadable_tables]
        given = dict(zip(names, args, strict=False))
        takes = f"{self.name} takes {', '.join([*names, *(f'{name}=' for name in keywords)])}"
        if len(args) > len(names):
            raise InputError(f"{takes}, but got {len(args)} positional arguments")
        for name in kwargs:
            if name in given or (name not in names and name not in keywords):
                raise InputError(f"{takes}, but got {'a second' if name in given else 'the unknown'} {name}")
        given |= kwargs
        if missing := [
            name for name in (*names, *parameters) if name not in given and name not in self._defaults
        ]:
            raise InputError(f"{takes}, but got no {missing[0]}")
        held = {
            name: _encode_once(p, given.pop(name), raw) for name, p in parameters.items() if name in given
        }
        tables = {name: self.entries(given.pop(name), name) for name in keywords if name in given}
        return given, self._defaults | held, tables


def batch(variables: Sequence[Variable], values: Mapping[str, Any]) -> tuple[tuple[int, ...], list[Any]]:
    """The leading shape that the values broadcast to, and each of them as [count, *its own shape]."""
    arrays = [variable.as_array(values[variable.name]) for variable in variables]
    leading = [array.shape[: array.ndim - len(v.shape)] for v, array in zip(variables, arrays, strict=True)]
    try:
        shape = np.broadcast_shapes(*leading)
    except ValueError:
        sizes = ", ".join(f"{v.name} has {own}" for v, own in zip(variables, leading, strict=True))
        raise InputError(f"the arguments differ in length: {sizes}") from None
    flat = [
        np.broadcast_to(array, shape + v.shape).reshape(math.prod(shape), *v.shape)
        for v, array in zip(variables, arrays, strict=True)
    ]
    return shape, flat


def _encode_once(parameter: Variable, value: Any, raw: bool = False) -> Patterns:
    array = parameter.as_array(value)
    if array.shape != parameter.shape:
        raise InputError(
            f"the parameter {parameter.name} has the shape {parameter.shape}, not {array.shape}; "
            "declare another with shapes=, or make it a positional argument to stream it"
        )
    return parameter.encode_setting(array, raw)
