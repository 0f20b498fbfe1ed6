"""Arrays that let a product be taken out of the loops around it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tailrace.hw.programs.coprocessors.products.assignments import Assignment, greatest_count
from tailrace.hw.programs.coprocessors.products.product import TERM, Product, detour
from tailrace.hw.programs.coprocessors.products.recognition import strides_of
from tailrace.hw.programs.ir.rewrite import copied, walk, with_blocks
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Axis,
    Block,
    Fold,
    If,
    Load,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import ADDRESS, FALSE, TRUE, Value, symbol
from tailrace.hw.programs.passes.dependences import place
from tailrace.hw.programs.passes.effects import axes_of, effects
from tailrace.hw.programs.passes.prune import sliced


def expanded(nest: Statement) -> tuple[Block, Statement]:
    """Array expansion: one array before the nest, with room for every turn, for each that it allocates."""
    arrays: dict[Array, tuple[Array, tuple[Value, ...]]] = {}

    def changed(statement: Statement, axes: tuple[Axis, ...]) -> Iterator[Statement]:
        if isinstance(statement, Allocate):
            counts = [*(count for _, count in axes), *statement.array.shape]
            shape = tuple(x for count in counts if (x := greatest_count(count, axes)) is not None)
            if len(shape) == len(counts) and all(x.symbols.isdisjoint(effects(nest).defines) for x in shape):
                whole = Array.contiguous(statement.array.memory, statement.array.element, shape)
                arrays[statement.array] = whole, tuple(index for index, _ in axes)
                return
        if isinstance(statement, Load | Store) and statement.array in arrays:
            whole, indices = arrays[statement.array]
            yield replace(statement, array=whole, indices=indices + statement.indices)
        else:
            inner = axes + axes_of(statement)
            yield with_blocks(statement, lambda block: (x for s in block for x in changed(s, inner)))

    (new,) = changed(nest, ())
    wholes = {whole.memory: whole for whole, _ in arrays.values()}
    accesses = (x for x in walk([new]) if isinstance(x, Load | Store))
    if any(wholes.get(x.array.memory, x.array) != x.array for x in accesses):  # it is reshaped
        return (), nest
    return tuple(Allocate(whole, origin=nest.origin) for whole in wholes.values()), new


def extracted(nest: Statement) -> Iterator[tuple[Block, Nest, Statement]]:
    """For each sum in each point of the nest: new arrays, a nest that fills them, and one that loads them.

    No point of a nest loads what another stores, so its sums may come first.
    """
    if not isinstance(nest, Nest | Fold) or effects(nest).failures:
        return
    indices, shape = zip(*nest.axes, strict=True)
    for at, fold in enumerate(nest.body):
        if isinstance(fold, Fold) and not effects(fold).writes:
            results = [reduction.result for reduction in fold.reductions]
            arrays = [Array.contiguous(symbol("sums", ADDRESS), x.type, shape) for x in results]
            stores = [
                Store(array, indices, x, origin=fold.origin) for array, x in zip(arrays, results, strict=True)
            ]
            loads = [
                Load(x, array, indices, origin=fold.origin) for array, x in zip(arrays, results, strict=True)
            ]
            before = tuple(x for x in nest.body[: at + 1] if not effects(x).writes)
            (sums,) = copied((Nest(nest.axes, (*sliced(before, results), *stores), origin=nest.origin),), {})
            assert isinstance(sums, Nest)
            if effects(sums).uses <= effects(nest).uses | {array.memory for array in arrays}:
                rest = replace(nest, body=(*nest.body[:at], *loads, *nest.body[at + 1 :]))
                yield tuple(Allocate(array, origin=fold.origin) for array in arrays), sums, rest


def materialized(assignment: Assignment) -> tuple[Block, Assignment]:
    """Statements that copy each operand whose elements lie apart, and the assignment with those copies."""
    counts, block, loads = dict(assignment.axes + assignment.terms), list[Statement](), []
    for load in assignment.loads:
        indices = tuple(dict.fromkeys(x for own in load.indices for x in counts if x in own.symbols))
        strides = strides_of(load, indices)
        if (
            load in assignment.operand_loads
            and len(indices) > 1
            and (not strides or TRUE not in strides.values())
        ):
            array = Array.contiguous(
                symbol("operand", ADDRESS), load.array.element, tuple(counts[x] for x in indices)
            )
            copy = (
                replace(load, when=place(load).in_bounds),
                Store(array, indices, load.result, origin=load.origin),
            )
            nest = Nest(tuple(Axis(x, counts[x]) for x in indices), copy, origin=load.origin)
            block += [Allocate(array, origin=load.origin), *copied((nest,), {})]
            load = replace(load, array=array, indices=indices)
        loads.append(load)
    return tuple(block), assignment._replace(loads=tuple(loads))


def over_itself(product: Product, call: Callable[[Product], Statement]) -> Statement:
    """A product that stores over its left operand: at once if a tile holds its rows, and else by a copy.

    The copy is a product with no terms, so that it needs no hardware of its own.
    """
    batch, rows, columns = counts = tuple(count for _, count in product.axes[:TERM])
    origin = product.stores[0].origin

    def arrays(shape: tuple[Value, ...]) -> tuple[Block, tuple[Array, ...]]:
        made = [Array.contiguous(symbol("product", ADDRESS), x.array.element, shape) for x in product.stores]
        views = (
            x._replace(shape=(*counts, TRUE), strides=(*[FALSE] * (TERM - len(shape)), *x.strides, FALSE))
            for x in made
        )
        return tuple(Allocate(x, origin=origin) for x in made), tuple(views)

    (row_allocations, spare), (allocations, wholes) = arrays((columns,)), arrays((batch, rows, columns))
    stores, copies = detour(product, wholes)
    copy = product._replace(
        axes=(*product.axes[:TERM], Axis(product.indices[TERM], FALSE)),
        loads=tuple(x for x in copies if isinstance(x, Load)),
        stores=tuple(x for x in copies if isinstance(x, Store)),
    )
    direct = (*row_allocations, call(product._replace(spare=spare)))
    indirect = (*allocations, call(product._replace(stores=stores)), call(copy))
    return If(columns <= product.least_columns, direct, indirect, origin=origin)
