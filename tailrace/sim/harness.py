"""What Verilog benches share: their build, their banks of DRAM (dram.v) and their cables (cables.v)."""

import math
from collections.abc import Mapping, Sequence
from importlib import resources

from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.link.plan import HEALTH, WORD_BITS, LinkPlan
from tailrace.netlist import Verilog
from tailrace.sim import icarus, verilator
from tailrace.sim.pipes import CHUNK
from tailrace.sim.program import Program
from tailrace.tools.toolchain import require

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


def describe_fault(fault: int, bank: int) -> str:
    """The message for a fault code of a bench or a bank: a kind in the top byte, above an address."""
    kind, address = divmod(fault, 1 << 56)
    return _FAULTS[kind].format(address=address, bank=bank)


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
