"""The hardware of the sweeps: one sequencer with the table, and for each unit its orbitals and datapath.

A word of memory serves both directions for four steps. So one read port is enough for four orbitals, which
share it in time: the addresses go down to the centre of the mesh, and up again.
"""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath
from tailrace.designs.slater.machine import Kind, Machine
from tailrace.designs.slater.mesh import HALF_WORD, WORD
from tailrace.hw.fabric.core import beat
from tailrace.hw.fabric.delay import delay, registered, taps
from tailrace.hw.fabric.elastic import Buffer, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.shared import Shared

# Cycles from a step to its word in an orbital's register: the base, the address, the read and two registers.
_FETCH = 5


def latency(machine: Machine) -> int:
    """Cycles from a step to its result."""
    return _FETCH + machine.streams + int(machine.staging.latency)


def step_layout(machine: Machine) -> data.StructLayout:
    """Where a sweep is. `is_late` is for the steps past the centre, and `is_inward` for a second pass."""
    word = machine.commands.bodies[Kind.SWEEP].members["outermost"]
    flags = dict.fromkeys(("is_late", "is_inward", "is_busy", "is_final"), 1)
    return data.StructLayout({"word": word, "phase": range(HALF_WORD), **flags})


def load_layout(machine: Machine, kind: Kind) -> data.StructLayout:
    """A write to a memory."""
    return data.StructLayout({"en": 1, **machine.commands.bodies[kind].members})


class Sweeps(wiring.Component):
    """The command decoder and the sweep units. An `OUTER` waits in `command` until it is `taken`.

    A sweep starts when the one before it ends, if `may_start` is high. Each unit's circuit gives the
    `results` of a `step` `latency` cycles later. `sweep` is the command that the step belongs to.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, commands = machine, machine.commands
        self.latency = latency(machine)
        self._unit = Shared(lambda: _SweepUnit(machine), "sweep")
        results = self._unit.signature.members["result"].shape
        super().__init__(
            {
                "i": In(stream.Signature(beat(commands.word))),
                "command": Out(stream.Signature(beat(commands.word), always_ready=True)),
                "taken": In(1),
                "may_start": In(1, init=1),
                "starts": Out(1),
                "samples": Out(load_layout(machine, Kind.SAMPLES)),
                "sweep": Out(beat(commands.bodies[Kind.SWEEP])),
                "step": Out(step_layout(machine)),
                "results": Out(data.ArrayLayout(results, machine.sizes.units)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, machine = Module(), self._machine
        m.submodules.inbox = inbox = Buffer(self.i.payload.shape())
        wiring.connect(m, wiring.flipped(self.i), inbox.i)
        # The inbox's output is slow on some parts, so the command waits in a register.
        command = Signal(self.i.payload.shape(), reset_less=True)
        kind = Signal(len(Kind))
        is_free = ~self.step.is_busy | self.step.is_final
        m.d.comb += [
            self.command.valid.eq(kind[Kind.OUTER]),
            self.command.payload.eq(command),
            self.starts.eq(kind[Kind.SWEEP] & is_free & self.may_start),
            inbox.o.ready.eq(~kind[Kind.SWEEP] & ~kind[Kind.OUTER] | self.starts | self.taken),
        ]
        with m.If(inbox.o.ready):
            m.d.sync += [
                command.eq(inbox.o.payload),
                kind.eq(Mux(inbox.o.valid, inbox.o.payload.data.kind, 0)),
            ]

        samples, record = (
            load_layout(machine, load)(Cat(kind[load], machine.commands.view(load, command.data)))
            for load in (Kind.SAMPLES, Kind.RECORD)
        )
        m.d.comb += self.samples.eq(samples)
        entry = self._look_up(m, record, self._sequence(m, command))
        for number in range(machine.sizes.units):
            m.submodules[f"sweep{number}"] = unit = self._unit.instance()
            m.d.comb += [
                unit.load.eq(samples),
                unit.bases.eq(self.sweep.data.bases[number]),
                unit.step.eq(self.step),
                unit.record.eq(entry),
                self.results[number].eq(unit.result),
            ]
        return m

    def _sequence(self, m: Module, command: data.View) -> Value:
        """Drives `sweep` and `step`, and returns the step's number. When idle it is 0, never live."""
        machine, step = self._machine, self.step
        asked, sweep = (
            machine.commands.view(Kind.SWEEP, command.data),
            Signal.like(self.sweep, reset_less=True),
        )
        number = Signal(range(machine.passes * machine.finest.steps))
        turns = Signal()  # a word stays for four steps, so this may lag
        is_last_pass = step.is_inward | (machine.passes == 1)
        m.d.comb += self.sweep.eq(sweep)
        m.d.sync += [
            turns.eq(step.word == Mux(step.is_late, sweep.data.outermost, 0)),
            step.is_final.eq((step.phase == HALF_WORD - 2) & turns & step.is_late & is_last_pass),
        ]
        with m.If(~step.is_busy | step.is_final):
            m.d.sync += [
                sweep.data.eq(asked),
                sweep.last.eq(command.last),
                step.word.eq(asked.outermost),
                step.is_busy.eq(self.starts),
                Cat(number, step.phase, step.is_late, step.is_inward).eq(0),
            ]
        with m.Else():
            m.d.sync += [number.eq(number + 1), step.phase.eq(step.phase + 1)]
            with m.If(step.phase.all() & turns):
                m.d.sync += [step.is_late.eq(~step.is_late), step.is_inward.eq(step.is_inward | step.is_late)]
            with m.Elif(step.phase.all()):
                m.d.sync += step.word.eq(step.word + Mux(step.is_late, 1, -1))
        return number

    def _look_up(self, m: Module, load: Any, number: Value) -> Value:
        """The step's record, in the cycle before its samples reach the datapath."""
        machine, load = self._machine, registered(m, load, name="record")
        entry = Cat(load[name] for name in machine.record.members)
        read = memory(
            m, "table", machine.passes * machine.finest.steps, en=load.en, address=load.address, word=entry
        )
        m.d.comb += read.addr.eq(delay(m, number, _FETCH + machine.streams - 3, name="number"))
        return delay(m, read.data, 1, name="entry")


