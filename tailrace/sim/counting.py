"""Host programs on a device that only counts: the cycle model of the engines with a chain.

It reads the same words as the hardware. They share the one input stream, a schedule takes a
cycle a step, and engines that reply at the same time share the one output stream.
"""

import math
from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.address_map import BUS_BITS
from tailrace.hw.fabric.elastic import QUEUE_LATENCY
from tailrace.hw.fabric.packing import Words
from tailrace.hw.fabric.switch import Switch
from tailrace.hw.hardware import Job
from tailrace.hw.hardware.assembly import Assembly
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.engine import ChainEngine, Steps
from tailrace.sim.host import TimedHost

Cycles = NDArray[np.int64]

# An AXI4-Lite write is taken, made and answered.
_WRITE = 3
# From a reply's step until its place in the queue is free again, beside the engine's own latency.
_CREDIT = QUEUE_LATENCY + 2


class _Stretch(NamedTuple):
    """A span of cycles in which an engine either keeps the output stream busy, or is silent."""

    cycles: float
    replies: bool


class CountingHost(TimedHost):
    """Predicts what a `DeviceHost` counts. Every reply is zero.

    It also counts the `bytes` on both streams, each engine's steps that are `sweeps`, and the cycle in
    which each last `ended` a job.
    """

    hardware: Assembly

    def __init__(self, hardware: Assembly) -> None:
        super().__init__(hardware)
        self.bytes: Counter[str] = Counter()
        self.sweeps: Counter[str] = Counter()
        self.ended: Counter[str] = Counter()
        self._now = self._input_free = 0.0
        self._counters = {name: engine.step_counter() for name, engine in hardware.engines.items()}
        self._settings: dict[tuple[str, str], Patterns] = {}
        self._began: dict[str, float] = {}
        self._ahead: dict[str, deque[_Stretch]] = {}

    def start(self, engine: str, job: Job) -> None:
        own = self.hardware.engines[engine]
        # Writes wait for the words before them. The count starts only with the first word.
        if (writes := self._writes(engine, job)) and self._input_free:
            while self._now < self._input_free:
                self._advance(self._input_free)
            written = self._now + _WRITE * writes
            while self._now < written:
                self._advance(written, is_stalled=True)

        words, _ = own.gear_in.to_words(job.words, job.last)
        values = np.where(words[:, 0] == Command.VALUES, words[:, 1].astype(np.int64) + 1, 1)
        self._began[engine] = max(self._now, self._input_free)
        self._input_free = self._began[engine] + int(np.maximum(values, own.gear_in.beats).sum())

        steps = self._counters[engine](words)
        latency = own.start_latency + own.reply_latency + QUEUE_LATENCY + Switch.added_latency
        latency += QUEUE_LATENCY * sum(gear.beats > 1 for gear in (own.gear_in, own.gear_out))
        loading = _Stretch(self._input_free - self._now + latency, False)
        self._ahead[engine] = deque([loading, *_stretches(_reply_cycles(own, steps), own.gear_out.beats)])

        self.sweeps[engine] += steps.sweeps
        reply_bytes = 1 + max(each.gear_out.beat_bytes for each in self.hardware.engines.values())
        self.bytes[engine] += self.hardware.route(engine, job).words.nbytes + job.replies * reply_bytes

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        while all(self._ahead.values()):
            self._advance(math.inf)
        self.cycles = round(self._now)
        replies = {}
        for engine in [engine for engine in running if not self._ahead[engine]]:
            job, gear = running[engine], self.hardware.engines[engine].gear_out
            del self._ahead[engine]
            self.work[engine] += job.work
            self.busy[engine] += self.cycles - round(self._began[engine])
            self.ended[engine] = self.cycles
            replies[engine] = np.zeros((job.replies, gear.beat_bytes), np.uint8)
        return replies

    def _advance(self, until: float, *, is_stalled: bool = False) -> None:
        """Advances time to that cycle, or to the end of a span if that comes first."""
        running = [ahead for ahead in self._ahead.values() if ahead]
        sharing = math.inf if is_stalled else sum(ahead[0].replies for ahead in running)
        paces = [sharing if ahead[0].replies else 1 for ahead in running]
        needs = [ahead[0].cycles * pace for ahead, pace in zip(running, paces, strict=True)]
        span = min([until - self._now, *needs])
        for ahead, pace, need in zip(running, paces, needs, strict=True):
            cycles, replies = ahead.popleft()
            if need > span and cycles > span / pace:
                ahead.appendleft(_Stretch(cycles - span / pace, replies))
        self._now += span

    def _writes(self, engine: str, job: Job) -> int:
        """How many bus words set the parameters and tables that change."""
        widths, count = self.hardware.engines[engine].setting_widths, 0
        for name, patterns in {**job.parameters, **job.tables}.items():
            old = self._settings.get((engine, name))
            if old is not patterns and (old is None or name in job.tables or (old != patterns).any()):
                count += patterns.size * math.ceil(widths[name] / BUS_BITS)
            self._settings[engine, name] = patterns
        return count


def _reply_cycles(engine: ChainEngine, schedule: Steps) -> Cycles:
    """When each reply's first beat would leave, from the first step on, if nothing had a latency."""
    (lengths, replies, _), beats = schedule, engine.gear_out.beats
    silent = np.cumsum(lengths * ~replies)
    steps = np.repeat(silent[replies], lengths[replies]) + np.arange(lengths[replies].sum())
    depth, away = engine.queue_depth, engine.reply_latency + _CREDIT
    if beats == 1 and (steps[depth:] - steps[:-depth] >= away).all():
        return np.asarray(steps)
    # A step that replies needs a place in the queue, and so waits for the reply that had it before.
    leaves: list[int] = []
    stalls = 0
    for number, step in enumerate(steps.tolist()):
        if number >= depth:
            stalls = max(stalls, leaves[number - depth] + beats - 1 + away - step)
        leaves.append(max(step + stalls, leaves[-1] + beats if leaves else 0))
    return np.array(leaves)


def _stretches(leaves: Cycles, beats: int) -> list[_Stretch]:
    """Alternating spans of silence and of replies."""
    breaks = np.diff(leaves) > beats
    edges = np.column_stack([leaves[np.r_[True, breaks]], leaves[np.r_[breaks, True]] + beats]).ravel()
    lengths = np.diff(edges, prepend=0).tolist()
    return [_Stretch(cycles, bool(number % 2)) for number, cycles in enumerate(lengths) if cycles]
