"""A device's memory system: the engine's ports take turns at one cache."""

import functools
from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.device.cache import Cache
from tailrace.hw.programs.device.gathers import GatherLoad, sector_port
from tailrace.hw.programs.device.loads import CoalescingLoad, ElementLoad, load_layout
from tailrace.hw.programs.device.plan import BURST_LINES, MemoryPlan
from tailrace.hw.programs.device.ports import STATUS_ADDRESS, STATUS_BITS, EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.device.progress import progress_members
from tailrace.hw.programs.device.shifters import align
from tailrace.hw.programs.device.stores import Store


def ticket_layout(ports: EnginePorts, plan: MemoryPlan) -> data.StructLayout:
    """Whose a load is, and where in the line its element lies if any port takes elements."""
    has_elements = any(not port.coalesce for port in ports.loads)
    return data.StructLayout(
        {"port": ceil_log2(max(len(ports.loads), 2)), "offset": plan.offset_bits * has_elements}
    )


class MemorySystem(wiring.Component):
    """Serves the ports of an engine from the `banks`, but none of them while `is_closed`.

    A word on `report` is stored at `STATUS_ADDRESS`, and must then keep still for three cycles. `fetches` and
    `stores` are high for a cycle for each line to be read or written. `fails` and `is_idle` are the cache's.
    """

    def __init__(self, ports: EnginePorts, plan: MemoryPlan) -> None:
        widest = max((port.width for port in ports.loads_and_stores), default=0)
        if widest > plan.line_bits:
            raise ValueError(f"a port of {widest} bits is wider than a line of {plan.line_bits}")
        self._ports, self._plan = ports, plan.serving(ports)
        super().__init__(
            {
                **{name: member.flip() for name, member in ports.memory_members.items()},
                "is_closed": In(1),
                "report": In(stream.Signature(STATUS_BITS)),
                "fetches": Out(1),
                "stores": Out(1),
                "fails": Out(2),
                "is_idle": Out(1),
                **progress_members(plan),
                "banks": Out(plan.bank.bank).array(plan.dram.banks),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, ports, plan = Module(), self._ports, self._plan
        m.submodules.cache = cache = Cache(plan, ticket_layout(ports, plan).size)
        if plan.overlaps:
            wiring.connect(m, wiring.flipped(self.progress), cache.progress)
        for inner, outer in zip(cache.banks, self.banks, strict=True):
            wiring.connect(m, inner, wiring.flipped(outer))
        loads = self._clients(m, "load", ports.loads, ports.loads_of(self))
        stores = self._clients(m, "store", ports.stores, ports.stores_of(self))

        # Stores go first: a store port that waits cannot catch up, while a load port is ahead of need.
        may_store = cache.room & cache.store_room
        is_storing, store_turn = _take_turns(m, "store", stores, may_store & ~self.is_closed)
        wanted = Cat(store.wants for store in stores).any() & cache.store_room
        is_loading, load_turn = _take_turns(m, "load", loads, cache.room & ~wanted & ~self.is_closed)
        reports = self.report.valid & self.report.ready
        m.d.comb += [
            self.report.ready.eq(may_store & self.is_closed),
            cache.reserve_store.eq(is_storing | reports),
            cache.reserve.eq(cache.reserve_store | is_loading),
            self.fetches.eq(cache.fetches),
            self.fails.eq(cache.fails),
            self.is_idle.eq(cache.is_idle),
        ]
        are_empty = [store.is_empty & ~store.port.request.valid for store in stores]
        m.d.sync += [self.settled.eq(Cat(are_empty).all()), self.stores.eq(cache.reserve_store)]

        def shown(value: Value, name: str) -> Value:
            return delay(m, value, plan.grant_latency, name=name)

        ticket, access = ticket_layout(ports, plan)(cache.access.payload.header.ticket), cache.access.payload
        load_turn, store_turn = shown(load_turn, "load_turn"), shown(store_turn, "store_turn")
        is_store, is_report = shown(cache.reserve_store, "is_store"), shown(reports, "is_report")
        load = Signal(load_layout(plan))
        line, word, strobe = (
            select(store_turn, [store.access[field] for store in stores])
            for field in ("line", "data", "strobe")
        )
        report_line = Const(STATUS_ADDRESS // plan.line_bytes)
        m.d.comb += [
            load.eq(select(load_turn, [client.access.as_value() for client in loads])),
            cache.access.valid.eq(
                delay_bit(m, cache.reserve, plan.grant_latency, name="is_shown", reset=True)
            ),
            access.header.line.eq(Mux(is_store, Mux(is_report, report_line, line), load.line)),
            access.header.is_load.eq(~is_store & load.enable),
            access.header.is_store.eq(is_store),
            ticket.port.eq(load_turn),
            ticket.offset.eq(load.offset),
            access.data.eq(Cat(Mux(is_report, self.report.payload, word[:STATUS_BITS]), word[STATUS_BITS:])),
            access.strobe.eq(Mux(is_report, Const(1).replicate(STATUS_BITS // 8), strobe)),
        ]
        self._answer(m, cache, loads)
        return m

    def _clients(
        self, m: Module, name: str, ports: Sequence[LoadPort | StorePort], outer: Sequence[Any]
    ) -> list[Any]:
        shared = {port: _shared(port, self._plan) for port in ports}
        clients = [shared[port].instance() for port in ports]
        for k, (client, interface) in enumerate(zip(clients, outer, strict=True)):
            m.submodules[f"{name}_{k}"] = client
            wiring.connect(m, wiring.flipped(interface), client.port)
            m.d.comb += client.fence.eq(self.fence)
        return clients

    def _answer(self, m: Module, cache: Cache, loads: Sequence[Any]) -> None:
        """Ports that take elements share one aligner."""
        ports = [sector_port(port, self._plan) for port in self._ports.loads]
        ticket = ticket_layout(self._ports, self._plan)(cache.announced.payload)
        granule = min((port.granule for port in ports if not port.coalesce), default=self._plan.line_bytes)
        element = Signal.like(cache.answer)
        m.d.comb += element.eq(align(cache.answer, delay(m, ticket.offset, 1, name="offset"), granule))
        for k, (port, client) in enumerate(zip(ports, loads, strict=True)):
            m.d.comb += [
                client.is_announced.eq(cache.announced.valid & (ticket.port == k)),
                client.answer.eq(cache.answer if port.coalesce else element),
            ]


def _shared(port: LoadPort | StorePort, plan: MemoryPlan) -> Shared:
    if isinstance(port, StorePort):
        return Shared(functools.partial(Store, port, plan), f"store_{port.width}")
    if port.lanes > 1:
        return Shared(functools.partial(GatherLoad, port, plan), f"gather_{port.lanes}x{port.width}")
    kind, name = (CoalescingLoad, "line_load") if port.coalesce else (ElementLoad, "element_load")
    return Shared(functools.partial(kind, port, plan), f"{name}_{port.width}")


def _take_turns(m: Module, name: str, clients: Sequence[Any], may: Value) -> tuple[Value, Value]:
    """A round-robin arbiter. Gives whether a client is granted, and which.

    A client keeps its turn for up to `BURST_LINES` cycles, so that its lines can make a burst.
    """
    count, wants = len(clients), Cat(client.wants for client in clients)
    ahead, grants = Signal(count, name=f"{name}_ahead"), Signal(range(BURST_LINES), name=f"{name}_grants")
    first, after = Signal(count, name=f"{name}_first"), Signal(count, name=f"{name}_after")
    favoured = wants & ahead
    m.d.comb += [
        after.eq(Cat(Mux(favoured.any(), favoured[:k].any(), wants[:k].any()) for k in range(count))),
        first.eq(Mux(favoured.any(), favoured, wants) & ~after),
        *(client.grant.eq(may & first[k]) for k, client in enumerate(clients)),
    ]
    is_granted = may & wants.any()
    with m.If(is_granted):
        m.d.sync += [grants.eq(grants + 1), ahead.eq(Mux(grants == BURST_LINES - 1, after, after | first))]
    bits = range(ceil_log2(max(count, 1)))
    return is_granted, Cat(Cat(first[k] for k in range(count) if k >> bit & 1).any() for bit in bits)
