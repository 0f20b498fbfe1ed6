"""Real ranks on this host, under the mpiexec that the dev extra installs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tailrace.cli import main
from tailrace.sim import mpi
from testbench.tailrace.apps.supercap.several import NARROW_OPTIONS, report, three_atoms

MPIEXEC = Path(sys.executable).with_name("mpiexec")
RUN = ["run", "supercap"]
# The command line, with a fault in the solver's second product.
FAULTY = """
import os, signal, sys
from tailrace.designs.supercap.shares import SharedOperator
from tailrace.cli import main

def product(self, charges, calls=[], real=SharedOperator.product):
    if calls:
        {fault}
    calls.append(1)
    return real(self, charges)

SharedOperator.product = product
sys.exit(main())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return three_atoms(tmp_path)


@pytest.fixture(autouse=True)
def forget_ranks():
    mpi.ranks.cache_clear()
    yield
    mpi.ranks.cache_clear()


def tailrace(*arguments):
    return ["-m", "tailrace", *RUN, *arguments]


def launch(*ranks):
    line = [word for arguments in ranks for word in (":", "-n", "1", sys.executable, *arguments)][1:]
    # At this limit mpiexec ends its own ranks.
    environment = os.environ | {"MPIEXEC_TIMEOUT": "500"}
    return subprocess.run([MPIEXEC, *line], env=environment, capture_output=True, text=True, timeout=550)


def compare(capsys, count, *options):
    alone = report(capsys, *RUN, ".", *options, "--devices", count, "-o", "alone.out")
    job = launch(*[tailrace(".", *options, "--json", "-o", "ranks.out")] * count)
    assert job.returncode == 0, job.stderr
    times = dict.fromkeys(("prepare_seconds", "finish_seconds"))
    assert json.loads(job.stdout) | times == alone | times
    assert job.stderr.count("solving") == 1
    assert Path("ranks.out").read_bytes() == Path("alone.out").read_bytes()
    return alone


@pytest.mark.slow
def test_ranks_give_the_charges_and_cycles_of_one_process(folder, capsys):
    run = compare(capsys, 2, *NARROW_OPTIONS)
    assert run["steps"] > 1
    assert run["cycles"] > run["cycles_per_product"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("way", [[], ["--specialise"]])
@pytest.mark.parametrize("architecture", [[], NARROW_OPTIONS])
def test_every_way_under_mpi(count, way, architecture, folder, capsys):
    assert compare(capsys, count, *architecture, *way, "--engine", "model")["devices"] == count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise MemoryError", "out of memory"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
    ],
)
def test_a_rank_that_dies_ends_the_job(fault, message, folder):
    options = [".", *NARROW_OPTIONS, "--engine", "model", "-o", "q.out"]
    job = launch(tailrace(*options), ["-c", FAULTY.format(fault=fault), *RUN, *options])
    assert job.returncode != 0
    assert message in job.stdout + job.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["data.inpt", "runtime.inpt"]


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (["."], ["absent"], "error: rank 1: "),
        (["."], [], "error: the ranks differ in their input"),
        (["--devices", "3"], ["--devices", "3"], "error: --devices is 3, but mpiexec started 2 ranks"),
        pytest.param(["."], ["--absent"], "No such option", marks=pytest.mark.slow),
    ],
)
def test_bad_input_is_reported_once(first, second, message, folder):
    job = launch(tailrace(*first), tailrace(*second))
    assert job.returncode == 2
    assert job.stderr.count(message) == 1


def test_mpiexec_without_mpi4py_is_refused(monkeypatch, capsys):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert main(RUN) == 1
    assert "install tailrace[mpi]" in capsys.readouterr().err


def test_without_mpiexec_mpi_is_not_imported(folder, capsys):
    report(capsys, *RUN, ".", "--engine", "golden")
    assert "mpi4py" not in sys.modules
