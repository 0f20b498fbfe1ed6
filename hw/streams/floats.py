"""Operations on floats, in the cheapest form that has the same bits."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from tailrace.cores.formats import Float
from tailrace.hw.programs.front.numbers.convert import number_of
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import BOOL, Value, select
from tailrace.hw.streams.machine import Machine

TESTS = ("less", "less_equal", "equal", "is_nan", "is_inf")


def primitive(name: str, operands: Sequence[Value], detail: Hashable = None) -> Value:
    """Of operands in one format. Products with 0 and 1, as a matrix of constants has them, need no unit."""
    format = operands[0].type
    assert isinstance(format, Float)
    zero, nan = operations.number(0, format), operations.number(math.nan, format)
    for x, y in (operands, operands[::-1]) if name in ("add", "multiply") else ():
        if name == "multiply" and number_of(y) in (1, -1):
            return x if number_of(y) == 1 else primitive("negative", [x])
        if name == "multiply" and y is zero:
            return select(_is_finite(x), primitive("copysign", [zero, x]), nan)
        if name == "add" and y is zero:
            return select(primitive("equal", [x, zero]), zero, x)
    if name == "divide" and number_of(operands[1]) == 1:
        return operands[0]
    (x, *_), is_product = operands, operands[0].op == "primitive" and operands[0].detail[0] == "multiply"
    if name == "exp" and x.op == "select" and x.operands[2] is nan and x.operands[1].operands[:1] == (zero,):
        return select(x.operands[0], operations.number(1, format), nan)
    if name == "exp" and is_product and 0 in map(number_of, x.operands):  # as in exp(1j * x)
        return select(
            _is_finite(x.operands[0]) & _is_finite(x.operands[1]), operations.number(1, format), nan
        )
    return values.operation("primitive", operands, (name, detail), BOOL if name in TESTS else format)


def with_canonical_outputs(machine: Machine) -> Machine:
    """A NaN that only wires have handled may have any sign and payload, which the model does not keep."""

    def is_raw(value: Value, found: Any) -> bool:
        if not isinstance(value.type, Float) or value.op == "constant":
            return False
        is_wired = value.op in ("select", "load") or name_of(value) == "absolute"
        return (
            any(found[x] for x in value.operands)
            if is_wired
            else not value.operands or name_of(value) == "negative"
        )

    raw = machine.solve(
        dict.fromkeys(machine.updates, False),
        is_raw,
        lambda x, found: any(found[y] for y in machine.updates[x]),
    )
    rows = (
        x._replace(values=tuple(primitive("identity", [y]) if raw[y] else y for y in x.values))
        for x in machine.outputs
    )
    return replace(machine, outputs=tuple(rows))


def name_of(value: Value | None) -> str | None:
    """Its primitive, if it is one."""
    return value.detail[0] if value is not None and value.op == "primitive" else None


def _is_finite(x: Value) -> Value:
    return ~(primitive("is_nan", [x]) | primitive("is_inf", [x]))
