"""The host's end of the link, which `hw/shells/frames.py` describes."""

import secrets
import time

from tailrace.boards.channels import Channel
from tailrace.cores.errors import TailraceError
from tailrace.hw.shells import frames
from tailrace.hw.shells.frames import BUFFER, CRC_BYTES, PLACES, Reply, Request

PATIENCE = 10.0
"""Seconds without a sound reply, after which a board counts as gone."""
_LEAST_TIMEOUT = 0.05  # seconds of silence after which a request goes again, and then twice as many
_SHORTEST, _LONGEST = 16, 1024  # bytes in a frame: half as many after a loss, and twice after a success


class Link:
    """A session with the board. Add to `unsent`, `exchange`, and take from `unread`."""

    def __init__(self, channel: Channel) -> None:
        self.name, self._channel = channel.name, channel
        self.unsent, self.unread, self._heard = bytearray(), bytearray(), b""
        self.latest = Reply(*[0] * len(Reply._fields))
        self._sent = self._received = self._number = 0
        self._session, self._length = secrets.randbelow((1 << 32) - 1) + 1, _LONGEST
        self._departures: dict[int, float] = {}  # of the requests in this exchange, by number
        self._round_trip = 0.0  # seconds that the slowest of the recent replies took

    def exchange(self, *, begins: bool = False) -> None:
        """Sends one request, and retransmits it until its reply arrives."""
        deadline, timeout = time.monotonic() + PATIENCE, max(2 * self._round_trip, _LEAST_TIMEOUT)
        self._departures.clear()
        while time.monotonic() < deadline:
            room = BUFFER - CRC_BYTES - (self._sent - self.latest.used) % PLACES
            payload = b"" if begins else bytes(self.unsent[: max(min(room, self._length), 0)])
            self._number += 1
            places = self._sent % PLACES, self._received % PLACES
            request = Request(begins, self._number, self._session, *places, self._length)
            try:
                if self._ask(frames.encode(request, payload), timeout, deadline, begins=begins):
                    self._length = min(2 * self._length, _LONGEST)
                    return
            except OSError as error:
                raise TailraceError(f"the board on {self.name} is gone ({error}); check the cable") from None
            self._length = max(self._length // 2, _SHORTEST)
            timeout = max(min(2 * timeout, PATIENCE / 20), 2 * self._round_trip)
        if begins:
            raise TailraceError(
                f"no board answers on {self.name}; load a bitstream from `tailrace build`, "
                f"and {self._channel.advice}"
            )
        raise TailraceError(
            f"the board on {self.name} has stopped answering, or its link is too noisy; check the cable"
        )

    def _ask(self, frame: bytes, timeout: float, deadline: float, *, begins: bool) -> bool:
        """Whether the reply came before such a silence. Replies to earlier requests are taken in as well."""
        self._departures[self._number] = time.monotonic()
        self._channel.send(frame)
        quiet = time.monotonic() + timeout + len(frame) * self._channel.seconds_a_byte
        while time.monotonic() < min(quiet, deadline):
            if news := self._channel.receive():
                quiet = time.monotonic() + timeout
            *whole, self._heard = (self._heard + news).split(bytes([frames.END]))
            for reply, payload in filter(None, map(frames.decode, filter(None, whole))):
                is_newer = reply.cycle > self.latest.cycle
                if reply.session == self._session and is_newer:
                    self._take(reply, payload)
                elif reply.session != self._session and not begins and (is_newer or not reply.session):
                    raise TailraceError(
                        f"the board on {self.name} was reset during the run, or another host has taken it; "
                        "run it again"
                    )
            if self.latest.number == self._number:
                return True
        return False

    def _take(self, reply: Reply, payload: bytes) -> None:
        if departure := self._departures.pop(reply.number, None):
            self._round_trip = max(time.monotonic() - departure, 0.9 * self._round_trip)
        self.latest, taken = reply, (reply.received - self._sent) % PLACES
        del self.unsent[:taken]
        news = payload[(self._received - reply.place) % PLACES :]
        self.unread += news
        self._sent, self._received = self._sent + taken, self._received + len(news)
