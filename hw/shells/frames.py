"""The frames on a board's link, which is a serial line or a stream of UDP datagrams.

Each way there is one stream of bytes: `commands` to the board, and what they give back. A frame is a header,
a piece of that stream and zlib's CRC-32, between SLIP's delimiters (RFC 1055). The board answers each sound
frame. Requests are numbered and places in the streams count modulo 2¹⁶, so a frame that is lost, repeated or
overtaken does no harm.
"""

import enum
import struct
import zlib
from typing import Any, NamedTuple

from amaranth.lib import data

END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
PLACES = 1 << 16
BUFFER = 2048
"""Bytes that the board holds each way."""
CRC_BYTES = 4


class Fault(enum.IntFlag):
    REFUSED_ACCESS = 1
    BEYOND_MEMORY = 2


class Request(NamedTuple):
    """A frame header from the host. `begins` resets the design and opens a session; others are ignored."""

    begins: int
    number: int  # it counts only if this is the session's highest so far
    session: int
    place: int  # of its first byte, which is taken only if it is the next
    received: int  # by the host
    most: int  # bytes that the reply may have


class Reply(NamedTuple):
    number: int  # of the latest request
    faults: int
    session: int  # which is 0 after power-on
    place: int
    received: int
    used: int  # of the bytes received, by the design
    fingerprint: int
    cycle: int


_CODES: dict[Any, str] = {Request: "BIIHHH", Reply: "IBIHHHQQ"}
REQUEST, REPLY = (
    data.StructLayout(
        {name: 8 * struct.calcsize(f"<{code}") for name, code in zip(kind._fields, codes, strict=True)}
    )
    for kind, codes in _CODES.items()
)


def encode(request: Request, payload: bytes) -> bytes:
    """A request as an escaped frame with its CRC. A leading delimiter cuts off any line noise."""
    body = struct.pack(f"<{_CODES[Request]}", *request) + payload
    body += zlib.crc32(body).to_bytes(CRC_BYTES, "little")
    body = body.replace(bytes([ESCAPE]), bytes([ESCAPE, ESCAPED_ESCAPE]))
    return bytes([END]) + body.replace(bytes([END]), bytes([ESCAPE, ESCAPED_END])) + bytes([END])


def decode(frame: bytes) -> tuple[Reply, bytes] | None:
    """The header and payload in the bytes between two delimiters, or None if the frame is corrupt."""
    frame = frame.replace(bytes([ESCAPE, ESCAPED_END]), bytes([END]))
    frame = frame.replace(bytes([ESCAPE, ESCAPED_ESCAPE]), bytes([ESCAPE]))
    body, size = frame[:-CRC_BYTES], REPLY.size // 8
    if len(body) < size or zlib.crc32(body).to_bytes(CRC_BYTES, "little") != frame[-CRC_BYTES:]:
        return None
    return Reply(*struct.unpack(f"<{_CODES[Reply]}", body[:size])), body[size:]
