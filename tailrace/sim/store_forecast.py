"""The cycles of hardware behind a chunk port, predicted from what a job asks of each of its parts."""

from typing import NamedTuple

from tailrace.hw.patterns.scripted import Scripted
from tailrace.sim.server import JITTER, Latency

_FILLING = 900  # cycles through the port, the kernel and back, beyond the store's latency


class Load(NamedTuple):
    """What a job asks of all devices together. `cycles` is one kernel's time if it never waits for data."""

    cycles: float
    read_words: float  # by the kernel
    fetched_words: float
    written_words: float
    tokens: float
    script_chunks: float
    fetched_chunks: float
    written_chunks: float
    rounds: int = 1


def busiest_bank(hardware: Scripted, load: Load) -> float:
    """The words that the busiest bank moves: the store's, or one of the device memory."""
    if hardware.store_port.in_place:
        return load.read_words + load.written_words
    stripe = (load.fetched_words + load.read_words) / hardware.store_port.stripes
    return max(stripe, load.fetched_words + load.written_words)


def predict(hardware: Scripted, load: Load, latency: Latency) -> int:
    """The cycles at the tightest limit, plus each round's wait for its script, data and last write."""
    read, write = ((1 + JITTER) * cycles for cycles in latency.cycles)
    slots = {name: count for name, (_, count) in hardware.regions.items()}
    # A queue lets its length through in each latency.
    limits = (
        load.cycles,
        load.read_words,
        busiest_bank(hardware, load) / hardware.store_port.dram.rate,
        load.tokens,
        read * (load.tokens / hardware.store_port.ahead),
        read * (load.script_chunks / slots["script"]),
        read * (load.fetched_chunks / (slots["data"] / 2)),
        write * (load.written_chunks / hardware.store_port.side_slots),
    )
    return round(max(limits) / hardware.topology.devices + load.rounds * (2 * read + write + _FILLING))
