"""Where a machine's arrays lie: in registers, in a RAM, or in a delay line, which is a RAM with a pointer."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import BOOL, FALSE, Integer, Value, select, zero
from tailrace.hw.streams.cells import SMALLEST_RAM, carry_out
from tailrace.hw.streams.integers import ENDLESS, is_small, tabulated
from tailrace.hw.streams.machine import ANCHOR, Machine, Ram, Register, Write, enabled, pick, substitute

MOST_PORTS = 8
LONGEST_ROTATED = 256
"""A longer ring buffer with few ports stays the RAM that it is."""
FORWARDED_TURNS = 2
DELAY_DISTANCE = 16
"""The turns by which a delay line's write may lag, of the many that it could."""


def place_arrays(machine: Machine) -> Machine:
    """A ring buffer becomes a shift register, and a long run of such registers a delay line."""
    for token in [ram.token for ram in machine.rams]:
        if ram := next((own for own in machine.rams if own.token is token), None):
            machine = _placed(machine, ram)
    return with_delay_lines(machine)


def with_forwarding(machine: Machine) -> Machine:
    """The writes of the last few turns are kept in registers too, so that a RAM can take its time."""
    registers, rams, kept = list(machine.registers), [], {}
    for ram in machine.rams:
        rams.append(ram if ram.distance > 1 else ram._replace(distance=1 + FORWARDED_TURNS))
        recent, turn = list[Write](), ram.writes
        for _ in range(FORWARDED_TURNS if ram.distance == 1 else 0):
            types = Integer(0, len(ram.initial) - 1), ram.element, BOOL
            older = tuple(Write(*(values.symbol(ram.token.detail, type) for type in types)) for _ in turn)
            for old, new in zip(older, turn, strict=True):
                registers += (
                    Register(x, zero(x.type), values.fitted(y, x.type)) for x, y in zip(old, new, strict=True)
                )
            recent, turn = [*older, *recent], older
        kept[ram.token] = recent
    new_values: dict[Value, Value] = {}
    for load in (x for x in machine.values if x.op == "load"):
        token, address = load.operands[0], substitute(load.operands[1], new_values)
        found = values.operation("load", [token, address], None, load.type)
        for write in kept[token]:
            found = select(write.when & write.address.equals(address), write.value, found)
        new_values[load] = found
    return replace(machine, registers=tuple(registers), rams=tuple(rams)).substituted(new_values)


def _placed(machine: Machine, ram: Ram) -> Machine:
    loads = [x for x in machine.values if x.op == "load" and x.operands[0] is ram.token]
    addresses = [*(load.operands[1] for load in loads), *(write.address for write in ram.writes)]
    size, varies = len(ram.initial), any(address.constant is None for address in addresses)
    could_stay = varies and size >= SMALLEST_RAM and len(addresses) <= MOST_PORTS
    if could_stay and size > LONGEST_ROTATED:
        return _with_epochs(machine, ram, loads)
    elements = [values.symbol(ram.token.detail, ram.element) for _ in range(size)]
    if ring := varies and _ring(machine, addresses, size):
        offsets, first, step, moves = ring
        reads = {load: elements[offsets[load.operands[1]]] for load in loads}
        writes = [write._replace(address=values.as_value(offsets[write.address])) for write in ram.writes]
    elif could_stay:
        return _with_epochs(machine, ram, loads)
    else:
        first, step, moves, writes, reads = 0, 0, FALSE, list(ram.writes), {}
        for load in loads:
            reads[load] = pick(substitute(load.operands[1], reads), elements)
    written = [select(ram.clears, zero(ram.element), x) for x in elements]
    for write in writes:
        carry_out(written, write)
    registers = (
        Register(
            element,
            ram.initial[(first + at) % size],
            select(moves, _given(written[(at + step) % size], moves), _given(written[at], ~moves)),
        )
        for at, element in enumerate(elements)
    )
    others = tuple(x for x in machine.rams if x is not ram)
    return replace(machine, registers=(*machine.registers, *registers), rams=others).substituted(reads)


