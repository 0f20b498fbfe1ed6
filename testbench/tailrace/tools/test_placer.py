"""The placer on a made-up chip, and on a real one where nextpnr is found."""

import itertools
import re
import shutil
from collections import defaultdict

import numpy as np
import pytest
from amaranth.hdl import Cat, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.cores.parts import PARTS
from tailrace.export.synthesis import route
from tailrace.hw.fabric.delay import delay
from tailrace.netlist import to_verilog
from tailrace.tools import artix
from tailrace.tools.paths import Pin, TimingGraph
from tailrace.tools.placer import place
from tailrace.tools.placer.sites import PER_TILE, Bel, Kind, Sites
from testbench.tailrace.netlist.harness import Block

HOLE = range(9, 13)


def chip(columns=12, rows=30):
    """The slices have a hole, and every third column is of SLICEMs. DSPs and RAMs lie at the two sides."""
    for x, y, k in itertools.product(range(columns), range(1, rows + 1), range(2)):
        if y not in HOLE:
            yield Bel(f"X{x}Y{y}/SLICE_X{k}Y0.CARRY4", Kind(x % 3 == 0 and k == 0), x, y)
        if x == 0 and y % 5 == 0:
            yield Bel(f"X{columns}Y{y}/DSP48_X0Y{k}.DSP48E1", Kind.DSP, columns, y)
            yield Bel(f"X{columns + 1}Y{y}/RAMB18_X0Y{k}.RAMB18E1", Kind.BLOCK_RAM, columns + 1, y)


class Netlist:
    """Packed cells, with a delay of 0.1 ns through each that is no register."""

    def __init__(self):
        self.cells, self.graph, self._pins = {}, TimingGraph(), []

    def add(self, name, type, outputs, attributes=(), **inputs):
        """Gives the nets of the outputs."""
        nets = range(len(self._pins), len(self._pins) + len(outputs))
        self._pins += (Pin(name, port) for port in outputs)
        self.cells[name] = {
            "type": type,
            "attributes": dict.fromkeys(attributes, "1"),
            "parameters": {},
            "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
            "connections": {
                port: [net] for port, net in (inputs | dict(zip(outputs, nets, strict=True))).items()
            },
        }
        for port, net in inputs.items():
            self.graph.arcs[Pin(name, port)][self._pins[net]] = 0
            if type == "SLICE_FFX":
                self.graph.setups[Pin(name, port)] = 0.1
            else:
                for output in outputs:
                    self.graph.arcs[Pin(name, output)][Pin(name, port)] = 0.1
        if type == "SLICE_FFX":
            self.graph.launches[Pin(name, "Q")] = 0.3
        return nets[0] if len(nets) == 1 else nets

    def lut(self, name, *nets, attributes=(), **more):
        return self.add(
            name, "SLICE_LUTX", ["O6"], attributes, **{f"A{k}": x for k, x in enumerate(nets, 1)}, **more
        )

    def register(self, name, net=None, **control):
        return self.add(name, "SLICE_FFX", ["Q"], **({} if net is None else {"D": net}), **control)


def located(bel):
    """Its column, its row, its site and its name there."""
    x, y, site, name = re.fullmatch(r"X(\d+)Y(\d+)/(\w+)\.(\w+)", bel).groups()
    return int(x), int(y), site, name


