"""A circuit as LLVM assembly.

The function is `void run(ptr slots, i64 steps, i64 rows)`. Rows are independent copies of the
circuit, and the loop over them is vectorised; steps are clock cycles, which only state can tell
apart. Each `Slot` has two entries in `slots`: an address, and the bytes between its steps.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple, assert_never

from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.word import Op, Table, Word
from tailrace.cores.limbs import LIMB_BITS, limb_count

# Without its optimiser, which would merge them, LLVM takes quadratic time on a long basic block.
BLOCK_INSTRUCTIONS = 256


class Slot(NamedTuple):
    """An array that the function reads or writes, with `width` bits in each element."""

    owner: Word | Table
    width: int
    is_result: bool = False


def translate(circuit: Circuit, uniform: Collection[Word]) -> tuple[str, list[Slot]]:
    """The assembly and its slots. Inputs in `uniform` have one value for all rows."""
    writer = _Writer(uniform)
    # What all rows share comes before their loop, in which LLVM 22 takes exponential time to vectorise it.
    for word in circuit.words:
        is_source = word.op in (Op.INPUT, Op.STATE)
        if word in uniform if is_source else all(x in writer.values for x in word.operands):
            writer.values[word] = writer.compute(word)
    shared = len(writer.body)
    for word in circuit.words:
        if word not in writer.values:
            writer.values[word] = writer.compute(word)
    for word in circuit.words:
        if word.op is Op.STATE:
            writer.store(Slot(word, word.width), circuit.graph.updates[word])
    for port in circuit.results:
        for word in port.words.flat:
            assert not word.signed and word.width <= port.width
            writer.store(Slot(word, port.width, is_result=True), word)
    return writer.function(shared), list(writer.slots)


def translate_scalar(circuit: Circuit) -> str:
    """A function `run` from the scalar arguments of a circuit without state to its one result."""
    writer = _ScalarWriter({port.word: f"%{port.name}" for port in circuit.arguments})
    for word in circuit.words:
        writer.values[word] = writer.compute(word)
    (port,) = circuit.results
    bits = _container(port.width)
    result = writer.get(port.word, bits)
    arguments = ", ".join(f"i{_container(port.width)} %{port.name}" for port in circuit.arguments)
    lines = [
        f"define i{bits} @run({arguments}) {{",
        *writer.blocks(0, len(writer.body)),
        f"ret i{bits} {result}",
        "}",
    ]
    return "\n".join([*lines, *writer.tables])


def _container(width: int) -> int:
    return limb_count(width) * LIMB_BITS


class _Writer:
    """Each word lives in a whole number of limbs, extended according to its sign."""

    def __init__(self, uniform: Collection[Word]) -> None:
        self.uniform = uniform
        self.values: dict[Word, str] = {}
        self.slots: dict[Slot, int] = {}
        self.body: list[str] = []

    def function(self, shared: int) -> str:
        """The first so many instructions are outside the loop over rows."""
        entry, step = [], []
        for number in self.slots.values():
            entry += [
                f"%address{number} = getelementptr i64, ptr %slots, i64 {2 * number}",
                f"%base{number} = load ptr, ptr %address{number}",
                f"%spacing{number} = getelementptr i64, ptr %slots, i64 {2 * number + 1}",
                f"%stride{number} = load i64, ptr %spacing{number}",
            ]
            step += [
                f"%offset{number} = mul i64 %step, %stride{number}",
                f"%slot{number} = getelementptr i8, ptr %base{number}, i64 %offset{number}",
            ]
        lines = [
            "define void @run(ptr %slots, i64 %steps, i64 %rows) {",
            "entry:",
            *entry,
            "br label %each_step",
            "each_step:",
            "%step = phi i64 [0, %entry], [%next_step, %end_step]",
            *step,
            *self.blocks(0, shared),
            "br label %start_rows",
            "start_rows:",
            "br label %each_row",
            "each_row:",
            "%row = phi i64 [0, %start_rows], [%next_row, %end_row]",
            *self.blocks(shared, len(self.body)),
            "br label %end_row",
            "end_row:",
            "%next_row = add nuw nsw i64 %row, 1",
            "%more_rows = icmp slt i64 %next_row, %rows",
            "br i1 %more_rows, label %each_row, label %end_step, !llvm.loop !1",
            "end_step:",
            "%next_step = add i64 %step, 1",
            "%more_steps = icmp slt i64 %next_step, %steps",
            "br i1 %more_steps, label %each_step, label %exit",
            "exit:",
            "ret void",
            "}",
            "!0 = distinct !{}",
            '!1 = distinct !{!1, !{!"llvm.loop.parallel_accesses", !0}}',
        ]
        return "\n".join(lines)

    def blocks(self, first: int, stop: int) -> Iterator[str]:
        for start in range(first, stop, BLOCK_INSTRUCTIONS):
            yield from (f"br label %block{start}", f"block{start}:")
            yield from self.body[start : min(start + BLOCK_INSTRUCTIONS, stop)]

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.body)}"
        self.body.append(f"{name} = {instruction}")
        return name

    def address(self, slot: Slot, element: str) -> str:
        number = self.slots.setdefault(slot, len(self.slots))
        return self.emit(f"getelementptr [{limb_count(slot.width)} x i64], ptr %slot{number}, i64 {element}")

    def load(self, slot: Slot, element: str) -> str:
        address = self.address(slot, element)
        return self.emit(f"load i{_container(slot.width)}, ptr {address}, align 8, !llvm.access.group !0")

    def store(self, slot: Slot, word: Word) -> None:
        bits = _container(slot.width)
        value, address = self.get(word, bits), self.address(slot, "%row")
        self.body.append(f"store i{bits} {value}, ptr {address}, align 8, !llvm.access.group !0")

    def get(self, word: Word, bits: int) -> str:
        if word.constant is not None:
            return str((word.constant + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))
        return self.resize(self.values[word], _container(word.width), bits, word.signed)

    def resize(self, value: str, bits: int, new_bits: int, signed: bool = False) -> str:
        if bits == new_bits:
            return value
        cast = "trunc" if new_bits < bits else "sext" if signed else "zext"
        return self.emit(f"{cast} i{bits} {value} to i{new_bits}")

    def compute(self, word: Word) -> str:
        bits = _container(word.width)
        operands = word.operands
        match word.op:
            case Op.CONSTANT:
                return self.get(word, bits)
            case Op.INPUT | Op.STATE:
                return self.load(Slot(word, word.width), "0" if word in self.uniform else "%row")
            case Op.SLICE:
                return self.slice(word)
            case Op.JOIN:
                high = self.emit(f"shl i{bits} {self.get(operands[0], bits)}, {word.detail}")
                return self.emit(f"or i{bits} {high}, {self.get(operands[1], bits)}")
            case Op.ADD | Op.MULTIPLY | Op.AND | Op.OR | Op.XOR:
                value = self.get(operands[0], bits)
                for operand in operands[1:]:
                    value = self.emit(
                        f"{word.op.name.lower()[:3]} i{bits} {value}, {self.get(operand, bits)}"
                    )
                return value
            case Op.ANY:
                wide = _container(operands[0].width)
                return self.resize(self.emit(f"icmp ne i{wide} {self.get(operands[0], wide)}, 0"), 1, bits)
            case Op.LESS:
                wide = _container(1 + max(operand.width for operand in operands))
                a, b = (self.get(operand, wide) for operand in operands)
                return self.resize(self.emit(f"icmp slt i{wide} {a}, {b}"), 1, bits)
            case Op.CHOOSE:
                index, value = self.get(operands[0], LIMB_BITS), self.get(operands[1], bits)
                for number, option in enumerate(operands[2:], 1):
                    chosen = self.emit(f"icmp eq i64 {index}, {number}")
                    value = self.emit(
                        f"select i1 {chosen}, i{bits} {self.get(option, bits)}, i{bits} {value}"
                    )
                return value
            case Op.LOOKUP:
                index, end = self.get(operands[0], LIMB_BITS), len(word.detail.entries)
                element = self.emit(f"call i64 @llvm.umin.i64(i64 {index}, i64 {end})")
                return self.load(Slot(word.detail, word.width), element)
            case Op.SHIFT_LEFT | Op.SHIFT_RIGHT | Op.SHIFTED_OUT:
                return self.shift(word)
            case Op.ADD_ALIGNED:
                return self.add_aligned(word)
            case Op.LEADING_ZEROS | Op.NORMALIZE:
                wide = _container(word.detail)
                x = self.get(operands[0], wide)
                at_top = self.emit(f"shl i{wide} {self.emit(f'or i{wide} {x}, 1')}, {wide - word.detail}")
                value = self.emit(f"call i{wide} @llvm.ctlz.i{wide}(i{wide} {at_top}, i1 true)")
                if word.op is Op.NORMALIZE:
                    value = self.emit(f"shl i{wide} {x}, {value}")
                return self.resize(value, wide, bits)
            case _:
                assert_never(word.op)

    def slice(self, word: Word) -> str:
        (x,), start = word.operands, word.detail
        wide = _container(max(x.width, start + word.width))
        value = self.emit(f"shl i{wide} {self.get(x, wide)}, {wide - start - word.width}")
        value = self.emit(f"{'ashr' if word.signed else 'lshr'} i{wide} {value}, {wide - word.width}")
        return self.resize(value, wide, _container(word.width))

    def shift(self, word: Word) -> str:
        # LLVM leaves a shift by the whole width undefined. With a spare bit, one less does the same.
        wide = _container(max(word.width, word.operands[0].width + 1, word.operands[1].width))
        x, distance = (self.get(operand, wide) for operand in word.operands)
        distance = self.emit(f"call i{wide} @llvm.umin.i{wide}(i{wide} {distance}, i{wide} {wide - 1})")
        value = self.emit(f"{'shl' if word.op is Op.SHIFT_LEFT else 'lshr'} i{wide} {x}, {distance}")
        if word.op is Op.SHIFTED_OUT:
            restored = self.emit(f"shl i{wide} {value}, {distance}")
            return self.resize(self.emit(f"icmp ne i{wide} {restored}, {x}"), 1, LIMB_BITS)
        return self.resize(value, wide, _container(word.width))

    def add_aligned(self, word: Word) -> str:
        wide = _container(max(word.width, word.operands[2].width))
        a, b, distance, subtracts, is_absent = (self.get(operand, wide) for operand in word.operands)

        def step(instruction: str, x: object, y: object) -> str:
            return self.emit(f"{instruction} i{wide} {x}, {y}")

        b = step("shl", step("and", b, step("sub", is_absent, 1)), word.detail)
        distance = self.emit(f"call i{wide} @llvm.umin.i{wide}(i{wide} {distance}, i{wide} {wide - 1})")
        shifted = step("lshr", b, distance)
        sticky = self.resize(step("icmp ne", step("shl", shifted, distance), b), 1, wide)
        aligned = step("or", step("shl", shifted, 1), sticky)
        signed = step("add", step("xor", aligned, step("sub", 0, subtracts)), subtracts)
        total = step("add", step("shl", a, word.detail + 1), signed)
        return self.resize(total, wide, _container(word.width))


class _ScalarWriter(_Writer):
    """Inputs are the function's arguments, and tables are constants of its module."""

    def __init__(self, arguments: dict[Word, str]) -> None:
        super().__init__(())
        self.arguments = arguments
        self.tables: list[str] = []

    def load(self, slot: Slot, element: str) -> str:
        if isinstance(slot.owner, Word):
            return self.arguments[slot.owner]
        kind, table = f"i{_container(slot.width)}", f"@table{len(self.tables)}"
        entries = [f"{kind} {int(entry)}" for entry in (*slot.owner.entries, 0)]
        self.tables.append(f"{table} = private constant [{len(entries)} x {kind}] [{', '.join(entries)}]")
        return self.emit(f"load {kind}, ptr {self.emit(f'getelementptr {kind}, ptr {table}, i64 {element}')}")
