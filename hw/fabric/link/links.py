"""All the links of one device."""

from functools import cache, partial

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.link.packing import Packer, Unpacker
from tailrace.hw.fabric.link.plan import Channel, LinkPlan, fingerprint
from tailrace.hw.fabric.link.port import ChannelFormat, Port
from tailrace.hw.fabric.link.relay import Relay
from tailrace.hw.fabric.shared import Shared


class Links(wiring.Component):
    """A device's links: a word put into `send[name]` comes out of `receive[name]` at the cable's far end.

    Nothing is lost, repeated or reordered, under any stalls and bit errors. Connect
    `ports` to the core's `links`. Both ends of a cable must have been reset since either last sent.
    """

    def __init__(self, plan: LinkPlan) -> None:
        self._plan = plan
        members = {"ports": Out(plan.signature)}
        for channel in plan.channels:
            members[f"send_{channel.name}"] = In(stream.Signature(channel.sent))
            members[f"receive_{channel.name}"] = Out(stream.Signature(channel.received))
        super().__init__(members)
        self.send = {channel.name: getattr(self, f"send_{channel.name}") for channel in plan.channels}
        self.receive = {channel.name: getattr(self, f"receive_{channel.name}") for channel in plan.channels}

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan

        @cache
        def kind(leaving: tuple[ChannelFormat, ...], entering: tuple[ChannelFormat, ...]) -> Shared:
            return Shared(partial(Port, leaving, entering, plan.window), "link")

        exits: dict[str, stream.Interface] = {}
        entries: dict[str, stream.Interface] = {}
        for name in plan.ports:
            cable = getattr(self.ports, f"cable_{name}")
            leaving, entering = plan.leaving(name), plan.entering(name)
            awake = Signal(name=f"{name}_awake")
            port = kind(
                tuple(map(ChannelFormat.of, leaving)), tuple(map(ChannelFormat.of, entering))
            ).instance(awake)
            m.submodules[f"port_{name}"] = port
            wiring.connect(m, port.cable, wiring.flipped(cable))
            sends = {channel.name: getattr(port, f"send_{k}") for k, channel in enumerate(leaving)}
            receives = {channel.name: getattr(port, f"receive_{k}") for k, channel in enumerate(entering)}
            moves = (words.valid & words.ready for words in (*sends.values(), *receives.values()))
            m.d.comb += [
                port.fingerprint.eq(fingerprint(leaving, entering)),
                port.peer_fingerprint.eq(fingerprint(entering, leaving)),
                self.ports.status.ports[name].eq(port.health),
                awake.eq(Cat(~port.asleep, cable.rx.valid, moves).any()),
            ]
            exits |= sends
            entries |= receives
        for channel in plan.channels:
            self._add_channel(m, channel, exits[channel.name], entries[channel.name])
        return m

    def _add_channel(
        self, m: Module, channel: Channel, leaving: stream.Interface, entering: stream.Interface
    ) -> None:
        name, send, receive = channel.name, self.send[channel.name], self.receive[channel.name]
        m.submodules[f"pack_{name}"] = packer = Packer(channel)
        m.submodules[f"unpack_{name}"] = unpacker = Unpacker(channel)
        wiring.connect(m, wiring.flipped(send), packer.i)
        wiring.connect(m, unpacker.o, wiring.flipped(receive))
        waits = self.ports.status.channels[name]
        m.d.sync += [
            waits.blocked.eq(leaving.valid & ~leaving.ready),
            waits.starved.eq(receive.ready & ~receive.valid),
        ]
        if channel.relayed:
            m.submodules[f"relay_{name}"] = relay = Relay(ChannelFormat.of(channel))
            m.d.comb += relay.hops.eq(packer.hops)
            wiring.connect(m, relay.leaving, leaving)
            wiring.connect(m, entering, relay.entering)
            leaving, entering = relay.i, relay.o
        wiring.connect(m, packer.o, leaving)
        wiring.connect(m, entering, unpacker.i)
