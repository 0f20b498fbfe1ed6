"""What a program needs of its integer arguments and lengths: fixed values, equalities and ranges.

The interpreter learns these as it goes, and which lists grow at run time. The function is then translated
again, with all that built in.
"""

import ast
from typing import NamedTuple

from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import ItemType
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import Integer, Line, Value, as_value


class Habits(NamedTuple):
    """How a deque is used: the type and shape of its items, the end that is pushed at, and its length."""

    kind: ItemType | None = None
    shape: tuple[int, ...] = ()
    grows_left: bool | None = None
    longest: int = 0


class Specialisation:
    """The integer inputs, and what stands in for those that are not free."""

    def __init__(self) -> None:
        self.example: dict[Value, int] = {}
        self.lengths: set[Value] = set()
        self.replaced: dict[Value, Value] = {}
        self.narrowed: dict[Value, Value] = {}
        """For a symbol with a narrower range, the one that it replaces."""
        self.growing: dict[ast.AST, ItemType] = {}
        """The expressions whose lists lie in memory."""
        self.habits: dict[ast.AST | None, Habits] = {}
        """Of the deques that each expression makes."""
        self.lessons = 0
        """How often something has been learned."""
        self.reasons: dict[Value, Line | None] = {}

    def input(self, name: str, type: Integer, example: int, *, is_length: bool = False) -> Value:
        """A new free input."""
        symbol = values.symbol(name, type)
        self.example[symbol] = example
        if is_length:
            self.lengths.add(symbol)
        return symbol

    def current(self, value: Value) -> Value:
        """The value in terms of free inputs."""
        while not value.symbols.isdisjoint(self.replaced):
            value = values.substitute(value, dict(self.replaced))
        return value

    def spelled(self, value: Value, *, follow: bool = True) -> int | str:
        """A sum of inputs for people, by default in terms of free ones."""
        terms, offset = values.terms_of(self.current(value) if follow else value)
        parts = [term.detail if c == 1 else f"{c} * {term.detail}" for term, c in terms.items()]
        return " + ".join(parts + [str(offset)] * bool(offset)).replace("+ -", "- ") if terms else offset

    def decides(self, value: Value) -> bool:
        """Whether the integer inputs alone decide the value."""
        return all(symbol in self.example for symbol in value.symbols)

    def in_example(self, value: Value) -> int | None:
        """The value in the example call, if the integer inputs decide it."""
        if not self.decides(value):
            return None
        return values.evaluate(value, {symbol: self.example[symbol] for symbol in value.symbols})

    def fix(self, value: Value, line: Line | None) -> int:
        """Fix all that the value depends on, as it was in the example."""
        for symbol in self.current(value).symbols:
            self._replace(symbol, as_value(self.example[symbol]), line)
        number = self.current(value).constant
        assert number is not None
        return number

    def unify(self, a: Value, b: Value, line: Line | None) -> bool:
        """Make two values equal, by putting one input in terms of others. Says whether that could be done."""
        gap = self.current(a - b)
        terms, _ = values.terms_of(gap)
        if self.in_example(gap) != 0 or any(term.op != "symbol" for term in terms):
            return False
        for symbol in sorted(terms, key=lambda x: (x not in self.lengths, x.rank), reverse=True):
            if terms[symbol] not in (1, -1):
                continue
            rest = symbol - gap * terms[symbol]
            if symbol not in self.lengths or (not rest.range.signed and rest.symbols <= self.lengths):
                self._replace(symbol, rest, line)
                return True
        return not terms

    def narrow(self, value: Value, type: Integer, line: Line | None) -> None:
        """Keep a value in a range, if it is one input and an offset."""
        terms, offset = values.terms_of(self.current(value))
        if list(terms.values()) != [1] or not self.decides(value):
            return
        (old,) = terms
        least = max(old.range.least, type.least - offset)
        greatest = min(old.range.greatest, type.greatest - offset)
        is_narrower = (new := Integer(least, greatest)) != old.type and least < greatest
        if (
            is_narrower
            and old.op == "symbol"
            and least <= self.example[old] <= greatest
            and old not in self.lengths
        ):
            self._replace(old, self.input(old.detail, new, self.example[old]), line)
            self.narrowed[self.replaced[old]] = old

    def grow(self, site: ast.AST, kind: ItemType) -> None:
        """The lists that the expression makes lie in memory, with items of that type."""
        self.lessons += self.growing.get(site) != kind
        self.growing[site] = kind

    def learn(self, site: ast.AST | None, habits: Habits) -> None:
        """Ends this pass, so that the expression's deques are made for these habits."""
        self.habits[site] = habits
        self.lessons += 1
        raise CompileError("the function is to be translated again")

    def _replace(self, symbol: Value, value: Value, line: Line | None) -> None:
        self.replaced[symbol], self.reasons[symbol] = value, line
        self.lessons += 1
