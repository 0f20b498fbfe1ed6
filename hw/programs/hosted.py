"""Plain functions that the host runs before and after a program, such as a sort and its undoing."""

import functools
import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import refuse_masked
from tailrace.hw.programs.front.binding import Call
from tailrace.hw.programs.image import Datum

Prepare: TypeAlias = Callable[..., tuple[Sequence[Any], Any]]
"""From a user's arguments to the program's, in order, and whatever `Finish` will need."""
Finish: TypeAlias = Callable[[Any, Any], Any]
"""From the program's result, and what `Prepare` left for it, to the user's result."""

LINK_BYTES = 64
"""Bytes a cycle between the host and a device's memory: a 512-bit stream."""


@dataclass
class HostUsage:
    """The host's share of one call: its processor time, and the arrays copied to and from the device."""

    prepare_seconds: float = 0.0
    finish_seconds: float = 0.0
    copied_bytes: int = 0


class HostedCall(NamedTuple):
    """The program's inputs, and the function from its outputs to the user's result."""

    inputs: Sequence[Datum]
    result: Callable[[Sequence[Datum]], Any]


class HostFunctions:
    """`usage` is that of the latest call."""

    def __init__(self, prepare: Prepare, finish: Finish) -> None:
        self.prepare, self.finish, self.usage = prepare, finish, HostUsage()

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The plain Python that a call means. It has the signature of `prepare`."""

        @functools.wraps(self.prepare)
        def whole(*args: Any, **kwargs: Any) -> Any:
            arguments, context = self.prepare(*args, **kwargs)
            return self.finish(function(*arguments), context)

        return whole

    def bind(self, bind: Callable[..., Call], args: Sequence[Any], kwargs: dict[str, Any]) -> HostedCall:
        """Prepares a call, and gives the program's arguments to `bind`."""
        signature = inspect.signature(self.prepare)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InputError(f"the arguments are {', '.join(signature.parameters)}: {error}") from None
        for name, value in given.items():
            refuse_masked(value, name)
        start = time.process_time()
        arguments, context = self.prepare(*args, **kwargs)
        usage = self.usage = HostUsage(time.process_time() - start)
        call = bind(*arguments)

        def result(outputs: Sequence[Datum]) -> Any:
            usage.copied_bytes = sum(x.nbytes for x in (*call.inputs, *outputs) if isinstance(x, np.ndarray))
            returned, start = call.result(outputs), time.process_time()
            finished = self.finish(returned, context)
            usage.finish_seconds = time.process_time() - start
            return finished

        return HostedCall(call.inputs, result)


def copy_cycles(copied_bytes: int) -> int:
    """Cycles to load the arguments and fetch the results, if no computing overlaps with that."""
    return -(-copied_bytes // LINK_BYTES)
