"""A call that is being interpreted: its variables, and how it is leaving them."""

import ast
import builtins
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tailrace.hw.programs.front.arrays.operands import copy
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, convert
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Absent,
    Rows,
    Scalar,
    Scope,
    Series,
    Tensor,
    Yield,
    like,
)
from tailrace.hw.programs.front.python import choices
from tailrace.hw.programs.front.python.imports import CONSTANT, imported
from tailrace.hw.programs.front.python.liveness import Liveness, Names
from tailrace.hw.programs.ir.channels import Assign, Name
from tailrace.hw.programs.ir.values import Line, Value, symbol

# These variables, which no user can name, say that the rest of a block is skipped, that the innermost loop
# ends, and that the function returns its result.
SKIPS, BREAKS, RETURNS, RESULT = "<skips>", "<breaks>", "<returns>", "<result>"
FLAGS = (SKIPS, BREAKS, RETURNS)

USED_UP = "an iterator can be gone over only once; make it anew for each use, or make a list() of it"

_OWN_PACKAGE = "tailrace.hw.programs."
_LIBRARY = "tailrace.hw.programs.library."
_UNNAMED = ("temporary", "total", "chosen", RESULT)


@dataclass
class Frame:
    """`on_jump` has the variables that are live after a `break` or `continue`."""

    b: Builder
    scope: Scope
    liveness: Liveness
    is_recursive: bool = False
    on_jump: Names = field(default_factory=frozenset)
    sink: Yield | None = None

    @property
    def is_users(self) -> bool:
        """Whether the code is not the compiler's own."""
        return not str(self.scope.globals.get("__name__")).startswith(_OWN_PACKAGE)

    def at(self, node: ast.expr | ast.stmt) -> None:
        """What follows is for this node's line, unless that is no line of the user's."""
        self.b.is_trusted = str(self.scope.globals.get("__name__")).startswith(_LIBRARY)
        if self.is_users:
            self.b.line = Line(self.scope.file, node.lineno)

    def read(self, name: str) -> Any:
        """A variable, which may still be a `Choice`."""
        scope = self._owner(name)
        if scope is not None:
            return choices.bound(self.b, scope.variables.get(name, Absent.UNBOUND), name)
        for names in (self.scope.globals, vars(builtins)):
            if name in names:
                return imported(self.b, names[name])
        raise CompileError(f"the name '{name}' is not defined")

    def write(self, name: str, item: Any) -> None:
        """Assign to a variable. It rounds to its format."""
        scope = self._owner(name)
        if scope is None:
            raise CompileError(f"'{name}' cannot be assigned to: {CONSTANT}")
        if self.is_users:
            self.b.variables.add(name)
            if isinstance(item, Series) and item.born is not None and self.liveness.reads[name] > 1:
                raise CompileError(USED_UP)
        if not self.b.is_stream:
            item = self._in_format(name, item)
        elif self.is_users:
            item = marked(self.b, name, item)
        scope.variables[name] = item
        symbols = (
            item.parts
            if isinstance(item, Scalar)
            else [item.array.memory]
            if isinstance(item, Tensor)
            else []
        )
        for own in symbols:
            if own.op == "symbol" and own.detail in _UNNAMED and (self.is_users or self.sink):
                own.detail = name

    def flag(self, name: str) -> Value:
        """The condition on which the flag is set."""
        item = self.scope.variables[name]
        return self.b.facts.decide(as_scalar(self.b, False if item is Absent.DEAD else item).value)

    def set_flags(self, value: Any, *names: str) -> None:
        """These, or all."""
        self.scope.variables.update(dict.fromkeys(names or FLAGS, value))

    def going_on(self, run: Callable[[], Any]) -> Callable[[], Any]:
        """The function, for a path on which no flag is set."""

        def path() -> Any:
            self.set_flags(False)
            self.scope.variables[RESULT] = Absent.DEAD
            return run()

        return path

    def keep(self, live: Names) -> None:
        """Forget all other variables."""
        for name in sorted(self.scope.locals - live - self.liveness.captured):
            self.scope.variables[name] = Absent.DEAD

    def _owner(self, name: str) -> Scope | None:
        scope: Scope | None = self.scope
        while scope is not None and name not in scope.locals:
            scope = None if scope.outer.get(name) is ast.Global else scope.parent
        return scope

    def _in_format(self, name: str, item: Any) -> Any:
        format = self.b.types.named.get(name) if self.is_users else None
        if format is not None and isinstance(item, NUMBERS):
            x = as_scalar(self.b, item)
            item = item if x.dtype.is_whole else x
        if not isinstance(item, Scalar | Tensor) or item.dtype.is_whole:
            return item
        dtype = item.dtype if format is None else replace(item.dtype, format=format)
        if isinstance(item, Scalar):
            return convert(self.b, item, dtype)
        if item.array.element == dtype.type:
            return item
        if item.array.memory.detail not in (*_UNNAMED, "constant") and item.dtype != dtype:
            raise CompileError(
                f"'{name}' is to be in {format}, but is a view of an array in {item.dtype.format}; "
                "give both one format, or assign a .copy()"
            )
        return copy(self.b, item, dtype)


def marked(b: Builder, name: str, item: Any) -> Any:
    """What a stream's variable or field holds. The pass that gives out formats finds it by these marks."""
    has_format, array = (
        name in (b.stream_formats or ()),
        item.fields["room"] if isinstance(item, Rows) else item,
    )
    b.variables.add(name)
    if isinstance(item, Rows) and array.array.memory.detail in _UNNAMED:
        array.array.memory.detail = name
    if isinstance(array, Tensor) and has_format:
        if array.array.memory in b.constants:
            item = array = copy(b, array)
        b.emit(Name, array.array.memory, name)
    if has_format and isinstance(item, tuple | list):
        items = [marked(b, name, part) for part in item]
        if isinstance(item, tuple) or id(item) in b.frozen:
            return like(item, items)
        item[:] = items
    if has_format and isinstance(item, NUMBERS) and not as_scalar(b, item).dtype.is_whole:
        item = as_scalar(b, item)
    if not isinstance(item, Scalar) or item.dtype.kind == "b" or (item.dtype.is_whole and not has_format):
        return item
    results = tuple(symbol(name, item.dtype.type if item.dtype.is_whole else x.type) for x in item.parts)
    for result, part in zip(results, item.parts, strict=True):
        b.emit(Assign, result, part, name)
    return Scalar(item.dtype, results)
