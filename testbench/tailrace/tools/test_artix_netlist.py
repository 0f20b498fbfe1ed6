import json

from tailrace.tools.artix_netlist import map_netlist

DESIGN = """module top (input clk, input [15:0] a, b, c, d, input [11:0] k, input x, output [27:0] wrapped,
    output [28:0] exact, output late);
  wire [15:0] difference = a - b;
  wire [16:0] sum = c + d;
  reg [5:0] line = 6'b100001;
  always @(posedge clk) line <= {line[4:0], x};
  assign wrapped = difference * k, exact = sum * k, late = line[5];
endmodule
"""


def test_only_an_exact_sum_enters_a_pre_adder_and_a_shift_register_ends_in_a_flip_flop():
    cells = json.loads(map_netlist({"design.v": DESIGN}, "top").read_text())["modules"]["top"][
        "cells"
    ].values()
    dsps, (line,), (last,) = (
        [c for c in cells if c["type"] == kind] for kind in ("DSP48E1", "SRL16E", "FDRE")
    )
    assert sorted(dsp["parameters"]["USE_DPORT"] for dsp in dsps) == ["FALSE", "TRUE"]
    assert [line["connections"][f"A{bit}"] for bit in range(4)] == [["0"], ["0"], ["1"], ["0"]]
    assert last["connections"]["D"] == line["connections"]["Q"] and last["parameters"]["INIT"] == "1"
