"""Take a routine at its word, as hardware may, so that a false promise changes the model's results."""

from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import free_symbols, substituted, values_in, walk, with_blocks
from tailrace.hw.programs.ir.statements import Allocate, Array, Axis, Fold, Load, Loop, Nest, Store
from tailrace.hw.programs.ir.values import ADDRESS, SIZE, symbol, within


def strained(routine):
    """Nests run backwards. Where turns may overlap, stores swap their order and loads see none of them."""
    return replace(routine, body=tuple(_with_snapshots(routine.body)))


def _with_snapshots(block):
    for statement in block:
        if not _is_promised(statement):
            yield with_blocks(statement, _with_snapshots)
            continue
        inner, known = list(walk([statement])), free_symbols((statement,))
        loaded = dict.fromkeys(s.array for s in inner if isinstance(s, Load))
        written = {s.array.element for s in inner if isinstance(s, Store)}
        snapshots = {}
        for array in loaded:
            if array.element in written and all(value.symbols <= known for value in values_in(array)):
                snapshots[array], *statements = _copy(array)
                yield from statements
        yield _reordered(statement, snapshots)


def _is_promised(statement):
    return isinstance(statement, Nest | Fold) or (isinstance(statement, Loop) and statement.overlaps)


def _copy(array):
    shape = tuple(within(length, SIZE) for length in array.shape)
    copy = Array.contiguous(symbol("snapshot", ADDRESS), array.element, shape)
    axes = tuple(Axis(symbol("i", SIZE), length) for length in shape)
    load = Load(symbol("x", array.element), array, tuple(index for index, _ in axes))
    return copy, Allocate(copy), Nest(axes, (load, Store(copy, load.indices, load.result)))


def _reordered(statement, snapshots):
    if isinstance(statement, Load):
        return replace(statement, array=snapshots.get(statement.array, statement.array))

    def changed(block):
        stores = [s for s in block if isinstance(s, Store)]
        return [*(_reordered(s, snapshots) for s in block if s not in stores), *reversed(stores)]

    statement = with_blocks(statement, changed)
    if isinstance(statement, Nest):
        backwards = {index: within(count - 1 - index, index.range) for index, count in statement.axes}
        return replace(statement, body=substituted(statement.body, backwards))
    return statement
