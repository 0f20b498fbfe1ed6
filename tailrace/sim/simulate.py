"""A user's inputs through the Verilog, on simulated devices."""

from typing import Any

from tailrace.cores.errors import InputError
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs.program import Program
from tailrace.sim.cable import Cable
from tailrace.sim.host import DeviceHost
from tailrace.sim.programs import simulate_program


def simulate(hardware: Hardware | Program, /, *args: Any, **kwargs: Any) -> Any:
    """Run the Verilog under `simulator="verilator"` or `"icarus"`. Arguments and results are `model`'s.

    Several devices are joined by copies of `cable=tr.Cable(...)`, or of the default one. Under mpiexec they
    take a rank each, and every rank gets the results. A program with a store of chunks takes its `latency=`,
    which is "none", "local" or "remote".
    """
    if isinstance(hardware, Program):
        return simulate_program(hardware, args, kwargs)[0]
    if isinstance(kwargs.get("cable"), Cable):  # any other value is for a kernel's own parameter of that name
        raise InputError(f"{hardware.name} has no cables; leave out cable=, or write a program with devices=")
    with DeviceHost(hardware, kwargs.pop("simulator", "verilator")) as host:
        return host.call(*args, **kwargs)
