"""Large kernels, built of instances of their distinct operators."""

import math

import numpy as np
import pytest

import tailrace as tr
from tailrace.export import build
from tailrace.hw.hls import partition
from tailrace.hw.hls.pipeline import ModularPipeline
from testbench.tailrace.netlist.harness import lint, under_icarus


@pytest.fixture
def always(monkeypatch):
    """However small the kernel is, and however little it shares."""
    monkeypatch.setattr(partition, "FEWEST_WORDS", 0)
    monkeypatch.setattr(partition, "_MOST_COPIED", math.inf)
    monkeypatch.setattr(partition, "_MOST_DISTINCT", math.inf)


def mixed(v, x, *, gain):
    steady = gain * gain + 1
    for _ in range(2):
        v = v[::-1] * steady - np.where(x < v[0], -x, abs(v))
    return v, x, steady, x < v[1], 2.5


def recurrence(x, y):
    for _ in range(50):
        x, y = x * y + 0.5, y - x * 0.5
    return x, y


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("format", ["e4m3s", "q3.4"])
def test_operators_compute_the_models_bits(format, tmp_path):
    pipe = tr.compile(mixed, format=format, shapes={"v": 2}, mhz=500)
    assert isinstance(pipe, ModularPipeline)
    lint(build(pipe).verilog, tmp_path)
    rng = np.random.default_rng(0)
    v, x = rng.integers(0, 128, (200, 2)), rng.integers(0, 128, 200)
    simulated = tr.simulate(pipe, v, x, gain=21, raw=True, simulator="icarus")
    for got, wanted in zip(simulated, pipe.model(v, x, gain=21, raw=True), strict=True):
        assert got.tolist() == wanted.tolist()


@pytest.mark.usefixtures("always")
def test_a_clock_enable_reaches_the_instances(tmp_path):
    pipe = tr.compile(lambda x, y: (x * y + x) * y + x, format="e4m3s", mhz=500)
    x, y, enabled = np.random.default_rng(0).integers(0, [[256], [256], [2]], (3, 120))
    rows = [{"x": a, "y": b, "ce": moves} for a, b, moves in zip(x, y, enabled, strict=True)]
    shown = under_icarus(build(pipe, bare=True, enable=True).verilog, rows, tmp_path)
    seen = [row["result"] for row, moves in zip(shown, enabled, strict=True) if moves]
    assert len(seen) > 2 * pipe.latency
    assert seen[pipe.latency :] == pipe.model(x, y, raw=True)[enabled == 1][: -pipe.latency].tolist()


def test_like_operators_are_written_once():
    shared = build(tr.compile(recurrence, format="binary32")).verilog.shared
    assert len(shared) < 20 and sum(module.instances for module in shared) == 200 + 2


@pytest.mark.usefixtures("always")
def test_operators_side_by_side_do_not_wait_for_each_other():
    alone, both = (tr.compile(f, format="e5m10") for f in (lambda x, y: x / y, lambda x, y: (x / y, x * y)))
    assert both.latency == alone.latency


@pytest.mark.usefixtures("always")
def test_a_pinned_latency_is_scheduled_whole():
    modular = tr.compile(mixed, format="e4m3s", shapes={"v": 2})
    whole = tr.compile(mixed, format="e4m3s", shapes={"v": 2}, latency=modular.latency - 1)
    assert not isinstance(whole, ModularPipeline) and whole.latency == modular.latency - 1
