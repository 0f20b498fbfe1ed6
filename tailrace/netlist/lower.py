"""Flatten an elaborated Amaranth design into cells.

This is the only module that reads Amaranth's syntax tree. Amaranth does not export the classes of that tree,
so nodes are told apart by the names of their classes, and Amaranth's minor version is pinned.
"""

import json
from array import array
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import PurePath
from typing import Any

import numpy as np
from amaranth.hdl import ClockDomain, Const, DomainError, DriverConflict, Fragment, Instance, Module, Signal

from tailrace.cores.graph.primitives import SHOWS_ENABLE
from tailrace.netlist import cells
from tailrace.netlist.cells import Bits, Clock, Netlist, Place, constant, resize
from tailrace.netlist.logic import Logic, Patterns, Word, common_shape, counting
from tailrace.netlist.memories import MemoryPorts, add_memory

# What the statements so far give each signal, by its `id`.
_Values = ChainMap[int, Bits]
_WHOLE = 1 << 30  # more bits than any word has

# An `Instance` has one of these before its type. That of a shared module has `CONTROLS` beside its ports.
SHARED, PRIMITIVE = "shared:", "primitive:"
CONTROLS = ("clk", "rst", "awake")


def lower(
    fragment: Fragment,
    inputs: Mapping[str, Signal],
    outputs: Mapping[str, Signal],
    domains: Sequence[ClockDomain],
    *,
    fences: bool,
) -> Netlist:
    """The whole hierarchy as one module with these ports. `Print` and `Cover` make no hardware."""
    design = _Design(Logic(fences=fences))
    netlist = Netlist(cells=design.logic.cells, names=design.logic.names)
    for name, signal in inputs.items():
        netlist.inputs[name] = design.logic.nets(len(signal))
        design.drive(signal, 0, netlist.inputs[name])
    netlist.outputs = {name: design.nets(signal) for name, signal in outputs.items()}
    design.outputs = {id(signal): name for name, signal in outputs.items()}
    design.add(fragment, (), {domain.name: domain for domain in domains})
    netlist.source = design.sources()
    return netlist


class _Design:
    """The signals of all fragments, and what drives them."""

    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self.outputs: dict[int, str] = {}  # the ports' names, by `id` of the signal
        self._signals: dict[int, tuple[Signal, range]] = {}
        self._driven: dict[int, int] = {}  # a mask of bits for each signal

    def nets(self, signal: Signal) -> range:
        if known := self._signals.get(id(signal)):
            return known[1]
        nets = self.logic.nets(len(signal))
        self._signals[id(signal)] = signal, nets
        return nets

    def drive(self, signal: Signal, start: int, bits: Bits) -> None:
        mask = (1 << len(bits)) - 1 << start
        driven = self._driven.get(id(signal), 0)
        if driven & mask:
            file, line = signal.src_loc
            raise DriverConflict(f"{signal!r}, made at {file}:{line}, has more than one driver")
        self._driven[id(signal)] = driven | mask
        first = self.nets(signal).start + start
        self.logic.source[first : first + len(bits)] = array("i", bits)

    def add(self, fragment: Fragment, path: tuple[str, ...], domains: dict[str, ClockDomain]) -> None:
        domains, origins = domains | fragment.domains, fragment.origins or ()
        scope = _Scope(self, Place(path, _summary(origins)), domains)
        if isinstance(fragment, Instance) and fragment.type.startswith((SHARED, PRIMITIVE)):
            scope.submodule(fragment)
        elif type(fragment) is not Fragment:
            kind = type(fragment).__name__
            raise NotImplementedError(f"{'.'.join(path)}: self-contained Verilog has no {kind}")
        elif ports := next((origin for origin in origins if isinstance(origin, MemoryPorts)), None):
            scope.memory(ports, fragment.statements)
        else:
            for domain in sorted(fragment.statements, key=lambda domain: domain != "comb"):
                scope.process(domain, fragment.statements[domain])
        for index, (child, name, _) in enumerate(fragment.subfragments):
            self.add(child, (*path, name or f"u{index}"), domains)

    def sources(self) -> Sequence[int]:
        """For each net, the end of its chain of plain connections."""
        source = self.logic.source
        for key, (signal, nets) in self._signals.items():
            if (driven := self._driven.get(key, 0)) != (1 << len(nets)) - 1:
                for bit, net in enumerate(nets):
                    if not driven >> bit & 1:
                        source[net] = signal.init >> bit & 1
        ends = np.frombuffer(source, np.intc)
        for _ in range(len(source).bit_length()):  # each round halves every chain
            further = ends[ends]
            if np.array_equal(further, ends):
                break
            ends[:] = further
        of_signal = np.zeros(len(ends), bool)
        for _, nets in self._signals.values():
            of_signal[nets.start : nets.stop] = True
        stuck = of_signal[ends].tobytes()  # a chain that ends on no cell, input or constant is a ring
        for signal, nets in self._signals.values():
            if 1 in stuck[nets.start : nets.stop]:
                raise DriverConflict(f"signal {signal.name} is wired to itself")
        return source


