"""Give a machine's integers only the bits that they can need, and drop the checks that then cannot fail.

A Python int has 64 bits, but an index that is reset at 32 has five.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import (
    BOOL,
    FALSE,
    TRUE,
    Integer,
    Type,
    Value,
    as_value,
    postorder,
    select,
    zero,
)
from tailrace.hw.streams.machine import Machine, Register, exactly, remade, substitute

ENDLESS = 1 << 62
SLOW_STEP = 16
"""A counter that moves by no more in a turn does not reach `ENDLESS` in 30 years, and is taken not to."""
MOST_TRIED = 1 << 17
"""What depends only on a register with so few values is worked out for each of them."""
MOST_BOUNDS = 24


def narrow(machine: Machine) -> Machine:
    """The same machine, with less logic."""
    return _decided(_with_short_remainders(_with_ranges(machine)))


def tabulated(value: Value, symbol: Value, known: dict[Value, Any]) -> Any:
    """The integer for each value of its only symbol, or None if floats come into it."""
    known.setdefault(symbol, np.arange(symbol.range.least, symbol.range.greatest + 1).astype(object))
    for part in postorder([value], known):
        operands = [known[x] for x in part.operands]
        if not isinstance(part.type, Integer) or any(x is None for x in operands):
            known[part] = None
        else:
            known[part] = exactly(part, operands) if part.operands else part.constant
    return known[value]


def is_small(symbol: Value) -> bool:
    """Whether it is an integer that can be `tabulated`."""
    return isinstance(symbol.type, Integer) and symbol.range.greatest - symbol.range.least < MOST_TRIED


def _with_ranges(machine: Machine) -> Machine:
    starts = {x.current: [x.initial] for x in machine.registers} | {
        x.token: [*x.initial, *[zero(x.element)] * (x.clears is not FALSE)] for x in machine.rams
    }
    stored = {x.current: [x.next] for x in machine.registers}
    stored |= {ram.token: [write.value for write in ram.writes] for ram in machine.rams}
    first = {symbol: _hull([x.type for x in dict.fromkeys(own)]) for symbol, own in starts.items()}
    tests = (x for x in machine.values if x.op in ("less", "equal", "minimum", "maximum", "remainder", "and"))
    limits: dict[Value, set[int]] = {}
    for test in tests:
        for symbol in test.symbols if len(test.symbols) <= MOST_BOUNDS else ():
            limits.setdefault(symbol, set()).update(_limits(test))
    tries = dict.fromkeys(starts, 0)

    def widened(symbol: Value, ranges: Mapping[Value, Type]) -> Type:
        old, declared = ranges[symbol], symbol.type
        if not isinstance(old, Integer) or not isinstance(declared, Integer):
            return declared
        new: Any = _hull([old, *(ranges[x] for x in stored[symbol])])
        tries[symbol] += new != old
        bounds = sorted({0, *limits.get(symbol, ())}) if tries[symbol] <= MOST_BOUNDS else []
        if tries[symbol] <= 1:
            bounds = [new.least, new.greatest]
        least, greatest = old.least, old.greatest
        if new.greatest > greatest and not (greatest == ENDLESS and new.greatest <= ENDLESS + SLOW_STEP):
            greatest = min(x for x in (*bounds, ENDLESS, max(new.greatest, 1 << 64)) if x >= new.greatest)
        if new.least < least and not (least == -ENDLESS and new.least >= -ENDLESS - SLOW_STEP):
            least = max(x for x in (*bounds, -ENDLESS, min(new.least, -1 << 64)) if x <= new.least)
        return Integer(
            max(least, min(declared.least, old.least)), min(greatest, max(declared.greatest, old.greatest))
        )

    ranges, new = machine.solve(first, _range, widened), {}
    for symbol in starts:
        own: Any = ranges[symbol]
        if isinstance(own, Integer):  # a guess may be wider than all that is ever stored
            stays: Any = _hull([first[symbol], *(ranges[x] for x in stored[symbol])])
            own = _common(own, stays.least, stays.greatest) or own
        if isinstance(own, Integer) and own != symbol.type:
            new[symbol] = (
                as_value(own.least) if own.least == own.greatest else values.symbol(symbol.detail, own)
            )
    for load in (x for x in machine.values if x.op == "load" and x.operands[0] in new):
        token, address = (substitute(x, new) for x in load.operands)
        new[load] = (
            token if token.op == "constant" else values.operation("load", [token, address], None, token.type)
        )
    machine = machine.substituted(new)
    registers = tuple(x._replace(next=values.fitted(x.next, x.current.type)) for x in machine.registers)
    return replace(
        machine, registers=registers, rams=tuple(x._replace(element=x.token.type) for x in machine.rams)
    )


def _hull(types: list[Type]) -> Type:
    return functools.reduce(values.union, types)


def _limits(test: Value) -> set[int]:
    """Where a variable that the operation tests or bounds may stop."""
    offsets = [values.terms_of(x)[1] for x in test.operands]
    ends = [*offsets, offsets[0] - offsets[1], offsets[1] - offsets[0]]
    return {end + step for end in ends for step in (-1, 0, 1)}


def _range(value: Value, ranges: Mapping[Value, Type]) -> Type:
    """Its type, if its operands lie in those ranges."""
    if value.op == "load":
        return ranges[value.operands[0]]
    is_integer = all(isinstance(x.type, Integer) for x in (value, *value.operands))
    if not is_integer or (value.op != "select" and all(ranges[x] == x.type for x in value.operands)):
        return value.type
    if value.op == "select":
        condition, a, b = value.operands
        sides = (_given(a, condition, True, ranges), _given(b, condition, False, ranges))
        return _hull([own for own in sides if own is not None] or [ranges[a]])
    if value.op == "pick":
        return _hull([ranges[x] for x in value.operands[1:]])
    if value.op in ("bits", "circuit"):
        return value.type
    return remade(value, tuple(_any_in(ranges[x], at) for at, x in enumerate(value.operands))).type


def _any_in(type: Any, at: int) -> Value:
    return as_value(type.least) if type.least == type.greatest else values.symbol(f"x{at}", type)


def _given(value: Value, condition: Value, holds: bool, ranges: Mapping[Value, Any]) -> Integer | None:
    """The value's range where the condition holds, or does not. None if it never can."""
    own: Integer = ranges[value]
    if ranges[condition] == Integer(not holds, not holds):
        return None
    if condition.op == "xor" and condition.operands[0] is TRUE:
        return _given(value, condition.operands[1], not holds, ranges)
    if condition.op == ("and" if holds else "or") and all(x.type == BOOL for x in condition.operands):
        both = [_given(value, x, holds, ranges) for x in condition.operands]
        return (
            None if both[0] is None or both[1] is None else _common(both[0], both[1].least, both[1].greatest)
        )
    if condition.op not in ("less", "equal"):
        return own
    left, right = condition.operands
    for side, other, sign in ((left, right, 1), (right, left, -1)):
        if (shift := (_bare(value) - _bare(side)).constant) is None or side.constant is not None:
            continue
        least, greatest = ranges[other].least + shift, ranges[other].greatest + shift
        if condition.op == "less":
            is_below = holds == (sign > 0)
            return (
                _common(own, own.least, greatest - holds)
                if is_below
                else _common(own, least + holds, own.greatest)
            )
        if holds:
            return _common(own, least, greatest)
        if least == greatest:
            return _common(own, own.least + (own.least == least), own.greatest - (own.greatest == least))
    return own


