"""Write cells as Verilog-2005.

Every operator is one continuous assignment whose operands have exactly the width it works in. So nothing
depends on Verilog's rules of extension, and no combinational process waits for a first event.
"""

import json
import operator
from bisect import bisect_right
from collections.abc import Iterator

from tailrace.netlist.cells import (
    Attributes,
    Bits,
    Clock,
    Memory,
    Netlist,
    Operation,
    Register,
    Submodule,
    WritePort,
)
from tailrace.netlist.logic import COMPARISONS
from tailrace.netlist.names import Namespace, escaped

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_PARTS_PER_LINE = 8
_KEEP = " /*verilator public_flat_rd*/"
_SHALLOW = 16  # rows; a memory this small may become registers

# The latch is closed while the clock is high, so the gated clock has no glitch; and it rises without a
# nonblocking assignment in between, so its registers sample what the others do.
_GATE = """\
`ifdef TAILRACE_SKIP_IDLE
  reg {open};
  always_latch if (!{clock}) {open} = {awake} | {reset};
  assign {gated} = {clock} & {open};
`else
  assign {gated} = {clock};
`endif"""

# An FPGA's RAM starts as zeros anyway, and Yosys takes time quadratic in the depth to unroll this loop.
_ZERO_FILL = """\
`ifndef SYNTHESIS
  integer {row};
  initial for ({row} = 0; {row} < {depth}; {row} = {row} + 1) {memory}[{row}] = {zero};
`endif"""


def write_module(name: str, netlist: Netlist, port_order: list[str], *, shared: bool) -> str:
    writer = _Writer(name, netlist)
    # Verilator compiles a module once for all its instances only if it neither inlines the module nor
    # replaces its data inputs by what drives them, and if it is run with -fno-dfg.
    kept = netlist.inputs.keys() - {"clk"} if shared else set()
    ports = [
        f"  input wire {_range(len(netlist.inputs[port]))}{escaped(port)}{_KEEP * (port in kept)}"
        if port in netlist.inputs
        else f"  output wire {_range(len(netlist.outputs[port]))}{escaped(port)}"
        for port in port_order
    ]
    body = list(writer.body())
    header = [f"module {name} (", ",\n".join(ports), ");"] + ["  /*verilator no_inline_module*/"] * shared
    return "\n".join([*header, *writer.declarations, *body, "endmodule\n"])


