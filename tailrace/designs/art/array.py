"""A device's core: its processing elements, the command dispatcher, and the links at its faces."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring

from tailrace.designs.art.element import Element, report_layout
from tailrace.designs.art.kernels import Kernels
from tailrace.designs.art.lane import RayLane
from tailrace.designs.art.protocol import HEADINGS, Kind, Route, Sizes, Triple, lateral
from tailrace.designs.art.sequencer import HOST
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.elastic import Buffer, ResultQueue
from tailrace.hw.fabric.link.links import Links
from tailrace.hw.fabric.link.plan import Channel, LinkPlan
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.hardware.commands import Commands

PORTS = [(f"{axis}_low", f"{axis}_high") for axis in "xyz"]
# The depth of each element's queue of steps, and of the output's schedule: a dozen directions.
QUEUED_STEPS = 512


class Passage(NamedTuple):
    """A connection for the rays of one heading. With a `channel`, the receiver is on the next device."""

    heading: int
    sender: int
    receiver: int
    channel: str | None


def passages(sizes: Sizes, devices: Triple) -> Iterator[Passage]:
    """Every connection from an element of one device."""
    for heading, (sender, place) in itertools.product(range(HEADINGS), enumerate(np.ndindex(sizes.elements))):
        axis, beyond = heading // 2, list(place)
        beyond[axis] += -1 if heading % 2 else 1
        receiver = int(np.ravel_multi_index(beyond, sizes.elements, mode="wrap"))
        if 0 <= beyond[axis] < sizes.elements[axis]:
            yield Passage(heading, sender, receiver, None)
        elif devices[axis] > 1:
            row, column = (place[k] for k in lateral(axis))
            yield Passage(heading, sender, receiver, f"to_{PORTS[axis][1 - heading % 2]}_{row}_{column}")


def link_plan(sizes: Sizes, devices: Triple, width: int) -> LinkPlan | None:
    """A channel for each element of a face that may have a device beyond it."""
    channels = tuple(
        Channel(
            channel,
            width * sizes.lanes,
            send=PORTS[heading // 2][1 - heading % 2],
            receive=PORTS[heading // 2][heading % 2],
        )
        for heading, _, _, channel in passages(sizes, devices)
        if channel
    )
    return LinkPlan(channels) if channels else None


def reply_layout(sizes: Sizes, width: int) -> data.StructLayout:
    return data.StructLayout({"values": report_layout(sizes, width)})


class Array(wiring.Component):
    """An array of processing elements. It takes commands in order, and replies in the order of the steps."""

    def __init__(self, kernels: Kernels, sizes: Sizes, devices: Triple, commands: Commands) -> None:
        self._kernels, self._sizes, self._commands = kernels, sizes, commands
        self._passages, width = list(passages(sizes, devices)), kernels.format.width
        self._plan = link_plan(sizes, devices, width)
        super().__init__(core_members(commands.word, reply_layout(sizes, width), links=self._plan))

    def elaborate(self, platform: object) -> Module:
        m, sizes = Module(), self._sizes
        lane, elements = Shared(lambda: RayLane(self._kernels, sizes), "lane"), []
        for number in range(sizes.count):
            inflows = [each.heading for each in self._passages if each.receiver == number]
            outflows = [each.heading for each in self._passages if each.sender == number]
            elements.append(
                Element(self._kernels, sizes, lane, self._commands.bodies[Kind.CELLS], inflows, outflows)
            )
            m.submodules[f"element{number}"] = elements[-1]
        if self._plan:
            m.submodules.links = links = Links(self._plan)
            wiring.connect(m, links.ports, wiring.flipped(self.links))
        for heading, sender, receiver, channel in self._passages:
            outflow, inflow = elements[sender].outflow[heading], elements[receiver].inflow[heading]
            if channel is None:
                wiring.connect(m, outflow, inflow)
                continue
            send, receive = links.send[channel], links.receive[channel]
            m.d.comb += [
                send.payload.data.eq(outflow.payload),
                send.valid.eq(outflow.valid),
                outflow.ready.eq(send.ready),
                inflow.payload.eq(receive.payload.data),
                inflow.valid.eq(receive.valid),
                receive.ready.eq(inflow.ready),
            ]
        self._collect(m, elements, self._dispatch(m, elements))
        return m

    def _dispatch(self, m: Module, elements: list[Element]) -> Any:
        """Distributes the commands. Returns the output's schedule: who replies, with how many words."""
        m.submodules.inbox = inbox = Buffer(self.i.payload.shape())
        wiring.connect(m, wiring.flipped(self.i), inbox.i)
        # A command waits in a register, with a bit for each queue that it is for.
        command, arriving = Signal(self.i.payload.shape(), reset_less=True), inbox.o.payload.data
        cells, rays, step = (self._commands.view(kind, command.data) for kind in Kind)
        next_cells, next_rays, next_step = (self._commands.view(kind, arriving) for kind in Kind)
        ready, rooms = inbox.o.ready, []

        def addressed(name: str, kind: Kind, condition: Value) -> Value:
            bit = Signal(name=name)
            with m.If(ready):
                m.d.sync += bit.eq(inbox.o.valid & arriving.kind[kind] & condition)
            return bit

        def queued(name: str, kind: Kind, condition: Value, payload: Value, shape: Any, depth: int) -> Any:
            m.submodules[name] = queue = ResultQueue(shape, depth=depth)
            bit = addressed(f"for_{name}", kind, condition)
            rooms.append(queue.room | ~bit)
            m.d.comb += [
                queue.reserve.eq(bit & ready),
                queue.i.valid.eq(queue.reserve),
                queue.i.payload.eq(payload),
            ]
            return queue.o

        for k, element in enumerate(elements):
            m.d.comb += [
                element.load.valid.eq(addressed(f"for_cells{k}", Kind.CELLS, next_cells.element == k)),
                element.load.payload.eq(cells),
            ]
            tasks, inflow = element.tasks, element.inflow[HOST]
            task = Cat(
                *(step[name] for name in tasks.payload.order.shape().members), step.sources[k], step.sinks[k]
            )
            is_active = next_step.sources[k] != Route.IDLE
            wiring.connect(
                m, queued(f"tasks{k}", Kind.STEP, is_active, task, tasks.payload.shape(), QUEUED_STEPS), tasks
            )
            words = queued(
                f"rays{k}",
                Kind.RAYS,
                next_rays.element == k,
                rays.intensity,
                inflow.payload.shape(),
                self._sizes.queue_depth,
            )
            wiring.connect(m, words, inflow)

        layout = data.StructLayout({"senders": len(elements), "words": len(step.words), "last": 1})
        senders, next_senders = (Cat(sink == Route.HOST for sink in each.sinks) for each in (step, next_step))
        turns = queued(
            "turns",
            Kind.STEP,
            next_senders.any(),
            Cat(senders, step.words, command.last),
            layout,
            QUEUED_STEPS,
        )
        m.d.comb += ready.eq(Cat(rooms).all())
        with m.If(ready):
            m.d.sync += command.eq(inbox.o.payload)
        return turns

    def _collect(self, m: Module, elements: list[Element], turns: Any) -> None:
        """Merges the elements' replies in the scheduled order. Switching elements takes a cycle."""
        m.submodules.outbox = outbox = Buffer(self.o.payload.shape())
        wiring.connect(m, outbox.o, wiring.flipped(self.o))
        outflows = [element.outflow[HOST] for element in elements]
        turn, sender = Signal(turns.payload.shape()), Signal(len(elements))
        left, number = Signal.like(turn.words), Signal(range(len(elements)))
        is_final = left == 1
        m.d.comb += [outflow.ready.eq(sender[k] & outbox.i.ready) for k, outflow in enumerate(outflows)]
        m.d.comb += [
            outbox.i.valid.eq((sender & Cat(outflow.valid for outflow in outflows)).any()),
            outbox.i.payload.data.eq(select(number, [Value.cast(outflow.payload) for outflow in outflows])),
            outbox.i.payload.last.eq(turn.last & is_final & ~turn.senders.any()),
            turns.ready.eq(~sender.any() & ~turn.senders.any()),
        ]
        with m.If(turns.ready & turns.valid):
            m.d.sync += turn.eq(turns.payload)
        with m.Elif(~sender.any()):
            lowest = (turn.senders & -turn.senders)[: len(elements)]
            m.d.sync += [sender.eq(lowest), turn.senders.eq(turn.senders ^ lowest), left.eq(turn.words)]
            for k in range(len(elements)):
                with m.If(lowest[k]):
                    m.d.sync += number.eq(k)
        with m.Elif(outbox.i.valid & outbox.i.ready):
            m.d.sync += [left.eq(left - 1), sender.eq(Mux(is_final, 0, sender))]
