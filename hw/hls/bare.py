"""A pipeline without handshakes, for use inside other logic."""

from amaranth.hdl import ClockDomain, EnableInserter, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.errors import InputError
from tailrace.hw.hls.pipeline import Pipeline


class Bare(wiring.Component):
    """`clk`, a port for each argument, parameter and result, and with `enable` also `ce`.

    Results are registered, and follow the arguments by the pipeline's latency, counted in cycles in
    which `ce` is high. An array is one port, with element 0 in its lowest bits and no padding.
    """

    def __init__(self, pipeline: Pipeline, *, enable: bool = False) -> None:
        circuit = pipeline.circuit
        if circuit.loadable_tables:
            raise InputError("a loadable table needs the AXI4-Lite port; leave out --bare")
        if pipeline.interval > 1:
            raise InputError("a bare module takes an input every cycle; leave out the interval, or --bare")
        members = {"clk": In(1)} | ({"ce": In(1)} if enable else {})
        for flow, ports in ((In, circuit.arguments + circuit.parameters), (Out, circuit.results)):
            for port in ports:
                if port.name in members or port.name.startswith("_") or port.name in dir(self):
                    raise InputError(f"a bare module cannot have an argument called {port.name}; rename it")
                if not port.name.isascii():
                    raise InputError(f"{port.name} cannot name a Verilog port; rename it in ASCII letters")
                members[port.name] = flow(port.width * port.words.size)
        self._pipeline, self._enable = pipeline, enable
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        inner, ports, circuit = Module(), vars(self), self._pipeline.circuit
        inner.submodules.datapath = datapath = self._pipeline.datapath(ports["ce"] if self._enable else None)
        for view, group in (
            (datapath.arguments, circuit.arguments),
            (datapath.parameters, circuit.parameters),
        ):
            inner.d.comb += [Value.cast(view[port.name]).eq(ports[port.name]) for port in group]
        inner.d.sync += [ports[port.name].eq(datapath.results[port.name]) for port in circuit.results]
        m = Module()
        m.domains.sync = sync = ClockDomain(reset_less=True)
        m.d.comb += sync.clk.eq(ports["clk"])
        m.submodules.pipeline = EnableInserter(ports["ce"])(inner) if self._enable else inner
        return m
