"""The meaning of each kind of statement."""

import ast
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import masks
from tailrace.hw.programs.front.arrays.elementwise import check_output
from tailrace.hw.programs.front.errors import CompileError, StoppedError
from tailrace.hw.programs.front.objects import Absent, Deque, Rows, Tensor
from tailrace.hw.programs.front.python import choices, deques, generators, iteration, lists
from tailrace.hw.programs.front.python.attributes import get_attribute, set_attribute
from tailrace.hw.programs.front.python.branches import branch
from tailrace.hw.programs.front.python.expressions import (
    bind,
    closure,
    condition,
    evaluate,
    subscripted,
    text,
    unsettled,
)
from tailrace.hw.programs.front.python.frames import BREAKS, RESULT, SKIPS, Frame
from tailrace.hw.programs.front.python.imports import imported
from tailrace.hw.programs.front.python.liveness import Names
from tailrace.hw.programs.front.python.loops import Looping
from tailrace.hw.programs.front.python.operators import OPERATORS, operate, operate_in_place
from tailrace.hw.programs.front.python.subscripts import get_item, set_item, static_key, varies
from tailrace.hw.programs.ir.values import FALSE, TRUE

_REMEDIES = {
    ast.Try: "hardware cannot catch an exception; test for its cause with `if`",
    ast.With: "only np.errstate, without 'raise', can head a `with`; do the rest outside the program",
    ast.Match: "a `case` may have constants, names and `|`; test anything else with `if`",
    ast.ClassDef: "define the class outside the function",
}


def execute(frame: Frame, block: Sequence[ast.stmt], live: Names) -> None:
    """A block, after which only these variables are live. It ends early on a path that sets `SKIPS`."""
    for at, node in enumerate(block):
        frame.at(node)
        rest = block[at + 1 :]
        if isinstance(node, ast.If) and any(_jumps(x) and not _raises(x) for x in (node.body, node.orelse)):
            _if(frame, node, rest, live)
            return
        _run(frame, node)
        if (skips := frame.flag(SKIPS)) is not FALSE:
            if skips is not TRUE and rest:
                going_on = frame.going_on(lambda: execute(frame, rest, live))  # noqa: B023
                branch(frame.b, skips, lambda: _skipping(frame), going_on)
            frame.keep(live | frame.on_jump if skips is not TRUE else frame.on_jump)
            return
    frame.keep(live)


def _skipping(frame: Frame) -> None:
    frame.set_flags(True, SKIPS)
    frame.keep(frame.on_jump)


