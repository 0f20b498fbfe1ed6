"""An engine's commands as an array in device memory: its format, its writer and its interpreter.

A script is a list of segments. Each has a `HEADER` word, and then `count` items:

    a command or a setting   words of bodies, `beats` for each
    VALUES                   indices of words to gather from the values, which make up such commands
    REPLIES                  indices of the words of the sums, to which the replies go
    END                      none

Only a script that is *indexed* has indices, which have 32 bits and share words. Any other holds all the
values itself, and its replies fill the sums from their start. Values and sums are arrays of 64-bit integers,
with a row of whole words for each cluster. A wider number takes several, the least significant first.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from amaranth.lib import data
from amaranth.utils import ceil_log2
from numpy.typing import NDArray

from tailrace.cores.limbs import LIMB_BITS, Patterns, to_limbs
from tailrace.hw.fabric.packing import copy_bytes, fields, pack, unpack, word_bytes
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.engine import ChainEngine
from tailrace.hw.patterns.chain.jobs import ChainJob, Destination, Indices, Upload, with_missing_uploads

Integers: TypeAlias = NDArray[np.int64]
ScriptWords: TypeAlias = NDArray[np.uint32]

INDEX_BITS = 32
HEADER = data.StructLayout({"count": INDEX_BITS, "code": 16, "beats": 16})
REPLIES, END, FIRST_SETTING = 8, 9, 10
"""The codes beside those of `Command`. Settings are numbered in the order of `ChainEngine.settings`."""
# A wider word of sums would need more padding in each row, and save few cycles.
_MOST_NUMBERS_A_WORD = 4
# Control around each segment, and a load's way through the cache beside the DRAM's own latency.
_SEGMENT_CYCLES, _CACHE_CYCLES = 2, 20


class Script(NamedTuple):
    """A script as a program takes it, with a row for each of its `words`.

    The words before `resume` load what stays on chip, so an engine that has just followed the same script
    may begin there. The rest are predicted cycles: up to `resume`, up to the first schedule, and in all.
    """

    words: ScriptWords
    resume: int
    resume_cycles: int
    load_cycles: int
    cycles: int


@dataclass(frozen=True)
class ScriptFormat:
    """The sizes of the words that one engine reads and writes in device memory."""

    engine: ChainEngine
    is_indexed: bool = False

    @cached_property
    def codes(self) -> dict[Destination, int]:
        """The code of each command and setting."""
        commands: dict[Destination, int] = {command: int(command) for command in self.engine.commands.bodies}
        return commands | {name: FIRST_SETTING + k for k, name in enumerate(self.engine.settings)}

    def body(self, destination: Destination) -> data.StructLayout:
        """Its layout."""
        engine = self.engine
        return (
            engine.settings[destination]
            if isinstance(destination, str)
            else engine.commands.bodies[destination]
        )

    @cached_property
    def word_bytes(self) -> int:
        """Of a word of the script: enough for any body, as far as the memory is that wide."""
        longest = max(HEADER.size // 8, *(word_bytes(self.body(each)) for each in self.codes))
        return int(min(1 << ceil_log2(longest), self._memory_bytes))

    def beats(self, destination: Destination) -> int:
        """The words of one body."""
        return math.ceil(word_bytes(self.body(destination)) / self.word_bytes)

    @cached_property
    def numbers(self) -> int:
        """The 64-bit integers of a reply."""
        return sum(field.count * math.ceil(field.width / LIMB_BITS) for field in fields(self.engine.gives))

    @cached_property
    def numbers_a_word(self) -> int:
        """Of the values and the sums."""
        return int(min(1 << ceil_log2(self.numbers), _MOST_NUMBERS_A_WORD, self._memory_bytes // 8))

    @cached_property
    def row_words(self) -> int:
        """The words in a row of the values or the sums."""
        return math.ceil(self.numbers / self.numbers_a_word)

    @property
    def row_length(self) -> int:
        """The integers in such a row, padding included."""
        return self.row_words * self.numbers_a_word

    @property
    def _memory_bytes(self) -> int:
        return self.engine.timing.part.memory.word_bytes

    def header(self, code: int, count: int, beats: int = 1) -> ScriptWords:
        """A segment's first word."""
        return self.padded(pack(HEADER, {"count": [count], "code": code, "beats": beats}))

    def padded(self, bodies: NDArray[np.uint8]) -> ScriptWords:
        """Each row of bytes as whole words."""
        words = np.zeros((len(bodies), bodies.shape[1] + -bodies.shape[1] % self.word_bytes), np.uint8)
        copy_bytes(words[:, : bodies.shape[1]], bodies)
        return words.view("<u4").reshape(-1, self.word_bytes // 4)


def write_script(
    format: ScriptFormat,
    jobs: Sequence[ChainJob],
    *,
    values: Patterns | None = None,
    value_rows: Indices | None = None,
    reply_rows: Indices | None = None,
) -> Script:
    """The script for these jobs. It holds the varying field if there are `values`, by the uploads' rows.

    An indexed one gathers that instead in every run, from the same rows of the values or from their
    `value_rows`. Its replies go to the `reply_rows` of the sums.
    """
    writer = _Writer(format)
    waiting, everything = writer.cycles, [upload for job in jobs for upload in job.uploads]
    latest = {upload.place: upload for upload in everything}
    overwritten = {upload.place for upload in everything if latest[upload.place] is not upload}
    for place, upload in latest.items():
        if place not in overwritten:
            writer.upload(upload, values)
    resume, resume_cycles = writer.words, writer.cycles - waiting

    rows = np.arange(sum(job.replies for job in jobs)) if reply_rows is None else reply_rows
    for job, missing in with_missing_uploads(jobs):
        for upload in missing:
            if upload.place in overwritten:
                writer.upload(upload, values)
            if format.is_indexed and upload.rows is not None:
                writer.gather(upload.address, upload.rows if value_rows is None else value_rows[upload.rows])
        writer.run(job, rows[: job.replies])
        rows = rows[job.replies :]
    words = np.concatenate([*writer.parts, format.header(END, 0)])
    return Script(words, resume, resume_cycles, writer.load_cycles or writer.cycles, writer.cycles)


class _Writer:
    """Collects segments, and predicts the `cycles` that they take."""

    def __init__(self, format: ScriptFormat) -> None:
        self._format, self._engine = format, format.engine
        self.parts: list[ScriptWords] = []
        self._latency = self._engine.timing.part.memory.latency + _CACHE_CYCLES
        self.words, self.cycles, self.load_cycles = 0, self._latency, 0

    def upload(self, upload: Upload, values: Patterns | None) -> None:
        entries, varying = dict(upload.fields), self._engine.commands.varying
        if varying and values is not None and upload.rows is not None:
            entries[varying] = values[upload.rows]
        if isinstance(upload.destination, Command):
            self._bodies(Command.SEEK, {"address": np.array(upload.address)})
        self._bodies(upload.destination, entries)

    def gather(self, address: int, rows: Indices) -> None:
        self._bodies(Command.SEEK, {"address": np.array(address)})
        self._indices(Command.VALUES, rows)
        self.cycles += self._latency

    def run(self, job: ChainJob, rows: Indices) -> None:
        self._bodies(Command.START, job.start)
        self.load_cycles = self.load_cycles or self.cycles
        self._indices(REPLIES, rows)
        overlap = min(job.steps, len(rows) * self._format.row_words) if job.spreads_replies else len(rows)
        self.cycles += self._engine.start_latency + job.steps - overlap + self._engine.reply_latency

    def _bodies(self, destination: Destination, entries: Mapping[str, Patterns]) -> None:
        format = self._format
        words = format.padded(pack(format.body(destination), entries))
        self._add(format.header(format.codes[destination], len(words), format.beats(destination)), words)
        self.cycles += len(words)

    def _indices(self, code: int, rows: Indices) -> None:
        format = self._format
        indices = (format.row_words * rows[:, np.newaxis] + np.arange(format.row_words)).astype("<u4")
        listed = indices.reshape(1, -1)[:, : indices.size * format.is_indexed]
        self._add(format.header(code, listed.size, format.row_words), format.padded(listed.view(np.uint8)))
        self.cycles += indices.size

    def _add(self, header: ScriptWords, words: ScriptWords) -> None:
        self.parts += [header, words]
        self.words += 1 + len(words)
        self.cycles += _SEGMENT_CYCLES


def follow_script(format: ScriptFormat, words: ScriptWords, values: Integers | None, sums: Integers) -> None:
    """What the engine and its DMA engine do for a whole script, bit for bit."""
    engine, model, address = format.engine, format.engine.chain_model(), 0
    destinations = {code: destination for destination, code in format.codes.items()}
    replies, stored = np.zeros((0, format.numbers_a_word), np.int64), 0
    for code, items in _segments(format, words):
        if code == REPLIES:
            where = items if format.is_indexed else slice(stored, stored + len(replies))
            sums.reshape(-1, format.numbers_a_word)[where], stored = replies, stored + len(replies)
        elif code == Command.VALUES:
            assert values is not None
            (field,) = fields(format.body(Command.VALUES))
            rows = values.reshape(-1, format.numbers_a_word)[items].reshape(-1, format.row_length)
            patterns = rows[:, : field.count].view(np.uint64) & np.uint64((1 << field.width) - 1)
            model.store(Command.VALUES, address, {field.name: patterns.reshape(-1, *field.shape)})
        else:
            destination = destinations[code]
            bodies = items.view(np.uint8).reshape(-1, format.beats(destination) * format.word_bytes)
            entries = unpack(format.body(destination), bodies)
            if destination is Command.SEEK:
                address = int(entries["address"][-1])
            elif destination is Command.START:
                replies = _as_words(
                    format, model.follow({name: each[-1, ...] for name, each in entries.items()})
                )
            else:
                model.store(destination, address * (destination not in engine.settings), entries)


def _segments(format: ScriptFormat, words: ScriptWords) -> Iterator[tuple[int, ScriptWords]]:
    """Each segment's code, with its indices or its words."""
    at = 0
    while (header := unpack(HEADER, words[at : at + 1].view(np.uint8)))["code"] != END:
        code, count, rest = int(header["code"][0]), int(header["count"][0]), words[at + 1 :]
        has_indices = code in (REPLIES, Command.VALUES)
        yield code, rest.ravel()[:count] if has_indices else rest[:count]
        at += 1 + (math.ceil(count / words.shape[1]) if has_indices else count)


def _as_words(format: ScriptFormat, replies: Mapping[str, Patterns]) -> Integers:
    """Replies as words of the sums."""
    columns = []
    for field in fields(format.engine.gives):
        limbs = to_limbs(replies[field.name], field.width).astype(np.uint64).view(np.int64)
        if format.engine.is_signed(field.name):
            spare = -field.width % LIMB_BITS
            limbs[..., -1] = limbs[..., -1] << spare >> spare
        columns.append(limbs.reshape(len(limbs), field.count * limbs.shape[-1]))
    rows = np.pad(np.hstack(columns), [(0, 0), (0, format.row_length - format.numbers)])
    return rows.reshape(-1, format.numbers_a_word)
