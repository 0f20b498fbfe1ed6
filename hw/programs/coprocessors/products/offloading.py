"""The pass that finds products, and hands them to systolic arrays."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tailrace.hw.programs.coprocessors.products.assignments import Assignment
from tailrace.hw.programs.coprocessors.products.distribution import Part, distributed
from tailrace.hw.programs.coprocessors.products.fusion import Item, fused
from tailrace.hw.programs.coprocessors.products.product import Recurrence, offload
from tailrace.hw.programs.coprocessors.products.recognition import Match, recognized
from tailrace.hw.programs.coprocessors.products.sizing import ProductKind
from tailrace.hw.programs.coprocessors.products.temporaries import (
    expanded,
    extracted,
    materialized,
    over_itself,
)
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import copied, walk, with_blocks
from tailrace.hw.programs.ir.statements import (
    Block,
    If,
    Loop,
    Nest,
    Routine,
    Statement,
)
from tailrace.hw.programs.ir.values import TRUE, Line, symbol
from tailrace.hw.programs.loops.estimates import SMALL_VECTOR, Estimates
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.dependences import place
from tailrace.hw.programs.passes.effects import accesses, effects
from tailrace.hw.programs.passes.facts import Facts
from tailrace.hw.programs.passes.pipelines import Limits
from tailrace.hw.programs.passes.prune import prune
from tailrace.hw.programs.passes.scopes import Scope

_MOST_WHOLE_ROW = 128
"""The most columns for which a tile is made wide enough to store over the rows that it has loaded."""
_MOST_SHARED_WORK = 2
"""Sums in any order use the cells of ordered ones if they are at most so many times as much work."""


def offload_products(routine: Routine) -> Routine:
    """The routine with an `Offload` for each product of matrices, or the same one if it has none."""
    if not any(may_hold_product(statement) for statement in walk(routine.body)):
        return routine
    finder = _Finder(routine)
    scope = Scope(Facts().given(*routine.given), Aliases(routine), Limits())
    body = finder.block(routine.body, scope)
    if not finder.matches:
        return routine
    return prune(replace(routine, body=finder.offloaded(body)))


def may_hold_product(statement: Statement) -> bool:
    """Whether it has three nested loops that no coprocessor has taken."""
    own = (a for a in accesses(statement) if not any(isinstance(x, Offload) for x in a.path))
    return any(len(access.axes) >= 3 for access in own)


class _Finder:
    """Leaves a placeholder for each match, since the arrays that they share are known only at the end."""

    def __init__(self, routine: Routine) -> None:
        self.names = functools.cache(symbol)
        self.estimates = Estimates(routine.body, routine.example, routine.partition)
        self.matches: dict[Statement, Match] = {}

    def block(self, block: Block, scope: Scope) -> Block:
        places = list(zip(block, scope.along(block), strict=False))
        parts = [self.parts(*x) for x in places]
        if not any(parts):
            return tuple(self.inside(*x) for x in places)
        items = [item for x, found in zip(places, parts, strict=True) for item in found or [self.item(*x)]]
        return tuple(x for item in fused(items, self.match) for x in self.statements(item))

    def inside(self, statement: Statement, scope: Scope) -> Statement:
        """A coprocessor serves the sequencer, so only loops that the sequencer runs are searched."""
        if not isinstance(statement, Loop | If) or not any(map(may_hold_product, walk([statement]))):
            return statement
        scopes = scope.inside(statement)
        new = with_blocks(statement, lambda block: self.block(block, scopes.pop(0)))
        return replace(new, overlaps=False) if isinstance(new, Loop) and new is not statement else new

    def item(self, statement: Statement, scope: Scope) -> Item:
        """A statement with no product of its own, which one may take in."""
        if isinstance(statement, Nest) and not effects(statement).failures:
            match distributed(statement, scope):
                case (_, [Part(_, assignment)]) if assignment and not assignment.carried:
                    return Item(scope, (statement,), assignment)
        return Item(scope, (self.inside(statement, scope),))

    def parts(self, statement: Statement, scope: Scope) -> list[Item] | None:
        """The statement taken apart, if that shows a product."""
        if not may_hold_product(statement):
            return None
        arrays, nest = expanded(statement)
        if items := self.products(arrays, nest, scope):
            return items
        for arrays, sums, rest in extracted(statement):
            if items := self.products(arrays, sums, scope):
                return [*items, *(self.parts(rest, scope) or [Item(scope, (rest,))])]
        return None

    def products(self, arrays: Block, nest: Statement, scope: Scope) -> list[Item] | None:
        """Those new arrays and the nest's parts, if one of these is a product."""
        checks, parts = distributed(nest, scope) or ((), [])
        items = [item for part in parts for item in self.part(part, scope)]
        if not any(item.match for item in items) or (arrays and not all(own for _, own in parts)):
            return None
        return [*(Item(scope, (x,)) for x in (*checks, *arrays)), *items]

    def part(self, part: Part, scope: Scope) -> list[Item]:
        if part.assignment:
            for copies, own in (((), part.assignment), materialized(part.assignment)):
                if match := self.match(own, scope, False):
                    return [*(Item(scope, (x,)) for x in copies), Item(scope, (), own, match)]
        return [Item(scope, *part)]

    def match(self, assignment: Assignment, scope: Scope, saves_copy: bool) -> Match | None:
        """Products with a side as short as a small vector are left to the engine."""
        if not (found := recognized(assignment, scope, self.names)):
            return None
        _, rows, columns, terms = (self.estimates.number(count) for _, count in found.product.axes)
        if any(count is not None and count <= SMALL_VECTOR for count in (rows, columns, terms)):
            return None
        if not found.needs_whole_rows:
            return found
        is_plain = found.product.guard is TRUE and all(x.when is TRUE for x in found.product.stores)
        if not (saves_copy and is_plain and columns and columns <= _MOST_WHOLE_ROW):
            return None
        return found._replace(product=found.product._replace(least_columns=-(-columns // 16) * 16))

    def statements(self, item: Item) -> Block:
        own = item.assignment
        if item.match and own:
            placeholder = Statement(origin=own.origin)
            self.matches[placeholder] = item.match
            return (placeholder,)
        if own and not own.carried and isinstance(item.loops[0], Loop) and _is_parallel(own):
            guarded = (replace(x, when=own.guard & x.when) for x in own.accesses)
            return copied((Nest(own.axes, tuple(guarded), origin=own.origin),), {})
        return item.loops

    def offloaded(self, block: Block) -> Block:
        """With an `Offload` for each placeholder."""
        work, kinds = Counter[Recurrence](), defaultdict[Recurrence, ProductKind](ProductKind)
        for outer, product, _ in self.matches.values():
            work[product.recurrence] += math.prod(self.estimates.count(x) for _, x in outer + product.axes)

        def call(match: Match, origin: Line | None) -> Statement:
            product, ordered = match.product, match.product.recurrence._replace(is_ordered=True)
            if work[product.recurrence] <= _MOST_SHARED_WORK * work[ordered]:
                product = product._replace(recurrence=ordered)
            hand_over = functools.partial(offload, kind=kinds[product.recurrence], origin=origin)
            statement = over_itself(product, hand_over) if match.needs_whole_rows else hand_over(product)
            for index, count in reversed(match.outer):
                statement = Loop(index, count, (statement,), origin=origin)
            return statement

        def change(block: Block) -> Iterator[Statement]:
            for x in block:
                yield call(self.matches[x], x.origin) if x in self.matches else with_blocks(x, change)

        return tuple(change(block))


def _is_parallel(assignment: Assignment) -> bool:
    return all(
        place(x) == place(y) or x.array.memory is not y.array.memory
        for x in assignment.loads
        for y in assignment.stores
    )
