"""The meaning of each kind of expression."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import (
    Absent,
    Choice,
    Closure,
    Scope,
    Series,
    Yield,
    is_static,
    tick,
    truth_value,
)
from tailrace.hw.programs.front.python import choices, generators, iteration, lists, operators
from tailrace.hw.programs.front.python.attributes import Parent, get_attribute, set_attribute
from tailrace.hw.programs.front.python.branches import branch, switch
from tailrace.hw.programs.front.python.frames import Frame
from tailrace.hw.programs.front.python.source import bound_names, parameters
from tailrace.hw.programs.front.python.subscripts import get_item, set_item
from tailrace.hw.programs.ir.values import Value, as_value


def evaluate(frame: Frame, node: ast.expr) -> Any:
    """The expression's value, with one type."""
    return choices.settled(frame.b, unsettled(frame, node))


def unsettled(frame: Frame, node: ast.expr) -> Any:
    """The expression's value, which may be a `Choice`."""
    b = frame.b
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return frame.read(node.id)
        case ast.Tuple():
            return tuple(_items(frame, node.elts))
        case ast.List():
            return lists.made(b, node, _items(frame, node.elts))
        case ast.Dict():
            return _dict(frame, node)
        case ast.Slice():
            return slice(*(end and evaluate(frame, end) for end in (node.lower, node.upper, node.step)))
        case ast.Attribute():
            x = unsettled(frame, node.value)
            if isinstance(x, Choice) and all(isinstance(own.item, Enum) for own in x.options):
                return switch(b, x.options, lambda member: get_attribute(b, member, node.attr))
            return get_attribute(b, choices.settled(b, x), node.attr)
        case ast.Subscript():
            return get_item(b, *subscripted(frame, node))
        case ast.UnaryOp(op=ast.Not()):
            return truth_value(condition(frame, node))
        case ast.UnaryOp():
            return operators.operate(b, operators.OPERATORS[type(node.op)], evaluate(frame, node.operand))
        case ast.BinOp():
            left, right = evaluate(frame, node.left), evaluate(frame, node.right)
            frame.at(node.right)
            return lists.made(b, node, operators.operate(b, operators.OPERATORS[type(node.op)], left, right))
        case ast.Compare():
            return _chain(frame, unsettled(frame, node.left), node.ops, node.comparators)
        case ast.BoolOp():
            return _short_circuit(frame, node.values, is_and=isinstance(node.op, ast.And))
        case ast.IfExp():
            then, otherwise = node.body, node.orelse
            test = condition(frame, node.test)
            return branch(b, test, lambda: unsettled(frame, then), lambda: unsettled(frame, otherwise))
        case ast.Call():
            return _call(frame, node)
        case ast.Lambda():
            return closure(frame, "<lambda>", node)
        case ast.NamedExpr():
            frame.write(node.target.id, item := unsettled(frame, node.value))
            return item
        case ast.GeneratorExp():
            items = evaluate(frame, node.generators[0].iter)
            if not generators.is_drawn(items):
                return _comprehension(frame, node.elt, node.generators, items)
            function = generators.expression_as_function(node.elt, tuple(node.generators))
            return b.call(Closure("this expression", function, frame.scope, {}), items)
        case ast.Yield() if frame.sink and node.value:
            item = unsettled(frame, node.value)
            frame.at(node)
            return frame.sink(item)
        case ast.YieldFrom(value=ast.Call() as call) if frame.sink:
            return _call(frame, call, frame.sink)
        case ast.YieldFrom() if frame.sink:
            return generators.yield_from(b, frame.sink, generators.each, evaluate(frame, node.value))
        case ast.ListComp():
            return lists.made(b, node, iteration.as_list(b, _comprehension(frame, node.elt, node.generators)))
        case ast.DictComp():
            pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
            return dict(iteration.unpacked(b, _comprehension(frame, pair, node.generators)))
        case ast.Set() if is_static(items := _items(frame, node.elts)):
            return frozenset(items)
        case ast.JoinedStr():
            return text(frame, node, is_message=False)
    raise CompileError(f"`{ast.unparse(node)}` cannot be compiled; write it with arrays, loops and functions")


