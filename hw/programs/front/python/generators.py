"""Generators and iterators, which only a stream has.

A generator is interpreted once, where it is made, into the body of an `Open`. Its items reach whoever
iterates over it through a channel, as the leaves of one form.
"""

import ast
import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, held
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Absent,
    Bound,
    Closure,
    Iterator,
    Record,
    Scalar,
    Scope,
    Source,
    Yield,
    is_same,
    like,
    truth_value,
)
from tailrace.hw.programs.front.python import choices, merging
from tailrace.hw.programs.front.python.branches import branch
from tailrace.hw.programs.front.python.liveness import liveness_of
from tailrace.hw.programs.front.python.merging import Copied, Merger, Role
from tailrace.hw.programs.front.python.operators import truth
from tailrace.hw.programs.front.python.state import Cell, Heap, pairs
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.channels import Emit, End, Open, Receive
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import If
from tailrace.hw.programs.ir.values import BOOL, Value


class IsIteratorError(Exception):
    """The function calls `next` on this argument itself, so it expects an iterator and not an array."""

    def __init__(self, name: str) -> None:
        self.name = name


def is_generator(function: Any) -> bool:
    """Whether a call of it runs a body that yields."""
    match function:
        case Closure():
            return bool(liveness_of(function.node).yields)
        case Bound():
            return is_generator(function.function)
        case Record():
            return is_generator(inspect.getattr_static(function.cls, "__call__", None))
        case functools.partial():
            return is_generator(function.func)
    return isinstance(function, FunctionType | MethodType) and inspect.isgeneratorfunction(function)


def is_drawn(item: Any) -> bool:
    """Whether its items come one at a time, with no count known ahead."""
    return isinstance(item, Iterator | Source)


