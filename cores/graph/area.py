"""What a scheduled circuit takes of its part, predicted from its netlist without synthesis.

Multipliers, memories and registers are counted. Gates are packed into LUTs greedily, a bit at a time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

from tailrace.cores.graph.netlist import BITWISE, ONE, ZERO, Bits, Cell, nets_of
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area, delay_line, memory
from tailrace.cores.graph.word import Op

# The only fitted constants: what a LUT of ours, in an adder and elsewhere, comes to under Yosys 0.69 on
# Xilinx. It moves some logic into flip-flops' resets, and maps the rest for depth, not area. They are a
# rounded fit to seven lanes of supercap, five on xcup and two on xc7.
ADDER_LUT, _LOGIC_LUT = 0.7, 1.45
# It strays most on shifters, so the logic of an adder that shifts in DSPs comes to less.
_SHIFTING_LUT = 1.15

_XILINX = ("xcup", "xc7")
# A DSP of Intel's holds two products of this width.
_HALF_DSP = {"stratix10": 18}


def datapath_area(staging: Staging) -> Area:
    """Its `Datapath`, which leaves out the register of the results."""
    return sum(areas_by_origin(staging).values(), Area())


def areas_by_origin(staging: Staging) -> dict[Any, Area]:
    """The same, by the origin of the cells. A register counts for the cell that it follows."""
    return _Tally(staging).areas()


class _Tally:
    """A wire is a net at an age: the registers that it has passed. A gate is a wire with a cone of wires."""

    def __init__(self, staging: Staging) -> None:
        self._staging, self._family = staging, staging.timing.family
        self._outside = {} if staging.timing.packs_dsps else staging.trailing_registers
        self._ages: dict[int, set[int]] = defaultdict(set)
        self._cones: dict[Hashable, frozenset[Hashable]] = {}
        self._needed: set[Hashable] = set()
        self._adder_gates: set[Hashable] = set()

    def areas(self) -> dict[Any, Area]:
        staging, family, driver = self._staging, self._family, self._staging.netlist.driver
        areas: dict[Any, Area] = defaultdict(Area)
        origins: list[Any] = []  # of each gate, in their order
        for cell in staging.netlist.cells:
            areas[cell.origin] += self._cell(cell)
            origins += [cell.origin] * (len(self._cones) - len(origins))
        for bits in staging.netlist.results.values():
            self._needed.update(self._wires(bits, staging.latency - 1))
        self._needed.update((net, 0) for net, ages in self._ages.items() if max(ages))
        delays = Counter(
            (driver[net].origin, b - a)
            for net, ages in self._ages.items()
            for a, b in pairwise(sorted({0, *ages}))
        )
        for (origin, cycles), count in delays.items():
            is_kept = staging.timing.keeps_in_flip_flops(cycles)
            areas[origin] += Area(ffs=cycles * count) if is_kept else delay_line(cycles, count, family)
        luts, is_fitted = self._luts(), family.name in _XILINX
        shifting = {
            cell.origin for cell in staging.netlist.cells if cell.op is Op.MULTIPLY and cell.detail.shifts
        }
        gates = Counter(
            (origin, gate in self._adder_gates)
            for gate, origin in zip(self._cones, origins, strict=True)
            if gate in luts
        )
        for (origin, is_in_adder), count in gates.items():
            price = ADDER_LUT if is_in_adder else _SHIFTING_LUT if origin in shifting else _LOGIC_LUT
            areas[origin] += Area(luts=count * (price if is_fitted else 1))
        return areas

    def _cell(self, cell: Cell) -> Area:
        """Notes its gates, and gives what it takes beside them."""
        staging, family = self._staging, self._family
        if cell.op is Op.MULTIPLY:
            return self._dsp(cell)
        stage = staging.stage(cell) - staging.is_clocked(cell)
        outputs = [(net, 0) for net in range(cell.first_net, cell.first_net + cell.width)]
        wires = self._wires((bit for bits in cell.operands for bit in bits), stage)
        if cell.op in BITWISE:
            index = cell.operands[0] if cell.op is Op.CHOOSE else []
            for output, bits in zip(outputs, zip(*cell.columns, strict=True), strict=True):
                self._choice(output, [self._wires([bit], stage) for bit in bits], self._wires(index, stage))
            return Area()
        if cell.op is Op.ADD and family.name in _XILINX:
            self._adder(cell, stage)
            return Area()
        if cell.op in (Op.ANY, Op.LESS, Op.LOOKUP) and not staging.is_clocked(cell):
            if len(wires) <= family.lut_inputs:
                for output in outputs:
                    self._gate(output, wires)
                return Area()
            self._needed |= wires
            if cell.op is Op.LOOKUP:
                return Area(luts=cell.width * math.ceil(len(cell.detail.entries) / 2**family.lut_inputs))
            return Area(
                luts=math.ceil((len(wires) - 1) / (family.lut_inputs - 1)) * (1 + (cell.op is Op.LESS))
            )
        self._needed |= wires
        if cell.op is Op.LOOKUP:
            depth = max(1 << len(cell.operands[0]), len(cell.detail.entries))
            return memory(depth, cell.width, family, is_rom=cell.detail.name is None)
        return Area(luts=cell.width * (cell.op is Op.ADD), ffs=cell.width * (cell.op is Op.STATE))

    def _dsp(self, cell: Cell) -> Area:
        """Where Yosys packs nothing into a DSP, its adders and registers are in the fabric."""
        staging, dsp, (a, b, d, c) = self._staging, cell.detail, cell.operands
        inside = staging.registers(cell)
        for (bits, stage), count in zip(staging.reads(cell), inside, strict=False):
            self._needed |= self._wires(bits, stage if staging.timing.packs_dsps else stage + count)
        if staging.timing.packs_dsps:
            return Area(dsps=1)
        width = min(dsp.product_width, cell.width)
        product = [cell.bits[0]] * width + [cell.bits[0] if dsp.product_signed else ZERO]
        luts = ADDER_LUT * (_overlap(a, d, dsp.factor_width) + _overlap(product, c, cell.width))
        unused = next((at for at, bit in enumerate(c) if bit != ZERO), 0)  # below a truncated product
        ffs = inside.ad * dsp.factor_width + inside.m * bool(c) * max(width - unused, 0)
        is_half = max(len(a), len(b)) <= _HALF_DSP.get(self._family.name, 0)
        return Area(luts=luts, ffs=ffs, dsps=0.5 if is_half else 1)

    def _adder(self, cell: Cell, stage: int) -> None:
        """A bit takes a LUT only if both its operands vary, and that LUT may hold the second one's logic."""
        for bits in zip(*cell.operands[:2], strict=True):
            a, b = (self._wires([bit], stage) for bit in bits)
            if a and b:
                self._gate(gate := (cell.first_net, bits), a | b)
                self._adder_gates.add(gate)
                self._needed |= a | {gate}
            else:
                self._needed |= a | b

    def _choice(self, output: Hashable, options: list[set[Hashable]], index: set[Hashable]) -> None:
        """A gate, or a tree of them where one LUT has too few inputs."""
        inputs = index.union(*options)
        if len(inputs) > self._family.lut_inputs:
            top, *rest = sorted(index, key=repr)
            halves = options[: len(options) // 2], options[len(options) // 2 :]
            for number, half in enumerate(halves):
                self._choice((output, number), half, set(rest))
            inputs = {top, (output, 0), (output, 1)}
        self._gate(output, inputs)

    def _gate(self, output: Hashable, inputs: set[Hashable]) -> None:
        """It takes in the gates before it, the smallest first, for as long as its LUT has room."""
        cone = frozenset(inputs)
        for wire in sorted(inputs & self._cones.keys(), key=lambda w: (len(self._cones[w]), repr(w))):
            if len(merged := cone - {wire} | self._cones[wire]) <= self._family.lut_inputs:
                cone = merged
        self._cones[output] = cone

    def _luts(self) -> set[Hashable]:
        """The gates whose outputs are needed. One with a single input is a wire or an inverter."""
        needed = set(self._needed)
        for output, cone in reversed(self._cones.items()):
            if output in needed:
                needed |= cone
        return {output for output, cone in self._cones.items() if output in needed and len(cone) > 1}

    def _wires(self, bits: Iterable[int], stage: int) -> set[Hashable]:
        """These bits as that stage reads them."""
        wires: set[Hashable] = set()
        for net in nets_of([bits]):
            cell = self._staging.netlist.driver[net]
            age = self._staging.age(cell, stage) + self._outside.get(cell, 0)
            self._ages[net].add(age)
            wires.add((net, age))
        return wires


def _overlap(a: Bits, b: Bits, width: int) -> int:
    """In how many bits of a sum both signed operands vary."""
    return sum(min(a[min(at, len(a) - 1)], b[min(at, len(b) - 1)]) > ONE for at in range(width)) if b else 0
