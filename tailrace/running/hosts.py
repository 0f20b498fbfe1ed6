"""Hosts for a design's devices, whichever engine they are: simulated, modelled, or a board."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

from tailrace.boards.host import BoardHost
from tailrace.cores.errors import InputError
from tailrace.export import build
from tailrace.hw.hardware import Hardware, Host, ModelHost
from tailrace.sim.host import DeviceHost
from tailrace.sim.mpi import Ranks


@contextmanager
def open_hosts(
    hardware: Sequence[Hardware],
    *,
    simulated: bool,
    long_run: bool,
    ranks: Ranks | None = None,
    port: tuple[str, int] | None = None,
) -> Iterator[dict[int, Host]]:
    """A device for each, as simulated RTL or as its model. A rank has only the one of its own number.

    With a serial `port` and its rate, the one device is a board.
    """
    if port:
        if len(hardware) > 1:
            raise InputError("--port drives one board; leave out --devices")
        with BoardHost(hardware[0], *port) as host:
            yield {0: host}
        return
    build_once = cache(build)
    with ExitStack() as stack:
        hosts: dict[int, Host] = {}
        for number in [ranks.rank] if ranks else range(len(hardware)):
            each = hardware[number]
            hosts[number] = (
                stack.enter_context(DeviceHost(each, long_run=long_run, built=build_once(each)))
                if simulated
                else ModelHost(each)
            )
        yield hosts
