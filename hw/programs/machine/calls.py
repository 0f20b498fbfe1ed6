"""The coprocessors of an engine: their ports to memory, and the calls that start them."""

from collections.abc import Sequence
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Mux, Signal
from amaranth.lib import wiring

from tailrace.hw.programs.machine.pool import Pool
from tailrace.hw.programs.machine.section import steady
from tailrace.hw.programs.machine.signals import any_of, flag, latch, load, resized
from tailrace.hw.programs.machine.steps import Call


class Coprocessors:
    """`add` each call, and then `connect`."""

    def __init__(self, pool: Pool, engine: Any) -> None:
        self._pool, self._engine = pool, engine
        self._components: list[Any] = [each.component() for each in pool.design.coprocessors]
        self._calls: list[list[tuple[Call, hdl.Value]]] = [[] for _ in self._components]

    def add(self, call: Call, go: hdl.Value, results: Sequence[Signal], name: str) -> hdl.Value:
        """Starts at `go`. Gives the pulse that follows its end, when its `results` are in those registers."""
        known = self._pool.design.coprocessors
        number = next(k for k, each in enumerate(known) if each is call.invoke.coprocessor)
        self._calls[number].append((call, go))
        m, component = self._pool.m, self._components[number]
        returns = latch(m, f"{name}_calls", set=go, clear=component.done) & component.done
        if results:
            with m.If(returns):
                m.d.sync += Cat(results).eq(component.results)
        return flag(m, f"{name}_returned", returns)

    def connect(self) -> hdl.Value:
        """Gives whether any of them asks for a fence."""
        pool, m, design = self._pool, self._pool.m, self._pool.design
        loads = iter(design.ports.loads_of(self._engine)[len(design.shared_ports.loads) :])
        stores = iter(design.ports.stores_of(self._engine)[len(design.shared_ports.stores) :])
        for each, component, calls in zip(design.coprocessors, self._components, self._calls, strict=True):
            m.submodules += component
            for outer, own in (
                (loads, each.ports.loads_of(component)),
                (stores, each.ports.stores_of(component)),
            ):
                for port in own:
                    wiring.connect(m, wiring.flipped(next(outer)), port)
            for inner, outward in zip(
                each.ports.channels_of(component), design.ports.channels_of(self._engine), strict=False
            ):
                for stream, engines in zip(inner, outward, strict=True):
                    wiring.connect(m, wiring.flipped(engines), stream)
            self._pass_arguments(each.ports.registers_of(component), calls)
            go = any_of([go for _, go in calls])
            m.d.comb += [
                component.start.eq(flag(m, f"{each.name}_starts", go)),
                component.settled.eq(self._engine.settled),
            ]
            running = latch(m, f"{each.name}_running", set=go, clear=component.done)
            pool.progress.drive(running & component.progress)
        return any_of([component.fence for component in self._components])

    def region(self, own: Signal) -> hdl.Value:
        """The region that a cycle counts for: a queued call's while it runs, or else the sequencer's."""
        region: hdl.Value = own
        for each, component in zip(self._pool.design.coprocessors, self._components, strict=True):
            if each.ports.queues:
                self._pool.m.d.comb += component.caller.eq(own)
                region = Mux(component.is_serving, component.serving, region)
        return region

    def _pass_arguments(self, registers: Sequence[Signal], calls: Sequence[tuple[Call, hdl.Value]]) -> None:
        for at, register in enumerate(registers):
            values = [call.invoke.arguments[at] for call, _ in calls]
            given = [resized(steady(self._pool, value), register.shape()) for value in values]
            if len(set(values)) > 1:
                chosen = Signal(register.shape(), name=f"argument{at}", reset_less=True)
                given = [load(self._pool.m, chosen, *zip((go for _, go in calls), given, strict=True))]
            self._pool.m.d.comb += register.eq(given[0])
