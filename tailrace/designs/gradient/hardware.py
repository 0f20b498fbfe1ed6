"""Elements behind a chunk port, and their model."""

from functools import partial
from typing import Any

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.designs.gradient.element import Element
from tailrace.designs.gradient.presets import Preset
from tailrace.designs.gradient.protocol import LOAD, OPERAND_BITS, GradientPlan
from tailrace.hw.fabric.chunks.items import Integers
from tailrace.hw.fabric.chunks.port import ENDS_RUN
from tailrace.hw.fabric.chunks.store import Chunk, Store
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.scripted import Scripted


class GradientHardware(Scripted):
    name = "gradient"

    def __init__(self, preset: Preset) -> None:
        super().__init__(preset, OPERAND_BITS)
        self.preset, self.plan = preset, GradientPlan(preset, self.timing)

    def units(self) -> list[Shared]:
        return [Shared(partial(Element, self.plan), "element")] * self.elements

    def interpret(self, store: Store, chunk: Integers, operand: Patterns) -> list[Chunk]:
        plan, is_end, operand = self.plan, chunk & ENDS_RUN > 0, operand.astype(np.int64)
        triangles, lengths = plan.triangles.from_chunks(store.read((chunk[is_end] ^ ENDS_RUN).tolist()))
        shifts = plan.address_bits * np.arange(3)
        addresses = (
            triangles["addresses"].astype(np.int64)[:, np.newaxis] >> shifts & (1 << plan.address_bits) - 1
        )
        ids, which = np.unique(chunk[~is_end], return_inverse=True)
        nodes, counts = plan.nodes.from_chunks(store.read(ids.tolist()))

        address, word, is_miss, extent = (
            operand[~is_end] >> field.offset & (1 << field.width) - 1 for _, field in LOAD
        )
        first = (np.cumsum(counts) - counts)[which] + word * plan.nodes.per_word + is_miss * extent
        loads = zip(address, first, is_miss, extent * plan.nodes.per_word, strict=True)
        windows = np.zeros((self.elements, plan.depth), nodes["value"].dtype)
        corners, runs = list[Patterns](), iter(np.split(addresses, np.cumsum(lengths)))
        for ends_run in is_end.tolist():
            window = windows[len(corners) % self.elements]
            if ends_run:
                corners.append(window[next(runs)])
                continue
            to, at, is_single, count = next(loads)
            if is_single:
                window[to] = nodes["value"][at]
            else:
                window[(to + np.arange(count)) % plan.window] = nodes["value"][at : at + count]

        gradients = plan.kernel.model(np.concatenate(corners), triangles["bx"], triangles["by"], raw=True)
        results = plan.results.to_chunks({"gradient": gradients}, lengths)
        store.write(operand[is_end].tolist(), results)
        return results

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"window": self.plan.window}
