"""Flatten an elaborated Amaranth design into cells.

This is the only module that reads Amaranth's syntax tree, which is why Amaranth's minor version is pinned.
"""

from array import array
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from amaranth.hdl import ClockDomain, DomainError, DriverConflict, Fragment, Instance, Shape, Signal
from amaranth.hdl import _ast as ast
from amaranth.hdl._ir import RequirePosedge
from amaranth.hdl._mem import MemoryInstance

from tailrace.netlist import cells
from tailrace.netlist.cells import Bits, Clock, Netlist, constant, resize
from tailrace.netlist.logic import Logic, Patterns, Word, common_shape, counting

# What the statements so far give each signal, by its `id`.
_Values = ChainMap[int, Bits]
_WHOLE = 1 << 30  # more bits than any word has

# An `Instance` of a shared module has this before its type, and these inputs beside its ports.
SHARED = "shared:"
CONTROLS = ("clk", "rst", "awake")


def lower(fragment: Fragment, inputs: Mapping[str, Signal], outputs: Mapping[str, Signal]) -> Netlist:
    """The whole hierarchy as one module with these ports. `Print` and `Assert` are left out."""
    design = _Design()
    netlist = Netlist(cells=design.logic.cells)
    for name, signal in inputs.items():
        netlist.inputs[name] = design.logic.nets(len(signal))
        design.drive(signal, 0, netlist.inputs[name])
    netlist.outputs = {name: design.nets(signal, "") for name, signal in outputs.items()}
    design.add(fragment, "", {})
    netlist.source = design.sources()
    for nets, name in design.names:
        netlist.names.setdefault(netlist.source[nets.start], name)
    return netlist


class _Design:
    """The signals of all fragments, and what drives them."""

    def __init__(self) -> None:
        self.logic = Logic()
        self.names: list[tuple[range, str]] = []
        self._signals: dict[int, tuple[Signal, range]] = {}
        self._driven: dict[int, int] = {}  # a mask of bits for each signal

    def nets(self, signal: Signal, path: str) -> range:
        if known := self._signals.get(id(signal)):
            return known[1]
        nets = self.logic.nets(len(signal))
        self._signals[id(signal)] = signal, nets
        if nets:
            self.names.append((nets, path + signal.name))
        return nets

    def drive(self, signal: Signal, start: int, bits: Bits) -> None:
        mask = (1 << len(bits)) - 1 << start
        driven = self._driven.get(id(signal), 0)
        if driven & mask:
            file, line = signal.src_loc
            raise DriverConflict(f"{signal!r}, made at {file}:{line}, has more than one driver")
        self._driven[id(signal)] = driven | mask
        first = self.nets(signal, "").start + start
        self.logic.source[first : first + len(bits)] = array("i", bits)

    def add(self, fragment: Fragment, path: str, domains: dict[str, ClockDomain]) -> None:
        domains = domains | fragment.domains
        scope = _Scope(self, path, domains)
        if isinstance(fragment, MemoryInstance):
            scope.memory(fragment)
        elif isinstance(fragment, Instance) and fragment.type.startswith(SHARED):
            scope.submodule(fragment)
        elif type(fragment) not in (Fragment, RequirePosedge):
            raise NotImplementedError(f"{path}: self-contained Verilog has no {type(fragment).__name__}")
        for domain, statements in fragment.statements.items():
            scope.process(domain, statements)
        for index, (child, name, _) in enumerate(fragment.subfragments):
            self.add(child, f"{path}{name or f'u{index}'}_", domains)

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
        for nets, _ in self.names:
            of_signal[nets.start : nets.stop] = True
        stuck = of_signal[ends].tobytes()  # a chain that ends on no cell, input or constant is a ring
        for nets, name in self.names:
            if 1 in stuck[nets.start : nets.stop]:
                raise DriverConflict(f"signal {name} is wired to itself")
        return source


