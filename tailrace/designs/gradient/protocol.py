"""The data formats that the host, the hardware and its model share.

A run of tokens loads nodes into an element, and ends with a chunk of triangles, whose operand is the id for
their gradients. Runs go to the elements round-robin. Node n has the address n mod `window`. The addresses
after the window's are for *misses*: nodes too far ahead, which are loaded one by one for a single run.
"""

from functools import cached_property
from typing import Any

import numpy as np
from amaranth.lib import data
from amaranth.utils import ceil_log2

from tailrace.cores.graph.timing import Timing
from tailrace.designs.gradient.presets import Preset
from tailrace.hw.fabric.chunks.items import Items
from tailrace.hw.fabric.chunks.plan import ITEM_BITS
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.trace import trace

OPERAND_BITS = ID_BITS
ADDRESS_BITS = 15

LOAD = data.StructLayout({"address": ADDRESS_BITS, "word": 5, "is_miss": 1, "extent": ITEM_BITS})
"""A token's operand: copy `extent` words from that `word` of a chunk to `address`, or for a miss one node."""


def gradient(z: Any, bx: Any, by: Any) -> Any:
    """From differences, so that a constant field gives exactly zero. A dry node is NaN."""
    rises = z[1:] - z[0]
    return np.where(
        np.isnan(z[0]) | np.isnan(z[1]) | np.isnan(z[2]), 0, np.stack([np.dot(bx, rises), np.dot(by, rises)])
    )


class GradientPlan:
    """The layouts and the kernel that follow from a preset."""

    def __init__(self, preset: Preset, timing: Timing) -> None:
        self.format, self.port, self.window, self.timing = preset.format, preset.port, preset.window, timing
        width = self.format.width
        pair = data.ArrayLayout(width, 2)
        self.nodes = Items(self.port, {"value": width})
        self.results = Items(self.port, {"gradient": pair})
        # A chunk's triangles may miss all of their nodes.
        most = Items(self.port, {"bx": pair, "by": pair}).per_chunk
        self.address_bits = ceil_log2(self.window + 3 * most)
        self.triangles = Items(self.port, {"bx": pair, "by": pair, "addresses": 3 * self.address_bits})
        self.depth = self.window + 3 * self.triangles.per_chunk

    @cached_property
    def kernel(self) -> Pipeline:
        return Pipeline(
            trace(gradient, format=self.format, shapes={"z": (3,), "bx": (2,), "by": (2,)}), self.timing
        )
