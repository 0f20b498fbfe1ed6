"""Write cells as Verilog-2005, in sections that follow the user's lines and the pipeline's stages.

All logic is in continuous assignments, so no combinational process waits for a first event.
"""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from tailrace.cores.graph.names import Provenance
from tailrace.netlist.cells import (
    Assertion,
    Attributes,
    Bits,
    Cell,
    Clock,
    Memory,
    Netlist,
    Operation,
    Place,
    Register,
    Submodule,
)
from tailrace.netlist.comments import comment, title
from tailrace.netlist.expressions import Expressions, literal, name_vectors, select
from tailrace.netlist.hierarchy import Operator, split
from tailrace.netlist.names import Namespace, escaped
from tailrace.netlist.vectors import Slice, Vector, Vectors

T = TypeVar("T")

_COLUMNS = 110
_LONGEST_BLOCK = 32  # assignments; Yosys takes time quadratic in that
_SHALLOW = 16  # rows; a memory this small may become registers

# The latch is closed while the clock is high, so the gated clock has no glitch; and it rises without a
# nonblocking assignment in between, so its registers sample what the others do.
_GATE = """\
  wire {gated};
`ifdef TAILRACE_SKIP_IDLE
  // Only to simulate faster: an idle instance gets no clock edges.
  reg {open};
  always_latch if (!{clock}) {open} = {awake} | {reset};
  assign {gated} = {clock} & {open};
`else
  assign {gated} = {clock};
`endif"""


@dataclass(frozen=True)
class _Context:
    """What a module shares with the modules of its operators. Each signal has one name in all of them."""

    vectors: Vectors
    names: Namespace
    operators: dict[Cell, Operator]


def write_module(
    name: str, netlist: Netlist, port_order: Sequence[str], module_names: Namespace, *, is_shared: bool
) -> str:
    """The module, and after it those of its operators."""
    vectors, names = Vectors(netlist), Namespace([name, *netlist.inputs, *netlist.outputs])
    operators = split(vectors, name, module_names)
    homes = {cell: operator for operator in operators for cell in operator.cells}
    name_vectors(netlist, vectors, {cell: operator.module for cell, operator in homes.items()}, names)
    context = _Context(vectors, names, homes)

    # Verilator compiles a module once for all its instances only if it neither inlines the module nor
    # replaces its data inputs by what drives them, and if it is run with -fno-dfg.
    kept = netlist.inputs.keys() - {"clk"} if is_shared else set()
    ports = [
        f"input wire {_range(len(netlist.inputs[port]))}{escaped(port)}"
        + " /*verilator public_flat_rd*/" * (port in kept)
        if port in netlist.inputs
        else f"output wire {_range(len(netlist.outputs[port]))}{escaped(port)}"
        for port in port_order
    ]
    body = _Body(context, None, {vector: _whole(vector) for vector in vectors.inputs.values()})
    body.sections(vectors.cells)
    body.outputs(netlist.outputs)
    head = [*_head(name, ports, is_top=not is_shared), *["  /*verilator no_inline_module*/"] * is_shared]
    return "\n".join(["\n".join(head + body.finish()), *(_operator(context, each) for each in operators)])


def _operator(context: _Context, operator: Operator) -> str:
    ports = [
        f"input wire {f'[{part.start + part.width - 1}:{part.start}] ' * (len(vector.nets) > 1)}{vector.name}"
        for vector, part in operator.inputs.items()
    ]
    ports += [
        f"output {_kind(vector)} {_range(len(vector.nets))}{vector.name}" for vector in operator.outputs
    ]
    body = _Body(context, operator, operator.inputs | {vector: _whole(vector) for vector in operator.outputs})
    body.sections(operator.cells)
    return "\n".join([title(operator.place), *_head(operator.module, ports, is_top=False), *body.finish()])


def _head(name: str, ports: Sequence[str], *, is_top: bool) -> list[str]:
    """Verilator would like a file for each module, but a design is one file."""
    first = f"module {name}"
    if not is_top:
        first = f"/*verilator lint_off DECLFILENAME*/\n{first} /*verilator lint_on DECLFILENAME*/"
    return [f"{first} (", ",\n".join(f"  {port}" for port in ports), ");"]


