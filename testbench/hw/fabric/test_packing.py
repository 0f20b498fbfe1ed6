import numpy as np
import pytest
from amaranth.hdl import Const, Module, Signal
from amaranth.lib.data import ArrayLayout, StructLayout
from amaranth.sim import Simulator

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.packing import Field, fields, from_tdata, pack, to_tdata, unpack, word_bytes

LAYOUT = StructLayout({"flag": 1, "grid": ArrayLayout(ArrayLayout(12, 3), 2), "full": 64, "wide": 70})
PATTERNS = {
    "flag": [1, 0],
    "grid": [[[1, 2, 3], [4, 5, 0xFFF]], [[6, 7, 8], [9, 10, 11]]],
    "full": [2**64 - 1, 1],
    "wide": [2**69 + 5, 2**64],
}
FIRST = bytes.fromhex("01 0100 0200 0300 0400 0500 ff0f ffffffffffffffff 050000000000000020")


def test_every_element_starts_a_byte():
    assert fields(LAYOUT) == (
        Field("flag", 0, 1, 8, ()),
        Field("grid", 8, 12, 16, (2, 3)),
        Field("full", 104, 64, 64, ()),
        Field("wide", 168, 70, 72, ()),
    )
    assert word_bytes(LAYOUT) == 30
    assert word_bytes(StructLayout({})) == 1


def test_pack_and_unpack():
    words = pack(LAYOUT, PATTERNS)
    assert words[0].tobytes() == FIRST
    patterns = unpack(LAYOUT, words)
    assert {name: values.tolist() for name, values in patterns.items()} == PATTERNS
    assert (patterns["full"].dtype, patterns["wide"].dtype) == (np.uint64, object)


def test_missing_fields_are_zero_and_lone_values_repeat():
    patterns = unpack(LAYOUT, pack(LAYOUT, {"wide": 2**65, "full": np.arange(3)}))
    assert patterns["wide"].tolist() == [2**65] * 3
    assert not patterns["grid"].any()


def test_no_words():
    words = pack(LAYOUT, {"flag": np.zeros(0, np.uint64), "wide": []})
    assert unpack(LAYOUT, words)["grid"].shape == (0, 2, 3)


def test_hardware_places_fields_as_the_host_does():
    word = Signal(LAYOUT, init={name: values[0] for name, values in PATTERNS.items()})
    tdata = int.from_bytes(FIRST, "little")

    async def bench(ctx):
        assert ctx.get(to_tdata(word)) == tdata
        assert ctx.get(from_tdata(LAYOUT, Const(tdata, 240))) == ctx.get(word.as_value())

    simulator = Simulator(Module())
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ({"flg": [1]}, "no field flg"),
        ({"flag": [2]}, "1 bits"),
        ({"full": np.array([-1])}, "64 bits"),
        ({"full": np.array([0.5])}, "integers"),
        ({"flag": [1, 0], "full": [1, 2, 3]}, "shape"),
    ],
)
def test_bad_patterns_are_refused(patterns, message):
    with pytest.raises(InputError, match=message):
        pack(LAYOUT, patterns)
