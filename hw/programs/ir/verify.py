"""Find the compiler's own mistakes: symbols used out of scope or defined twice, and wrong types."""

from collections.abc import Iterable

from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import values_in, walk
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Block,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Routine,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.text import text
from tailrace.hw.programs.ir.values import BOOL, Integer, Type, Value


class MalformedError(AssertionError):
    """A routine breaks a rule of the form. That is never the user's fault."""


def verify(routine: Routine) -> Routine:
    """The routine, if it is well formed."""
    verifier = _Verifier()
    known = verifier.define(frozenset(), input_symbols(routine))
    verifier.use(verifier.block(routine.body, known), routine.outputs)
    return routine


def verify_block(block: Block, known: Iterable[Value]) -> Block:
    """The block, if it is well formed where these symbols are known."""
    verifier = _Verifier()
    verifier.block(block, verifier.define(frozenset(), known))
    return block


def input_symbols(routine: Routine) -> list[Value]:
    """The scalars, and each array's address and lengths, each once."""
    named = [v for x in routine.inputs for v in ((x.memory, *x.shape) if isinstance(x, Array) else (x,))]
    return list(dict.fromkeys(value for value in named if value.constant is None))


class _Verifier:
    def __init__(self) -> None:
        self.defined: set[Value] = set()
        self.statement: Statement | None = None

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            place = "the inputs or outputs" if self.statement is None else text(self.statement)
            raise MalformedError(f"{complaint}, in\n{place}")

    def define(self, known: frozenset[Value], symbols: Iterable[Value]) -> frozenset[Value]:
        symbols = list(symbols)
        for symbol in symbols:
            self.require(symbol.op == "symbol", f"{symbol!r} is defined, but is no symbol")
            self.require(symbol not in self.defined, f"{symbol!r} is defined twice")
            self.defined.add(symbol)
        return known.union(symbols)

    def use(self, known: frozenset[Value], *items: object) -> None:
        unknown = {symbol for value in values_in(items) for symbol in value.symbols} - known
        self.require(not unknown, f"{sorted(map(repr, unknown))} are not known here")

    def fit(self, type: Type, *values: Value) -> None:
        for value in values:
            both_integers = isinstance(type, Integer) and isinstance(value.type, Integer)
            fits = (
                type.holds(value.range) if isinstance(type, Integer) and both_integers else type == value.type
            )
            self.require(fits, f"{value!r} is {value.type}, and {type} is needed")

    def count(self, count: Value) -> None:
        self.require(isinstance(count.type, Integer) and not count.range.signed, f"{count!r} may be negative")

    def block(self, block: Block, known: frozenset[Value]) -> frozenset[Value]:
        outer = self.statement
        for self.statement in block:
            known = self.define(known, self.results(self.statement, known))
        self.statement = outer
        return known

    def results(self, s: Statement, known: frozenset[Value]) -> list[Value]:
        match s:
            case Allocate():
                array = s.array
                self.use(known, array.shape)
                is_contiguous = array == Array.contiguous(array.memory, array.element, array.shape)
                self.require(is_contiguous, "a new array is not contiguous")
                for length in array.shape:
                    self.count(length)
                return [array.memory]
            case Load():
                self.access(s, known)
                self.fit(s.result.type, Value("symbol", (), "the element", s.array.element))
                return [s.result]
            case Store():
                self.access(s, known)
                self.use(known, s.value)
                self.fit(s.array.element, s.value)
            case Check():
                self.use(known, s.condition)
                self.fit(BOOL, s.condition)
            case Exchange():
                self.use(known, *values_in((s.arrays, s.scalars)))
                return list(s.results)
            case Offload():
                self.use(known, *values_in(s.work))
                self.use(self.block(s.body, known), s.results)
                self.defined.difference_update(s.results)
                return list(s.results)
            case If():
                return self.branches(s, known)
            case Loop():
                return self.loop(s, known)
            case Nest():
                self.points(s, known)
            case Fold():
                return self.fold(s, known)
        return []

    def access(self, s: Load | Store, known: frozenset[Value]) -> None:
        self.use(known, s.array, s.indices, s.when)
        self.fit(BOOL, s.when)
        self.require(len(s.indices) == len(s.array.shape) == len(s.array.strides), "the ranks differ")
        are_integers = all(isinstance(value.type, Integer) for value in values_in((s.array, s.indices)))
        self.require(are_integers, "an index or a layout is no integer")

    def branches(self, s: If, known: frozenset[Value]) -> list[Value]:
        self.use(known, s.condition)
        self.fit(BOOL, s.condition)
        self.use(self.block(s.then, known), [merge.if_true for merge in s.merges])
        self.use(self.block(s.otherwise, known), [merge.if_false for merge in s.merges])
        for merge in s.merges:
            self.fit(merge.result.type, merge.if_true, merge.if_false)
        return [merge.result for merge in s.merges]

    def loop(self, s: Loop, known: frozenset[Value]) -> list[Value]:
        self.use(known, s.count, [carried.initial for carried in s.carried])
        if s.count is not None:
            self.count(s.count)
        inside = self.block(s.body, self.define(known, [s.index, *(c.current for c in s.carried)]))
        self.use(inside, s.stop, [carried.next for carried in s.carried])
        self.fit(BOOL, s.stop)
        for carried in s.carried:
            self.fit(carried.current.type, carried.initial, carried.next)
            self.fit(carried.final.type, carried.initial, carried.next)
            self.require(carried.distance >= 1, "a distance is below 1")
        return [carried.final for carried in s.carried]

    def points(self, s: Nest | Fold, known: frozenset[Value]) -> frozenset[Value]:
        self.require(bool(s.axes), "there is no axis")
        self.use(known, [axis.count for axis in s.axes])
        for axis in s.axes:
            self.count(axis.count)
        self.require(not any(isinstance(x, Allocate) for x in walk(s.body)), "the body allocates")
        return self.block(s.body, self.define(known, [axis.index for axis in s.axes]))

    def fold(self, s: Fold, known: frozenset[Value]) -> list[Value]:
        self.require(s.ways.bit_count() == 1, "the ways are no power of two")
        self.use(self.points(s, known), [r.term for r in s.reductions])
        self.use(known, [r.identity for r in s.reductions])
        operands = self.define(known, [operand for r in s.reductions for operand in (r.left, r.right)])
        self.use(operands, [r.combined for r in s.reductions])
        for r in s.reductions:
            self.require(r.left.type == r.right.type == r.result.type, "a reduction's symbols differ in type")
            self.fit(r.result.type, r.term, r.identity, r.combined)
        return [r.result for r in s.reductions]
