"""The sequencer: one token goes from step to step, as a pulse that starts each and a pulse that ends it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Signal
from amaranth.lib import wiring

from tailrace.cores.graph.names import Provenance, traced_signal
from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.calls import Coprocessors
from tailrace.hw.programs.machine.design import Design, region_of
from tailrace.hw.programs.machine.pipelines import Pipelines
from tailrace.hw.programs.machine.pool import Pool
from tailrace.hw.programs.machine.section import Section, name_of, signal_of, steady
from tailrace.hw.programs.machine.signals import any_of, flag, latch, load, resized, shape_of
from tailrace.hw.programs.machine.steps import (
    Branch,
    Call,
    Compute,
    Fence,
    Pipeline,
    Read,
    Repeat,
    Step,
    Verify,
    Write,
)
from tailrace.hw.programs.schedule.stages import Access


class Engine(wiring.Component):
    """Runs a design once for each `start`. Its ports are `Design.ports`."""

    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(design.ports.signature)

    def elaborate(self, platform: object) -> Module:
        return _Sequencer(self._design, self).m


class _Sequencer:
    def __init__(self, design: Design, engine: Any) -> None:
        self.m = m = Module()
        self._pool = pool = Pool(m, design, engine)
        self._pipelines = pipelines = Pipelines(pool)
        self._coprocessors = Coprocessors(pool, engine)
        self._read = partial(steady, pool)
        self._fences: list[hdl.Value] = []
        self._fenced = flag(m, "fenced", engine.fence & engine.settled)
        responses = [port.response.valid for port in pool.load_ports[:1]]
        self._loaded = flag(m, "loaded", any_of(responses))
        for register, port in zip(design.registers, design.ports.registers_of(engine), strict=True):
            argument = traced_signal(shape_of(register.type), name_of(register), Provenance())
            self._define(register, argument)
            m.d.comb += argument.eq(resized(port, argument.shape()))

        succeeds = self._steps(design.steps, flag(m, "starts", engine.start))

        pipelines.connect()
        is_wanted = self._coprocessors.connect()
        pool.connect()
        fencing = latch(m, "fencing", set=any_of(self._fences), clear=engine.settled)
        m.d.comb += engine.fence.eq(fencing | is_wanted)
        region = load(
            m, Signal.like(engine.region, name="own_region"), (pool.region.valid, pool.region.payload)
        )
        m.d.comb += engine.region.eq(self._coprocessors.region(region))
        m.d.sync += engine.progress.eq(pool.region.valid | pool.progress.valid)
        # A pipeline whose check has failed takes all its responses first.
        is_first = pool.failure.valid & ~pool.failed
        m.d.sync += pool.failed.eq(pool.failed | is_first)
        load(m, engine.status, (succeeds, Const(Status.DONE)), (is_first, pool.failure.payload))
        has_halted = pool.failed & ~pool.busy
        m.d.sync += engine.done.eq(succeeds | has_halted & ~flag(m, "had_halted", has_halted))

    def _define(self, symbol: Value, signal: hdl.Value) -> None:
        self._pool.steady[symbol] = lambda: signal

    def _register(self, symbol: Value) -> Signal:
        register = signal_of(symbol, reset_less=True)
        self._define(symbol, register)
        return register

    def _steps(self, steps: Sequence[Step], go: hdl.Value) -> hdl.Value:
        pool, region = self._pool, None
        for step in steps:
            if isinstance(step, Compute) and not step.cycles:
                continue
            if not isinstance(step, Fence) and region != (region := pool.design.regions[region_of(step)]):
                pool.region.drive(go, region)
            go = self._step(step, go, f"line{step.origin.number}" if step.origin else "step")
            region = None if isinstance(step, Branch | Repeat) else region
        return go

    def _step(self, step: Step, go: hdl.Value, name: str) -> hdl.Value:
        m, pool, read = self.m, self._pool, self._read
        match step:
            case Compute():
                section = Section(pool, step.table, go, step.cycles, None, name)
                section.build()
                pool.steady |= {value: partial(section.held, value, 1) for value in step.table.starts}
                return section.valid[-1]
            case Verify():
                return flag(m, f"{name}_checked", go & pool.verify(go, step.checks, read))
            case Read():
                return self._loads(step, go, name)
            case Write():
                waits = Signal(name=f"{name}_waits")
                stores = (go | waits) & pool.store_room
                m.d.sync += waits.eq((go | waits) & ~pool.store_room)
                pool.store(0, stores, Access({0: step.store}), read)
                pool.store_credits[0].drive(stores)
                return flag(m, f"{name}_stored", stores)
            case Fence():
                self._fences.append(go)
                return latch(m, f"{name}_fences", set=go, clear=self._fenced) & self._fenced & ~pool.failed
            case Pipeline():
                return self._pipelines.add(step, go)
            case Call():
                return self._coprocessors.add(step, go, [*map(self._register, step.invoke.results)], name)
            case Branch():
                return self._branch(step, go, name)
            case Repeat():
                return self._repeat(step, go, name)
        raise AssertionError(step)

    def _loads(self, step: Read, go: hdl.Value, name: str) -> hdl.Value:
        """Requests go out in a row, and responses are taken in that order as they come."""
        m, pool = self.m, self._pool
        requests = Signal(len(step.loads) - 1, name=f"{name}_requests")
        m.d.sync += requests.eq(Cat(go, requests))
        for select, statement in zip([go, *requests], step.loads, strict=True):
            pool.request(0, select, Access({0: statement}), self._read)
            go = latch(m, f"{name}_awaits", set=go, clear=self._loaded) & self._loaded
            load(m, self._register(statement.result), (go, pool.field(0, 0, shape_of(statement.result.type))))
        return flag(m, f"{name}_loaded", go)

    def _branch(self, step: Branch, go: hdl.Value, name: str) -> hdl.Value:
        m, read = self.m, self._read
        then = self._steps(step.then, flag(m, f"{name}_then", go & read(step.condition)))
        otherwise = self._steps(step.otherwise, flag(m, f"{name}_else", go & ~read(step.condition)))
        for merge in step.merges:
            load(
                m,
                self._register(merge.result),
                (otherwise, read(merge.if_false)),
                (then, read(merge.if_true)),
            )
        return flag(m, f"{name}_joined", then | otherwise)

    def _repeat(self, step: Repeat, go: hdl.Value, name: str) -> hdl.Value:
        m, read = self.m, self._read
        registers = [self._register(carried.current) for carried in step.carried]
        turn = Signal(name=f"{name}_turn")
        ends = self._steps(step.body, turn)
        for carried, register in zip(step.carried, registers, strict=True):
            load(m, register, (go, read(carried.initial)), (ends, read(carried.next)))
            self._define(carried.final, register)
        enters, leaves = read(step.enters), read(step.leaves)
        m.d.sync += turn.eq(go & enters | ends & ~leaves)
        return flag(m, f"{name}_left", go & ~enters | ends & leaves)
