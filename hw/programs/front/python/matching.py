"""`match` as `if` and `elif`. One whose patterns take a value apart stays as it is, and is refused."""

import ast
from collections.abc import Sequence


class _UnsupportedError(Exception):
    """The pattern is no constant, name or alternative of those."""


def without_match(tree: ast.Module) -> ast.Module:
    """In place."""
    rewritten: ast.Module = ast.fix_missing_locations(_Rewriter().visit(tree))
    return rewritten


class _Rewriter(ast.NodeTransformer):
    def visit_Match(self, node: ast.Match) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        subject = node.subject
        parts = subject.elts if isinstance(subject, ast.Tuple) else [subject]
        if any(isinstance(part, ast.Starred) for part in parts):
            return node
        names = [f"_subject_{node.lineno}_{at}_" for at in range(len(parts))]
        reads: list[ast.expr] = [ast.Name(name, ast.Load()) for name in names]
        held = ast.Tuple(reads, ast.Load()) if isinstance(subject, ast.Tuple) else reads[0]
        rest: list[ast.stmt] = []
        try:
            for case in reversed(node.cases):
                test = _all([_test(case.pattern, held), *filter(None, [case.guard])])
                is_last = isinstance(test, ast.Constant) and test.value is True
                rest = (
                    case.body if is_last else [ast.copy_location(ast.If(test, case.body, rest), case.pattern)]
                )
        except _UnsupportedError:
            return node
        pairs = zip(names, parts, strict=True)
        return [
            *(ast.copy_location(ast.Assign([ast.Name(x, ast.Store())], y), node) for x, y in pairs),
            *rest,
        ]


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    """Whether it matches. That binds its names."""
    match pattern:
        case ast.MatchValue():
            return ast.Compare(subject, [ast.Eq()], [pattern.value])
        case ast.MatchSingleton():
            return ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
        case ast.MatchOr():
            return ast.BoolOp(ast.Or(), [_test(own, subject) for own in pattern.patterns])
        case ast.MatchAs():
            tests = [_test(pattern.pattern, subject)] if pattern.pattern else []
            if pattern.name:  # a tuple with an item is true
                tests.append(
                    ast.Tuple([ast.NamedExpr(ast.Name(pattern.name, ast.Store()), subject)], ast.Load())
                )
            return _all(tests)
        case ast.MatchSequence() if isinstance(subject, ast.Tuple) and len(subject.elts) == len(
            pattern.patterns
        ):
            return _all(list(map(_test, pattern.patterns, subject.elts)))
    raise _UnsupportedError


def _all(tests: Sequence[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), list(tests)) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)
