"""A mapped circuit as cells joined bit by bit.

Slices, joins, inversions and constants dissolve into wiring here, and bits that reach no result
are dropped, so that the scheduler counts exactly the bits that a register would hold.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tailrace.cores.families import Family
from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.dsp import CASCADE_SHIFTS, POST_ADDER, SHIFTER, Dsp
from tailrace.cores.graph.word import Op, Word

# A bit is twice the number of its net, plus one if it is inverted. Net 0 is the constant zero.
Bits: TypeAlias = list[int]
ZERO, ONE = 0, 1

BITWISE = (Op.AND, Op.OR, Op.XOR, Op.CHOOSE)


@dataclass(eq=False)
class Cell:
    """An operation on unsigned operands, which drives `width` nets from `first_net` on.

    The operands of ADD, LESS and the bitwise operations are equally wide, apart from a carry or an
    index. A product's `detail` is a `Dsp`, and a sum's says whether it is written
    as a difference. The operand of STATE is its next value. A `static` cell depends on parameters alone.
    """

    op: Op
    operands: list[Bits]
    width: int
    first_net: int
    detail: Any = None
    static: bool = False
    origin: Any = None  # its word's
    site: tuple[str, int] = ("", 0)  # likewise
    loop: int | None = None  # likewise, of the circuit's `loops`

    @property
    def bits(self) -> Bits:
        """Its output."""
        return list(range(2 * self.first_net, 2 * (self.first_net + self.width), 2))

    @property
    def nets_read(self) -> set[int]:
        """The nets of its operands."""
        return nets_of(self.operands)

    @property
    def columns(self) -> list[Bits]:
        """The operands that a bitwise cell reads position by position."""
        return self.operands[1:] if self.op is Op.CHOOSE else self.operands


def nets_of(vectors: Iterable[Iterable[int]]) -> set[int]:
    """The nets among these bits."""
    return {bit >> 1 for bits in vectors for bit in bits if bit > ONE}


def inverted(bits: Bits) -> Bits:
    """Each bit's complement."""
    return [bit ^ 1 for bit in bits]


