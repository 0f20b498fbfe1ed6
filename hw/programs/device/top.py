"""A program's top module."""

import functools
import operator
from dataclasses import replace
from typing import Any

from amaranth.hdl import Cat, ClockDomain, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.address_map import PAGE_BITS
from tailrace.hw.fabric.axi import link_wires, manager_wires
from tailrace.hw.fabric.chunks.pager import Pager
from tailrace.hw.fabric.chunks.paging import STATUS, PagerPlan
from tailrace.hw.fabric.dram import bank, errors
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.link.links import Links
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import held, moves
from tailrace.hw.programs.device.memory import MemorySystem
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import STATUS_BITS, EnginePorts, Status
from tailrace.hw.programs.device.registers import (
    BASES,
    REPORTS,
    arguments,
    overlap_registers,
    pager_registers,
)
from tailrace.hw.shells.control import BUS_ADDRESS_BITS, Control, Rebase


class ProgramTop(wiring.Component):
    """An engine with its memory system, behind `aclk`, `aresetn`, `s_axil_*` and an `m_axi_N_*` a bank.

    Between runs, everything but the registers is held in reset, so each run begins with an empty cache.
    A run ends at the engine's `done` or at the first error response. Its status is then stored, and only
    when every write is acknowledged does the done bit rise. Links, if it has any, stay out of that reset:
    a neighbour may start earlier, or still need a frame sent again.

    With a `pager` for each, those banks are a store. As many more are device memory, and `store_status` is
    the first pager's.
    """

    def __init__(
        self, engine: wiring.Component, ports: EnginePorts, plan: MemoryPlan, pager: PagerPlan | None = None
    ) -> None:
        plan = replace(plan, chunk=pager.chunk, overlaps=False) if pager else plan
        self._engine, self._ports, self._plan, self._pager = engine, ports, plan, pager
        bases, paging = BASES[: plan.dram.banks], pager_registers(ports, plan.dram.banks) if pager else []
        self._bases = [*bases, *paging[1:]]
        copying = overlap_registers(ports) if plan.overlaps else []
        self._control = Control([*bases, *REPORTS, *arguments(ports), *paging, *copying])
        self._banks = [bank(BUS_ADDRESS_BITS, plan.dram.word_bytes).create() for _ in self._bases]
        bus = self._control.bus
        self._wires = [
            *(
                (f"s_axil_{name}", each.flow, getattr(bus, name))
                for name, each in bus.signature.members.items()
            ),
            *(wire for k, each in enumerate(self._banks) for wire in manager_wires(f"m_axi_{k}_", each)),
        ]
        self._links = Links(ports.links) if ports.links else None
        if self._links and ports.links:
            self._wires += link_wires(self._links.ports, ports.links)
        members = {name: flow(len(inner)) for name, flow, inner in self._wires}
        members |= {"store_status": Out(STATUS.size)} if pager else {}
        super().__init__({"aclk": In(1), "aresetn": In(1), **members})

    def elaborate(self, platform: object) -> Module:
        m, ports, in_run = Module(), self._ports, DomainRenamer("run")
        engine: Any = self._engine
        m.domains.sync, m.domains.run = sync, run = ClockDomain("sync"), ClockDomain("run")
        m.submodules.control = control = self._control
        m.submodules.engine = in_run(engine)
        m.submodules.memory = memory = in_run(MemorySystem(ports, self._plan))
        m.submodules.ending = ending = in_run(_Ending())
        for name, flow, inner in self._wires:
            outer = getattr(self, name)
            may_be_valid = self.aresetn & ~run.rst if name.startswith("m_axi_") else self.aresetn
            gated = inner & may_be_valid if name.endswith("valid") else inner
            m.d.comb += inner.eq(outer) if flow is In else outer.eq(gated)

        bases = [control.values[register.name] for register in self._bases]
        is_misaligned = Cat(base[:PAGE_BITS] for base in bases).any()
        buses, is_idle, fails = self._page(m, memory, ending.fence | is_misaligned)
        for k, (base, bus) in enumerate(zip(bases, buses, strict=True)):
            m.submodules[f"rebase_{k}"] = rebase = in_run(Rebase(self._plan.bank))
            m.d.comb += [rebase.read_base.eq(base), rebase.write_base.eq(base)]
            wiring.connect(m, bus, rebase.inner)
            wiring.connect(m, rebase.outer, wiring.flipped(self._banks[k]))
        wiring.connect(m, ending.report, memory.report)
        if self._plan.overlaps:
            settings = memory.progress.settings
            m.d.comb += [settings[name].eq(control.values[name]) for name, _ in settings.shape()]
            m.d.comb += control.reports["stored"].eq(memory.progress.stored)
        for of in ports.loads_of, ports.stores_of:
            for own, served in zip(of(engine), of(memory), strict=True):
                wiring.connect(m, own, served)
        if self._links:
            m.submodules.links = links = self._links
            for own, served in zip(ports.channels_of(engine), ports.channels_of(links), strict=True):
                for pair in zip(own, served, strict=True):
                    wiring.connect(m, *pair)
        # The run's reset has no logic on either side of its register, which synthesis may then copy.
        will_rest, is_reset, has_begun = Signal(init=1), Signal(init=1), Signal()
        m.d.sync += [will_rest.eq(~control.is_running | control.ends), is_reset.eq(will_rest)]
        is_resting = will_rest | is_reset
        m.d.run += has_begun.eq(1)
        m.d.comb += [
            sync.clk.eq(self.aclk),
            sync.rst.eq(~self.aresetn),
            run.clk.eq(self.aclk),
            run.rst.eq(is_reset),
            *(each.eq(control.values[f"register_{k}"]) for k, each in enumerate(ports.registers_of(engine))),
            engine.settled.eq(memory.settled),
            memory.fence.eq(engine.fence | ending.fence),
            memory.is_closed.eq(ending.is_closed),
            ending.done.eq(engine.done),
            ending.status.eq(engine.status),
            ending.settled.eq(memory.settled),
            ending.is_idle.eq(is_idle),
            ending.fails.eq(fails.any()),
        ]
        m.d.run += engine.start.eq(~has_begun & ~is_misaligned)
        m.d.comb += control.ends.eq(~is_resting & (ending.is_over | has_begun & is_misaligned))
        self._count(m, memory, ending, is_resting, Cat(fails, is_misaligned))
        return m

    def _page(self, m: Module, memory: Any, stops: Value) -> tuple[list[Any], Value, Value]:
        """Adds any pagers. Gives the bus of each bank, whether all are idle, and their error responses."""
        if not self._pager:
            return memory.banks, memory.is_idle, memory.fails
        shared = Shared(functools.partial(Pager, self._pager), "pager")
        pagers: list[Any] = [shared.instance() for _ in memory.banks]
        for k, (pager, inner) in enumerate(zip(pagers, memory.banks, strict=True)):
            m.submodules[f"pager_{k}"] = DomainRenamer("run")(pager)
            wiring.connect(m, inner, pager.inner)
            m.d.comb += [pager.settings.eq(self._control.values["pagers"]), pager.stops.eq(stops)]
        buses, fails = [*(x.store for x in pagers), *(x.memory for x in pagers)], Signal(2)
        is_idle = delay_bit(m, Cat(pager.is_idle for pager in pagers).all(), 1, name="is_stored", reset=True)
        m.d.run += fails.eq(functools.reduce(operator.or_, map(errors, buses)))
        m.d.comb += self.store_status.eq(pagers[0].status)
        return buses, memory.is_idle & is_idle, fails

    def _count(self, m: Module, memory: Any, ending: Any, is_resting: Value, fails: Value) -> None:
        """The registers that tell of a run. Simulation reads them by the names that they have here."""
        engine: Any = self._engine
        control, words = self._control, Cat(moves(x.read.r) | moves(x.write.w) for x in self._banks)
        report = {each.name: Signal(each.width, name=f"run_{each.name}") for each in REPORTS}
        is_moving = Signal()
        m.d.sync += is_moving.eq(engine.progress & ~ending.fence | words.any())
        with m.If(~is_resting):
            m.d.sync += [
                report["errors"].eq(report["errors"] | fails),
                report["region"].eq(Mux(ending.fence, report["region"], engine.region)),
                report["cycles"].eq(report["cycles"] + 1),
                report["lines_read"].eq(report["lines_read"] + memory.fetches),
                report["lines_written"].eq(report["lines_written"] + memory.stores),
                report["quiet_cycles"].eq(Mux(is_moving, 0, report["quiet_cycles"] + 1)),
            ]
        with m.Elif(control.is_running):
            m.d.sync += [each.eq(0) for each in report.values()]
        m.d.comb += [control.reports[name].eq(each) for name, each in report.items()]


