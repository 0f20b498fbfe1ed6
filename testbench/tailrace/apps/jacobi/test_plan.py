import pytest

JOB = "jacobi --size 400x300 --steps 12 --format q2.14"


@pytest.mark.slow
def test_the_pick_fits_and_is_what_its_settings_give(tailrace):
    report = tailrace(f"plan {JOB} --estimate --budget luts=16000 --json").json
    picked = report["picked"]
    assert picked["luts"] <= 16000
    assert picked["cycles"] < report["cycles"]
    settings = " ".join(f"--set {name}={count}" for name, count in picked.pop("settings").items())
    assert settings in tailrace(f"plan {JOB} --estimate --budget luts=16000").out
    assert tailrace(f"plan {JOB} --estimate --budget 0% {settings} --json").json.items() >= picked.items()


def test_nothing_fits_and_few_meshes_can_share_the_grid(tailrace):
    report = tailrace("plan jacobi --size 5 --format q2.14 --estimate --budget luts=10 --json").json
    assert (report["fits"], report["picked"]) == (False, None)
    assert [row["devices"] for row in report["scaling"]] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [("--size 3,000", "rows by columns"), ("--size 2x9", "no cell inside"), ("a.npy --size 9", "either")],
)
def test_bad_sizes(tailrace, options, message):
    outcome = tailrace(f"plan jacobi {options}")
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--preset board", "--preset vu9p", "--preset vu9p --format q2.30"])
def test_resources_against_yosys(tailrace, options):
    predicted, counted = (
        tailrace(f"{command} jacobi {options} --json").json for command in ("plan", "synth")
    )
    for name in "luts", "ffs", "brams", "urams":
        assert predicted[name] == pytest.approx(counted[name], rel=0.1)
    assert all(counted[name] <= limit for name, limit in predicted["budget"].items())
