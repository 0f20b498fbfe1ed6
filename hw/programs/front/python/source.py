"""Find the syntax tree of a function, and what names it binds."""

import ast
import dis
import functools
import linecache
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType

from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.python.matching import without_match

FUNCTIONS = (ast.FunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


def definition_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    """The `def` or `lambda` that made it."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = [node for node in _definitions(source).get(code.co_firstlineno, []) if _made(node, code)]
    if not found or _is_stale(code, source):
        raise CompileError(
            f"the source of {function.__qualname__} cannot be read, or has changed since it was imported; "
            "define it with `def` or `lambda` in a file or a notebook's cell, and import it again"
        )
    return found[-1]


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes at any depth, but for those inside functions and the variables of comprehensions."""
    for node in roots:
        yield node
        if not isinstance(node, FUNCTIONS):
            inner = (
                [node.iter, *node.ifs] if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)
            )
            yield from own_nodes(inner)


def bound_names(roots: Iterable[ast.AST]) -> set[str]:
    """The names that these statements assign to or delete."""
    names = set()
    for node in own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


def parameters(node: ast.FunctionDef | ast.Lambda) -> list[str]:
    """Their names."""
    own = node.args
    return [x.arg for x in (*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg) if x]


@functools.lru_cache(maxsize=64)
def _definitions(source: str) -> dict[int, list[ast.FunctionDef | ast.Lambda]]:
    """By first line, outermost first."""
    found: dict[int, list[ast.FunctionDef | ast.Lambda]] = {}
    try:
        tree = without_match(ast.parse(source))
    except SyntaxError:
        return found
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS):
            first = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


@functools.lru_cache(maxsize=1024)
def _is_stale(code: CodeType, source: str) -> bool:
    """Whether the file has been edited since. pytest rewrites functions that assert, so those pass."""
    if not Path(code.co_filename).is_file() or any(
        "@py" in name for name in code.co_names + code.co_varnames
    ):
        return False
    return _outline(code) not in _outlines(source)


@functools.lru_cache(maxsize=64)
def _outlines(source: str) -> set[Hashable]:
    found, pending = set(), [compile(source, "", "exec", dont_inherit=True)]
    while pending:
        found.add(_outline(code := pending.pop()))
        pending += [x for x in code.co_consts if isinstance(x, CodeType)]
    return found


def _outline(code: CodeType) -> Hashable:
    """Its names, numbers and operators in order, which do not depend on how its module was compiled."""
    kinds = (dis.hasname, dis.haslocal, dis.hascompare, [dis.opmap["BINARY_OP"]])
    steps = [x for x in dis.get_instructions(code) if isinstance(x.argval, int | float | complex | str)]
    numbers = [x.argval for x in steps if x.opcode in dis.hasconst and not isinstance(x.argval, str)]
    return code.co_firstlineno, *numbers, *(x.argval for x in steps if any(x.opcode in own for own in kinds))


def _made(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    """Lambdas on one line are told apart by where their instructions come from."""
    names = parameters(node)
    if getattr(node, "name", "<lambda>") != code.co_name or set(names) != set(code.co_varnames[: len(names)]):
        return False
    if isinstance(node, ast.FunctionDef):
        return True
    body = node.body
    first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [((a, c), (z, d)) for a, z, c, d in code.co_positions() if (c, d) not in ((0, 0), (None, None))]
    return all(first <= start and end <= last for start, end in spans)
