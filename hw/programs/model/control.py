"""A linked routine as LLVM assembly.

The function is `i32 run(ptr bank, i64 size, ptr registers, ptr meter, ptr exchange)`, and returns the status.
Each register takes whole 64-bit limbs. `meter` is two 64-bit words that another thread may use meanwhile: the
function counts its loops' turns in the first, and returns `Status.RUNNING` soon after they exceed the second.
`exchange` is a function that carries out an `Exchange`, and says whether the run may go on.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from tailrace.cores.graph.jit import MachineCode
from tailrace.cores.limbs import limb_count
from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import (
    Axis,
    Block,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import FALSE, INT64, TRUE, Integer, Type, Value, minimum, postorder
from tailrace.hw.programs.link import Linked
from tailrace.hw.programs.model.arithmetic import NATIVE, Arithmetic, container, llvm_type

ENDLESS = 2**63 - 1
"""More turns than any run will make."""


def translate(linked: Linked) -> tuple[str, list[MachineCode]]:
    """The assembly, and the functions that it calls by their addresses."""
    writer = _Writer(linked)
    return writer.function(), list(writer.arithmetic.functions.values())


def exchanges(linked: Linked) -> list[Exchange]:
    """By their numbers."""
    return [statement for statement in walk(linked.body) if isinstance(statement, Exchange)]


@dataclass
class _Scope:
    """A block that is being written. Its lines join its parent's when it ends."""

    is_loop: bool
    names: dict[Value, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)


