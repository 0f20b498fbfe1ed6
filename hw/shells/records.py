"""A stream of *records* drives a design: each is an input word, or a write to its AXI4-Lite port."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from tailrace.hw.fabric.axi import AxiTop

IS_LAST, IS_WRITE = 1, 2
"""A record's flags."""
WRITE_BYTES = 8
"""A 32-bit address, and then the word to put there."""


def play(
    m: Module, top: AxiTop, *, valid: Value, flags: Value, word: Value, write: Value
) -> tuple[Value, Value]:
    """Offers the record. Gives whether it is done with in this cycle, and whether a write got an error."""
    ports: Any = top
    is_write = (flags & IS_WRITE).any()
    m.d.comb += [
        ports.s_axis_tvalid.eq(valid & ~is_write),
        ports.s_axis_tdata.eq(word),
        ports.s_axis_tlast.eq((flags & IS_LAST).any()),
    ]
    is_answered, is_refused = Signal(init=1), Signal(init=1)
    if top.address_map:
        for channel in "aw", "w":
            is_taken, offered = Signal(name=f"{channel}_is_taken"), getattr(top, f"s_axil_{channel}valid")
            m.d.comb += offered.eq(valid & is_write & ~is_taken)
            m.d.sync += is_taken.eq(
                (is_taken | offered & getattr(top, f"s_axil_{channel}ready")) & ~is_answered
            )
        m.d.comb += [
            ports.s_axil_awaddr.eq(write[:32]),
            ports.s_axil_wdata.eq(write[32:]),
            ports.s_axil_wstrb.eq(-1),
            ports.s_axil_bready.eq(1),
            is_answered.eq(ports.s_axil_bvalid),
            is_refused.eq(ports.s_axil_bresp.any()),
        ]
    return valid & Mux(
        is_write, is_answered, ports.s_axis_tready
    ), valid & is_write & is_answered & is_refused
