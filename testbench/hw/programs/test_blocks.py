# amaranth: UnusedElaboratable=no

import numpy as np
import pytest
from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

import tailrace as tr
from tailrace.sim.memory_mapped import Conditions


class Checksum(wiring.Component):
    """The sum of a batch, with each word weighted."""

    i: In(stream.Signature(data.StructLayout({"word": 32, "weight": 8, "last": 1})))
    o: Out(stream.Signature(32))

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.i.ready.eq(~self.o.valid)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += self.o.payload.eq(self.o.payload + self.i.payload.word * self.i.payload.weight)
            m.d.sync += self.o.valid.eq(self.i.payload.last)
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        return m


class EverySecond(wiring.Component):
    i: In(stream.Signature(32))
    o: Out(stream.Signature(32))

    def elaborate(self, platform):
        m, is_odd = Module(), Signal()
        m.d.sync += is_odd.eq(is_odd ^ self.i.valid & self.i.ready)
        m.d.comb += [
            self.o.payload.eq(self.i.payload),
            self.o.valid.eq(self.i.valid & is_odd),
            self.i.ready.eq(Mux(is_odd, self.o.ready, 1)),
        ]
        return m


checksum = tr.block(Checksum(), model=lambda words, weights: (words * weights).sum(dtype=np.uint32))
decimate = tr.block(EverySecond(), model=lambda x: x[1::2], length=lambda n: n // 2)


def signature(words, rounds):
    total = np.uint32(0)
    for _ in range(rounds):
        words = decimate(words[::-1] + np.uint32(1))
        total ^= checksum(words, np.uint8(3))
    return total, decimate(words)


def test_blocks_do_in_a_program_what_their_models_do_in_python():
    words = np.random.default_rng(0).integers(0, 2**32, 1001, dtype=np.uint32)
    program = tr.program(signature, words, 3)
    total, rest = signature(words, 4)
    stalling = Conditions(stalls=0.5)
    for found in (program.model(words, 4), tr.simulate(program, words, 4, conditions=stalling)):
        assert found[0] == total
        np.testing.assert_array_equal(found[1], rest, strict=True)
    with pytest.raises(ValueError, match="Checksum cannot take an empty array"):
        tr.simulate(program, words[:1], 1)


def test_fields_of_another_width_are_refused():
    with pytest.raises(tr.InputError, match=r"takes fields of 32 bits, but the call has float64"):
        tr.program(lambda x: decimate(x), np.ones(4))


def test_a_model_that_gives_another_length_is_refused():
    halve = tr.block(EverySecond(), model=lambda x: x[1::2])
    with pytest.raises(tr.InputError, match="length="):
        tr.program(lambda x: halve(x), np.ones(4, np.uint32))


def test_what_has_no_streams_is_refused():
    with pytest.raises(tr.InputError, match="is no block"):
        tr.block(Module, model=np.sin)
