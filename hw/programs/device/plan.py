"""The sizes of a device's memory system."""

from dataclasses import dataclass

from tailrace.cores.parts import Family, Part
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.elastic import SHALLOW
from tailrace.hw.programs.device.ports import ADDRESS_BITS

LEAST_LINES = 16
BURST_LINES = 8
"""The longest burst, and the longest turn that a port has at the cache."""

# Below this many LUTs, a part comes with a 16-bit DDR3 chip rather than with 64-bit modules.
_LARGE_PART = 150_000


@dataclass(frozen=True, kw_only=True)
class MemoryPlan:
    """One bank of `dram` behind a cache of `cache_bytes`, a power of two. A line is a word of the DRAM."""

    dram: Dram
    cache_bytes: int
    family: Family

    def __post_init__(self) -> None:
        if self.cache_bytes.bit_count() != 1 or self.lines < LEAST_LINES:
            raise ValueError(
                f"a cache holds a power of two of bytes, from {LEAST_LINES * self.line_bytes}; "
                f"not {self.cache_bytes}"
            )

    @classmethod
    def of(cls, part: Part, cache_bytes: int | None = None) -> "MemoryPlan":
        """With the part's DRAM. By default the cache is 256 kB on a large part and 64 kB on a small one."""
        if part.luts >= _LARGE_PART:
            dram, default = Dram(banks=1), 256 << 10
        else:
            dram, default = Dram(banks=1, word_bytes=16, latency=24), 64 << 10
        return cls(dram=dram, cache_bytes=cache_bytes or default, family=part.family)

    @property
    def line_bytes(self) -> int:
        return self.dram.word_bytes

    @property
    def line_bits(self) -> int:
        """The widest that a port can be."""
        return self.dram.word_bits

    @property
    def lines(self) -> int:
        return self.cache_bytes // self.line_bytes

    @property
    def offset_bits(self) -> int:
        """Of a byte's place in its line."""
        return self.line_bytes.bit_length() - 1

    @property
    def line_address_bits(self) -> int:
        return ADDRESS_BITS - self.offset_bits

    @property
    def index_bits(self) -> int:
        """Of a line's place in the cache."""
        return self.lines.bit_length() - 1

    @property
    def ram_registers(self) -> int:
        """Registers between a block RAM and a comparison: one if the RAM takes as long as five LUTs."""
        delays = self.family.delays
        return int(delays.block_ram > 5 * delays.lut)

    @property
    def grant_latency(self) -> int:
        """Cycles from a port's turn at the cache to the one in which it shows its access."""
        return 1 + self.ram_registers

    @property
    def lut_ram_depth(self) -> int:
        """The most entries that cost no more LUTs than two do."""
        return 32 if self.family.lut_inputs > 4 else 16

    @property
    def hit_latency(self) -> int:
        """Cycles from a request to its response, if nothing waits. Coalescing takes one more."""
        return 9 + 2 * self.ram_registers

    @property
    def depth(self) -> int:
        """The depth that lets a load port give a response in every cycle while all its requests miss.

        The smallest caches are for when block RAM is short, so with them it is less, and streams are slower.
        """
        needed = self.dram.latency + self.hit_latency + 3 * BURST_LINES
        return min(1 << (needed - 1).bit_length(), 2 * self.lines)

    @property
    def stamp_slots(self) -> int:
        """Of the cache's table of writes that are under way: one block RAM, but for the smallest cache."""
        return 1024 if self.lines > LEAST_LINES else self.lut_ram_depth

    @property
    def in_flight(self) -> int:
        """The most accesses in the cache: more where block RAM is needed anyway, as writes delay reads."""
        return 2 * self.depth if self.depth > SHALLOW else self.depth
