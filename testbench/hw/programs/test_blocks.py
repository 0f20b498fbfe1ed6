# amaranth: UnusedElaboratable=no

import numpy as np
import pytest
from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

import tailrace as tr
from tailrace.hw.fabric.streams import moves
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


class Lookup(wiring.Component):
    """Appends `table[index] + offset` for each index below `limit`, and counts them."""

    start: In(1)
    done: Out(1)
    results: Out(16)
    indices: In(stream.Signature(data.StructLayout({"index": 16, "last": 1})))
    table: Out(tr.ArrayPort(32, scattered=True))
    found: Out(stream.Signature(32))
    limit: In(16)
    offset: In(signed(8))

    def elaborate(self, platform):
        m, port, word = Module(), self.table.loads[0], self.indices.payload
        asked, has_ended = Signal(16), Signal()
        m.d.comb += [
            port.request.valid.eq(self.indices.valid & (word.index < self.limit)),
            port.request.payload.eq(word.index),
            self.indices.ready.eq(port.request.ready),
            self.found.valid.eq(port.response.valid),
            self.found.payload.eq(port.response.payload + self.offset),
            port.response.ready.eq(self.found.ready),
            self.done.eq(has_ended & (asked == self.results)),
        ]
        m.d.sync += [
            asked.eq(Mux(self.start, 0, asked + moves(port.request))),
            self.results.eq(Mux(self.start, 0, self.results + moves(self.found))),
            has_ended.eq(has_ended & ~self.done | moves(self.indices) & word.last),
        ]
        return m


def lookup_model(indices, table, found, limit, offset=1):
    kept = table.ravel()[indices[indices < limit]]
    found[: len(kept)] = kept + np.int32(offset)
    return len(kept)


class Reverse(wiring.Component):
    """Stores the first `words` words, which are wider than a line, backwards. It leaves the rest unread."""

    start: In(1)
    done: Out(1)
    source: In(stream.Signature(1024))
    target: Out(tr.ArrayPort(1024, loads=0, stores=1))
    words: In(8)

    def elaborate(self, platform):
        m, store, left, is_running = Module(), self.target.stores[0], Signal(8), Signal()
        m.d.comb += [
            store.valid.eq(self.source.valid & left.any()),
            store.payload.index.eq(left - 1),
            store.payload.data.eq(self.source.payload),
            self.source.ready.eq(store.ready & left.any()),
            self.done.eq(is_running & ~left.any()),
        ]
        m.d.sync += left.eq(Mux(self.start, self.words, left - moves(store)))
        m.d.sync += is_running.eq(self.start | is_running & ~self.done)
        return m


def reverse_model(source, target, words):
    target[: 32 * words] = source[: 32 * words].reshape(-1, 32)[::-1].ravel()[: len(target)]


lookup = tr.block(
    Lookup(), model=lookup_model, cycles=lambda indices, table, found, limit, offset: 2 * indices
)
reverse = tr.block(Reverse(), model=reverse_model)


def shuffle(indices, table, out, words, room):
    found = np.zeros(len(indices), np.int32)
    count = lookup(indices, table, found, table.size)
    count += lookup(indices[1::2], table.T, out[::3], limit=40, offset=-3)
    reverse(found, out[:room], words)
    return count, found


@pytest.fixture(scope="module")
def shuffler():
    return tr.program(shuffle, *shuffled(2, 50))


def shuffled(words, room):
    rng = np.random.default_rng(1)
    indices, table = rng.integers(0, 99, 301, np.uint16), rng.integers(-99, 99, (7, 11), np.int32)
    return indices, table, np.full(500, 7, np.int32), words, room


@pytest.mark.one_in(2)
@pytest.mark.parametrize(("words", "room"), [(5, 141), (0, 0)])
def test_blocks_change_whole_arrays_and_views_as_their_models_do(shuffler, words, room):
    expected = shuffled(words, room)
    count, found = shuffle(*expected)
    stalling = Conditions(stalls=0.3)
    for run in shuffler.model, lambda *args: tr.simulate(shuffler, *args, conditions=stalling):
        given = shuffled(words, room)
        np.testing.assert_equal(run(*given), (count, found))
        np.testing.assert_array_equal(given[2], expected[2])


