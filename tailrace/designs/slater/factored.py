"""The factored architecture: Y depends only on u2, u4 and λ, so one sweep serves all tuples that share them.

An engine's lanes form a density u1 u3 once, and sum it against several Ys. It has two slots for each Y: while
the lanes use one, a sweep fills the other.
"""

import enum
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.lib import data, wiring

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import select
from tailrace.cores.limbs import Patterns
from tailrace.designs.slater import sweeps, tile
from tailrace.designs.slater.factored_core import FactoredCore
from tailrace.designs.slater.fixed import FixedArithmetic
from tailrace.designs.slater.machine import (
    Indices,
    Kind,
    Machine,
    Memories,
    Sizes,
    Work,
    chunks,
)
from tailrace.designs.slater.mesh import HALF_WORD, Padding
from tailrace.designs.slater.schedule import schedule
from tailrace.designs.slater.tile import INNER, SAMPLE, TERM_PLACES, Chain
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware.commands import are

_SWEEP_BITS = 43


def _shares(arithmetic: FixedArithmetic) -> Circuit:
    """From u2, u4 and the records to each direction's part of Y, rounded. It is zero on the padding."""
    ports, samples, records = arithmetic.inputs(directions=2, streams=2)
    shares = []
    for (u2, u4), record in zip(samples, records, strict=True):
        rounded = arithmetic.share(u2, u4, record).units(INNER.fraction_bits + 1) + 1 >> 1
        shares.append(select(record["live"], rounded[: INNER.width], 0))
    result = Port.of("result", INNER.width, shares, (2,))
    return Circuit(graph=shares[0].graph, arguments=tuple(ports), results=(result,))


class Factored(Machine):
    """The factored architecture: each outer sum gives an integral for each Y of each engine."""

    most_tuples = 1 << 18

    def __init__(self, sizes: Sizes, timing: Timing) -> None:
        if sizes.lanes % HALF_WORD:
            raise InputError(f"lanes come in tiles of {HALF_WORD}, so there cannot be {sizes.lanes}")
        self.row_words = tiles = sizes.lanes // HALF_WORD
        arithmetic = FixedArithmetic(_SWEEP_BITS, SAMPLE.width)
        super().__init__(arithmetic, _shares(arithmetic), sizes, timing)
        self.result = Fixed(1 + sizes.points.bit_length(), TERM_PLACES)
        if self.result.width > timing.longest_carry_chain:
            raise InputError(
                "an outer sum cannot be updated within one cycle at this clock; ask for fewer MHz"
            )
        self.chain = Chain(
            tiles=tiles,
            sweeps=sizes.sweeps,
            depth=self.depth // tiles,
            rows=self.finest.rows,
            sum_bits=self.result.width,
            timing=timing,
        )

    def core(self) -> wiring.Component:
        return FactoredCore(self, self.chain)

    def work(self, padding: Padding, slots: Indices) -> Work:
        inner, outer, rounds, places = schedule(slots, self.sizes, padding.steps // (2 * padding.rows))
        each = np.arange(len(inner))
        fills = self.commands.pack(
            Kind.SWEEP,
            outermost=padding.words - 1,
            bases=padding.words * inner.reshape(len(inner), -1, 2),
            slot=each % 2,
        )
        sums = self.commands.pack(
            Kind.OUTER, outermost=padding.rows - 1, bases=padding.rows * outer, slot=rounds % 2
        )
        # A round's sweep goes just before the sums of the round before, when its own slot has been used up.
        return Work(np.insert(sums, np.searchsorted(rounds, each - 1), fills, axis=0), len(sums), places)

    def cycles(self, padding: Padding, words: Words, beats: int, reply_beats: int) -> int:
        each = max(2 * padding.rows, beats, reply_beats)
        filling = padding.steps + sweeps.latency(self) + FactoredCore.STORING
        first = int(are(Kind.SWEEP, words).argmax())
        lengths = np.bincount(self._rounds(words)).tolist()
        # When the latest command was taken, when the latest sweep was, and when the lanes are free.
        taken = started = (first + 1) * beats
        lanes_free = 0
        for number, length in enumerate(lengths, 1):
            full = started + filling
            if number < len(lengths):
                taken = started = max(taken + beats, started + padding.steps)
            taken = max(taken + beats, lanes_free, full) + (length - 1) * each
            lanes_free = taken + each
        return lanes_free + self.chain.latency

    def _results(self, memories: Memories, words: Words) -> Patterns:
        sweep, outer = (self.commands.unpack(kind, words) for kind in (Kind.SWEEP, Kind.OUTER))
        units, length = self.sizes.units, int(sweep["outermost"][0]) + 1
        group = (units * self._rounds(words)[:, np.newaxis] + np.arange(units)).ravel()
        padded, which = memories.orbitals(self.row_words * outer["bases"].reshape(-1, 2), length)
        which = which.repeat(self.sizes.sweeps, axis=0)

        sums = np.empty(len(group), np.uint64)
        for part in chunks(np.arange(units * len(sweep["slot"])), padded.shape[1]):
            shares = memories.sweep(sweep["bases"].reshape(-1, 2)[part], length, every_step=True)
            # A step gives the share of the step before, and the last position is padding.
            outward, inward = np.roll(shares, -1, axis=0).T
            inner = outward + inward[:, ::-1] & np.uint64((1 << INNER.width) - 1)
            for own in chunks(np.flatnonzero((group >= part[0]) & (group <= part[-1])), padded.shape[1]):
                sums[own] = self._outer_sums(
                    padded[which[own, 0]], padded[which[own, 1]], inner[group[own] - part[0]]
                )
        return sums & np.uint64((1 << self.result.width) - 1)

    def _rounds(self, words: Words) -> Indices:
        """For each outer sum, the number of the latest sweep into its slot."""
        sweep, outer = (self.commands.unpack(kind, words)["slot"] for kind in (Kind.SWEEP, Kind.OUTER))
        latest = np.cumsum(are(Kind.SWEEP, words))[are(Kind.OUTER, words)] - 1
        return np.asarray(latest - (sweep[latest] != outer))

    def _outer_sums(self, u1: Patterns, u3: Patterns, y: Patterns) -> Patterns:
        """The outer sum of each row, modulo 2^64."""
        (density_model, sum_model), shape = self._lane, (1, -1, 1)
        density = density_model({"u1": u1.reshape(shape), "u3": u3.reshape(shape)})["density"]
        terms = sum_model({"density": density.reshape(shape), "y": y.reshape(shape)})["sum"].reshape(y.shape)
        spare = 64 - tile.sums(1).results[0].width
        return np.asarray((terms.view(np.int64) << spare >> spare).sum(axis=1).view(np.uint64))

    @cached_property
    def _lane(self) -> tuple[Model, Model]:
        """The models of a lane's two products."""
        return Model(tile.densities(1)), Model(tile.sums(1))

    def _bodies(self) -> dict[enum.IntEnum, dict[str, Any]]:
        bodies, load = super()._bodies(), self.chain.bus["load"].shape.members
        bases = data.ArrayLayout(data.ArrayLayout(load["address"], 2), self.sizes.engines)
        bodies[Kind.SAMPLES] |= {"tile": load["tile"], "row": load["address"]}
        bodies[Kind.SWEEP]["slot"] = 1
        return bodies | {
            Kind.OUTER: {"outermost": self.chain.place.members["row"], "bases": bases, "slot": 1}
        }

    def _addresses(self, address: Indices) -> dict[str, Indices]:
        return {"address": address, "tile": address % self.row_words, "row": address // self.row_words}
