"""A memory with one port to write and one to read, as any block RAM has."""

from typing import Any

from amaranth.hdl import Module, Value
from amaranth.lib.memory import Memory


def memory(m: Module, name: str, depth: int, *, en: Value, address: Value, word: Value) -> Any:
    """The read port of a memory that is written so. What it reads during a write there does not matter."""
    m.submodules[name] = entries = Memory(
        shape=len(word), depth=max(depth, 2), init=[], attrs={"no_rw_check": 1}
    )
    write = entries.write_port()
    m.d.comb += [write.en.eq(en), write.addr.eq(address), write.data.eq(word)]
    return entries.read_port()
