"""Compiles a design, its DRAM banks (dram.v) and any store (store.v) into one simulator around node.v."""

import math
from collections.abc import Mapping, Sequence
from importlib import resources

from tailrace.export import Build
from tailrace.hw.fabric.chunks.plan import DIRECTORY
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.link.plan import HEALTH, WORD_BITS, LinkPlan
from tailrace.hw.patterns.scripted import Scripted
from tailrace.netlist import Verilog
from tailrace.sim import icarus, verilator
from tailrace.sim.pipes import CHUNK
from tailrace.sim.program import Ports, Program
from tailrace.tools.toolchain import require

QUIET = 64
"""Beyond the memory's latency, the most cycles that a design with a chunk port can work without a sign."""
BANK = {
    "ar": ("addr", "len"),
    "r": ("data", "resp", "last"),
    "aw": ("addr", "len"),
    "w": ("data", "strb", "last"),
    "b": ("resp",),
}
_FAULTS = {
    1: "a burst at address {address:#x} of bank {bank} goes beyond the bank's capacity",
    2: "a burst at address {address:#x} of bank {bank} crosses a 4 KiB boundary",
    3: "a burst at address {address:#x} of bank {bank} does not start at a word",
    4: "wlast is wrong at address {address:#x} of bank {bank}",
    5: "Icarus holds only 2**20 words of a bank, and address {address:#x} is beyond; use Verilator",
    6: "the write to address {address:#x} got an error response",
    7: "the design drives X on a handshake or on a valid output word",
    8: "the device changed a result that it had published as final",
}
_MAIN = """\
#include "Vtop.h"
double sc_time_stamp() { return 0; }
int main(int argc, char** argv) {
    VerilatedContext context;
    context.threads(1);
    context.commandArgs(argc, argv);
    Vtop top{&context};
    for (top.aclk = 0; !context.gotFinish(); top.aclk ^= 1) top.eval_step();
}
"""


class Bench:
    """A design inside the module `top`, which is in this package's `files` and runs until it finishes."""

    def __init__(
        self, verilog: Verilog, top: str, files: Sequence[str], macros: Mapping[str, object]
    ) -> None:
        sources = resources.files("tailrace.sim")
        self._verilog, self._top = verilog, top
        self._text = "".join(f"`define {name} {value}\n" for name, value in macros.items())
        self._text += "".join((sources / name).read_text(encoding="utf-8") for name in files)

    def build(self, simulator: str, *, long_run: bool) -> Program:
        if simulator == "icarus":
            compiled = icarus.build(self._verilog, bench=self._text, roots=[self._top], defines={})
            return Program(simulator, require("vvp"), ("-n", compiled))
        return Program(simulator, verilator.build(self._verilog, self._recipe(long_run)))

    def is_built(self, *, long_run: bool) -> bool:
        """Whether the cache has it for Verilator."""
        return verilator.is_built(self._verilog, self._recipe(long_run))

    def _recipe(self, long_run: bool) -> verilator.Recipe:
        options = ("+define+TAILRACE_SKIP_IDLE",)
        return verilator.Recipe(_MAIN, options, optimize=long_run, bench=self._text, top=self._top)


def build_node(built: Build, simulator: str, *, long_run: bool) -> Program:
    """The simulator executable for each device of that hardware."""
    hardware, ports = built.hardware, Ports.of(built.verilog)
    macros = {
        "CHUNK": CHUNK,
        "IN_BYTES": ports.in_bytes,
        "OUT_BYTES": ports.out_bytes,
        "BANKS": hardware.memory.banks if hardware.memory else 0,
        "PORTS": len(hardware.links.ports) if hardware.links else 0,
        "STATUS_WORDS": status_words(built),
        "INSTANCES": " \\\n".join(_instances(built)),
    }
    files = ["dram.v", "cables.v", "node.v"]
    if hardware.store_port:
        macros["STORE"] = 1
        macros |= {"IN_PLACE": 1} if hardware.store_port.in_place else {}
        files.append("store.v")
    return Bench(built.verilog, "node$bench", files, macros).build(simulator, long_run=long_run)


def describe_fault(fault: int, bank: int) -> str:
    """The message for a fault code of a bench or a bank: a kind in the top byte, above an address."""
    kind, address = divmod(fault, 1 << 56)
    return _FAULTS[kind].format(address=address, bank=bank)


