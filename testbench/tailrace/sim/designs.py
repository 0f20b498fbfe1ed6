"""Designs to simulate: a sound one, and a register stage with a choice of faults."""

import functools

import numpy as np

from tailrace.hw.fabric.axi import AxiTop
from tailrace.hw.fabric.packing import pack, unpack
from tailrace.netlist import Module, Port, Verilog, to_verilog
from testbench.hw.fabric.streams import Lookup

WIDE = [2**69, 2**64 + 1, 2**32, 5, 2**70 - 1]
AT_RESET = 0x12_0000_0037
"""What the lookup adds to its tables' entries with its parameters at reset."""


@functools.cache
def lookup():
    """Its Verilog and its address map."""
    top = AxiTop(Lookup())
    return to_verilog(top, "lookup"), top.address_map


def queries(x):
    return pack(Lookup.takes, {"x": x})


def answers(words):
    return unpack(Lookup.gives, words)["y"].tolist()


def count_to(n):
    return np.arange(n, dtype=np.uint8).reshape(-1, 1)


def stage(*, ready="aresetn && (!full || m_axis_tready)", data="word", reset="!aresetn", extra=""):
    """Passes bytes through, unless one of its expressions is replaced."""
    ports = [Port("aclk", "input", 1), Port("aresetn", "input", 1)]
    for side, forward, back in ("s", "input", "output"), ("m", "output", "input"):
        ports += [Port(f"{side}_axis_tdata", forward, 8), Port(f"{side}_axis_tready", back, 1)]
        ports += [Port(f"{side}_axis_{name}", forward, 1) for name in ("tvalid", "tlast")]
    text = f"""
        module stage({", ".join(f"{port.direction} [{port.width - 1}:0] {port.name}" for port in ports)});
          reg full = 0, last = 0;
          reg [7:0] word = 0;
          assign s_axis_tready = {ready};
          assign {{m_axis_tvalid, m_axis_tlast, m_axis_tdata}} = {{full && aresetn, last, {data}}};
          always @(posedge aclk) begin
            if (m_axis_tready) full <= 0;
            if (s_axis_tvalid && s_axis_tready) {{full, last, word}} <= {{1'b1, s_axis_tlast, s_axis_tdata}};
            if ({reset}) full <= 0;
            {extra}
          end
        endmodule
    """
    return Verilog((Module("stage", tuple(ports), text, 1, ()),))
