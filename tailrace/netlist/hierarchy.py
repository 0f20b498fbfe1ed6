"""Which cells of a netlist go into modules of their own, one for each large operator."""

from collections import defaultdict
from dataclasses import dataclass, field

from tailrace.netlist.cells import Cell, Place
from tailrace.netlist.names import Namespace
from tailrace.netlist.vectors import Slice, Vector, Vectors


@dataclass(eq=False)
class Operator:
    """One operator's module. An input has the span of bits that the module reads."""

    module: str
    place: Place
    cells: list[Cell]
    inputs: dict[Vector, Slice] = field(default_factory=dict)
    outputs: dict[Vector, None] = field(default_factory=dict)


def split(vectors: Vectors, parent: str, module_names: Namespace) -> list[Operator]:
    """The operators among the cells. Their modules get new names that start with the parent's."""
    groups: dict[Place, list[Cell]] = defaultdict(list)
    for cell in vectors.cells:
        if cell.place.provenance.is_module:
            groups[Place(cell.place.path, "", cell.place.provenance._replace(stage=None))].append(cell)
    operators = [
        Operator(module_names.fresh(f"{parent}_{place.provenance.operator}"), place, cells)
        for place, cells in groups.items()
    ]
    _find_ports(vectors, {cell: operator for operator in operators for cell in operator.cells})
    return operators


def _find_ports(vectors: Vectors, homes: dict[Cell, Operator]) -> None:
    for vector in (*vectors.inputs.values(), *(v for cell in vectors.cells for v in vectors.results[cell])):
        owner = vector.cell and homes.get(vector.cell)
        for reader, part in vector.readers:
            home = reader and homes.get(reader)
            if owner and home is not owner:
                owner.outputs[vector] = None
            if home and home is not owner:
                mask = part.mask | home.inputs.get(vector, part).mask
                lowest = (mask & -mask).bit_length() - 1
                home.inputs[vector] = Slice(vector, lowest, mask.bit_length() - lowest)
