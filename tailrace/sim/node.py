"""One device of a cluster: a simulator that runs node.v, and the protocol on its pipes.

All that the simulator reads is big-endian, and all that it writes is little-endian in whole 32-bit words, as
Verilog's `$fread` and `%u` have it. It first reads three 64-bit numbers: the cables' words a cycle and the
chance of a stall, both times 2**32, and a seed. Then requests and replies alternate.

A request is five such numbers: the cycle to stop before; whether to stop as soon as no input waits and no
output is due; the outputs due; and the counts of the inputs and the arriving `FLIGHT`s that follow. An input
is a word or an AXI4-Lite write, below a byte of flags. A reply is a `_Reply`, `link_status`, the output words
and the departing `FLIGHT`s.
"""

import math
import struct
from typing import NamedTuple

import numpy as np

from tailrace.export import Build
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Job
from tailrace.sim.cable import FLIGHT
from tailrace.sim.harness import describe_fault, status_words
from tailrace.sim.host import Settings
from tailrace.sim.network import Network
from tailrace.sim.pipes import CHUNK, Pipes
from tailrace.sim.program import Ports, Program

NEVER = (1 << 64) - 1
_IS_WRITE = 2


class _Reply(NamedTuple):
    cycle: int = 0  # the next to run
    waiting: int = 0  # inputs
    outputs: int = 0
    departures: int = 0
    first_input: int = NEVER
    latest_output: int = 0
    latest_move: int = 0  # of a word on a stream or bank, or of a frame that a link accepted
    memory_words: int = 0
    rejected_frames: int = 0
    latest_rejection: int = 0
    fault: int = 0
    bank: int = 0


_REPLY = struct.Struct(f"<{len(_Reply._fields)}Q")


class Node:
    """One simulated device. It runs one job at a time, in time windows of at most `CHUNK` cycles.

    It is that `device` of the `network`, if it has links.
    """

    def __init__(
        self,
        built: Build,
        program: Program,
        *,
        stalls: float = 0,
        seed: int = 0,
        network: Network | None = None,
        device: int = 0,
    ) -> None:
        self._network, self._device, words_a_cycle = network, device, network.words_a_cycle if network else 0
        self._ports, self._settings = Ports.of(built.verilog), Settings(built.address_map)
        self._status_bytes = 4 * status_words(built)
        self._pipes = Pipes(program)
        self._pipes.write(struct.pack(">3Q", round(words_a_cycle * 2**32), round(stalls * 2**32), seed | 1))
        self.state, self.link_status = _Reply(), 0
        self.job: Job | None = None
        self.due = 0  # output words
        self._unsent = np.zeros((0, 0), np.uint8)
        self._received: list[Words] = []

    def close(self) -> None:
        self._pipes.close()

    @property
    def unaccepted(self) -> int:
        """The number of the job's words and writes that the device has not yet accepted."""
        return len(self._unsent) + self.state.waiting

    @property
    def fault(self) -> str | None:
        return describe_fault(self.state.fault, self.state.bank) if self.state.fault else None

    def start(self, job: Job) -> None:
        writes = self._ports.pairs(self._settings.writes(job)).view(np.uint8)
        words = self._ports.records(job.words, job.last)
        inputs = np.zeros((len(writes) + len(words), max(self._ports.in_bytes, 8) + 1), np.uint8)
        inputs[: len(writes), :8], inputs[: len(writes), -1] = writes, _IS_WRITE
        inputs[len(writes) :, : self._ports.in_bytes], inputs[len(writes) :, -1] = words[:, :-1], words[:, -1]
        self.job, self.due, self._unsent = job, job.replies, inputs
        self._received = [np.zeros((0, self._ports.out_bytes), np.uint8)]

    def take_replies(self) -> Words | None:
        """The job's words, if it has ended."""
        if self.job is None or self.due or self.unaccepted:
            return None
        received, self._received, self.job = self._received, [], None
        return np.concatenate(received)

    def run(self, horizon: int) -> None:
        """Starts the simulator, up to that cycle or the end of its job. `pause` waits for it."""
        room = CHUNK - self.state.waiting
        inputs, self._unsent = self._unsent[:room], self._unsent[room:]
        count, arrivals = self._network.arrivals(self._device, horizon) if self._network else (0, b"")
        header = struct.pack(">5Q", horizon, self.job is not None, self.due, len(inputs), count)
        self._pipes.write(header + _big_endian(inputs) + arrivals)

    def pause(self) -> None:
        self.state = state = _Reply(*_REPLY.unpack(self._pipes.read(_REPLY.size)))
        self.link_status = int.from_bytes(self._pipes.read(self._status_bytes), "little")
        if state.outputs:
            padded = 4 * math.ceil(self._ports.out_bytes / 4)
            words = np.frombuffer(self._pipes.read(state.outputs * padded), np.uint8).reshape(-1, padded)
            self._received.append(words[:, : self._ports.out_bytes])
            self.due -= state.outputs
        if self._network:
            self._network.depart(self._device, self._pipes.read(state.departures * FLIGHT.itemsize))


def _big_endian(records: Words) -> bytes:
    return records[:, ::-1].tobytes()
