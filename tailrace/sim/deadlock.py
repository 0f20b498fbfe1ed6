"""Says what each device of a stuck cluster waits for."""

import enum
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tailrace.hw.fabric.link.topology import End
from tailrace.sim.memory_mapped import MappedDevice
from tailrace.sim.network import Network

_NAMED = 8  # waits, in the message


class Cause(enum.IntEnum):
    """Why a device waits. The likeliest root cause comes first."""

    NOISE = enum.auto()
    BLOCKED = enum.auto()
    STARVED = enum.auto()
    UNPLUGGED = enum.auto()  # a device at the edge of a grid may well listen where there is no cable


class Wait(NamedTuple):
    cause: Cause
    device: int
    what: str


def describe(devices: Mapping[int, MappedDevice], network: Network, *, since: int) -> list[str]:
    """A line for each wait on a link, the likeliest cause first. Noise counts `since` that cycle."""
    own = [wait for number, device in devices.items() for wait in _waits(number, device, network, since)]
    waits = sorted(wait for share in network.share(own) for wait in share)
    lines = [f"  device {wait.device} {wait.what}" for wait in waits[:_NAMED]]
    return lines + [f"  and {len(waits) - _NAMED} more"] * (len(waits) > _NAMED)


def _waits(number: int, device: MappedDevice, network: Network, since: int) -> Iterator[Wait]:
    if not network.plan:
        return
    latest_rejection, raised = device.link_status()
    if latest_rejection > since:
        yield Wait(Cause.NOISE, number, "gets only damaged frames; lower the bit-error rate")
    for channel in network.plan.channels:
        if (channel.name, "blocked") in raised:
            far = network.peers.get(End(number, channel.send))
            target = f"to device {far.device}" if far else f"by port {channel.send}, which has no cable"
            yield Wait(Cause.BLOCKED, number, f"cannot send on {channel.name} {target}")
        if (channel.name, "starved") in raised and not device.state.word:
            far = network.peers.get(End(number, channel.receive))
            source = f"device {far.device}" if far else f"port {channel.receive}, which has no cable"
            cause = Cause.STARVED if far else Cause.UNPLUGGED
            yield Wait(cause, number, f"waits to receive on {channel.name} from {source}")
