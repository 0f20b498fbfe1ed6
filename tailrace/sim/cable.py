"""A cable between two ports, with the transceivers at its ends."""

import math
from dataclasses import asdict, dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.link.plan import WORD, WORD_BITS

FLIGHT = np.dtype([("bits", np.uint8, WORD_BITS // 8 + 4), ("port", "<u4"), ("cycle", "<u8")])
"""A word on a cable: its bits with `last` above them, a port's number, and its cycle at that port."""
Flights = NDArray[np.void]


@dataclass(frozen=True, kw_only=True)
class Cable:
    """A word takes `microseconds` from port to port, and each way carries `gbps`, or at most a word a cycle.

    Each bit flips with the chance `bit_error_rate`, and so does `tlast`.
    """

    microseconds: float = 0.5
    gbps: float = 100
    bit_error_rate: float = 0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, Real):
                raise InputError(f"a cable's {name} is a number, not {value!r}")
        if not 0 < self.microseconds <= 1000:
            raise InputError(f"a cable's latency is above 0 and at most 1,000 µs, not {self.microseconds}")
        if not self.gbps >= 0.1:
            raise InputError(f"a cable's rate is at least 0.1 Gb/s, not {self.gbps}")
        if not 0 <= self.bit_error_rate <= 1e-3:
            raise InputError(
                f"a bit-error rate is from 0 to 0.001, which spoils nearly every frame; "
                f"not {self.bit_error_rate}"
            )

    def cycles(self, mhz: float) -> int:
        return max(1, round(self.microseconds * mhz))

    def words_a_cycle(self, mhz: float) -> float:
        return min(1, self.gbps * 1000 / (WORD_BITS * mhz))


class Noise:
    """The bit errors of one direction. Which bits flip does not depend on how the words are batched."""

    def __init__(self, rate: float, rng: np.random.Generator) -> None:
        self._rate, self._rng = rate, rng
        self._next = self._gap() - 1

    def damage(self, flights: Flights) -> int:
        """Flips bits in place, and says how many."""
        flipped, bits = 0, len(flights) * WORD.size
        while self._next < bits:
            word, bit = divmod(int(self._next), WORD.size)
            flights["bits"][word, bit // 8] ^= 1 << bit % 8
            self._next += self._gap()
            flipped += 1
        self._next -= bits
        return flipped

    def _gap(self) -> float:
        return int(self._rng.geometric(self._rate)) if self._rate else math.inf
