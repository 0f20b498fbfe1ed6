"""Rewrite `try: ... next(it) ... except StopIteration:` with a flag and branches."""

import ast
import copy
import functools
import itertools
from typing import Any

from tailrace.hw.programs.front.python.generators import advance
from tailrace.hw.programs.front.python.source import COMPREHENSIONS, FUNCTIONS, own_nodes

_NOT_ALWAYS_EVALUATED = (ast.IfExp, ast.BoolOp, *COMPREHENSIONS)


@functools.lru_cache(maxsize=1024)
def without_try(function: ast.FunctionDef | ast.Lambda) -> tuple[ast.FunctionDef | ast.Lambda, bool]:
    """The function, and whether a handler in it does more than return. Any other `try` stays."""
    if isinstance(function, ast.Lambda) or not any(isinstance(x, ast.Try) for x in own_nodes(function.body)):
        return function, False
    rewriter, own = _Rewriter(), copy.deepcopy(function)
    rewriter.generic_visit(own)
    return ast.fix_missing_locations(own), rewriter.catches


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.catches, self._numbers = False, itertools.count()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, FUNCTIONS):
            return node
        self.generic_visit(node)
        if not isinstance(node, ast.Try) or node.finalbody or len(node.handlers) != 1:
            return node
        (handler,) = node.handlers
        if getattr(handler.type, "id", None) != "StopIteration" or handler.name:
            return node
        if not all(map(_can_be_hoisted, node.body)):
            only = handler.body[0]
            return node.body + node.orelse if isinstance(only, ast.Return) and not only.value else node
        self.catches |= not isinstance(handler.body[0], ast.Return)
        flag = f"<stopped {next(self._numbers)}>"
        new = [
            _set(flag, False),
            *self._guarded(node.body, flag),
            ast.If(_get(flag), handler.body, node.orelse),
        ]
        return [x if hasattr(x, "lineno") else ast.copy_location(x, node) for x in new]

    def _guarded(self, block: list[ast.stmt], flag: str) -> list[ast.stmt]:
        """The block, which ends and sets the flag where `next` would raise."""
        at = next((at for at, node in enumerate(block) if _draws([node])), None)
        if at is None:
            return block
        node, rest = block[at], self._guarded(block[at + 1 :], flag)
        calls = _draws(_heads(node))
        if isinstance(node, ast.If | ast.For | ast.While) and not calls:
            node.body, node.orelse = self._guarded(node.body, flag), self._guarded(node.orelse, flag)
            if not isinstance(node, ast.If):
                node.body.append(ast.If(_get(flag), [ast.Break()], []))
            after = [ast.If(_get(flag), [ast.Pass()], rest)] if rest else []
            return [*block[:at], node, *(ast.copy_location(x, node) for x in after)]
        found, item = (f"<{name} {next(self._numbers)}>" for name in ("found", "item"))
        targets = ast.Tuple([ast.Name(found, ast.Store()), ast.Name(item, ast.Store())], ast.Store())
        draw = ast.Assign([targets], ast.Call(ast.Constant(advance), calls[0].args, []))  # type: ignore[arg-type]
        _Replacer(calls[0], ast.copy_location(_get(item), calls[0])).visit(node)
        choice = ast.If(_get(found), self._guarded([node, *rest], flag), [_set(flag, True)])
        return [*block[:at], ast.copy_location(draw, node), ast.copy_location(choice, node)]


class _Replacer(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> Any:
        return self._new if node is self._old else self.generic_visit(node)


def _heads(node: ast.stmt) -> list[ast.AST]:
    """What a statement evaluates before any block of its own."""
    if isinstance(node, ast.If | ast.While):
        return [node.test]
    return [node.iter] if isinstance(node, ast.For) else [node]


def _draws(roots: Any) -> list[ast.Call]:
    calls = (x for x in own_nodes(roots) if isinstance(x, ast.Call))
    return [x for x in calls if getattr(x.func, "id", None) == "next" and len(x.args) == 1]


def _can_be_hoisted(statement: ast.stmt) -> bool:
    """Whether each `next` in it can be called just before the statement that holds it."""
    for node in own_nodes([statement]):
        is_unsure = isinstance(node, (*_NOT_ALWAYS_EVALUATED, ast.With, ast.Try, ast.Yield))
        if (is_unsure and _draws([node]) and not _is_only_yield(node, statement)) or (
            isinstance(node, ast.While) and _draws([node.test])
        ):
            return False
    return True


def _is_only_yield(node: ast.AST, statement: ast.stmt) -> bool:
    return any(isinstance(x, ast.Expr) and x.value is node for x in own_nodes([statement]))


def _get(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _set(name: str, value: bool) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], ast.Constant(value))
