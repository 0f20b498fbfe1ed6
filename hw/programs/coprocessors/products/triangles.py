"""Where conditions on indices may hold. This only saves work: the conditions themselves decide results."""

from collections.abc import Collection, Mapping

from tailrace.hw.programs.coprocessors.products.product import Product
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, maximum, minimum, postorder
from tailrace.hw.programs.passes.facts import conjunction, conjuncts, plain, slope

Box = Mapping[Value, tuple[Value, Value]]
"""The first and last value of each of some indices."""


def gaps(condition: Value, indices: Collection[Value]) -> list[Value]:
    """Integers that are affine in the indices, and not negative wherever the condition holds."""
    found = []
    for part in conjuncts(condition):
        match part.op, part.operands:
            case "less", (a, b):
                found.append(plain(b - a - 1))
            case "xor", (one, test) if one is TRUE and test.op == "less":
                found.append(plain(test.operands[0] - test.operands[1]))
    return [gap for gap in found if all(slope(gap, index) is not None for index in indices)]


def greatest(gap: Value, box: Box) -> Value:
    """Its greatest value there."""
    factors = {index: slope(gap, index) or 0 for index in box}
    return sum((factor * (box[index][factor > 0] - index) for index, factor in factors.items()), gap)


def may_hold(condition: Value, box: Box) -> Value:
    """False only if it holds nowhere in the box."""
    return conjunction(greatest(gap, box) >= 0 for gap in gaps(condition, box))


def span(condition: Value, index: Value, box: Box, start: Value, stop: Value) -> tuple[Value, Value]:
    """Narrows a range of the index to where the condition may hold, at some point of the box."""
    others = {other: ends for other, ends in box.items() if other is not index}
    for gap in gaps(condition, [index, *others]):
        if slope(gap, index) == 1:
            start = maximum(start, -greatest(gap - index, others))
        elif slope(gap, index) == -1:
            stop = minimum(stop, greatest(gap + index, others) + 1)
    return start, stop


def needed(product: Product) -> Value:
    """Holds at each point whose totals reach memory. `np.tril(a @ b)` stores more than it needs sums for."""
    loaded = {*(load.result for load in product.loads), *product.recurrence.totals}
    roots = [x for store in product.stores for x in (store.value, store.when)]
    needs: dict[Value, Value] = {}
    for value in postorder(roots):
        needs[value] = TRUE if value in product.recurrence.totals else FALSE
        if value.op == "select" and loaded.isdisjoint(value.operands[0].symbols):
            condition, a, b = value.operands
            needs[value] = condition & needs[a] | ~condition & needs[b]
        else:
            for operand in value.operands:
                needs[value] |= needs[operand]
    anywhere = FALSE
    for store in product.stores:
        is_known = loaded.isdisjoint(store.when.symbols)
        anywhere |= (store.when if is_known else TRUE) & needs[store.value] | needs[store.when]
    return product.guard & anywhere
