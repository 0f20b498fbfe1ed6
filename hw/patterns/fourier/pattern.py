"""A Fourier engine with its hardware, its model and its estimated area."""

from functools import lru_cache

from amaranth.lib import wiring

from tailrace.cores.graph.area import ADDER_LUT, datapath_area
from tailrace.cores.graph.storage import Area, delay_line, memory
from tailrace.hw.patterns.chain.core import builder_area, delay_area, stored_area, totals_area
from tailrace.hw.patterns.chain.engine import ChainModel
from tailrace.hw.patterns.fourier.arithmetic import HEIGHTS, INDEX, NARROW, POTENTIAL, TURN, WIDE
from tailrace.hw.patterns.fourier.core import Core
from tailrace.hw.patterns.fourier.engine import ROWS, Engine
from tailrace.hw.patterns.fourier.lane import item_layout
from tailrace.hw.patterns.fourier.model import FourierModel
from tailrace.hw.patterns.fourier.walker import STEP

_datapath_area = lru_cache(maxsize=16)(datapath_area)
# The walker's counters and their multiplexers, for each bit of an address.
_WALKER = Area(luts=12, ffs=5)


class FourierPattern(Engine):
    """From the charges at a `Transform`'s sources to the potential at its sinks."""

    def wide_core(self) -> wiring.Component:
        return Core(self)

    def chain_model(self) -> ChainModel:
        return FourierModel(self)

    def area(self) -> Area:
        family, (column, row, scaling, moments) = self.timing.family, self.stagings
        item = item_layout(self).size
        lane = _datapath_area(column) + _datapath_area(scaling) + _datapath_area(moments)
        lane += memory(ROWS, 2 * WIDE, family)
        lane += Area(
            luts=(2 * WIDE + POTENTIAL) * (ADDER_LUT if family.logic_in_adders else 2),
            ffs=item + 2 * (INDEX + NARROW) + 9 * WIDE + POTENTIAL,
        )
        head = (_datapath_area(row) + delay_area(self.lead - row.latency + 1, NARROW, family)) * HEIGHTS
        head += Area(luts=4 * TURN + 2 * HEIGHTS * NARROW, ffs=item) + _WALKER * self.commands.address_bits
        head += delay_line(self.lead, STEP.size, family) * 3
        for cycles, width in (
            (moments.latency + scaling.latency, 2 * TURN),
            (column.latency, WIDE),
            (self.lead, HEIGHTS * NARROW),
        ):
            head += delay_area(cycles, width, family)
        for command, depth in self.depths.items():
            for _, field in self.commands.bodies[command]:
                head += stored_area(depth, field.width, self.read_latency, family)
        return lane * self.lanes + head + builder_area(self) + totals_area(self, self.capacity)
