"""Says what each device of a stuck cluster waits for."""

import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tailrace.cores.errors import TailraceError
from tailrace.hw.fabric.link.topology import End
from tailrace.hw.hardware import Hardware
from tailrace.sim.node import Node

_NAMED = 8  # waits, in the message


class Cause(enum.IntEnum):
    """Why a device waits. The likeliest root cause comes first."""

    NOISE = enum.auto()
    BLOCKED = enum.auto()
    STARVED = enum.auto()
    HOST = enum.auto()
    UNPLUGGED = enum.auto()  # a device at the edge of a grid may well listen where there is no cable


class Wait(NamedTuple):
    cause: Cause
    device: int
    what: str


def waits(hardware: Hardware, device: int, node: Node, *, since: int) -> Iterator[Wait]:
    """What the device waits for. Noise counts if it has damaged a frame `since` that cycle."""
    if node.state.latest_rejection > since:
        yield Wait(Cause.NOISE, device, "gets only damaged frames; lower the bit-error rate")
    if plan := hardware.links:
        raised = {bit for k, bit in enumerate(plan.status_bits()) if node.link_status >> k & 1}
        for channel in plan.channels:
            if (channel.name, "blocked") in raised:
                far = hardware.topology.peers.get(End(device, channel.send))
                target = f"to device {far.device}" if far else f"by port {channel.send}, which has no cable"
                yield Wait(Cause.BLOCKED, device, f"cannot send on {channel.name} {target}")
            if node.job and (channel.name, "starved") in raised:
                far = hardware.topology.peers.get(End(device, channel.receive))
                source = f"device {far.device}" if far else f"port {channel.receive}, which has no cable"
                cause = Cause.STARVED if far else Cause.UNPLUGGED
                yield Wait(cause, device, f"waits to receive on {channel.name} from {source}")
    if node.unaccepted:
        yield Wait(Cause.HOST, device, f"takes no more on s_axis, with {node.unaccepted:,} left to send")
    elif node.due:
        yield Wait(Cause.HOST, device, f"gives no more on m_axis, with {node.due:,} still due")


def error(cycles: int, waits: Iterable[Wait]) -> TailraceError:
    """The error for a cluster in which nothing has moved for that many cycles."""
    lines = [f"  device {wait.device} {wait.what}" for wait in sorted(waits)]
    if len(lines) > _NAMED:
        lines[_NAMED:] = [f"  and {len(lines) - _NAMED} more"]
    return TailraceError("\n".join([f"deadlock: no word moved for {cycles:,} cycles", *lines]))