@pytest.fixture(scope="module")
def placed():
    netlist = Netlist()
    source, *enables = (netlist.register(f"source{k}") for k in range(6))
    carry = {"CYINIT": source}
    for k in range(9):  # longer than the part of a column above the hole
        selects = {f"S{bit}": netlist.lut(f"select{k}_{bit}", source) for bit in range(4)}
        *sums, out = netlist.add(f"carry{k}", "CARRY4", ["O0", "O1", "O2", "O3", "CO3"], **carry, **selects)
        carry = {"CIN": out}
        for bit, net in enumerate(sums):
            netlist.register(f"sum{k}_{bit}", net, CE=enables[bit // 3])
    for k in range(40):
        shifted = netlist.lut(f"shift{k}", attributes=["X_LUT_AS_SRL"], DI2=source, WE=enables[k % 2])
        netlist.register(f"plain{k}", netlist.register(f"late{k}", shifted), CE=enables[k % 5])
    for k in range(4):
        netlist.lut(f"ram/DPR{k}", source, attributes=["X_LUT_AS_DRAM"])
    halves = [
        netlist.add(f"mux{k}", "SELMUX2_1", ["OUT"], **{x: netlist.lut(f"leaf{k}{x}", source) for x in "01"})
        for k in range(2)
    ]
    netlist.add("mux", "SELMUX2_1", ["OUT"], **dict(zip("01", halves, strict=True)))
    cascade = {"A0": source}
    for k in range(3):
        cascade = {"PCIN0": netlist.add(f"dsp{k}", "DSP48E1_DSP48E1", ["PCOUT0"], **cascade)}
    netlist.add("large", "RAMB36E1_RAMB36E1", ["DO"], ADDR=source)
    netlist.add("small", "RAMB18E1_RAMB18E1", ["DO"], ADDR=source)
    bels = place(netlist.cells, netlist.graph, chip())
    assert bels == place(netlist.cells, netlist.graph, chip())
    return netlist.cells, {cell: located(bel) for cell, bel in bels.items()}


def test_every_cell_gets_a_bel_of_its_own(placed):
    cells, at = placed
    assert at.keys() == cells.keys() and len(set(at.values())) == len(cells)
    assert at["large"][2:] == ("RAMB36_X0Y0", "RAMB36E1") and at["large"][:2] != at["small"][:2]


def test_chains_and_cascades_go_up_a_column_without_a_hole(placed):
    _, at = placed
    x, y, site, _ = at["carry0"]
    for k in range(9):
        assert at[f"carry{k}"] == (x, y - k, site, "CARRY4") and y - k not in HOLE
        assert at[f"select{k}_2"] == (x, y - k, site, "C6LUT") and at[f"sum{k}_1"] == (x, y - k, site, "BFF")
    heights = [int(at[f"dsp{k}"][2][-1]) - 2 * at[f"dsp{k}"][1] // 5 for k in range(3)]
    assert heights == [heights[0] + k for k in range(3)]


def test_a_tree_of_multiplexers_has_its_fixed_places(placed):
    _, at = placed
    names = "leaf11", "leaf10", "leaf01", "leaf00", "mux1", "mux0", "mux"
    assert [at[name][3] for name in names] == [
        "A6LUT",
        "B6LUT",
        "C6LUT",
        "D6LUT",
        "F7AMUX",
        "F7BMUX",
        "F8MUX",
    ]
    assert len({at[name][:3] for name in names}) == 1


def test_a_slice_has_one_enable_and_memories_only_if_it_is_a_slicem(placed):
    cells, at = placed
    enables = defaultdict(set)
    for name, cell in cells.items():
        x, _, site, _ = at[name]
        if cell["type"] == "SLICE_FFX":
            enables[at[name][:3], "CE"].add(str(cell["connections"].get("CE")))
        elif cell["attributes"]:
            enables[at[name][:3], "WE"].add(str(cell["connections"].get("WE")))
            assert x % 3 == 0 and site == "SLICE_X0Y0"
    assert all(len(own) == 1 for own in enables.values())


def test_a_slow_path_is_kept_short_against_many_others():
    """A row of LUTs reads a DSP. Each has other loads, which would rather stay with their own neighbours."""
    netlist = Netlist()
    net = netlist.add("dsp", "DSP48E1_DSP48E1", ["P0"], A0=netlist.register("operand"))
    netlist.graph.launches[Pin("dsp", "P0")] = 4
    others = [netlist.register(f"first{k}") for k in range(30)]
    for step in range(20):
        mixed = (netlist.lut(f"mix{step}_{k}", others[k - 1], others[k]) for k in range(30))
        others = [netlist.register(f"stage{step}_{k}", each) for k, each in enumerate(mixed)]
        if step % 4 == 0:
            net = netlist.lut(f"slow{step}", net, *others[::8])
    netlist.register("end", net)

    def length():
        bels = place(netlist.cells, netlist.graph, chip(40, 60))
        path = [located(bels[name]) for name in ("dsp", *(f"slow{k}" for k in range(0, 20, 4)), "end")]
        return sum(abs(a[0] - b[0]) + abs(a[1] - b[1]) for a, b in itertools.pairwise(path))

    timed = length()
    del netlist.graph.setups[Pin("end", "D")]
    assert timed < 0.6 * length()


def test_too_many_luts_are_left_to_nextpnr():
    netlist = Netlist()
    source = netlist.register("source")
    for k in range(2 * 5 * 8):
        netlist.lut(f"lut{k}", source)
    assert len(place(netlist.cells, netlist.graph, chip(2, 5))) == len(netlist.cells)
    netlist.lut("more", source)
    assert place(netlist.cells, netlist.graph, chip(2, 5)) == {}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which(artix.PROGRAM), reason=f"PATH has no {artix.PROGRAM}")
def test_nextpnr_routes_every_kind_of_macro():
    def body(m, self):
        reads = []
        shapes = [(32, 6), (64, 3), (64, 1), (32, 1), (128, 1), (256, 1), (1024, 18), (1024, 36)]
        for k, ((depth, width), is_single) in enumerate(itertools.product(shapes, (False, True))):
            m.submodules[f"ram{k}"] = ram = Memory(shape=width, depth=depth, init=[])
            write, read = ram.write_port(), ram.read_port(domain="sync" if depth > 256 else "comb")
            m.d.comb += [write.en.eq(self.a[k]), write.addr.eq(self.a), write.data.eq(self.b[k:])]
            m.d.comb += read.addr.eq(self.a if is_single else self.b)
            reads.append(read.data)
        total = Signal(120)  # its carry chain crosses a row of clock buffers
        m.d.sync += total.eq(total + self.a * self.b)
        chosen = self.b.bit_select(self.a[:6], 1), delay(m, self.a[:3], 20, name="line")
        m.d.comb += self.q.eq(Cat(*reads, *chosen, total))

    part = PARTS["xc7a100t"]
    design = to_verilog(Block(body, {"a": In(48), "b": In(64), "q": Out(258)}), "top", part.family)
    found = route(design, part, 50)
    assert found.mhz > 30 and found.usage["SELMUX2_1"] and found.usage["DSP48E1_DSP48E1"] > 4


def test_wires_go_round_a_wide_hole_and_nothing_lies_on_an_island_in_it():
    bels = [x for x in chip(100, 30) if x.y <= 20 or not 10 <= x.x < 90 or x.x == 50]
    sites = Sites.of(bels)
    assert "X50Y20/SLICE_X0Y0" in sites.names and "X50Y21/SLICE_X0Y0" not in sites.names
    starts, ends = np.array([[[5, 25], [5, 25], [5, 25]], [[95, 28], [95, 15], [8, 28]]]) * PER_TILE
    across, along = PER_TILE
    expected = [90 * across + (5 + 8) * along, 90 * across + 10 * along, 3 * across + 3 * along]
    assert sites.strait.distances(starts, ends) == pytest.approx(expected)
