import json
from pathlib import Path

import numpy as np
import pytest

SOURCE = """
import numpy as np

def smooth(samples, *, alpha=0.25, gain=1.5):
    y = 0.0
    for x in samples:
        y += alpha * (x - y)
        yield gain * y

def norm(d):
    return np.dot(d, d)

def decay(u, steps):
    for _ in range(steps):
        rate = 0.5 * u.sum() / len(u)
        u = u - rate * u
    return u
"""
SMOOTH = "own.py:smooth --part xc7a100t"


@pytest.fixture(autouse=True)
def _source(tailrace):
    Path("own.py").write_text(SOURCE)


def test_the_manifest_has_the_interval_and_the_flags(tailrace):
    assert tailrace(f"verilog {SMOOTH} --format q2.10 --set interval=5 -o .").status == 0
    manifest = json.loads(Path("tailrace_smooth.json").read_text())
    assert (manifest["interval"], manifest["defer"]) == (5, 8)
    assert [flag["name"] for flag in manifest["flags"]] == ["result", "y"]


@pytest.mark.slow
def test_explore_finds_a_format_for_each_variable_and_the_area_at_each_interval(tailrace):
    np.save("x.npy", np.sin(np.arange(200) / 9))
    found = tailrace(f"explore {SMOOTH} x.npy --error 1e-2 --intervals 16,32 --json").json
    (own,) = (x for x in found["formats"] if x["format"] == "fixed by variable")
    assert own["meets"] and own["variables"].keys() == {"samples", "alpha", "gain", "y", "result"}
    assert [x["interval"] for x in found["intervals"]] == [16, 32]


@pytest.mark.slow
def test_explore_finds_a_format_for_each_of_a_programs_variables(tailrace):
    np.savez("call.npz", u=np.linspace(0.1, 1, 20), steps=5)
    line = "explore own.py:decay --inputs call.npz --error 1e-2 --budget luts=9000,dsps=20 --json"
    (own,) = (x for x in tailrace(line).json["formats"] if x["format"] == "fixed by variable")
    assert own["meets"] and own["cycles"] > 0 and own["variables"].keys() == {"u", "rate"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        f"sim {SMOOTH} --format q2.10 --set alpha=0.5 --simulator icarus",
        f"synth {SMOOTH} --format q2.10",
        f"report {SMOOTH} --format q2.10 -o report.html",
        f"export {SMOOTH} --format q2.10 --for vivado -o out",
        "build own.py:smooth --format q2.10 --board ulx3s-85f --files-only -o out",
        f"explore {SMOOTH} --format q2.10,e5m6 --plot smooth.png",
        "explore own.py:norm --set shapes.d=8 --format e5m6 --area estimate --intervals 1,2,4",
        "sim own.py:norm --set shapes.d=8 --format e5m6 --set interval=4 --simulator icarus",
    ],
)
def test_a_command_takes_a_generator_or_an_interval(tailrace, line):
    outcome = tailrace(line)
    assert outcome.status == 0, outcome.err
