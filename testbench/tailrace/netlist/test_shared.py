import pytest
from amaranth.hdl import Cat, EnableInserter, Fragment, Instance, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.shared import Shared
from tailrace.netlist import to_verilog
from tailrace.tools.toolchain import require
from testbench.tailrace.netlist.harness import (
    Block,
    lint,
    random_inputs,
    under_amaranth,
    under_icarus,
    under_verilator,
)

SKIP_IDLE = "-DTAILRACE_SKIP_IDLE"


class Adder(wiring.Component):
    """Its ports have names that Verilog, Verilator and the wrapper all have other uses for."""

    clk: In(data.StructLayout({"low": 4, "high": 4}))
    vector: Out(8, init=3)

    def elaborate(self, platform):
        m = Module()
        held = Signal(4, reset_less=True)
        m.d.sync += [held.eq(self.clk.low), self.vector.eq(self.vector + held * self.clk.high)]
        return m


def chain(*, gated, enabled=False):
    """Three adders between registers. `enabled` stalls them by other means whenever they are not awake."""

    adder = Shared(Adder, "adder")

    def body(m, self):
        toggle, awake, word = Signal(), Signal(), Signal(8)
        m.d.sync += [toggle.eq(toggle ^ self.d[0]), word.eq(self.d)]
        m.d.comb += awake.eq(toggle & self.d[1] | self.rst)
        for _ in range(3):
            lane = adder.instance(awake if gated else None)
            m.submodules += EnableInserter(awake)(lane) if enabled else lane
            m.d.comb += lane.clk.eq(word)
            word = lane.vector
        m.d.sync += self.q.eq(word)

    return Block(body, {"d": In(8), "q": Out(8)})


def test_a_module_is_written_once_and_behaves_as_its_copies(tmp_path):
    verilog = to_verilog(chain(gated=True), "top")
    assert [(module.name, module.instances) for module in verilog.modules] == [("top", 1), ("top_adder", 3)]
    assert verilog.text.count("endmodule") == 2
    assert verilog.text.count("always_latch") == 1
    inputs = random_inputs(verilog, 100)
    assert under_icarus(verilog, inputs, tmp_path) == under_amaranth(chain(gated=True), verilog, inputs)
    lint(verilog, tmp_path)
    lint(verilog, tmp_path, SKIP_IDLE)
    lint(verilog, tmp_path, "--default-language", "1364-2005")


@pytest.mark.parametrize(
    ("run", "flags"),
    [(under_icarus, ["-g2012"]), pytest.param(under_verilator, [], marks=pytest.mark.slow)],
)
def test_a_gated_instance_gets_just_the_edges_that_end_a_waking_cycle(run, flags, tmp_path):
    verilog = to_verilog(chain(gated=True), "top")
    inputs = random_inputs(verilog, 300)
    expected = under_amaranth(chain(gated=False, enabled=True), verilog, inputs)
    assert expected != under_amaranth(chain(gated=False), verilog, inputs)
    assert run(verilog, inputs, tmp_path, *flags, SKIP_IDLE) == expected


def test_outside_to_verilog_there_is_no_instance():
    def fragments(fragment):
        return [fragment, *(each for child, *_ in fragment.subfragments for each in fragments(child))]

    found = fragments(Fragment.get(chain(gated=True), None))
    assert len(found) == 7
    assert not any(isinstance(fragment, Instance) for fragment in found)


def test_nested_modules_multiply_and_namesakes_stay_apart(tmp_path):
    def group(shared, count):
        def body(m, self):
            lanes = [shared.instance() for _ in range(count)]
            m.submodules += lanes
            m.d.comb += [lane.clk.eq(self.clk + index) for index, lane in enumerate(lanes)]
            m.d.comb += self.vector.eq(Cat(lane.vector[:4] for lane in lanes))

        return Block(body, {"clk": In(8), "vector": Out(8)}, clocked=False)

    def make():
        adder = Shared(Adder, "unit")
        pair = Shared(lambda: group(adder, 2), "unit")

        def body(m, self):
            m.submodules += (parts := [group(adder, 1), group(pair, 3)])
            m.d.comb += [part.clk.eq(self.d) for part in parts]
            m.d.comb += self.q.eq(Cat(part.vector for part in parts))

        return Block(body, {"d": In(8), "q": Out(16)})

    verilog = to_verilog(make(), "top")
    assert {module.name: module.instances for module in verilog.shared} == {"top_unit": 7, "top_unit_1": 3}
    inputs = random_inputs(verilog, 30)
    assert under_icarus(verilog, inputs, tmp_path) == under_amaranth(make(), verilog, inputs)


def test_verilator_compiles_a_shared_module_once(tmp_path):
    def lane(m, self):
        word = self.d
        for _ in range(10):
            word, previous = Signal(32), word
            m.d.sync += word.eq(previous + 0xC0FFEE ^ previous >> 3)
        m.d.comb += self.q.eq(word)

    def copies_of_the_constant(lanes):
        members = {"d": In(32), "q": Out(32)}
        shared = Shared(lambda: Block(lane, members, clocked=False), "lane")

        def body(m, self):
            word = self.d
            for _ in range(lanes):
                m.submodules += (each := shared.instance(self.d[0]))
                m.d.comb += each.d.eq(word)
                word = each.q
            m.d.comb += self.q.eq(word)

        folder = tmp_path / str(lanes)
        (tmp_path / "top.v").write_text(to_verilog(Block(body, members), "top").text)
        require("verilator").run("--cc", "-fno-dfg", SKIP_IDLE, "--Mdir", folder, "top.v", cwd=tmp_path)
        return sum(file.read_text().count("c0ffee") for file in folder.glob("*.cpp"))

    assert 10 <= copies_of_the_constant(32) <= 2 * copies_of_the_constant(1)
