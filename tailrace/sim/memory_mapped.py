"""A program's Verilog with its banks of memory, driven as any host would: registers, start, and done.

The simulator runs memory_mapped.v. A request to it is three big-endian 64-bit numbers: a `_Command` and:

- LOAD: a bank's size in words, and a count of records that follow, each an index and a line. All else is 0.
- CONDITIONS: whether the banks are serial, and the cables' words a cycle times 2**32; then the chance of a
  stall, the seed, the numbers of the first bank's read word and write response that fail, and the banks'
  bases from the last to the first.
- WRITE: an address and a word. READ: an address. RUN: a count of arriving `FLIGHT`s that follow, and the
  cycle up to which to poll the done bit. Each is answered, little-endian, by a `_Reply` and the departing
  `FLIGHT`s.
- DUMP is answered by counts of the words moved, of regions, of the lines in use and of the bytes fetched
  during the run, by a fault, and by three counts for each region. With pagers, five counts of their `Traffic`
  come before the regions'. LINES is answered by the lines from the first number up to the second.
- LINKS is answered by the cycle of the latest frame that failed its CRC, and by `link_status`.
- COPY: the first word that the host brings during the run and, in the low half, the word after the last; then
  the first word that it fetches. The former were loaded inverted.
- DISTANCE: the latencies of a store's reads and writes; then their jitter times 2**16, and its seed.

With pagers, the banks begin empty. During a RUN the simulator then sends a `_Reply` that names a chunk which
the device touches, and waits for a count of records, as in LOAD, and the records.
"""

import enum
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.fabric.address_map import BUS_BITS
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.registers import BASES, REPORTS
from tailrace.hw.programs.image import joined, striped
from tailrace.hw.programs.overlap import Overlap
from tailrace.hw.programs.store import JITTER
from tailrace.hw.shells.control import START, ControlRegister
from tailrace.netlist import Verilog
from tailrace.sim.cable import FLIGHT
from tailrace.sim.harness import describe_fault
from tailrace.sim.mapped_bench import mapped_bench
from tailrace.sim.pipes import Pipes
from tailrace.sim.program import check_simulator
from tailrace.sim.store import DeviceChunks, Distant, Traffic

_NEVER = (1 << 64) - 1
_READS, _WRITES = 1 << 32, (1 << 32) + 1
"""The `word` of a reply that names a chunk, in place of its `fault`."""


class _Command(enum.IntEnum):
    LOAD = 0
    DUMP = 1
    WRITE = 2
    READ = 3
    RUN = 4
    CONDITIONS = 5
    DISTANCE = 6
    COPY = 7
    LINES = 8
    LINKS = 9


class _Reply(NamedTuple):
    word: int = 0  # a write's response, what was read, or whether the run is done
    fault: int = 0
    cycles: int = 0
    status: int = 0  # of a run that is done
    region: int = 0
    quiet_cycles: int = 0
    rejected_frames: int = 0
    departures: int = 0


_REPLY = struct.Struct(f"<{len(_Reply._fields)}Q")


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """How the memory behaves, within AXI's rules.

    In each cycle each of its steps, and each cable, waits with the chance `stalls`, drawn from `seed`. If it
    `is_serial`, it serves one burst at a time. The read word and the write response of those numbers, from 0,
    get SLVERR.
    """

    stalls: float = 0
    seed: int = 0
    is_serial: bool = False
    failing_read: int | None = None
    failing_write: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.stalls < 1:
            raise InputError(f"the chance of a stall is at least 0 and below 1, not {self.stalls}")


IDEAL = Conditions()


class Usage(NamedTuple):
    """Bytes are those of the whole words that crossed the bus."""

    cycles: int
    bytes_read: int
    bytes_written: int


