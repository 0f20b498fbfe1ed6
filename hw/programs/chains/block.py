# amaranth: UnusedElaboratable=no
"""Chain engines as one block of a program. They work at once, and keep their memories between calls."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.storage import Area
from tailrace.hw.patterns.chain.engine import ChainEngine
from tailrace.hw.programs.blocks import Block, block
from tailrace.hw.programs.budget import LUT_MARGIN
from tailrace.hw.programs.chains.dma import ScriptDma, dma_area, dma_members
from tailrace.hw.programs.chains.script import Script, ScriptFormat, follow_script

COUNTER_BITS = 48


def chain_block(engines: Mapping[str, ChainEngine], *, is_indexed: bool) -> Block:
    """A block that takes each engine's arguments in turn, and then the call's predicted cycles.

    An engine's are a `Script`'s words, the first of them to follow and their count; the values, if it
    `is_indexed`; and the sums. The first word is 0, or the script's `resume` if the last call had it.

    It returns the cycles for which each engine has been busy in this run. The model gives 0.
    """
    formats = {name: ScriptFormat(engine, is_indexed) for name, engine in engines.items()}
    component = Chains(formats)

    def model(*args: Any) -> tuple[int, ...]:
        given = dict(zip(component.parameters, args, strict=True))
        for name, format in formats.items():
            follow_script(format, given[f"{name}_script"], given.get(f"{name}_values"), given[f"{name}_sums"])
        return (0,) * len(formats)

    model.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in component.parameters]
    )
    area = block_area(formats.values())
    return block(component, model=model, area=area, cycles=lambda *sizes: sizes[-1])


def call_cycles(scripts: Sequence[Script], *, resumes: bool = False) -> int:
    """Of a call with these scripts, as predicted."""
    begins = ends = 0
    for script in scripts:
        skipped = script.resume_cycles * resumes
        begins, ends = begins + script.load_cycles - skipped, max(ends, begins + script.cycles - skipped)
    return ends


def budget_beside(block: Block, budget: Mapping[str, int]) -> dict[str, float]:
    """That of a program which holds the block, and may take these LUTs and DSPs beside it."""
    own = {"luts": math.ceil(LUT_MARGIN * block.area.luts), "dsps": block.area.dsps}
    return {name: count + own.get(name, 0) for name, count in budget.items()}


def block_area(formats: Iterable[ScriptFormat]) -> Area:
    """What Yosys would count of that block's component, as estimated."""
    counter = Area(luts=COUNTER_BITS, ffs=COUNTER_BITS)
    return sum((format.engine.area() + dma_area(format) + counter for format in formats), Area())


class Chains(wiring.Component):
    """The component of `chain_block`. The members of each engine's `ScriptDma` start with its name.

    An engine starts once the one before it is loaded. Loading both at once would delay both.
    """

    def __init__(self, formats: Mapping[str, ScriptFormat]) -> None:
        self._formats = formats
        members = {
            f"{name}_{own}": member
            for name, format in formats.items()
            for own, member in dma_members(format).items()
        }
        members["cycles"] = In(COUNTER_BITS)
        self.parameters = list(members)
        results = data.ArrayLayout(COUNTER_BITS, len(formats))
        super().__init__(
            members | {"start": In(1), "done": Out(1), "progress": Out(1), "results": Out(results)}
        )

    def elaborate(self, platform: object) -> Module:
        m, busy, start = Module(), [], self.start
        for (name, format), counter in zip(self._formats.items(), self.results, strict=True):
            m.submodules[name] = dma = ScriptDma(format)
            for own, member in dma_members(format).items():
                outer, inner = getattr(self, f"{name}_{own}"), getattr(dma, own)
                if member.is_port:
                    m.d.comb += inner.eq(outer)
                else:
                    for port, served in zip(_ports(outer), _ports(inner), strict=True):
                        wiring.connect(m, wiring.flipped(port), served)
            m.d.comb += dma.start.eq(start)
            m.d.sync += counter.eq(counter + dma.busy)
            busy.append(dma.busy | start)
            start = dma.has_loaded
        # Between an engine's end and the next one's start, a cycle passes in which neither is busy.
        was_busy = Signal(3, name="was_busy")
        m.d.sync += [was_busy.eq(Cat(Cat(busy).any(), was_busy)), self.done.eq(was_busy == 0b100)]
        m.d.comb += self.progress.eq(was_busy[0])
        return m


def _ports(array: Any) -> list[Any]:
    """Those of an `ArrayPort`, which cannot be flipped as a whole; or a stream."""
    return [*array.loads, *array.stores] if hasattr(array, "loads") else [array]
