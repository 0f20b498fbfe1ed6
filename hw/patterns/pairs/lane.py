"""One lane of the systolic chain. Every signal is registered between lanes, so no net is long."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath, layout, write_layout
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.packing import fields
from tailrace.hw.patterns.pairs.engine import Engine, record_layout


def item_layout(engine: Engine) -> data.StructLayout:
    """The record, control flags and settings that move down the chain each cycle, ahead of their sums."""
    circuit = engine.circuit
    writes = {name: write_layout(table) for name, table in circuit.loadable_tables.items()}
    return data.StructLayout(
        {
            **dict.fromkeys(("opens", "claims", "live"), 1),
            "address": engine.circuits.address_bits,
            "ceiling": engine.ceiling_bits,
            "record": record_layout(engine.used["target"] | engine.used["source"]),
            "parameters": layout(circuit.parameters),
            "writes": data.StructLayout(writes),
        }
    )


class PairLane(wiring.Component):
    """One lane: it evaluates the kernel on its stationary target and each valid source that passes.

    The reaction is added to the `slot`, the sums that travel behind each `item` by the datapath's latency
    plus one. After `opens`, the lane takes the first item with `claims` as its new target, and puts the old
    target's sums into that item's slot. Nothing is reset.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        item, slot = item_layout(engine), engine.slot
        super().__init__({"item": In(item), "slot": In(slot), "next_item": Out(item), "next_slot": Out(slot)})

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        m.submodules.datapath = datapath = Datapath(engine.staging)
        item, target = (Signal.like(self.item, name=name, reset_less=True) for name in ("passing", "held"))
        is_open, is_live, takes = (Signal(reset_less=True, name=name) for name in ("open", "live", "takes"))
        # The decision is made a cycle ahead, since it enables a whole record's registers.
        available = self.item.opens | is_open
        m.d.sync += [
            item.eq(self.item),
            item.claims.eq(self.item.claims & ~available),
            item.live.eq(self.item.live & ~(self.item.claims & available)),
            takes.eq(self.item.claims & available),
            is_open.eq(available & ~self.item.claims),
            is_live.eq(Mux(available, self.item.claims & self.item.live, is_live)),
            target.eq(Mux(takes, item.as_value(), target.as_value())),
        ]
        m.d.comb += [
            self.next_item.eq(item),
            datapath.parameters.eq(item.parameters),
            datapath.writes.eq(item.writes),
            datapath.arguments.live.eq(is_live & item.live & ~item.claims),
            datapath.arguments.ends.eq(takes),
        ]
        if engine.ceiling_bits:
            m.d.comb += datapath.arguments.ceiling.eq(item.ceiling)
        for role, port, holder in ("target", "held", target), ("source", "passing", item):
            for name, field in engine.used[role].items():
                m.d.comb += datapath.arguments[field.name].eq(holder.record[name])
            if engine.pairing != "all":
                m.d.comb += datapath.arguments[port].eq(holder.address)
        results = datapath.results.shape()(delay(m, datapath.results.as_value(), 1, name="results"))
        self._fill_slot(m, results, swaps=delay(m, takes, datapath.delay + 1, name="swaps"))
        return m

    def _fill_slot(self, m: Module, results: data.View, swaps: Value) -> None:
        reaction = self._engine.reaction
        slot = Signal.like(self.slot, name="summed", reset_less=True)
        m.d.comb += self.next_slot.eq(slot)
        for field in fields(self._engine.slot):
            value = Value.cast(self.slot[field.name])
            if reaction and field.name == f"{reaction.name}_sum":
                pairs = (
                    [bits.word_select(k, field.width) for bits in (value, Value.cast(results.reaction))]
                    for k in range(field.count)
                )
                value = Cat((old + term)[: field.width] for old, term in pairs)
            if field.name in results.shape().members:
                value = Mux(swaps, Value.cast(results[field.name]), value)
            m.d.sync += Value.cast(slot[field.name]).eq(value)
