"""Hardware with links and nothing else, to test and measure them. Each host sends and receives."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, wiring

from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.link.links import Links
from tailrace.hw.fabric.link.messages import Exchange, Receive, Send
from tailrace.hw.fabric.link.plan import HOP_BITS, LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.fabric.mux import next_turn, select
from tailrace.hw.fabric.packing import pack, unpack
from tailrace.hw.hardware import Emulator, Hardware, Host, Job, Program, describe_fields

COUNT_BITS = 32


class Message(NamedTuple):
    """Bit patterns for a channel. With `last`, the final one has it."""

    channel: str
    elements: Patterns
    hops: int = 1
    last: bool = True


class Transfer(NamedTuple):
    """A device sends these messages in order, and meanwhile receives so many elements from these channels."""

    sends: Sequence[Message] = ()
    receives: Mapping[str, int] = {}


Received = dict[str, tuple[list[int], list[int]]]
"""By channel, the elements received and the `last` of each."""


class TrafficGenerator(Hardware):
    """A channel is read until it has given as many elements since reset as the parameter `wanted` says."""

    name = "generator"
    links: LinkPlan

    def __init__(self, links: LinkPlan, topology: Topology, timing: Timing) -> None:
        topology.check(links)
        self.links, self.topology, self.timing = links, topology, timing
        self._names = [channel.name for channel in links.channels]
        fields = {"element": max(channel.width for channel in links.channels), "channel": 8, "last": 1}
        self.gives, self.takes = data.StructLayout(fields), data.StructLayout({**fields, "hops": HOP_BITS})
        self.parameters = data.StructLayout({"wanted": data.ArrayLayout(COUNT_BITS, len(self._names))})

    def core(self) -> wiring.Component:
        return _Core(self)

    def compute(self, host: Host, /, transfers: Mapping[int, Sequence[Transfer]]) -> list[list[Received]]:
        """Each device runs its transfers in turn, on a host fresh from reset."""
        return host.run_each([self._program(transfers.get(k, ())) for k in range(self.topology.devices)])

    def _program(self, transfers: Sequence[Transfer]) -> Program[list[Received]]:
        received, wanted = [], np.zeros(len(self._names), np.uint64)
        for sends, receives in transfers:
            wanted = wanted + np.array([receives.get(name, 0) for name in self._names], np.uint64)
            parts = [pack(self.takes, {})[:0]]
            for channel, elements, hops, last in sends:
                ends = last & (np.arange(len(elements), 0, -1) == 1)
                fields = {
                    "element": elements,
                    "channel": self._names.index(channel),
                    "last": ends,
                    "hops": hops,
                }
                parts.append(pack(self.takes, fields))
            words, replies = np.concatenate(parts), sum(receives.values())
            job = Job(
                words=words, last=np.zeros(len(words), bool), replies=replies, parameters={"wanted": wanted}
            )
            got = unpack(self.gives, (yield job))
            own = {name: got["channel"] == self._names.index(name) for name in receives}
            received.append(
                {name: (got["element"][at].tolist(), got["last"][at].tolist()) for name, at in own.items()}
            )
        return received

    def emulator(self) -> Emulator:
        taken = [0] * len(self._names)

        def respond(engine: str, job: Job) -> Exchange:
            size = pack(self.gives, {}).shape[1]
            fields = unpack(self.takes, job.words)
            for word, channel, hops in zip(job.words, fields["channel"], fields["hops"], strict=True):
                yield Send(self._names[channel], word[:size], int(hops))
            replies = []
            for k, wanted in enumerate(job.parameters["wanted"].tolist()):
                for _ in range(taken[k], wanted):
                    replies.append((yield Receive(self._names[k])))
                taken[k] = wanted
            return np.array(replies, np.uint8).reshape(-1, size)

        return respond

    def describe(self) -> dict[str, Any]:
        return {
            "inputs": describe_fields(self.takes, {}),
            "outputs": describe_fields(self.gives, {}),
            "parameters": [{"name": "wanted", "format": f"uq{COUNT_BITS}.0"}],
        }


class _Core(wiring.Component):
    def __init__(self, generator: TrafficGenerator) -> None:
        self._plan = generator.links
        super().__init__(
            core_members(
                generator.takes, generator.gives, parameters=generator.parameters, links=generator.links
            )
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.links = links = Links(self._plan)
        m.submodules.inbox = inbox = Buffer(self.i.payload.shape())
        m.submodules.outbox = outbox = Buffer(self.o.payload.shape())
        wiring.connect(m, links.ports, wiring.flipped(self.links))
        wiring.connect(m, wiring.flipped(self.i), inbox.i)
        wiring.connect(m, outbox.o, wiring.flipped(self.o))

        word, sends = inbox.o.payload.data, list(links.send.values())
        for k, (channel, send) in enumerate(zip(self._plan.channels, sends, strict=True)):
            m.d.comb += [
                send.valid.eq(inbox.o.valid & (word.channel == k)),
                send.payload.eq(Cat(word.element[: channel.width], word.last, word.hops)),
            ]
        m.d.comb += inbox.o.ready.eq(Cat(send.valid & send.ready for send in sends).any())

        receives, offers = list(links.receive.values()), []
        turn = Signal(range(len(receives)))
        for k, receive in enumerate(receives):
            following, is_open = (
                Signal(COUNT_BITS, name=f"following_{k}", init=1),
                Signal(name=f"is_open_{k}"),
            )
            taken, wanted = Signal.like(following, init=0), self.parameters.wanted[k]
            offers.append(receive.valid & is_open)
            m.d.comb += receive.ready.eq(is_open & (~receive.valid | outbox.i.ready & (turn == k)))
            m.d.sync += is_open.eq(taken != wanted)
            with m.If(receive.valid & receive.ready):
                m.d.sync += [
                    taken.eq(following),
                    following.eq(following + 1),
                    is_open.eq(following != wanted),
                ]
        last = select(turn, [receive.payload.last for receive in receives])
        m.d.comb += [
            outbox.i.valid.eq(select(turn, offers)),
            outbox.i.payload.data.element.eq(
                select(turn, [Cat(receive.payload.data) for receive in receives])
            ),
            outbox.i.payload.data.channel.eq(turn),
            outbox.i.payload.data.last.eq(last),
            outbox.i.payload.last.eq(last),
        ]
        with m.If(outbox.i.ready):
            m.d.sync += turn.eq(next_turn(turn, offers))
        return m
