"""Names for a netlist's vectors, and Verilog expressions of them.

The operands of every operator have exactly the width that it works in, so no result depends on Verilog's
rules of extension.
"""

from collections.abc import Callable, Mapping

from tailrace.netlist.cells import Bits, Cell, Netlist, Operation, Register
from tailrace.netlist.logic import COMPARISONS
from tailrace.netlist.names import Namespace, before_stage, escaped
from tailrace.netlist.vectors import Slice, Vector, Vectors

_MOST_OPERATORS = 8  # in one expression
_NOUNS = {"+": "sum", "-": "difference", "*": "product", "mux": "mux", "==": "equal", "<<": "shifted"}
_NOUNS |= {">>": "shifted", "&": "and", "|": "or", "^": "xor", "~": "not"}


def name_vectors(netlist: Netlist, vectors: Vectors, homes: Mapping[Cell, str], names: Namespace) -> None:
    """Names each vector, except intermediate results that one cell of the same module reads once."""
    for port, vector in vectors.inputs.items():
        vector.name = escaped(port)
    order = {cell: index for index, cell in enumerate(vectors.cells)}
    sizes: dict[Cell | None, int] = {}
    for cell in vectors.cells:
        for vector in vectors.results[cell]:
            if name := netlist.names.get(vector.nets.start):
                vector.name = names.fresh(name)
                continue
            assert isinstance(cell, Operation)
            (reader, part), *others = vector.readers
            size = sizes.get(cell, 0) + 1
            is_near = reader is None or order[reader] > order[cell]
            is_near &= homes.get(cell) == (reader and homes.get(reader))
            if not others and is_near and size < _MOST_OPERATORS and _can_nest(cell, reader, part):
                sizes[reader] = sizes.get(reader, 0) + size
            else:
                vector.name = names.fresh(before_stage(cell.target, _NOUNS.get(cell.operator, "test")))


def _can_nest(cell: Operation, reader: Cell | None, part: Slice) -> bool:
    """A product's width depends on its context, and so does the sign of a shift or a sum."""
    if part.width < cell.used or cell.operator == "*" or (cell.signed and cell.operator not in COMPARISONS):
        return False
    return (
        reader is None
        or isinstance(reader, Register)
        or (type(reader) is Operation and reader.operator != "*")
    )


class Expressions:
    """`mention` is told of each vector whose name is written, so that it can be declared first."""

    def __init__(self, vectors: Vectors, mention: Callable[[Vector], None]) -> None:
        self._vectors, self._mention = vectors, mention

    def nested(self, bits: Bits) -> Operation | None:
        """The operation that is written in place of these bits, if there is one."""
        first, *others = self._vectors.slices(bits)
        if others or first.copies > 1 or not first.vector or first.vector.name:
            return None
        assert isinstance(first.vector.cell, Operation)
        return first.vector.cell

    def text(self, bits: Bits) -> str:
        """An unsigned expression of exactly these bits."""
        parts = [self._slice(part) for part in reversed(self._vectors.slices(bits))]
        return parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"

    def operation(self, cell: Operation) -> str:
        """The right-hand side that gives the cell's result."""
        if (answer := self._vectors.foregone(cell)) is not None:
            return literal(answer, 1)
        symbol, operands = cell.operator, self._vectors.operands(cell)
        if symbol == "=":
            return self.text(operands[0])
        if symbol in ("&", "|") and len(operands) == 2:
            neutral = [Slice(None, (1 << cell.used) - 1 if symbol == "&" else 0, cell.used)]
            for kept, other in operands, operands[::-1]:
                if self._vectors.slices(other) == neutral:
                    return self.text(kept)
        if len(operands) == 1:
            return symbol + (
                f"({self.text(operands[0])})" if self.nested(operands[0]) else self.text(*operands)
            )
        if cell.signed and symbol != ">>":
            return f" {symbol} ".join(f"$signed({self.text(bits)})" for bits in operands)
        if cell.signed:
            return f"$signed({self.text(operands[0])}) >>> {self._operand(operands[1])}"
        texts = [self._operand(bits) for bits in operands]
        return "{} ? {} : {}".format(*texts) if symbol == "mux" else f" {symbol} ".join(texts)

    def _operand(self, bits: Bits) -> str:
        inner, text = self.nested(bits), self.text(bits)
        return f"({text})" if inner and inner.operator != "~" and (" " in text or text[0] in "|&^-") else text

    def _slice(self, part: Slice) -> str:
        vector = part.vector
        if vector is None:
            return literal(part.start, part.width)
        if vector.name:
            self._mention(vector)
            text = vector.name + select(part.start, part.width, len(vector.nets))
        else:
            assert isinstance(vector.cell, Operation)
            text = self.operation(vector.cell)
        return text if part.copies == 1 else f"{{{part.copies}{{{text}}}}}"


def select(start: int, length: int, width: int) -> str:
    """The part-select of those bits of a vector of that width."""
    if length == width:
        return ""
    return f"[{start}]" if length == 1 else f"[{start + length - 1}:{start}]"


def literal(value: int, width: int) -> str:
    return f"{width}'h{value:x}"
