"""The sizes of a device's memory system."""

from dataclasses import dataclass, replace
from typing import Self

from amaranth.utils import exact_log2

from tailrace.cores.parts import Family, Part
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.elastic import SHALLOW
from tailrace.hw.fabric.streams import DeepFifo
from tailrace.hw.programs.device.ports import ADDRESS_BITS, EnginePorts, LoadPort
from tailrace.hw.programs.device.shifters import shifter_cycles

LEAST_LINES = 16
BURST_LINES = 8
"""The longest burst, and the longest turn that a port has at the cache."""
MOST_BANKS = 4
DEFAULT_LINES = 4096
GATHER_LATENCY = 9


@dataclass(frozen=True, kw_only=True)
class MemoryPlan:
    """Banks of `dram` behind a cache of `cache_bytes`, a power of two. A line has a word from each bank.

    No burst crosses a page, or a multiple of `chunk` lines. Each lane of a gather keeps `window_sectors`.
    If it `overlaps`, the host may copy during a run; see `progress`.
    """

    dram: Dram
    cache_bytes: int
    family: Family
    chunk: int | None = None
    window_sectors: int = 64
    has_gathers: bool = False
    overlaps: bool = False

    def __post_init__(self) -> None:
        if self.cache_bytes.bit_count() != 1 or self.lines < LEAST_LINES:
            raise ValueError(
                f"a cache holds a power of two of bytes, from {LEAST_LINES * self.line_bytes}; "
                f"not {self.cache_bytes}"
            )

    @classmethod
    def of(
        cls, part: Part, cache_bytes: int | None = None, *, banks: int = 1, mhz: float | None = None
    ) -> Self:
        """With that many of the part's banks."""
        dram = Dram.of(part, mhz or part.mhz, banks=banks)
        default = DEFAULT_LINES * banks * dram.word_bytes
        return cls(dram=dram, cache_bytes=cache_bytes or default, family=part.family)

    def serving(self, ports: EnginePorts) -> Self:
        """The plan for an engine with those ports."""
        return replace(self, has_gathers=any(port.lanes > 1 for port in ports.loads))

    @property
    def queued_words(self) -> int:
        """Of the queue for each bank's read words. With several banks it has room for all on their way.

        A single bank waits while hits and stores leave the cache. Among gathers, that would cost a tenth.
        """
        return self.in_flight if self.dram.banks > 1 else self.lut_ram_depth * self.has_gathers

    @property
    def line_bytes(self) -> int:
        return self.dram.banks * self.dram.word_bytes

    @property
    def sector_bytes(self) -> int:
        """The part of a line that a gather's window takes at a time."""
        return self.dram.word_bytes

    @property
    def capacity(self) -> int:
        """The bytes that a program can address."""
        return min(self.dram.banks * self.dram.bank_bytes, 1 << ADDRESS_BITS)

    @property
    def bank(self) -> Dram:
        """One of them, as far as a program can address it."""
        return replace(self.dram, banks=1, bank_bytes=self.capacity // self.dram.banks)

    @property
    def line_bits(self) -> int:
        """The widest that a port can be."""
        return 8 * self.line_bytes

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
        """Cycles from a request to its response, if nothing waits. See also `port_latency`."""
        return 9 + 2 * self.ram_registers

    @property
    def miss_penalty(self) -> int:
        """Cycles that a miss adds to that."""
        return self.dram.latency + 6 + DeepFifo.LATENCY * (self.dram.banks > 1)

    def port_latency(self, port: LoadPort) -> int:
        """Cycles that the port adds to a hit's."""
        if port.lanes > 1:
            return GATHER_LATENCY
        places = self.offset_bits - exact_log2(port.granule)
        shifting = 5 + shifter_cycles(places)
        return (1 + self.ram_registers) * port.coalesce + shifting * port.straddles + 3 * port.repeats

    @property
    def depth(self) -> int:
        """The depth that lets a load port give a response in every cycle while all its requests miss.

        The smallest caches are for when block RAM is short, so with them it is less, and streams are slower.
        """
        needed = self.dram.latency + self.hit_latency + 3 * BURST_LINES
        return min(1 << (needed - 1).bit_length(), 2 * self.lines)

    @property
    def kept_lines(self) -> int:
        """Of a load port that repeats: what its lines on their way leave of a block RAM's depth."""
        return max(min(self.lines // 4, 512) - self.depth, 1)

    @property
    def stamp_slots(self) -> int:
        """Of the cache's table of writes that are under way: one block RAM, but for the smallest cache."""
        return 1024 if self.lines > LEAST_LINES else self.lut_ram_depth

    @property
    def in_flight(self) -> int:
        """The most accesses in the cache: more where block RAM is needed anyway, as writes delay reads."""
        return 2 * self.depth if self.depth > SHALLOW else self.depth
