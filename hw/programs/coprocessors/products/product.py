"""The normal form of the work that the systolic array does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import copied, free_symbols, substituted
from tailrace.hw.programs.ir.statements import Array, Axis, Block, Carried, If, Load, Loop, Statement, Store
from tailrace.hw.programs.ir.values import FALSE, TRUE, Line, Value, select, symbol, within
from tailrace.hw.programs.passes.facts import Facts
from tailrace.hw.programs.passes.simplify import junk

BATCH, ROW, COLUMN, TERM = range(4)
"""The axes of a product. Each of its loads and stores has these four indices, and a stride for each."""


class Operand(NamedTuple):
    """Values that are computed element by element from loads. They count only where `present` holds."""

    loads: tuple[Load, ...]
    values: tuple[Value, ...]
    present: Value = TRUE


class Recurrence(NamedTuple):
    """The `steps` give the next `totals` from these and from the values of the `left` and `right` operands.

    Unless it `is_ordered`, the terms may be grouped and fused in any way.
    """

    totals: tuple[Value, ...]
    left: tuple[Value, ...]
    right: tuple[Value, ...]
    steps: tuple[Value, ...]
    is_ordered: bool


class Product(NamedTuple):
    """For each batch, row and column where `guard` holds: start, take a step for each term, and store.

    The left operand does not depend on the column, nor the right one on the row. The `stores` see the
    `loads`, and the recurrence's totals after the last term. All conditions but a store's depend on indices
    alone. Along the columns, the stores have a stride of 1, and the `loads` and the start's of 1 or 0.

    Whatever a point stores is loaded only by points whose batch is the same, and whose row and column are no
    later. So tiles may take turns in row-major order, and load ahead. The order of columns is waived if there
    are at most `least_columns`, for a tile has at least so many. The model, which has no tiles, then
    keeps each store's row in one of the `spare` arrays until the row is complete.
    """

    axes: tuple[Axis, ...]
    guard: Value
    start: Operand
    left: Operand
    right: Operand
    recurrence: Recurrence
    loads: tuple[Load, ...]
    stores: tuple[Store, ...]
    least_columns: int = 1
    spare: tuple[Array, ...] = ()

    @property
    def indices(self) -> tuple[Value, ...]:
        """Of the batch, row, column and term."""
        return tuple(axis.index for axis in self.axes)


class Piece(NamedTuple):
    """The elements of an operand where `covers` holds, which are loaded as vectors along one axis."""

    along: int
    covers: Value
    operand: Operand


def is_vector(access: Load | Store, along: int) -> bool:
    """Whether neighbours along that axis are neighbours in memory."""
    return access.array.strides[along] is TRUE


def can_stream(load: Load, along: int) -> bool:
    """Whether one request serves a run of elements along that axis."""
    return load.array.strides[along] in (TRUE, FALSE)


def pieces(operand: Operand, across: int) -> list[Piece] | None:
    """How to load an operand that has the terms and that other axis, or None if it cannot be streamed.

    A matrix that is mirrored from one triangle has two pieces, since its halves lie in different directions.
    """
    for along in sorted((TERM, across), key=lambda at: -sum(is_vector(x, at) for x in operand.loads)):
        if all(can_stream(load, along) for load in operand.loads):
            return [Piece(along, TRUE, operand)]
    turned = FALSE
    for load in operand.loads:
        turned |= FALSE if can_stream(load, TERM) else load.when
    found = []
    for along, covers in ((TERM, ~turned), (across, turned)):
        unread = {x.result: junk(x.result) for x in operand.loads if not can_stream(x, along)}
        if not all(Facts().exclude(covers, x.when) for x in operand.loads if x.result in unread):
            return None
        loads = tuple(load for load in operand.loads if load.result not in unread)
        found.append(
            Piece(along, covers, Operand(loads, substituted(operand.values, unread), operand.present))
        )
    return found


class Term(NamedTuple):
    """The values of both operands at one index, and whether they count."""

    left: tuple[Value, ...]
    right: tuple[Value, ...]
    present: Value


Step = Callable[[Recurrence, Sequence[Term]], Sequence[Value]]
"""Gives the totals after some terms."""


def in_order(recurrence: Recurrence, terms: Sequence[Term]) -> Sequence[Value]:
    """The `Step` that takes one term after another."""
    totals = recurrence.totals
    for term in terms:
        names = (*recurrence.totals, *recurrence.left, *recurrence.right)
        known = dict(zip(names, (*totals, *term.left, *term.right), strict=True))
        steps = substituted(recurrence.steps, known)
        totals = tuple(select(term.present, new, old) for new, old in zip(steps, totals, strict=True))
    return totals


def statements(product: Product, step: Step = in_order, terms: int = 1) -> Block:
    """Loops that do the work, with so many terms in each step."""
    (term, count), recurrence = product.axes[TERM], product.recurrence
    turn = symbol("step", term.type)
    loads: list[Statement] = []
    group = []
    for at in range(terms):
        index = terms * turn + at
        known = {term: within(index, term.range)}
        present = (index < count) & substituted(product.left.present & product.right.present, dict(known))
        own = copied(product.left.loads + product.right.loads, known)
        loads += [replace(load, when=present & load.when) for load in own if isinstance(load, Load)]
        group.append(Term(*substituted((product.left.values, product.right.values), known), present))
    finals = {total: symbol("total", total.type) for total in recurrence.totals}
    ends = zip(recurrence.totals, product.start.values, step(recurrence, group), finals.values(), strict=True)
    sums = Loop(
        turn, (count + terms - 1) // terms, tuple(loads), tuple(map(Carried._make, ((*x, 1) for x in ends)))
    )
    stores, copies = detour(product, product.spare) if product.spare else (product.stores, ())
    point: Block = (*product.start.loads, sums, *product.loads, *substituted(stores, finals))
    point = point if product.guard is TRUE else (If(product.guard, point),)
    loops = [copied((Loop(*product.axes[COLUMN], x),), {term: FALSE}) for x in (point, copies) if x]
    return copied((Loop(*product.axes[BATCH], (Loop(*product.axes[ROW], sum(loops, ())),)),), {})


def detour(product: Product, arrays: Sequence[Array]) -> tuple[tuple[Store, ...], tuple[Load | Store, ...]]:
    """Its stores into those arrays instead, and the loads and stores that then finish its work."""
    loads = [Load(symbol("result", x.element), x, product.indices) for x in arrays]
    pairs = list(zip(product.stores, loads, strict=True))
    copies = (replace(store, value=load.result) for store, load in pairs)
    return tuple(replace(store, array=load.array) for store, load in pairs), (*loads, *copies)


@dataclass(frozen=True, eq=False)
class _Template:
    """Hides a product's own symbols from the passes that rewrite an `Offload`."""

    product: Product
    symbols: tuple[Value, ...]


def offload(product: Product, kind: object, origin: Line | None) -> Offload:
    """The statement that hands the product to the array of that kind."""
    body = statements(product)
    symbols = tuple(sorted(free_symbols(body), key=lambda x: x.rank))
    return Offload(kind, (_Template(product, symbols), symbols), body, origin=origin)


def product_of(call: Offload) -> Product:
    """What an `offload` does, in terms of the values that it now has."""
    template, values = call.work
    product: Product = substituted(template.product, dict(zip(template.symbols, values, strict=True)))
    return product
