"""Calls: by a rule, by interpreting the function, or by Python at compile time."""

import ast
import dataclasses
import functools
import inspect
import sys
from collections.abc import Sequence
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays.elementwise import call_ufunc
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import (
    Absent,
    Bound,
    Closure,
    Record,
    Scope,
    Series,
    Source,
    Yield,
    described,
    is_static,
)
from tailrace.hw.programs.front.python import choices, generators, iteration, wholes
from tailrace.hw.programs.front.python.catching import without_try
from tailrace.hw.programs.front.python.expressions import unsettled
from tailrace.hw.programs.front.python.frames import RESULT, Frame
from tailrace.hw.programs.front.python.host import exported, on_host
from tailrace.hw.programs.front.python.imports import closure_of, imported
from tailrace.hw.programs.front.python.liveness import liveness_of
from tailrace.hw.programs.front.python.purity import folds, is_pure, remedy_for
from tailrace.hw.programs.front.python.statements import execute
from tailrace.hw.programs.front.registry import CALLABLES, LIBRARY, RULES, STREAMED
from tailrace.hw.programs.ir.values import Line

MOST_DEPTH = 40
"""Calls within calls, each of which is written out."""
MOST_CALLS = 20_000

_WRITTEN_FOR_PROGRAMS = (
    "tailrace.hw.programs.",
    "tailrace.designs.",
    "tailrace.golden.",
)
_ELEMENTWISE = (np.angle, np.clip, np.imag, np.real)
_INSTALLED = ("numpy", "scipy", *sys.stdlib_module_names)


