"""One lane of the systolic chain. Every signal is registered between lanes, so no net is long."""

from typing import Any, NamedTuple

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath, layout, write_layout
from tailrace.hw.fabric.delay import delay
from tailrace.hw.patterns.pairs.engine import Engine, sums_layout


def control_layout(engine: Engine) -> data.StructLayout:
    """What a step of the schedule says about the records that go with it."""
    address = (engine.depth - 1).bit_length() * (engine.pairing != "all")
    return data.StructLayout(
        {**dict.fromkeys(("opens", "claims", "live"), 1), "address": address, "ceiling": engine.ceiling_bits}
    )


def settings_layout(engine: Engine) -> data.StructLayout:
    """The kernel's parameters, and a write to each of its tables."""
    writes = {name: write_layout(table) for name, table in engine.circuit.loadable_tables.items()}
    return data.StructLayout(
        {"parameters": layout(engine.circuit.parameters), "writes": data.StructLayout(writes)}
    )


def item_layout(engine: Engine) -> data.StructLayout:
    """All that moves down the chain each cycle, ahead of the sums."""
    return data.StructLayout(
        {"control": control_layout(engine), "record": engine.record, "settings": settings_layout(engine)}
    )


class Claim(NamedTuple):
    """A step's control, a cycle after it has arrived at a lane."""

    control: Any  # for the lanes that follow
    takes: Value  # the record becomes this lane's target
    meets: Value  # the record is a valid source, and the lane has a valid target
    held: Value  # the target's address


def claim(m: Module, arriving: Any) -> Claim:
    """After `opens`, a lane takes the first record with `claims`, which is then no source for the others."""
    control = Signal.like(arriving, name="control", reset_less=True)
    is_open, is_live, takes = (Signal(reset_less=True, name=name) for name in ("open", "live", "takes"))
    held = Signal(len(arriving.address), name="held_address", reset_less=True)
    # The decision is made a cycle ahead, since it enables a whole record's registers.
    available = arriving.opens | is_open
    m.d.sync += [
        control.eq(arriving),
        control.claims.eq(arriving.claims & ~available),
        control.live.eq(arriving.live & ~(arriving.claims & available)),
        takes.eq(arriving.claims & available),
        is_open.eq(available & ~arriving.claims),
        is_live.eq(Mux(available, arriving.claims & arriving.live, is_live)),
        held.eq(Mux(takes, control.address, held)),
    ]
    return Claim(control, takes, is_live & control.live & ~control.claims, held)


def kernel_datapath(m: Module, engine: Engine, target: Any, source: Any, settings: Any) -> Datapath:
    """Adds the kernel's datapath, on these records."""
    m.submodules.datapath = datapath = Datapath(engine.staging)
    m.d.comb += [datapath.parameters.eq(settings.parameters), datapath.writes.eq(settings.writes)]
    for role, record in ("target", target), ("source", source):
        m.d.comb += [datapath.arguments[f.name].eq(record[name]) for name, f in engine.used[role].items()]
    return datapath


class PairLane(wiring.Component):
    """One lane: it sums the kernel over its stationary target and each valid source that passes.

    A `slot` travels behind each `item` by the datapath's latency plus one. When the lane takes an item as
    its new target, it puts the old target's sums into that item's slot. Nothing is reset.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        item, slot = item_layout(engine), sums_layout(engine.own)
        super().__init__({"item": In(item), "slot": In(slot), "next_item": Out(item), "next_slot": Out(slot)})

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        control, takes, meets, held = claim(m, self.item.control)
        source, target = (Signal(engine.record, name=name, reset_less=True) for name in ("passing", "held"))
        settings = Signal.like(self.item.settings, name="settings", reset_less=True)
        slot = Signal.like(self.slot, name="summed", reset_less=True)
        m.d.sync += [
            source.eq(self.item.record),
            settings.eq(self.item.settings),
            target.eq(Mux(takes, source.as_value(), target.as_value())),
        ]
        datapath = kernel_datapath(m, engine, target, source, settings)
        m.d.comb += [
            self.next_item.control.eq(control),
            self.next_item.record.eq(source),
            self.next_item.settings.eq(settings),
            self.next_slot.eq(slot),
            datapath.arguments.live.eq(meets),
            datapath.arguments.ends.eq(takes),
        ]
        if engine.ceiling_bits:
            m.d.comb += datapath.arguments.ceiling.eq(control.ceiling)
        if engine.pairing != "all":
            m.d.comb += [datapath.arguments.held.eq(held), datapath.arguments.passing.eq(control.address)]
        sums = delay(m, datapath.results.as_value(), 1, name="results")
        m.d.sync += slot.eq(
            Mux(delay(m, takes, datapath.delay + 1, name="swaps"), sums, self.slot.as_value())
        )
        return m
