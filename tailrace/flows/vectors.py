"""What an exported bench sends and expects: a recording of the model, as text for `$readmemh`."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from tailrace.export import Build
from tailrace.hw.fabric.chunks.store import Chunk
from tailrace.hw.fabric.packing import Words
from tailrace.hw.shells import card
from tailrace.hw.shells.records import IS_WRITE, WRITE_BYTES
from tailrace.sim.host import Settings
from tailrace.sim.program import Ports
from tailrace.sim.replay import Recording


@dataclass
class Vectors:
    """Jobs run one at a time. A record has its flags in its last byte, and a job is three counts: of its
    records, its output words, and the chunks that it writes. A chunk is its job, whether it is a result, its
    id, its metadata, and its first word and count of `words`."""

    record_bytes: int
    result_bytes: int
    patience: int = 0
    jobs: list[str] = field(default_factory=list)
    records: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    chunks: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)

    def files(self) -> dict[str, str]:
        tables = {name: getattr(self, name) for name in ("jobs", "records", "results", "chunks", "words")}
        return {f"{name}.hex": "\n".join(lines) + "\n" for name, lines in tables.items() if lines}


def vectors(built: Build, recording: Recording, *, for_card: bool) -> Vectors:
    """For a card, records and results are padded to whole words of its memory."""
    hardware, ports, settings = built.hardware, Ports.of(built.verilog), Settings(built.address_map)
    sizes = max(ports.in_bytes, WRITE_BYTES) + 1, ports.out_bytes
    if for_card:
        sizes = (
            card.record_words(ports.in_bytes) * card.GLOBAL.word_bytes,
            card.result_words(ports.out_bytes) * card.GLOBAL.word_bytes,
        )
    made = Vectors(*sizes)
    for (jobs, replies), stored in zip(recording.rounds, recording.stores, strict=True):
        for engine, job in jobs.items():
            routed = hardware.route(engine, job)
            writes = ports.pairs(settings.writes(routed)).view(np.uint8)
            records = np.zeros((len(writes) + len(routed.words), made.record_bytes), np.uint8)
            records[: len(writes), :WRITE_BYTES], records[len(writes) :, : ports.in_bytes] = (
                writes,
                routed.words,
            )
            records[:, -1] = np.r_[np.full(len(writes), IS_WRITE), routed.last]
            for is_result, chunks in enumerate(stored):
                _add_chunks(
                    made, chunks.items(), is_result, hardware.memory.word_bytes if hardware.memory else 0
                )
            made.jobs.append(f"{len(records):08x}_{job.replies:08x}_{len(stored[1]):08x}")
            made.records += _hexadecimal(records)
            made.results += _hexadecimal(hardware.tag(engine, replies[engine]))
            made.patience = max(made.patience, 2 * (job.work + len(records)) + job.silence)
    return made


def _add_chunks(made: Vectors, chunks: Iterable[tuple[int, Chunk]], is_result: int, word_bytes: int) -> None:
    for id, (metadata, data) in chunks:
        words = np.frombuffer(data, np.uint8).reshape(-1, word_bytes)
        made.chunks.append(
            f"{len(made.jobs):04x}_{is_result:x}_{id:08x}_{metadata:02x}_{len(made.words):08x}_{len(words):02x}"
        )
        made.words += _hexadecimal(words)


def _hexadecimal(words: Words) -> list[str]:
    return [word[::-1].tobytes().hex() for word in words]
