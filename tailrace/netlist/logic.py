"""Amaranth's operators and selections, built from cells."""

from array import array
from collections.abc import Sequence
from itertools import groupby

from tailrace.netlist.cells import Bits, Cell, Operation, Place, constant, resize

Word = tuple[Bits, bool]  # and whether it is signed
Patterns = Sequence[str] | None  # such as "1-0", most significant bit first; None matches everything

COMPARISONS = frozenset(("==", "!=", "<", "<=", ">", ">="))


class Logic:
    """Collects cells and numbers their nets. New cells belong to `place`, and serve the signal `target`.

    With `fences`, a multiplier that no datapath has placed gets those of `Family.packs_dsps` on each port.
    """

    def __init__(self, *, fences: bool) -> None:
        self._fences = fences
        self.cells: list[Cell] = []
        self.source = array("i", [0, 1])  # the net that each net is wired to, or itself
        self.place, self.target = Place(), ""
        # These are all by the first net of a result.
        self.names: dict[int, str] = {}
        self._operations: dict[int, Operation] = {}

    def nets(self, width: int, name: str = "") -> range:
        nets = range(len(self.source), len(self.source) + width)
        self.source.extend(nets)
        if name and width:
            self.names[nets.start] = name
        return nets

    def named(self, bits: Bits, name: str, *, always: bool) -> Bits:
        """The same value. It gets that name if it is an operation's result with none yet, or `always`."""
        is_result = type(bits) is range and bits.start in self._operations and bits.start not in self.names
        if always and not is_result:
            bits = self.cell("=", len(bits), bits)
        if always or is_result:
            self.names[bits[0]] = name
        return bits

    def cell(self, operator: str, width: int, *operands: Bits, signed: bool = False) -> Bits:
        if not width:
            return ()
        operation = Operation(self.place, operator, operands, signed, self.nets(width), width, self.target)
        self.cells.append(operation)
        self._operations[operation.result.start] = operation
        return operation.result

    def trimmable(self, operator: str, width: int, *operands: Bits, signed: bool = False) -> Bits:
        """A cell whose low bits need only its operands' low bits. It is built as wide as `use` asks."""
        if result := self.cell(operator, width, *operands, signed=signed):
            self._operations[result[0]].used = 1
        return result

    def use(self, bits: Bits, width: int) -> None:
        """Notes that the low `width` bits of an operator's result are read."""
        if bits and (operation := self._operations.get(bits[0])):
            operation.used = max(operation.used, min(width, len(bits)))

    def unary(self, operator: str, operand: Word) -> Word:
        bits, signed = operand
        if operator == "~":
            return self.trimmable("~", len(bits), bits), signed
        if operator == "-":
            return self.trimmable("-", len(bits) + 1, resize(bits, len(bits) + 1, signed)), True
        if len(bits) <= 1:
            return bits or [int(operator == "r&")], False
        return self.cell("|" if operator == "b" else operator.removeprefix("r"), 1, bits), False

    def binary(self, operator: str, left: Word, right: Word) -> Word:
        (a, a_signed), (b, b_signed) = left, right
        if operator == "<<":
            width = len(a) + 2 ** len(b) - 1
            return self.trimmable("<<", width, resize(a, width, a_signed), b or [0]), a_signed
        if operator == ">>":
            return self.cell(">>", len(a), a, b or [0], signed=a_signed), a_signed
        if operator == "*":
            return self._product(left, right)
        width, signed = common_shape([left, right])
        if operator in COMPARISONS:
            operands = (resize(bits, max(width, 1), own) for bits, own in (left, right))
            return self.cell(operator, 1, *operands, signed=signed), False
        if operator in ("//", "%"):
            if signed:
                raise NotImplementedError(f"signed {operator} is not written to Verilog")
            result = self.cell(operator[0], width, resize(a, width), resize(b, width))
            (divisible,), _ = self.unary("b", right)
            return self.mux(divisible, result, [0] * width)[: len(a if operator == "//" else b)], False
        width += operator in "+-"
        # Yosys moves an adder into a DSP by its signedness, and extends the operands again from there.
        is_signed_sum = operator in "+-" and a_signed and b_signed
        result = self.trimmable(
            operator, width, resize(a, width, a_signed), resize(b, width, b_signed), signed=is_signed_sum
        )
        return result, signed or operator == "-"

    def _product(self, left: Word, right: Word) -> Word:
        width, signed = len(left[0]) + len(right[0]), left[1] or right[1]
        is_fenced = self._fences and self.place.provenance.stage is None
        if is_fenced:
            left, right = self._fenced(*left), self._fenced(*right)
        factors = ([*bits, 0] if signed and not own else bits or [0] for bits, own in (left, right))
        if is_fenced:
            return self._fenced(self.cell("*", width, *factors, signed=signed), signed)
        return self.trimmable("*", width, *factors, signed=signed), signed

    def _fenced(self, bits: Bits, signed: bool) -> Word:
        is_constant = max(bits, default=0) <= 1
        return bits if is_constant else self.cell("&", len(bits), bits, bits, signed=signed), signed

    def part(self, whole: Word, offset: Bits, width: int, stride: int) -> Bits:
        """`width` bits from bit `offset × stride` of the extended word."""
        bits, signed = whole
        if stride == 1:
            bits = resize(bits, max(len(bits), width), signed)
            return self.cell(">>", len(bits), bits, offset or [0], signed=signed)[:width]
        extended = resize(bits, len(bits) + width, signed)
        starts = range(0, len(bits), stride)
        words = [extended[start : start + width] for start in starts] + [extended[len(bits) :]]
        return self.selector(offset, [*counting(len(starts), len(offset)), None]).choose(words)

    def mux(self, select: int, one: Bits, zero: Bits) -> Bits:
        """Bits that both sides share pass it by, so one field of a word may depend on another."""
        if select <= 1 or one is zero:
            return one if select else zero
        shared = [a == b and a > 1 for a, b in zip(one, zero, strict=True)]
        if not any(shared):
            return zero if one == zero else self.cell("mux", len(one), [select], one, zero)
        result: list[int] = []
        for same, run in groupby(shared):
            field = slice(len(result), len(result) + len(list(run)))
            result += one[field] if same else self.mux(select, one[field], zero[field])
        return result

    def selector(self, test: Bits, cases: Sequence[Patterns]) -> "Selector":
        return Selector(self, test, cases)

    def matches(self, test: Bits, patterns: Patterns) -> int:
        """The net that is high when `test` fits any of the patterns."""
        if patterns is None:
            return 1
        hits: list[int] = []
        for pattern in patterns:
            cared = [(net, digit) for net, digit in zip(test, pattern[::-1], strict=True) if digit != "-"]
            nets, digits = [net for net, _ in cared], [int(digit) for _, digit in cared]
            if not cared:
                return 1
            hits += nets if digits == [1] else self.cell("==", 1, nets, digits)
        return self.unary("b", (hits, False))[0][0]


