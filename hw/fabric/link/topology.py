"""Devices, and the cables between their ports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.link.plan import Channel, LinkPlan


class End(NamedTuple):
    device: int
    port: str

    def __str__(self) -> str:
        return f"port {self.port} of device {self.device}"


@dataclass(frozen=True)
class Topology:
    """All devices hold the same hardware. A cable carries words both ways."""

    devices: int = 1
    cables: tuple[tuple[End, End], ...] = ()

    def __post_init__(self) -> None:
        if self.devices < 1:
            raise InputError(f"there must be at least one device, not {self.devices}")
        taken = set()
        for end in (end for cable in self.cables for end in cable):
            if not 0 <= end.device < self.devices:
                raise InputError(f"a cable ends at {end}, but the devices are 0 to {self.devices - 1}")
            if end in taken:
                raise InputError(f"{end} has two cables")
            taken.add(end)

    @classmethod
    def grid(
        cls,
        shape: Sequence[int],
        *,
        ports: Sequence[tuple[str, str]],
        periodic: bool | Sequence[bool] = False,
    ) -> "Topology":
        """Devices in row-major order. Each axis has a port towards lower indices and one towards higher."""
        if len(ports) != len(shape) or min(shape) < 1:
            raise InputError(f"a grid of {tuple(shape)} devices needs a device and two ports along each axis")
        numbers = np.arange(math.prod(shape)).reshape(shape)
        cables = []
        for axis, ((down, up), wraps) in enumerate(
            zip(ports, np.broadcast_to(periodic, len(shape)), strict=True)
        ):
            lower = np.moveaxis(numbers, axis, 0)
            pairs = np.stack([lower, np.roll(lower, -1, axis=0)], axis=-1)[: None if wraps else -1]
            cables += [(End(a, up), End(b, down)) for a, b in pairs.reshape(-1, 2).tolist()]
        return cls(numbers.size, tuple(cables))

    @cached_property
    def peers(self) -> dict[End, End]:
        """The other end of each cable."""
        return {near: far for a, b in self.cables for near, far in ((a, b), (b, a))}

    def check(self, plan: LinkPlan | None) -> None:
        """Refuses a cable unless the channels that leave by each end are those that enter by the other."""
        ports = plan.ports if plan else ()
        for end in self.peers:
            if end.port not in ports:
                raise InputError(f"a cable ends at {end}, but the ports are: {', '.join(ports) or 'none'}")
        for near, far in self.peers.items():
            assert plan is not None
            if (sent := plan.leaving(near.port)) != (expected := plan.entering(far.port)):
                raise InputError(
                    f"a cable is wrongly wired: {near} sends {_names(sent)}, "
                    f"but {far} receives {_names(expected)}"
                )


def _names(channels: Sequence[Channel]) -> str:
    return " and ".join(channel.name for channel in channels) or "nothing"