def condition(frame: Frame, node: ast.expr) -> Value:
    """The expression's truth."""
    b = frame.b
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return ~condition(frame, node.operand)
    if not isinstance(node, ast.BoolOp):
        holds = b.facts.decide(operators.truth(b, unsettled(frame, node)))
        if frame.is_recursive and b.specialisation.decides(holds):  # or else the recursion would never end
            return as_value(b.static(holds, "the depth of a recursion"))
        return holds
    first, others = condition(frame, node.values[0]), node.values[1:]
    rest = others[0] if len(others) == 1 else ast.BoolOp(node.op, others)
    if isinstance(node.op, ast.And):
        return first & _if_reached(frame, first, rest)
    return first | _if_reached(frame, ~first, rest)


def _if_reached(frame: Frame, is_reached: Value, node: ast.expr) -> Value:
    """The expression's truth where it is evaluated, and junk elsewhere."""
    item = branch(frame.b, is_reached, lambda: truth_value(condition(frame, node)), lambda: Absent.DEAD)
    return operators.truth(frame.b, item)


def subscripted(frame: Frame, node: ast.Subscript) -> tuple[Any, Any]:
    """What is subscripted, and the key."""
    x, key = evaluate(frame, node.value), unsettled(frame, node.slice)
    if not (isinstance(x, dict) and isinstance(node.ctx, ast.Load)):
        key = choices.settled_within(frame.b, key)
    frame.at(node)
    return x, key


def bind(frame: Frame, target: ast.expr, item: Any) -> None:
    """Assign to a name, an item, an attribute, or several of those."""
    b = frame.b
    match target:
        case ast.Name():
            frame.write(target.id, item)
        case ast.Subscript():
            x, key = subscripted(frame, target)
            set_item(b, x, key, item if isinstance(x, list | dict) else choices.settled_within(b, item))
        case ast.Attribute():
            set_attribute(b, evaluate(frame, target.value), target.attr, item)
        case ast.Tuple() | ast.List():
            items, targets = iteration.unpacked(b, choices.settled(b, item)), target.elts
            for at, own in enumerate(targets):
                if isinstance(own, ast.Starred) and (end := len(items) - len(targets) + at + 1) >= at:
                    items[at:end] = [items[at:end]]
            if len(items) != len(targets):
                raise CompileError(f"{len(items)} values cannot be unpacked into {len(targets)} variables")
            for own, part in zip(targets, items, strict=True):
                bind(frame, own.value if isinstance(own, ast.Starred) else own, part)


def closure(frame: Frame, name: str, node: ast.FunctionDef | ast.Lambda) -> Closure:
    """The function that a `def` or `lambda` makes."""
    own = node.args
    positional = [*own.posonlyargs, *own.args]
    given = [*zip(positional[len(positional) - len(own.defaults) :], own.defaults, strict=True)]
    given += [(x, default) for x, default in zip(own.kwonlyargs, own.kw_defaults, strict=True) if default]
    return Closure(name, node, frame.scope, {x.arg: unsettled(frame, default) for x, default in given})


def text(frame: Frame, node: ast.expr, *, is_message: bool) -> str:
    """A string. In the message of an exception, what is not known yet stands as its source."""
    if isinstance(node, ast.JoinedStr):
        return "".join(text(frame, part, is_message=is_message) for part in node.values)
    inner = node.value if isinstance(node, ast.FormattedValue) else node
    is_simple = all(
        isinstance(x, ast.Name | ast.Attribute | ast.Constant | ast.Load) for x in ast.walk(inner)
    )
    if is_message and not is_simple:
        return f"{{{ast.unparse(inner)}}}"
    if not is_static(item := unsettled(frame, inner)):
        if is_message:
            return f"{{{ast.unparse(inner)}}}"
        raise CompileError("hardware makes no text; return the numbers, and format them afterwards")
    if not isinstance(node, ast.FormattedValue):
        return str(item)
    spec = text(frame, node.format_spec, is_message=False) if node.format_spec else ""
    return format({ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion, _same)(item), spec)


