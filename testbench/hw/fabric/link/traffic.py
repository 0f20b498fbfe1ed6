"""A program whose block only sends and receives, to test and measure links."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

import tailrace as tr
from tailrace.export import build
from tailrace.hw.fabric.link.plan import HOP_BITS
from tailrace.hw.fabric.mux import next_turn, select
from tailrace.hw.fabric.streams import moves
from tailrace.sim import cluster
from tailrace.sim.memory_mapped import Conditions
from tailrace.sim.network import Network

RECORD = data.StructLayout({"element": 304, "channel": 8, "ends": 8, "hops": HOP_BITS})
RECORD_BYTES = 64
COUNT_BITS = 16


class Message(NamedTuple):
    """Bit patterns for a channel. With `last`, the final one has it."""

    channel: str
    elements: Sequence[int]
    hops: int = 1
    last: bool = True


class Transfer(NamedTuple):
    """A device sends these messages in order, and meanwhile receives so many elements from these channels.

    It reads the `postponed` channel only after all others, and then `rests` for some cycles.
    """

    sends: Sequence[Message] = ()
    receives: Mapping[str, int] = {}
    postponed: str | None = None
    rests: int = 0


class Traffic(NamedTuple):
    """What each device has `received`: by channel, the elements and the `last` of each.

    The `cycles` run from the first element sent to the last received.
    """

    received: list[dict[str, tuple[list[int], list[int]]]]
    cycles: int
    link_words: int
    flipped_bits: int
    rejected_frames: int


class Generator(wiring.Component):
    """Sends `count` records, and receives each channel's `wanted` ones. Its results are two times."""

    def __init__(self, plan):
        self._plan = plan
        members = {
            "start": In(1),
            "done": Out(1),
            "results": Out(data.StructLayout({"first": 31, "latest": 31})),
            "sent": In(stream.Signature(RECORD.size)),
            "received": Out(stream.Signature(RECORD.size)),
            "count": In(COUNT_BITS),
            "wanted": In(COUNT_BITS * len(plan.channels)),
            "postponed": In(8),
            "rests": In(COUNT_BITS),
        }
        for channel in plan.channels:
            members[f"send_{channel.name}"] = Out(stream.Signature(channel.sent))
            members[f"receive_{channel.name}"] = In(stream.Signature(channel.received))
        super().__init__(members)

    def elaborate(self, platform):
        m, is_running, now = Module(), Signal(), Signal(31)
        sent, rested, record = Signal(COUNT_BITS), Signal(COUNT_BITS), RECORD(self.sent.payload)
        sends = [getattr(self, f"send_{channel.name}") for channel in self._plan.channels]
        for k, (channel, send) in enumerate(zip(self._plan.channels, sends, strict=True)):
            m.d.comb += [
                send.valid.eq(self.sent.valid & (record.channel == k)),
                send.payload.eq(Cat(record.element[: channel.width], record.ends[0], record.hops)),
            ]
        is_complete = self._receive(m, is_running) & (sent == self.count) & is_running
        m.d.comb += [
            self.sent.ready.eq(Cat(map(moves, sends)).any()),
            self.done.eq(is_complete & (rested == self.rests)),
        ]
        m.d.sync += [
            now.eq(now + 1),
            is_running.eq(self.start | is_running & ~self.done),
            sent.eq(sent + moves(self.sent)),
            rested.eq(rested + is_complete),
            self.results.first.eq(Mux(moves(self.sent) & (sent == 0), now, self.results.first)),
            self.results.latest.eq(Mux(moves(self.received), now, self.results.latest)),
        ]
        return m

    def _receive(self, m, is_running):
        """Serves the channels in turn. Returns whether each has given all that is wanted."""
        receives = [getattr(self, f"receive_{channel.name}") for channel in self._plan.channels]
        taken = [Signal(COUNT_BITS, name=f"taken_{k}") for k in range(len(receives))]
        lacks = [count != self.wanted.word_select(k, COUNT_BITS) for k, count in enumerate(taken)]
        others_lack = Cat(x & (self.postponed != k) for k, x in enumerate(lacks)).any()
        turn, offers, record = Signal(range(len(receives))), [], RECORD(self.received.payload)
        for k, receive in enumerate(receives):
            is_open = is_running & lacks[k] & ~(others_lack & (self.postponed == k))
            offers.append(receive.valid & is_open)
            m.d.comb += receive.ready.eq(is_open & (~receive.valid | self.received.ready & (turn == k)))
            m.d.sync += taken[k].eq(taken[k] + moves(receive))
        m.d.comb += [
            self.received.valid.eq(select(turn, offers)),
            record.element.eq(select(turn, [Cat(receive.payload.data) for receive in receives])),
            record.channel.eq(turn),
            record.ends.eq(select(turn, [receive.payload.last for receive in receives])),
        ]
        with m.If(self.received.ready):
            m.d.sync += turn.eq(next_turn(turn, offers))
        return ~Cat(lacks).any()