def _jumps(block: Sequence[ast.stmt]) -> bool:
    """Whether no path reaches its end."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _jumps(last.body) and _jumps(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue | ast.Raise)


def _raises(block: Sequence[ast.stmt]) -> bool:
    """Such a branch becomes a check, which the rest of its block follows."""
    return isinstance(block[-1], ast.Raise)


def _if(frame: Frame, node: ast.If, rest: Sequence[ast.stmt], live: Names) -> None:
    """The rest of the block joins the path that reaches it, so that it knows the condition."""
    then, otherwise = (own if _jumps(own) else [*own, *rest] for own in (node.body, node.orelse))
    test = condition(frame, node.test)
    branch(frame.b, test, lambda: execute(frame, then, live), lambda: execute(frame, otherwise, live))


def _run(frame: Frame, node: ast.stmt) -> None:
    b = frame.b
    match node:
        case ast.Expr():
            unsettled(frame, node.value)
        case ast.Assign():
            item = _assigned(frame, node)
            for target in node.targets:
                bind(frame, target, item)
        case ast.AnnAssign() if node.value is not None:
            bind(frame, node.target, unsettled(frame, node.value))
        case ast.AugAssign():
            _augment(frame, node)
        case ast.If():
            _if(frame, node, [], frame.liveness.after[node])
        case ast.For() | ast.While():
            _loop(frame, node)
        case ast.Return():
            frame.scope.variables[RESULT] = None if node.value is None else unsettled(frame, node.value)
            frame.set_flags(True)
            frame.keep(frozenset())
        case ast.Break():
            frame.set_flags(True, SKIPS, BREAKS)
        case ast.Continue():
            frame.set_flags(True, SKIPS)
        case ast.Raise():
            _raise(frame, node)
        case ast.Assert():
            message = text(frame, node.msg, is_message=True) if node.msg else "the assertion fails"
            branch(
                b, condition(frame, node.test), lambda: None, lambda: _stop(frame, AssertionError, message)
            )
        case ast.FunctionDef():
            function: Any = closure(frame, node.name, node)
            for decorator in reversed(node.decorator_list):
                function = b.call(evaluate(frame, decorator), function)
            frame.write(node.name, function)
        case ast.Delete() if all(isinstance(target, ast.Name) for target in node.targets):
            for target in node.targets:
                bind(frame, target, Absent.UNBOUND)
        case ast.Delete(targets=[ast.Subscript() as target]) if not isinstance(target.slice, ast.Slice):
            items, key = subscripted(frame, target)
            b.call(get_attribute(b, items, "pop"), key)
        case ast.Import() | ast.ImportFrom():
            _import(frame, node)
        case ast.With() if all(_is_errstate(frame, item) for item in node.items):
            execute(frame, node.body, frame.liveness.after[node])
        case ast.Pass() | ast.AnnAssign() | ast.Global() | ast.Nonlocal():
            pass
        case _:
            remedy = _REMEDIES.get(type(node), "write it with assignments, loops and `if`")
            raise CompileError(f"this statement cannot be compiled: {remedy}")


def _assigned(frame: Frame, node: ast.Assign) -> Any:
    """In a stream, a list that is made anew or trimmed stays the same list, where nothing could tell."""
    (target, *others), value, b = node.targets, node.value, frame.b
    name = target.id if isinstance(target, ast.Name) and not others and frame.is_users else ""
    old = frame.scope.variables.get(name)
    if not (b.is_stream and b.regions[1:] and isinstance(old, list | Rows)) or _is_looped(frame, node, name):
        return unsettled(frame, value)
    match value:
        case ast.Subscript(value=ast.Name(id=same), slice=ast.Slice()) if same == name:
            items, part = subscripted(frame, value)
            if (isinstance(items, list) or (isinstance(items, Deque) and items.cls is list)) and not varies(
                b, part
            ):
                part = static_key(b, part)
                if lists.is_private(b, items) and deques.trim(b, items, part):
                    return items
            return get_item(b, items, part)
        case ast.List() | ast.ListComp() | ast.BinOp():
            new = unsettled(frame, value)
            return lists.reused(b, old, new) if isinstance(new, list) else new
    return unsettled(frame, value)


def _is_looped(frame: Frame, node: ast.stmt, name: str) -> bool:
    """Whether a loop around the statement goes over that variable."""
    loops = (x for x in frame.liveness.turns if isinstance(x, ast.For) and node in ast.walk(x))
    return any(getattr(x, "id", None) == name for loop in loops for x in ast.walk(loop.iter))


def _augment(frame: Frame, node: ast.AugAssign) -> None:
    b, op, target = frame.b, OPERATORS[type(node.op)], node.target

    def updated(old: Any, *, is_gathered: bool = False) -> Any:
        old, item = choices.settled(b, old), evaluate(frame, node.value)
        frame.at(node)
        if is_gathered and masks.selection_of(b, old):
            new = operate(b, op, old, item)  # which stays a selection
            check_output(old, new.dtype)
            return new
        return operate_in_place(b, op, old, item)

    if isinstance(target, ast.Subscript):
        x, key = subscripted(frame, target)
        new = updated(old := get_item(b, x, key), is_gathered=isinstance(x, Tensor))
        if not (isinstance(x, Tensor) and new is old and old.array is x.array):
            set_item(b, x, key, new)
    elif isinstance(target, ast.Attribute):
        x = evaluate(frame, target.value)
        new = updated(old := get_attribute(b, x, target.attr))
        if new is not old:
            set_attribute(b, x, target.attr, new)
    else:
        frame.write(target.id, updated(frame.read(target.id)))


def _loop(frame: Frame, node: ast.For | ast.While) -> None:
    b, live = frame.b, frame.liveness.turns[node].end
    loop = Looping(frame, node, lambda: execute(frame, node.body, live))
    if isinstance(node, ast.While):

        def test() -> Any:
            frame.at(node)
            return condition(frame, node.test)

        loop.until(test)
    else:

        def enter(item: Any, body: Callable[[], None]) -> None:
            def kept() -> None:
                frame.at(node)
                bind(frame, node.target, choices.without(b, item, Absent.SKIPPED, AssertionError, ""))
                body()

            branch(b, choices.when_is(item, Absent.SKIPPED), lambda: frame.keep(live), kept)

        if generators.is_drawn(items := evaluate(frame, node.iter)):
            loop.through(generators.as_iterator(b, items), enter)
        else:
            loop.over(iteration.as_series(b, items), enter)
    loop.leave(lambda: execute(frame, node.orelse, frame.liveness.after[node]))


def _raise(frame: Frame, node: ast.Raise) -> None:
    made = node.exc if isinstance(node.exc, ast.Call) else None
    kind = None if node.exc is None else evaluate(frame, made.func if made else node.exc)
    if not isinstance(kind, type) or not issubclass(kind, Exception):
        raise CompileError("a program can raise only a new exception, as in raise ValueError('why')")
    _stop(frame, kind, ", ".join(text(frame, x, is_message=True) for x in (made.args if made else ())))


def _stop(frame: Frame, exception: type[Exception], message: str) -> None:
    raise StoppedError(exception, message or exception.__name__, frame.b.line)


def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = __import__(node.module or "", frame.scope.globals, {}, [alias.name], node.level)
            item = imported(frame.b, getattr(module, alias.name))
        else:
            item = importlib.import_module(alias.name) if alias.asname else __import__(alias.name)
        frame.write(alias.asname or alias.name.partition(".")[0], item)


def _is_errstate(frame: Frame, item: ast.withitem) -> bool:
    """Hardware gives no warnings, so there are none to silence."""
    call = item.context_expr
    if not isinstance(call, ast.Call) or item.optional_vars or evaluate(frame, call.func) is not np.errstate:
        return False
    return all(evaluate(frame, keyword.value) in ("ignore", "warn") for keyword in call.keywords)
