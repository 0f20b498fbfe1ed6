"""A bank of memory in block RAM, which stands in for DRAM on a board."""

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.dram import LENGTH_BITS, Dram
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import moves

_READ = 2


class BlockBank(wiring.Component):
    """Holds the first `size` bytes of the bank, a power of two, and takes whole words only.

    It serves one burst at a time each way. `is_exceeded` is high for a cycle at a word beyond its size.
    """

    def __init__(self, dram: Dram, size: int) -> None:
        self._dram, self._depth = dram, size // dram.word_bytes
        super().__init__({"bank": In(dram.bank), "is_exceeded": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, read, write, low = Module(), self.bank.read, self.bank.write, exact_log2(self._dram.word_bytes)
        m.submodules.queue = queue = ResultQueue(read.r.payload.shape(), depth=_READ + 3)
        wiring.connect(m, queue.o, wiring.flipped(read.r))
        source, target = (Signal(self._dram.address_bits - low, name=name) for name in ("source", "target"))
        left, is_writing = Signal(range(-1, 1 << LENGTH_BITS), init=-1), Signal()
        entries = memory(
            m,
            "words",
            self._depth,
            en=delay_bit(m, moves(write.w), 1, name="writes", reset=False),
            address=delay(m, target, 1, name="address"),
            word=delay(m, write.w.payload.data, 1, name="word"),
        )
        m.d.comb += [
            read.ar.ready.eq(left[-1]),
            entries.addr.eq(source),
            queue.reserve.eq(~left[-1] & queue.room),
            queue.i.valid.eq(delay_bit(m, queue.reserve, _READ, name="is_read", reset=True)),
            queue.i.payload.data.eq(delay(m, entries.data, 1, name="read")),
            queue.i.payload.last.eq(delay_bit(m, left == 0, _READ, name="last", reset=False)),
            write.aw.ready.eq(~is_writing & ~write.b.valid),
            write.w.ready.eq(is_writing),
        ]
        with m.If(moves(read.ar)):
            m.d.sync += [source.eq(read.ar.payload.addr[low:]), left.eq(read.ar.payload.len)]
        with m.Elif(queue.reserve):
            m.d.sync += [source.eq(source + 1), left.eq(left - 1)]
        with m.If(moves(write.aw)):
            m.d.sync += [target.eq(write.aw.payload.addr[low:]), is_writing.eq(1)]
        with m.Elif(moves(write.w)):
            m.d.sync += [target.eq(target + 1), is_writing.eq(~write.w.payload.last)]
        beyond = exact_log2(self._depth)
        m.d.sync += [
            write.b.valid.eq(moves(write.w) & write.w.payload.last | write.b.valid & ~write.b.ready),
            self.is_exceeded.eq(
                queue.reserve & source[beyond:].any() | moves(write.w) & target[beyond:].any()
            ),
        ]
        return m
