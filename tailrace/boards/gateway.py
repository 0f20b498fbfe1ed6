"""The host's network card for a simulated board: between UDP on loopback and the frames on its cable."""

import select
import socket
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address

from tailrace.hw.shells.datagrams import UDP_PORT

# These exist only on the simulated cable. RFC 5737 keeps them for examples.
BOARD_ADDRESS, _OWN_ADDRESS = IPv4Address("192.0.2.2"), IPv4Address("192.0.2.1")
_OWN_MAC, _BROADCAST = bytes.fromhex("020000000001"), b"\xff" * 6
_LOOPBACK = "127.0.0.1"

_PREAMBLE = b"\x55" * 7 + b"\xd5"
_SHORTEST_FRAME, _LONGEST_FRAME = 60, 2048
_IPV4, _ARP, _UDP = 0x0800, 0x0806, 17
_ARP_REQUEST, _ARP_REPLY = 1, 2
_ETHERNET_HEADER = struct.Struct("!6s6sH")  # to, from, type
_ARP_PACKET = struct.Struct("!HHBBH6s4s6s4s")  # kinds, sizes, operation, and two pairs of addresses
_IP_HEADER = struct.Struct("!BBHHHBBH4s4s")
_UDP_HEADER = struct.Struct("!HHHH")  # from, to, length, checksum


@contextmanager
def gateway(cable: socket.socket) -> Iterator[str]:
    """Gives the loopback address at which the board then answers. Each message on the `cable` is a frame."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as loopback:
        loopback.bind((_LOOPBACK, 0))
        cable.setblocking(False)
        is_over, card = threading.Event(), _Card(cable, loopback)

        def serve() -> None:
            while not is_over.is_set():
                for each in select.select([cable, loopback], [], [], 0.05)[0]:
                    with suppress(OSError):  # a frame is lost, as on a busy network
                        card.from_board() if each is cable else card.to_board()

        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield f"{_LOOPBACK}:{loopback.getsockname()[1]}"
        finally:
            is_over.set()
            thread.join()


class _Card:
    """A model of the host's network card. It drops frames with a wrong CRC, checksum, length or address."""

    def __init__(self, cable: socket.socket, loopback: socket.socket) -> None:
        self._cable, self._loopback = cable, loopback
        self._board_mac: bytes | None = None

    def to_board(self) -> None:
        payload, (_, port) = self._loopback.recvfrom(_LONGEST_FRAME)
        if self._board_mac is None:
            self._arp(_ARP_REQUEST, _BROADCAST)
            return
        datagram = _UDP_HEADER.pack(port, UDP_PORT, _UDP_HEADER.size + len(payload), 0) + payload
        fields = 0x45, 0, _IP_HEADER.size + len(datagram), 0, 0x4000, 64, _UDP
        addresses = _OWN_ADDRESS.packed, BOARD_ADDRESS.packed
        header = _IP_HEADER.pack(*fields, _checksum(_IP_HEADER.pack(*fields, 0, *addresses)), *addresses)
        self._send(self._board_mac, _IPV4, header + datagram)

    def from_board(self) -> None:
        preamble, frame = (
            (wire := self._cable.recv(_LONGEST_FRAME))[: len(_PREAMBLE)],
            wire[len(_PREAMBLE) : -4],
        )
        if preamble != _PREAMBLE or len(frame) < _SHORTEST_FRAME or not wire.endswith(_crc(frame)):
            return
        (target, _, kind), packet = _ETHERNET_HEADER.unpack_from(frame), frame[_ETHERNET_HEADER.size :]
        if kind == _ARP:
            *_, operation, self._board_mac, _, _, wanted = _ARP_PACKET.unpack_from(packet)
            if operation == _ARP_REQUEST and wanted == _OWN_ADDRESS.packed:
                self._arp(_ARP_REPLY, self._board_mac or _BROADCAST)
        elif kind == _IPV4 and target == _OWN_MAC and not _checksum(packet[: _IP_HEADER.size]):
            _, _, total, *_, protocol, _, _, address = _IP_HEADER.unpack_from(packet)
            source, port, length, _ = _UDP_HEADER.unpack_from(packet, _IP_HEADER.size)
            is_whole = _IP_HEADER.size + length == total <= len(packet)
            if is_whole and (protocol, address, source) == (_UDP, _OWN_ADDRESS.packed, UDP_PORT):
                self._loopback.sendto(packet[_IP_HEADER.size + _UDP_HEADER.size : total], (_LOOPBACK, port))

    def _arp(self, operation: int, mac: bytes) -> None:
        addresses = _OWN_MAC, _OWN_ADDRESS.packed, mac, BOARD_ADDRESS.packed
        self._send(mac, _ARP, _ARP_PACKET.pack(1, _IPV4, 6, 4, operation, *addresses))

    def _send(self, mac: bytes, kind: int, packet: bytes) -> None:
        frame = (_ETHERNET_HEADER.pack(mac, _OWN_MAC, kind) + packet).ljust(_SHORTEST_FRAME, b"\0")
        self._cable.send(_PREAMBLE + frame + _crc(frame))


def _crc(frame: bytes) -> bytes:
    return zlib.crc32(frame).to_bytes(4, "little")


def _checksum(header: bytes) -> int:
    """RFC 1071's. It is 0 for a header that holds its own."""
    return -int.from_bytes(header, "big") % 0xFFFF