def _bare(value: Value) -> Value:
    return _bare(value.operands[0]) if value.op == "within" else value


def _common(own: Integer, least: int, greatest: int) -> Integer | None:
    least, greatest = max(own.least, least), min(own.greatest, greatest)
    return Integer(least, greatest) if least <= greatest else None


def _with_short_remainders(machine: Machine) -> Machine:
    """`n % 10` of a counter is a counter of its own, and `(i + 1) % 10` is a comparison."""
    registers, new = {x.current: x for x in machine.registers}, dict[Value, Value]()
    counters = dict[tuple[Value, int], Any]()
    for value in machine.values:
        new[value] = own = remade(value, tuple(new[x] for x in value.operands))
        if own.op == "remainder" and (own.operands[1].constant or 0) > 0:
            x, modulus = own.operands[0], own.operands[1].detail
        elif (
            own.op == "and"
            and (own.operands[0].constant or 0) > 0
            and own.operands[0].detail.bit_count() == own.operands[0].detail.bit_length()
        ):
            x, modulus = own.operands[1], own.operands[0].detail + 1
        else:
            continue
        terms, offset = values.terms_of(_bare(x))
        counter = registers.get(next(iter(terms))) if list(terms.values()) == [1] else None
        if counter and counter.current.range.greatest >= 2 * modulus:
            key = counter.current, modulus
            counters[key] = counters.get(key) or _counter(counter, modulus)
            x = short.current + offset % modulus if (short := counters[key]) else x
        new[value] = _remainder(x, modulus)
    added = tuple(x for x in counters.values() if x)
    return replace(machine, registers=machine.registers + added).substituted(new)


def _remainder(x: Value, modulus: int) -> Value:
    if modulus.bit_count() == 1 or not Integer(-modulus, 2 * modulus - 1).holds(x.range):
        return x % modulus
    wrapped = select(x < 0, x + modulus, select(x < modulus, x, x - modulus))
    return values.within(wrapped, Integer(0, modulus - 1))


def _counter(register: Register, modulus: int) -> Register | None:
    """Its remainder, if it is only set to constants and moved by them."""
    current = values.symbol(register.current.detail, Integer(0, max(modulus - 1, 1)))

    def following(value: Value) -> Value | None:
        value = _bare(value)
        if value.op == "select":
            a, b = map(following, value.operands[1:])
            return None if a is None or b is None else select(value.operands[0], a, b)
        if value.constant is not None:
            return as_value(value.constant % modulus)
        step = (value - register.current).constant
        return None if step is None else _remainder(current + step % modulus, modulus)

    update = following(register.next)
    return None if update is None else Register(current, register.initial % modulus, update)


def _decided(machine: Machine) -> Machine:
    """Without the conditions on one small register that come out the same for all its values."""
    tables: dict[Value, dict[Value, Any]] = {x.current: {} for x in machine.registers if is_small(x.current)}
    decided = {}
    for value in machine.values:
        if value.op in ("less", "equal") and len(value.symbols) == 1 and (x := min(value.symbols)) in tables:
            table = tabulated(value, x, tables[x])
            if table is not None and len(set(table)) == 1:
                decided[value] = TRUE if table[0] else FALSE
    return machine.substituted(decided) if decided else machine
