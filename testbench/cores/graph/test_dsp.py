"""Products, and sums of them, in the whole DSP."""

import math
import os
import random
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from amaranth.hdl import Signal
from amaranth.lib.wiring import In, Out

import tailrace as tr
from tailrace.cores.errors import InputError
from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import Datapath
from tailrace.cores.graph.mapping import map_to_part
from tailrace.cores.graph.schedule import violations
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph
from tailrace.cores.parts import PARTS, parse_part
from tailrace.export.synthesis import measure
from tailrace.netlist import to_verilog
from tailrace.tools import yosys
from testbench.cores.graph.graphs import RandomSums, modelled, results_of, rows_of, simulated, verilog_of
from testbench.tailrace.netlist.harness import Block, under_icarus

ARTIX = Timing(PARTS["xc7a100t"], 125)
TIMINGS = [
    ARTIX,
    Timing(PARTS["xc7a100t"], 200, dsp_price=0),
    Timing(PARTS["xc7a100t"], 30),
    Timing(PARTS["xcvu9p"], 300),
    Timing(PARTS["xcvu9p"], 450, dsp_price=40),
    Timing(PARTS["ecp5-85k"], 100, dsp_price=100),
]


def seeds(quick, total):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, total))]


def circuit_of(function, widths, *, signed=True):
    """A function of words of these widths. It gives one word, or a list."""
    graph = Graph()
    ports = tuple(Port.input(graph, f"x{at}", width) for at, width in enumerate(widths))
    words = function(*(port.word.wrap(port.width) if signed else port.word for port in ports))
    words = words if isinstance(words, list) else [words]
    results = tuple(Port.of(f"y{at}", word.width, [word[: word.width]]) for at, word in enumerate(words))
    return Circuit(graph=graph, arguments=ports, results=results)


