import json

import pytest

from tailrace.tools.artix_netlist import map_netlist

DESIGN = """module top (input clk, input x, output late);
  reg [5:0] line = 6'b100001;
  always @(posedge clk) line <= {line[4:0], x};
  assign late = line[5];
endmodule
"""


@pytest.mark.slow
def test_a_shift_register_ends_in_a_flip_flop():
    netlist = json.loads(map_netlist({"design.v": DESIGN}, "top").read_text())
    cells = netlist["modules"]["top"]["cells"].values()
    (line,), (last,) = ([cell for cell in cells if cell["type"] == kind] for kind in ("SRL16E", "FDRE"))
    assert [line["connections"][f"A{bit}"] for bit in range(4)] == [["0"], ["0"], ["1"], ["0"]]
    assert last["connections"]["D"] == line["connections"]["Q"] and last["parameters"]["INIT"] == "1"
