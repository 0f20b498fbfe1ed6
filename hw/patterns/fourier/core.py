"""A Fourier engine as hardware: commands fill the memories, and the walker feeds the chain from them."""

from functools import partial
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring

from tailrace.cores.graph.datapath import Datapath
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.delay import delay, registered, taps
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.core import ChainBuilder
from tailrace.hw.patterns.fourier.arithmetic import HEIGHTS, Operand
from tailrace.hw.patterns.fourier.engine import Engine
from tailrace.hw.patterns.fourier.lane import FourierLane, item_layout
from tailrace.hw.patterns.fourier.walker import Walker


class Core(wiring.Component):
    """A Fourier engine. It takes a command a cycle. A stall on `o` pauses it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        super().__init__(core_members(engine.commands.layout, engine.gives))

    def elaborate(self, platform: object) -> Module:
        return _Builder(self, self._engine).module


class _Builder(ChainBuilder):
    def __init__(self, ports: Core, engine: Engine) -> None:
        super().__init__(ports, engine)
        m, self.engine = self.module, engine
        m.submodules.walker = self.walker = walker = Walker(engine)
        m.d.comb += [
            walker.start.eq(self.does[Command.START]),
            walker.room.eq(self.queue.room),
            walker.instruction.eq(self.entry(Command.RUN, walker.counter)),
            walker.slab.eq(self.entry(Command.SLAB, walker.slab_number)),
            self.queue.reserve.eq(walker.replies),
        ]
        item, potential = registered(m, self.item(), name="first_item"), Value.cast(Const(0))
        shared = Shared(partial(FourierLane, engine), f"{engine.name}_lane")
        for number in range(engine.lanes):
            m.submodules[f"lane{number}"] = lane = shared.instance(self.busy)
            m.d.comb += [lane.number.eq(number), lane.item.eq(item), lane.potential.eq(potential)]
            item, potential = lane.next_item, lane.next_potential
        step, term = walker.step, engine.gives(potential)
        sums = self.totalled(
            term, engine.capacity, address=walker.address, collects=step.scatters, emits=step.emits
        )
        self.reply(sums.as_value(), replies=walker.replies, ends=step.ends)

    def entry(self, command: Command, address: Value) -> Any:
        """Adds the memory that the command fills, and gives its entry `read_latency` cycles later."""
        engine, layout = self.engine, self.commands.bodies[command]
        read = partial(
            self.stored, command, depth=engine.depths[command], read=address, latency=engine.read_latency
        )
        return layout(Cat(read(name) for name in layout.members))

    def item(self) -> Any:
        """What the lanes get. Times count from the memories' output for a step."""
        m, engine, walker = self.module, self.engine, self.walker
        point, constant = (
            self.entry(command, walker.address) for command in (Command.SOURCE, Command.CONSTANT)
        )
        instruction, item = walker.instruction, Signal(item_layout(engine), name="item")
        column, _, scaling, moments = (staging.latency for staging in engine.stagings)
        multiplies, summed = engine.lead, engine.lead + moments
        gathering, scattering = multiplies - scaling - column, summed - column
        steps = taps(m, walker.step.as_value(), engine.read_latency + summed + 1, name="step")
        at = [walker.step.shape()(step) for step in steps[engine.read_latency :]]

        index = Cat(instruction.index_x, instruction.index_y, instruction.is_coarse)
        early = delay(
            m, Mux(at[0].claims, index, point.position.as_value()), gathering, name="early_position"
        )
        late = delay(m, early, scattering - gathering, name="late_position")
        factors = Mux(at[0].weighs, constant.digits.as_value(), point.shares.as_value())
        now, is_analysed = at[multiplies], at[summed - 2].analyses
        operands = (
            (now.synthesises, Operand.SPECTRUM),
            (now.analyses | now.scatters, Operand.MOMENTS),
            (now.weighs, Operand.DIGITS),
        )
        fields = {
            "claims": at[gathering].claims,
            "claimer": delay(m, instruction.lane, gathering, name="claimer"),
            "position": Mux(at[scattering].scatters, late, early),
            "scatters": at[summed].scatters,
            "charge": delay(m, point.charge, multiplies - scaling, name="charge"),
            "operand": Cat(Cat(flag for flag, code in operands if code >> bit & 1).any() for bit in range(2)),
            "adds": now.gathers | now.synthesises,
            "clears": now.claims | (now.analyses | now.scatters) & now.is_last,
            "narrow": Mux(
                now.analyses | now.synthesises,
                self.rows(constant.digits[0]),
                delay(m, factors, multiplies, name="factors"),
            ),
            "read_row": Mux(is_analysed, at[summed - 2].row, at[multiplies - 2].row),
            "keeps": at[summed].analyses & at[summed].keeps,
            "analyses": at[summed + 1].analyses,
            "weighs": at[summed + 1].weighs,
            "weigher": delay(m, instruction.lane, summed + 1, name="weigher"),
            "write_row": at[summed + 1].row,
        }
        m.d.comb += [Value.cast(item[name]).eq(value) for name, value in fields.items()]
        return item

    def rows(self, row: Value) -> Value:
        """The row at each of the slab's heights, `lead` cycles later."""
        m, engine, waves = self.module, self.engine, []
        for k in range(HEIGHTS):
            m.submodules[f"row{k}"] = datapath = Datapath(engine.stagings.row)
            m.d.comb += [
                datapath.arguments.row.eq(row),
                datapath.arguments.height.eq(self.walker.slab.heights[k]),
            ]
            waves.append(delay(m, datapath.results.wave, engine.lead - datapath.delay, name=f"row{k}_wave"))
        return Cat(waves)
