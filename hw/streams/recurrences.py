"""Shorten a machine's recurrences, which set its least interval. No change here moves a bit."""

import math
from collections import defaultdict
from dataclasses import replace

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, postorder, select
from tailrace.hw.streams.arrays import with_forwarding
from tailrace.hw.streams.machine import Machine, Register, enabled, is_whole_term, whole_term
from tailrace.hw.streams.parities import with_parities

MOST_RETIMINGS = 32


def recurrent(machine: Machine) -> dict[Value, frozenset[Value]]:
    """The values that lie on a recurrence, or decide what the next turn waits for; each with that state."""
    found = dict.fromkeys(postorder([machine.need]), frozenset([*machine.updates, *machine.inputs]))
    for group in map(frozenset, machine.groups()):
        pending = [x for symbol in group for x in machine.updates[symbol]]
        seen = set[Value]()
        while pending:
            if (value := pending.pop()) not in seen and not group.isdisjoint(value.symbols):
                seen.add(value)
                found[value] = group
                pending += value.operands
    return found


def tightened(machine: Machine) -> Machine:
    """With all that costs few LUTs and no multiplier."""
    machine = with_forwarding(with_parities(machine, recurrent(machine)))
    loops = recurrent(machine)
    return _retimed(machine.rewritten(lambda old, new: _clamp(new) if old in loops else new))


def distributed(machine: Machine) -> Machine:
    """`y + a * (x - y)` as `a * x + (1 - a) * y`. With one more multiplier, y meets only a multiply-add."""
    loops = recurrent(machine)
    return machine.rewritten(
        lambda old, new: _collected(new, loops[old]) if new.op == "linear" and old in loops else new
    )


def _collected(total: Value, state: frozenset[Value]) -> Value:
    """The sum with one factor for each term that waits for the state, if it has a sum to multiply out."""
    (terms, offset), is_changed = values.terms_of(total), False
    rest, factors = values.as_value(offset), defaultdict[Value, Value](lambda: FALSE)
    for term, c in terms.items():
        pair = term.operands if term.op == "multiply" else (TRUE, term)
        factor, inner = sorted(pair, key=lambda x: not state.isdisjoint(x.symbols))
        inner = inner.operands[0] if is_whole_term(inner) else inner
        late = [(x, d) for x, d in values.terms_of(inner)[0].items() if not state.isdisjoint(x.symbols)]
        if len(late) != 1 or not state.isdisjoint(factor.symbols) or late[0][0].op == "multiply":
            rest += term * c
            continue
        ((x, d),) = late
        factors[x] += factor * (c * d)
        rest += factor * whole_term(inner - x * d) * c
        is_changed |= inner is not x
    for x, factor in factors.items():
        coefficients, constant = values.terms_of(factor)
        common = math.gcd(constant, *coefficients.values()) or 1
        rest += whole_term(factor // common) * x * common
    return values.within(rest, total.range) if is_changed else total


def _clamp(value: Value) -> Value:
    """Both limits are tested at once."""
    if value.op not in ("minimum", "maximum") or {value.op, value.operands[1].op} != {"minimum", "maximum"}:
        return value
    outer, (inner, x) = value.operands[0], value.operands[1].operands
    if outer.constant is None or inner.constant is None:
        return value
    low, high = (outer, inner) if value.op == "maximum" else (inner, outer)
    return values.within(select(x < low, low, select(x > high, high, x)), value.range)


def _retimed(machine: Machine) -> Machine:
    """In a recurrence, products of state over two turns old are made early, as in a transposed filter.

    Newer state stays as it is, since a DSP adds its product to the rest a cycle ahead with no other adder.
    """
    for _ in range(MOST_RETIMINGS):
        registers, loops = {x.current: x for x in machine.registers}, recurrent(machine)
        added, new = [], {}
        for value in (x for x in machine.values if x.op == "linear" and x in loops):
            terms = {
                x: c for x, c in values.terms_of(value)[0].items() if x in loops and abs(c).bit_count() > 1
            }
            copies = {x: enabled(registers[x]) for x in terms if x in registers}
            copies = {
                x: own
                for x, own in copies.items()
                if own[1] in registers and enabled(registers[own[1]])[1] in registers
            }
            if len(terms) > 1 and len({when for when, _ in copies.values()}) == 1:
                old = values.linear((terms[x], x) for x in copies)
                held = values.symbol(next(iter(copies)).detail, old.type)
                initial = values.linear((terms[x], registers[x].initial) for x in copies)
                following = values.linear((terms[x], source) for x, (_, source) in copies.items())
                when = next(iter(copies.values()))[0]
                added.append(Register(held, initial, select(when, values.within(following, old.range), held)))
                new[value] = value - old + held
        if not new:
            break
        # One sum at a time, since another may be among its terms.
        machine = replace(machine, registers=(*machine.registers, added[0])).substituted(
            dict([next(iter(new.items()))])
        )
    return machine
