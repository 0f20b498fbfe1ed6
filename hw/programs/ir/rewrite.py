"""Look into statements, and make changed copies of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from typing import Any, TypeVar

from tailrace.hw.programs.ir.statements import Allocate, Block, Fold, If, Load, Loop, Nest, Statement
from tailrace.hw.programs.ir.values import Value, substitute, symbol

S = TypeVar("S", bound=Statement)
T = TypeVar("T")

_BLOCKS = ("then", "otherwise", "body")


def blocks_of(statement: Statement) -> list[Block]:
    """The blocks directly inside it."""
    return [getattr(statement, name) for name in _BLOCKS if hasattr(statement, name)]


def with_blocks(statement: S, change: Callable[[Block], Iterable[Statement]]) -> S:
    """The statement with each block directly inside it changed. It is the same object if none differs."""
    new: Any = {name: tuple(change(getattr(statement, name))) for name in _BLOCKS if hasattr(statement, name)}
    return statement if list(new.values()) == blocks_of(statement) else replace(statement, **new)


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement at any depth, each before those inside it."""
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)


def results_of(statement: Statement) -> list[Value]:
    """The symbols that it defines for the statements after it."""
    match statement:
        case Allocate():
            return [statement.array.memory]
        case Load():
            return [statement.result]
        case If():
            return [merge.result for merge in statement.merges]
        case Loop():
            return [carried.final for carried in statement.carried]
        case Fold():
            return [reduction.result for reduction in statement.reductions]
    return list(getattr(statement, "results", ()))


def locals_of(statement: Statement) -> list[Value]:
    """The symbols that it defines for its own inside."""
    match statement:
        case Loop():
            return [statement.index, *(carried.current for carried in statement.carried)]
        case Nest():
            return [axis.index for axis in statement.axes]
        case Fold():
            operands = [operand for r in statement.reductions for operand in (r.left, r.right)]
            return [*(axis.index for axis in statement.axes), *operands]
    return []


def defined_in(block: Iterable[Statement]) -> list[Value]:
    """Every symbol that is defined at any depth."""
    return [value for statement in walk(block) for value in locals_of(statement) + results_of(statement)]


def values_in(item: Any) -> Iterator[Value]:
    """Every value that a statement, an array or a tuple of them names, at any depth. Definitions count."""
    if isinstance(item, Value):
        yield item
    elif isinstance(item, Statement):
        for field in fields(item):
            yield from values_in(getattr(item, field.name))
    elif isinstance(item, tuple | list):
        for part in item:
            yield from values_in(part)


def free_symbols(block: Block) -> set[Value]:
    """The symbols that the block uses and does not define."""
    return {symbol for value in values_in(block) for symbol in value.symbols}.difference(defined_in(block))


def mapped(item: T, change: Callable[[Value], Value]) -> T:
    """A statement, an array or a tuple of them, with every value changed, at any depth."""
    new: Any = item
    if isinstance(item, Value):
        new = change(item)
    elif isinstance(item, Statement):
        new = replace(
            item, **{field.name: mapped(getattr(item, field.name), change) for field in fields(item)}
        )
    elif isinstance(item, tuple):
        new = getattr(item, "_make", tuple)(mapped(part, change) for part in item)
    result: T = new
    return result


def substituted(item: T, replacements: dict[Value, Value]) -> T:
    """A statement, an array or a tuple of them, with some values replaced. See `values.substitute`."""
    return mapped(item, lambda value: substitute(value, replacements))


def copied(block: Block, replacements: dict[Value, Value]) -> Block:
    """The block with some values replaced, and a new symbol for each that it defines.

    Afterwards, `replacements` carries a value from the end of the block over to the copy.
    """
    for old in defined_in(block):
        replacements[old] = symbol(old.detail, old.type)
    return substituted(block, replacements)