class Selector:
    """Chooses among words by the first case that `test` matches. The last case must match everything."""

    def __init__(self, logic: Logic, test: Bits, cases: Sequence[Patterns]) -> None:
        self._logic, self._test = logic, test
        exact = not any("-" in pattern for patterns in cases for pattern in patterns or ())
        # Cases that number most values of the test, as an array's do, make a balanced tree and not a chain.
        self._case_of: list[int] = []
        self._hits: list[int] = []
        if exact and 2 ** len(test) < 2 * len(cases):
            for index, patterns in reversed(list(enumerate(cases))):
                if patterns is None:
                    self._case_of = [index] * 2 ** len(test)
                for pattern in patterns or ():
                    self._case_of[int(pattern or "0", 2)] = index
        else:
            self._hits = [logic.matches(test, patterns) for patterns in cases]

    def choose(self, words: Sequence[Bits]) -> Bits:
        mux = self._logic.mux
        if self._case_of:
            level = [words[index] for index in self._case_of]
            for net in self._test:
                level = [mux(net, one, zero) for zero, one in zip(level[::2], level[1::2], strict=True)]
            return level[0]
        result = words[-1]
        for hit, word in zip(reversed(self._hits), reversed(words), strict=True):
            result = mux(hit, word, result)
        return result


def counting(count: int, width: int) -> list[Patterns]:
    """The cases 0, 1, ... of a test of `width` bits. Those out of its reach match nothing."""
    return [
        () if index >> width else ("".join(map(str, reversed(constant(index, width)))),)
        for index in range(count)
    ]


def common_shape(words: Sequence[Word]) -> tuple[int, bool]:
    """The least width, and the signedness, that hold every one of the words."""
    signed = any(own for _, own in words)
    return max((len(bits) + (signed and not own) for bits, own in words), default=0), signed