def symmetric_filter(*x):
    rng = random.Random(0)
    taps = [rng.randint(-(2**15), 2**15) >> (15 - k) // 3 | 5 for k in range(16)]
    return sum(sample * tap for sample, tap in zip(x, taps + taps[::-1], strict=True))


def dsp48e1_model():
    made = yosys.run_script({"script.ys": "write_file cells.v +/xilinx/cells_sim.v"}, "script.ys")
    library = (made / "cells.v").read_text()
    return library[library.index("module DSP48E1") :].partition("endmodule")[0] + "endmodule\n"


def with_inferred_dsps(verilog):
    """The DSPs that Yosys makes for a 7-series part, in its own model of them."""
    script = [
        "read_verilog -lib +/xilinx/cells_sim.v",
        "read_verilog design.v",
        "hierarchy -top dut",
        "synth_xilinx -family xc7 -flatten -run prepare:coarse",
        "opt -nodffe -nosdff",
        "memory",
        "write_verilog -noattr mapped.v",
    ]
    made = yosys.run_script({"design.v": verilog.text, "script.ys": "\n".join(script)}, "script.ys")
    # Yosys forgets the initial value of a register that it has copied into a DSP.
    text = re.sub(
        r"^( *reg (\[\d+:0\] )?\w+)( = .*x.*)?;", r"\1 = 0;", (made / "mapped.v").read_text(), flags=re.M
    )
    return SimpleNamespace(text=text + dsp48e1_model(), top="dut", ports=verilog.ports)


def after_synthesis(staging, rows, folder):
    return results_of(with_inferred_dsps(verilog_of(staging)), staging, rows, folder)


@pytest.mark.parametrize("seed", seeds(6, 60))
def test_sums_of_products_are_exact(seed, tmp_path):
    graph, timing = RandomSums(seed), TIMINGS[seed % len(TIMINGS)]
    staging = Staging(graph.circuit, timing)
    assert not list(violations(staging.problem, staging.stages))
    assert simulated(staging, rows_of(graph.inputs), tmp_path) == graph.expected


@pytest.mark.parametrize("seed", seeds(1, 30))
def test_the_dsps_that_yosys_infers_compute_the_same(seed, tmp_path):
    graph = RandomSums(500 + seed)
    staging = Staging(graph.circuit, TIMINGS[seed % 3])
    assert after_synthesis(staging, rows_of(graph.inputs), tmp_path) == graph.expected


# Yosys has no model of a DSP48E2. With operands of 25 bits, its DSP48E1 does the same.
E2_AS_E1 = """module DSP48E2 #(parameter {settings}, AMULTSEL = "A") (
  input CLK, {pins}, input [29:0] A, input [17:0] B, input [47:0] C, PCIN, input [26:0] D, input [4:0] INMODE,
  input [8:0] OPMODE, input [3:0] ALUMODE, input [2:0] CARRYINSEL, output [47:0] P, PCOUT);
  DSP48E1 #({passed}, .USE_DPORT(AMULTSEL == "AD" ? "TRUE" : "FALSE")) e1 ({wired}, .CLK(CLK), .A(A), .B(B),
    .C(C), .PCIN(PCIN), .D(D[24:0]), .INMODE(INMODE), .OPMODE(OPMODE[6:0]), .ALUMODE(ALUMODE),
    .CARRYINSEL(CARRYINSEL), .P(P), .PCOUT(PCOUT));
endmodule
"""
PRIMITIVES = parse_part("xcvu9p+primitives")


def with_primitives(staging, model, rows, folder):
    verilog = verilog_of(staging)
    whole = SimpleNamespace(text=model + verilog.text, top="dut", ports=verilog.ports)
    return results_of(whole, staging, rows, folder, "-DSYNTHESIS")


@pytest.mark.one_in(2)
@pytest.mark.parametrize("seed", seeds(2, 12))
def test_a_primitive_is_what_simulators_see_in_its_place(seed, tmp_path):
    narrower = replace(PRIMITIVES, family=replace(PRIMITIVES.family, multiplier=(25, 18)))
    graph = RandomSums(700 + seed)
    staging = Staging(graph.circuit, Timing(narrower, [300, 450, 80][seed % 3]))
    text = verilog_of(staging).text
    settings, pins = (
        sorted(set(re.findall(rf"\.({n})\(", text))) for n in (r"\w+REG", r"CE\w+|RST\w+|CARRYIN")
    )
    model = dsp48e1_model() + E2_AS_E1.format(
        settings=", ".join(f"{name} = 1" for name in settings),
        pins=", ".join(pins),
        passed=", ".join(f".{name}({name})" for name in settings),
        wired=", ".join(f".{name}({name})" for name in pins),
    )
    assert simulated(staging, rows_of(graph.inputs), tmp_path) == graph.expected
    assert with_primitives(staging, model, rows_of(graph.inputs), tmp_path) == graph.expected


@pytest.mark.skipif("UNISIMS" not in os.environ, reason="set UNISIMS to the folder of AMD's DSP48E2.v")
@pytest.mark.parametrize("seed", range(6))
def test_primitives_in_the_vendors_model(seed, tmp_path):
    graph = RandomSums(700 + seed)
    staging = Staging(graph.circuit, Timing(PRIMITIVES, [300, 450, 80][seed % 3]))
    model = (Path(os.environ["UNISIMS"]) / "DSP48E2.v").read_text() + "module glbl; wire GSR = 0; endmodule\n"
    assert (
        with_primitives(staging, model + "`timescale 1ns/1ps\n", rows_of(graph.inputs), tmp_path)
        == graph.expected
    )


def test_a_primitive_obeys_the_clock_enable():
    pipe = tr.compile(lambda a, b: a * b, format="q1.17", part=PRIMITIVES)
    assert ".CEP(1'h1)" in tr.verilog(pipe, bare=True)
    enable = re.search(r"\.CEP\((\w+)\)", text := tr.verilog(pipe, bare=True, enable=True))[1]
    assert enable == "ce" or f"{enable} = ce ? 1'h1 : 1'h0;" in text


def test_only_ultrascale_has_primitives():
    with pytest.raises(InputError, match="ask for plain xc7a100t"):
        parse_part("xc7a100t+primitives")


@pytest.mark.slow
def test_two_significands_take_two_dsps_and_no_luts_as_primitives():
    timing = Timing(PRIMITIVES, 300)
    staging = Staging(circuit_of(lambda a, b: a * b, [24, 24], signed=False), timing)
    used = measure(verilog_of(staging), timing.part)
    assert (used.dsps, used.luts) == (datapath_area(staging).dsps, datapath_area(staging).luts) == (2, 0)


@pytest.mark.parametrize("inner", [lambda a, b, c: a * b + c, lambda a, b, c: a - c])
def test_a_sum_that_wraps_is_not_taken_for_a_pre_adder(inner, tmp_path):
    circuit = circuit_of(lambda a, b, c, d: inner(a, b, c)[:16] * d, [16, 10, 16, 12], signed=False)
    rows = [{"x0": 40000, "x1": 1000, "x2": 65000, "x3": 7}]
    expected = inner(40000, 1000, 65000) % 2**16 * 7
    assert after_synthesis(Staging(circuit, TIMINGS[2]), rows, tmp_path) == {"y0": [expected]}


@pytest.mark.parametrize("is_datapath", [True, False])
def test_adders_of_control_logic_stay_out_of_a_multiplier(is_datapath, tmp_path):
    """One wraps before it, as an address does, and one follows a product that wraps."""
    staging = Staging(circuit_of(lambda x, k: (x * k)[:20], [16, 12], signed=False), TIMINGS[2])
    assert staging.latency == 1

    def body(m, ports):
        factor, product = Signal(16), Signal(20)
        m.d.sync += factor.eq(ports.a - ports.b)
        if is_datapath:
            m.submodules.datapath = datapath = Datapath(staging)
            m.d.comb += [datapath.arguments.x0.eq(factor), datapath.arguments.x1.eq(ports.k)]
        m.d.sync += product.eq(datapath.results.y0 if is_datapath else factor * ports.k)
        m.d.comb += ports.y.eq(product + ports.c)

    members = {"a": In(16), "b": In(16), "k": In(12), "c": In(24), "y": Out(25)}
    mapped = with_inferred_dsps(to_verilog(Block(body, members), "dut", ARTIX.family))
    assert "DSP48E1 #(" in mapped.text
    for a, b in (1000, 3000), (60000, 3000):
        shown = under_icarus(mapped, [{"a": a, "b": b, "k": 4001, "c": 7}] * 3, tmp_path)
        assert shown[-1]["y"] == (a - b) % 2**16 * 4001 % 2**20 + 7


def test_part_of_a_product_is_not_taken_for_a_cascade(tmp_path):
    staging = Staging(circuit_of(lambda a, b, c, d: (a * b)[:12] + c * d, [16] * 4), TIMINGS[2])
    rows = [{"x0": 1000, "x1": 3000, "x2": 5, "x3": 7}]
    assert after_synthesis(staging, rows, tmp_path) == {"y0": [1000 * 3000 % 2**12 + 35]}


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("function", "widths", "dsps"),
    [
        (lambda a, b: a * b, [18, 18], 1),
        (lambda a, b: a * b, [24, 35], 2),
        (lambda a, d, b, c: (d - a) * b + c, [20, 20, 18, 40], 1),
        (lambda a, d, b, c: (d + a) * b + c, [12, 12, 18, 40], 1),
        (lambda a, b, c: (a * b >> 12) + c, [20, 18, 30], 1),
        (lambda a, b, c: [a * b, a * c], [8, 8, 8], 1),
    ],
)
def test_what_fits_a_dsp_takes_no_luts(function, widths, dsps):
    staging = Staging(circuit_of(function, widths), ARTIX)
    used = measure(verilog_of(staging), ARTIX.part)
    assert used.dsps == datapath_area(staging).dsps == dsps
    assert used.luts <= 2  # inverters, for sign bits


