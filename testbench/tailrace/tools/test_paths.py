"""Timing analysis, on a register, a DSP and a register in a row."""

import pytest

from tailrace.tools.paths import TimingGraph, describe, steps
from tailrace.tools.series7 import add_missing_delays

SDF = r"""
(INSTANCE )
(INTERCONNECT \$from/ff/Q dsp/A3 (500:500:500) (500:500:500))
(INTERCONNECT \$from/ff/Q lut/A2 (100:100:100) (100:100:100))
(INTERCONNECT dsp/P7 lut/A1 (700:700:700) (700:700:700))
(INTERCONNECT lut/O6 to/D (20:20:20) (20:20:20))
(INSTANCE \$from/ff)
(IOPATH CK Q (300:325:350) (300:325:350))
(INSTANCE lut)
(IOPATH A1 O6 (100:110:125) (100:110:125))
(IOPATH A2 O6 (100:110:125) (100:110:125))
(INSTANCE to)
(SETUPHOLD (posedge D) (posedge CK) (50:70:100) (200:200:200))
"""
BEFORE, AFTER = 0.35 + 0.5, 0.7 + 0.125 + 0.02 + 0.1


def longest(registers, used=("A1", "A2")):
    parameters = {name: str(int(name in registers)) for name in ("AREG", "MREG", "PREG")}
    pins = {f"X_ORIG_PORT_{pin}": "I" for pin in used}
    cells = {
        "dsp": {
            "type": "DSP48E1",
            "attributes": {},
            "connections": {"A3": [1], "P7": [2]},
            "parameters": parameters,
        },
        "lut": {
            "type": "SLICE_LUTX",
            "attributes": {"X_ORIG_TYPE": "LUT2", **pins},
            "connections": {"O6": [3]},
        },
    }
    graph = TimingGraph.from_sdf(SDF)
    add_missing_delays(graph, cells)
    return graph.longest_path()


@pytest.mark.parametrize(
    ("registers", "nanoseconds"),
    [
        ([], BEFORE + 3.841 + AFTER),
        (["AREG"], 4.009 + AFTER),
        (["PREG"], BEFORE + 3.722),
        (["MREG"], 2.305 + AFTER),
        (["MREG", "PREG"], BEFORE + 1.928),
        (["AREG", "PREG"], 1000 / 257),  # the data sheet's clock without the M register
    ],
)
def test_a_dsp_is_timed_by_its_registers(registers, nanoseconds):
    assert longest(registers)[-1][1] == pytest.approx(nanoseconds, abs=0.002)


def test_an_input_that_only_the_neighbouring_lut_uses_is_no_path():
    assert longest([], used=["A2"])[-1][1] == pytest.approx(0.35 + 0.1 + 0.125 + 0.02 + 0.1)


def test_a_path_is_described_cell_by_cell():
    assert describe(steps(longest([]), str)).splitlines()[1:] == [
        "  0.35   0.35    0.00  $from/ff",
        "  4.69   3.84    0.50  dsp",
        "  5.52   0.12    0.70  lut",
        "  5.64   0.10    0.02  to",
    ]
