"""Routines as text for people to read. Nothing parses it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import values_in
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Axis,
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
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value, postorder

LONGEST_REPEATED = 24
"""An expression of more characters gets a name if it is used twice."""
LONGEST_UNNAMED = 72

_INFIX = {
    "multiply": "*",
    "floor_divide": "//",
    "remainder": "%",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shift_left": "<<",
    "shift_right": ">>",
    "less": "<",
    "equal": "==",
}


def text(item: Routine | Block | Statement | Value) -> str:
    """In a notation like Python's. Symbols that share a name are told apart as `x`, `x.1`, `x.2`."""
    printer = _Printer(item)
    if isinstance(item, Routine):
        printer.routine(item)
    elif isinstance(item, Value):
        printer.say(printer.value(item))
    else:
        printer.block(item if isinstance(item, tuple) else (item,))
    return "\n".join(printer.lines)


class _Printer:
    def __init__(self, item: Routine | Block | Statement | Value) -> None:
        roots = list(values_in((item.body, item.outputs) if isinstance(item, Routine) else item))
        self.uses = Counter(roots + [operand for value in postorder(roots) for operand in value.operands])
        self.lines: list[str] = []
        self.depth = 0
        self.names: dict[Value, str] = {}
        self.namesakes: Counter[str] = Counter()
        self.spelled: dict[Value, str] = {}  # in the blocks that are open
        self.bare: set[Value] = set()  # those that need no parentheses

    def say(self, line: str, statement: Statement | None = None) -> None:
        origin = f"  # line {statement.origin.number}" if statement and statement.origin else ""
        self.lines.append("    " * self.depth + line + origin)

    @contextmanager
    def inside(self, head: str, statement: Statement | None = None) -> Iterator[None]:
        self.say(head + ":", statement)
        outer, self.spelled = self.spelled, dict(self.spelled)
        self.depth += 1
        yield
        self.depth -= 1
        self.spelled = outer

    def routine(self, routine: Routine) -> None:
        inputs = (self.array(x) if isinstance(x, Array) else self.typed(x) for x in routine.inputs)
        with self.inside(f"routine {routine.name}({', '.join(inputs)})"):
            self.block(routine.body)
            outputs = (self.array(x) if isinstance(x, Array) else self.value(x) for x in routine.outputs)
            self.say(f"return {', '.join(outputs)}")

    def block(self, block: Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, s: Statement) -> None:
        match s:
            case Allocate():
                self.say(f"allocate {self.array(s.array)}", s)
            case Load():
                self.say(f"{self.value(s.result)} = {self.element(s)}{self.when(s)}", s)
            case Store():
                self.say(f"{self.element(s)} = {self.value(s.value)}{self.when(s)}", s)
            case Check():
                self.say(f"check {self.value(s.condition)} or {s.exception.__name__}({s.message!r})", s)
            case If():
                self.branches(s)
            case Loop():
                self.loop(s)
            case Nest():
                with self.inside(f"nest {self.axes(s.axes)}", s):
                    self.block(s.body)
            case Fold():
                self.fold(s)
            case Exchange():
                results = "".join(f"{self.value(x)}, " for x in s.results)
                arguments = (*(array.memory for array in s.arrays), *s.scalars)
                self.say(f"{results}= {s.block.name}({', '.join(map(self.value, arguments))})", s)
            case Offload():
                with self.inside(f"offload {type(s.kind).__name__}", s):
                    self.block(s.body)
            case _:
                self.say(repr(s), s)

    def branches(self, s: If) -> None:
        with self.inside(f"if {self.value(s.condition)}", s):
            self.block(s.then)
            for merge in s.merges:
                self.say(f"{self.typed(merge.result)} = {self.value(merge.if_true)}")
        if s.otherwise or s.merges:
            with self.inside("else"):
                self.block(s.otherwise)
                for merge in s.merges:
                    self.say(f"{self.typed(merge.result)} = {self.value(merge.if_false)}")

    def loop(self, s: Loop) -> None:
        head = f"loop {self.value(s.index)}" + ("" if s.count is None else f" < {self.value(s.count)}")
        starts = [f"{self.typed(c.current)} = {self.value(c.initial)}" for c in s.carried]
        with self.inside(head + " overlapped" * s.overlaps + " with " * bool(starts) + ", ".join(starts), s):
            self.block(s.body)
            for c in s.carried:
                delay = f" after {c.distance} turns" * (c.distance != 1)
                names = f"{self.value(c.current)}{delay}, finally {self.value(c.final)}"
                self.say(f"next {names} = {self.value(c.next)}")
            if s.stop is not FALSE:
                self.say(f"stop if {self.value(s.stop)}")

    def fold(self, s: Fold) -> None:
        with self.inside(f"fold {self.axes(s.axes)}" + f" in {s.ways} ways" * (s.ways != 1), s):
            self.block(s.body)
            for r in s.reductions:
                self.say(
                    f"{self.typed(r.result)} = {self.value(r.combined)} for {self.value(r.left)} from "
                    f"{self.value(r.identity)}, {self.value(r.right)} in {self.value(r.term)}"
                )

    def axes(self, axes: Iterable[Axis]) -> str:
        return ", ".join(f"{self.value(axis.index)} < {self.value(axis.count)}" for axis in axes)

    def array(self, array: Array) -> str:
        return f"{self.value(array.memory)}: {array.element}[{self.values(array.shape)}]{self.layout(array)}"

    def element(self, s: Load | Store) -> str:
        return f"{self.operand(s.array.memory)}[{self.values(s.indices)}]{self.layout(s.array)}"

    def layout(self, array: Array) -> str:
        if array == Array.contiguous(array.memory, array.element, array.shape):
            return ""
        return f"{{strides ({self.values(array.strides)}) from {self.value(array.offset)}}}"

    def when(self, s: Load | Store) -> str:
        return "" if s.when is TRUE else f" when {self.value(s.when)}"

    def typed(self, symbol: Value) -> str:
        return f"{self.value(symbol)}: {symbol.type}"

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def value(self, root: Value) -> str:
        """Its spelling, after lines that name its long parts."""
        for value in postorder([root], self.spelled):
            spelling = self.spelled[value] = self.spell(value)
            longest = LONGEST_REPEATED if self.uses[value] > 1 else LONGEST_UNNAMED
            if value.operands and len(spelling) > longest:
                self.spelled[value] = self.name(value, "%")
                self.bare.add(value)
                self.say(f"{self.spelled[value]} = {spelling}")
        return self.spelled[root]

    def operand(self, value: Value) -> str:
        is_infix = (value.op == "linear" or value.op in _INFIX) and value not in self.bare
        return f"({self.value(value)})" if is_infix else self.value(value)

    def name(self, value: Value, stem: str) -> str:
        if value not in self.names:
            earlier = self.namesakes[stem]
            self.namesakes[stem] += 1
            self.names[value] = f"%{earlier}" if stem == "%" else f"{stem}.{earlier}" if earlier else stem
        return self.names[value]

    def spell(self, value: Value) -> str:
        match value.op:
            case "symbol":
                return self.name(value, value.detail)
            case "constant":
                type = value.type
                return str(value.detail if isinstance(type, Integer) else type.decode(value.detail).item())
            case "linear":
                return self.sum(value)
            case "xor" if value.operands[0] is TRUE and value.range.width == 1:
                return f"not {self.operand(value.operands[1])}"
            case op if op in _INFIX:
                return f" {_INFIX[op]} ".join(map(self.operand, value.operands))
            case "wrap" | "within" | "bits":
                return f"{value.op}({self.values(value.operands)}, {value.type})"
            case "primitive":
                name, detail = value.detail
                extra = [value.type] if name == "cast" else [detail] * isinstance(detail, str | int | float)
                return f"{name}({', '.join([self.values(value.operands), *map(str, extra)])})"
        return f"{value.op}({self.values(value.operands)})"

    def sum(self, value: Value) -> str:
        coefficients, offset = value.detail
        terms = [
            (c, f"{abs(c)}*" * (abs(c) != 1) + self.operand(x))
            for c, x in zip(coefficients, value.operands, strict=True)
        ]
        terms += [(offset, str(abs(offset)))] * bool(offset)
        return " ".join(f"{'-' if c < 0 else '+'} {term}" for c, term in terms).removeprefix("+ ")
