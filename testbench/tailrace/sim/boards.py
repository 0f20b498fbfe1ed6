"""Hardware with memory, and hardware with links."""

import random

import numpy as np
from amaranth.hdl import Module, Signal
from amaranth.lib import data, wiring

from tailrace.export import build
from tailrace.hw.fabric.bursts import BurstReader, BurstWriter
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.elastic import Fifo
from tailrace.hw.fabric.link.plan import Channel, LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.fabric.packing import pack, unpack
from tailrace.hw.hardware import Hardware, Job, timing_for
from tailrace.sim.cluster import Cluster
from testbench.hw.fabric.link.traffic import Message, TrafficGenerator, Transfer

TIMING = timing_for("xcvu9p", 300)
DRAM = Dram(banks=2, latency=20, bank_bytes=5000 * 64)
WRITE, READ, WORD, FENCE = range(4)

PLAN = LinkPlan(
    (
        Channel("whole", 256, send="east", receive="west"),
        Channel("narrow", 40, send="east", receive="west", depth=64),
        Channel("far", 100, send="east", receive="west", depth=128, relayed=True),
        Channel("wide", 300, send="west", receive="east"),
    )
)

_BUILDS = {}


def line(devices, plan=PLAN, periodic=False):
    return TrafficGenerator(
        plan, Topology.grid([devices], ports=[("west", "east")], periodic=periodic), TIMING
    )


def elements(channel, count, seed=0, plan=PLAN):
    (width,) = (each.width for each in plan.channels if each.name == channel)
    rng = random.Random(f"{channel} {seed}")
    return np.array([rng.getrandbits(width) for _ in range(count)], object)


def transfer(channel, count, hops=1):
    """One message along a line: eastwards from device 0, or for negative hops westwards to it."""
    send, receive = (
        Transfer([Message(channel, elements(channel, count), abs(hops))]),
        Transfer((), {channel: count}),
    )
    return {max(0, -hops): [send], max(0, hops): [receive]}


def chatter(devices, *, messages, seed=0):
    """Transfers in which all devices of a line send on all channels at once, and what each must receive.

    Two senders' messages on `far` could arrive in either order, so each device hears only one.
    """
    rng = random.Random(seed)
    sends, due = [[] for _ in range(devices)], [{} for _ in range(devices)]
    routes = [(name, k - 1, k) for k in range(1, devices) for name in ("whole", "narrow")]
    routes += [("wide", k, k - 1) for k in range(1, devices)] + [
        ("far", max(0, k - 2), k) for k in range(1, devices)
    ]
    for number, (name, source, target) in enumerate(rng.sample(routes * messages, len(routes) * messages)):
        sent = elements(name, rng.choice([1, 2, 7, 32, 33, 90]), seed=(seed, number))
        sends[source].append(Message(name, sent, abs(target - source)))
        values, lasts = due[target].setdefault(name, ([], []))
        values += sent.tolist()
        lasts += [0] * (len(sent) - 1) + [1]
    counts = [{name: len(values) for name, (values, _) in own.items()} for own in due]
    return {k: [Transfer(sends[k], counts[k])] for k in range(devices)}, [[own] for own in due]


def run(hardware, *inputs, **options):
    """The results, and the cluster that gave them."""
    if (core := (hardware.name, hardware.links)) not in _BUILDS:
        _BUILDS[core] = build(hardware)
    with Cluster(hardware, built=_BUILDS[core], **options) as cluster:
        return hardware.compute(cluster, *inputs), cluster


def write(address, values):
    return [(WRITE, address, len(values), 0), *((WORD, 0, 0, value) for value in values)]


def read(address, count):
    return [(READ, address, count, 0)]


def fence():
    return [(FENCE, 0, 0, 0)]


class Store(Hardware):
    """Writes and reads the second bank. A fence waits for the writer to be idle. `done` counts writes."""

    name, timing, memory = "store", TIMING, DRAM
    takes = data.StructLayout({"kind": 2, **DRAM.command.members, "value": 64})
    gives = data.StructLayout({"low": 64, "high": 64, "done": 16})

    def core(self):
        return StoreCore()

    def compute(self, host, /, *jobs, field="low"):
        def program():
            results = []
            for orders in jobs:
                columns = dict(zip(self.takes.members, np.array(orders, np.uint64).T, strict=True))
                words, replies = (
                    pack(self.takes, columns),
                    sum(order[2] for order in orders if order[0] == READ),
                )
                got = unpack(self.gives, (yield Job(words=words, last=np.zeros(len(words)), replies=replies)))
                assert np.array_equal(got["low"], got["high"])
                results.append(got[field].tolist())
            return results

        return host.run_one(program())

    def emulator(self):
        held, done = {}, []

        def respond(engine, job):
            values, counts, position = [], [], 0
            for kind, address, count, value in zip(
                *(c.tolist() for c in unpack(self.takes, job.words).values()), strict=True
            ):
                if kind == WRITE:
                    position = address
                    done.append(1)
                elif kind == WORD:
                    held[position], position = value, position + 1
                elif kind == READ:
                    values += [held.get(address + k, 0) for k in range(count)]
                    counts += [len(done)] * count
            return pack(self.gives, {"low": values, "high": values, "done": counts})

        return respond

    def describe(self):
        return {"inputs": [], "outputs": [], "parameters": []}


class StoreCore(wiring.Component):
    def __init__(self):
        super().__init__(core_members(Store.takes, Store.gives, memory=DRAM))

    def elaborate(self, platform):
        m, order = Module(), self.i.payload.data
        m.submodules.reader = reader = BurstReader(DRAM, is_buffered=True)
        m.submodules.writer = writer = BurstWriter(DRAM, is_buffered=True)
        m.submodules.words = words = Fifo(64, depth=16)
        wiring.connect(m, reader.bus, wiring.flipped(self.memory[1].read))
        wiring.connect(m, writer.bus, wiring.flipped(self.memory[1].write))
        m.d.comb += self.i.ready.eq(writer.idle)
        for kind, port in (WRITE, writer.command), (READ, reader.command), (WORD, words.i):
            with m.If(order.kind == kind):
                m.d.comb += [port.valid.eq(self.i.valid), self.i.ready.eq(port.ready)]
        for port in writer.command, reader.command:
            m.d.comb += [port.payload.address.eq(order.address), port.payload.count.eq(order.count)]
        done = Signal(16)
        m.d.sync += done.eq(done + writer.done)
        m.d.comb += [
            words.i.payload.eq(order.value),
            writer.i.payload.eq(words.o.payload.replicate(8)),
            writer.i.valid.eq(words.o.valid),
            words.o.ready.eq(writer.i.ready),
            self.o.payload.data.low.eq(reader.o.payload[:64]),
            self.o.payload.data.high.eq(reader.o.payload[-64:]),
            self.o.payload.data.done.eq(done),
            self.o.payload.last.eq(1),
            self.o.valid.eq(reader.o.valid),
            reader.o.ready.eq(self.o.ready),
        ]
        return m
