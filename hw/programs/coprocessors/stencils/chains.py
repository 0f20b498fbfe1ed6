"""The steps of one chain give the same bits, but need not be built alike.

Each spends DSPs on its adders' shifters or not, and keeps its line buffers in block RAM or UltraRAM. So a
chain can use up several of a part's resources at once.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import DSP_SHIFTERS, Timing
from tailrace.hw.programs.coprocessors.stencils.flags import with_flags
from tailrace.hw.programs.coprocessors.stencils.form import Stencil
from tailrace.hw.programs.coprocessors.stencils.formulas import Registers
from tailrace.hw.programs.coprocessors.stencils.lanes import CellUpdate
from tailrace.hw.programs.coprocessors.stencils.step import StepPlan
from tailrace.hw.programs.coprocessors.stencils.tiling import Tiling
from tailrace.hw.programs.ir.values import Value


class Variant(NamedTuple):
    """How a step is built; see `Timing.dsp_shifters`."""

    dsp_shifters: int = 0
    is_ultra: bool = False


Chain: TypeAlias = tuple[Variant, ...]


class Steps:
    """The variants of one stencil's step, at any number of lanes. `registers` has what their lanes read."""

    def __init__(self, stencil: Stencil, steady: Iterable[Value], timing: Timing) -> None:
        self.stencil, self.registers, self._timing = with_flags(stencil), Registers(steady), timing
        self.plan, self._lanes = cache(self._plan), cache(self._lanes_with)
        self._lanes(0)

    def area(self, tiling: Tiling, chain: Chain) -> Area:
        """Of those steps, as predicted."""
        return sum((self._area(tiling, each) * count for each, count in Counter(chain).items()), Area())

    def with_dsps(self, tiling: Tiling, dsps: float) -> Chain:
        """The chain of fewest LUTs that takes at most that many DSPs, or else the plain one."""
        chain = [Variant()] * tiling.size.chain
        spare = dsps - self.area(tiling, tuple(chain)).dsps
        for shifters in DSP_SHIFTERS:
            old, new = Variant(shifters - 1), Variant(shifters)
            cost = self._area(tiling, new).dsps - self._area(tiling, old).dsps if spare > 0 else 0
            if cost <= 0:
                break
            count = min(int(spare // cost), chain.count(old))
            chain[:count], spare = [new] * count, spare - count * cost
        return tuple(chain)

    def within_brams(self, tiling: Tiling, chain: Chain, brams: float) -> Chain:
        """With line buffers in UltraRAM for as few steps as bring the block RAMs down to that many."""
        new, excess = list(chain), self.area(tiling, chain).brams - brams
        for at, old in enumerate(chain):
            ultra = old._replace(is_ultra=True)
            if excess <= 0 or (saved := self._area(tiling, old).brams - self._area(tiling, ultra).brams) <= 0:
                break
            new[at], excess = ultra, excess - saved
        return tuple(new)

    def _area(self, tiling: Tiling, variant: Variant) -> Area:
        stages = self.plan(tiling.size.lanes, variant).stages
        return sum((stage.area(tiling, self._timing.family) for stage in stages), Area())

    def _plan(self, lanes: int, variant: Variant) -> StepPlan:
        return StepPlan(self.stencil, self._lanes(variant.dsp_shifters), lanes, is_ultra=variant.is_ultra)

    def _lanes_with(self, dsp_shifters: int) -> Sequence[tuple[CellUpdate, CellUpdate]]:
        """Each stage's lane, with a twin that all equal ones share."""
        timing = replace(self._timing, dsp_shifters=dsp_shifters)
        lanes = [CellUpdate(stage, self.registers, timing) for stage in self.stencil.stages]
        twins = {lane.structure: lane for lane in lanes}
        return [(lane, twins[lane.structure]) for lane in lanes]