class _Body:
    """The inside of one module: the top's, a shared module's, or an `operator`'s.

    A vector is declared where it is defined, or else just before the first statement that reads it.
    """

    def __init__(self, context: _Context, operator: Operator | None, ports: dict[Vector, Slice]) -> None:
        self._context, self._vectors, self._operator = context, context.vectors, operator
        self._expressions = Expressions(context.vectors, self._declare)
        self._text = self._expressions.text
        self._lines: list[str] = []
        self._declared = dict(ports)
        self._power_up: list[str] = []
        self._contents: list[str] = []
        self._gates: dict[tuple[str, str, str], str] = {}

    def sections(self, cells: Sequence[Cell]) -> None:
        """The cells, by component and user's line, and within those by stage."""
        groups: dict[object, list[Cell]] = defaultdict(list)
        for cell in cells:
            operator = self._context.operators.get(cell)
            groups[(cell.place.path, _line(cell.place)) if operator is self._operator else operator].append(
                cell
            )
        for key, group in groups.items():
            if isinstance(key, Operator):
                self._operator_instance(key)
                continue
            place = max((cell.place for cell in group), key=lambda place: place.summary)
            if not (self._operator and _line(place) == _line(self._operator.place)):
                self._lines += ["", f"  {title(place)}"]
            for stage, own in groupby(sorted(group, key=_stage), _stage):
                self._lines += ["", f"  // Stage {stage}"] * (stage >= 0)
                self._section(list(own))

    def outputs(self, outputs: dict[str, Bits]) -> None:
        self._lines += ["", "  // Outputs"]
        for port, bits in outputs.items():
            self._add(f"assign {escaped(port)} = {self._text(bits)};")

    def finish(self) -> list[str]:
        """All its lines."""
        if unused := list(self._unused()):
            self._lines += ["", "  // Bits that nothing needs, such as padding and those rounded away"]
            self._add(f"wire {self._context.names.fresh('unused')} = &{{1'b0, {', '.join(unused)}}};")
        if self._power_up or self._contents:
            self._lines += ["", "  // Values at power-up"]
        for block in _blocks(self._power_up):
            self._lines += ["  initial begin", *_filled(block, "    "), "  end"]
        return [*self._lines, *self._contents, "endmodule\n"]

    def _add(self, statement: str, indent: str = "  ") -> None:
        self._lines += _wrapped(statement, indent)

    def _declare(self, vector: Vector) -> None:
        if vector not in self._declared:
            self._declared[vector] = _whole(vector)
            cell = vector.cell
            is_own = cell is not None and self._context.operators.get(cell) is self._operator
            attributes = _attributes(cell.attributes) if is_own and isinstance(cell, Register) else ""
            kind = _kind(vector) if is_own else "wire"
            self._lines.append(f"  {attributes}{kind} {_range(len(vector.nets))}{vector.name};")

    def _define(self, vector: Vector, expression: str) -> None:
        head = "assign " if vector in self._declared else f"wire {_range(len(vector.nets))}"
        self._declared[vector] = _whole(vector)
        self._add(f"{head}{vector.name} = {expression};")

    def _section(self, cells: Sequence[Cell]) -> None:
        registers: dict[str, list[Register]] = defaultdict(list)
        for cell in cells:
            match cell:
                case Operation() if (vector := self._vectors.results[cell][0]).name:
                    self._define(vector, self._expressions.operation(cell))
                case Register():
                    registers[self._always(cell.clock)].append(cell)
                case Memory():
                    self._memory(cell)
                case Submodule():
                    self._submodule(cell)
                case Assertion():
                    always, fails = self._always(cell.clock), self._text([cell.fails])
                    report = f'$display("%0s", {json.dumps(comment(cell.message)[3:])}); $stop;'
                    self._lines += _only_simulated([f"  {always} if ({fails}) begin {report} end"])
        for always, own in registers.items():
            for block in _blocks(own):
                statements = [statement for register in block for statement in self._register(register)]
                self._lines.append(f"  {always} begin")
                for statement in statements:
                    self._add(statement, "    ")
                self._lines.append("  end")

    def _always(self, clock: Clock) -> str:
        return f"always @({clock.edge}edge {self._text([clock.net])})"

    def _register(self, cell: Register) -> Iterator[str]:
        """Its assignment. A reset or an enable is written as a condition."""
        (vector,), following, keyword = self._vectors.results[cell], cell.following, ""
        self._declare(vector)
        self._power_up.append(f"{vector.name} = {literal(cell.initial, len(vector.nets))};")
        last = None
        while (mux := self._expressions.nested(following)) and mux.operator == "mux":
            last, (condition, chosen, following) = mux, mux.operands
            yield f"{keyword}if ({self._text(condition)}) {vector.name} <= {self._text(chosen)};"
            keyword = "else "
        if last and self._vectors.slices(following) == [_whole(vector)]:
            vector.readers.remove((last, _whole(vector)))  # a register holds without being told to
        else:
            yield f"{keyword}{vector.name} <= {self._text(following)};"

    def _memory(self, memory: Memory) -> None:
        name, width, depth = self._context.names.fresh(memory.name), memory.width, len(memory.contents)
        self._lines.append(f"  {_attributes(memory.attributes)}reg [{width - 1}:0] {name} [0:{depth - 1}];")
        self._contents += self._rows(memory, name)
        for write in memory.writes:
            always, entry = self._always(write.clock), f"{name}[{self._text(write.address or [0])}]"
            size = width // len(write.enables)
            statements = [
                f"if ({self._text([enable])}) {entry}{select(start, size, width)} <= "
                f"{self._text(write.data[start : start + size])};"
                for enable, start in zip(write.enables, range(0, width, size), strict=True)
            ]
            self._lines.append(f"  {always} begin")
            for statement in statements:
                self._add(statement, "    ")
            self._lines.append("  end")
        for read, vector in zip(memory.reads, self._vectors.results[memory], strict=True):
            entry = f"{name}[{self._text(read.address or [0])}]"
            if read.clock is None:
                self._define(vector, entry)
                continue
            self._declare(vector)
            self._power_up.append(f"{vector.name} = {literal(0, width)};")
            enable = "" if self._is_high(read.enable) else f"if ({self._text([read.enable])}) "
            self._add(f"{self._always(read.clock)} {enable}{vector.name} <= {entry};")

    def _rows(self, memory: Memory, name: str) -> list[str]:
        width, depth = memory.width, len(memory.contents)
        # Without initial contents, synthesis would take a bit that is only ever set for a constant.
        written = (part for write in memory.writes for part in self._vectors.slices(write.data))
        only_set = any(part.vector is None and part.start for part in written)
        if any(memory.contents) or only_set or not memory.writes or depth <= _SHALLOW:
            values = (literal(value & (1 << width) - 1, width) for value in memory.contents)
            return _filled((f"initial {name}[{row}] = {value};" for row, value in enumerate(values)), "  ")
        # An FPGA's RAM starts as zeros anyway. Yosys would take time quadratic in the depth to unroll this
        # loop, and Quartus would give up after 5,000 iterations.
        row = self._context.names.fresh(f"{name}_row")
        loop = f"  initial for ({row} = 0; {row} < {depth}; {row} = {row} + 1)"
        return _only_simulated([f"  integer {row};", loop, f"    {name}[{row}] = {literal(0, width)};"])

    def _is_high(self, net: int) -> bool:
        return self._vectors.slices([net]) == [Slice(None, 1, 1)]

    def _submodule(self, cell: Submodule) -> None:
        ports = {port: self._text(bits) for port, bits in (cell.inputs | cell.outputs).items()}
        if not self._is_high(cell.awake):
            clock, reset, awake = key = ports["clk"], ports["rst"], self._text([cell.awake])
            if key not in self._gates:
                gated, latch = map(self._context.names.fresh, ("gated_clk", "gate_open"))
                self._gates[key] = gated
                self._lines.append(
                    _GATE.format(clock=clock, reset=reset, awake=awake, gated=gated, open=latch)
                )
            ports["clk"] = self._gates[key]
        parameters = ", ".join(f".{name}({value})" for name, value in cell.parameters.items())
        simulated = ports.pop("simulated", None)  # what a primitive's outputs are, without its library
        self._lines += ["`ifdef SYNTHESIS"] * bool(simulated)
        self._instance(f"{cell.module} #({parameters})" if parameters else cell.module, cell.name, ports)
        if simulated:
            self._lines.append("`else")
            for port in cell.outputs:
                self._add(f"assign {ports[port]} = {simulated};", "  ")
            if "PCIN" in ports:
                self._add(f"wire {self._context.names.fresh('unused_cascade')} = |{ports['PCIN']};", "  ")
            self._lines.append("`endif")

    def _operator_instance(self, operator: Operator) -> None:
        self._lines += ["", f"  {title(operator.place)}"]
        parts = operator.inputs | {vector: _whole(vector) for vector in operator.outputs}
        ports = {
            vector.name: self._text(vector.nets[x.start : x.start + x.width]) for vector, x in parts.items()
        }
        self._instance(operator.module, operator.place.provenance.operator, ports)

    def _instance(self, module: str, name: str, ports: dict[str, str]) -> None:
        head = f"{module} {self._context.names.fresh(f'u_{name}')} ("
        self._lines += _wrapped(head, "  ") if "#" in module else [f"  {head}"]
        for index, (port, text) in enumerate(ports.items(), 1):
            self._add(f".{port}({text}){',' * (index < len(ports))}", "    ")
        self._lines.append("  );")

    def _unused(self) -> Iterator[str]:
        """The declared bits that nothing in the module reads. A linter then knows that this is meant."""
        own, operators = self._operator, self._context.operators
        for vector, declared in self._declared.items():
            if own and vector in own.outputs:
                continue
            used = 0
            for reader, part in vector.readers:
                home = reader and operators.get(reader)
                if home is own:
                    used |= 0 if _only_wakes(reader, part) else part.mask
                elif home and not own and vector in home.inputs:
                    used |= home.inputs[vector].mask
            for run in re.finditer("1+", f"{declared.mask & ~used:b}"[::-1]):
                yield vector.name + select(run.start(), len(run[0]), len(vector.nets))