class _Scope:
    """The expressions and statements of one fragment."""

    def __init__(self, design: _Design, place: Place, domains: dict[str, ClockDomain]) -> None:
        self.design, self.logic, self.place, self.domains = design, design.logic, place, domains
        self._prefix = "".join(f"{name}_" for name in place.path)
        self._words: dict[int, Word] = {}  # an expression that is used twice is built once
        # Of the process in hand: the signals that it assigns, which of their bits, and its assertions.
        self._targets: dict[int, Signal] = {}
        self._masks: dict[int, int] = {}
        self._failures: dict[int, str] = {}
        self._holds = False  # whether a signal that is not assigned keeps its value
        self._enter(None)

    def _enter(self, target: Any) -> str:
        """Says that the next cells are for that signal, and gives the signal's name in the Verilog."""
        while type(target).__name__ == "Slice":
            target = target.value
        provenance = getattr(target, "provenance", None)
        self.logic.place = self.place._replace(provenance=provenance) if provenance else self.place
        own = target.name if type(target) is Signal else "condition"
        self.logic.target = self.design.outputs.get(id(target)) or (own if provenance else self._prefix + own)
        return self.logic.target

    def domain(self, name: str) -> ClockDomain:
        if name not in self.domains:
            raise DomainError(f"domain {name!r} is used but not defined; make it from the component's ports")
        return self.domains[name]

    def clock(self, name: str) -> Clock:
        domain = self.domain(name)
        return Clock(self.bits(domain.clk)[0], domain.clk_edge)

    def bits(self, node: Any) -> Bits:
        return self.word(node)[0]

    def word(self, node: Any, used: int = _WHOLE) -> Word:
        """The value of an expression, of which the caller reads at most `used` low bits."""
        kind = type(node).__name__
        if kind == "Signal":
            return self.design.nets(node), node.shape().signed
        if kind == "Slice":
            return self.word(node.value, node.stop)[0][node.start : node.stop], False
        if kind == "Operator" and node.operator in ("u", "s"):
            return self.word(node.operands[0], used)[0], node.operator == "s"
        word = self._words.get(id(node))
        if word is None:
            word = self._words[id(node)] = self._build(kind, node)
        self.logic.use(word[0], used)
        return word

    def _build(self, kind: str, node: Any) -> Word:
        match kind:
            case "Operator":
                operate = self.logic.unary if len(node.operands) == 1 else self.logic.binary
                return operate(node.operator, *map(self.word, node.operands))
            case "Const":
                return constant(node.value, len(node)), node.shape().signed
            case "Concat":
                return [net for part in node.parts for net in self.bits(part)], False
            case "Part":
                whole, offset = self.word(node.value), self.bits(node.offset)
                return self.logic.part(whole, offset, node.width, node.stride), False
            case "SwitchValue":
                test, cases = self.bits(node.test), [patterns for patterns, _ in node.cases]
                words = [self.word(value) for _, value in node.cases]
                width, signed = common_shape(words)
                choices = [resize(bits, width, own) for bits, own in words]
                if cases == [("0" * len(test),), None]:  # a `Mux`
                    (select,), _ = self.logic.unary("b", (test, False))
                    return self.logic.mux(select, choices[1], choices[0]), signed
                return self.logic.selector(test, [*cases, None]).choose([*choices, [0] * width]), signed
            case "ClockSignal":
                return self.word(self.domain(node.domain).clk)
            case "ResetSignal":
                reset = self.domain(node.domain).rst
                return ([0], False) if reset is None and node.allow_reset_less else self.word(reset)
        raise NotImplementedError(f"{node!r} is not written to Verilog")

    def _evaluate(self, statements: Sequence[Any], *, holds: bool) -> dict[int, Bits]:
        """Runs the statements on nets, so that every branch becomes a multiplexer."""
        self._targets, self._masks, self._failures, self._holds = {}, {}, {}, holds
        values: dict[int, Bits] = {}
        self._run(statements, ChainMap(values))
        return values

    def process(self, domain: str, statements: Sequence[Any]) -> None:
        """Drives what the statements assign. A combinational assertion is checked at the edges of `sync`."""
        for key, bits in self._evaluate(statements, holds=domain != "comb").items():
            signal = self._targets[key]
            name = self._enter(signal)
            if key in self._failures:
                clock = self.clock("sync" if domain == "comb" else domain)
                self.logic.cells.append(cells.Assertion(self.place, clock, bits[0], self._failures[key]))
                continue
            is_port = key in self.design.outputs
            for start, stop in _runs(self._masks[key]):
                field = bits[start:stop]
                if domain != "comb" and SHOWS_ENABLE not in signal.attrs:
                    field = self._register(domain, signal, start, field, f"{name}_reg" if is_port else name)
                elif not is_port:
                    field = self.logic.named(field, name, always=False)
                self.design.drive(signal, start, field)

    def _register(self, domain_name: str, signal: Signal, start: int, following: Bits, name: str) -> Bits:
        domain, width = self.domain(domain_name), len(following)
        initial = signal.init >> start & (1 << width) - 1
        if domain.rst is not None and not signal.reset_less:
            if domain.async_reset:
                raise NotImplementedError("asynchronous resets are not written to Verilog")
            following = self.logic.mux(self.bits(domain.rst)[0], constant(initial, width), following)
        result = self.logic.nets(width, name)
        clock = self.clock(domain_name)
        self.logic.cells.append(
            cells.Register(self.logic.place, clock, following, initial, signal.attrs, result)
        )
        return result

    def _run(self, statements: Sequence[Any], values: _Values) -> None:
        for statement in statements:
            match type(statement).__name__:
                case "Assign":
                    name, width = self._enter(statement.lhs), len(statement.lhs)
                    bits, signed = self.word(statement.rhs, width)
                    bits = resize(bits, width, signed)
                    if width and not self._holds and hasattr(statement.lhs, "provenance"):
                        bits = self.logic.named(bits, name, always=True)
                    self._assign(statement.lhs, 0, bits, values)
                case "Switch":
                    branches = [(patterns, partial(self._run, body)) for patterns, body, _ in statement.cases]
                    self._branch(statement.test, branches, values)
                case "Property" if statement.kind.value != "cover":
                    self._check(statement, values)

    def _check(self, statement: Any, values: _Values) -> None:
        """An `Assert` or `Assume` becomes the assignment of a flag, which is low in every other branch."""
        fails, (file, line) = Signal(name="assertion_fails"), statement.src_loc
        self._failures[id(fails)] = f"assertion failed at {PurePath(file).name}:{line}"
        self._enter(fails)
        holds, _ = self.logic.unary("b", self.word(statement.test))
        self._assign(fails, 0, self.logic.cell("~", 1, holds), values)

    def _branch(
        self, test: Any, branches: Sequence[tuple[Patterns, Callable[[_Values], None]]], values: _Values
    ) -> None:
        changes: list[dict[int, Bits]] = [{} for _ in branches]
        for (_, run), changed in zip(branches, changes, strict=True):
            run(values.new_child(changed))
        self._enter(None)
        selector = self.logic.selector(self.bits(test), [*(patterns for patterns, _ in branches), None])
        for key in dict.fromkeys(key for changed in changes for key in changed):
            self._enter(self._targets[key])
            before = self._current(key, values)
            values[key] = selector.choose([*(changed.get(key, before) for changed in changes), before])

    def _current(self, key: int, values: _Values) -> Bits:
        if key in values:
            return values[key]
        signal = self._targets[key]
        holds = self._holds and key not in self._failures and SHOWS_ENABLE not in signal.attrs
        return self.bits(signal) if holds else constant(signal.init, len(signal))

    def _assign(self, target: Any, start: int, bits: Bits, values: _Values) -> None:
        """Gives `target` the `bits` from bit `start` up, as far as it reaches."""
        bits = bits[: max(len(target) - start, 0)]
        if not bits:
            return
        match type(target).__name__:
            case "Signal":
                key = id(target)
                self._targets[key] = target
                self._masks[key] = self._masks.get(key, 0) | (1 << len(bits)) - 1 << start
                if len(bits) < len(self.design.nets(target)):
                    before = self._current(key, values)
                    bits = [*before[:start], *bits, *before[start + len(bits) :]]
                values[key] = bits
            case "Slice":
                self._assign(target.value, target.start + start, bits, values)
            case "Operator":  # a change of signedness
                self._assign(target.operands[0], start, bits, values)
            case "Concat":
                for part in target.parts:
                    self._assign(part, max(start, 0), bits[max(-start, 0) :], values)
                    start -= len(part)
            case "Part":
                starts = range(start, len(target.value), target.stride)[: 2 ** len(target.offset)]
                actions = [partial(self._assign, target.value, first, bits) for first in starts]
                cases = counting(len(starts), len(target.offset))
                self._branch(target.offset, list(zip(cases, actions, strict=True)), values)
            case "SwitchValue":
                branches = [(case, partial(self._assign, each, start, bits)) for case, each in target.cases]
                self._branch(target.test, branches, values)
            case "ClockSignal":
                self._assign(self.domain(target.domain).clk, start, bits, values)
            case "ResetSignal":
                self._assign(self.domain(target.domain).rst, start, bits, values)

    def memory(self, ports: MemoryPorts, statements: Mapping[str, Sequence[Any]]) -> None:
        """The statements are those of `ports`, as `EnableInserter` and `DomainRenamer` have left them."""
        enables = {
            key: (self.clock(domain), bits)
            for domain in statements
            for key, bits in self._evaluate(statements[domain], holds=False).items()
        }
        provenance, path = getattr(ports.memory, "provenance", None), self.place.path
        owner = Place(path[:-1])
        self.logic.place = owner._replace(provenance=provenance) if provenance else owner
        self.logic.target = name = path[-1] if provenance else self._prefix + "ram" * (not path)
        for signal, data in add_memory(self.logic, ports, name.rstrip("_"), enables, self.bits):
            self.design.drive(signal, 0, data)

    def submodule(self, instance: Instance) -> None:
        name, inputs, outputs = self._prefix[:-1], {}, {}
        self.logic.place = place = Place(self.place.path[:-1])
        for port, (value, flow) in instance.ports.items():
            if flow == "i":
                self.logic.target = f"{name}_{port}"
                inputs[port] = self.bits(value)
            else:
                outputs[port] = self.logic.nets(len(value), f"{name}_{port}")
                self.design.drive(value, 0, outputs[port])
                if provenance := getattr(value, "provenance", None):
                    place = place._replace(provenance=provenance)
                    self.logic.names[outputs[port].start] = value.name
        awake = inputs.pop("awake")[0] if instance.type.startswith(SHARED) else 1
        parameters = {key: _parameter(value) for key, value in instance.parameters.items()}
        module = instance.type.partition(":")[2]
        self.logic.cells.append(cells.Submodule(place, module, name, parameters, inputs, outputs, awake))


def _parameter(value: int | str | Const) -> str:
    if isinstance(value, Const):
        return f"{len(value)}'h{value.value % (1 << len(value)):x}"
    return json.dumps(value) if isinstance(value, str) else str(int(value))


def _summary(origins: Sequence[object]) -> str:
    """The first line of the docstring of the component that a fragment was elaborated from."""
    own = (type(each) for each in origins if not isinstance(each, Module))
    return next((kind.__doc__.partition("\n")[0] for kind in own if kind.__doc__), "")


def _runs(mask: int) -> list[tuple[int, int]]:
    """Where each run of ones starts and stops."""
    if not mask & mask + 1:
        return [(0, mask.bit_length())]
    groups = groupby(range(mask.bit_length()), lambda bit: mask >> bit & 1)
    return [(run[0], run[-1] + 1) for run in (list(bits) for one, bits in groups if one)]
