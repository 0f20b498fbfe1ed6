"""An engine with its hardware and its model."""

from amaranth.lib import wiring

from tailrace.hw import hardware
from tailrace.hw.fabric.gearbox import Gearbox
from tailrace.hw.patterns.pairs.core import Core
from tailrace.hw.patterns.pairs.emulator import Emulator
from tailrace.hw.patterns.pairs.engine import STREAM_BITS, Engine


class PairPattern(Engine):
    """A pair engine with its core and its emulator. Subclasses add `compute`."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.lanes} lanes on {self.part} at {self.mhz:g} MHz>"

    def core(self) -> wiring.Component:
        return Gearbox(Core(self), limit=STREAM_BITS)

    def emulator(self) -> hardware.Emulator:
        return Emulator(self).respond
