"""Which variables may still be read at each point of a function. Only those are merged and carried."""

import ast
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.front.python.source import FUNCTIONS, bound_names, own_nodes, parameters

Names: TypeAlias = frozenset[str]


class Turn(NamedTuple):
    """The live variables at the start of a loop's turn, and at its end."""

    start: Names
    end: Names


class Liveness:
    """Of one function. A variable that an inner function or a stored generator uses is always `captured`."""

    def __init__(self, function: ast.FunctionDef | ast.Lambda) -> None:
        self.body = [*function.body] if isinstance(function, ast.FunctionDef) else []
        nodes = list(own_nodes(ast.iter_child_nodes(function)))
        self.outer = {
            name: type(node)
            for node in nodes
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        inside = self.body if isinstance(function, ast.FunctionDef) else [function.body]
        self.locals = frozenset([*parameters(function), *bound_names(inside)]).difference(self.outer)
        consumed = {x for node in nodes if isinstance(node, ast.Call) for x in node.args}
        stored = [x for x in nodes if isinstance(x, ast.GeneratorExp) and x not in consumed]
        self.captured = _reads(stored).union(*(_free(x) for x in nodes if isinstance(x, FUNCTIONS)))
        names = (x for root in inside for x in ast.walk(root) if isinstance(x, ast.Name))
        self.reads = Counter(x.id for x in names if isinstance(x.ctx, ast.Load))
        if "super" in self.reads:
            self.captured |= set(parameters(function)[:1])
        self.yields = [node for node in nodes if isinstance(node, ast.Yield | ast.YieldFrom)]
        self.after: dict[ast.stmt, Names] = {}
        self.turns: dict[ast.stmt, Turn] = {}
        self._before(self.body, frozenset(), frozenset())

    def _before(self, block: Sequence[ast.stmt], live: Names, on_jump: Names) -> Names:
        for node in reversed(block):
            self.after[node] = live
            live = self._through(node, live, on_jump)
        return live

    def _through(self, node: ast.stmt, live: Names, on_jump: Names) -> Names:
        match node:
            case ast.If():
                either = self._before(node.body, live, on_jump) | self._before(node.orelse, live, on_jump)
                return either | _reads([node.test])
            case ast.For() | ast.While():
                return self._around(node, live | self._before(node.orelse, live, on_jump))
            case ast.With():
                return self._before(node.body, live, on_jump) | _reads(node.items)
            case ast.Break() | ast.Continue():
                return on_jump
            case ast.Return() | ast.Raise():
                return _reads([node])
            case ast.Assign():
                return live - bound_names(node.targets) | _reads([node])
        return live | _reads([node])

    def _around(self, node: ast.For | ast.While, after: Names) -> Names:
        head = _reads([node.iter, node.target] if isinstance(node, ast.For) else [node.test])
        targets = bound_names([node.target]) if isinstance(node, ast.For) else set()
        end = after | head
        while not (start := self._before(node.body, end, end) - targets) <= end:
            end |= start
        self.turns[node] = Turn(start, end if isinstance(node, ast.While) else start | after | head - targets)
        return end


liveness_of = functools.lru_cache(maxsize=1024)(Liveness)


def _reads(roots: Iterable[ast.AST]) -> Names:
    nodes = [node for root in roots for node in ast.walk(root)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)]
    updated = [x.target.id for x in nodes if isinstance(x, ast.AugAssign) and isinstance(x.target, ast.Name)]
    return frozenset(names + updated)


def _free(function: ast.FunctionDef | ast.Lambda) -> Names:
    shared = [name for node in ast.walk(function) if isinstance(node, ast.Nonlocal) for name in node.names]
    return (_reads([function]) - liveness_of(function).locals).union(shared)
