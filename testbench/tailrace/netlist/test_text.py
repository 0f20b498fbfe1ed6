"""Names, ports, refusals, and that the text depends on nothing but the design."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from amaranth.hdl import Cat, Const, DomainError, DriverConflict, Instance, Module, Signal
from amaranth.lib import memory, stream
from amaranth.lib.wiring import In, Out

from tailrace import netlist
from tailrace.cores.errors import InputError
from tailrace.cores.families import ULTRASCALE_PLUS
from tailrace.netlist import Port, to_verilog
from tailrace.netlist.names import KEYWORDS, UNUSABLE
from testbench.tailrace.netlist.harness import Block, lint, random_inputs, under_amaranth, under_icarus

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")


def gathering(names):
    def body(m, self):
        inner = [Signal(name=name) for name in [*names, "ε", "0", "a b", "top", *sorted(UNUSABLE)]]
        m.d.sync += Cat(inner).eq(Cat(getattr(self, name) for name in names))
        m.d.comb += self.q.eq(Cat(inner))

    return Block(body, {name: In(1) for name in names} | {"q": Out(len(names))})


def test_keywords_make_valid_ports_and_any_name_a_valid_signal(tmp_path):
    names = sorted(KEYWORDS - UNUSABLE)
    verilog = to_verilog(gathering(names), "top")
    assert [port.name for port in verilog.ports] == ["clk", "rst", *names, "q"]
    inputs = random_inputs(verilog, 4)
    assert under_icarus(verilog, inputs, tmp_path, "-g2012") == under_amaranth(
        gathering(names), verilog, inputs
    )
    lint(verilog, tmp_path)


@pytest.mark.parametrize("name", ["delete", "this", "far", "top"])
def test_a_port_name_that_cannot_work_is_refused(name):
    with pytest.raises(InputError, match=f"'{name}'.*rename"):
        to_verilog(gathering([name]), "top")


@pytest.mark.parametrize("name", ["", "2x", "a-b", "a$b", "é", "top\n", "module", "logic", "x" * 200])
def test_a_module_name_must_be_plain(name):
    with pytest.raises(InputError, match="Verilog"):
        to_verilog(gathering(["a"]), name)


def test_ports_are_the_members_that_have_bits():
    members = {
        "i": In(stream.Signature(8, always_ready=True)),
        "none": In(0),
        "unused": In(3),
        "q": Out(2, init=2),
    }
    verilog = to_verilog(Block(lambda m, self: None, members, clocked=False), "top")
    assert verilog.ports == (
        Port("i__payload", "input", 8),
        Port("i__valid", "input", 1),
        Port("unused", "input", 3),
        Port("q", "output", 2),
    )
    assert "assign q = 2'h2;" in verilog.text


def test_a_deep_memory_starts_as_zeros(tmp_path):
    def body(m, self):
        m.submodules.ram = ram = memory.Memory(shape=8, depth=64, init=[])
        write, read = ram.write_port(), ram.read_port()
        m.d.comb += [write.addr.eq(self.d), write.data.eq(self.d), write.en.eq(1)]
        m.d.comb += [read.addr.eq(self.d[2:]), self.q.eq(read.data)]

    members = {"d": In(8), "q": Out(8)}
    verilog = to_verilog(Block(body, members), "top")
    inputs = random_inputs(verilog, 100, resets=0)
    assert under_icarus(verilog, inputs, tmp_path) == under_amaranth(Block(body, members), verilog, inputs)
    lint(verilog, tmp_path)


def two_drivers(m, self):
    m.submodules.inner = inner = Module()
    inner.d.comb += self.q[1:].eq(1)
    m.d.comb += self.q[:2].eq(0)


def wired_to_itself(m, self):
    other = Signal(3)
    m.d.comb += [other.eq(self.q), self.q.eq(Cat(other[1:], other[0]))]


def without_a_clock(m, self):
    m.d.sync += self.q.eq(1)


@pytest.mark.parametrize(
    ("body", "error"),
    [(two_drivers, DriverConflict), (wired_to_itself, DriverConflict), (without_a_clock, DomainError)],
)
def test_faulty_designs_are_refused(body, error):
    with pytest.raises(error):
        to_verilog(Block(body, {"q": Out(3)}, clocked=False), "top")


def test_the_text_depends_on_no_hash_seed_path_or_tool():
    script = (
        "from testbench.tailrace.netlist.test_shared import *\n"
        "print(to_verilog(chain(gated=True), 'top').text)"
    )
    root = Path(__file__).parents[3]
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=root, env=os.environ | changes, text=True)
        for changes in ({"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2", "PATH": ""})
    )
    assert first == second
    assert re.findall(r"^module (\w+)", first, re.MULTILINE) == ["top", "top_adder"]
    assert ".py" not in first


def test_a_deep_queue_is_written_as_vendors_tools_infer_it():
    def body(m, self):
        m.submodules.ram = ram = memory.Memory(shape=72, depth=1 << 15, init=[])
        write = ram.write_port()
        read = ram.read_port(transparent_for=[write])
        m.d.comb += [write.addr.eq(self.d), write.data.eq(self.d), write.en.eq(self.d[0])]
        m.d.comb += [read.addr.eq(self.d[16:]), self.q.eq(read.data)]

    text = to_verilog(Block(body, {"d": In(72), "q": Out(72)}), "top", ULTRASCALE_PLUS).text
    assert '(* ram_style = "ultra", no_rw_check = 1, ramstyle = "M20K, no_rw_check" *) reg [71:0] ram' in text
    assert re.findall(r"ram_data <= (.*);", text) == ["ram[d[30:16]]"]
    assert "ram_hit ? ram_written : ram_data" in text
    assert re.search(r"synthesis translate_off\n[^/]*initial for[^/]*// synthesis translate_on", text)


def test_a_primitive_is_a_plain_instance():
    def body(m, self):
        m.submodules.cell = Instance("primitive:CELL", p_MODE="A", p_INIT=Const(5, 4), i_I=self.d, o_O=self.q)

    verilog = to_verilog(Block(body, {"d": In(2), "q": Out(2)}, clocked=False), "top")
    assert """CELL #(.MODE("A"), .INIT(4'h5)) u_cell (\n    .I(d),\n    .O(cell_O)\n  );""" in verilog.text
    assert verilog.modules[0].children == ()


def test_the_writer_uses_none_of_amaranths_private_names():
    for file in Path(netlist.__file__).parent.glob("*.py"):
        assert not re.search(r"amaranth[\w.]*(\.| import )_|(?<!self)\._(?!_|replace)", file.read_text()), (
            file
        )
