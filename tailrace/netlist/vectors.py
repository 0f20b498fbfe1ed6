"""A netlist as Verilog sees it: named vectors, of which each cell reads slices."""

import operator
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tailrace.netlist.cells import Assertion, Bits, Cell, Memory, Netlist, Operation, Register, Submodule

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(slots=True, eq=False)
class Vector:
    """An input, or one result of a cell. A reader of None is an output port."""

    nets: range
    cell: Cell | None
    name: str = ""  # stays empty if its expression is written where it is read
    readers: list[tuple[Cell | None, "Slice"]] = field(default_factory=list)


class Slice(NamedTuple):
    """Adjacent bits of a vector, some number of times. Without a vector, `start` is a constant's value."""

    vector: Vector | None
    start: int
    width: int
    copies: int = 1

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.start


class Vectors:
    """`cells` are those that an output, a submodule, an assertion or a name depends on, in order."""

    def __init__(self, netlist: Netlist) -> None:
        self._source = netlist.source
        self.inputs = {port: Vector(nets, None) for port, nets in netlist.inputs.items()}
        self.results = {cell: [Vector(nets, cell) for nets in _results(cell)] for cell in netlist.cells}
        everything = [*self.inputs.values(), *(vector for own in self.results.values() for vector in own)]
        self._vectors = sorted(everything, key=lambda vector: vector.nets.start)
        self._starts = [vector.nets.start for vector in self._vectors]
        self._slices: dict[Bits, list[Slice]] = {}

        pending: list[Cell | None] = [None, *filter(_has_effect, netlist.cells)]
        live = set(pending)
        while pending:
            reader = pending.pop()
            for bits in self.operands(reader) if reader else netlist.outputs.values():
                for part in self.slices(bits):
                    if part.vector:
                        part.vector.readers.append((reader, part))
                        if part.vector.cell not in live:
                            live.add(part.vector.cell)
                            pending.append(part.vector.cell)
        self.cells = [cell for cell in netlist.cells if cell in live]

    def slices(self, bits: Bits) -> list[Slice]:
        """The least significant first."""
        key = bits if type(bits) is range else tuple(bits)
        if (slices := self._slices.get(key)) is None:
            slices = self._slices[key] = list(self._cut(self._sources(bits)))
        return slices

    def operands(self, cell: Cell) -> list[Bits]:
        """All that its Verilog reads."""
        match cell:
            case Operation() if self.foregone(cell) is not None:
                return []
            case Operation() if cell.used < len(cell.result):
                cut = 1 if cell.operator == "<<" else len(cell.operands)
                return [*(bits[: cell.used] for bits in cell.operands[:cut]), *cell.operands[cut:]]
            case Operation():
                return list(cell.operands)
            case Register():
                return [cell.following, [cell.clock.net]]
            case Memory():
                writes = [[w.address, w.data, w.enables, [w.clock.net]] for w in cell.writes]
                reads = [[r.address, [r.enable, r.clock.net if r.clock else 0]] for r in cell.reads]
                return [bits for port in writes + reads for bits in port]
            case Submodule():
                return [*cell.inputs.values(), [cell.awake]]
            case Assertion():
                return [[cell.fails], [cell.clock.net]]

    def foregone(self, cell: Operation) -> bool | None:
        """The answer of an unsigned comparison, such as x >= 0, that its constant bits decide."""
        if cell.signed or cell.operator not in _ORDERINGS:
            return None
        (a_least, a_most), (b_least, b_most) = (
            (_number([net == 1 for net in nets]), _number([net != 0 for net in nets]))
            for nets in map(self._sources, cell.operands)
        )
        compare = _ORDERINGS[cell.operator]
        return compare(a_least, b_most) if compare(a_least, b_most) == compare(a_most, b_least) else None

    def _sources(self, bits: Bits) -> list[int]:
        source = self._source
        return list(source[bits.start : bits.stop]) if type(bits) is range else [source[net] for net in bits]

    def _cut(self, nets: list[int]) -> Iterator[Slice]:
        at = 0
        while at < len(nets):
            net, length = nets[at], 1
            if net <= 1:
                while at + length < len(nets) and nets[at + length] <= 1:
                    length += 1
                yield Slice(None, _number(nets[at : at + length]), length)
            else:
                vector = self._vectors[bisect_right(self._starts, net) - 1]
                longest = min(vector.nets.stop - net, len(nets) - at)
                if nets[at : at + longest] == list(range(net, net + longest)):
                    length = longest
                while length < longest and nets[at + length] == net + length:
                    length += 1
                width = length
                while width == 1 and at + length < len(nets) and nets[at + length] == net:
                    length += 1
                yield Slice(vector, net - vector.nets.start, width, length // width)
            at += length


def _results(cell: Cell) -> list[range]:
    match cell:
        case Operation():
            return [cell.result[: cell.used]]
        case Register():
            return [cell.result]
        case Memory():
            return [port.result for port in cell.reads]
        case Submodule():
            return list(cell.outputs.values())
    return []


def _has_effect(cell: Cell) -> bool:
    """An attribute may ask synthesis to keep a register, and a name may be there only for waveforms."""
    if isinstance(cell, Operation):
        return cell.operator == "=" and bool(cell.place.provenance.file)
    return isinstance(cell, Submodule | Assertion) or (isinstance(cell, Register) and bool(cell.attributes))


def _number(bits: Bits) -> int:
    return sum(bit << place for place, bit in enumerate(bits))
