"""Loadable tables, which a call copies from memory into every lane before its first pass.

A circuit with such a table has a parameter of the table's name, as wide as a write to it. The sequencer gives
that the address of the entries. Along the chain, the same bits carry the writes instead.
"""

from collections.abc import Iterable
from typing import Any

from amaranth import hdl
from amaranth.hdl import Module, Signal

from tailrace.cores.graph.datapath import write_layout
from tailrace.cores.graph.word import Table
from tailrace.hw.programs.device.ports import ADDRESS_BITS, LoadPort
from tailrace.hw.programs.ir.values import Value, postorder


def table_operands(values: Iterable[Value]) -> dict[Value, Table]:
    """For each loadable table that these values call, the operand of that parameter."""
    found: dict[Value, Table] = {}
    for call in (part for part in postorder(values) if part.op == "circuit"):
        tables, ports = call.detail.loadable_tables, call.detail.arguments + call.detail.parameters
        names = (port.name for port in ports for _ in port.words.flat)
        found |= {x: tables[name] for name, x in zip(names, call.operands, strict=True) if name in tables}
    return found


def entry_port(table: Table, depth: int) -> LoadPort:
    """It gives an entry at a time, and entries take a power of two of bytes."""
    size = 1 << max((table.width - 1).bit_length() - 3, 0)
    return LoadPort(8 * size, size, depth, coalesce=True)


def load_table(
    m: Module, table: Table, plan: LoadPort, port: Any, address: hdl.Value
) -> tuple[hdl.Value, hdl.Value]:
    """After a reset, reads the entries. Gives the writes, and whether they are over."""
    count, write = len(table.entries), Signal(write_layout(table), name=f"{table.name}_write")
    asked, answered = (
        Signal(range(count + 1), name=f"{table.name}_{role}") for role in ("asked", "answered")
    )
    asks = (asked != count) & (asked - answered < plan.depth)
    m.d.comb += [port.request.payload.enable.eq(1), port.response.ready.eq(1)]
    m.d.sync += [
        asked.eq(asked + asks),
        port.request.valid.eq(asks),
        port.request.payload.address.eq(address[:ADDRESS_BITS] + asked * plan.granule),
        answered.eq(answered + port.response.valid),
        write.addr.eq(answered),
        write.data.eq(port.response.payload),
        write.en.eq(port.response.valid),
    ]
    return write.as_value(), (answered == count) & ~write.en
