"""What an exported bench or host program does and expects: a script of steps, as text for `$readmemh`."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tailrace.cards.kernel import Argument, CardBuild
from tailrace.export import Build
from tailrace.hw.fabric.chunks.plan import DIRECTORY
from tailrace.hw.hardware import Job
from tailrace.hw.programs.program import Launch
from tailrace.hw.shells.buffers import WORD_BYTES
from tailrace.hw.shells.card import GLOBAL_MASTER
from tailrace.sim.host import Settings
from tailrace.sim.program import Ports
from tailrace.sim.replay import Recording, Stored


class Op(enum.IntEnum):
    """A step has one of these, a buffer's number, an `address` and a `count`, in words of that buffer.

    Steps take their words in turn from the tables `given`, `wanted`, `records` and `results`.
    """

    LOAD = 0  # given words into the buffer
    CHECK = 1  # that the buffer holds wanted words
    CHUNK = 2  # that those words of a directory describe a wanted chunk, which follows its descriptor
    WRITE = 3  # `count` to the register at that byte address
    START = 4  # and wait until done
    STREAM = 5  # `count` records in, each with tlast in a further byte, and `address` results out


@dataclass
class Buffer:
    """Memory behind a `master`, of which the script uses `size` bytes. A `register` may hold its address."""

    name: str
    master: str
    word_bytes: int
    register: int | None = None
    size: int = 0


@dataclass
class Script:
    """`patience` is the most cycles for which the design may rightly be silent."""

    buffers: list[Buffer]
    patience: int = 0
    tables: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, arguments: Sequence[Argument], word_bytes: Mapping[str, int]) -> "Script":
        """An empty script with a buffer for each argument that has a master. `word_bytes` is by master."""
        return cls([Buffer(name, own, word_bytes[own], address) for name, address, own in arguments if own])

    def files(self) -> dict[str, str]:
        return {f"{name}.hex": "\n".join(lines) + "\n" for name, lines in self.tables.items() if lines}

    def number(self, name: str) -> int:
        return [buffer.name for buffer in self.buffers].index(name)

    def step(self, op: Op, address: int = 0, count: int = 0, buffer: int = 0) -> None:
        self.tables.setdefault("steps", []).append(f"{op:02x}_{buffer:02x}_{address:08x}_{count:08x}")

    def add(self, table: str, data: bytes, word_bytes: int) -> int:
        """Appends the words that hold those bytes, and gives their count."""
        words = [
            data[at : at + word_bytes].ljust(word_bytes, b"\0") for at in range(0, len(data), word_bytes)
        ]
        self.tables.setdefault(table, []).extend(word[::-1].hex() for word in words)
        return len(words)

    def transfer(self, op: Op, name: str, data: bytes, address: int = 0) -> None:
        """Loads or checks the buffer of that name, from that byte on."""
        buffer = self.buffers[number := self.number(name)]
        count = self.add("given" if op is Op.LOAD else "wanted", data, buffer.word_bytes)
        buffer.size = max(buffer.size, address + count * buffer.word_bytes)
        self.step(op, address // buffer.word_bytes, count, number)

    def prepare(self, jobs: Mapping[str, Job], stored: Stored) -> None:
        """Makes room in the banks for the jobs, and loads them."""
        for job in jobs.values():
            self.patience = max(self.patience, 2 * (job.work + len(job.words)) + job.silence)
            for k, size in enumerate(job.banks.sizes if job.banks else ()):
                buffer = self.buffers[self.number(f"bank_{k}")]
                buffer.size = max(buffer.size, size)
        for k, data in stored.contents.items():
            self.transfer(Op.LOAD, f"bank_{k}", data)

    def check_chunks(self, stored: Stored) -> None:
        for id, chunk in stored.results.items():
            assert stored.image
            number = self.number(f"bank_{DIRECTORY}")
            size, (directory, *_) = self.buffers[number].word_bytes, stored.extents
            self.add("wanted", stored.image.descriptor(id, 0, chunk), size)
            for part in stored.image.split(chunk.data):
                self.add("wanted", part, size)
            self.step(Op.CHUNK, directory.address // size, directory.size // size, number)


def for_streams(built: Build, recording: Recording) -> Script:
    """The test bench's script for the hardware's own ports. Its jobs run one at a time."""
    hardware, ports, settings = built.hardware, Ports.of(built.verilog), Settings(built.address_map)
    dram = hardware.memory
    script = Script(
        [Buffer(f"bank_{k}", f"m_axi_{k}", dram.word_bytes) for k in range(dram.banks)] if dram else []
    )
    for (jobs, replies), stored in zip(recording.rounds, recording.stores, strict=True):
        script.prepare(jobs, stored)
        for engine, job in jobs.items():
            routed = hardware.route(engine, job)
            for address, word in settings.writes(routed):
                script.step(Op.WRITE, address, word)
            script.add("records", ports.records(routed.words, routed.last).tobytes(), ports.in_bytes + 1)
            script.add("results", hardware.tag(engine, replies[engine]).tobytes(), ports.out_bytes)
            script.step(Op.STREAM, job.replies, len(routed.words))
        script.check_chunks(stored)
    return script


def for_card(build: CardBuild, recording: Recording) -> Script:
    """The script for a `CardKernel`. Each job is one launch, as concurrent engines answer in any order."""
    assert isinstance(build.built, Build)
    hardware, settings, resets = build.built.hardware, Settings(build.built.address_map), True
    sizes = dict.fromkeys(build.banks, hardware.memory.word_bytes if hardware.memory else 0)
    script = Script.of(build.arguments, sizes | {GLOBAL_MASTER: WORD_BYTES})
    for (jobs, replies), stored in zip(recording.rounds, recording.stores, strict=True):
        script.prepare(jobs, stored)
        for engine, job in jobs.items():
            start, resets = build.start(settings, {engine: job}, resets=resets), False
            script.transfer(Op.LOAD, "input", start.input)
            script.transfer(Op.LOAD, "output", bytes(WORD_BYTES), start.status_address)
            for name, value in start.counts.items():
                script.step(Op.WRITE, build.arguments[build.numbers[name]].address, value)
            script.step(Op.START)
            script.transfer(Op.CHECK, "output", b"\1", start.status_address)
            script.transfer(Op.CHECK, "output", hardware.tag(engine, replies[engine]).tobytes())
        script.check_chunks(stored)
    return script


def for_program(
    arguments: Sequence[Argument], word_bytes: int, job: Launch, after: Sequence[bytes]
) -> Script:
    """The script for one call of a program, which must leave the banks as in `after`."""
    script = Script.of(arguments, {each.master: word_bytes for each in arguments if each.master})
    used = [max(_length(each) for each in pair) for pair in zip(job.banks, after, strict=True)]
    for buffer, bank, size in zip(script.buffers, job.banks, used, strict=True):
        buffer.size = len(bank)
        script.transfer(Op.LOAD, buffer.name, bank[:size])
    for argument in arguments[len(script.buffers) :]:
        script.step(Op.WRITE, argument.address, job.registers.get(argument.address, 0))
    script.step(Op.START)
    for buffer, bank, size in zip(script.buffers, after, used, strict=True):
        script.transfer(Op.CHECK, buffer.name, bank[:size])
    return script


def _length(bank: bytes) -> int:
    """The length of a bank without its trailing zeros."""
    return len(bank.rstrip(b"\0"))
