"""Clusters of elements behind a chunk port."""

import math
from functools import partial
from typing import Any

from tailrace.cores.limbs import Patterns
from tailrace.designs.spgemm import emulator
from tailrace.designs.spgemm.cluster import Cluster
from tailrace.designs.spgemm.element import Element
from tailrace.designs.spgemm.presets import CLUSTER, Preset
from tailrace.designs.spgemm.protocol import SpgemmPlan, operand_bits
from tailrace.hw.fabric.chunks.items import Integers
from tailrace.hw.fabric.chunks.store import Chunk, Store
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.scripted import Scripted


class SpgemmHardware(Scripted):
    name = "spgemm"

    def __init__(self, preset: Preset) -> None:
        super().__init__(preset, operand_bits(preset.format))
        self.preset, self.plan = preset, SpgemmPlan(preset, self.timing)
        count = math.ceil(preset.elements / CLUSTER)
        self.clusters = [(preset.elements + k) // count for k in range(count)]  # the size of each

    def units(self) -> list[Shared]:
        element = Shared(partial(Element, self.plan), "element")
        kinds = {
            size: Shared(partial(Cluster, self.plan, element, size), f"cluster{size}")
            for size in self.clusters
        }
        return [kinds[size] for size in self.clusters]

    def interpret(self, store: Store, chunk: Integers, operand: Patterns) -> list[Chunk]:
        return emulator.interpret(self.plan, store, chunk, operand)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"cache": self.plan.cache, "blocks": self.plan.blocks}
