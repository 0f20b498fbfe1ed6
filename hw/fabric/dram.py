"""The memory beside a device: banks of DRAM, each behind an AXI4 port of its own."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.cores.errors import InputError
from tailrace.cores.parts import Part

PAGE_BYTES = 4096
"""No AXI4 burst crosses a multiple of this."""
LENGTH_BITS = 8


@dataclass(frozen=True, kw_only=True)
class Dram:
    """Each bank holds `bank_bytes` from address 0, and moves `rate` words a cycle, reads and writes together.

    A burst's first word comes `latency` cycles after its address. A write is in memory, and is acknowledged,
    `latency` cycles after its last word. The default is like four channels of DDR4-2400 seen at 300 MHz.
    """

    banks: int = 4
    word_bytes: int = 64
    latency: int = 64
    bank_bytes: int = 1 << 32
    rate: float = 1

    @classmethod
    def of(cls, part: Part, mhz: float, *, banks: int, word_bytes: int | None = None) -> "Dram":
        """`banks` of the part's own memory banks, as seen at that clock through ports of `word_bytes`."""
        memory = part.memory
        word_bytes = word_bytes or memory.word_bytes
        return cls(
            banks=banks,
            word_bytes=word_bytes,
            latency=memory.latency,
            bank_bytes=memory.bank_bytes,
            rate=min(1, memory.bytes_per_second / (word_bytes * mhz * 1e6)),
        )

    def __post_init__(self) -> None:
        if self.banks < 1:
            raise InputError(f"a memory has at least one bank, not {self.banks}")
        if self.word_bytes not in (4, 8, 16, 32, 64, 128):
            raise InputError(f"a memory word has 4, 8, 16, 32, 64 or 128 bytes, not {self.word_bytes}")
        if not 2 <= self.latency <= 4096:
            raise InputError(f"a memory's latency is 2 to 4,096 cycles, not {self.latency}")
        if not 0 < self.bank_bytes <= 1 << 40 or self.bank_bytes % self.word_bytes:
            raise InputError(
                f"a bank holds whole words of {self.word_bytes} bytes, up to 2**40 bytes; "
                f"not {self.bank_bytes:,} bytes"
            )
        if not 0 < self.rate <= 1:
            raise InputError(f"a bank moves up to one word a cycle, not {self.rate}")

    @property
    def word_bits(self) -> int:
        return 8 * self.word_bytes

    @property
    def words(self) -> int:
        """The number of words in one bank."""
        return self.bank_bytes // self.word_bytes

    @property
    def address_bits(self) -> int:
        """The width of a byte address."""
        return (max(self.bank_bytes, PAGE_BYTES) - 1).bit_length()

    @property
    def command(self) -> data.StructLayout:
        """A DMA command: `count` words, at least one, from the word address `address`."""
        bits = self.address_bits - ceil_log2(self.word_bytes)
        return data.StructLayout({"address": bits, "count": bits + 1})

    @property
    def read_bus(self) -> wiring.Signature:
        """AXI4's read channels as the manager sees them. Bursts increment, in whole words and in order."""
        return _read_bus(self.address_bits, self.word_bytes)

    @property
    def write_bus(self) -> wiring.Signature:
        """AXI4's write channels as the manager sees them."""
        return _write_bus(self.address_bits, self.word_bytes)

    @property
    def bank(self) -> wiring.Signature:
        return bank(self.address_bits, self.word_bytes)


def bank(address_bits: int, word_bytes: int) -> wiring.Signature:
    """The signature of an AXI4 manager's five channels."""
    read, write = _read_bus(address_bits, word_bytes), _write_bus(address_bits, word_bytes)
    return wiring.Signature({"read": Out(read), "write": Out(write)})


def errors(bank: Any) -> Value:
    """Two bits, high in a cycle in which a read word or a write response has SLVERR or DECERR."""
    return Cat(each.valid & each.ready & each.payload.resp[1] for each in (bank.read.r, bank.write.b))


def _read_bus(address_bits: int, word_bytes: int) -> wiring.Signature:
    word = data.StructLayout({"data": 8 * word_bytes, "resp": 2, "last": 1})
    return wiring.Signature({"ar": Out(_bursts(address_bits)), "r": In(stream.Signature(word))})


def _write_bus(address_bits: int, word_bytes: int) -> wiring.Signature:
    word = stream.Signature(data.StructLayout({"data": 8 * word_bytes, "strb": word_bytes, "last": 1}))
    response = stream.Signature(data.StructLayout({"resp": 2}))
    return wiring.Signature({"aw": Out(_bursts(address_bits)), "w": Out(word), "b": In(response)})


def _bursts(address_bits: int) -> stream.Signature:
    return stream.Signature(data.StructLayout({"addr": address_bits, "len": LENGTH_BITS}))
