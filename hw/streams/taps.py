"""Find the shift registers among a machine's registers, and use what is known about their taps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, Integer, Value
from tailrace.hw.streams.integers import is_small, tabulated
from tailrace.hw.streams.machine import Machine, enabled, is_whole_term, remade


class Tap(NamedTuple):
    """What `source` was `age` shifts ago, or zero before so many. It shifts in the turns `when` holds."""

    source: Value
    when: Value
    age: int


def taps_of(machine: Machine) -> dict[Value, Tap]:
    """For each integer register that starts at zero."""
    inputs = {x.current: enabled(x) for x in machine.registers if x.initial is FALSE}
    taps: dict[Value, Tap] = {}
    for symbol, (when, _) in inputs.items():
        run: dict[Value, None] = {}
        while symbol in inputs and inputs[symbol][0] is when and symbol not in taps and symbol not in run:
            run[symbol], symbol = None, inputs[symbol][1]
        known = taps.get(symbol)
        source, _, age = known if known and known.when is when else (symbol, when, 0)
        taps |= {x: Tap(source, when, age + k) for k, x in enumerate(reversed(run), 1)}
    return taps


def without_fill_tests(machine: Machine) -> Machine:
    """A sum over a deque that is still filling may take all its taps, since the empty ones are zero."""
    taps, counters = taps_of(machine), _fill_counters(machine)
    tables: dict[Value, dict[Value, Any]] = {x: {} for x in counters}
    new: dict[Value, Value] = {}
    for value in machine.values if counters else ():
        new[value] = remade(value, tuple(new[x] for x in value.operands))
        if value.op != "select" or not isinstance(value.type, Integer):
            continue
        condition, *options = value.operands
        if len(condition.symbols) != 1 or (counter := next(iter(condition.symbols))) not in counters:
            continue
        if (holds := tabulated(condition, counter, tables[counter])) is None:
            continue
        full, other = (new[x] for x in (options if holds[-1] else options[::-1]))
        shifts = max((count for count, own in enumerate(holds) if own != holds[-1]), default=0)
        if shifts < len(holds) - 1 and _is_zero(full - other, taps, counters[counter], shifts):
            new[value] = full
    return machine.mapped(lambda value: new.get(value, value)) if counters else machine


def _fill_counters(machine: Machine) -> dict[Value, Value]:
    """The registers that count from zero to a limit and stay there, each with when it counts."""
    counters = {}
    for register in (x for x in machine.registers if x.initial is FALSE and is_small(x.current)):
        (when, following), count = enabled(register), register.current
        if following.symbols == {count} and not count.range.least:
            table, limit = tabulated(following, count, {}), count.range.greatest
            if table is not None and list(table) == [*range(1, limit + 1), limit]:
                counters[count] = when
    return counters


def _is_zero(total: Value, taps: Mapping[Value, Tap], when: Value, shifts: int) -> bool:
    """Whether it is, for as long as there have been at most so many shifts."""

    def is_empty(term: Value) -> bool:
        if term.op == "multiply":
            return any(map(is_empty, term.operands))
        return term in taps and taps[term].when is when and taps[term].age > shifts

    while sums := {x: c for x, c in values.terms_of(total)[0].items() if is_whole_term(x)}:
        total += values.linear((c, x.operands[0] - x) for x, c in sums.items())
    terms, offset = values.terms_of(total)
    return not offset and all(map(is_empty, terms))
