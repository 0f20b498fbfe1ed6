import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tailrace as tr
from tailrace.cores.errors import InputError, TailraceError
from tailrace.sim.cable import Cable
from tailrace.sim.cluster import Cluster
from testbench.hw.fabric.link.traffic import Message, Transfer
from testbench.tailrace.sim.boards import chatter, elements, line, run, transfer

FAST = Cable(microseconds=0.1)
# What each rank runs. It leaves what it found in a file of its own.
RANK = """
import json, pathlib, sys
from tailrace.sim.mpi import ranks
from testbench.tailrace.sim import test_cluster

found = getattr(test_cluster, sys.argv[1])(ranks())
pathlib.Path(sys.argv[2], f"{ranks().rank}.json").write_text(json.dumps(found))
"""


def under_mpiexec(count, scenario, folder):
    line = [Path(sys.executable).with_name("mpiexec"), "-n", str(count), sys.executable, "-c", RANK]
    environment = os.environ | {"MPIEXEC_TIMEOUT": "200", "PYTHONPATH": str(Path(__file__).parents[3])}
    subprocess.run([*line, scenario.__name__, folder], env=environment, check=True, timeout=250)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(count)]


def rough_passage(ranks=None):
    """Each device has two jobs, which end at cycles of their own."""
    first, second = (chatter(3, messages=3, seed=seed)[0] for seed in (1, 2))
    transfers = {device: first[device] + second[device] for device in first}
    results, cluster = run(
        line(3), transfers, cable=Cable(bit_error_rate=1e-4), stalls=0.2, seed=5, ranks=ranks
    )
    _, with_an_idle_device = run(line(3), transfer("whole", 50), ranks=ranks)
    return [results, cluster.cycles, vars(cluster.traffic), with_an_idle_device.cycles]


def failure(hardware, transfers, **options):
    with pytest.raises(TailraceError) as caught:
        run(hardware, transfers, **options)
    return str(caught.value)


def stuck_and_miscounted(ranks=None):
    transfers = {
        0: [Transfer([Message("whole", elements("whole", 600))])],
        1: [Transfer(receives={"narrow": 1})],
    }
    return [failure(line(devices), transfers, ranks=ranks) for devices in ((2, 3) if ranks else (2,))]


def test_ranks_give_the_results_and_cycles_of_one_process(tmp_path):
    alone = json.loads(json.dumps(rough_passage()))
    assert alone[2]["rejected_frames"] > 0
    assert under_mpiexec(3, rough_passage, tmp_path) == [alone] * 3


@pytest.mark.slow
def test_every_rank_names_a_deadlock_and_a_wrong_number_of_ranks(tmp_path):
    miscounted = "mpiexec started 2 ranks for 3 devices; start one a device"
    assert under_mpiexec(2, stuck_and_miscounted, tmp_path) == [[*stuck_and_miscounted(), miscounted]] * 2


def test_a_deadlock_names_the_blocked_stream_first():
    first, *waits = stuck_and_miscounted()[0].splitlines()
    assert first.startswith("deadlock: no word moved for ")
    assert waits[:2] == [
        "  device 0 cannot send on whole to device 1",
        "  device 1 waits to receive on narrow from device 0",
    ]


def test_a_deadlock_names_a_port_without_a_cable():
    transfers = {1: [Transfer([Message("narrow", elements("narrow", 400))])]}
    assert "device 1 cannot send on narrow by port east, which has no cable" in failure(
        line(2), transfers, cable=FAST
    )


def test_a_hopeless_cable_is_named_as_the_cause():
    message = failure(line(2), transfer("whole", 500), cable=Cable(bit_error_rate=1e-3))
    assert "gets only damaged frames; lower the bit-error rate" in message.splitlines()[1]


def test_long_messages_that_chase_each_other_round_a_ring_are_named():
    step = Transfer([Message("far", elements("far", 600), hops=2)], {"far": 600})
    message = failure(line(3, periodic=True), dict.fromkeys(range(3), (step,)), cable=FAST)
    assert "device 2 cannot send on far to device 0" in message


def test_the_model_names_a_deadlock_too():
    with pytest.raises(TailraceError, match=r"^deadlock: device 1 waits to receive on narrow$"):
        line(2).model({1: [Transfer(receives={"narrow": 1})]})
    with pytest.raises(TailraceError, match="far is sent by port east of device 1, which has no cable"):
        line(2).model({0: transfer("far", 1, hops=2)[0]})


def test_the_model_delivers_what_the_rtl_does():
    transfers, expected = chatter(4, messages=2)
    assert line(4).model(transfers) == tr.simulate(line(4), transfers, cable=FAST) == expected


def test_a_word_takes_the_cables_latency_and_rate():
    def cycles(count, **cable):
        return run(line(2), transfer("whole", count), cable=Cable(**cable))[1].cycles

    assert cycles(1, microseconds=20) - cycles(1, microseconds=0.003) == 6000 - 1
    assert cycles(640, gbps=19.2) - cycles(320, gbps=19.2) == pytest.approx(4 * 330, rel=0.02)


@pytest.mark.slow
def test_both_simulators_count_the_same_cycles():
    options = {"cable": Cable(microseconds=0.1, bit_error_rate=1e-4), "stalls": 0.2}
    transfers, expected = chatter(2, messages=2)
    (_, one), (results, other) = (
        run(line(2), transfers, simulator=s, **options) for s in ("verilator", "icarus")
    )
    assert (results, other.cycles, other.traffic) == (expected, one.cycles, one.traffic)


def test_a_stall_that_never_ends_is_refused():
    with pytest.raises(InputError, match=r"from 0 to 0\.99, not 1"):
        Cluster(line(2), stalls=1)


def test_a_kernel_may_have_a_parameter_called_cable():
    pipe = tr.compile(lambda x, *, cable: x + cable, format="q4.4")
    assert tr.simulate(pipe, [1.0], cable=2.0, simulator="icarus").tolist() == [3.0]
    with pytest.raises(InputError, match="has no cables"):
        tr.simulate(pipe, [1.0], cable=FAST)
