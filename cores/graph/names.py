"""Signals that are named after the source, and remember where in it they came from.

A datapath's signal is called VARIABLE_ROLE_sSTAGE, as in `pressure_is_nan_s3`. The variable is the user's,
and the role is the variable of the core that computes it. Steps on the way to that variable end in `_t1`,
`_t2` and so on, and its complement ends in `_n`.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from amaranth.hdl import ShapeLike, Signal

from tailrace.cores.graph.netlist import ONE, Cell, Netlist, nets_of
from tailrace.cores.graph.word import Op
from tailrace.cores.source import assigned_name, identifier

_FEWEST_CELLS_IN_A_MODULE = 8
_ROLES = {Op.ADD: "sum", Op.MULTIPLY: "product", Op.CHOOSE: "mux", Op.LOOKUP: "entry"}


class Provenance(NamedTuple):
    """What a signal is for. The Verilog writer groups and comments the signal's logic by this."""

    file: str = ""
    line: int = 0
    stage: int | None = None  # in which its logic lies; for a register, the stage that writes it
    operator: str = ""  # tells apart the operators of one line
    is_module: bool = False  # whether that operator is large enough for a module of its own


def traced_signal(shape: ShapeLike, name: str, provenance: Provenance, **options: Any) -> Signal:
    """A signal that keeps its name in the Verilog, under a comment with its source line."""
    signal = Signal(shape, name=name, **options)
    signal.provenance = provenance
    return signal


def stage_suffix(stages: range) -> str:
    """How the name of a register ends that holds a value in those stages."""
    return f"_s{stages[0]}" + f"_to_s{stages[-1]}" * (len(stages) > 1)


class Names:
    """The signals of one netlist's cells.

    An origin is one operator. The operator that ends a statement has the variable's name, and those before
    it add their operation, as `pressure_multiply` does. The widest cell that leaves an operator has no role.
    Logic without an origin, which unpacks arguments and packs results, is named after what it reads.
    """

    def __init__(self, netlist: Netlist) -> None:
        self._netlist, circuit = netlist, netlist.circuit
        self._sources = {cell: {netlist.driver[net] for net in cell.nets_read} for cell in netlist.cells}
        self._cells: dict[Any, list[Cell]] = defaultdict(list)
        for cell in netlist.cells:
            self._cells[cell.origin].append(cell)
        self._inputs = {
            word: identifier(port.name) + f"_{index}" * (port.words.size > 1)
            for port in circuit.arguments + circuit.parameters
            for index, word in enumerate(port.words.flat)
        }
        self._stems = self._operator_stems()
        large = {origin for origin in self._stems if len(self._cells[origin]) >= _FEWEST_CELLS_IN_A_MODULE}
        self._modules = large if len(large) > 1 else set()
        self._names = self._cell_names()

    def name(self, cell: Cell) -> str:
        """Without a stage."""
        return self._names[cell]

    def signal(self, cell: Cell, width: int, stage: int) -> Signal:
        """The output of a cell of that stage."""
        return self._signal(cell, width, "" if cell.static else f"_s{stage}", stage)

    def register(self, cell: Cell, width: int, stages: range, **options: Any) -> Signal:
        """The registers that hold a cell's output in those stages."""
        suffix = "_held" if cell.static else stage_suffix(stages)
        return self._signal(cell, width, suffix, stages[0] - 1, **options)

    def _signal(self, cell: Cell, width: int, suffix: str, stage: int, **options: Any) -> Signal:
        origin, stem = cell.origin, self._stems.get(cell.origin, "")
        operation = _operation(origin) if stem else ""
        provenance = Provenance(
            *_line(origin),
            stage=stage,
            operator=stem if operation in stem else f"{stem}_{operation}",
            is_module=origin in self._modules,
        )
        return traced_signal(width, self._names[cell] + suffix, provenance, reset_less=True, **options)

    def _operator_stems(self) -> dict[Any, str]:
        variables = {origin: assigned_name(*_line(origin)) for origin in self._cells if origin is not None}
        intermediates = {
            source.origin
            for cell, sources in self._sources.items()
            for source in sources
            if source.origin != cell.origin
            and variables.get(source.origin) == variables.get(cell.origin)
            and _line(source.origin) == _line(cell.origin)
        }
        stems, inputs = {}, set(self._inputs.values())
        for origin, name in variables.items():
            is_plain = name and name not in inputs and origin not in intermediates
            stems[origin] = name if is_plain else _joined(name, _operation(origin))
        uses, seen = Counter(stems.values()), Counter[str]()
        for origin, stem in stems.items():
            if uses[stem] > 1:
                stems[origin] = f"{stem}_{seen[stem]}"
                seen[stem] += 1
        return stems

    def _cell_names(self) -> dict[Cell, str]:
        leaving = {self._netlist.driver[net] for net in nets_of(self._netlist.results.values())}
        for cell, sources in self._sources.items():
            leaving.update(source for source in sources if source.origin != cell.origin)
        values = {
            max(reversed(cells), key=lambda cell: (cell in leaving, cell.width))
            for origin, cells in self._cells.items()
            if origin is not None
        }
        stems: dict[Cell, str] = {}
        namesakes: dict[str, list[Cell]] = defaultdict(list)
        for cell in self._netlist.cells:
            if cell.op is Op.INPUT:
                stems[cell] = name = self._inputs[cell.detail] or "input"
            else:
                read = {stems.get(source, "") for source in self._sources[cell]}
                stems[cell] = self._stems.get(cell.origin) or (read.pop() if len(read) == 1 else "")
                name = _joined(stems[cell], "" if cell in values else _role(cell))
            namesakes[name].append(cell)
        complements = self._complements(values)
        names: dict[Cell, str] = {}
        for name, (*steps, last) in namesakes.items():
            names |= {cell: f"{name}_t{number}" for number, cell in enumerate(steps, 1)}
            names[last] = f"{name}_n" if last in complements else name
        return names

    def _complements(self, values: set[Cell]) -> set[Cell]:
        """The cells whose line goes on to invert them. The inverter has merged into their readers."""
        found = set()
        for word in self._netlist.circuit.words:
            if (
                word.width == 1
                and word.op is Op.XOR
                and (bit := self._netlist.bits_of(word)[0]) > ONE
                and bit & 1
            ):
                cell = self._netlist.driver[bit >> 1]
                if (
                    cell.width == 1
                    and cell.origin == word.origin
                    and (cell.site == word.site or cell in values)
                ):
                    found.add(cell)
        return found


def _role(cell: Cell) -> str:
    """The core's variable. Where the core gives it no name but its own, it is the kind of cell."""
    name = assigned_name(*cell.site)
    return name if name and name != _operation(cell.origin) else _ROLES.get(cell.op, cell.op.name.lower())


def _line(origin: Any) -> tuple[str, int]:
    """An origin that is a tuple starts with its file and line."""
    return (origin[0], origin[1]) if isinstance(origin, tuple) else ("", 0)


def _operation(origin: Any) -> str:
    return identifier(getattr(origin, "operation", "")) or "value"


def _joined(*words: str) -> str:
    return "_".join(filter(None, words))
