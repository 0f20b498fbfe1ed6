"""Plain functions that the host runs before and after a program, such as a sort and its undoing."""

import functools
import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import refuse_masked
from tailrace.hw.programs.image import Arguments, Datum

Prepare: TypeAlias = Callable[..., tuple[Sequence[Any], Any]]
"""From a user's arguments to the program's, in order, and whatever `Finish` will need."""
Finish: TypeAlias = Callable[[Any, Any], Any]
"""From the program's result, and what `Prepare` left for it, to the user's result."""

LINK_BYTES = 64
"""Bytes a cycle between the host and a device's memory: a 512-bit stream."""


@dataclass
class HostUsage:
    """The host's share of one call: its processor time, and the most that it copies for one device."""

    prepare_seconds: float = 0.0
    finish_seconds: float = 0.0
    copied_bytes: int = 0


class Call(Protocol):
    """A function's arguments as a routine's `inputs`, and the way from its outputs to the result."""

    @property
    def inputs(self) -> Sequence[Datum]: ...

    @property
    def result(self) -> Callable[[Sequence[Any]], Any]: ...


class SharedCall(NamedTuple):
    """Each device's arguments and inputs, and the function from their outputs to the user's result."""

    arguments: Sequence[Arguments]
    shares: Sequence[Sequence[Datum]]
    result: Callable[[Sequence[Sequence[Datum]]], Any]


class HostFunctions:
    """`usage` is that of the latest call.

    If it `is_sharing`, `prepare` takes the keyword `devices` and gives a list with the arguments of each, and
    `finish` gets a list of their results.
    """

    def __init__(self, prepare: Prepare, finish: Finish, *, is_sharing: bool) -> None:
        self.prepare, self.finish, self.is_sharing, self.usage = prepare, finish, is_sharing, HostUsage()
        signature = inspect.signature(prepare)
        if is_sharing and "devices" not in signature.parameters:
            raise InputError("to share the work among devices, prepare must take the keyword devices")
        own = [x for name, x in signature.parameters.items() if not (is_sharing and name == "devices")]
        self._signature = signature.replace(parameters=own)

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The plain Python that a call means. It has the signature of `prepare`."""

        @functools.wraps(self.prepare)
        def whole(*args: Any, **kwargs: Any) -> Any:
            shares, context = self._prepared(args, kwargs, 1)
            return self._finished([function(*arguments) for arguments in shares], context)

        whole.__signature__ = self._signature  # type: ignore[attr-defined]
        return whole

    def bind(
        self, bind: Callable[..., Call], args: Sequence[Any], kwargs: dict[str, Any], devices: int
    ) -> SharedCall:
        """Prepares a call for so many devices, and gives the program's arguments to `bind`."""
        _check_arguments(self._signature, args, kwargs)
        start = time.process_time()
        shares, context = self._prepared(args, kwargs, devices)
        usage = self.usage = HostUsage(time.process_time() - start)
        calls = [bind(*arguments) for arguments in shares]

        def result(outputs: Sequence[Sequence[Datum]]) -> Any:
            each = list(zip(calls, outputs, strict=True))
            usage.copied_bytes = max(_bytes(*call.inputs, *own) for call, own in each)
            returned, start = [call.result(own) for call, own in each], time.process_time()
            finished = self._finished(returned, context)
            usage.finish_seconds = time.process_time() - start
            return finished

        return SharedCall([Arguments(x, {}) for x in shares], [call.inputs for call in calls], result)

    def _prepared(
        self, args: Sequence[Any], kwargs: dict[str, Any], devices: int
    ) -> tuple[Sequence[Any], Any]:
        if not self.is_sharing:
            arguments, context = self.prepare(*args, **kwargs)
            return [arguments], context
        shares, context = self.prepare(*args, **kwargs, devices=devices)
        if len(shares) != devices:
            raise InputError(f"prepare gave {len(shares)} shares for {devices} devices")
        return shares, context

    def _finished(self, results: Sequence[Any], context: Any) -> Any:
        return self.finish(results if self.is_sharing else results[0], context)


class _FirstRunError(Exception):
    """Stops a driver at its first run, whose arguments and keywords it has."""


@dataclass(frozen=True)
class Driver:
    """A host `function` that runs a `program` as often as it needs, through its first argument."""

    function: Callable[..., Any]
    program: Any

    def around(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """What a call means, if that makes each run. It has the function's other parameters."""
        signature = inspect.signature(bound := functools.partial(self.function, run))

        @functools.wraps(self.function)
        def whole(*args: Any, **kwargs: Any) -> Any:
            _check_arguments(signature, args, kwargs)
            return bound(*args, **kwargs)

        whole.__signature__ = signature  # type: ignore[attr-defined]
        return whole

    def bind(
        self, args: Sequence[Any], kwargs: dict[str, Any], bind: Callable[..., SharedCall]
    ) -> SharedCall:
        """The call's first run. For its result the function is called again, and may ask for no other."""

        def stop(*own: Any, **named: Any) -> Any:
            raise _FirstRunError(own, named)

        try:
            self.around(stop)(*args, **kwargs)
        except _FirstRunError as first:
            call = bind(*first.args)
        else:
            raise InputError("this call does not run the device at all")

        def result(outputs: Sequence[Sequence[Datum]]) -> Any:
            results = [call.result(outputs)]

            def answer(*own: Any, **named: Any) -> Any:
                if not results:
                    raise InputError("this call runs the device several times; use tr.simulate or tr.run")
                return results.pop()

            return self.around(answer)(*args, **kwargs)

        return call._replace(result=result)


def _check_arguments(signature: inspect.Signature, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise InputError(f"the arguments are {', '.join(signature.parameters)}: {error}") from None
    for name, value in given.items():
        refuse_masked(value, name)


def _bytes(*data: Datum) -> int:
    return sum(x.nbytes for x in data if isinstance(x, np.ndarray))


def copy_cycles(copied_bytes: int) -> int:
    """Cycles to load the arguments and fetch the results, if no computing overlaps with that."""
    return -(-copied_bytes // LINK_BYTES)
