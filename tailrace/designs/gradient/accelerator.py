"""The host program: it orders a mesh and its field into chunks, and writes the script that visits them."""

import numpy as np
from numpy.typing import NDArray

from tailrace.designs.gradient.geometry import coefficients
from tailrace.designs.gradient.hardware import GradientHardware
from tailrace.designs.gradient.levels import level
from tailrace.designs.gradient.mesh import Array, Mesh
from tailrace.designs.gradient.ordering import Order
from tailrace.designs.gradient.protocol import LOAD
from tailrace.hw.fabric.chunks.items import Integers
from tailrace.hw.fabric.chunks.port import ENDS_RUN
from tailrace.hw.fabric.chunks.store import Partition
from tailrace.hw.fabric.runs import places_in_runs
from tailrace.hw.hardware import Host
from tailrace.hw.patterns.scripted import Script
from tailrace.sim.store_forecast import Load

# Filling a large window at once would hold up the other elements' tokens, and is wasted on a small mesh.
_FIRST_REACH, _GROWTH = 1024, 8  # nodes, and more with each chunk


class Traversal:
    """The triangles by their lowest node, in chunks. Each element of each device gets a stretch of those.

    Before a chunk, the window slides as far as it can without losing that chunk's lowest node.
    """

    def __init__(self, hardware: GradientHardware, mesh: Mesh, nodes: Integers) -> None:
        plan, devices = hardware.plan, hardware.topology.devices
        self._hardware, self.nodes = hardware, nodes
        corners = np.argsort(nodes)[mesh.triangles]
        self.triangles = np.argsort(corners.min(axis=1), kind="stable")
        corners, self.lengths = corners[self.triangles], plan.triangles.lengths(len(corners))
        count, per_word = len(self.lengths), plan.nodes.per_word
        self.words = int(plan.nodes.words(len(nodes)))

        shares = _split(count, devices)
        stretches = np.concatenate([_split(share, hardware.elements) for share in shares])
        step = places_in_runs(stretches)
        device = np.repeat(np.arange(devices), shares)
        turn = np.argsort(np.lexsort((step, device)))  # of each chunk, in the scripts

        lowest = corners.min(axis=1)[:: plan.triangles.per_chunk]
        reach = np.minimum(_FIRST_REACH + _GROWTH * step, plan.window)
        stop = np.minimum((lowest + reach) // per_word, self.words)
        start = np.maximum(lowest // per_word, np.where(step > 0, np.roll(stop, 1), 0))
        chunk = np.repeat(np.arange(count), self.lengths)[:, np.newaxis]
        is_miss = corners >= stop[chunk] * per_word
        missed, which = np.unique((chunk * len(nodes) + corners)[is_miss], return_inverse=True)
        missing, node = np.divmod(missed, len(nodes))
        spare = plan.window + places_in_runs(np.bincount(missing))
        self.addresses = corners % plan.window
        self.addresses[is_miss] = spare[which]
        self.missed_references, self.misses = int(is_miss.sum()), len(missed)
        self._loaded = int((stop - start).sum())

        # A load stays within one chunk of nodes.
        size = plan.port.chunk
        pieces = np.where(stop > start, (stop - 1) // size - start // size + 1, 0)
        loading = np.repeat(np.arange(count), pieces)
        source = start[loading] // size + places_in_runs(pieces)
        first, end = np.maximum(start[loading], source * size), np.minimum(stop[loading], (source + 1) * size)
        self._node_chunks = -(-self.words // size)
        owners, ids, operands = map(
            np.concatenate,
            zip(
                (loading, source, _load(first * per_word % plan.window, first % size, 0, end - first)),
                (
                    missing,
                    node // per_word // size,
                    _load(spare, node // per_word % size, 1, node % per_word),
                ),
                (
                    np.arange(count),
                    self._node_chunks + np.arange(count) | ENDS_RUN,
                    Partition.RESULTS.first + np.arange(count),
                ),
                strict=True,
            ),
        )
        order, tokens = (
            np.argsort(turn[owners], kind="stable"),
            np.bincount(device[owners], minlength=devices),
        )
        self.script = Script(
            tokens={"chunk": Partition.DATA.first + ids[order], "operand": operands[order]},
            lengths=hardware.tokens.lengths(tokens),
            chunks=hardware.tokens.pieces(tokens),
            results=shares,
        )

    def load(self) -> Load:
        """The traversal's demands on the hardware, from which its cycles are forecast."""
        hardware, plan, count = self._hardware, self._hardware.plan, len(self.lengths)
        words = plan.triangles.words(self.lengths).sum() + hardware.tokens.words(self.script.lengths).sum()
        items = self.lengths.sum() + count + self._loaded * plan.nodes.per_word + self.misses
        return Load(
            cycles=items / hardware.elements,
            read_words=words + self._loaded + self.misses,
            fetched_words=words + self.words,
            written_words=plan.results.words(self.lengths).sum(),
            tokens=self.script.lengths.sum(),
            script_chunks=len(self.script.lengths),
            fetched_chunks=count + self._node_chunks,
            written_chunks=count,
        )


class Accelerator:
    """Computes the gradient of one field on one mesh. It is zero where a corner is not `wet`."""

    def __init__(
        self,
        hardware: GradientHardware,
        mesh: Mesh,
        field: Array,
        wet: NDArray[np.bool_] | None,
        *,
        order: Order,
        spherical: bool | None,
    ) -> None:
        self._hardware, self._mesh, plan = hardware, mesh, hardware.plan
        shares, levelled = coefficients(mesh, spherical=spherical), level(mesh, field, wet, plan.format)
        exponents = np.frexp(np.abs(shares).max(axis=2))[1] - 1  # which bring the larger into [1, 2)
        self._values, self._exponents = levelled.values, exponents + levelled.exponents[:, np.newaxis]
        self.traversal = traversal = Traversal(hardware, levelled.mesh, order.nodes(levelled.mesh))
        scaled = np.ldexp(shares, -exponents[..., np.newaxis])
        bx, by = plan.format.encode(scaled)[traversal.triangles].swapaxes(0, 1)
        addresses = (traversal.addresses << plan.address_bits * np.arange(3)).sum(axis=1)
        self._chunks = plan.triangles.to_chunks(
            {"bx": bx, "by": by, "addresses": addresses}, traversal.lengths
        )

    def __call__(self, host: Host) -> Array:
        """[triangles, 2]."""
        hardware, plan, traversal = self._hardware, self._hardware.plan, self.traversal
        values = plan.format.encode(self._values)
        padded = np.zeros(traversal.words * plan.nodes.per_word, values.dtype)
        padded[: len(values)] = values[traversal.nodes]
        nodes, count = (
            plan.nodes.to_chunks({"value": padded}, plan.nodes.lengths(len(padded))),
            len(self._chunks),
        )
        hardware.publish(host, Partition.DATA, nodes + self._chunks)
        hardware.publish(host, Partition.RESULTS, room=count)
        hardware.follow(host, traversal.script, work=len(traversal.triangles))
        results, _ = plan.results.from_chunks(
            host.store.read(range(Partition.RESULTS.first, Partition.RESULTS.first + count))
        )
        patterns = results["gradient"][np.argsort(traversal.triangles)]
        with np.errstate(over="ignore"):
            return self._mesh.checked(np.ldexp(plan.format.decode(patterns), self._exponents))


def _split(count: int, parts: int) -> Integers:
    """Divides `count` into `parts` shares as evenly as possible, the larger first."""
    return (count + parts - 1 - np.arange(parts)) // parts


def _load(*fields: Integers | int) -> Integers:
    """Operands from the fields of `LOAD`, in its order."""
    return np.asarray(sum(values << field.offset for values, (_, field) in zip(fields, LOAD, strict=True)))
