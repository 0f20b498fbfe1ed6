"""What carries a host's bytes to a board and back, and may lose or damage some: a serial line, or UDP."""

import errno
import os
import re
import socket
from abc import ABC, abstractmethod
from contextlib import suppress

import serial

from tailrace.cores.errors import InputError
from tailrace.hw.shells.datagrams import DATAGRAM_BYTES, UDP_PORT, WORD_BYTES
from tailrace.hw.shells.frames import END

_WAIT = 0.01  # seconds for which `receive` waits
_WRITE_TIMEOUT = 10.0
_ADDRESS = re.compile(r"(?P<scheme>udp://)?(?P<host>[\w.-]+)(?::(?P<port>\d+))?/?", re.IGNORECASE)
_IPV4 = re.compile(r"\d+(\.\d+){3}")
_REMEDIES = {
    errno.ENOENT: "name a serial port such as /dev/ttyUSB0, an address such as 192.168.1.50, or udp://NAME",
    errno.EACCES: "join the group that owns it, often dialout",
    errno.EAGAIN: "another program is using it",
}


class Channel(ABC):
    """`advice` is what to check when no board answers. A channel that breaks raises `OSError`."""

    name: str
    advice: str
    seconds_a_byte = 0.0

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def receive(self) -> bytes:
        """The bytes that have arrived. If there are none, it waits briefly first."""

    @abstractmethod
    def close(self) -> None: ...


def open_channel(port: str, baud: int) -> Channel:
    """A `port` such as 192.168.1.50, name:7464 or udp://name is on the network."""
    address = _ADDRESS.fullmatch(port.strip())
    try:
        if address and (address["scheme"] or address["port"] or _IPV4.fullmatch(address["host"])):
            return _Udp(port, address["host"], int(address["port"] or UDP_PORT))
        return _Serial(port, baud)
    except (OSError, ValueError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, serial.SerialException) and error.errno in _REMEDIES:
            cause = f"{os.strerror(error.errno)}; {_REMEDIES[error.errno]}"
        raise InputError(f"cannot open {port!r}: {cause}") from None


class _Serial(Channel):
    def __init__(self, port: str, baud: int) -> None:
        self.name, self.seconds_a_byte = port, 10 / baud
        self.advice = f"give the rate that it was built for, if that is not {baud:,} baud"
        self._port = serial.Serial(port, baud, timeout=_WAIT, write_timeout=_WRITE_TIMEOUT, exclusive=True)

    def send(self, data: bytes) -> None:
        self._port.write(data)

    def receive(self) -> bytes:
        return bytes(self._port.read(max(self._port.in_waiting, 1)))

    def close(self) -> None:
        self._port.close()


class _Udp(Channel):
    advice = "check its --ip, and that the link is Gigabit Ethernet"

    def __init__(self, name: str, host: str, port: int) -> None:
        self.name, self._socket = name, socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.settimeout(_WAIT)
            self._socket.connect((host, port))
        except BaseException:
            self.close()
            raise

    def send(self, data: bytes) -> None:
        data += bytes([END]) * (-len(data) % WORD_BYTES)
        for start in range(0, len(data), DATAGRAM_BYTES):
            with suppress(TimeoutError, ConnectionError):  # as any other loss
                self._socket.send(data[start : start + DATAGRAM_BYTES])

    def receive(self) -> bytes:
        with suppress(TimeoutError, ConnectionError):
            return self._socket.recv(DATAGRAM_BYTES)
        return b""

    def close(self) -> None:
        self._socket.close()
