"""One lane of the Fourier engine. Every signal is registered between lanes, so no net is long."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath
from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.fourier.arithmetic import (
    COARSE_SHIFT,
    HEIGHTS,
    INDEX,
    NARROW,
    POTENTIAL,
    TURN,
    WIDE,
)
from tailrace.hw.patterns.fourier.engine import ROWS, Engine


def item_layout(engine: Engine) -> data.StructLayout:
    """What moves down the chain. Each field comes in the cycle that needs it, so a lane delays none."""
    lane = engine.commands.bodies[Command.RUN]["lane"].width
    return data.StructLayout(
        {
            # For the column's wave. With `claims`, the position holds the column for the lane `claimer`.
            "claims": 1,
            "claimer": lane,
            "position": data.ArrayLayout(TURN, 2),
            # For the scaling.
            "scatters": 1,
            "charge": WIDE,
            # For the moments.
            "operand": 2,
            "adds": 1,
            "clears": 1,
            "narrow": data.ArrayLayout(NARROW, HEIGHTS),
            # For the spectrum. The sums are added to the row that was read if it `keeps` that. All lanes
            # write the result if it `analyses`, and the lane `weigher` if it `weighs`.
            "read_row": range(ROWS),
            "keeps": 1,
            "analyses": 1,
            "weighs": 1,
            "weigher": lane,
            "write_row": range(ROWS),
        }
    )


class FourierLane(wiring.Component):
    """The lane of that `number`. It adds its column's part of a point's `potential`. Nothing is reset."""

    def __init__(self, engine: Engine) -> None:
        self._engine, item = engine, item_layout(engine)
        moving = {"item": item, "potential": POTENTIAL}
        super().__init__(
            {"number": In(item["claimer"].width)}
            | {name: In(shape) for name, shape in moving.items()}
            | {f"next_{name}": Out(shape) for name, shape in moving.items()}
        )

    def elaborate(self, platform: object) -> Module:
        m, stagings, arriving = Module(), self._engine.stagings, self.item
        item = registered(m, arriving, name="passing")
        takes = delay(m, arriving.claims & (arriving.claimer == self.number), 1, name="takes")
        writes = arriving.analyses | arriving.weighs & (arriving.weigher == self.number)
        claimed = Signal(2 * INDEX + 1, name="claimed", reset_less=True)
        m.d.sync += claimed.eq(Mux(takes, item.position.as_value(), claimed))
        index = claimed[:-1]
        is_coarse = delay(
            m, claimed[-1], stagings.column.latency + stagings.scaling.latency, name="is_coarse"
        )

        m.submodules.column = column = Datapath(stagings.column)
        m.submodules.scaling = scaling = Datapath(stagings.scaling)
        m.submodules.moments = moments = Datapath(stagings.moments)
        wave, scaled = (registered(m, x.results, name=k) for k, x in (("wave", column), ("scaled", scaling)))
        sums = delay(m, moments.results.sums.as_value(), 1, name="sums")

        m.submodules.spectrum = spectrum = Memory(
            shape=2 * WIDE, depth=ROWS, init=[], attrs={"no_rw_check": 1}
        )
        read, write = spectrum.read_port(), spectrum.write_port()
        stored = delay(m, read.data, 1, name="stored")
        updated = Cat(
            (sums.word_select(k, WIDE) + Mux(item.keeps, stored.word_select(k, WIDE), 0))[:WIDE]
            for k in range(2)
        )
        own = scaled.potential.as_signed()
        potential = self.potential + Mux(is_coarse, own << COARSE_SHIFT, own)
        wires = [
            (column.arguments.index, index),
            (column.arguments.position, item.position),
            (scaling.arguments.sums, sums),
            (scaling.arguments.wave, wave.wave),
            *((scaling.arguments[name], item[name]) for name in ("scatters", "charge")),
            (moments.arguments.scaled, scaled.scaled),
            (moments.arguments.spectrum, stored),
            (moments.arguments.moments, moments.results.accumulated),
            *((moments.arguments[name], item[name]) for name in ("operand", "adds", "clears", "narrow")),
            (read.addr, item.read_row),
            (write.addr, item.write_row),
            (write.data, delay(m, updated, 1, name="updated")),
            (write.en, delay(m, writes, 1, name="writes")),
            (self.next_item, item),
            (self.next_potential, delay(m, potential[:POTENTIAL], 1, name="summed")),
        ]
        m.d.comb += [Value.cast(sink).eq(source) for sink, source in wires]
        return m
