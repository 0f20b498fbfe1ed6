"""Which streams a device sends to others, and by which of its ports."""

import math
import re
import zlib
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from amaranth.hdl import Shape, ShapeLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.errors import InputError

WORD_BITS = 256
FRAME_WORDS = 32
"""The maximum number of payload words in a frame."""
CHANNELS_A_PORT = 9
MOST_ELEMENTS_A_WORD = 128
HOP_BITS = 8
FINGERPRINT_BITS = 16

WORD = data.StructLayout({"data": WORD_BITS, "last": 1})
CABLE = wiring.Signature(
    {"tx": Out(stream.Signature(WORD)), "rx": In(stream.Signature(WORD, always_ready=True))}
)
"""A port's wires to its transceiver, which may stall what it sends, but cannot hold back what it receives."""

HEALTH = data.StructLayout({"accepted": 1, "rejected": 1, "miswired": 1})
"""A port accepted a frame; it dropped one for its CRC; its peer has ever had other channels."""
WAITS = data.StructLayout({"blocked": 1, "starved": 1})
"""A channel's status: its sender is valid but stalled; its receiver is ready but has no data."""


@dataclass(frozen=True)
class Channel:
    """A stream of elements of `shape` that leaves each device by port `send` and enters by port `receive`.

    The receiver buffers `depth` words. A word that is partly filled leaves on `last`, or when the sender has
    paused for `linger` cycles. On a `relayed` channel each message, which `last` ends, says how many `hops`
    it travels.
    """

    name: str
    shape: ShapeLike
    _: KW_ONLY
    send: str
    receive: str
    depth: int = 512
    linger: int | None = 16
    relayed: bool = False

    def __post_init__(self) -> None:
        for name in self.name, self.send, self.receive:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise InputError(
                    f"{name!r} cannot name a channel or port; use a to z, then also digits and _"
                )
        if self.width < 1:
            raise InputError(f"the elements of channel {self.name} have no bits")
        if self.depth not in [1 << bits for bits in range(6, 16)]:
            raise InputError(f"a channel's depth is a power of two from 64 to 32,768, not {self.depth}")
        if self.linger is not None and self.linger < 1:
            raise InputError(f"a word lingers for at least one cycle, not {self.linger}")

    @property
    def width(self) -> int:
        return int(Shape.cast(self.shape).width)

    @property
    def elements_a_word(self) -> int:
        return min(max(1, WORD_BITS // self.width), MOST_ELEMENTS_A_WORD)

    @property
    def words_an_element(self) -> int:
        return math.ceil(self.width / WORD_BITS)

    @property
    def sent(self) -> data.StructLayout:
        """The payload of the sending stream."""
        return data.StructLayout({**self.received.members, **({"hops": HOP_BITS} if self.relayed else {})})

    @property
    def received(self) -> data.StructLayout:
        return data.StructLayout({"data": self.shape, "last": 1})


@dataclass(frozen=True)
class LinkPlan:
    """A device's channels. Each port keeps up to `window` words until its peer has acknowledged them.

    A link runs at full rate if `window` and the channel's `depth` exceed the cable's round trip by 150 words.
    """

    channels: tuple[Channel, ...]
    window: int = 512

    def __post_init__(self) -> None:
        if not self.channels:
            raise InputError("a plan of links needs a channel")
        name, count = Counter(channel.name for channel in self.channels).most_common(1)[0]
        if count > 1:
            raise InputError(f"there are {count} channels named {name}")
        for port in self.ports:
            if (count := max(len(self.leaving(port)), len(self.entering(port)))) > CHANNELS_A_PORT:
                raise InputError(f"port {port} has {count} channels one way; it takes {CHANNELS_A_PORT}")
        if self.window not in [1 << bits for bits in range(6, 16)]:
            raise InputError(f"a link's window is a power of two from 64 to 32,768, not {self.window}")

    @cached_property
    def ports(self) -> tuple[str, ...]:
        return tuple(sorted({port for channel in self.channels for port in (channel.send, channel.receive)}))

    def leaving(self, port: str) -> tuple[Channel, ...]:
        return tuple(channel for channel in self.channels if channel.send == port)

    def entering(self, port: str) -> tuple[Channel, ...]:
        return tuple(channel for channel in self.channels if channel.receive == port)

    @property
    def status(self) -> data.StructLayout:
        return data.StructLayout(
            {
                "ports": data.StructLayout(dict.fromkeys(self.ports, HEALTH)),
                "channels": data.StructLayout({channel.name: WAITS for channel in self.channels}),
            }
        )

    @property
    def signature(self) -> wiring.Signature:
        """A core's `links` member: a `cable_<port>` for each of `ports`, and their `status`."""
        cables = {f"cable_{port}": Out(CABLE) for port in self.ports}
        return wiring.Signature({**cables, "status": Out(self.status)})

    def status_bits(self) -> list[tuple[str, str]]:
        """The port or channel, and the flag, of each bit of `status` from bit 0 up."""
        return [
            (name, flag) for _, group in self.status for name, own in group.shape for flag, _ in own.shape
        ]

    def describe(self) -> dict[str, Any]:
        """The links' entry in the manifest."""
        keys = ("name", "width", "send", "receive", "depth", "relayed")
        return {
            "ports": self.ports,
            "channels": [{key: getattr(channel, key) for key in keys} for channel in self.channels],
            "window": self.window,
            "status": [{"of": name, "flag": flag} for name, flag in self.status_bits()],
        }


def fingerprint(outward: tuple[Channel, ...], inward: tuple[Channel, ...]) -> int:
    """A hash of a port's channels, sent in each frame. The peer must have the same channels, swapped."""
    facts = [[(c.name, c.width, c.depth, c.relayed) for c in channels] for channels in (outward, inward)]
    return zlib.crc32(repr(facts).encode()) % (1 << FINGERPRINT_BITS)
