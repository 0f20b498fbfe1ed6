"""A user's inputs through the Verilog, on one simulated device or on a cluster."""

from typing import Any

from tailrace.cores.errors import InputError
from tailrace.hw.hardware import Hardware
from tailrace.hw.patterns.scripted import Scripted
from tailrace.hw.programs.program import Program
from tailrace.sim.cable import Cable
from tailrace.sim.cluster import Cluster
from tailrace.sim.host import DeviceHost
from tailrace.sim.mpi import ranks
from tailrace.sim.programs import simulate_program
from tailrace.sim.served import ServedHost


def simulate(hardware: Hardware | Program, /, *args: Any, **kwargs: Any) -> Any:
    """Run the Verilog under `simulator="verilator"` or `"icarus"`. Arguments and results are `model`'s.

    Several devices are joined by copies of `cable=tr.Cable(...)`, or of the default one. Under mpiexec they
    take a rank each, and every rank gets the results. A design with a store of chunks takes its `latency=`,
    which is "none", "local" or "remote".
    """
    if isinstance(hardware, Program):
        return simulate_program(hardware, args, kwargs)[0]
    simulator = kwargs.pop("simulator", "verilator")
    # Any other value is for a kernel's own parameter of that name.
    cable = kwargs.pop("cable") if isinstance(kwargs.get("cable"), Cable) else None
    if cable and not hardware.topology.cables:
        raise InputError(f"{hardware.name} has no cables; leave out cable=, or give it several devices")
    if not (hardware.memory or hardware.links):
        with DeviceHost(hardware, simulator) as host:
            return host.call(*args, **kwargs)
    peers = ranks() if hardware.topology.devices > 1 else None
    try:
        with (
            ServedHost(hardware, simulator, latency=kwargs.pop("latency", "none"), ranks=peers)
            if isinstance(hardware, Scripted)
            else Cluster(hardware, simulator, cable=cable, ranks=peers)
        ) as cluster:
            return cluster.call(*args, **kwargs)
    except BaseException:
        if peers:
            peers.fail(1)  # or the others would wait for this one for ever
        raise