def _with_epochs(machine: Machine, ram: Ram, loads: list[Value]) -> Machine:
    """A RAM is cleared in no time: each element keeps the count of clears at its last write, and is zero
    unless that is still the count."""
    if ram.clears is FALSE:
        return machine
    epoch, stamps = (values.symbol(f"{ram.token.detail}_epoch", Integer(0, ENDLESS - 1)) for _ in range(2))
    following = values.within(epoch + ram.clears, epoch.range)
    writes = tuple(write._replace(value=following) for write in ram.writes)
    rams = [x._replace(clears=FALSE) if x is ram else x for x in machine.rams]
    rams.append(Ram(stamps, stamps.type, (FALSE,) * len(ram.initial), writes))
    reads: dict[Value, Value] = {}
    for load in loads:
        address = substitute(load.operands[1], reads)
        found, stamp = (values.operation("load", [x, address], None, x.type) for x in (ram.token, stamps))
        reads[load] = select(stamp.equals(epoch), found, zero(ram.element))
    registers = (*machine.registers, Register(epoch, FALSE, following))
    return replace(machine, registers=registers, rams=tuple(rams)).substituted(reads)


def _given(value: Value, condition: Value) -> Value:
    """The value, where the condition holds."""
    if value.op == "select" and value.operands[0] in (condition, ~condition):
        return value.operands[1 if value.operands[0] is condition else 2]
    return value


def _ring(
    machine: Machine, addresses: list[Value], size: int
) -> tuple[dict[Value, int], int, int, Value] | None:
    """If all addresses keep their distance from an index that goes round: those distances, where it starts,
    how far it moves, and when."""
    symbols = frozenset().union(*(address.symbols for address in addresses))
    index = next((x for x in machine.registers if {x.current} == symbols), None)
    if (
        not index
        or not is_small(index.current)
        or index.current.range.least
        or index.initial.constant is None
    ):
        return None
    (moves, following), period = enabled(index), index.current.range.greatest + 1
    if size % period or following.symbols != symbols:
        return None
    known: dict[Value, Any] = {}
    stride, positions = size // period, np.arange(period)

    def distance(value: Value, scale: int, modulus: int) -> int | None:
        table = tabulated(value, index.current, known)
        distances = set() if table is None else set((table - scale * positions) % modulus)
        return distances.pop() if len(distances) == 1 else None

    offsets: Any = {address: distance(address, stride, size) for address in addresses}
    step = distance(following, 1, period)
    if step is None or None in offsets.values():
        return None
    return offsets, stride * index.initial.constant, stride * step, moves


def with_delay_lines(machine: Machine) -> Machine:
    """A long run of registers that nothing taps becomes a RAM with a pointer."""
    if len(machine.registers) < SMALLEST_RAM:
        return machine
    registers = {x.current: x for x in machine.registers}
    inputs = {x.current: enabled(x) for x in machine.registers}
    roots = [*machine.effects, *(x for ram in machine.rams for write in ram.writes for x in write)]
    roots += [x for both in inputs.values() for x in both]
    uses = Counter([*roots, *(x for value in values.postorder(roots) for x in value.operands)])

    def before(symbol: Value) -> Value | None:
        """The register that hands its contents to this one, and to nothing else."""
        when, source = inputs[symbol]
        if source not in registers or uses[source] != 1 or inputs[source][0] is not when:
            return None
        is_alike = registers[source].initial is registers[symbol].initial and source.detail == symbol.detail
        return source if is_alike else None

    links = {symbol: before(symbol) for symbol in registers}
    pointers: dict[tuple[Value, int], Register] = {}
    rams, reads = [], {}
    inner = set(links.values())
    for end in (symbol for symbol in registers if symbol not in inner):
        run = [end]
        while (earlier := links[run[-1]]) is not None:
            run.append(earlier)
        initial, (when, source), size = registers[end].initial, inputs[run[-1]], len(run)
        if size < SMALLEST_RAM or not initial.symbols <= {ANCHOR}:
            continue
        if (when, size) not in pointers:
            at = values.symbol(f"{end.detail}_pointer", Integer(0, size - 1))
            following = values.within(select(at.equals(size - 1), 0, at + 1), at.range)
            pointers[when, size] = Register(at, FALSE, select(when, following, at))
        at, token = pointers[when, size].current, values.symbol(end.detail, end.type)
        rams.append(Ram(token, end.type, (initial,) * size, (Write(at, source, when),), DELAY_DISTANCE))
        reads[end] = values.operation("load", [token, at], None, end.type)
    if not rams:
        return machine
    kept = (*(x for x in machine.registers if x.current not in reads), *pointers.values())
    return replace(machine, registers=kept, rams=(*machine.rams, *rams)).substituted(reads)
