"""The words that a host sends. The device obeys them in order.

A job starts with its loads, which nothing checks against work in flight. It goes on with its work, whose last
command has `last` set, and so has that command's reply. Orbitals are named by their first address.
"""

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np
from amaranth.hdl import Value
from amaranth.lib import data
from numpy.typing import ArrayLike, NDArray

from tailrace.hw.fabric.packing import Words, from_tdata, pack, unpack, word_bytes
from tailrace.hw.hardware import describe_fields


class Kind(enum.IntEnum):
    """The bit of a word's first byte that says what its body is."""

    SAMPLES = 0  # a word of an orbital
    RECORD = 1  # an entry of the table of the sweeps
    SWEEP = 2  # a sweep for each engine
    OUTER = 3  # an outer sum for each engine, over the Y of an earlier sweep


class Commands:
    """The layout of each kind's body, and of a `word` that holds any of them."""

    def __init__(self, bodies: Mapping[Kind, data.StructLayout]) -> None:
        self.bodies = bodies
        self._size = max(map(word_bytes, bodies.values()))
        self.word = data.StructLayout({"kind": len(Kind), "body": data.ArrayLayout(8, self._size)})

    def pack(self, kind: Kind, **fields: ArrayLike) -> Words:
        """Words of one kind."""
        bodies = pack(self.bodies[kind], fields)
        words = np.zeros((len(bodies), 1 + self._size), np.uint8)
        words[:, 0], words[:, 1 : 1 + bodies.shape[1]] = 1 << kind, bodies
        return words

    def unpack(self, kind: Kind, words: Words) -> dict[str, NDArray[Any]]:
        """The fields of those words that are of that kind."""
        return unpack(self.bodies[kind], words[are(kind, words), 1:])

    def view(self, kind: Kind, word: data.View) -> Any:
        """In hardware, a word's body as that kind's."""
        return self.bodies[kind](from_tdata(self.bodies[kind], Value.cast(word.body)))

    def describe(self) -> dict[str, Any]:
        """For the manifest. A body's offsets count from the word's second byte."""
        return {
            kind.name.lower(): {"kind": 1 << kind, "body": describe_fields(body, {})}
            for kind, body in self.bodies.items()
        }


def are(kind: Kind, words: Words) -> NDArray[np.bool_]:
    """Which words are of that kind."""
    return np.asarray(words[:, 0] == 1 << kind)
