"""Puts the store's replies back into the order of their requests."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.chunks.plan import METADATA, REGION, SERIAL_BITS, SLOT_BITS, PortPlan
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.memory import memory

FIRST_SERIAL = 1 << SLOT_BITS
"""So that no entry of a fresh memory, which is zero, passes for a transfer."""
CYCLES = 4
"""Between two arrivals."""


def transfer_members(plan: PortPlan) -> dict[str, wiring.Member]:
    """Of a component that moves chunks between the store and a `region`. It rests while `clear` is high."""
    chunk = {"serial": SERIAL_BITS, "words": range(plan.chunk + 1), "metadata": METADATA}
    return {
        "clear": In(1),
        "region": In(REGION),
        "requests": Out(stream.Signature(data.StructLayout(chunk | {"id": ID_BITS, "slot": SLOT_BITS}))),
        "replies": In(stream.Signature(data.StructLayout(chunk), always_ready=True)),
        "is_moving": Out(1),
    }


class Ledger(wiring.Component):
    """A request takes the `serial` and `issues` it. At most `depth` may be waiting for `arrives`.

    `arrives` is high for a cycle each time the oldest of them has been `answered`. No serial is given twice,
    even after a reset, so no memory that is keyed by serials ever needs clearing.
    """

    def __init__(self, depth: int) -> None:
        self._depth = depth
        super().__init__(
            {
                "clear": In(1),
                "issues": In(1),
                "serial": Out(SERIAL_BITS),
                "answered": In(stream.Signature(SERIAL_BITS, always_ready=True)),
                "arrives": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, low, answered = Module(), exact_log2(self._depth), self.answered.payload
        serial, oldest = (
            Signal(SERIAL_BITS, init=FIRST_SERIAL, name=name, reset_less=True) for name in ("next", "oldest")
        )
        with m.If(self.issues):
            m.d.sync += serial.eq(serial + 1)
        with m.If(self.clear):
            m.d.sync += oldest.eq(serial)
        with m.Elif(self.arrives):
            m.d.sync += oldest.eq(oldest + 1)

        laps = memory(
            m, "laps", self._depth, en=self.answered.valid, address=answered[:low], word=answered[low:]
        )
        is_there = delay(m, delay(m, laps.data, 1, name="lap") == oldest[low:], 1, name="is_there")
        settled = Signal(CYCLES - 1)
        m.d.sync += settled.eq(Mux(self.clear | self.arrives, 0, Cat(1, settled)))
        m.d.comb += [
            laps.addr.eq(oldest[:low]),
            self.serial.eq(serial),
            self.arrives.eq(is_there & settled[-1]),
        ]
        return m