def status_words(built: Build) -> int:
    """The number of 32-bit words that hold `link_status`."""
    return math.ceil(built.hardware.links.status.size / 32) if built.hardware.links else 1


def _instances(built: Build) -> list[str]:
    """Verilog that joins the design and its banks to the signals of node.v."""
    hardware = built.hardware
    memory, links = hardware.memory, hardware.links
    widths = {port.name: port.width for port in built.verilog.ports}
    joined = {"aclk": "aclk", "aresetn": "aresetn"}
    joined |= {
        f"{s}_axis_t{name}": f"{s}_t{name}" for s in "sm" for name in ("data", "valid", "ready", "last")
    }
    lines = []
    if built.address_map:
        own = ("awaddr", "awvalid", "awready", "wdata", "wvalid", "wready", "bresp", "bvalid")
        joined |= {f"s_axil_{name}": name for name in own} | {"s_axil_wstrb": "4'hf", "s_axil_bready": "1'b1"}
    else:
        lines.append("assign {awready, wready, bvalid, bresp} = 0;")
    cables, ends = cable_ends(links)
    lines, joined = lines + cables, joined | ends
    lines.append(f"assign status = {'flags' if links else 0};")
    for k in range(memory.banks if memory else 0):
        assert memory is not None
        prefix = f"m_axi_{k}_"
        bus = [prefix + channel + name for channel, own in BANK.items() for name in (*own, "valid", "ready")]
        lines += [f"wire [{widths[name] - 1}:0] {name};" for name in bus]
        joined |= {name: name for name in bus}
        own_ports = {name.removeprefix(prefix): name for name in bus}
        if isinstance(hardware, Scripted) and k == DIRECTORY:
            joined["store_status"] = own_ports["status"] = "store_status"
            sizes = f"{memory.word_bytes}, {hardware.elements}, {memory.latency + QUIET}"
            lines += ["wire [9:0] store_status;", f"assign bank_moved[{k}] = 0, bank_fault[{k}] = 0;"]
            lines.append(instance(f"store$directory #({sizes}) store", own_ports))
            continue
        own_ports |= {"clock": "aclk", "stalls": f"bank_stalls[{k}]", "errors": "2'd0", "is_serial": "1'b0"}
        own_ports |= {"moved": f"bank_moved[{k}]", "fault": f"bank_fault[{k}]"}
        lines.append(instance(f"{bank_module(memory)} bank_{k}", own_ports))
    idle = {port.name: f"{port.width}'d0" for port in built.verilog.ports if port.direction == "input"}
    return [*lines, instance(f"{built.verilog.top} top", idle | joined)]


def cable_ends(links: LinkPlan | None) -> tuple[list[str], dict[str, str]]:
    """Verilog for the instance `cables` of cables.v, and the signal on each of the design's ports to it."""
    ports = links.ports if links else ()
    count, joined = max(len(ports), 1), {"link_status": "flags"} if links else {}
    widths = {f"{end}_{name}": 1 for end in ("tx", "rx") for name in ("valid", "last")}
    widths |= {"tx_ready": 1, "tx_data": WORD_BITS, "rx_data": WORD_BITS}
    for k, port in enumerate(ports):
        for name, width in widths.items():
            side = "m" if name.startswith("tx") else "s"
            joined[f"{side}_axis_{port}_t{name[3:]}"] = f"{name}[{k * width}+:{width}]"
    lines = [f"wire [{count * width - 1}:0] {name};" for name, width in widths.items()]
    lines.append(f"wire [{(links.status.size if links else HEALTH.size) - 1}:0] flags;")
    own = {name: name for name in widths} | {"health": f"flags[{count * HEALTH.size - 1}:0]"}
    return [*lines, instance(f"cables$ends #({len(ports)}, {CHUNK}) cables", own)], joined


def bank_module(dram: Dram) -> str:
    """Verilog that names dram.v's module, with the parameters for one of those banks."""
    return f"dram$bank #({dram.word_bytes}, 64'd{dram.words}, {dram.latency}, {math.ceil(dram.rate * 65536)})"


def instance(head: str, ports: dict[str, str]) -> str:
    """Verilog for an instance, with the expression on each port."""
    return f"{head} ({', '.join(f'.{port}({signal})' for port, signal in ports.items())});"
