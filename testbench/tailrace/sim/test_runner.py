import numpy as np
import pytest

from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.fabric.axi import AxiTop
from tailrace.hw.fabric.elastic import ResultQueue
from tailrace.netlist import to_verilog
from tailrace.sim.device import Device
from tailrace.sim.program import SIMULATORS
from tailrace.sim.runner import Step, run_bench
from testbench.hw.fabric.streams import Increment
from testbench.tailrace.sim.designs import AT_RESET, WIDE, answers, count_to, lookup, queries, stage


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_steps_with_writes(simulator, capfd):
    verilog, address_map = lookup()
    x, last = np.arange(100) % 5, np.arange(100) % 7 == 0
    steps = [
        Step(words=queries(x), last=last, count=100, writes=address_map.writes(tables={"wide": WIDE})),
        Step(words=queries([1, 3]), count=2, writes=address_map.writes({"offset": 0})),
    ]
    first, second = run_bench(verilog, steps, simulator=simulator)
    assert (answers(first[0]), first[1].tolist()) == ([WIDE[k] + AT_RESET for k in x], last.tolist())
    assert (answers(second[0]), second[1].tolist()) == ([WIDE[1] + 3, WIDE[3] + 3], [False, True])
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"ready": "aresetn"}, "the output changed while stalled"),
        ({"extra": "if (!s_axis_tvalid) full <= 0;"}, "m_axis_tvalid fell while stalled"),
        ({"ready": "!full || m_axis_tready"}, "s_axis_tready is high during reset"),
        ({"reset": "0"}, "came out after the last|more than the 60"),
        ({"data": "word == 9 ? 8'bx : word"}, "m_axis_tdata holds X"),
        ({"ready": "aresetn && !full && word != 9"}, "no word moved for 300 cycles, with 10 of 60 sent"),
    ],
)
def test_faults_are_caught(fault, message):
    with pytest.raises(TailraceError, match=message):
        run_bench(stage(**fault), [Step(words=count_to(60), count=60)], simulator="icarus", patience=300)


def test_a_long_stall_finds_a_queue_that_overflows(monkeypatch):
    def without_credits(self, platform, elaborate=ResultQueue.elaborate):
        m = elaborate(self, platform)
        m.d.comb += self.room.eq(1)
        return m

    monkeypatch.setattr(ResultQueue, "elaborate", without_credits)
    verilog = to_verilog(AxiTop(Increment(8, latency=50)), "leaky")
    with pytest.raises(TailraceError, match="the output changed while stalled"):
        run_bench(verilog, [Step(words=count_to(100), count=100)], simulator="icarus", patience=300)


def test_a_refused_write_is_an_error():
    with pytest.raises(TailraceError, match="0x10 got an error response"):
        run_bench(lookup()[0], [Step(words=queries([0]), count=1, writes=[(16, 0)])], simulator="icarus")


@pytest.mark.parametrize(
    ("simulator", "name", "mark"),
    [
        ("icarus", "a b.vcd", b"m_axis_tdata"),
        ("icarus", "a.FST", b"Icarus"),
        pytest.param("verilator", "a b.vcd", b"m_axis_tdata", marks=pytest.mark.slow),
    ],
)
def test_waves(simulator, name, mark, tmp_path):
    steps = [Step(words=count_to(60), count=60)]
    [(words, _)] = run_bench(stage(), steps, simulator=simulator, waves=tmp_path / name)
    assert words.tolist() == count_to(60).tolist()
    waves = (tmp_path / name).read_bytes()
    assert mark in waves
    assert waves.startswith(b"$") == name.endswith("vcd")


@pytest.mark.parametrize("name", ["waves.txt", "missing/waves.vcd"])
def test_waves_that_cannot_be_written_are_refused(name, tmp_path):
    with pytest.raises(InputError, match=name):
        run_bench(stage(), [], waves=tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize("simulator", SIMULATORS)
def test_a_cache_with_a_space_in_its_path(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("TAILRACE_CACHE", str(tmp_path / "my cache"))
    [(words, _)] = run_bench(stage(), [Step(words=count_to(9), count=9)], simulator=simulator)
    with Device(stage(), simulator) as device:
        device.send(words)
        assert device.receive(9)[0].tolist() == count_to(9).tolist()
