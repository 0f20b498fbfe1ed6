"""Several devices that each give a share of the same sums."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any, Generic, TypeVar

from tailrace.hw.assembly import Assembly
from tailrace.hw.hardware import Host, ModelHost, Program
from tailrace.hw.patterns.sums import Sum, Unrounded
from tailrace.sim.host import DeviceHost

H = TypeVar("H", bound=Assembly, covariant=True)


class Devices(Generic[H]):
    """`hardware` is what each device holds, and `hosts` drive them, by number.

    Simulated devices count `cycles`: they start each `total` together, and it takes as long as the slowest.
    """

    def __init__(self, hardware: Sequence[H], hosts: Mapping[int, Host]) -> None:
        self.hardware, self.hosts = hardware, hosts
        self._simulated = [host for host in hosts.values() if isinstance(host, DeviceHost)]
        self.cycles = self.latest_cycles = 0 if self._simulated else None

    def total(
        self,
        programs: Mapping[int, Mapping[str, Program[Unrounded]]],
        sums: Mapping[str, Sum],
        shape: tuple[int, ...],
    ) -> dict[str, Unrounded]:
        """Run each device's program for each of its engines, and merge their sums by engine."""
        before = [host.cycles for host in self._simulated]
        shares = [self.hosts[number].run(own) for number, own in programs.items()]
        if self.cycles is not None:
            self.latest_cycles = max(
                host.cycles - start for host, start in zip(self._simulated, before, strict=True)
            )
            self.cycles += self.latest_cycles
        return {
            engine: reduce(
                sum.merge, [share[engine] for share in shares if engine in share] or [sum.zeros(shape)]
            )
            for engine, sum in sums.items()
        }

    def activity(self) -> dict[str, dict[str, Any]]:
        """For each engine, over all devices: the pairs that it evaluated, its cycles, and its lanes' load."""
        pairs, cycles = (
            sum((getattr(host, name) for host in self._simulated), Counter()) for name in ("work", "busy")
        )
        lanes = {
            name: engine.lanes for hardware in self.hardware for name, engine in hardware.engines.items()
        }
        return {
            name: {
                "lanes": count,
                "pairs": pairs[name],
                "cycles": cycles[name],
                "busy": pairs[name] / (count * cycles[name] or 1),
            }
            for name, count in lanes.items()
        }


@contextmanager
def connect(hardware: Sequence[H], *, simulated: bool, long_run: bool) -> Iterator[Devices[H]]:
    """A device for each, as simulated RTL or as its model."""
    with ExitStack() as stack:
        hosts: dict[int, Host] = {
            number: stack.enter_context(DeviceHost(each, long_run=long_run)) if simulated else ModelHost(each)
            for number, each in enumerate(hardware)
        }
        yield Devices(hardware, hosts)
