"""Which format each of a machine's floats works in.

An operation's is the narrowest that holds its operands', as in a kernel. A variable has the one that the user
names, or else that of what it is given. What is made of constants and integers alone takes its users'.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tailrace.cores.formats import Format
from tailrace.hw.hls.kernel import common_format
from tailrace.hw.programs.front.numbers.convert import BINARY64
from tailrace.hw.programs.ir.values import Integer, Value
from tailrace.hw.streams.fields import Signature
from tailrace.hw.streams.machine import Machine


def formats_of(machine: Machine, signature: Signature) -> dict[Value, Format]:
    """For each float that is no constant, and each operation on floats that gives an integer."""
    fields = [x for own in signature.arguments + signature.parameters for x in [own] * own.nodes.size]
    ports = dict(zip(machine.inputs + machine.parameters, fields, strict=True))
    named, default = signature.formats, signature.working_format

    def of_value(value: Value, found: Mapping[Value, Format | None]) -> Format | None:
        floats = [x for x in value.operands if not isinstance(x.type, Integer)]
        if isinstance(value.type, Integer):
            return _common(found[x] for x in floats)
        if value.type != BINARY64 or signature.is_exact or value.op == "bits":
            return None if value.op == "constant" and not signature.is_exact else value.type
        if value in ports:
            format: Format = ports[value].format  # type: ignore[assignment]
            return format
        own = named.get(value.detail) if value.op == "assign" else None
        return own or _common(found[x] for x in floats)

    def of_state(symbol: Value, found: Mapping[Value, Format | None]) -> Format | None:
        if isinstance(symbol.type, Integer):
            return None
        if symbol.type != BINARY64 or signature.is_exact:
            return symbol.type
        sources = (found[x] for x in machine.updates[symbol] if not isinstance(x.type, Integer))
        return named.get(symbol.detail) or _common([found[symbol], *sources])

    found = machine.solve(dict.fromkeys(machine.updates), of_value, of_state)
    wanted: dict[Value, list[Format | None]] = defaultdict(list)
    formats: dict[Value, Format] = {}
    for symbol, updates in machine.updates.items():
        formats[symbol] = found[symbol] or default
        for value in updates:
            wanted[value].append(formats[symbol])
    for value in reversed(machine.values):
        if value not in formats:
            is_float = not isinstance(value.type, Integer)
            formats[value] = found[value] or (_common(wanted[value]) if is_float else None) or default
        for operand in value.operands:
            wanted[operand].append(formats[value])
    return formats


def _common(formats: Iterable[Format | None]) -> Format | None:
    known = [format for format in formats if format is not None]
    return common_format(known) if known else None
