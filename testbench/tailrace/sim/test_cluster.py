import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import tailrace as tr
from tailrace.cores.errors import InputError, TailraceError
from tailrace.sim import cluster
from tailrace.sim.cable import Cable
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.fabric.link.lines import chatter, elements, run, transfer
from testbench.hw.fabric.link.traffic import Message, Transfer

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
    noise = {"cable": Cable(bit_error_rate=1e-4), "stalls": 0.2, "seed": 5}
    with_an_idle_device = run(3, transfer("whole", 50), ranks=ranks)
    return [run(3, chatter(3, messages=4)[0], ranks=ranks, **noise)._asdict(), with_an_idle_device.cycles]


def failure(devices, transfers, **options):
    with patch.object(cluster, "PATIENCE", 5000), pytest.raises(TailraceError) as caught:
        run(devices, transfers, **options)
    return str(caught.value)


def stuck_and_miscounted(ranks=None):
    transfers = {
        0: Transfer([Message("whole", elements("whole", 600))]),
        1: Transfer(receives={"narrow": 1}),
    }
    return [failure(devices, transfers, ranks=ranks) for devices in ((2, 3) if ranks else (2,))]


@pytest.mark.slow
def test_ranks_give_the_results_and_cycles_of_one_process(tmp_path):
    alone = json.loads(json.dumps(rough_passage()))
    assert alone[0]["rejected_frames"] > 0
    assert under_mpiexec(3, rough_passage, tmp_path) == [alone] * 3


@pytest.mark.slow
def test_every_rank_names_a_deadlock_and_a_wrong_number_of_ranks(tmp_path):
    miscounted = "mpiexec started 2 ranks for 3 devices; start one a device"
    assert under_mpiexec(2, stuck_and_miscounted, tmp_path) == [[*stuck_and_miscounted(), miscounted]] * 2


def test_a_deadlock_names_the_blocked_stream_first():
    first, *waits = stuck_and_miscounted()[0].splitlines()
    assert first.endswith("nothing has moved for 5,000 cycles")
    assert waits[:2] == [
        "  device 0 cannot send on whole to device 1",
        "  device 1 waits to receive on narrow from device 0",
    ]


def test_a_deadlock_names_a_port_without_a_cable():
    transfers = {1: Transfer([Message("narrow", elements("narrow", 400))])}
    assert "device 1 cannot send on narrow by port east, which has no cable" in failure(
        2, transfers, cable=FAST
    )


def test_a_hopeless_cable_is_named_as_the_cause():
    message = failure(2, transfer("whole", 500), cable=Cable(bit_error_rate=1e-3))
    assert "gets only damaged frames; lower the bit-error rate" in message.splitlines()[1]


def test_long_messages_that_chase_each_other_round_a_ring_are_named():
    step = Transfer([Message("far", elements("far", 600), hops=2)], {"far": 600})
    message = failure(3, dict.fromkeys(range(3), step), periodic=True, cable=FAST)
    assert "device 2 cannot send on far to device 0" in message


def test_a_word_takes_the_cables_latency_and_rate():
    def cycles(count, **cable):
        return run(2, transfer("whole", count), cable=Cable(**cable)).cycles

    assert cycles(1, microseconds=20) - cycles(1, microseconds=0.003) == 6000 - 1
    assert cycles(640, gbps=19.2) - cycles(320, gbps=19.2) == pytest.approx(4 * 330, rel=0.02)


@pytest.mark.slow
def test_both_simulators_count_the_same_cycles():
    options = {"cable": Cable(microseconds=0.1, bit_error_rate=1e-4), "stalls": 0.2}
    transfers, expected = chatter(2, messages=2)
    one, other = (run(2, transfers, simulator=s, **options) for s in ("verilator", "icarus"))
    assert one == other and one.received == expected


def test_a_stall_that_never_ends_is_refused():
    with pytest.raises(InputError, match="below 1, not 1"):
        Conditions(stalls=1)


def test_a_kernel_may_have_a_parameter_called_cable():
    pipe = tr.compile(lambda x, *, cable: x + cable, format="q4.4")
    assert tr.simulate(pipe, [1.0], cable=2.0, simulator="icarus") == [3.0]
    with pytest.raises(InputError, match="has no cables"):
        tr.simulate(pipe, [1.0], cable=FAST)