@functools.cache
def generator(plan, part="xcvu9p"):
    """The program for up to four channels. Its model knows nothing of other devices."""

    def unmodelled(sent, received, count, wanted, postponed, rests):
        return 0, 0

    block = tr.block(Generator(plan), model=unmodelled, links=plan)

    def exchange(sent, received, wanted, postponed, rests):
        return block(sent, received, len(sent), wanted, postponed, rests)

    records = np.zeros((1 << 15, RECORD_BYTES), np.uint8)
    return tr.program(exchange, records, records.copy(), 0, 0, 0, part=part)


def run(plan, topology, transfers, *, cable=None, stalls=0, seed=0, ranks=None, **options):
    """The `Traffic` of a transfer for some of the devices, by their numbers."""
    program, names = generator(plan), [channel.name for channel in plan.channels]
    calls = [_arguments(names, transfers.get(k, Transfer())) for k in range(topology.devices)]
    jobs = [program.launch(*arguments) for arguments in calls]
    outcomes = cluster.run_all(
        _verilog(program),
        program.design.memory,
        [(job.banks, job.registers) for job in jobs],
        links=plan,
        network=lambda: Network(
            topology, plan, program.mhz, cable=cable, stalls=stalls, seed=seed, ranks=ranks
        ),
        conditions=Conditions(stalls=stalls, seed=seed),
        **options,
    )
    firsts, latests = zip(*(job.result(x.banks) for job, x in zip(jobs, outcomes, strict=True)), strict=True)
    counts = (sum(getattr(x, name) for x in outcomes) for name in Traffic._fields[2:])
    cycles = int(max(latests) - min(filter(None, firsts)) + 1)
    return Traffic([_received(names, arguments[1]) for arguments in calls], cycles, *counts)


@functools.cache
def _verilog(program):
    return build(program).verilog


def _arguments(names, transfer):
    records = [
        RECORD.const(
            {"element": x, "channel": names.index(name), "hops": hops, "ends": last and k == len(own)}
        )
        for name, own, hops, last in transfer.sends
        for k, x in enumerate(own, 1)
    ]
    sent = b"".join(record.as_bits().to_bytes(RECORD_BYTES, "little") for record in records)
    return (
        np.frombuffer(bytearray(sent), np.uint8).reshape(-1, RECORD_BYTES),
        np.zeros((sum(transfer.receives.values()), RECORD_BYTES), np.uint8),
        sum(count << COUNT_BITS * names.index(name) for name, count in transfer.receives.items()),
        names.index(transfer.postponed) if transfer.postponed else len(names),
        transfer.rests,
    )


def _received(names, records):
    received = {}
    for bits in (int.from_bytes(row.tobytes(), "little") for row in records):
        record = RECORD.from_bits(bits)
        elements, lasts = received.setdefault(names[record.channel], ([], []))
        elements.append(record.element)
        lasts.append(record.ends)
    return received
