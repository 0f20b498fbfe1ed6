"""Links for the model, which has no timing: devices' emulators send each other whole messages."""

from collections import defaultdict, deque
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeAlias

from tailrace.cores.errors import TailraceError
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.fabric.link.topology import End, Topology
from tailrace.hw.fabric.packing import Words


class Send(NamedTuple):
    """An emulator's request to send a message. It never blocks."""

    channel: str
    message: Any
    hops: int = 1


class Receive(NamedTuple):
    """An emulator's request for the channel's next message. It blocks until there is one."""

    channel: str


Exchange: TypeAlias = Generator[Send | Receive, Any, Words]
"""A job on a device that uses its links. It returns the job's words."""


class MessageRouter:
    """Runs the devices' exchanges, and delivers their messages along the cables."""

    def __init__(self, plan: LinkPlan | None, topology: Topology) -> None:
        topology.check(plan)
        self._ports = {channel.name: channel.send for channel in plan.channels} if plan else {}
        self._peers = topology.peers
        self._inboxes: dict[tuple[int, str], deque[Any]] = defaultdict(deque)
        self._awaited: dict[int, str] = {}  # the channel, by device

    def run(self, exchanges: Mapping[int, Exchange]) -> dict[int, Words]:
        """Runs until some exchanges end, and returns their words. Pass the others again."""
        ended: dict[int, Words] = {}
        while not ended:
            able = [d for d in exchanges if d not in self._awaited or self._inboxes[d, self._awaited[d]]]
            if not able:
                waits = (
                    f"device {d} waits to receive on {name}" for d, name in sorted(self._awaited.items())
                )
                raise TailraceError(f"deadlock: {'; '.join(waits)}")
            for device in able:
                try:
                    self._resume(device, exchanges[device])
                except StopIteration as stop:
                    ended[device] = stop.value
        return ended

    def _resume(self, device: int, exchange: Exchange) -> None:
        awaited = self._awaited.pop(device, None)
        request = exchange.send(self._inboxes[device, awaited].popleft() if awaited else None)
        while isinstance(request, Send):
            self._inboxes[self._destination(device, request), request.channel].append(request.message)
            request = next(exchange)
        self._awaited[device] = request.channel

    def _destination(self, device: int, send: Send) -> int:
        for _ in range(max(send.hops, 1)):
            if (end := End(device, self._ports[send.channel])) not in self._peers:
                raise TailraceError(f"{send.channel} is sent by {end}, which has no cable")
            device = self._peers[end].device
        return device
