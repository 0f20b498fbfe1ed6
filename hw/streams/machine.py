"""A stream as a state machine: what one turn makes of the registers, the memories and an input.

Besides the operations of `ir.values`, its values have these until the passes have removed them:

| op | operands | detail |
|---|---|---|
| pick | an index, and the entries that it chooses among | |
| assign | a number, and `ANCHOR` | the name of the variable whose format it takes |
| load | a `Ram`'s token, and an address. It gives what was there when the turn began | |
"""

import functools
import graphlib
import math
import operator
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import special
from scipy.sparse import coo_array, csgraph

from tailrace.hw.programs.front.numbers.convert import BINARY64, number_of
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.statements import Check
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Integer, Type, Value, as_value, postorder

T = TypeVar("T")

ANCHOR = values.symbol("anchor", BOOL)
"""Keeps an operation on constants from being folded."""


class Need(IntEnum):
    """What a turn waits for."""

    NOTHING = 0
    INPUT = 1  # which it takes
    OFFER = 2  # an input that it leaves, so that the generator starts only once its parameters are set


class Register(NamedTuple):
    """The name of `current` is the user's. Once formats are given out, `initial` is a constant."""

    current: Value
    initial: Value
    next: Value


class Write(NamedTuple):
    """To an element of an array."""

    address: Value
    value: Value
    when: Value


class Ram(NamedTuple):
    """An array that a turn loads from, then fills with zeros if `clears` holds, and then writes to in order.

    No load needs a write of the `distance - 1` turns before its own.
    """

    token: Value
    element: Type
    initial: tuple[Value, ...]
    writes: tuple[Write, ...]
    distance: int = 1
    clears: Value = FALSE  # until `arrays` has placed it


class Output(NamedTuple):
    """A word that the turn may give: a value for each element of each field."""

    when: Value
    is_last: Value
    values: tuple[Value, ...]


class Saturation(NamedTuple):
    """A variable has saturated, if `when` holds. Before it has a format, it has been assigned `value`."""

    name: str
    when: Value
    value: Value = FALSE