class _Writer:
    def __init__(self, name: str, netlist: Netlist) -> None:
        self.netlist = netlist
        self.declarations: list[str] = []
        self._names = Namespace([name, *netlist.inputs, *netlist.outputs])
        self._gates: dict[tuple[str, str, str], str] = {}
        # Each declared word's name and end, by its first net.
        self._words = {nets.start: (escaped(port), nets.stop) for port, nets in netlist.inputs.items()}
        for cell in netlist.cells:
            match cell:
                case Operation():
                    self._declare(cell.result[: cell.used])
                case Register():
                    self._declare(cell.result, cell.initial, cell.attributes)
                case Memory():
                    for port in cell.reads:
                        self._declare(port.result, None if port.clock is None else 0)
                case Submodule():
                    for nets in cell.outputs.values():
                        self._declare(nets)
        self._starts = sorted(self._words)

    def _declare(self, nets: range, initial: int | None = None, attributes: Attributes | None = None) -> None:
        name = self._names.fresh(self.netlist.names.get(nets.start, "n"))
        self._words[nets.start] = name, nets.stop
        if initial is None:
            self.declarations.append(f"  wire {_range(len(nets))}{name};")
        else:
            value = _literal(initial, len(nets))
            self.declarations.append(f"  {_attributes(attributes)}reg {_range(len(nets))}{name} = {value};")

    def body(self) -> Iterator[str]:
        for cell in self.netlist.cells:
            match cell:
                case Operation():
                    yield f"  assign {self._name(cell.result)} = {self._expression(cell)};"
                case Register():
                    following = self._text(cell.following)
                    yield f"  {self._always(cell.clock)} {self._name(cell.result)} <= {following};"
                case Memory():
                    yield from self._memory(cell)
                case Submodule():
                    yield from self._submodule(cell)
        for port, bits in self.netlist.outputs.items():
            yield f"  assign {escaped(port)} = {self._text(bits)};"

    def _name(self, result: range) -> str:
        return self._words[result.start][0]

    def _always(self, clock: Clock) -> str:
        return f"always @({clock.edge}edge {self._text([clock.net])})"

    def _sources(self, bits: Bits) -> list[int]:
        source = self.netlist.source
        return list(source[bits.start : bits.stop]) if type(bits) is range else [source[net] for net in bits]

    def _text(self, bits: Bits) -> str:
        """An unsigned primary of exactly these bits."""
        nets = self._sources(bits)
        parts = []
        at = 0
        while at < len(nets):
            net, length = nets[at], 1
            if net <= 1:
                while at + length < len(nets) and nets[at + length] <= 1:
                    length += 1
                parts.append(_literal(_number(nets[at : at + length]), length))
            else:
                first = self._starts[bisect_right(self._starts, net) - 1]
                name, stop = self._words[first]
                longest = min(stop - net, len(nets) - at)
                if nets[at : at + longest] == list(range(net, net + longest)):
                    length = longest
                while length < longest and nets[at + length] == net + length:
                    length += 1
                part = name + _select(net - first, length, stop - first)
                if length == 1:
                    while at + length < len(nets) and nets[at + length] == net:
                        length += 1
                    part = part if length == 1 else f"{{{length}{{{part}}}}}"
                parts.append(part)
            at += length
        if len(parts) == 1:
            return parts[0]
        parts.reverse()
        lines = (", ".join(parts[at : at + _PARTS_PER_LINE]) for at in range(0, len(parts), _PARTS_PER_LINE))
        return "{" + ",\n    ".join(lines) + "}"

    def _expression(self, cell: Operation) -> str:
        symbol, operands = cell.operator, cell.operands
        if cell.used < len(cell.result):
            kept = operands[1:] if symbol == "<<" else ()
            operands = (*(bits[: cell.used] for bits in operands[: len(operands) - len(kept)]), *kept)
        if symbol in _ORDERINGS and not cell.signed and (answer := self._foregone(cell)) is not None:
            return _literal(answer, 1)
        texts = [self._text(bits) for bits in operands]
        if symbol == "mux":
            return "{} ? {} : {}".format(*texts)
        if len(texts) == 1:
            return symbol + texts[0]
        left, right = texts
        if cell.signed and symbol == ">>":
            return f"$signed({left}) >>> {right}"
        if cell.signed and (symbol == "*" or symbol in COMPARISONS):
            return f"$signed({left}) {symbol} $signed({right})"
        return f"{left} {symbol} {right}"

    def _foregone(self, cell: Operation) -> bool | None:
        """The answer of an unsigned comparison, such as x >= 0, that its constant bits decide."""
        (a_least, a_most), (b_least, b_most) = (
            (_number([net == 1 for net in nets]), _number([net != 0 for net in nets]))
            for nets in map(self._sources, cell.operands)
        )
        compare = _ORDERINGS[cell.operator]
        return compare(a_least, b_most) if compare(a_least, b_most) == compare(a_most, b_least) else None

    def _memory(self, memory: Memory) -> Iterator[str]:
        name, width, depth = self._names.fresh(memory.name), memory.width, len(memory.contents)
        self.declarations.append(
            f"  {_attributes(memory.attributes)}reg [{width - 1}:0] {name} [0:{depth - 1}];"
        )
        yield from self._contents(memory, name)
        for write in memory.writes:
            yield f"  {self._always(write.clock)} begin"
            for enable, field, data in self._fields(write):
                yield f"    if ({enable}) {name}[{self._address(write.address)}]{field} <= {data};"
            yield "  end"
        for read in memory.reads:
            result, address = self._name(read.result), self._address(read.address)
            if read.clock is None:
                yield f"  assign {result} = {name}[{address}];"
                continue
            yield f"  {self._always(read.clock)} if ({self._text([read.enable])}) begin"
            yield f"    {result} <= {name}[{address}];"
            for write in read.transparent_for:
                for enable, field, data in self._fields(write):
                    hit = f"{enable} && {self._address(write.address)} == {address}"
                    yield f"    if ({hit}) {result}{field} <= {data};"
            yield "  end"

    def _contents(self, memory: Memory, name: str) -> Iterator[str]:
        width, depth = memory.width, len(memory.contents)
        # Without initial contents, synthesis would take a bit that is only ever set for a constant.
        only_set = any(1 in self._sources(write.data) for write in memory.writes)
        if any(memory.contents) or only_set or not memory.writes or depth <= _SHALLOW:
            for row, value in enumerate(memory.contents):
                yield f"  initial {name}[{row}] = {_literal(value & (1 << width) - 1, width)};"
        else:
            row_name = self._names.fresh(f"{name}_row")
            yield _ZERO_FILL.format(memory=name, row=row_name, depth=depth, zero=_literal(0, width))

    def _address(self, bits: Bits) -> str:
        return self._text(bits or [0])

    def _fields(self, port: WritePort) -> Iterator[tuple[str, str, str]]:
        """The enable, the part-select and the data of each share of a write."""
        size = len(port.data) // len(port.enables)
        for index, enable in enumerate(port.enables):
            data = port.data[index * size : (index + 1) * size]
            yield self._text([enable]), _select(index * size, size, len(port.data)), self._text(data)

    def _submodule(self, cell: Submodule) -> Iterator[str]:
        clock, reset, awake = (self._text([net]) for net in (cell.clock, cell.reset, cell.awake))
        if self.netlist.source[cell.awake] != 1:
            if (clock, reset, awake) not in self._gates:
                gated, latch = self._names.fresh("gated_clk"), self._names.fresh("gate_open")
                self._gates[clock, reset, awake] = gated
                self.declarations.append(f"  wire {gated};")
                yield _GATE.format(clock=clock, reset=reset, awake=awake, gated=gated, open=latch)
            clock = self._gates[clock, reset, awake]
        ports = {"clk": clock, "rst": reset}
        ports |= {port: self._text(bits) for port, bits in (cell.inputs | cell.outputs).items()}
        yield f"  {cell.module} {self._names.fresh(cell.name)} ("
        yield ",\n".join(f"    .{port}({text})" for port, text in ports.items())
        yield "  );"


def _range(width: int) -> str:
    return f"[{width - 1}:0] " if width > 1 else ""


def _select(start: int, length: int, width: int) -> str:
    if length == width:
        return ""
    return f"[{start}]" if length == 1 else f"[{start + length - 1}:{start}]"


def _number(bits: Bits) -> int:
    return sum(bit << place for place, bit in enumerate(bits))


def _literal(value: int, width: int) -> str:
    return f"{width}'h{value:x}"


def _attributes(attributes: Attributes | None) -> str:
    if not attributes:
        return ""
    values = {
        name: json.dumps(value) if isinstance(value, str) else int(value)
        for name, value in attributes.items()
    }
    return "(* " + ", ".join(f"{name} = {value}" for name, value in values.items()) + " *) "