class Netlist:
    """Cells in an order that puts operands first, and the bits of each result word.

    No bit reaches a multiplier inverted: that takes a LUT, so it gets a cell and a delay. Without
    `logic_in_adders` the same holds for a carry chain, unless its whole second operand is inverted.
    """

    def __init__(self, circuit: Circuit, family: Family) -> None:
        self.circuit = circuit
        self._family, self._logic_in_adders = family, family.logic_in_adders
        self._inverters: dict[int, int] = {}
        self._dsp_results: dict[Cell, Bits] = {}  # signed
        self.cells: list[Cell] = []
        self.driver: dict[int, Cell] = {}
        self._bits: dict[Word, Bits] = {}
        self._parameters = {word for port in circuit.parameters for word in port.words.flat}
        for word in circuit.words:
            self._word = word
            self._bits[word] = self._resolve(word)
        for cell in self.cells:
            if cell.op is Op.STATE:
                cell.operands = [self._extend(circuit.graph.updates[cell.detail], cell.width)]
        self.results = {
            port.name: [bit for word in port.words.flat for bit in self._extend(word, port.width)]
            for port in circuit.results
        }
        self.cells = list(self._live_cells())[::-1]

    def bits_of(self, word: Word) -> Bits:
        """A word of the circuit. Its bits may be those of cells that were dropped."""
        return self._bits[word]

    def _extend(self, word: Word, width: int) -> Bits:
        bits = self._bits[word]
        return bits[:width] + [bits[-1] if word.signed else ZERO] * (width - len(bits))

    def _cell(self, op: Op, operands: list[Bits], width: int, detail: Any = None) -> Bits:
        if op in (Op.INPUT, Op.STATE):
            static = detail in self._parameters
        else:
            static = all(self.driver[net].static for net in nets_of(operands))
        word, first_net = self._word, len(self.driver) + 1
        cell = Cell(op, operands, width, first_net, detail, static, word.origin, word.site)
        cell.loop = self.circuit.loops.get(word)
        self.cells.append(cell)
        self.driver.update(dict.fromkeys(range(cell.first_net, cell.first_net + width), cell))
        return cell.bits

    def _upright(self, bits: Bits) -> Bits:
        """The same values with none inverted."""
        if new := [bit for bit in dict.fromkeys(bits) if _is_inverted(bit) and bit not in self._inverters]:
            outputs = self._cell(Op.XOR, [inverted(new), [ONE] * len(new)], len(new))
            self._inverters.update(zip(new, outputs, strict=True))
        return [self._inverters.get(bit, bit) for bit in bits]

    def _resolve(self, word: Word) -> Bits:
        width = word.width
        match word.op, word.operands:
            case Op.CONSTANT, _:
                return [word.least >> position & 1 for position in range(width)]
            case Op.INPUT | Op.STATE, _:
                return self._cell(word.op, [], width, word)
            case Op.SLICE, (x,):
                return self._extend(x, word.detail + width)[word.detail :]
            case Op.JOIN, (high, low):
                return (self._extend(low, word.detail) + self._extend(high, width))[:width]
            case Op.ADD, (a, b, carry):
                if word.detail == POST_ADDER and self._takes_addend(a, b):
                    return self._dsp(word, a, b)
                return self._add(self._extend(a, width), self._extend(b, width), self._extend(carry, 1))
            case Op.MULTIPLY, _:
                return self._dsp(word, word)
            case Op.AND | Op.OR | Op.XOR, _:
                return self._bitwise(word.op, [self._extend(x, width) for x in word.operands])
            case Op.CHOOSE, (index, *options):
                columns = [self._extend(option, width) for option in options]
                return self._bitwise(Op.CHOOSE, columns, self._extend(index, len(options).bit_length() - 1))
            case Op.ANY, (x,):
                bits = [bit for bit in dict.fromkeys(self._bits[x]) if bit != ZERO] or [ZERO]
                return [ONE] if ONE in bits else bits if len(bits) == 1 else self._cell(Op.ANY, [bits], 1)
            case Op.LESS, (a, b):
                return self._less(a, b)
            case Op.LOOKUP, (index,):
                return self._cell(Op.LOOKUP, [self._extend(index, max(index.width, 1))], width, word.detail)
        raise AssertionError(f"{word} was not mapped")

    def _signed(self, word: Word) -> Bits:
        return _without_spare_signs(self._extend(word, word.signed_width))

    def _dsp(self, result: Word, product: Word, addend: Word | None = None) -> Bits:
        """Each adder is as wide as its operands, since a DSP does not wrap where its Verilog would.

        Nothing is wider than its operands need: Yosys would narrow it, and lose bits of its register.
        """
        a, b = sorted(product.operands, key=lambda factor: -factor.signed_width)
        if not self._suits_pre_adder(a, b) and self._suits_pre_adder(b, a):
            a, b = b, a
        adds_first = self._suits_pre_adder(a, b)
        signed = a.signed or b.signed or adds_first or addend is not None
        first, second = (self._signed(x) if signed else self._bits[x] for x in (a, b))
        operands, factor_width, subtracts = [first, second, [], []], len(first), False
        if adds_first:
            left, right, carry = a.operands
            subtracts = carry.constant == 1
            operands[0], operands[2] = map(self._signed, (right.operands[0] if subtracts else right, left))
            factor_width = min(max(len(operands[0]), len(operands[2])) + 1, self._family.multiplier[0])
        width = product_width = min(product.width, factor_width + len(second))
        is_signed = product_signed = product.signed or (signed and width < product.width)
        if adds_first and self._family.packs_dsps and factor_width < len(second):
            # Yosys gives the wider factor the port that has the pre-adder. So both operands fill that
            # port, and get a top bit that is no sign extension. The two changes cancel in the sum.
            factor_width = self._family.multiplier[0]
            for bits in operands[0], operands[2]:
                bits += bits[-1:] * (factor_width - len(bits))
                bits[-1] ^= 1
        cascade = None
        if addend is not None:
            operands[3] = bits = self._signed(addend)
            if (cascade := self._cascade(bits)) is not None and (
                before := self.driver[bits[0] >> 1]
            ).operands[3]:
                operands[3] = before.bits[cascade:]  # with its sign, even where that is always clear
            width, is_signed = (
                _sum_width(result, product_width + (not product_signed), len(operands[3])),
                True,
            )
        dsp = Dsp(
            signed, product_width, product_signed, factor_width, subtracts, cascade, product.detail == SHIFTER
        )
        bits = self._cell(Op.MULTIPLY, [self._upright(bits) for bits in operands], width, dsp)
        bits = (bits + [bits[-1] if is_signed else ZERO] * result.width)[: result.width]
        self._dsp_results[self.cells[-1]] = bits + [ZERO] * (not result.signed)
        return bits

    def _suits_pre_adder(self, factor: Word, other: Word) -> bool:
        """Whether the factor is a plain sum or difference that nothing else reads, and that fits."""
        if factor.op is not Op.ADD or factor.detail or self.circuit.uses[factor] > 1:
            return False
        (a, b, carry), (long, short) = factor.operands, self._family.multiplier
        subtracts = carry.constant == 1 and b.op is Op.XOR and b.operands[1].constant == -1
        fits = max(x.signed_width for x in (factor, a, b)) <= long and other.signed_width <= short
        is_plain = subtracts or (carry.constant == 0 and b.constant is None)
        return bool(self._family.accumulator) and fits and is_plain

    def _takes_addend(self, product: Word, addend: Word) -> bool:
        """Yosys takes C for a cascade by its lowest bit alone, so no part of another DSP's result will do."""
        if product.op is not Op.MULTIPLY or self.circuit.uses[product] > 1:
            return False
        bits = self._signed(addend)
        return self._cascade_shift(bits[0]) is None or self._cascade(bits) is not None

    def _cascade_shift(self, bit: int) -> int | None:
        source = self.driver.get(bit >> 1)
        if source is None or source.op is not Op.MULTIPLY:
            return None
        return shift if (shift := (bit >> 1) - source.first_net) in CASCADE_SHIFTS else None

    def _cascade(self, addend: Bits) -> int | None:
        """How far it is shifted right, if the signed addend is what a DSP's cascade brings."""
        if (shift := self._cascade_shift(addend[0])) is None:
            return None
        whole = self._dsp_results[self.driver[addend[0] >> 1]][shift:]
        return shift if addend == _without_spare_signs(whole) else None

    def _add(self, a: Bits, b: Bits, carry: Bits) -> Bits:
        passed: Bits = []  # where one operand's bit equals the carry, the other's is the sum
        for x, y in zip(a, b, strict=True):
            if carry[0] not in (x, y):
                start = len(passed)
                return passed + self._carry_chain(a[start:], b[start:], carry)
            passed.append(x if y == carry[0] else y)
        return passed

    def _carry_chain(self, a: Bits, b: Bits, carry: Bits) -> Bits:
        if self._logic_in_adders:
            return self._cell(Op.ADD, [a, b, carry], len(a), True)
        if _is_mostly_inverted(a):
            if _is_mostly_inverted(b):
                return inverted(self._carry_chain(inverted(a), inverted(b), inverted(carry)))
            a, b = b, a
        subtracts = _is_mostly_inverted(b)
        b = inverted(self._upright(inverted(b))) if subtracts else self._upright(b)
        # A difference takes its borrow upright as the lowest bit of either operand.
        carry = carry if subtracts else self._upright(carry)
        return self._cell(Op.ADD, [self._upright(a), b, carry], len(a), subtracts)

    def _less(self, a: Word, b: Word) -> Bits:
        signed = a.signed or b.signed
        width = max(x.width + (signed and not x.signed) for x in (a, b))
        left, right = self._extend(a, width), self._extend(b, width)
        left[-1] ^= signed  # offset binary sorts as unsigned
        right[-1] ^= signed
        if self._logic_in_adders:
            return self._cell(Op.LESS, [left, right], 1)
        return self._add([*left, ZERO], inverted([*right, ZERO]), [ONE])[-1:]

    def _bitwise(self, op: Op, operands: Sequence[Bits], index: Bits | None = None) -> Bits:
        """One cell for the distinct positions that are not plain wires."""
        positions = list(zip(*operands, strict=True))
        outputs = {inputs: _as_wire(op, inputs) for inputs in positions}
        if gates := [inputs for inputs, wire in outputs.items() if wire is None]:
            columns = [list(column) for column in zip(*gates, strict=True)]
            bits = self._cell(op, [index, *columns] if index else columns, len(gates))
            outputs.update(zip(gates, bits, strict=True))
        return [outputs[inputs] or ZERO for inputs in positions]

    def _live_cells(self) -> Iterator[Cell]:
        """The cells that matter, last first, each cut down to the bits that do."""
        live = nets_of(self.results.values())
        live.update(*(cell.nets_read for cell in self.cells if cell.op is Op.STATE))
        for cell in reversed(self.cells):
            used = [net in live for net in range(cell.first_net, cell.first_net + cell.width)]
            if not any(used):
                continue
            if cell.op in (*BITWISE, Op.ADD, Op.MULTIPLY):
                cell.width -= used[::-1].index(True)
            if cell.op is Op.ADD:
                cell.operands[:2] = [bits[: cell.width] for bits in cell.operands[:2]]
            elif cell.op is Op.MULTIPLY:
                del cell.operands[3][cell.width :]
            elif cell.op in BITWISE:
                for bits in cell.columns:
                    bits[:] = [bit if used[at] else ZERO for at, bit in enumerate(bits[: cell.width])]
            live |= cell.nets_read
            yield cell


def _without_spare_signs(bits: Bits) -> Bits:
    while len(bits) > 1 and bits[-1] == bits[-2]:
        bits = bits[:-1]
    return bits


def _sum_width(total: Word, *operand_widths: int) -> int:
    return max(operand_widths) + (total.signed_width > max(operand_widths))


def _is_inverted(bit: int) -> bool:
    return bit > ONE and bit & 1 == 1


def _is_mostly_inverted(bits: Bits) -> bool:
    return 2 * sum(map(_is_inverted, set(bits))) > len(nets_of([bits]))


def _as_wire(op: Op, inputs: tuple[int, ...]) -> int | None:
    """The bit that a gate with these inputs always equals, if there is one."""
    low, high = min(inputs), max(inputs)
    if low == high:
        return ZERO if op is Op.XOR else low
    if low > ONE or op is Op.CHOOSE:
        return None
    return {Op.AND: high if low else ZERO, Op.OR: ONE if low else high, Op.XOR: high ^ low}[op]