@pytest.mark.slow
def test_a_symmetric_filter_takes_a_dsp_for_two_taps():
    staging = Staging(circuit_of(symmetric_filter, [16] * 32), ARTIX)
    used, predicted = measure(verilog_of(staging), ARTIX.part), datapath_area(staging)
    assert used.dsps == predicted.dsps == 16
    assert used.luts < 200 and predicted.luts < 200


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("timing", [ARTIX, TIMINGS[4]])
def test_two_narrow_products_share_a_dsp_for_every_value(signed, timing):
    circuit = circuit_of(lambda a, b, c: [a * b, c * a], [8] * 3, signed=signed)
    timing, corners = replace(timing, dsp_price=60), [0, 1, 127, 128, 255]
    cases = [(a, b, c) for a in range(256) for b in corners for c in corners]
    inputs = dict(zip(("x0", "x1", "x2"), zip(*cases, strict=True), strict=True))
    assert modelled(map_to_part(circuit, timing), inputs) == modelled(circuit, inputs)
    assert datapath_area(Staging(circuit, timing)).dsps == 1


def test_the_price_of_a_dsp_trades_them_for_luts():
    circuit = circuit_of(lambda a, b, c, d: [a * b, c * d], [32, 32, 7, 7])
    areas = [datapath_area(Staging(circuit, replace(ARTIX, dsp_price=p))) for p in (0, 150, math.inf)]
    assert areas[0].dsps > areas[1].dsps > areas[2].dsps == 0
    assert areas[0].luts < areas[1].luts < areas[2].luts


def test_sums_of_a_product_that_wraps_get_time_for_wires_in_place_of_the_cascade():
    staging = tr.compile(lambda a, b: a * b, format="uint32", part="xc7a100t", mhz=125).staging
    sums = [cell for cell in staging.netlist.cells if getattr(cell.detail, "cascade", None) is not None]
    assert [staging.registers(cell).p for cell in sums] == [1, 1]
