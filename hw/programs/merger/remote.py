"""A cluster on another die than the device's cache."""

from collections.abc import Iterator
from typing import Any

from amaranth.hdl import Cat, Module, Value
from amaranth.lib import wiring

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.streams import Relay
from tailrace.hw.programs.merger.cluster import LOADED, STORED


class Remote(wiring.Component):
    """That cluster, with all its ports behind a number of `stages` of registers."""

    def __init__(self, cluster: Any, stages: int) -> None:
        self._cluster, self._stages = cluster, stages
        super().__init__(cluster.signature)

    def elaborate(self, platform: object) -> Module:
        m, cluster, stages = Module(), self._cluster, self._stages
        m.submodules.cluster = cluster
        for (name, near, leaves), (_, far, _) in zip(_streams(self), _streams(cluster), strict=True):
            source, sink = (far, near) if leaves else (near, far)
            m.submodules[name] = relay = Relay(len(Value.cast(sink.payload)), depth=2, stages=stages)
            for a, b in (source, relay.i), (relay.o, sink):  # `connect` would mind a strobe's initial value
                m.d.comb += [b.valid.eq(a.valid), Value.cast(b.payload).eq(a.payload), a.ready.eq(b.ready)]

        def late(name: str, flag: Value) -> Value:
            return delay_bit(m, flag, stages, name=name, reset=True)

        # A store has come through its relay by the time that the cluster is seen to be idle.
        is_storing = Cat(getattr(self, name).valid for name in STORED).any()
        m.d.comb += [
            cluster.start.eq(late("start", self.start)),
            cluster.settings.eq(delay(m, self.settings.as_value(), stages, name="settings")),
            self.is_idle.eq(late("is_idle", cluster.is_idle) & ~is_storing),
            self.is_active.eq(late("is_active", cluster.is_active)),
        ]
        return m


def _streams(cluster: Any) -> Iterator[tuple[str, Any, bool]]:
    """Each with its name, and whether it leaves the cluster."""
    for name in "rows", "offsets", "lengths", *STORED:
        yield name, getattr(cluster, name), name not in ("rows", "offsets")
    for name in LOADED:
        yield f"{name}_request", getattr(cluster, name).request, True
        yield f"{name}_response", getattr(cluster, name).response, False
