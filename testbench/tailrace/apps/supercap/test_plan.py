import itertools

import numpy as np
import pytest

import tailrace as tr
from tailrace.apps.supercap.design import build
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.apps.supercap.plan import predict
from tailrace.cli import main
from tailrace.cli.plan import read_budget
from tailrace.cores.parts import PARTS
from tailrace.designs.supercap.accelerator import Accelerator
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.forecast import Forecast
from tailrace.designs.supercap.resources import ResourceModel
from tailrace.designs.supercap.sizing import pick_lanes
from tailrace.running.hosts import connect
from testbench.tailrace.apps.supercap.several import NARROW_OPTIONS, bitstream, report, three_atoms

PLAN = ["plan", "supercap", *NARROW_OPTIONS]


@pytest.mark.parametrize("architecture", [pytest.param("published", marks=pytest.mark.slow), "tabulated"])
def test_cycles_are_those_of_the_rtl(architecture, tmp_path):
    hardware = bitstream(architecture)
    for system, count in (example(), 1), (read_system(three_atoms(tmp_path)), 2):
        plan = predict([(Forecast(system, hardware), count)])
        with connect([hardware] * count, simulated=True, long_run=False) as devices:
            accelerator = Accelerator(system, architecture, devices)
            accelerator.product(np.ones(system.atoms))
            assert plan["cycles"] == pytest.approx(devices.cycles, rel=0.01)
            for name, kernel in devices.activity().items():
                assert plan["kernels"][name]["pairs"] == kernel["pairs"]
                assert plan["kernels"][name]["cycles"] == pytest.approx(kernel["cycles"], rel=0.03)
            accelerator.product(np.ones(system.atoms))
            assert plan["cycles_per_product"] == pytest.approx(devices.latest_cycles, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("part", ["xcvu9p", "xc7k325t", "stratix10", "ecp5-85k"])
@pytest.mark.parametrize("architecture", ["published", "tabulated"])
def test_resources_are_those_of_yosys(architecture, part):
    hardware = build("small", architecture=architecture, part=part)
    measured = tr.synthesize(hardware)
    for name, count in ResourceModel(hardware)(hardware.preset.lanes).counts().items():
        assert count == pytest.approx(getattr(measured, name), rel=0.15), name


def test_trends_follow_the_count_of_every_device():
    forecast = Forecast(example(), bitstream("tabulated"))
    for devices in 1, 3, 7:
        counted = predict([(forecast, devices)])
        cycles = max(trend.cycles(devices) for trend in forecast.trends.values())
        assert cycles == pytest.approx(counted["cycles_per_product"], rel=0.03)
        size = sum(trend.bytes(devices) for trend in forecast.trends.values())
        assert size == pytest.approx(counted["bytes_per_product"], rel=0.15)


def test_no_lanes_that_fit_are_quicker_than_the_picked_ones():
    forecast = Forecast(example(), bitstream("tabulated"))
    trends, model = forecast.trends, forecast.resources
    budget = model({"short_range": 6, "modes": 6}).counts()

    def cycles(lanes):
        return max(trends[kernel].cycles(lanes=count) for kernel, count in lanes.items())

    choices = (dict(zip(trends, counts, strict=True)) for counts in itertools.product(range(1, 16), repeat=2))
    choices = (c for c in choices if trends["short_range"].suits(c["short_range"]))
    fitting = [c for c in choices if all(n <= budget[name] for name, n in model(c).counts().items())]
    picked = pick_lanes(trends, model, budget)
    assert picked in fitting
    assert cycles(picked) == min(map(cycles, fitting))
    assert pick_lanes(trends, model, budget | {"dsps": 5}) is None


def test_the_command_predicts_scaling_and_energy(tmp_path, capsys):
    plan = report(capsys, *PLAN, three_atoms(tmp_path), "--watts=50", "--bandwidth=0.5", "--budget=dsps=40")
    assert plan["lanes"] == {"k0": 2, "short_range": 1, "modes": 1}
    assert 0 < plan["picked"]["dsps"] <= 40
    assert plan["picked"]["cycles_per_product"] < plan["cycles_per_product"] < plan["cycles"]
    seconds = plan["cycles_per_product"] / 300e6 + plan["bytes_per_product"] / 0.5e9
    assert plan["joules_per_step"] == pytest.approx(50 * seconds)

    rows = plan["scaling"]
    assert [row["devices"] for row in rows] == list(range(1, 65))
    assert rows[0]["seconds_per_step"] == pytest.approx(seconds)
    assert rows[1]["specialised"] is None
    for row in rows[2:]:
        assert sum(row["specialised"]["assignment"].values()) == row["devices"]
        assert row["seconds_per_step"] == min(row[w]["seconds_per_step"] for w in ("together", "specialised"))
        assert row["joules_per_step"] == pytest.approx(50 * row["devices"] * row["seconds_per_step"])


@pytest.mark.slow
def test_the_text_calls_them_predictions(tmp_path, capsys):
    assert main([*PLAN, str(three_atoms(tmp_path)), "--devices=4", "--specialise", "--budget=0%"]) == 0
    text = capsys.readouterr().out
    assert "predicted for 3 electrode atoms on 4 × xcvu9p" in text
    assert "Not even one lane" in text


def test_budgets():
    assert read_budget(PARTS["xcvu9p"], [])["dsps"] == 3680
    assert read_budget(PARTS["ecp5-85k"], [])["dsps"] == 124
    budget = read_budget(PARTS["ecp5-85k"], ["DSPs = 1e2", "50 %", "luts=10%"])
    assert budget == {"luts": 8364, "ffs": 41820, "dsps": 100, "brams": 104, "urams": 0}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--budget=gates=5", "--budget takes a share"),
        ("--budget=0.5", "--budget takes a share"),
        ("--budget=dsps=7000", "from 0 to 6840"),
        ("--budget=dsps=0.5", "a whole number"),
        ("--budget=nan%", "up to 100%"),
        ("--bandwidth=0", "--bandwidth takes a positive number"),
        ("--watts=inf", "--watts takes a positive number"),
        ("--devices=65", "1 to 64 devices"),
    ],
)
def test_refusals(option, message, capsys):
    assert main([*PLAN, option]) == 2
    assert message in capsys.readouterr().err