def _same(item: Any) -> Any:
    return item


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += iteration.unpacked(frame.b, evaluate(frame, node.value))
        else:
            items.append(unsettled(frame, node))
    return items


def _dict(frame: Frame, node: ast.Dict) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        result.update(
            evaluate(frame, value) if key is None else {evaluate(frame, key): unsettled(frame, value)}
        )
    if not is_static(list(result)):
        raise CompileError("the keys of a dict must be known at compile time; index an array instead")
    return result


def _call(frame: Frame, node: ast.Call, sink: Yield | None = None) -> Any:
    function, args = evaluate(frame, node.func), _items(frame, node.args)
    if function is super and not args and isinstance(frame.scope.function, ast.FunctionDef):
        return Parent(frame.read("__class__"), frame.read(parameters(frame.scope.function)[0]))
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        item = unsettled(frame, keyword.value)
        kwargs.update({keyword.arg: item} if keyword.arg else item)
    frame.at(node)
    frame.b.site = node
    if sink:
        return generators.yield_from(frame.b, sink, function, *args, **kwargs)
    result = frame.b.call(function, *args, **kwargs)
    frame.at(node)
    return lists.made(frame.b, node, result) if function is list else result


def _chain(frame: Frame, left: Any, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Any:
    right = unsettled(frame, others[0])
    result = operators.compare(frame.b, ops[0], left, right)
    if len(ops) == 1:
        return result
    holds = operators.truth(frame.b, result)
    return branch(frame.b, holds, lambda: _chain(frame, right, ops[1:], others[1:]), lambda: result)


def _short_circuit(frame: Frame, nodes: Sequence[ast.expr], *, is_and: bool) -> Any:
    first = unsettled(frame, nodes[0])
    if len(nodes) == 1:
        return first
    holds = operators.truth(frame.b, first)
    goes_on = holds if is_and else ~holds
    return branch(frame.b, goes_on, lambda: _short_circuit(frame, nodes[1:], is_and=is_and), lambda: first)


def _comprehension(
    frame: Frame, element: ast.expr, clauses: Sequence[ast.comprehension], items: Any = None
) -> Series:
    """Each item is interpreted when it is asked for, in the comprehension's own scope."""
    b, clause = frame.b, clauses[0]
    series = iteration.as_series(b, evaluate(frame, clause.iter) if items is None else items)
    if series.is_filtered:
        series = iteration.as_series(b, iteration.unpacked(b, series))

    outer = frame.scope
    scope = Scope({}, outer, outer.globals, outer.file, frozenset(bound_names([clause.target])))

    def item_at(index: Value) -> Any:
        inner, line, is_trusted = replace(frame, scope=scope), b.line, b.is_trusted
        b.scopes.append(scope)
        try:
            inner.at(element)
            bind(inner, clause.target, series.item(index))
            item = _filtered(inner, clause.ifs, lambda: rest(inner))
        finally:
            b.scopes.pop()
        b.line, b.is_trusted = line, is_trusted
        return item

    def rest(inner: Frame) -> Any:
        if len(clauses) == 1:
            return unsettled(inner, element)
        return tuple(iteration.unpacked(b, _comprehension(inner, element, clauses[1:])))

    result = replace(series, item=item_at, is_filtered=bool(clause.ifs), born=tick())
    if len(clauses) == 1:
        return result
    return iteration.as_series(b, [item for group in iteration.unpacked(b, result) for item in group])


def _filtered(frame: Frame, tests: Sequence[ast.expr], make: Callable[[], Any]) -> Any:
    if not tests:
        return make()
    holds = condition(frame, tests[0])
    return branch(frame.b, holds, lambda: _filtered(frame, tests[1:], make), lambda: Absent.SKIPPED)
