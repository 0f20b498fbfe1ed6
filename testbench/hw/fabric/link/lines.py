"""Devices in a line, with four channels, and messages for them."""

import random

from tailrace.hw.fabric.link.plan import Channel, LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from testbench.hw.fabric.link import traffic
from testbench.hw.fabric.link.traffic import Message, Transfer

PLAN = LinkPlan(
    (
        Channel("whole", 256, send="east", receive="west"),
        Channel("narrow", 40, send="east", receive="west", depth=64),
        Channel("far", 100, send="east", receive="west", depth=128, relayed=True),
        Channel("wide", 300, send="west", receive="east"),
    )
)


def run(devices, transfers, *, periodic=False, **options):
    line = Topology.grid([devices], ports=[("west", "east")], periodic=periodic)
    return traffic.run(PLAN, line, transfers, **options)


def elements(channel, count, seed=0):
    (width,) = (each.width for each in PLAN.channels if each.name == channel)
    rng = random.Random(f"{channel} {seed}")
    return [rng.getrandbits(width) for _ in range(count)]


def transfer(channel, count, hops=1, rests=0):
    """One message along a line: eastwards from device 0, or for negative hops westwards to it."""
    return {
        max(0, -hops): Transfer([Message(channel, elements(channel, count), abs(hops))]),
        max(0, hops): Transfer((), {channel: count}, rests=rests),
    }


def chatter(devices, *, messages, seed=0):
    """Transfers in which all devices of a line send on all channels at once, and what each must receive.

    Two senders' messages on `far` could arrive in either order, so each device hears only one.
    """
    rng = random.Random(seed)
    sends, due = [[] for _ in range(devices)], [{} for _ in range(devices)]
    routes = [(name, k - 1, k) for k in range(1, devices) for name in ("whole", "narrow")]
    routes += [("wide", k, k - 1) for k in range(1, devices)]
    routes += [("far", max(0, k - 2), k) for k in range(1, devices)]
    for number, (name, source, target) in enumerate(rng.sample(routes * messages, len(routes) * messages)):
        sent = elements(name, rng.choice([1, 2, 7, 32, 33, 90]), seed=(seed, number))
        sends[source].append(Message(name, sent, abs(target - source)))
        values, lasts = due[target].setdefault(name, ([], []))
        values += sent
        lasts += [0] * (len(sent) - 1) + [1]
    counts = [{name: len(values) for name, (values, _) in own.items()} for own in due]
    return {k: Transfer(sends[k], counts[k]) for k in range(devices)}, due
