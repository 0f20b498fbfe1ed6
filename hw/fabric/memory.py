"""A simple dual-port memory, with one write port and one read port, as any block RAM has."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.utils import ceil_log2


def memory(
    m: Module, name: str, depth: int, *, en: Value, address: Value, word: Value, is_ultra: bool = False
) -> Any:
    """Adds a memory with that write port, and returns its read port. A colliding read is undefined."""
    attrs = {"no_rw_check": 1, **({"ram_style": "ultra"} if is_ultra else {})}
    m.submodules[name] = entries = Memory(shape=len(word), depth=max(depth, 2), init=[], attrs=attrs)
    write = entries.write_port()
    m.d.comb += [write.en.eq(en), write.addr.eq(address), write.data.eq(word)]
    return entries.read_port()


def ring(m: Module, name: str, depth: int, *, push: Value, word: Value, pop: Value) -> Value:
    """A queue whose user does the counting. Gives the word that was popped in the cycle before."""
    size = 1 << ceil_log2(max(depth, 2))
    head, tail = (Signal(range(size), name=f"{name}_{end}") for end in ("head", "tail"))
    m.d.sync += [head.eq(Mux(pop, head + 1, head)), tail.eq(tail + push)]
    read = memory(m, name, size, en=push, address=tail, word=word)
    m.d.comb += read.addr.eq(head)
    return read.data