def _only_wakes(reader: Cell | None, part: Slice) -> bool:
    """Whether this may be the read of `awake`, which is in the Verilog only with TAILRACE_SKIP_IDLE."""
    return isinstance(reader, Submodule) and part.width == 1 and reader.awake > 1


def _whole(vector: Vector) -> Slice:
    return Slice(vector, 0, len(vector.nets))


def _kind(vector: Vector) -> str:
    cell = vector.cell
    is_read_port = isinstance(cell, Memory) and any(p.clock for p in cell.reads if p.result == vector.nets)
    return "reg" if is_read_port or isinstance(cell, Register) else "wire"


def _stage(cell: Cell) -> int:
    stage = cell.place.provenance.stage
    return -1 if stage is None else stage


def _line(place: Place) -> Provenance:
    return place.provenance._replace(stage=None)


def _only_simulated(lines: list[str]) -> list[str]:
    """Quartus does not define SYNTHESIS, and Yosys warns of `translate_off` if it sees it."""
    return [
        "`ifndef SYNTHESIS",
        "  // synthesis translate_off",
        *lines,
        "  // synthesis translate_on",
        "`endif",
    ]


def _blocks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _LONGEST_BLOCK] for start in range(0, len(items), _LONGEST_BLOCK))


def _wrapped(statement: str, indent: str) -> list[str]:
    line, further = indent + statement, indent + "    "
    if len(line) <= _COLUMNS:
        return [line]
    return textwrap.wrap(
        line, _COLUMNS, subsequent_indent=further, break_long_words=False, break_on_hyphens=False
    )


def _filled(statements: Iterable[str], indent: str) -> list[str]:
    """Short statements, as many on a line as fit."""
    lines: list[str] = []
    for statement in statements:
        if lines and len(lines[-1]) + len(statement) < _COLUMNS:
            lines[-1] += f" {statement}"
        else:
            lines.append(indent + statement)
    return lines


def _range(width: int) -> str:
    return f"[{width - 1}:0] " if width > 1 else ""


def _attributes(attributes: Attributes) -> str:
    if not attributes:
        return ""
    values = {
        name: json.dumps(value) if isinstance(value, str) else int(value)
        for name, value in attributes.items()
    }
    return "(* " + ", ".join(f"{name} = {value}" for name, value in values.items()) + " *) "
