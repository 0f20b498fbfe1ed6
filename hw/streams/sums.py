"""Choose the hardware for a machine's sums of products. They are exact, so no choice changes a bit.

| a sum | becomes |
|---|---|
| at an interval of 1 | one circuit, which mapping spreads over the DSPs' own adders |
| long, at a longer interval | a row of a bank |
| short | adders, and products for the scheduler to share multipliers among |
| in a tight recurrence | one multiply-add for the newest state, with all else worked out beforehand |
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Word
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, Value, as_value, postorder
from tailrace.hw.streams import fixed
from tailrace.hw.streams.banks import Row, bank_of, tree
from tailrace.hw.streams.catalog import multiply_add
from tailrace.hw.streams.machine import Machine, blame, is_whole_term, remade, whole_term
from tailrace.hw.streams.recurrences import recurrent
from tailrace.hw.streams.taps import Tap, taps_of

SHORTEST_ROW = 4
_FOLDS = [((1, 1), 0), ((1, -1), 0), ((-1, 1), 0)]
Terms = dict[Value, int]


def flattened(machine: Machine) -> Machine:
    """A sum takes in the sums that only it reads. A long one also takes apart the pairs of taps that a user
    has folded, since DSPs and banks fold them for less."""
    new: dict[Value, Value] = {}
    for value in machine.values:
        new[value] = remade(value, tuple(new[x] for x in value.operands))
        terms = values.terms_of(value)[0] if value.op == "linear" else {}
        for term, c in terms.items():
            if is_whole_term(term) and is_whole_term(new[term]) and machine.uses[term] == 1:
                inner = new[term].operands[0]
                is_pair = inner.detail in _FOLDS and not all(x.operands for x in inner.operands)
                is_private = machine.uses[term.operands[0]] == 1
                if is_private and (abs(c).bit_count() == 1 or (is_pair and len(terms) >= SHORTEST_ROW)):
                    new[value] += (inner - new[term]) * c
    return machine.mapped(lambda value: new.get(value, value))


def lower_sums(machine: Machine, interval: int, timing: Timing, *, is_tight: bool) -> Machine:
    """With no sum of more than two terms left, and no product but as a value of its own."""
    return _Lowering(machine, interval, timing, recurrent(machine) if is_tight else {}).run()


class _Lowering:
    def __init__(
        self, machine: Machine, interval: int, timing: Timing, tight: dict[Value, frozenset[Value]]
    ) -> None:
        self._machine, self._interval, self._timing, self._tight = machine, interval, timing, tight
        terms = (x for value in machine.values if value.op == "linear" for x in value.operands)
        self._inner = {x for x in terms if x.op == "multiply" and machine.uses[x] == 1}
        self._new: dict[Value, Value] = {}
        self._taps = taps_of(machine)
        self._cone = functools.cache(self._feeding)

    def run(self) -> Machine:
        """Level by level, since the sums of a bank cannot depend on each other."""
        depths: dict[Value, int] = {}
        levels: dict[int, list[Value]] = defaultdict(list)
        for value in self._machine.values:
            is_long = self._is_long(value)
            depths[value] = max((depths[x] for x in value.operands), default=0) + is_long
            levels[2 * depths[value] - is_long].append(value)
        for level in sorted(levels):
            if level % 2:
                self._banks(levels[level])
                continue
            for value in (x for x in levels[level] if x not in self._inner):
                self._new[value] = self._converted(value)
                blame(self._new[value], value)
        return self._machine.mapped(lambda value: self._new.get(value, value))

    def _is_long(self, value: Value) -> bool:
        count = len(value.operands)
        is_sum = value.op == "linear" and value not in self._tight and self._interval > 1
        return is_sum and count >= SHORTEST_ROW and 2 * count > min(self._interval, 4 * SHORTEST_ROW)

    def _factors(self, term: Value) -> list[Value]:
        return [self._new[x] for x in (term.operands if term in self._inner else [term])]

    def _converted(self, value: Value) -> Value:
        if value.op != "linear":
            return whole_term(remade(value, tuple(self._new[x] for x in value.operands)))
        terms, offset = values.terms_of(value)
        state = self._tight.get(value, frozenset())
        late = {x: c for x, c in terms.items() if not state.isdisjoint(x.symbols)}
        total = self._sum({x: c for x, c in terms.items() if x not in late}, offset)
        newest = {x: c for x, c in late.items() if any(value in self._cone(y) for y in x.symbols & state)}
        for own in ({x: c for x, c in late.items() if x not in newest}, newest):
            total = self._closed(own, total, state)
        return values.within(total, value.range)

    def _feeding(self, symbol: Value) -> set[Value]:
        """What that state's next value is made of."""
        return set(postorder(self._machine.updates.get(symbol, ())))

    def _closed(self, terms: Terms, total: Value, state: frozenset[Value]) -> Value:
        """The total plus these terms of a recurrence, by the shortest way from them."""
        plain = [x for x, c in terms.items() if x not in self._inner and abs(c).bit_count() == 1]
        if len(plain) < len(terms):
            return self._circuit(terms, total, state)
        if len(plain) >= SHORTEST_ROW:
            return _added([total, *(whole_term(self._new[x]) * c for x, c in terms.items())])
        for term in sorted(plain, key=lambda x: (bool(x.operands), x.rank)):
            total = _added([total, whole_term(self._new[term]) * terms[term]])
        return total

    def _sum(self, terms: Terms, offset: int) -> Value:
        products = {x: c for x, c in terms.items() if x in self._inner or abs(c).bit_count() > 1}
        addends = [whole_term(self._new[x]) * c for x, c in terms.items() if x not in products]
        if not products:
            return _added([*addends, as_value(offset)])
        if self._interval == 1:
            return self._circuit(products, _added([*addends, as_value(offset)]))
        if offset and (term := next((x for x, c in products.items() if c == 1), None)) is not None:
            addends.append(multiply_add(self._factors(term), offset))
            products, offset = {x: c for x, c in products.items() if x is not term}, 0
        for coefficient, group in _by_magnitude(products).items():
            parts = [
                functools.reduce(Value.__mul__, self._factors(x)) * (products[x] // coefficient)
                for x in group
            ]
            addends.append(_scaled(_added(parts), coefficient))
        return _added([*addends, as_value(offset)])

    def _circuit(self, terms: Terms, addend: Value, state: frozenset[Value] = frozenset()) -> Value:
        """A DSP only adds its product, so a factor that does not wait for the `state` takes a minus sign."""
        operands, products, factors = [addend], [], {x: self._factors(x) for x in terms}
        for term in [x for x, c in terms.items() if c < 0 and x in self._inner and state]:
            a, b = sorted(factors[term], key=lambda x: state.isdisjoint(x.symbols))
            if state.isdisjoint(b.symbols):
                terms, factors[term] = terms | {term: -terms[term]}, [a, -b]
        for coefficient, group in _by_magnitude(terms).items():
            parts = []
            for term in group:
                first = len(operands)
                operands += factors[term]
                parts.append((terms[term] // coefficient, range(first, len(operands))))
            products.append((coefficient, tuple(parts)))
        return fixed.applied(_sum_of_products, (tuple(products),), operands)[0]

    def _banks(self, sums: list[Value]) -> None:
        banks: list[tuple[set[Value], dict[Value, tuple[Row, int, Value]]]] = []
        for value in sums:
            row, shift, rest = self._row(value)
            is_constant = all(x.constant is not None for x in row.factors.values())
            for operands, rows in banks if is_constant else ():
                if 3 * len(operands.intersection(row.factors)) >= 2 * len(operands.union(row.factors)):
                    operands.update(row.factors)
                    rows[value] = row, shift, rest
                    break
            else:
                banks.append((set(row.factors) if is_constant else set(), {value: (row, shift, rest)}))
        taps = {
            x: Tap(self._new.get(source, source), self._new.get(when, when), age)
            for x, (source, when, age) in self._taps.items()
            if when in self._new or not when.operands
        }
        for _, rows in banks:
            totals = bank_of([row for row, _, _ in rows.values()], self._interval, self._timing, taps)
            for total, (value, (_, shift, rest)) in zip(totals, rows.items(), strict=True):
                blame(total, value)
                self._new[value] = values.within(_added([total << shift, rest]), value.range)

    def _row(self, value: Value) -> tuple[Row, int, Value]:
        """The terms that are alike, how far their sum is shifted, and the sum of the others."""
        terms, offset = values.terms_of(value)
        pairs = Counter(c for x, c in terms.items() if x in self._inner and abs(c).bit_count() == 1 and c > 0)
        scaled = {x: c for x, c in terms.items() if x not in self._inner}
        if pairs and 2 * max(pairs.values()) >= len(terms):
            scale, factors, kept = max(pairs, key=pairs.__getitem__), {}, set()
            for term in (x for x, c in terms.items() if x in self._inner and c == scale):
                a, b = self._factors(term)
                if a not in factors or b not in factors:
                    factors.update({b: a} if a in factors else {a: b})
                    kept.add(term)
        else:
            typical = sorted(x.range.width for x in scaled or terms)[len(scaled or terms) // 2]
            largest = max((abs(c) for c in scaled.values() if abs(c).bit_count() > 1), default=math.inf)
            kept = {x for x, c in scaled.items() if x.range.width <= typical + 4 and abs(c) <= 4 * largest}
            kept = set({self._new[x]: x for x in terms if x in kept}.values())
            common = math.gcd(*(terms[x] for x in kept)) or 1
            scale = common & -common
            factors = {self._new[x]: as_value(terms[x] // scale) for x in terms if x in kept}
        bias = 0 if offset % scale else offset // scale
        rest = self._sum({x: c for x, c in terms.items() if x not in kept}, offset - bias * scale)
        return Row(factors, bias), scale.bit_length() - 1, rest


def _by_magnitude(terms: Terms) -> dict[int, list[Value]]:
    """By the coefficient of the first of each group."""
    groups: dict[int, list[Value]] = defaultdict(list)
    for term, coefficient in terms.items():
        groups[-coefficient if -coefficient in groups else coefficient].append(term)
    return groups


def _added(terms: Iterable[Value]) -> Value:
    """By a balanced tree of adders of two terms."""
    level = sorted((x for x in terms if x is not FALSE), key=lambda x: x.range.width) or [FALSE]
    while len(level) > 1:
        pairs = [whole_term(a + b) for a, b in zip(level[::2], level[1::2], strict=False)]
        level = pairs + level[2 * len(pairs) :]
    return whole_term(level[0])


def _scaled(x: Value, coefficient: int) -> Value:
    """By an adder or two, or else by a multiplier."""
    plus, minus = (3 * coefficient & ~coefficient) >> 1, (~(3 * coefficient) & coefficient) >> 1
    if (plus | minus).bit_count() <= 2:
        digits = [own & 1 << bit for own in (plus, minus) for bit in range(own.bit_length())]
        signs = [1] * plus.bit_length() + [-1] * minus.bit_length()
        # The same term twice would be one term again.
        copies = [x, values.operation("within", [x], None, x.type)]
        return _added(copies.pop() * sign * digit for sign, digit in zip(signs, digits, strict=True) if digit)
    shift = (coefficient & -coefficient).bit_length() - 1
    odd = as_value(coefficient >> shift)
    return values.operation("multiply", [odd, x], None, (x * odd).type) << shift


def _sum_of_products(
    products: Sequence[tuple[int, Sequence[tuple[int, range]]]], addend: Word, *words: Word
) -> list[Word]:
    """Each product is a coefficient, and the signs and factors of the terms that it multiplies."""
    operands, terms, addends = (addend, *words), list[Word](), [addend]
    for coefficient, parts in products:
        each = [
            (sign, functools.reduce(Word.__mul__, (operands[at] for at in places))) for sign, places in parts
        ]
        plus, minus = ([x for own, x in each if own == sign] for sign in (1, -1))
        total = tree(plus) - tree(minus) if minus else tree(plus)
        shift = (coefficient & -coefficient).bit_length() - 1
        is_plain = abs(coefficient >> shift) == 1 and all(len(places) == 1 for _, places in parts)
        (addends if is_plain else terms).append(
            (-total if coefficient >> shift == -1 else total * (coefficient >> shift)) << shift
        )
    return [tree(terms) + tree(addends)]