class _Scope:
    """The expressions and statements of one fragment."""

    def __init__(self, design: _Design, path: str, domains: dict[str, ClockDomain]) -> None:
        self.design, self.logic, self.path, self.domains = design, design.logic, path, domains
        self._words: dict[int, Word] = {}  # an expression that is used twice is built once
        # Of the process in hand: the signals that it assigns, and which of their bits.
        self._targets: dict[int, Signal] = {}
        self._masks: dict[int, int] = {}
        self._clocked = False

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
        kind = type(node)
        if kind is Signal:
            return self.design.nets(node, self.path), node.shape().signed
        if kind is ast.Slice:
            return self.word(node.value, node.stop)[0][node.start : node.stop], False
        if kind is ast.Operator and node.operator in ("u", "s"):
            return self.word(node.operands[0], used)[0], node.operator == "s"
        word = self._words.get(id(node))
        if word is None:
            word = self._words[id(node)] = self._build(node)
        self.logic.use(word[0], used)
        return word

    def _build(self, node: Any) -> Word:
        match node:
            case ast.Operator(operands=[operand]):
                return self.logic.unary(node.operator, self.word(operand))
            case ast.Operator(operands=[left, right]):
                return self.logic.binary(node.operator, self.word(left), self.word(right))
            case ast.Const():
                return constant(node.value, len(node)), node.shape().signed
            case ast.Concat():
                return [net for part in node.parts for net in self.bits(part)], False
            case ast.Part():
                return self.logic.part(
                    self.word(node.value), self.bits(node.offset), node.width, node.stride
                ), False
            case ast.SwitchValue():
                test, cases = self.bits(node.test), [patterns for patterns, _ in node.cases]
                words = [self.word(value) for _, value in node.cases]
                width, signed = common_shape(words)
                choices = [resize(bits, width, own) for bits, own in words]
                if cases == [("0" * len(test),), None]:  # a `Mux`
                    (select,), _ = self.logic.unary("b", (test, False))
                    return self.logic.mux(select, choices[1], choices[0]), signed
                return self.logic.selector(test, [*cases, None]).choose([*choices, [0] * width]), signed
            case ast.ClockSignal():
                return self.word(self.domain(node.domain).clk)
            case ast.ResetSignal():
                reset = self.domain(node.domain).rst
                return ([0], False) if reset is None and node.allow_reset_less else self.word(reset)
        raise NotImplementedError(f"{node!r} is not written to Verilog")

    def process(self, domain: str, statements: Sequence[Any]) -> None:
        """Runs the statements on nets, so that every branch becomes a multiplexer, and drives the results."""
        self._targets, self._masks, self._clocked = {}, {}, domain != "comb"
        values: _Values = ChainMap()
        self._run(statements, values)
        for key, bits in values.maps[0].items():
            signal, mask = self._targets[key], self._masks[key]
            for start, stop in _runs(mask):
                field = bits[start:stop]
                self.design.drive(
                    signal, start, self._register(domain, signal, start, field) if self._clocked else field
                )

    def _register(self, name: str, signal: Signal, start: int, following: Bits) -> Bits:
        domain, width = self.domain(name), len(following)
        initial = signal.init >> start & (1 << width) - 1
        if domain.rst is not None and not signal.reset_less:
            if domain.async_reset:
                raise NotImplementedError("asynchronous resets are not written to Verilog")
            following = self.logic.mux(self.bits(domain.rst)[0], constant(initial, width), following)
        register = cells.Register(self.clock(name), following, initial, signal.attrs, self.logic.nets(width))
        self.logic.cells.append(register)
        return register.result

    def _run(self, statements: Sequence[Any], values: _Values) -> None:
        for statement in statements:
            if isinstance(statement, ast.Assign):
                width = len(statement.lhs)
                bits, signed = self.word(statement.rhs, width)
                self._assign(statement.lhs, 0, resize(bits, width, signed), values)
            elif isinstance(statement, ast.Switch):
                branches = [(patterns, partial(self._run, body)) for patterns, body, _ in statement.cases]
                self._branch(statement.test, branches, values)

    def _branch(
        self, test: Any, branches: Sequence[tuple[Patterns, Callable[[_Values], None]]], values: _Values
    ) -> None:
        changes: list[dict[int, Bits]] = [{} for _ in branches]
        for (_, run), changed in zip(branches, changes, strict=True):
            run(values.new_child(changed))
        selector = self.logic.selector(self.bits(test), [*(patterns for patterns, _ in branches), None])
        for key in dict.fromkeys(key for changed in changes for key in changed):
            before = self._current(key, values)
            values[key] = selector.choose([*(changed.get(key, before) for changed in changes), before])

    def _current(self, key: int, values: _Values) -> Bits:
        if key in values:
            return values[key]
        signal = self._targets[key]
        return self.bits(signal) if self._clocked else constant(signal.init, len(signal))

    def _assign(self, target: Any, start: int, bits: Bits, values: _Values) -> None:
        """Gives `target` the `bits` from bit `start` up, as far as it reaches."""
        bits = bits[: max(len(target) - start, 0)]
        if not bits:
            return
        match target:
            case Signal():
                key = id(target)
                self._targets[key] = target
                self._masks[key] = self._masks.get(key, 0) | (1 << len(bits)) - 1 << start
                if len(bits) < len(self.design.nets(target, self.path)):
                    before = self._current(key, values)
                    bits = [*before[:start], *bits, *before[start + len(bits) :]]
                values[key] = bits
            case ast.Slice():
                self._assign(target.value, target.start + start, bits, values)
            case ast.Operator():  # a change of signedness
                self._assign(target.operands[0], start, bits, values)
            case ast.Concat():
                for part in target.parts:
                    self._assign(part, max(start, 0), bits[max(-start, 0) :], values)
                    start -= len(part)
            case ast.Part():
                starts = range(start, len(target.value), target.stride)[: 2 ** len(target.offset)]
                actions = [partial(self._assign, target.value, first, bits) for first in starts]
                cases = counting(len(starts), len(target.offset))
                self._branch(target.offset, list(zip(cases, actions, strict=True)), values)
            case ast.SwitchValue():
                branches = [(case, partial(self._assign, each, start, bits)) for case, each in target.cases]
                self._branch(target.test, branches, values)
            case ast.ClockSignal():
                self._assign(self.domain(target.domain).clk, start, bits, values)
            case ast.ResetSignal():
                self._assign(self.domain(target.domain).rst, start, bits, values)

    def _result(self, signal: Signal) -> range:
        """New nets that drive the whole of a signal."""
        self.design.nets(signal, self.path)
        nets = self.logic.nets(len(signal))
        self.design.drive(signal, 0, nets)
        return nets

    def memory(self, memory: MemoryInstance) -> None:
        width, contents = Shape.cast(memory._data.shape).width, memory._data.init._raw
        if not (width and contents):
            return
        writes = [
            cells.WritePort(self.clock(port._domain), *map(self.bits, (port._addr, port._data, port._en)))
            for port in memory._write_ports
        ]
        reads = [
            cells.ReadPort(
                None if port._domain == "comb" else self.clock(port._domain),
                self.bits(port._addr),
                self.bits(port._en)[0],
                [writes[index] for index in port._transparent_for],
                self._result(port._data),
            )
            for port in memory._read_ports
        ]
        self.logic.cells.append(cells.Memory(self.path[:-1], width, contents, memory._attrs, writes, reads))

    def submodule(self, instance: Instance) -> None:
        inputs = {name: self.bits(value) for name, (value, flow) in instance.ports.items() if flow == "i"}
        outputs = {name: self._result(value) for name, (value, flow) in instance.ports.items() if flow == "o"}
        clock, reset, awake = (inputs.pop(name)[0] for name in CONTROLS)
        module = instance.type.removeprefix(SHARED)
        self.logic.cells.append(cells.Submodule(module, self.path[:-1], clock, reset, awake, inputs, outputs))


def _runs(mask: int) -> list[tuple[int, int]]:
    """Where each run of ones starts and stops."""
    if not mask & mask + 1:
        return [(0, mask.bit_length())]
    groups = groupby(range(mask.bit_length()), lambda bit: mask >> bit & 1)
    return [(run[0], run[-1] + 1) for run in (list(bits) for one, bits in groups if one)]
