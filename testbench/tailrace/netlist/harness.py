"""Run one component under Amaranth's simulator and, as Verilog, under Icarus or Verilator."""

import random
import re

from amaranth.hdl import ClockDomain, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In
from amaranth.sim import Simulator

from tailrace.netlist.names import escaped
from tailrace.tools.toolchain import require


class Block(wiring.Component):
    """The ports `members`, with `clk` and `rst` if clocked, around whatever `body(m, self)` adds."""

    def __init__(self, body, members, *, clocked=True):
        self._body, self._clocked = body, clocked
        super().__init__(({"clk": In(1), "rst": In(1)} if clocked else {}) | members)

    def elaborate(self, platform):
        m = Module()
        if self._clocked:
            m.domains.sync = sync = ClockDomain()
            m.d.comb += [sync.clk.eq(self.clk), sync.rst.eq(self.rst)]
        self._body(m, self)
        return m


def random_inputs(verilog, cycles, resets=0.05):
    rng = random.Random(0)

    def draw(port):
        if port.name == "rst":
            return int(rng.random() < resets)
        return rng.choice([0, 2**port.width - 1, *(rng.getrandbits(port.width) for _ in range(6))])

    inputs = [port for port in verilog.ports if port.direction == "input" and port.name != "clk"]
    return [{port.name: draw(port) for port in inputs} for _ in range(cycles)]


def under_amaranth(component, verilog, inputs):
    """The outputs just before each rising edge."""
    rows = []

    async def bench(ctx):
        for row in inputs:
            for name, value in row.items():
                ctx.set(Value.cast(getattr(component, name)), value)
            rows.append(
                {
                    name: ctx.get(Value.cast(getattr(component, name)).as_unsigned())
                    for name in _outputs(verilog)
                }
            )
            ctx.set(component.clk, 1)
            ctx.set(component.clk, 0)

    simulator = Simulator(component)
    simulator.add_testbench(bench)
    simulator.run()
    return rows


def under_icarus(verilog, inputs, folder, *flags, clock="clk"):
    """The outputs just before each rising edge. An X fails."""
    (folder / "bench.v").write_text(verilog.text + _bench(verilog, inputs, clock))
    require("iverilog").run(*(flags or ["-g2005"]), "-o", "bench.vvp", "bench.v", cwd=folder)
    return _rows(verilog, require("vvp").run("-n", "bench.vvp", cwd=folder))


def under_verilator(verilog, inputs, folder, *flags):
    (folder / "bench.v").write_text(verilog.text + _bench(verilog, inputs))
    verilator = require("verilator")
    verilator.run("--binary", "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0", *flags, "bench.v", cwd=folder)
    return _rows(verilog, type(verilator)(folder / "obj_dir" / "Vbench", "", verilator.environment).run())


def lint(verilog, folder, *flags):
    """Raises on any warning."""
    (folder / f"{verilog.top}.v").write_text(verilog.text)
    log = require("verilator").run("--lint-only", "-Wall", *flags, f"{verilog.top}.v", cwd=folder)
    assert "%Warning" not in log
    assert set(re.findall(r"/\*verilator lint_off (\w*)", verilog.text)) <= {"DECLFILENAME"}


def _outputs(verilog):
    return [port.name for port in verilog.ports if port.direction == "output"]


def _bench(verilog, inputs, clock="clk"):
    lines = ["module bench;"]
    for port in verilog.ports:
        kind, start = ("reg", " = 0") if port.direction == "input" else ("wire", "")
        lines.append(f"{kind} [{port.width - 1}:0] p_{port.name}{start};")
    connections = ", ".join(f".{escaped(port.name)}(p_{port.name})" for port in verilog.ports)
    shown = ", ".join(f'" ", p_{name}' for name in _outputs(verilog))
    lines += [f"{verilog.top} dut({connections});", "task cycle; begin"]
    lines += [
        f'#1 $displayh("row", {shown}); p_{clock} = 1; #1 p_{clock} = 0; #1;',
        "end endtask",
        "initial begin",
    ]
    for row in inputs:
        lines += [*(f"p_{name} = 'h{value:x};" for name, value in row.items()), "cycle;"]
    return "\n".join([*lines, "$finish; end", "endmodule\n"])


def _rows(verilog, log):
    lines = [line.split()[1:] for line in log.splitlines() if line.startswith("row")]
    return [
        {name: int(word, 16) for name, word in zip(_outputs(verilog), line, strict=True)} for line in lines
    ]
