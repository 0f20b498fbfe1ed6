import itertools

import numpy as np
import pytest

import tailrace as tr
from tailrace.apps.supercap.design import build
from tailrace.apps.supercap.devices import Machine, Meter
from tailrace.apps.supercap.forecast import predict_run
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.cli import main
from tailrace.cli.plan import read_budget
from tailrace.cores.parts import PARTS
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.scaling import area_with, pick_lanes, trends_of
from testbench.tailrace.apps.supercap.several import NARROW_OPTIONS, bitstream, report, three_atoms

PLAN = ["plan", "supercap", *NARROW_OPTIONS]


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["published", "tabulated"])
def test_cycles_are_those_of_the_rtl(architecture, tmp_path):
    for system, count in (example(), 1), (read_system(three_atoms(tmp_path)), 2):
        hardware = [bitstream(architecture)] * count
        plan, machine = predict_run(system, hardware), Machine([Meter(each, "rtl") for each in hardware])
        machine.electrodes(system).product(np.ones(system.atoms))
        assert plan["cycles"] == pytest.approx(machine.cost.cycles, rel=0.05)
        assert plan["cycles_per_product"] == pytest.approx(machine.cycles_per_product, rel=0.05)
        for name, kernel in machine.kernels().items():
            assert plan["kernels"][name]["pairs"] == kernel["pairs"]
            assert plan["kernels"][name]["cycles"] == pytest.approx(kernel["cycles"], rel=0.1, abs=100)


@pytest.mark.slow
@pytest.mark.parametrize("part", ["xcvu9p", "ecp5-85k"])
@pytest.mark.parametrize("architecture", ["published", "tabulated"])
def test_resources_are_those_of_yosys(architecture, part):
    hardware = build("small", architecture=architecture, part=part, solver="host")
    measured = tr.synthesize(hardware)
    for name in "luts", "dsps":
        assert getattr(hardware.area, name) == pytest.approx(getattr(measured, name), rel=0.15), name


@pytest.mark.slow
def test_a_step_on_the_device_takes_its_engines_and_more():
    plan = predict_run(example(), [Bitstream(configure("small"))])
    slowest = max(kernel["cycles_per_product"] for kernel in plan["kernels"].values())
    assert slowest <= plan["cycles_per_product"] < plan["cycles_per_step"]


@pytest.mark.slow
def test_trends_follow_the_count_of_every_device():
    trends = trends_of(example(), hardware := bitstream("tabulated"))
    for devices in 1, 3, 7:
        counted = predict_run(example(), [hardware] * devices)
        for kernel, trend in trends.items():
            assert trend.cycles(devices) == pytest.approx(counted["kernels"][kernel]["cycles"], rel=0.1)
        size = sum(trend.bytes(devices) for trend in trends.values())
        assert size == pytest.approx(counted["bytes_per_product"], rel=0.15)


def test_no_lanes_that_fit_are_quicker_than_the_picked_ones():
    trends = trends_of(example(), hardware := bitstream("tabulated"))
    budget = area_with(hardware, {"short_range": 4, "modes": 3})

    def fits(lanes):
        return area_with(hardware, lanes).fits(budget)

    def cycles(lanes):
        return max(trends[kernel].cycles(lanes=count) for kernel, count in lanes.items())

    choices = (dict(zip(trends, counts, strict=True)) for counts in itertools.product(range(1, 9), repeat=2))
    fitting, picked = list(filter(fits, choices)), pick_lanes(trends, fits)
    assert picked in fitting
    assert cycles(picked) == min(map(cycles, fitting))
    assert pick_lanes(trends, lambda lanes: False) is None


def test_the_command_predicts_scaling_and_energy(tmp_path, capsys):
    plan = report(capsys, *PLAN, three_atoms(tmp_path), "--watts=50", "--bandwidth=0.5", "--budget=dsps=40")
    assert plan["lanes"] == {"k0": 2, "short_range": 1, "modes": 1}
    assert 0 < plan["picked"]["dsps"] <= 40
    assert plan["picked"]["cycles_per_product"] < plan["cycles_per_product"] < plan["cycles"]
    seconds = plan["cycles_per_product"] / 300e6 + plan["bytes_per_product"] / 0.5e9
    assert plan["joules_per_step"] == pytest.approx(50 * seconds)

    rows = plan["scaling"]
    assert [row["devices"] for row in rows] == list(range(1, 65))
    assert rows[0]["seconds_per_step"] == pytest.approx(seconds, rel=0.25)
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
