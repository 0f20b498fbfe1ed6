"""In fixed point, a filter that is written in transposed form is built in direct form.

Its registers hold partial sums, each of which would round and saturate. Here they become delayed copies of
what the coefficients multiply, so the whole sum is exact, and gets a direct form's DSPs, banks and interval.
"""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from tailrace.cores.formats import Fixed
from tailrace.hw.programs.front.numbers.convert import BINARY64
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import Value, postorder, select
from tailrace.hw.streams.fields import Signature
from tailrace.hw.streams.floats import name_of
from tailrace.hw.streams.formats import formats_of
from tailrace.hw.streams.machine import Machine, Register, enabled

MOST_DELAYS = 6
"""For each partial sum. A long filter whose coefficients vary would need more."""

_ZERO = operations.number(0, BINARY64)
_SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}


def in_direct_form(machine: Machine, signature: Signature) -> Machine:
    """A partial sum that `format` names stays as it is."""
    if not isinstance(signature.working_format, Fixed):
        return machine
    found, registers, sums, dropped = _PartialSums(machine, signature), list[Register](), {}, set[Value]()
    for chain in found.chains():
        total, delays = found.direct(chain)
        if len(delays) <= MOST_DELAYS * len(chain):
            sums[chain[0]] = total
            registers += delays
            dropped.update(chain)
    if not sums:
        return machine
    roundings = {found.roundings.get(symbol) for symbol in dropped}
    return replace(
        machine,
        registers=(*(x for x in machine.registers if x.current not in dropped), *registers),
        saturations=tuple(x for x in machine.saturations if x.value not in roundings),
    ).substituted(sums)


class _PartialSums:
    """Registers that only one sum reads. `roundings` has their new values, where nothing else reads those."""

    def __init__(self, machine: Machine, signature: Signature) -> None:
        self._inputs = inputs = {x.current: enabled(x) for x in machine.registers}
        assigned = {x: new for x, (_, new) in inputs.items() if new.op == "assign" and new.detail == x.detail}
        stored = set(assigned.values())
        others = tuple(x for x in machine.saturations if x.value not in stored)
        roots = [
            *replace(machine, saturations=others).effects,
            *(x for both in inputs.values() for x in both),
        ]
        roots += [x for ram in machine.rams for x in machine.updates[ram.token]]
        self._uses = Counter([*roots, *(x for value in postorder(roots) for x in value.operands)])
        self.roundings = {x: new for x, new in assigned.items() if self._uses[new] == 1}
        addends = {x for value in machine.values if name_of(value) in _SIGNS for x in value.operands}
        formats = formats_of(machine, signature)
        self._terms = {
            x: list(self._addends(self.roundings[x].operands[0] if x in self.roundings else following, 1))
            for x, initial, _ in machine.registers
            if initial is _ZERO and x in addends and self._uses[x] == 1
            if isinstance(formats[x], Fixed) and x.detail not in signature.formats
            for following in inputs[x][1:]
        }

    def _addends(self, value: Value, sign: int) -> Iterator[tuple[int, Value]]:
        if self._uses[value] == 1 and (signs := _SIGNS.get(name_of(value) or "")):
            for own, operand in zip(signs, value.operands, strict=True):
                yield from self._addends(operand, sign * own)
        else:
            yield sign, value

    def chains(self) -> Iterator[list[Value]]:
        """Runs of two or more that change in the same turns, each of which is added to the one before it."""
        following = {
            symbol: x
            for symbol, terms in self._terms.items()
            for sign, x in terms
            if sign > 0 and x in self._terms and self._inputs[x][0] is self._inputs[symbol][0]
        }
        inner = set(following.values())
        for chain in ([x] for x in following if x not in inner):
            while chain[-1] in following:
                chain.append(following[chain[-1]])
            yield chain

    def direct(self, chain: list[Value]) -> tuple[Value, list[Register]]:
        """What its first register holds, as one sum, and the delays that this needs."""
        when, lines = self._inputs[chain[0]][0], dict[Value, list[Value]]()

        def delayed(value: Value, age: int) -> Value:
            line = lines.setdefault(value, [value])
            line += [values.symbol(chain[0].detail, BINARY64) for _ in range(age + 1 - len(line))]
            return line[age]

        def term(value: Value, age: int) -> Value:
            if name_of(value) != "multiply":
                return delayed(value, age)
            return values.rebuilt(value, tuple(delayed(x, age) if x.symbols else x for x in value.operands))

        terms = [
            (sign, term(x, age))
            for age, symbol in enumerate(chain, 1)
            for sign, x in self._terms[symbol]
            if x is not _ZERO and x not in chain[age : age + 1]
        ]
        delays = (pair for line in lines.values() for pair in pairwise(line))
        return functools.reduce(_plus, terms, _ZERO), [
            Register(y, _ZERO, select(when, x, y)) for x, y in delays
        ]


def _plus(total: Value, term: tuple[int, Value]) -> Value:
    name = "add" if term[0] > 0 else "subtract"
    return values.operation("primitive", [total, term[1]], (name, None), BINARY64)
