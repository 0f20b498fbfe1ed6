"""The host's end of the serial protocol, which `hw/shells/frames.py` describes."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

import serial

from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.shells import frames
from tailrace.hw.shells.frames import BUFFER, CRC_BYTES, PLACES, Reply, Request

PATIENCE = 10.0
"""Seconds without a sound reply, after which a board counts as gone."""
_PAUSE = 0.1  # seconds of silence after which a request goes again, and then twice as many
_SHORTEST, _LONGEST = 16, 1024  # bytes in a frame: half as many after a loss, and twice after a success


class Line:
    """A session with the board. Add to `unsent`, `exchange`, and take from `unread`."""

    def __init__(self, port: str, baud: int) -> None:
        self.name, self._baud = port, baud
        self.unsent, self.unread, self._heard = bytearray(), bytearray(), b""
        self._sent = self._received = self._number = 0
        self._session, self._length = secrets.randbelow((1 << 32) - 1) + 1, _LONGEST
        try:
            self._port = serial.Serial(
                port, baud, timeout=_PAUSE / 10, write_timeout=PATIENCE, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open {port}: {getattr(error, 'strerror', None) or error}") from None
        self.latest = Reply(*[0] * len(Reply._fields))

    def close(self) -> None:
        self._port.close()

    def exchange(self, *, begins: bool = False) -> None:
        """One request, again and again until it has its reply."""
        deadline, pause = time.monotonic() + PATIENCE, _PAUSE
        while time.monotonic() < deadline:
            room = BUFFER - CRC_BYTES - (self._sent - self.latest.used) % PLACES
            payload = b"" if begins else bytes(self.unsent[: max(min(room, self._length), 0)])
            self._number = (self._number + 1) % 256
            request = Request(
                begins,
                self._number,
                self._session,
                self._sent % PLACES,
                self._received % PLACES,
                self._length,
            )
            if self._ask(frames.encode(request, payload), pause, deadline, begins=begins):
                self._length = min(2 * self._length, _LONGEST)
                return
            self._length, pause = max(self._length // 2, _SHORTEST), min(2 * pause, PATIENCE / 20)
        if begins:
            raise TailraceError(
                f"no board answers on {self.name} at {self._baud:,} baud; load a bitstream "
                "from `tailrace build`, and give the rate that it was built for"
            )
        raise TailraceError(
            f"the board on {self.name} has stopped answering, or its line is too noisy; check the cable"
        )

    def _ask(self, frame: bytes, pause: float, deadline: float, *, begins: bool) -> bool:
        """Whether the reply came before such a pause. Replies to earlier requests are taken in as well."""
        with self._reporting():
            self._port.write(frame)
        quiet = time.monotonic() + pause + 10 * len(frame) / self._baud
        while time.monotonic() < min(quiet, deadline):
            with self._reporting():
                if news := self._port.read(max(self._port.in_waiting, 1)):
                    quiet = time.monotonic() + pause
            *whole, self._heard = (self._heard + news).split(bytes([frames.END]))
            for reply, payload in filter(None, map(frames.decode, whole)):
                if reply.session == self._session:
                    self._take(reply, payload)
                    if reply.number == self._number:
                        return True
                elif not begins:
                    raise TailraceError(f"the board on {self.name} was reset during the run; run it again")
        return False

    def _take(self, reply: Reply, payload: bytes) -> None:
        self.latest, taken = reply, (reply.received - self._sent) % PLACES
        del self.unsent[:taken]
        news = payload[(self._received - reply.place) % PLACES :]
        self.unread += news
        self._sent, self._received = self._sent + taken, self._received + len(news)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TailraceError(f"the board on {self.name} is gone ({error}); check the cable") from None
