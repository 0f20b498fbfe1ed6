import pytest

import tailrace as tr
from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.storage import Area, delay_line, memory
from tailrace.cores.parts import PARTS


@pytest.mark.parametrize("part", ["xcvu9p", pytest.param("ecp5-85k", marks=pytest.mark.slow)])
def test_a_datapath_takes_about_what_yosys_counts(part):
    pipe = tr.compile(lambda a, b, c: a * b + c, format="e8m23", part=part)
    measured = tr.synthesize(pipe, bare=True)
    for name, count in (datapath_area(pipe.staging) + Area(ffs=32)).counts().items():
        assert count == pytest.approx(getattr(measured, name), rel=0.15), name


@pytest.mark.parametrize(
    ("part", "depth", "width", "brams", "urams"),  # as Yosys 0.69 maps them
    [
        ("xcvu9p", 65536, 27, 0, 6),
        ("xcvu9p", 65536, 40, 0, 9),
        ("xcvu9p", 4096, 46, 12, 0),
        ("xcvu9p", 1024, 41, 3, 0),
        ("xcvu9p", 160, 16, 0, 0),
        ("xc7k325t", 65536, 40, 160, 0),
        ("xc7k325t", 16384, 104, 96, 0),
        ("xc7k325t", 160, 16, 1, 0),
        ("ecp5-85k", 8192, 120, 56, 0),
        ("ecp5-85k", 40, 12, 0, 0),
        ("stratix10", 65536, 132, 528, 0),
        ("stratix10", 32768, 55, 88, 0),
        ("stratix10", 40, 12, 0, 0),
    ],
)
def test_memories(part, depth, width, brams, urams):
    area = memory(depth, width, PARTS[part].family)
    assert (area.brams, area.urams) == (brams, urams)


def test_only_xilinx_delays_in_luts():
    xilinx, lattice = PARTS["xcvu9p"].family, PARTS["ecp5-85k"].family
    assert [delay_line(cycles, 4, xilinx) for cycles in (2, 3, 33)] == [
        Area(ffs=8),
        Area(luts=4),
        Area(luts=8),
    ]
    assert delay_line(33, 4, lattice) == Area(ffs=132)