@dataclass(frozen=True, kw_only=True)
class Machine:
    """`inputs` and `parameters` have a symbol for each element of each field; `last` is the input's tlast.

    `need` is the next turn's. Outputs leave in their order, and once a check has failed none does.
    """

    inputs: tuple[Value, ...]
    parameters: tuple[Value, ...]
    last: Value
    outputs: tuple[Output, ...]
    registers: tuple[Register, ...] = ()
    rams: tuple[Ram, ...] = ()
    saturations: tuple[Saturation, ...] = ()
    checks: tuple[Check, ...] = ()
    need: Value = field(default=as_value(Need.INPUT))
    first_need: Need = Need.INPUT

    @property
    def effects(self) -> list[Value]:
        """The values that can be seen from outside."""
        seen = [x for output in self.outputs for x in (output.when, output.is_last, *output.values)]
        seen += [x for saturation in self.saturations for x in saturation[1:]]
        return [*seen, *(check.condition for check in self.checks), self.need]

    @functools.cached_property
    def updates(self) -> dict[Value, list[Value]]:
        """For each register and each RAM's token, the values that decide what it holds next."""
        rams = {ram.token: [ram.clears, *(x for write in ram.writes for x in write)] for ram in self.rams}
        return {register.current: [register.next] for register in self.registers} | rams

    @functools.cached_property
    def uses(self) -> Counter[Value]:
        """How often each value is an operand, an effect or an update."""
        roots = [*self.effects, *(x for own in self.updates.values() for x in own)]
        return Counter([*roots, *(x for value in self.values for x in value.operands)])

    @functools.cached_property
    def values(self) -> list[Value]:
        """All that a turn computes, operands first."""
        return postorder([*self.effects, *(x for own in self.updates.values() for x in own)])

    def mapped(self, change: Callable[[Value], Value]) -> Self:
        """With each value changed, the symbols of its state too, and without what then has no effect."""

        def each(item: Any) -> Any:
            if isinstance(item, tuple):
                return getattr(item, "_make", tuple)(map(each, item))
            return change(item) if isinstance(item, Value) else item

        names = ("outputs", "registers", "rams", "saturations", "need")
        checks = tuple(replace(check, condition=change(check.condition)) for check in self.checks)
        return replace(self, checks=checks, **{name: each(getattr(self, name)) for name in names}).pruned()

    def rewritten(self, rule: Callable[[Value, Value], Value]) -> Self:
        """With what the rule makes of each value, which it gets as it was, and on its new operands."""
        new: dict[Value, Value] = {}
        for value in self.values:
            new[value] = rule(value, remade(value, tuple(new[x] for x in value.operands)))
        return self.mapped(lambda value: new.get(value, value))

    def substituted(self, replacements: Mapping[Value, Value]) -> Self:
        """With some values replaced, and simplified again."""
        return self.mapped(functools.partial(substitute, replacements=dict(replacements)))

    def pruned(self) -> Self:
        """Without what has no effect. A register that has been replaced by no symbol goes too."""
        machine = replace(
            self,
            outputs=tuple(x for x in self.outputs if x.when is not FALSE),
            saturations=tuple(dict.fromkeys(x for x in self.saturations if x.when is not FALSE)),
            checks=tuple(x for x in self.checks if x.condition is not TRUE),
            rams=tuple(
                x._replace(writes=tuple(w for w in x.writes if w.when is not FALSE)) for x in self.rams
            ),
        )
        live, pending = set[Value](), machine.effects
        while pending:
            for symbol in pending.pop().symbols - live:
                live.add(symbol)
                pending += machine.updates.get(symbol, ())
        registers = tuple(x for x in machine.registers if x.current in live)
        return replace(machine, registers=registers, rams=tuple(x for x in machine.rams if x.token in live))

    def groups(self) -> list[list[Value]]:
        """Its state's symbols. Those that affect each other are together, after those that affect them."""
        symbols = list(self.updates)
        numbers = {symbol: at for at, symbol in enumerate(symbols)}
        sources = [
            sorted({numbers[x] for value in own for x in value.symbols if x in numbers})
            for own in self.updates.values()
        ]
        edges = np.array([(at, x) for at, own in enumerate(sources) for x in own], int).reshape(-1, 2)
        graph = coo_array((np.ones(len(edges)), edges.T), shape=(len(symbols),) * 2)
        labels = csgraph.connected_components(graph, connection="strong")[1] if symbols else []
        order = graphlib.TopologicalSorter[int]()
        members: dict[int, list[Value]] = {}
        for symbol, label, own in zip(symbols, labels, sources, strict=True):
            order.add(label, *(labels[x] for x in own if labels[x] != label))
            members.setdefault(label, []).append(symbol)
        return [members[label] for label in order.static_order()]

    def solve(
        self,
        first: Mapping[Value, T],
        rule: Callable[[Value, Mapping[Value, T]], T],
        widened: Callable[[Value, Mapping[Value, T]], T],
    ) -> dict[Value, T]:
        """A fact about each value, by a rule from those of its operands.

        The state starts with the `first` facts, and each symbol's is `widened` until its updates fit it.
        """
        found: dict[Value, T] = {}

        def complete(roots: Iterable[Value], facts: MutableMapping[Value, T]) -> None:
            for value in postorder(roots, facts):
                facts[value] = rule(value, facts)

        for group in self.groups():
            guess, is_settled = {x: first[x] for x in group}, False
            while not is_settled:
                facts, is_settled = ChainMap(dict(guess), found), True
                complete((x for symbol in group for x in self.updates[symbol]), facts)
                for symbol in group:
                    guess[symbol] = widened(symbol, facts)
                    is_settled &= guess[symbol] == facts[symbol]
            found |= facts.maps[0]
        complete(self.effects, found)
        return found


def all_of(conditions: Iterable[Value]) -> Value:
    """Whether they all hold."""
    return functools.reduce(operator.and_, conditions, TRUE)


def any_of(conditions: Iterable[Value]) -> Value:
    """Whether one of them holds."""
    return functools.reduce(operator.or_, conditions, FALSE)


def assigned(value: Value, name: str) -> Value:
    """The number as that variable holds it."""
    is_done = value.op == "assign" and value.detail == name
    return value if is_done else values.operation("assign", [value, ANCHOR], name, value.type)


def whole_term(value: Value) -> Value:
    """The integer, as one term of any sum that it goes into, so that its own adders are built once."""
    is_sum = value.op == "linear" and (len(value.operands) > 1 or value.detail[1])
    return values.operation("within", [value], None, value.type) if is_sum else value


def is_whole_term(value: Value) -> bool:
    """Whether `whole_term` has made it of a sum."""
    return value.op == "within" and value.type == value.operands[0].type


def blame(new: Value, old: Value) -> None:
    """Gives the old value's line to what has been made for it."""
    pending = [new]
    while pending and old.origin:
        if (value := pending.pop()).operands and not value.origin:
            value.origin = old.origin
            pending += value.operands


def enabled(register: Register) -> tuple[Value, Value]:
    """The condition on which the register is written, and with what."""

    def split(value: Value) -> tuple[Value, Value]:
        if value.op != "select" or register.current not in value.symbols:
            return as_value(value is not register.current), value
        condition, (when_a, a), (when_b, b) = value.operands[0], *map(split, value.operands[1:])
        new = b if when_a is FALSE else a if when_b is FALSE else values.select(condition, a, b)
        return values.select(condition, when_a, when_b), new

    return split(register.next)