class _Ending(wiring.Component):
    """From the engine's `done`, or from an error, to the status in memory.

    The status follows the engine's last store without waiting for its response. If a response is then an
    error, `BUS_ERROR` is stored over it.
    """

    def __init__(self) -> None:
        inputs = dict.fromkeys(("done", "settled", "is_idle", "fails"), In(1))
        outputs = dict.fromkeys(("fence", "is_closed", "is_over"), Out(1))
        super().__init__(
            {**inputs, **outputs, "status": In(STATUS_BITS), "report": Out(stream.Signature(STATUS_BITS))}
        )

    def elaborate(self, platform: object) -> Module:
        m, report = Module(), self.report
        has_failed, is_reported, is_failure_reported = Signal(), Signal(), Signal()
        status = held(m, self.status, ~self.fence, name="status")
        is_due = ~is_reported | self.is_idle & has_failed & ~is_failure_reported
        m.d.sync += [
            has_failed.eq(has_failed | self.fails),
            self.fence.eq(self.fence | self.done | self.fails),
            self.is_closed.eq(self.is_closed | self.fence & self.settled | self.fails),
        ]
        with m.If(moves(report)):
            m.d.sync += [is_reported.eq(1), is_failure_reported.eq(has_failed)]
        m.d.comb += [
            report.valid.eq(self.is_closed & is_due),
            report.payload.eq(Mux(is_failure_reported, Status.BUS_ERROR, status)),
            self.is_over.eq(self.is_idle & ~is_due),
        ]
        return m