def call(b: Builder, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What the call gives, which may be a `Choice`."""
    match function:
        case Closure():
            return _interpret(b, function, args, kwargs)
        case Bound():
            return call(b, function.function, *function.args, *args, **function.kwargs | kwargs)
        case functools.partial():
            given = Bound(function.func, imported(b, function.args), imported(b, function.keywords))
            return call(b, given, *args, **kwargs)
        case MethodType(__name__="model", __self__=hardware) if isinstance(hardware, tuple(CALLABLES)):
            return call(b, hardware, *args, **kwargs)
        case Record() if "__call__" in dir(function.cls):
            return call(b, function.cls.__call__, function, *args, **kwargs)
    if not callable(function):
        raise CompileError(f"{described(function)} cannot be called")
    has_rule = type(function).__hash__ is not None and (function in RULES or function in LIBRARY)
    if not has_rule and is_interpreted(function):
        return _call_python(b, function, args, kwargs)
    args = choices.settled_within(b, args)
    kwargs = {name: choices.settled_within(b, item) for name, item in kwargs.items()}
    if str(getattr(function, "__module__", "")).startswith("numpy"):
        args = tuple(iteration.as_list(b, x) if isinstance(x, Series) else x for x in args)
    if b.is_stream and function in STREAMED:
        result = _by_rule(function, STREAMED[function], (b, *args), kwargs)
        if result is not NotImplemented:
            return result
    is_elementwise = isinstance(function, np.ufunc) and function.nout == 1 and not function.signature
    if (
        (is_elementwise or function in _ELEMENTWISE)
        and not kwargs
        and any(isinstance(x, Source) for x in args)
    ):
        return wholes.mapped(b, function, args)
    if folds(function) and is_static((args, kwargs)):
        return on_host(b, function, *args, **kwargs)
    if function in RULES:
        return _by_rule(function, RULES[function], (b, *args), kwargs)
    if function in LIBRARY:
        return _call_python(b, LIBRARY[function], args, kwargs)
    if isinstance(function, np.ufunc):
        return _by_rule(function, call_ufunc, (b, function, *args), kwargs)
    for kind, rule in CALLABLES.items():
        if isinstance(function, kind):
            return _by_rule(function, rule, (b, function, *args), kwargs)
    constants = exported(b, args), {name: exported(b, item) for name, item in kwargs.items()}
    if is_pure(function) and is_static(constants) and "out" not in kwargs:
        return on_host(b, function, *constants[0], **constants[1])
    raise CompileError(f"{name_of(function)} cannot be compiled; {remedy_for(function)}")


def name_of(function: Any) -> str:
    """As a user would write it."""
    name = getattr(function, "__name__", type(function).__name__)
    module = str(getattr(function, "__module__", None) or "builtins").partition("._")[0]
    return name if module in ("builtins", "__main__") else f"{module.replace('numpy', 'np')}.{name}"


def is_interpreted(function: Any) -> bool:
    """Whether it is a function or class of the user's, or of ours, or an object whose class is."""
    if any(isinstance(function, kind) for kind in CALLABLES):
        return False
    if isinstance(function, MethodType):
        return is_interpreted(function.__func__)
    if function is SimpleNamespace or hasattr(function, "_make") or hasattr(function, "py_func"):
        return True
    if isinstance(function, FunctionType):
        module = str(function.__globals__.get("__name__"))
    elif hasattr(function, "cache_info"):
        return is_interpreted(function.__wrapped__)
    elif isinstance(function, type):
        module = function.__module__
    else:
        return isinstance(type(function).__call__, FunctionType) and is_interpreted(type(function))
    is_ours = module.startswith("tailrace.") and not module.startswith(_WRITTEN_FOR_PROGRAMS)
    return module == "__main__" or not (module.partition(".")[0] in _INSTALLED or is_ours)


def _call_python(b: Builder, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, FunctionType):
        return _interpret(b, closure_of(b, function), args, kwargs)
    if isinstance(function, MethodType):
        return call(b, function.__func__, function.__self__, *args, **kwargs)
    if isinstance(function, type):
        return _construct(b, function, args, kwargs)
    for name in ("py_func", "__wrapped__"):  # Numba's functions, and cached ones
        if hasattr(function, name):
            return call(b, getattr(function, name), *args, **kwargs)
    return call(b, type(function).__call__, function, *args, **kwargs)


def _construct(b: Builder, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if issubclass(cls, tuple):
        return cls(*args, **kwargs)
    record = Record(cls, {})
    if cls is SimpleNamespace:
        record.fields.update(*args, **kwargs)
    elif hasattr(cls, "__dataclass_fields__") and cls.__init__.__code__.co_filename.startswith("<"):
        given = inspect.signature(cls).bind(*args, **kwargs).arguments
        for field in dataclasses.fields(cls):
            if field.name in given or field.default is not dataclasses.MISSING:
                record.fields[field.name] = given.get(field.name, imported(b, field.default))
            elif field.default_factory is not dataclasses.MISSING:
                record.fields[field.name] = call(b, field.default_factory)
        if hasattr(cls, "__post_init__"):
            call(b, cls.__post_init__, record)
    elif cls.__init__ is not object.__init__ or args or kwargs:
        call(b, cls.__init__, record, *args, **kwargs)
    return record


def _by_rule(function: Any, rule: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        _signature(rule).bind(*args, **kwargs)
    except TypeError as error:
        raise CompileError(_miscalled(name_of(function), error)) from None
    return rule(*args, **kwargs)


_signature = functools.cache(inspect.signature)


def _miscalled(name: str, error: TypeError) -> str:
    is_keyword = "unexpected keyword" in str(error)
    return f"{name} cannot be called this way in a program: {error}" + "; leave it out" * is_keyword


@functools.lru_cache(maxsize=1024)
def _signature_of(node: ast.FunctionDef | ast.Lambda, optional: frozenset[str]) -> inspect.Signature:
    own, kind = node.args, inspect.Parameter
    groups: list[tuple[Sequence[ast.arg | None], Any]] = [
        (own.posonlyargs, kind.POSITIONAL_ONLY),
        (own.args, kind.POSITIONAL_OR_KEYWORD),
        ([own.vararg], kind.VAR_POSITIONAL),
        (own.kwonlyargs, kind.KEYWORD_ONLY),
        ([own.kwarg], kind.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [
            kind(x.arg, how, default=None if x.arg in optional else kind.empty)
            for group, how in groups
            for x in group
            if x is not None
        ]
    )


def _interpret(b: Builder, function: Closure, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not (yields := liveness_of(function.node).yields):
        return _run(b, function, args, kwargs, None)
    if not b.is_stream:
        b.line = Line(function.scope.file, yields[0].lineno)
        raise CompileError(
            f"{function.name} is a generator; fill an array in a loop and return that, or use tr.stream"
        )
    sink, b.delegate = b.delegate, None
    run = functools.partial(_run, b, function, args, kwargs)
    return run(sink) if sink else generators.start(b, function, (args, kwargs), run)


def _run(
    b: Builder, function: Closure, args: tuple[Any, ...], kwargs: dict[str, Any], sink: Yield | None
) -> Any:
    node, catches = without_try(function.node) if b.is_stream else (function.node, False)
    outer, liveness = function.scope, liveness_of(node)
    b.calls += 1
    if b.calls > MOST_CALLS:
        raise CompileError(f"the program has over {MOST_CALLS:,} calls once they are written out; use loops")
    if len(b.scopes) >= MOST_DEPTH:
        raise CompileError(
            f"{function.name} calls itself too deeply, and hardware has no stack; write a loop"
        )
    try:
        bound = _signature_of(node, frozenset(function.defaults)).bind(*args, **kwargs)
    except TypeError as error:
        raise CompileError(_miscalled(function.name, error)) from None
    given = dict(bound.arguments)
    bound.apply_defaults()
    scope = Scope({}, outer, outer.globals, outer.file, liveness.locals, liveness.outer, node, catches)
    frame, line, is_trusted = Frame(b, scope, liveness, sink=sink), b.line, b.is_trusted
    frame.is_recursive = (
        frame.is_users and any(own.function is node for own in b.scopes) and function.name in liveness.reads
    )
    b.scopes.append(scope)
    try:
        frame.at(node)
        for name, item in (bound.arguments | function.defaults | given).items():
            frame.write(name, item)
        if isinstance(node, ast.Lambda):
            result = unsettled(frame, node.body)
        else:
            end = ast.Return(None, lineno=node.end_lineno or node.lineno, col_offset=0)
            frame.going_on(lambda: execute(frame, [*node.body, end], frozenset()))()
            result = scope.variables[RESULT]
    finally:
        b.scopes.pop()
    b.line, b.is_trusted = line or b.line, is_trusted
    return None if result is Absent.DEAD else result
