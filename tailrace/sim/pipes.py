"""The pipes to a simulator that runs device.cpp or device.v, and the protocol on them.

A request is four little-endian 64-bit numbers: `Command`, count, `Stop` flags and patience. A *record* is a
word's bytes and then one byte for `tlast`.

- WRITE is followed by count pairs of 32-bit address and word. The streams rest while they are written.
- OFFER is followed by count records, at most `CHUNK`, which replace the input buffer. It has no reply.
- RUN runs the clock until count words have come out (1 to `CHUNK`), or a `Stop` that is set applies.

WRITE and RUN get a `Reply` of five such numbers, followed for RUN by the records that came out.
"""

import contextlib
import enum
import os
import struct
import subprocess
import tempfile
from typing import NamedTuple

from tailrace.cores.errors import TailraceError
from tailrace.sim.program import Program
from tailrace.tools.toolchain import ToolError

CHUNK = 4096


class Command(enum.IntEnum):
    WRITE = 0
    OFFER = 1
    RUN = 2


class Stop(enum.IntFlag):
    NEVER = 0
    WHEN_DRAINED = 1  # the input buffer's final word is accepted


class Status(enum.IntEnum):
    DONE = 0
    STUCK = 1  # nothing moved for `patience` cycles
    REFUSED = 2  # a write got an error response
    UNKNOWN = 3  # X or Z on a handshake, or on a valid word


class Reply(NamedTuple):
    status: int
    done: int  # writes made or words received
    waiting: int  # words of the input buffer not yet accepted
    first_input: int  # the cycle in which its first word was accepted, if it was
    latest_output: int  # the cycle of the latest output word, if there was one


_REQUEST = struct.Struct("<4Q")
_REPLY = struct.Struct("<5Q")


class Pipes:
    """A running simulator. It has pipes of its own, so that what it prints cannot be taken for a reply."""

    def __init__(self, program: Program) -> None:
        self._name = program.simulator
        with contextlib.ExitStack() as resources:
            self._log = resources.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
            self._requests = resources.enter_context(os.fdopen(requests, "wb"))
            self._replies = resources.enter_context(os.fdopen(replies, "rb"))
            try:
                self._process = subprocess.Popen(
                    [
                        program.tool.path,
                        *program.arguments,
                        f"+requests=/dev/fd/{their_requests}",
                        f"+replies=/dev/fd/{their_replies}",
                    ],
                    env=program.tool.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=(their_requests, their_replies),
                )
            except OSError as error:
                raise TailraceError(f"cannot start {program.tool.path}: {error.strerror}") from None
            finally:
                os.close(their_requests)
                os.close(their_replies)
            self._resources = resources.pop_all()

    def request(
        self, command: Command, count: int, *, stops: Stop = Stop.NEVER, patience: int = 0, body: bytes = b""
    ) -> None:
        self.write(_REQUEST.pack(command, count, stops, patience) + body)

    def write(self, request: bytes) -> None:
        try:
            self._requests.write(request)
            self._requests.flush()
        except BrokenPipeError:
            raise self._death() from None

    def reply(self) -> Reply:
        return Reply(*_REPLY.unpack(self.read(_REPLY.size)))

    def read(self, size: int) -> bytes:
        received = self._replies.read(size)
        if len(received) < size:
            raise self._death()
        return received

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._resources.close()

    def _death(self) -> TailraceError:
        status = self._process.wait()
        self._log.seek(0)
        if status:
            return ToolError(f"the simulation under {self._name}", status, self._log.read())
        return TailraceError(f"the simulation under {self._name} ended early\n{self._log.read()}".strip())
