"""One module definition for many identical instances, such as the lanes of an engine."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from amaranth.hdl import Module, Value
from amaranth.lib import wiring


class Shared:
    """A component that is written to Verilog, compiled and synthesized once, however often it is used.

    `build` returns a new component on each call, always the same one, clocked by `sync`. In Amaranth's
    simulator and in a user's own design each instance is simply one such copy. `name` goes into the name
    of the Verilog module.
    """

    def __init__(self, build: Callable[[], wiring.Component], name: str) -> None:
        self.name = name
        self._build = build
        self._unused: list[wiring.Component] = []

    @cached_property
    def signature(self) -> wiring.Signature:
        self._unused.append(self._build())
        return self._unused[-1].signature

    def copy(self) -> wiring.Component:
        """A component that has not been elaborated."""
        return self._unused.pop() if self._unused else self._build()

    def instance(self, awake: Value | None = None) -> "SharedInstance":
        """A submodule with the component's ports. Put any `EnableInserter` inside `build`, not around this.

        `awake` is a promise that a clock edge has no effect that matters unless `awake` is high in the cycle
        that it ends. Verilog compiled with TAILRACE_SKIP_IDLE defined leaves out the other edges, except in
        reset. A sleeping instance then costs a simulator only the logic before its first registers.
        """
        return SharedInstance(self, awake)


class SharedInstance(wiring.Component):
    """One use of a `Shared`. A platform with `get_shared_instance` decides what stands for it."""

    def __init__(self, shared: Shared, awake: Value | None) -> None:
        # Underscores keep these clear of the ports, whose names cannot start with one.
        self._shared = shared
        self._awake = awake
        super().__init__(shared.signature)

    def __getattr__(self, name: str) -> Any:
        """Tells type checkers that ports are attributes."""
        raise AttributeError(f"the shared module {self._shared.name!r} has no port {name!r}")

    def elaborate(self, platform: Any) -> Any:
        if hasattr(platform, "get_shared_instance"):
            return platform.get_shared_instance(self._shared, self, self._awake)
        m = Module()
        m.submodules.copy = copy = self._shared.copy()
        wiring.connect(m, wiring.flipped(self), copy)
        return m
