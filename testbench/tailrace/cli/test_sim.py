import json
from pathlib import Path

import numpy as np
import pytest

from tailrace.designs import Check
from tailrace.hw.hls import library
from tailrace.hw.programs.program import program
from tailrace.sim import stimulus

QUICK = "--format e5m6 --simulator Icarus"
SLY = """
import numpy as np
import tailrace as tr

def sly(x):
    return np.where(x > 8, x + ("float" in type(x).__name__), x)

compiled = tr.compile(sly, format="binary16")
summed = tr.reduce(sly, format="binary16")
paired = tr.all_pairs(lambda a, b: sly(b.x), shapes={"x": ()}, capacity=16, format="binary16")
stepped = tr.stencil(lambda u: sly(u[0, 1]) + u[-1:2, 0].sum(), format="binary16")
"""


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(stimulus, "MOST", 100)


def test_a_core_under_verilator(tailrace):
    status, out, _ = tailrace("sim exp --format binary16")
    assert status == 0
    assert "200 words in and 200 out under verilator" in out
    assert "faithful" in out


def test_a_core_reports_its_worst_error_and_writes_waves(tailrace):
    report = tailrace(f"sim div {QUICK} --waves w.vcd --json").json
    assert report["passed"]
    assert 0.4 < max(error["ulps"] for error in report["errors"]) <= 0.5
    assert b"m_axis_tdata" in Path("w.vcd").read_bytes()


def test_a_core_beyond_its_bound_fails(tailrace, monkeypatch):
    monkeypatch.setitem(library.CORES, "exp", lambda x: np.exp(x * 0.1) ** 10)
    status, out, err = tailrace(f"sim exp {QUICK} --json")
    assert (status, json.loads(out)["passed"]) == (1, False)
    assert "exp is not faithful (within 1 ulp) at x = " in err


def test_a_kernel_that_mostly_cancels_fails_unless_its_format_or_inputs_suit_it(tailrace):
    status, out, err = tailrace(f"sim kernels.py:cancel {QUICK}")
    assert status == 1 and "Passed" not in out
    assert "cancel disagrees with NumPy" in err and "over half of their digits" in " ".join(err.split())
    assert tailrace(f"sim kernels.py:cancel {QUICK} --set ranges.x=500,900 --json").json["passed"]


@pytest.mark.parametrize(
    "name",
    ["sly", "paired", *(pytest.param(x, marks=pytest.mark.slow) for x in ("compiled", "summed", "stepped"))],
)
def test_hardware_that_computes_something_else_fails(name, tailrace):
    Path("sly.py").write_text(SLY)
    status, out, err = tailrace(f"sim sly.py:{name} --simulator icarus --json")
    assert (status, json.loads(out)["passed"]) == (1, False)
    assert "which rounding does not explain" in " ".join(err.split())


def test_parameters_shapes_and_ranges(tailrace):
    settings = "--set K=0.25 --set shapes.v=2 --set ranges.x=1:2 --set ranges.v=[4,8]"
    report = tailrace(f"sim kernels.py:scale {QUICK} {settings} --json").json
    assert report["parameters"] == {"k": 0.25, "offset": 1}
    assert [error["result"] for error in report["errors"]] == ["result_0", "result_1"] * 2
    assert max(error["ulps"] for error in report["errors"]) <= 1


def test_the_reference_neither_rounds_an_fma_nor_skips_a_cast(tailrace):
    """With 63 bits, a reference that went through float64 would be far off."""
    report = tailrace("sim kernels.py:fused --format e8m62 --simulator icarus --set ranges.x=1,2 --json").json
    assert 0.3 < report["errors"][0]["ulps"] <= 0.5


@pytest.mark.parametrize("format", ["e5m6", "q10.6"])
def test_a_table_is_tried_on_its_domain(format, tailrace):
    ordinary = tailrace(f"sim kernels.py:table --format {format} --simulator icarus --json").json["errors"][0]
    assert 100 < float(ordinary["at"].split()[2].rstrip(":")) <= 200
    assert 0 < ordinary["ulps"] <= {"e5m6": 1, "q10.6": 6.4}[format]


@pytest.mark.parametrize("name", ["ready", "pairs"])
def test_compiled_hardware_is_compared_bit_for_bit_and_its_kernel_with_numpy(name, tailrace):
    report = tailrace(f"sim kernels.py:{name} --simulator icarus --json").json
    assert report["words_out"] > 0
    assert report["errors"][0]["reference"] == "NumPy" and report["errors"][0]["median"] < 1


@pytest.mark.one_in(2)
@pytest.mark.parametrize(("error", "status"), [(1e-9, 0), (1e-3, 1), (np.nan, 1)])
def test_a_design_passes_or_fails_by_its_checks(error, status, tailrace, monkeypatch):
    def add(a, b):
        return a + b

    class Adder:
        PRESETS = ("small",)

        @staticmethod
        def build(preset, **options):
            assert options == {"format": "e5m6", "lanes": 4, "mode": "8:4"}
            return program(add, 1, 2)

        @staticmethod
        def example(design):
            return {"a": 1, "b": 2}

        @staticmethod
        def check(design, result):
            assert result == 3
            return [Check("[b]the sum", error, 1e-6)]

    monkeypatch.setattr("tailrace.designs.load", lambda name: Adder)
    outcome = tailrace(f"sim SuperCap {QUICK} --set Lanes=4 --set mode=8:4")
    assert outcome.status == status
    assert "[b]the sum" in (outcome.err if status else outcome.out)