class _SweepUnit(wiring.Component):
    """One unit: its orbitals' RAM, shared in time by the streams, and the sweep's datapath."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        (result,) = machine.circuit.results
        super().__init__(
            {
                "load": In(load_layout(machine, Kind.SAMPLES)),
                "bases": In(data.ArrayLayout(range(machine.depth), machine.streams)),
                "step": In(step_layout(machine)),
                "record": In(machine.record),
                "result": Out(result.width * result.words.size),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, machine, step = Module(), self._machine, self.step
        m.submodules.datapath = datapath = Datapath(machine.staging)
        word, width = self._fetch(m), machine.arithmetic.sample.width
        phases = taps(m, step.phase, _FETCH - 1, name="phase")
        element = Cat(step.phase, step.is_late) ^ step.is_inward.replicate(WORD.bit_length() - 1)
        elements = taps(m, element, _FETCH + machine.streams - 1, name="element")
        for turn in range(machine.streams):
            held = Signal(data.ArrayLayout(width, WORD), name=f"word{turn}", reset_less=True)
            with m.If(phases[-1] == turn):
                m.d.sync += held.eq(word)
            for direction, order in enumerate([list(held), list(held)[::-1]][: machine.directions]):
                sample = select(elements[_FETCH + turn], order)
                aligned = delay(m, sample, machine.streams - turn, name=f"sample{direction}{turn}")
                m.d.comb += datapath.arguments.samples[direction][turn].eq(aligned)

        record = registered(m, self.record, name="record")
        m.d.comb += [datapath.arguments[name].eq(record[name]) for name in machine.record.members]
        if "ends" in datapath.arguments.shape().members:
            ends = ~step.is_busy | step.is_final
            m.d.comb += datapath.arguments.ends.eq(
                delay_bit(m, ends, _FETCH + machine.streams, name="ends", reset=False)
            )
        m.d.comb += self.result.eq(delay(m, Value.cast(datapath.results), 1, name="result"))
        return m

    def _fetch(self, m: Module) -> Value:
        """The word of the orbital whose phase it is, a cycle before `_FETCH` is over."""
        load = registered(m, self.load, name="load")
        read = memory(
            m, "orbitals", self._machine.depth, en=load.en, address=load.address, word=Value.cast(load.values)
        )
        base = delay(m, select(self.step.phase, list(self.bases)), 1, name="base")
        address = (base + delay(m, self.step.word, 1, name="offset"))[: len(base)]
        m.d.comb += read.addr.eq(delay(m, address, 1, name="address"))
        return delay(m, read.data, 1, name="fetched")
