"""The tags of a direct-mapped cache."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.memory import memory


def look_up(
    m: Module, line: Value, index: Value, allocates: Value, *, registers: int, clear: Value | None = None
) -> Value:
    """Whether the line was at that index, 1 + `registers` cycles later. If it `allocates`, it is from now on.

    After a reset or a `clear`, the tags are cleared from the first up, in cycles in which none is written.
    Until its turn comes, an entry counts as empty, and stays so. So a run need not wait for the clearing.
    """
    tag, cleared = line[len(index) :], Signal(len(index) + 1)
    is_cleared = index < cleared
    writes = delay_bit(m, allocates & is_cleared, 1, name="writes_tag", reset=True)
    written_index, written_tag = delay(m, index, 1, name="tag_index"), delay(m, tag, 1, name="tag")
    clears = ~writes & ~cleared[-1]
    m.d.sync += cleared.eq(cleared + clears if clear is None else Mux(clear, 0, cleared + clears))
    address, word = Mux(writes, written_index, cleared[:-1]), Cat(written_tag, writes)
    tags = memory(m, "tags", 1 << len(index), en=writes | clears, address=address, word=word)
    m.d.comb += tags.addr.eq(index)

    # The memory's word does not count for an entry that is not cleared, or that is just being written.
    is_forwarded = writes & (written_index == index)
    overrides, is_forwarded_hit = delay(
        m,
        Cat(is_forwarded | ~is_cleared, is_forwarded & (written_tag == tag)),
        1 + registers,
        name="override",
    )
    found = delay(m, tags.data, registers, name="found")
    wanted = delay(m, written_tag, registers, name="wanted")
    return Mux(overrides, is_forwarded_hit, found == Cat(wanted, Const(1)))