def test_an_argument_that_only_a_block_writes_is_changed_in_place():
    def backwards(source, target):
        reverse(source, target, len(source) // 2)

    source, target, expected = np.arange(64, dtype=np.int64), np.zeros(64, np.int64), np.zeros(64, np.int64)
    tr.program(backwards, source, target).model(source, target)
    backwards(source, expected)
    assert expected.any() and np.array_equal(target, expected)


def test_a_store_beyond_the_end_of_an_array_raises(shuffler):
    with pytest.raises(IndexError, match="Reverse stored beyond the end"):
        tr.simulate(shuffler, *shuffled(5, 128))


def test_a_scalar_that_its_member_cannot_hold_raises(shuffler):
    with pytest.raises(OverflowError, match="words is outside the 8 bits of Reverse"):
        shuffler.model(*shuffled(256, 128))


def test_the_forecast_takes_the_cycles_that_a_block_predicts(shuffler):
    indices, *others = shuffled(2, 50)
    short, long = (shuffler.forecast(np.tile(indices, count), *others).cycles for count in (1, 101))
    assert long - short > 3 * 100 * len(indices)


def test_a_view_of_a_written_array_is_refused():
    with pytest.raises(tr.InputError, match="Reverse writes target, so no other argument"):
        tr.program(lambda x: reverse(x[:64], x[64:], 2), np.ones(128, np.int32))


def test_a_model_with_other_names_is_refused():
    with pytest.raises(tr.InputError, match="takes a, b, words, but its component has source, target, words"):
        tr.block(Reverse(), model=lambda a, b, words: None)


class Shift(wiring.Component):
    """Sends the words of `own` eastwards, and stores the `count` that come from the west."""

    start: In(1)
    done: Out(1)
    own: In(stream.Signature(data.StructLayout({"data": 32, "last": 1})))
    received: Out(stream.Signature(32))
    count: In(16)
    send_rows: Out(stream.Signature(data.StructLayout({"data": 32, "last": 1})))
    receive_rows: In(stream.Signature(data.StructLayout({"data": 32, "last": 1})))

    def elaborate(self, platform):
        m, left, has_sent = Module(), Signal(16), Signal()
        wiring.connect(m, wiring.flipped(self.own), wiring.flipped(self.send_rows))
        m.d.comb += [
            self.received.valid.eq(self.receive_rows.valid),
            self.received.payload.eq(self.receive_rows.payload.data),
            self.receive_rows.ready.eq(self.received.ready),
            self.done.eq(has_sent & ~left.any()),
        ]
        m.d.sync += left.eq(Mux(self.start, self.count, left - moves(self.received)))
        m.d.sync += has_sent.eq(has_sent & ~self.done | moves(self.own) & self.own.payload.last)
        return m


@pytest.mark.slow
def test_the_blocks_of_several_devices_exchange_words_over_links():
    def alone(own, received, count):
        received[:] = own

    links = tr.LinkPlan((tr.Channel("rows", 32, send="east", receive="west"),))
    shift = tr.block(Shift(), model=alone, links=links)

    def rotated(own):
        received = np.empty_like(own)
        shift(own, received, len(own))
        return received

    def prepare(x, *, devices):
        return [(part,) for part in np.split(x, devices)], None

    x, ring = np.arange(60, dtype=np.int32), tr.Topology.grid([3], ports=[("west", "east")], periodic=True)
    program = tr.program(rotated, x).with_host(prepare, lambda parts, _: np.concatenate(parts), devices=ring)
    np.testing.assert_array_equal(tr.simulate(program, x), np.roll(x, 20))
    np.testing.assert_array_equal(program.model(x), x)
