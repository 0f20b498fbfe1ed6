"""Settle which of several types a value has, at the point where it is used."""

from dataclasses import replace
from enum import Enum
from typing import Any

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError, StoppedError
from tailrace.hw.programs.front.objects import NUMBERS, Absent, Choice, Option, contents, described, like
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value


def bound(b: Builder, item: Any, name: str) -> Any:
    """What a variable holds. The run raises where it was never assigned."""
    message = f"the variable '{name}' is used before it is assigned"
    if item is Absent.UNBOUND or item is Absent.DEAD:
        raise StoppedError(UnboundLocalError, message, b.line)
    if item is Absent.SHARED:
        raise CompileError(f"'{name}' {item.value}; yield it from there, or use `yield from`")
    return without(b, item, Absent.UNBOUND, UnboundLocalError, message)


def items_of(item: Any) -> list[Any]:
    """All that it may be."""
    return [option.item for option in item.options] if isinstance(item, Choice) else [item]


def is_name(item: Any) -> bool:
    """Whether it is None, a string or a member of an Enum: something that equals only itself."""
    return item is None or (isinstance(item, str | Enum) and not isinstance(item, NUMBERS))


def when_is(item: Any, constant: Any) -> Value:
    """The condition on which the item is that very object."""
    options = item.options if isinstance(item, Choice) else [Option(TRUE, item)]
    return next((when for when, option in options if option is constant), FALSE)


def without(b: Builder, item: Any, constant: Any, exception: type[Exception], message: str) -> Any:
    """The item, after a check that it is not that object."""
    if not isinstance(item, Choice):
        return item
    b.check(~when_is(item, constant), exception, message)
    options = [x for x in item.options if x.item is not constant and b.facts.decide(x.when) is not FALSE]
    if not options:
        raise StoppedError(exception, message, b.line)
    certain = [x.item for x in options if len(options) == 1 or b.facts.proves(x.when)]
    return certain[0] if certain else replace(item, options=tuple(options))


def settled(b: Builder, item: Any) -> Any:
    """The item with one type, which the run then checks, or else a refusal."""
    if not isinstance(item, Choice):
        return item
    if b.facts.proves(when_is(item, None)):
        return None
    item = without(b, item, None, TypeError, "this value is None")
    if not isinstance(item, Choice):
        return item
    kinds = " or ".join(described(option.item) for option in item.options)
    taken = [option for option in item.options if b.specialisation.in_example(option.when)]
    if item.after_loop and not all(map(is_name, items_of(item))):
        taken = [item.options[-1]]
        message = (
            f"this value is {kinds}, by how many turns a loop ran; give it its last type before the loop"
        )
    elif taken:
        message = f"this value is {kinds}, by the arguments, and must be what it was in the example"
    else:
        refusal = CompileError(
            f"this value is {kinds}, by the path that the run takes; "
            "give it one type, rank and dtype on all paths"
        )
        raise b.unrolling(refusal, item.options[0].when)
    b.check(taken[0].when, TypeError, message)
    return taken[0].item


def settled_within(b: Builder, item: Any) -> Any:
    """The same, at any depth of tuples and lists."""
    item = settled(b, item)
    if isinstance(item, tuple | list) and any(isinstance(part, Choice) for part in contents(item)):
        return like(item, [settled_within(b, part) for part in item])
    return item
