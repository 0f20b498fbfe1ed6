import os
import signal
import threading

import numpy as np
import pytest

from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.fabric.elastic import QUEUE_LATENCY
from tailrace.sim.device import Device
from tailrace.sim.pipes import CHUNK
from tailrace.sim.program import SIMULATORS
from testbench.tailrace.sim.designs import AT_RESET, WIDE, answers, count_to, lookup, queries, stage

LATENCY = 1 + QUEUE_LATENCY


@pytest.fixture(params=[*SIMULATORS, pytest.param("long run", marks=pytest.mark.slow)])
def device(request):
    options = {"long_run": True} if request.param == "long run" else {"simulator": request.param}
    with Device(lookup()[0], **options) as device:
        yield device


def test_batches_follow_each_other_without_a_gap(device):
    device.write(lookup()[1].writes(tables={"wide": WIDE}))
    x = np.arange(2 * CHUNK + 10) % 5
    device.send(queries(x[:3]))
    device.send(queries(x[3:]))
    assert device.cycles == 0
    first, _ = device.receive(3)
    assert device.cycles == 3 + LATENCY
    assert answers(first) + answers(device.receive(len(x) - 3)[0]) == [WIDE[k] + AT_RESET for k in x]
    assert device.cycles == len(x) + LATENCY


def test_the_clock_stands_still_between_calls(device):
    for batch in range(3):
        device.send(queries([0, 1]))
        device.receive(2)
        assert device.cycles == (batch + 1) * (2 + LATENCY)


def test_receiving_by_count(device):
    last = np.arange(CHUNK + 9) % 4 == 0
    device.send(queries(np.zeros(len(last), int)), last)
    parts = [device.receive(count) for count in (0, 6, CHUNK + 3)]
    assert [len(words) for words, _ in parts] == [0, 6, CHUNK + 3]
    assert np.concatenate([flags for _, flags in parts]).tolist() == last.tolist()


def test_a_write_waits_for_the_words_sent_before_it(device):
    device.send(queries([0] * 2))
    device.send(queries([0] * 8))
    device.write(lookup()[1].writes({"offset": 0}))
    device.send(queries([0]))
    given = answers(device.receive(11)[0])
    assert (given[:9], given[-1]) == ([AT_RESET] * 9, 3)
    assert device.cycles == 11 + 2 * 3 + LATENCY  # two bus words of three cycles each


def test_a_refused_write_is_an_error(device):
    with pytest.raises(TailraceError, match="0x10 got an error response"):
        device.write([(0, 1), (16, 1), (4, 1)])


def test_waiting_for_nothing_ends(device):
    device.send(queries([0]), last=False)
    with pytest.raises(TailraceError, match="no word moved for 500 cycles"):
        device.receive(2, patience=500)
    with pytest.raises(TailraceError, match="not running"):
        device.receive(5)


def test_an_interrupt_stops_a_long_wait(device):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        device.receive(2, patience=2**60)
    with pytest.raises(TailraceError, match="not running"):
        device.receive(5)


def test_every_byte_value_crosses_the_pipes():
    with Device(stage(extra='$display("noise");'), "icarus") as device:
        device.send(count_to(256))
        assert device.receive(256)[0].tolist() == count_to(256).tolist()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"data": "word == 2 ? 8'bx : word"}, "drives X"),
        ({"extra": 'if (word == 2) begin $display("gave up"); $finish; end'}, "ended early\ngave up"),
        ({"extra": 'if (word == 2) $fatal(1, "broke");'}, "(?s)failed with status 1.*broke"),
    ],
)
def test_a_faulty_simulation_gives_a_message(fault, message):
    with Device(stage(**fault), "icarus") as device, pytest.raises(TailraceError, match=message):
        device.send(count_to(5))
        device.receive(5)


def test_bad_requests_are_refused():
    with pytest.raises(InputError, match="choose verilator or icarus"):
        Device(stage(), "xsim")
    with Device(stage(), "icarus") as device:
        with pytest.raises(InputError, match=r"uint8 \[n, 1\]"):
            device.send(np.zeros((3, 2), np.uint8))
        with pytest.raises(InputError, match="3 words but 2 tlast"):
            device.send(count_to(3), [True, False])
        with pytest.raises(InputError, match="no parameters or tables"):
            device.write([(0, 0)])
