"""The Verilog that joins a program's device to memory_mapped.v and to its banks."""

from collections.abc import Sequence

from tailrace.hw.fabric.chunks.paging import STATUS
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.shells.control import ControlRegister
from tailrace.netlist import Verilog
from tailrace.sim.harness import BANK, Bench, bank_module, cable_ends, instance
from tailrace.sim.store import Distant

QUIET = 256
"""Beyond the memory's latency, the most cycles that a device is taken to work without a sign of it."""
_NAMES = [channel + name for channel, own in BANK.items() for name in (*own, "valid", "ready")]
_DELAYED = [name for name in _NAMES if name.startswith(("ar", "b"))]


def mapped_bench(
    verilog: Verilog,
    plan: MemoryPlan,
    links: LinkPlan | None,
    distant: Distant | None,
    copying: Sequence[ControlRegister],
) -> Bench:
    """With a `distant` store, the first banks lie behind distance.v, and as many more are device memory.

    With the device's registers for `copying`, the host can do that during a run.
    """
    widths, dram = {port.name: port.width for port in verilog.ports}, plan.dram
    lite = ("awvalid", "awready", "wdata", "wvalid", "wready", "bresp", "bvalid", "arvalid", "arready")
    wires = {port.name: f"{port.width}'d0" for port in verilog.ports if port.direction == "input"}
    wires |= {name: name for name in ("aclk", "aresetn")}
    wires |= {f"s_axil_{name}": name for name in (*lite, "rdata", "rvalid")}
    wires |= {f"s_axil_{name}": f"{name}[{widths['s_axil_awaddr'] - 1}:0]" for name in ("awaddr", "araddr")}
    wires |= {"s_axil_wstrb": "4'hf", "s_axil_bready": "1'b1", "s_axil_rready": "1'b1"}
    (lines, ends), checks, banks = cable_ends(links), [], range(dram.banks)
    wires |= ends
    touches = []
    for k in range(dram.banks * (2 if distant else 1)):
        bus = {name: f"m_axi_{k}_{name}" for name in _NAMES}
        wires |= {name: name for name in bus.values()}
        lines += [f"wire [{widths[name] - 1}:0] {name};" for name in bus.values()]
        if k in banks:
            bus |= {name: f"{bus[name]} - bases[{64 * k}+:64]" for name in ("araddr", "awaddr")}
            for is_write, x in enumerate(("ar", "aw")):
                checks.append(f"if ({bus[f'{x}valid']}) check({bus[f'{x}addr']}, {bus[f'{x}len']});")
                touches.append(f"if ({bus[f'{x}valid']}) touch({bus[f'{x}addr']}, {is_write});")
        if distant and k in banks:
            far = {name: f"far_{k}_{name}" for name in _DELAYED}
            lines += [f"wire [{widths[f'm_axi_{k}_{name}'] - 1}:0] {far[name]};" for name in far]
            lines += _distance(k, bus, far)
            bus |= far
        lines += _bank(k, bus, dram)
        checks.append(f"if (fault_{k} != 0) fault = fault_{k};")
    words = (
        f"bank_{k}.words[record[BITS+:64]] = record[{k * dram.word_bits}+:{dram.word_bits}];" for k in banks
    )
    macros = {
        "WORD_BYTES": dram.word_bytes,
        "BANKS": dram.banks,
        "PORTS": len(links.ports) if links else 0,
        "CHECK_BANKS": " ".join(checks),
        "EMPTY_BANKS": " ".join(f"bank_{k}.words.delete();" for k in banks),
        "STORE_RECORD": " ".join(words),
        "LOADED_LINE": "{" + ", ".join(f"bank_{k}.load(index)" for k in reversed(banks)) + "}",
        "MOVED": " + ".join(f"moved[{k}]" for k in banks),
        "STORED_REGISTER": "32'd0",
    }
    macros |= _copying(copying, banks) if copying else {}
    if distant:
        lines.append(f"wire [{STATUS.size - 1}:0] store_status;")
        wires["store_status"] = "store_status"
        macros |= {
            "CHUNK_WORDS": distant.plan.chunk,
            "QUIET": dram.latency + QUIET,
            "TOUCH_CHUNKS": " ".join(touches),
            "FIND_DUE": " ".join(f"if (due_{k} < due) due = due_{k};" for k in banks),
            "IS_MOVING": " || ".join(f"is_moving_{k}" for k in banks),
            "PAGED": " + ".join(f"moved[{dram.banks + k}]" for k in banks),
        }
    macros["INSTANCES"] = " \\\n".join([*lines, instance(f"{verilog.top} top", wires)])
    files = ["dram.v", "cables.v", *["distance.v"] * bool(distant), "memory_mapped.v"]
    return Bench(verilog, "mapped$bench", files, macros)


def _copying(registers: Sequence[ControlRegister], banks: range) -> dict[str, str]:
    addresses = {register.name: f"32'd{register.address}" for register in registers}
    words = (
        f"if (brings[{k}]) bank_{k}.words[next_in / {len(banks)}] = ~word_at(next_in); "
        f"bank_{k}.borrowed <= brings[{k}] + takes[{k}];"
        for k in banks
    )
    return {
        "LOADED_REGISTER": addresses["loaded"],
        "STORED_REGISTER": addresses["stored"],
        "ARE_BEHIND": "{" + ", ".join(f"bank_{k}.is_behind" for k in reversed(banks)) + "}",
        "COPY_WORDS": " ".join(words),
    }


def _bank(k: int, bus: dict[str, str], dram: Dram) -> list[str]:
    own = {"clock": "aclk", "is_serial": "is_serial", "stalls": f"stalls[{6 * (k % dram.banks)}+:6]"}
    own |= {"errors": "2'd0" if k else "errors", "moved": f"moved[{k}]", "fault": f"fault_{k}"}
    return [f"wire [63:0] fault_{k};", instance(f"{bank_module(dram)} bank_{k}", bus | own)]


def _distance(k: int, near: dict[str, str], far: dict[str, str]) -> list[str]:
    own = {name: name for name in ("now", "seed", "read_latency", "write_latency", "jitter")}
    own |= {name: near[name] for name in far} | {f"far_{name}": wire for name, wire in far.items()}
    own |= {"clock": "aclk", "due": f"due_{k}", "is_moving": f"is_moving_{k}"}
    return [f"wire [63:0] due_{k};", f"wire is_moving_{k};", instance(f"store$distance distance_{k}", own)]