def reachable(index: Value, count: int) -> tuple[Value, range]:
    """The places below the count that an index can be, and which of those it is."""
    terms, offset = values.terms_of(index)
    step = math.gcd(*terms.values()) or 1
    least = max(index.range.least, offset % step)
    places = range(least, min(index.range.greatest + 1, count), step)
    return (index - least) // step, places


def pick(index: Value, entries: Sequence[Value]) -> Value:
    """`entries[index]`, or any of them for an index beyond."""
    number, places = reachable(index, len(entries))
    kept = [entries[at] for at in places] or entries[:1]
    if len(distinct := dict.fromkeys(kept)) == 1:
        return kept[0]
    number = values.within(number, Integer(0, len(kept) - 1))
    if len(kept) == 2:
        return values.select(number, kept[1], kept[0])
    return values.operation(
        "pick", [number, *kept], None, functools.reduce(values.union, (x.type for x in distinct))
    )


def substitute(value: Value, replacements: dict[Value, Value]) -> Value:
    """As `values.substitute`, for a machine's values."""
    for part in postorder([value], replacements):
        replacements[part] = remade(part, tuple(replacements[operand] for operand in part.operands))
    return replacements[value]


def remade(value: Value, operands: tuple[Value, ...]) -> Value:
    """The same operation on other operands. On constants it is Python's or NumPy's, which is much faster."""
    if operands == value.operands:
        return value
    if value.op == "pick":
        return pick(operands[0], operands[1:])
    if is_whole_term(value):
        return whole_term(operands[0])
    if value.op == "bits" and (integer := _unchanged(operands[0], value.type)) is not None:
        return integer
    if all(x.op == "constant" for x in operands):
        if value.op in _ON_INTEGERS and isinstance(value.type, Integer):
            return as_value(int(exactly(value, [x.detail for x in operands])))
        if value.op == "primitive" and (known := _in_binary64(value, operands)) is not None:
            return known
    return values.rebuilt(value, operands)


def _unchanged(pattern: Value, type: Type) -> Value | None:
    """The integer whose bits these are, if reading them as that type gives it back, with its range."""
    if pattern.op != "bits" or isinstance(pattern.type, Integer) or pattern.type.width < type.width:
        return None
    (x,) = pattern.operands
    return x if isinstance(type, Integer) and isinstance(x.type, Integer) and type.holds(x.type) else None


def exactly(value: Value, operands: Sequence[Any]) -> Any:
    """An operation on integers, or on arrays of them as objects. It is None if it is no such operation."""
    rule = _ON_INTEGERS.get(value.op)
    return rule and rule(value, *operands)


def _in_binary64(value: Value, operands: tuple[Value, ...]) -> Value | None:
    name, types = value.detail[0], {x.type for x in operands}
    is_conversion = name == "cast" and isinstance(operands[0].type, Integer) and value.type == BINARY64
    function: Any = float if is_conversion else _ON_FLOATS.get(name) if types == {BINARY64} else None
    if function is None:
        return None
    with np.errstate(all="ignore"):
        result = function(*map(number_of, operands))
    return as_value(bool(result)) if value.type == BOOL else operations.number(float(result), BINARY64)


def _wrapped(value: Value, x: Any) -> Any:
    return value.range.wrapped(x)


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    """For numbers, and for arrays of them."""

    def rule(value: Value, *operands: Any) -> Any:
        is_array = any(isinstance(x, np.ndarray) for x in operands)
        return (np.frompyfunc(function, len(operands), 1) if is_array else function)(*operands)

    return rule


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "linear": lambda value, *xs: sum(map(operator.mul, value.detail[0], xs)) + value.detail[1],
    "multiply": _each(operator.mul),
    "floor_divide": _each(lambda a, b: a // b if b else 0),
    "remainder": _each(lambda a, b: a % b if b else 0),
    "minimum": _each(min),
    "maximum": _each(max),
    "and": _each(operator.and_),
    "or": _each(operator.or_),
    "xor": _each(operator.xor),
    "shift_left": _each(lambda a, b: a << min(max(b, 0), 256)),
    "shift_right": _each(lambda a, b: a >> max(b, 0)),
    "less": _each(lambda a, b: int(a < b)),
    "equal": _each(lambda a, b: int(a == b)),
    "select": _each(lambda condition, a, b: a if condition else b),
    "within": _wrapped,
    "wrap": _wrapped,
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    name: getattr(np, name)
    for name in (
        *("add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "less", "less_equal"),
        *("equal", "exp", "log", "log2", "log10", "sin", "cos", "tanh", "arctan2", "hypot", "power"),
    )
} | {"is_nan": np.isnan, "is_inf": np.isinf, "erf": special.erf}