class _Writer:
    """Whatever control flow hands on goes through the stack, which LLVM turns into registers."""

    def __init__(self, linked: Linked) -> None:
        self.linked, self.arithmetic = linked, Arithmetic()
        self.emit = self.arithmetic.emit
        self.scopes = [_Scope(is_loop=False)]
        self.names = self.arithmetic.names = ChainMap(self.scopes[0].names)
        self.arithmetic.lines = self.scopes[0].lines
        self.depths: dict[Value, int] = {}  # of the scope that defines each symbol
        self.variables: list[str] = []
        self.exits: set[int] = set()

    def function(self) -> str:
        limb = 0
        for register in self.linked.registers:
            address, bits = (
                self.emit(f"getelementptr i64, ptr %registers, i64 {limb}"),
                container(register.type),
            )
            pattern = self.emit(f"load i{bits}, ptr {address}, align 8")
            self.define(register, self.arithmetic.from_pattern(pattern, bits, register.type))
            limb += limb_count(register.type.width)
        self.block(self.linked.body)
        lines = [
            "define i32 @run(ptr noalias %bank, i64 %size, ptr noalias %registers, ptr %meter, "
            "ptr %exchange) nounwind {",
            *self.variables,
            "%limit = getelementptr i64, ptr %meter, i64 1",
            "%turns = alloca i64",
            "store i64 0, ptr %turns",
            *self.scopes[0].lines,
            f"ret i32 {Status.DONE}",
            *(f"exit{status}:\nret i32 {status}" for status in sorted(self.exits)),
            "}",
            *sorted(self.arithmetic.definitions),
            '!0 = !{!"branch_weights", i32 2000, i32 1}',
        ]
        return "\n".join(lines)

    # Values

    def define(self, symbol: Value, name: str) -> None:
        self.scopes[-1].names[symbol], self.depths[symbol] = name, len(self.scopes) - 1

    def ready(self, value: Value) -> Value:
        """Computes it, each part of it just outside the loops that do not change that part."""
        for part in postorder([value], self.names):
            if part.operands:
                depth = max(self.depths[symbol] for symbol in part.symbols)
                while depth + 1 < len(self.scopes) and not self.scopes[depth + 1].is_loop:
                    depth += 1
                self.arithmetic.lines = self.scopes[depth].lines
                self.scopes[depth].names[part] = self.arithmetic.compute(part)
        self.arithmetic.lines = self.scopes[-1].lines
        return value

    def get(self, value: Value, type: Type) -> str:
        return self.arithmetic.get(self.ready(value), type)

    def integer(self, value: Value, bits: int = 64) -> str:
        return self.arithmetic.integer(self.ready(value), bits)

    def variable(self, type: Type, count: int = 1) -> str:
        name = self.arithmetic.fresh("%variable")
        self.variables.append(f"{name} = alloca [{count} x {llvm_type(type)}]")
        return name

    def entry(self, variable: str, type: Type, turn: str, count: int) -> str:
        """The entry of a ring that this turn uses."""
        if count == 1:
            return variable
        return self.emit(
            f"getelementptr {llvm_type(type)}, ptr {variable}, i64 {self.emit(f'urem i64 {turn}, {count}')}"
        )

    def read(self, address: str, type: Type) -> str:
        return self.emit(f"load {llvm_type(type)}, ptr {address}")

    def write(self, address: str, type: Type, value: Value) -> None:
        self.say(f"store {llvm_type(type)} {self.get(value, type)}, ptr {address}")

    def filled(self, type: Type, count: int, value: Value) -> str:
        variable = self.variable(type, count)
        for turn in range(count):
            self.write(self.entry(variable, type, str(turn), count), type, value)
        return variable

    # Control flow

    def say(self, *lines: str) -> None:
        self.scopes[-1].lines += lines

    def labels(self, *stems: str) -> list[str]:
        return [self.arithmetic.fresh(stem) for stem in stems]

    @contextmanager
    def scope(self, *, is_loop: bool = False) -> Iterator[None]:
        scope = _Scope(is_loop)
        self.scopes.append(scope)
        self.names.maps.insert(0, scope.names)
        self.arithmetic.lines = scope.lines
        yield
        del self.scopes[-1], self.names.maps[0]
        self.arithmetic.lines = self.scopes[-1].lines
        self.say(*scope.lines)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        if condition is TRUE:
            yield
            return
        then, after = self.labels("then", "after")
        self.say(f"br i1 {self.integer(condition, 1)}, label %{then}, label %{after}", f"{then}:")
        with self.scope():
            yield
        self.say(f"br label %{after}", f"{after}:")

    def require(self, condition: str, status: int) -> None:
        (passed,) = self.labels("passed")
        self.exits.add(status)
        self.say(f"br i1 {condition}, label %{passed}, label %exit{status}, !prof !0", f"{passed}:")

    def count_turns(self, count: str) -> None:
        turns = self.emit(f"add i64 {self.emit('load i64, ptr %turns')}, {count}")
        self.say(f"store i64 {turns}, ptr %turns", f"store volatile i64 {turns}, ptr %meter")
        self.require(
            self.emit(f"icmp ule i64 {turns}, {self.emit('load volatile i64, ptr %limit')}"), Status.RUNNING
        )

    def repeat(self, index: Value, count: Value | None, turn: Callable[[str], Value | None]) -> None:
        """Runs `turn`, given the index, so many times, or until what it returns holds."""
        counter, limit = self.variable(FALSE.type), ENDLESS if count is None else minimum(count, ENDLESS)
        end = limit if isinstance(limit, int) else self.integer(limit)
        head, body, after = self.labels("head", "body", "after")
        self.say(f"store i64 0, ptr {counter}")
        with self.scope(is_loop=True):
            self.say(f"br label %{head}", f"{head}:")
            number = self.emit(f"load i64, ptr {counter}")
            self.say(
                f"br i1 {self.emit(f'icmp slt i64 {number}, {end}')}, label %{body}, label %{after}",
                f"{body}:",
            )
            self.define(index, self.arithmetic.resize(number, 64, container(index.type)))
            stop = turn(number)
            self.say(f"store i64 {self.emit(f'add nuw nsw i64 {number}, 1')}, ptr {counter}")
            stops = self.integer(FALSE if stop is None else stop, 1)
            self.say(f"br i1 {stops}, label %{after}, label %{head}", f"{after}:")

    def points(self, axes: Sequence[Axis], point: Callable[[], None]) -> None:
        if not axes:
            point()
            return
        if len(axes) == 1:
            self.count_turns(self.integer(axes[0].count))
        self.repeat(axes[0].index, axes[0].count, lambda _: self.points(axes[1:], point))

    # Statements

    def block(self, block: Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        match statement:
            case Load():
                self.load(statement)
            case Store():
                self.store(statement)
            case Check():
                self.require(self.integer(statement.condition, 1), self.linked.code(statement))
            case If():
                self.branches(statement)
            case Loop():
                self.loop(statement)
            case Nest():
                self.points(statement.axes, lambda: self.block(statement.body))
            case Fold():
                self.fold(statement)
            case Exchange():
                self.exchange(statement)
            case Offload() if statement.results:
                self.block(statement.body)
            case Offload():
                with self.scope():
                    self.block(statement.body)
            case _:
                raise AssertionError(f"the model cannot run {statement}")

    def exchange(self, exchange: Exchange) -> None:
        """Calls back with its number, the bank, and a table that then holds the results.

        The table has the address and length of each array, and then the scalars.
        """
        numbers = [x for array in exchange.arrays for x in (array.memory, *array.shape)] + [*exchange.scalars]
        count = max(len(numbers), len(exchange.results))
        table = self.variable(INT64, count)
        places = [self.emit(f"getelementptr i64, ptr {table}, i64 {at}") for at in range(count)]
        for value, place in zip(numbers, places, strict=False):
            self.say(f"store i64 {self.integer(value)}, ptr {place}")
        number = exchanges(self.linked).index(exchange)
        self.require(self.emit(f"call i1 %exchange(i64 {number}, ptr %bank, ptr {table})"), Status.RUNNING)
        for result, place in zip(exchange.results, places, strict=False):
            self.define(result, self.arithmetic.from_pattern(self.read(place, INT64), 64, result.type))

    def address(self, access: Load | Store) -> str:
        array = access.array
        element = self.integer(array.offset)
        for index, stride in zip(access.indices, array.strides, strict=True):
            step = self.emit(f"mul i64 {self.integer(index)}, {self.integer(stride)}")
            element = self.emit(f"add i64 {element}, {step}")
        distance = self.emit(f"mul i64 {element}, {array.element_bytes}")
        address = self.emit(f"add i64 {self.integer(array.memory)}, {distance}")
        self.require(self.emit(f"icmp ult i64 {address}, %size"), Status.BUS_ERROR)
        return self.emit(f"getelementptr i8, ptr %bank, i64 {address}")

    def load(self, load: Load) -> None:
        element, bits = load.array.element, 8 * load.array.element_bytes
        result = self.variable(load.result.type)
        self.say(f"store {llvm_type(load.result.type)} zeroinitializer, ptr {result}")
        with self.only_if(load.when):
            pattern = self.emit(f"load i{bits}, ptr {self.address(load)}, align 1")
            value = self.arithmetic.from_pattern(pattern, bits, element)
            if element not in NATIVE:
                is_signed = isinstance(element, Integer) and element.signed
                value = self.arithmetic.resize(
                    value, container(element), container(load.result.type), is_signed
                )
            self.say(f"store {llvm_type(load.result.type)} {value}, ptr {result}")
        self.define(load.result, self.read(result, load.result.type))

    def store(self, store: Store) -> None:
        width, bits = store.array.element.width, 8 * store.array.element_bytes
        with self.only_if(store.when):
            pattern = self.arithmetic.resize(self.integer(store.value, width), width, bits)
            self.say(f"store i{bits} {pattern}, ptr {self.address(store)}, align 1")

    def branches(self, statement: If) -> None:
        results = [merge.result for merge in statement.merges]
        variables = [self.variable(result.type) for result in results]
        then, otherwise, after = self.labels("then", "otherwise", "after")
        self.say(f"br i1 {self.integer(statement.condition, 1)}, label %{then}, label %{otherwise}")
        for label, block, values in (
            (then, statement.then, [merge.if_true for merge in statement.merges]),
            (otherwise, statement.otherwise, [merge.if_false for merge in statement.merges]),
        ):
            with self.scope():
                self.say(f"{label}:")
                self.block(block)
                for variable, result, value in zip(variables, results, values, strict=True):
                    self.write(variable, result.type, value)
                self.say(f"br label %{after}")
        self.say(f"{after}:")
        for variable, result in zip(variables, results, strict=True):
            self.define(result, self.read(variable, result.type))

    def loop(self, loop: Loop) -> None:
        rings = [self.filled(c.current.type, c.distance, c.initial) for c in loop.carried]
        finals = [self.filled(c.final.type, 1, c.initial) for c in loop.carried]

        def turn(number: str) -> Value:
            self.count_turns("1")
            entries = [
                self.entry(ring, c.current.type, number, c.distance)
                for ring, c in zip(rings, loop.carried, strict=True)
            ]
            for entry, carried in zip(entries, loop.carried, strict=True):
                self.define(carried.current, self.read(entry, carried.current.type))
            self.block(loop.body)
            for entry, final, carried in zip(entries, finals, loop.carried, strict=True):
                self.write(entry, carried.current.type, carried.next)
                self.write(final, carried.final.type, carried.next)
            return loop.stop

        self.repeat(loop.index, loop.count, turn)
        for final, carried in zip(finals, loop.carried, strict=True):
            self.define(carried.final, self.read(final, carried.final.type))

    def fold(self, fold: Fold) -> None:
        """The row of partial results is a ring, which starts at the number of points so far."""
        types, ways = [reduction.result.type for reduction in fold.reductions], fold.ways
        rings = [self.filled(r.result.type, ways, r.identity) for r in fold.reductions]
        counter = self.filled(FALSE.type, 1, FALSE)

        def entries(number: str) -> list[str]:
            return [self.entry(ring, type, number, ways) for ring, type in zip(rings, types, strict=True)]

        def point() -> None:
            self.block(fold.body)
            number = self.emit(f"load i64, ptr {counter}")
            self.say(f"store i64 {self.emit(f'add i64 {number}, 1')}, ptr {counter}")
            first, terms = entries(number), [self.get(r.term, r.result.type) for r in fold.reductions]
            combined = self.combine(fold, list(map(self.read, first, types)), terms)
            for entry, type, name in zip(first, types, combined, strict=True):
                self.say(f"store {llvm_type(type)} {name}, ptr {entry}")

        self.points(fold.axes, point)
        start = self.emit(f"load i64, ptr {counter}")
        row = [list(map(self.read, entries(self.emit(f"add i64 {start}, {k}")), types)) for k in range(ways)]
        while len(row) > 1:
            row = [self.combine(fold, left, right) for left, right in zip(row[::2], row[1::2], strict=True)]
        for reduction, name in zip(fold.reductions, row[0], strict=True):
            self.define(reduction.result, name)

    def combine(self, fold: Fold, lefts: list[str], rights: list[str]) -> list[str]:
        with self.scope():
            for reduction, left, right in zip(fold.reductions, lefts, rights, strict=True):
                self.define(reduction.left, left)
                self.define(reduction.right, right)
            return [self.get(reduction.combined, reduction.result.type) for reduction in fold.reductions]
