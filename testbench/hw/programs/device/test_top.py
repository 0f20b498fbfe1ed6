"""A run as a host sees it: registers, status, errors, and the simulator's limits."""

import math

import pytest

from tailrace.cores.errors import CycleLimitError, InputError, TailraceError
from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.device.registers import BASES, MISALIGNED_BASE, READ_ERROR, WRITE_ERROR
from tailrace.sim import cluster
from tailrace.sim.harness import Bench
from tailrace.sim.memory_mapped import IDEAL, Conditions, MappedDevice
from tailrace.sim.runner import run_launch
from testbench.hw.programs.device import engine
from testbench.hw.programs.device.engine import SMALL, Loop, Walk

BANK = engine.random_bank(2048)
LOOPS = [Loop(40, {"a": Walk(64, 4), "element": Walk(512, 12), "out": Walk(1024, 4)})]
FOR_EVER = 0  # rounds


@pytest.fixture
def device():
    with MappedDevice(engine.verilog(SMALL), SMALL) as device:
        yield device


def run(device, *, conditions=IDEAL, max_cycles=None, **settings):
    registers = engine.registers(SMALL, LOOPS, **settings)
    return engine.run(device, [BANK], registers, conditions=conditions, max_cycles=max_cycles)


def status(outcome):
    return int.from_bytes(outcome.banks[0][:4], "little")


def test_the_bank_may_lie_anywhere_and_the_status_is_the_engines(device):
    outcome = run(device, base=(0x1234 << 32) + (1 << 32) - 4096, status=0xABCD0123)
    assert outcome.banks == [engine.expected(SMALL, BANK, LOOPS, status=0xABCD0123)] and not outcome.errors


def test_a_second_start_is_like_the_first(device):
    assert run(device) == run(device)


def test_both_simulators_agree_to_the_cycle():
    one, other = (
        cluster.run(
            engine.verilog(SMALL),
            SMALL,
            [BANK],
            engine.registers(SMALL, LOOPS),
            simulator=simulator,
            conditions=Conditions(stalls=0.3, is_serial=True),
        )
        for simulator in ("verilator", "icarus")
    )
    assert one == other


def test_another_reading_of_axi_agrees():
    registers = engine.registers(SMALL, LOOPS)
    banks = run_launch(engine.verilog(SMALL), [BANK], registers, max_cycles=5000, simulator="icarus")
    assert banks == [engine.expected(SMALL, BANK, LOOPS)]


@pytest.mark.parametrize("is_serial", [False, True])
@pytest.mark.parametrize(("kind", "bit"), [("failing_read", READ_ERROR), ("failing_write", WRITE_ERROR)])
def test_an_error_response_ends_an_endless_run_and_the_next_is_sound(device, kind, bit, is_serial):
    for number in 0, 7, 23:
        conditions = Conditions(**{kind: number}, stalls=0.2, is_serial=is_serial)
        outcome = run(device, rounds=FOR_EVER, conditions=conditions, max_cycles=50_000)
        assert (status(outcome), outcome.errors) == (Status.BUS_ERROR, bit)
    outcome = run(device)
    assert outcome.banks == [engine.expected(SMALL, BANK, LOOPS)] and not outcome.errors


def test_no_write_fails_unnoticed_not_even_the_last(device):
    """The lines are scattered, so each is a burst, and the status is the last."""
    registers = engine.registers(SMALL, [Loop(3, {"out": Walk(256, 256)})])
    outcomes = [
        engine.run(device, [BANK], registers, conditions=Conditions(failing_write=k)) for k in range(5)
    ]
    assert list(map(status, outcomes)) == [Status.BUS_ERROR] * 4 + [1]


def test_a_misaligned_base_is_refused_by_the_host_and_by_the_device(device):
    with pytest.raises(InputError, match="multiple of 4,096"):
        engine.registers(SMALL, LOOPS, base=64)
    outcome = engine.run(device, [BANK], engine.registers(SMALL, LOOPS) | BASES[0].writes(64))
    assert (outcome.banks, status(outcome), outcome.errors) == ([BANK], Status.RUNNING, MISALIGNED_BASE)


def test_max_cycles_is_exact(device):
    cycles = run(device).cycles
    assert run(device, max_cycles=cycles).cycles == cycles
    with pytest.raises(CycleLimitError, match=f"max_cycles={cycles - 1}"):
        run(device, max_cycles=cycles - 1)


def test_a_stuck_engine_is_reported_with_its_region(device, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 2000)
    with pytest.raises(TailraceError, match="stuck in region 2: nothing has moved for 2,000 cycles"):
        engine.run(device, [BANK], engine.registers(SMALL, [Loop(0), Loop(0), *LOOPS], hangs=True))


def test_an_access_beyond_the_bank_is_reported(device):
    with pytest.raises(TailraceError, match="address 0x800 of bank 0 goes beyond"):
        engine.run(device, [BANK], engine.registers(SMALL, [Loop(1, {"a": Walk(2048, 0)})]))


def test_an_interrupt_ends_the_simulation():
    def interrupt(cycles):
        raise KeyboardInterrupt

    registers = engine.registers(SMALL, LOOPS, rounds=FOR_EVER)
    with pytest.raises(KeyboardInterrupt), MappedDevice(engine.verilog(SMALL), SMALL) as device:
        engine.run(device, [BANK], registers, on_progress=interrupt)
    with pytest.raises(ValueError, match="closed file"):
        device.report("cycles")


@pytest.mark.slow
def test_a_long_run_moves_to_the_faster_simulator_and_ends_alike(device, monkeypatch):
    built, build = [], Bench.build
    monkeypatch.setattr(cluster, "_BYTES_BUILT_A_SECOND", math.inf)
    monkeypatch.setattr(cluster, "_OPTIMIZED_BUILD", 0)
    monkeypatch.setattr(Bench, "is_built", lambda self, long_run: False)
    monkeypatch.setattr(
        Bench, "build", lambda *args, long_run: built.append(long_run) or build(*args, long_run=long_run)
    )
    outcome = cluster.run(engine.verilog(SMALL), SMALL, [BANK], engine.registers(SMALL, LOOPS, rounds=50))
    assert built == [False, True] and outcome == run(device, rounds=50)