def yield_from(b: Builder, sink: Yield, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Hands all that the call yields to the sink, and gives what it returns."""
    if not is_generator(function):
        return yield_from(b, sink, each, b.call(function, *args, **kwargs))
    b.delegate = sink
    return b.call(function, *args, **kwargs)


def each(items: Any) -> Any:
    """In the program's language."""
    for item in items:  # noqa: UP028
        yield item


def start(b: Builder, function: Closure, arguments: Any, run: Callable[[Yield], Any]) -> Iterator:
    """A new generator. `run` interprets its body, with a sink for what it yields."""
    heap, line, yielded = Heap(b), b.line, dict[Emit, Any]()
    entry, shared = heap.read(), _shared_cells(function, arguments)

    def sink(item: Any) -> None:
        snapshot = _snapshot(b, item)
        yielded[emit := Emit(origin=b.line)] = snapshot
        b.region.statements.append(emit)
        b.memo = {}

    with b.inside("generator") as region:
        run(sink)
    b.line = line
    # What the generator changes has no one value for anyone else, since the two take turns.
    heap.write({cell: x if is_same(x, y) else _spoiled(cell, x) for cell, x, y in pairs(entry, heap.read())})
    expected = {cell: item for cell, item in heap.read().items() if cell in shared}
    emits = [x for x in walk(region.statements) if isinstance(x, Emit) and x in yielded]
    if not emits:
        raise CompileError(f"{function.name} never reaches a yield, so there is nothing to iterate over")
    merger, channel = Merger(b, heap), values.symbol(function.name, BOOL)
    form, varying = _common_form(merger, {emit: yielded[emit] for emit in emits})
    b.emit(Open, channel, tuple(region.statements))

    def draw() -> tuple[Value, Any]:
        now = heap.read()
        for cell, item in expected.items():
            if now.get(cell) is not Absent.DEAD and not is_same(now.get(cell), item):
                raise CompileError(
                    f"{function.name} uses {cell.key if isinstance(cell.key, str) else 'a list'}, which has "
                    "changed since that generator was made; do both in one generator"
                )
        leaves = [
            _received(b, role) if at in varying else x for at, (x, role) in enumerate(merging.leaves(form))
        ]
        found = receive(b, channel, [leaves[at] for at in varying])
        return found, merger.finished(merging.replaced(form, leaves))

    return Iterator(draw)


def receive(b: Builder, channel: Value, results: list[Value]) -> Value:
    """Defines the results as the channel's next item. Gives whether it had one."""
    found = values.symbol("found", BOOL)
    b.emit(Receive, channel, found, tuple(results))
    b.memo = {}
    return found


@rule(iter)
def as_iterator(b: Builder, items: Any, /) -> Iterator:
    """`iter(items)`."""
    if not b.is_stream:
        raise CompileError("a program has no iterators; loop over the array, or index it")
    if isinstance(items, Source):
        if any(region.kind == "loop" for region in b.regions):
            raise CompileError(
                f"this would go over {items.name} from its start again; make `it = iter({items.name})` "
                "before the loops, and take the items from that"
            )
        return items.open()
    iterator: Iterator = items if isinstance(items, Iterator) else b.call(each, items)
    return iterator


def advance(items: Any) -> tuple[bool, Any]:
    """Whether the iterator has another item, and that item."""
    for item in items:
        return True, item
    return False, None


@rule(advance)
def _advance(b: Builder, items: Any) -> tuple[Any, Any]:
    found, item = _drawable(b, items).draw()
    return truth_value(found), item


@rule(next)
def _next(b: Builder, items: Any, /, *default: Any) -> Any:
    """Without a default, the end of the items is the generator's own."""
    found, item = _drawable(b, items).draw()
    if default:
        return branch(b, found, lambda: item, lambda: default[0])
    if any(scope.catches for scope in b.scopes[:-1]) and not liveness_of(b.scopes[-1].function).yields:
        raise CompileError("StopIteration is caught only in the function that calls next; use a default")
    b.emit(If, ~found, (End(origin=b.line),))
    b.assume(found)
    return item


def _drawable(b: Builder, items: Any) -> Iterator:
    if isinstance(items, Source):
        raise IsIteratorError(items.name)
    if not isinstance(items, Iterator):
        raise CompileError("next needs an iterator; make one with iter(), before the loop")
    return items


def zipped(b: Builder, iterables: Any) -> Iterator:
    """`zip`, which asks no further iterator once one has ended."""
    parts = [as_iterator(b, items) for items in iterables]

    def draw_from(first: int) -> tuple[Any, Any]:
        if first == len(parts):
            return True, ()
        found, item = parts[first].draw()
        if first + 1 == len(parts):
            return truth_value(found), (item,)
        all_found, rest = branch(b, found, lambda: draw_from(first + 1), lambda: (False, Absent.DEAD))
        return all_found, (item, *rest)

    def draw() -> tuple[Value, Any]:
        found, items = draw_from(0)
        return truth(b, found), items

    return Iterator(draw)


@functools.lru_cache(maxsize=1024)
def expression_as_function(element: ast.expr, clauses: tuple[ast.comprehension, ...]) -> ast.FunctionDef:
    """The generator that a generator expression stands for. It takes what its first clause goes over."""
    body: ast.stmt = ast.Expr(ast.Yield(element))
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        items = ast.Name("_items_", ast.Load()) if clause is clauses[0] else clause.iter
        body = ast.For(clause.target, items, [body], [])
    function: Any = ast.parse("def expression(items): pass").body[0]
    function.args.args[0].arg, function.body = "_items_", [body]
    located: ast.FunctionDef = ast.fix_missing_locations(ast.copy_location(function, element))
    return located


def _snapshot(b: Builder, item: Any) -> Any:
    """What the item holds now, with each number as leaves."""
    b.yielded[id(item)] = item
    item = merging.copied(choices.settled(b, item))
    if isinstance(item, tuple):
        return like(item, [_snapshot(b, part) for part in item])
    if isinstance(item, Copied):
        return replace(item, items=_snapshot(b, item.items))
    if isinstance(item, Iterator | Source | Closure | Bound):
        raise CompileError("a generator can yield numbers, arrays and tuples of them, and nothing else")
    x = as_scalar(b, item) if isinstance(item, NUMBERS) else item
    return held(b, x, x.dtype) if isinstance(x, Scalar) else x


def _common_form(merger: Merger, yielded: dict[Emit, Any]) -> tuple[Any, list[int]]:
    """One form for all items, and which of its leaves go through the channel. Fills in the statements."""
    form = functools.reduce(lambda x, y: merger.unify(x, y)[0], yielded.values())
    rows = [[leaf for leaf, _ in merging.leaves(merger.unify(form, item)[1])] for item in yielded.values()]
    own = merging.leaves(form)
    varying = [
        at for at, (x, _) in enumerate(own) if x.constant is None or any(row[at] is not x for row in rows)
    ]
    for emit, row in zip(yielded, rows, strict=True):
        emit.values.extend(merger.fill(row[at], row[at], own[at][1], lambda _: False) for at in varying)
    return form, varying


def _received(b: Builder, role: Role) -> Value:
    return b.chosen_memory("item") if role.kind == "memory" else values.symbol("item", role.type)


def _spoiled(cell: Cell, item: Any) -> Any:
    return (Absent.SHARED,) * len(item) if cell.key is None else Absent.SHARED


def _shared_cells(function: Closure, arguments: Any) -> set[Cell]:
    """The variables, fields and lists outside the generator that it can read."""
    cells: set[Cell] = set()
    pending, seen = [function, arguments], set()
    while pending:
        if id(item := pending.pop()) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Closure):
            liveness = liveness_of(item.node)
            for name in liveness.reads.keys() - liveness.locals:
                scope: Scope | None = item.scope
                while scope is not None and name not in scope.variables:
                    scope = scope.parent
                if scope is not None:
                    cells.add(Cell(id(scope), name))
                    pending.append(scope.variables[name])
        elif isinstance(item, Record | dict):
            fields = item if isinstance(item, dict) else item.fields
            cells.update(Cell(id(item), key) for key in fields)
            pending += fields.values()
        elif isinstance(item, list | tuple):
            cells.add(Cell(id(item), None))
            pending += item
        elif isinstance(item, Bound):
            pending += [item.function, item.args, item.kwargs]
    return cells
