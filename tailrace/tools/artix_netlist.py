"""The netlist that nextpnr routes on an Artix-7: Yosys's, mended where either tool would go wrong."""

import inspect
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tailrace.tools import cache, carry_luts, fanout, yosys

# Of a wire on a slow path. Yosys assumes 300, and then saves area with chains of LUTs that set the clock.
_WIRE_PICOSECONDS = 800
# Each round carries operands' constant bits one step further: to a product, to its register, to its sum.
_NARROWINGS = 3
_FEW_INSTANCES = 4
_SHORT_COUNTER = 11

# nextpnr cannot route a shift register's cascade output. The last tap has the same bit.
_WITHOUT_CASCADE = """\
module SRLC32E (input CLK, CE, D, input [4:0] A, output Q, Q31);
  parameter [31:0] INIT = 0;
  parameter [0:0] IS_CLK_INVERTED = 0;
  SRLC32E #(.INIT(INIT), .IS_CLK_INVERTED(IS_CLK_INVERTED))
      tapped (.CLK(CLK), .CE(CE), .D(D), .A(A), .Q(Q)), whole (.CLK(CLK), .CE(CE), .D(D), .A(5'd31), .Q(Q31));
endmodule
"""
# A shift register's output comes 1.1 ns later than a flip-flop's, and nextpnr does not know it. So its last
# stage becomes the flip-flop beside it, as under Vivado.
_WITH_FLIP_FLOP = """\
module {name} (input CLK, CE, D, {address}, output Q);
  parameter INIT = 0;
  parameter [0:0] IS_CLK_INVERTED = 0;
  {constants}
  localparam TAP = {value};
  localparam [4:0] EARLIER = TAP - 1;
  wire _TECHMAP_FAIL_ = !(&{mask}) || TAP == 0 || IS_CLK_INVERTED;
  wire shifted;
  {name} #(.INIT(INIT)) line (.CLK(CLK), .CE(CE), .D(D), {earlier}, .Q(shifted));
  FDRE #(.INIT(INIT[TAP])) last (.C(CLK), .CE(CE), .D(shifted), .R(1'b0), .Q(Q));
endmodule
"""


def _with_flip_flop(name: str, pins: Sequence[str], width: int) -> str:
    """The rule for a shift register whose address is on these pins of that width, the lowest first."""
    joined = {
        kind: ", ".join(f"_TECHMAP_CONST{kind}_{pin}_" for pin in pins[::-1]) for kind in ("MSK", "VAL")
    }
    return _WITH_FLIP_FLOP.format(
        name=name,
        address=f"input [{width - 1}:0] {', '.join(pins)}",
        constants=f"parameter [{width - 1}:0] {', '.join(joined.values()).replace(',', ' = 0,')} = 0;",
        value=f"{{{joined['VAL']}}}",
        mask=f"{{{joined['MSK']}}}",
        earlier=", ".join(f".{pin}(EARLIER[{at * width}+:{width}])" for at, pin in enumerate(pins)),
    )


def map_netlist(sources: Mapping[str, str], top: str, *, shared: Mapping[str, int] | None = None) -> Path:
    """Synthesizes Verilog files to a flat JSON netlist for nextpnr, with an I/O buffer on each port.

    `shared` has the instances of each module that stands by itself. Its DSPs are inferred before it is
    flattened, since equal operands would merge products and break their cascades. One with many instances
    is mapped whole, and only then copied.
    """
    synthesis, shared = f"synth_xilinx -family xc7 -flatten -abc9 -top {top}", shared or {}
    few = [module for module, instances in shared.items() if instances <= _FEW_INSTANCES]
    script = [
        f"read_verilog {' '.join(sources)}",
        f"scratchpad -set synth_xilinx.abc9.W {_WIRE_PICOSECONDS}",
        *(f"setattr -mod -set keep_hierarchy 1 {module}" for module in shared),
        f"{synthesis} -run :map_dsp",
        # Yosys 0.69 leaves bits undriven if it moves a register into a DSP that is narrower than it.
        *["wreduce", "opt -fast -nodffe -nosdff"] * _NARROWINGS,
        f"{synthesis} -run map_dsp:coarse",
        "opt_clean",
        # Unused bits of a register may be undriven, as where the others have moved into a memory.
        *("design -push-copy", "splitcells t:$*dff*", "opt_clean", "check -assert", "design -pop"),
        *(f"setattr -mod -unset keep_hierarchy {module}" for module in few),
        "flatten -noscopeinfo",
        f"{synthesis} -run coarse:fine",
        # A short counter is faster in LUTs, where a late step can enter last.
        f"techmap t:$alu r:Y_WIDTH<={_SHORT_COUNTER} %i r:A_WIDTH<=2 r:B_WIDTH<=2 %u %i",
        f"{synthesis} -run fine:",
        "techmap -max_iter 1 -map cascade.v t:SRLC32E",
        "techmap -max_iter 1 -map last.v t:SRL16E t:SRLC32E",
        "setattr -mod -unset keep_hierarchy",
        "flatten -noscopeinfo",
        "opt_clean",
        "write_json netlist.json",
    ]
    last = _with_flip_flop("SRL16E", ["A0", "A1", "A2", "A3"], 1) + _with_flip_flop("SRLC32E", ["A"], 5)
    files = {**sources, "cascade.v": _WITHOUT_CASCADE, "last.v": last, "script.ys": "\n".join(script)}
    mapped = (yosys.run_script(files, "script.ys") / "netlist.json").read_bytes()

    def mend(folder: Path) -> None:
        netlist = json.loads(mapped)
        fanout.copy_registers(netlist["modules"][top])
        carry_luts.copy_carry_luts(netlist["modules"][top])
        netlist["modules"][top] |= _shortened(netlist["modules"][top])
        (folder / "netlist.json").write_text(json.dumps(netlist), encoding="utf-8")

    key = inspect.getsource(fanout), inspect.getsource(carry_luts), inspect.getsource(_shortened), mapped
    return cache.cached("yosys", key, mend) / "netlist.json"


def _shortened(module: Mapping[str, Any]) -> dict[str, Any]:
    """Its cells and nets without Yosys's own names and notes, which would be most of each later file."""
    cells = {
        f"${k}" if "$" in name else name: cell | {"attributes": {}}
        for k, (name, cell) in enumerate(module["cells"].items())
    }
    nets = {
        f"$net{k}" if "$" in name else name: net | {"attributes": {}}
        for k, (name, net) in enumerate(module["netnames"].items())
    }
    return {"cells": cells, "netnames": nets}
