"""One time step: line buffers, a window that slides along them, and a lane for each cell of a word."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath, layout
from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.stencil.engine import BUFFER_LATENCY, Engine


class StencilLane(wiring.Component):
    """The update's datapath with its last register. It runs free, and nothing in it is reset."""

    def __init__(self, engine: Engine) -> None:
        self._engine, settings = engine, engine.settings.members
        super().__init__(
            {
                "arguments": In(layout(engine.circuit.arguments)),
                "parameters": In(settings["parameters"]),
                "writes": In(settings["writes"]),
                "cell": Out(engine.cell),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.datapath = datapath = Datapath(self._engine.staging)
        m.d.comb += [
            datapath.arguments.eq(self.arguments),
            datapath.parameters.eq(self.parameters),
            datapath.writes.eq(self.writes),
            self.cell.eq(taps(m, datapath.results.as_value(), 1, name="cell")[1]),
        ]
        return m


class Stage(wiring.Component):
    """One time step: line buffers, a sliding window and the lanes. It cannot be stalled.

    Each valid item pushes out another, `stage_latency` cycles later: the update of the word that came
    `radius` rows and `reach` words earlier. The stage knows nothing of edges: a row is as long as the items'
    `slot` counts, and a cell that is `held` keeps its value. So do all cells if the settings have no step
    left.
    """

    def __init__(self, engine: Engine, lane: Shared, *, ultra: bool) -> None:
        self._engine, self._lane, self._ultra = engine, lane, ultra
        item, settings = engine.item, engine.settings
        super().__init__(
            {
                "item": In(item),
                "settings": In(settings),
                "next_item": Out(item),
                "next_settings": Out(settings),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        settings, is_idle = Signal.like(self.settings, name="own", reset_less=True), Signal(reset_less=True)
        m.d.sync += [
            settings.eq(self.settings),
            settings.steps.eq(Mux(self.settings.steps.any(), self.settings.steps - 1, 0)),
            is_idle.eq(self.settings.steps == 0),
        ]
        m.d.comb += self.next_settings.eq(settings)

        valid = delay_bit(m, self.item.valid, BUFFER_LATENCY, name="arriving", reset=True)
        item = engine.item(taps(m, self.item.as_value(), BUFFER_LATENCY, name="item")[-1])
        above = self._line_buffer(m, valid, item)
        rows = [
            self._slide(m, valid, word, f"row{age}") for age, word in enumerate([item.word, *above.words])
        ]
        held = self._slide(m, valid, above.held[-1], "held")[engine.reach]
        cells = [[cell for word in reversed(row) for cell in engine.word(word)] for row in reversed(rows)]

        for number in range(engine.lanes):
            m.submodules[f"lane{number}"] = lane = self._lane.instance()
            for tap, variable in engine.update.taps.items():
                cell = cells[engine.radius + tap.row][engine.reach * engine.lanes + number + tap.column]
                m.d.comb += lane.arguments[variable.name].eq(cell[tap.field])
            m.d.comb += [
                lane.arguments.held.eq(held[number] | is_idle),
                lane.parameters.eq(settings.parameters),
                lane.writes.eq(settings.writes),
                self.next_item.word[number].eq(lane.cell),
            ]
        latency = int(engine.staging.latency)
        m.d.comb += [
            self.next_item.valid.eq(delay_bit(m, valid, latency, name="leaving", reset=True)),
            self.next_item.slot.eq(taps(m, item.slot, latency, name="slot")[-1]),
            self.next_item.held.eq(taps(m, held, latency, name="was_held")[-1]),
        ]
        return m

    def _line_buffer(self, m: Module, valid: Value, item: data.View) -> data.View:
        """Returns the words in the rows above the item, and writes them back shifted by one row."""
        engine = self._engine
        attrs = {"no_rw_check": 1, **({"ram_style": "ultra"} if self._ultra else {})}
        m.submodules.lines = lines = Memory(shape=engine.lines.size, depth=engine.span, init=[], attrs=attrs)
        write, read = lines.write_port(), lines.read_port()
        above = engine.lines(taps(m, read.data, BUFFER_LATENCY - 1, name="above")[-1])
        m.d.comb += [
            read.addr.eq(self.item.slot),
            write.addr.eq(item.slot),
            write.data.eq(Cat(item.word, *list(above.words)[:-1], item.held, *list(above.held)[:-1])),
            write.en.eq(valid),
        ]
        return above

    def _slide(self, m: Module, valid: Value, newest: Value, name: str) -> list[Value]:
        """The last few valid values, newest first. Synthesis drops the bits that no lane reads."""
        line = [Value.cast(newest)]
        for age in range(1, 2 * self._engine.reach + 1):
            line.append(Signal(len(line[0]), name=f"{name}_w{age}", reset_less=True))
            m.d.sync += line[-1].eq(Mux(valid, line[-2], line[-1]))
        return line
