"""What an exported bench or host program does and expects: a script of steps, as text for `$readmemh`."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from tailrace.cards.kernel import Argument, CardBuild
from tailrace.export import Build
from tailrace.hw.programs.launch import Launch
from tailrace.hw.shells.buffers import WORD_BYTES
from tailrace.sim.host import Settings
from tailrace.sim.program import Ports
from tailrace.sim.replay import Recording


class Op(enum.IntEnum):
    """A step has one of these, a buffer's number, an `address` and a `count`, in words of that buffer.

    Steps take their words in turn from the tables `given`, `wanted`, `records` and `results`.
    """

    LOAD = 0  # given words into the buffer
    CHECK = 1  # that the buffer holds wanted words
    WRITE = 2  # `count` to the register at that byte address
    START = 3  # and wait until done
    STREAM = 4  # `count` records in, each with tlast in a further byte, and `address` results out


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
    def of(cls, arguments: Sequence[Argument], word_bytes: int) -> "Script":
        """An empty script with a buffer for each argument that has a master."""
        return cls([Buffer(name, own, word_bytes, address) for name, address, own in arguments if own])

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


def for_streams(built: Build, recording: Recording) -> Script:
    """The test bench's script for the hardware's own ports."""
    ports, settings = Ports.of(built.verilog), Settings(built.address_map)
    script = Script([], max(job.patience for job in recording.jobs))
    for job, replies in zip(recording.jobs, recording.replies, strict=True):
        for address, word in settings.writes(job):
            script.step(Op.WRITE, address, word)
        script.add("records", ports.records(job.words, job.last).tobytes(), ports.in_bytes + 1)
        script.add("results", replies.tobytes(), ports.out_bytes)
        script.step(Op.STREAM, job.replies, len(job.words))
    return script


def for_card(build: CardBuild, recording: Recording) -> Script:
    """The script for a `CardKernel`. Each job is one launch."""
    assert isinstance(build.built, Build)
    settings, script = Settings(build.built.address_map), Script.of(build.arguments, WORD_BYTES)
    script.patience = max(job.patience for job in recording.jobs)
    for number, (job, replies) in enumerate(zip(recording.jobs, recording.replies, strict=True)):
        start = build.start(settings, job, resets=not number)
        script.transfer(Op.LOAD, "input", start.input)
        script.transfer(Op.LOAD, "output", bytes(WORD_BYTES), start.status_address)
        for name, value in start.counts.items():
            script.step(Op.WRITE, build.arguments[build.numbers[name]].address, value)
        script.step(Op.START)
        script.transfer(Op.CHECK, "output", b"\1", start.status_address)
        script.transfer(Op.CHECK, "output", replies.tobytes())
    return script


def for_program(
    arguments: Sequence[Argument], word_bytes: int, job: Launch, after: Sequence[bytes]
) -> Script:
    """The script for one call of a program, which must leave the banks as in `after`."""
    script = Script.of(arguments, word_bytes)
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
