"""A stand-in for any engine in synthesis: each of its outputs is a register, and each input matters."""

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring

from tailrace.hw.fabric.shared import Shared
from tailrace.hw.programs.device.top import ProgramTop
from tailrace.netlist import to_verilog


class Shifter(wiring.Component):
    def elaborate(self, platform):
        m, ends = Module(), {wiring.In: [], wiring.Out: []}
        for _, member, value in self.signature.flatten(self):
            if isinstance(Value.cast(value), Signal):
                ends[member.flow].append(value)
        inputs, outputs = Cat(ends[wiring.In]), Cat(ends[wiring.Out])
        state = Signal(max(len(inputs), len(outputs)), reset_less=True)
        m.d.sync += state.eq(state.rotate_left(1) ^ inputs)
        m.d.comb += outputs.eq(state)
        return m


def verilog(ports, plan):
    """The stand-in is the shared module `device_engine`, so it is counted apart."""
    engine = Shared(lambda: Shifter(ports.signature), "engine").instance()
    return to_verilog(ProgramTop(engine, ports, plan), "device", plan.family)