class Contents(NamedTuple):
    """The `parts` of a memory that the host has fetched, by their addresses in the banks taken together."""

    parts: dict[int, bytes]
    dram: Dram
    bank_bytes: int

    def memory(self) -> NDArray[np.uint8]:
        """With zeros elsewhere, which take no room until they are written."""
        words = -(-self.bank_bytes // self.dram.word_bytes)
        memory = np.zeros(words * self.dram.word_bytes * self.dram.banks, np.uint8)
        for address, part in self.parts.items():
            memory[address : address + len(part)] = np.frombuffer(part, np.uint8)
        return memory


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The banks after a run, and what the device counted: from the start to the last write's response.

    `regions` has the share of each, up to the highest that ran. `errors` is the register of that name.
    `rejected_frames` failed their CRC on the device's links. The first device of each process has all the
    `link_words` and `flipped_bits` of that process's cables. A device with pagers has their `traffic`.
    `spared_bytes` of the arguments and results were copied during the run, or not at all.
    """

    contents: Contents
    cycles: int
    bytes_read: int
    bytes_written: int
    regions: list[Usage]
    errors: int
    rejected_frames: int
    traffic: Traffic | None = None
    spared_bytes: int = 0
    link_words: int = 0
    flipped_bits: int = 0

    @property
    def banks(self) -> list[bytes]:
        """The bytes of each."""
        return [
            bank[: self.contents.bank_bytes] for bank in striped(self.contents.memory(), self.contents.dram)
        ]


class MappedDevice:
    """Runs the Verilog of a `ProgramTop`, any number of times after one reset. Use it in a `with` statement.

    A failure or an interrupt ends the simulation for good. `long_run` makes Verilator's program faster, and
    its build slower. Cycle counts are the same for every simulator and setting.
    """

    def __init__(
        self,
        verilog: Verilog,
        plan: MemoryPlan,
        simulator: str = "verilator",
        *,
        long_run: bool = False,
        links: LinkPlan | None = None,
        distant: Distant | None = None,
        copying: Sequence[ControlRegister] = (),
    ) -> None:
        check_simulator(simulator)
        self._dram, self._line_bytes, self._moved = plan.dram, plan.line_bytes, 0
        self._program = mapped_bench(verilog, plan, links, distant, copying).build(
            simulator, long_run=long_run
        )
        self.state, self._size, self._distant, self._paged = _Reply(), 0, distant, 0
        self._chunks: DeviceChunks | None = None
        self._overlap: Overlap | None = None
        self._links = links

    def __enter__(self) -> Self:
        self._pipes = Pipes(self._program)
        return self

    def __exit__(self, *_: object) -> None:
        self._pipes.close()

    def start(
        self,
        banks: Sequence[bytes],
        registers: Mapping[int, int],
        conditions: Conditions = IDEAL,
        link_rate: float = 0,
        chunks: DeviceChunks | None = None,
        overlap: Overlap | None = None,
    ) -> None:
        """Loads the banks, writes the registers and starts it. Its cables take `link_rate` words a cycle.

        An access beyond a bank's end is an error. With pagers, the banks only give their size, and the
        `chunks` are their contents. With an `overlap`, the host copies only the device's part of that grid,
        and as much as it can during the run.
        """
        self._chunks, self._overlap = chunks, overlap
        registers = {**registers, **(overlap.registers if overlap else {})}
        if distant := self._distant:
            banks, body = banks[: self._dram.banks], (round(JITTER * 2**16), _seed(distant.seed))
            self._request(_Command.DISTANCE, *distant.latency.cycles, struct.pack(">2Q", *body))
        if len(banks) != self._dram.banks or len(set(map(len, banks))) != 1:
            raise InputError(f"give {self._dram.banks} banks of one size")
        self._load(banks)
        addresses = (base.addresses for base in BASES[: len(banks)])
        bases = [registers.get(low, 0) | registers.get(high, 0) << BUS_BITS for low, high in addresses]
        self._set(conditions, bases, link_rate)
        for address, word in (*registers.items(), (0, START)):
            if self._ask(_Command.WRITE, address, word):
                raise TailraceError(f"the write to address {address:#x} got an error response")

    def resume(self, horizon: int, count: int, arrivals: bytes) -> None:
        """Runs up to that cycle, while so many words come over its cables. `pause` waits for it."""
        self._request(_Command.RUN, count, horizon, arrivals)

    def pause(self) -> bytes:
        """Sets `state`, and gives the words that have left over its cables."""
        while True:
            self.state = _Reply._make(_REPLY.unpack(self._pipes.read(_REPLY.size)))
            if not (self._chunks and self.state.word in (_READS, _WRITES)):
                break
            chunk = self._chunks.touch(self.state.fault, is_write=self.state.word == _WRITES)
            count, records = self._records(chunk, self.state.fault * len(chunk) // self._line_bytes)
            self._pipes.write(struct.pack(">Q", count) + records)
        return self._pipes.read(self.state.departures * FLIGHT.itemsize)

    def report(self, name: str) -> int:
        """The value of one of the registers that tell of the latest run."""
        (register,) = (each for each in REPORTS if each.name == name)
        return sum(self._ask(_Command.READ, a) << BUS_BITS * k for k, a in enumerate(register.addresses))

    def link_status(self) -> tuple[int, set[tuple[str, str]]]:
        """The cycle of the latest damaged frame, and the raised flags, each with its port or channel."""
        assert self._links
        self._request(_Command.LINKS)
        (latest,) = struct.unpack("<Q", self._pipes.read(8))
        status = int.from_bytes(self._pipes.read(4 * math.ceil(self._links.status.size / 32)), "little")
        return latest, {flag for bit, flag in enumerate(self._links.status_bits()) if status >> bit & 1}

    def _request(self, command: _Command, first: int = 0, second: int = 0, body: bytes = b"") -> None:
        self._pipes.write(struct.pack(">3Q", command, first, second) + body)

    def _ask(self, command: _Command, first: int, second: int = 0) -> int:
        self._request(command, first, second)
        self.pause()
        if self.state.fault:
            raise TailraceError(describe_fault(self.state.fault, bank=0))
        return self.state.word

    def _load(self, banks: Sequence[bytes]) -> None:
        self._size, word, overlap = len(banks[0]), self._dram.word_bytes, self._overlap
        count, records = -(-self._size // word), []
        for lines in [] if self._chunks else self._lines(count, overlap.read if overlap else None):
            own = (memoryview(bank)[lines.start * word : lines.stop * word] for bank in banks)
            memory = joined([bytes(each).ljust(len(lines) * word, b"\0") for each in own], self._dram)
            if overlap:
                start = lines.start * self._line_bytes
                memory[max(overlap.loading.start - start, 0) : max(overlap.loading.stop - start, 0)] ^= 0xFF
            records.append(self._records(memory, lines.start))
        self._request(_Command.LOAD, count, sum(n for n, _ in records), b"".join(x for _, x in records))
        if overlap:
            loading = overlap.loading.start // word << 32 | overlap.loading.stop // word
            self._request(_Command.COPY, loading, overlap.fetching.start // word)

    def _lines(self, count: int, rows: range | None) -> list[range]:
        """The first `count` lines, but of the overlap's grid only those with any of these bytes."""
        if not self._overlap or rows is None:
            return [range(count)]
        grid, size = self._overlap.grid, self._line_bytes
        parts = range(grid.start), rows, range(-(-grid.stop // size) * size, count * size)
        return [range(part.start // size, min(-(-part.stop // size), count)) for part in parts]

    def _records(self, memory: NDArray[np.uint8], first: int) -> tuple[int, bytes]:
        """Those of some lines from the `first` on, and their count."""
        words = memory.reshape(-1, self._line_bytes)
        used = np.flatnonzero(words.any(axis=1))
        indices = (first + used).astype(">u8")[:, np.newaxis].view(np.uint8)
        return len(used), np.hstack([indices, words[used, ::-1]]).tobytes()

    def _set(self, conditions: Conditions, bases: Sequence[int], link_rate: float) -> None:
        seed = _seed(conditions.seed)
        failing = (_NEVER if k is None else k for k in (conditions.failing_read, conditions.failing_write))
        body = struct.pack(
            f">{4 + len(bases)}Q", round(conditions.stalls * 2**32), seed, *failing, *bases[::-1]
        )
        self._request(_Command.CONDITIONS, conditions.is_serial, round(link_rate * 2**32), body)

    def outcome(self) -> Outcome:
        """Of a run that is done."""
        read, written, errors = map(self.report, ("lines_read", "lines_written", "errors"))
        self._request(_Command.DUMP)
        moved, count, used, fetched, fault = struct.unpack("<5Q", self._pipes.read(40))
        if fault:
            raise TailraceError(describe_fault(fault, bank=0))
        moved, self._moved, each = moved - self._moved, moved, self._line_bytes
        traffic = self._traffic(moved) if self._chunks else None
        shares = np.frombuffer(self._pipes.read(24 * count), "<u8").reshape(-1, 3).tolist()
        overlap, parts = self._overlap, {}
        used = min(used, -(-overlap.end // each)) if overlap and overlap.end else used
        for lines in self._lines(used, overlap.written if overlap else None):
            self._request(_Command.LINES, lines.start, lines.stop)
            parts[lines.start * each] = bytes(self._pipes.read(len(lines) * each))
        contents = Contents(parts, self._dram, self._size)
        if self._chunks and self._distant:
            chunks = self._size // self._distant.plan.chunk_bytes
            parts[0] = self._chunks.collect(contents.memory(), chunks).tobytes()
        elif moved != (counted := self._dram.banks * (read + written)):
            raise TailraceError(f"the device counted {counted} words, but {moved} moved")
        return Outcome(
            contents=contents,
            cycles=self.state.cycles,
            bytes_read=each * read,
            bytes_written=each * written,
            regions=[Usage(own, each * fetched, each * stored) for own, fetched, stored in shares],
            errors=errors,
            rejected_frames=self.state.rejected_frames,
            traffic=traffic,
            spared_bytes=overlap.unused_bytes + overlap.loaded_bytes + fetched if overlap else 0,
        )

    def _traffic(self, store_words: int) -> Traffic:
        assert self._chunks
        fetched, missed, paged, read_cycles, write_cycles = struct.unpack("<5Q", self._pipes.read(40))
        memory_words, self._paged = paged - self._paged, paged
        return Traffic(
            fetched_chunks=fetched,
            missed_chunks=missed,
            written_chunks=len(self._chunks.written),
            store_words=store_words,
            memory_words=memory_words,
            read_cycles=read_cycles,
            write_cycles=write_cycles,
        )


def _seed(seed: int) -> int:
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) | 1
