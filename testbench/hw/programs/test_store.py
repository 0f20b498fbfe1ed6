"""Programs whose memory lies in a store of chunks."""

import functools

import numpy as np
import pytest

import tailrace as tr
from tailrace.export import build
from tailrace.hw.fabric.chunks.paging import ENTRY
from tailrace.hw.fabric.chunks.script import plan_script
from tailrace.hw.programs.store import Latency
from tailrace.sim.programs import simulate_program
from tailrace.sim.runner import run_launch

RNG = np.random.default_rng(0)
TABLE = RNG.integers(1000, size=40_000, dtype=np.int32)
PLACES = (np.arange(10_000)[::-1] * 4 + RNG.integers(4, size=10_000)).astype(np.int32)


def looked_up(table, places):
    return table[places] + 1


def script(table, places):
    return {"table": tr.Reads(places)}


@functools.cache
def program():
    return tr.program(looked_up, TABLE, PLACES, budget={"luts": 8000})


def simulate(stored, **options):
    result, outcome = simulate_program(stored, (TABLE, PLACES), options)
    np.testing.assert_array_equal(result, looked_up(TABLE, PLACES))
    return outcome


@pytest.mark.slow
def test_a_script_hides_a_remote_store_that_is_larger_than_memory():
    store = tr.Store(memory="64k")
    stored = program().with_store(store, script)
    led, again, other = (simulate(stored, latency="remote", seed=seed) for seed in (0, 0, 1))
    assert led.cycles == again.cycles != other.cycles
    assert led.cycles == pytest.approx(stored.forecast(TABLE, PLACES, latency="remote").cycles, rel=0.2)
    assert led.cycles < 8 * Latency.REMOTE.cycles[0]
    assert led.traffic.evicted_chunks > 200 and led.traffic.missed_chunks == 0


@pytest.mark.slow
def test_a_latency_brings_pagers_and_without_one_the_hardware_is_the_same():
    stored = program().with_store(script=script)
    assert tr.verilog(stored) == tr.verilog(program())
    near, far = simulate(stored), simulate(stored, latency="local")
    read, write = Latency.LOCAL.cycles
    assert near.traffic is None
    assert far.cycles == pytest.approx(near.cycles + 2 * read + write, rel=0.07)


@pytest.mark.slow
def test_any_host_can_launch_it():
    stored, table, places = program().with_store(tr.Store(memory=4096)), TABLE[:2000], PLACES[-60:]
    job = stored.launch(table, places)
    banks = run_launch(build(stored).verilog, job.banks, job.registers, max_cycles=50_000, simulator="icarus")
    np.testing.assert_array_equal(job.result(banks), looked_up(table, places))


@pytest.mark.parametrize("slots", [24, 60, 1000])
def test_a_script_never_evicts_a_chunk_before_its_last_use(slots):
    """A pager that is as eager as the leads allow still finds each chunk."""
    reads = np.abs(np.arange(3000) // 10 + RNG.integers(-8, 8, size=3000))
    entries = [ENTRY.from_bits(each) for each in plan_script(reads, slots).entries.tolist()]
    held, issued, reached = {}, 0, 0
    for chunk in reads.tolist():
        while issued < len(entries) and issued - reached <= entries[issued].lead:
            held[entries[issued].slot] = entries[issued].chunk, issued + 1
            issued += 1
        reached = max(reached, max(number for own, number in held.values() if own == chunk))
    assert issued == len(entries) and max(held) < slots


@pytest.mark.parametrize(
    ("store", "reads", "message"),
    [
        ({"memory": 100}, {}, "must hold 4 chunks"),
        ({"memory": "lots"}, {}, "a number of bytes"),
        ({"chunk": 3}, {}, "power of two"),
        ({"in_place": "maybe"}, {}, "true or false"),
        ({"memory": "1M"}, {"tables": tr.Reads([0])}, "the arrays are table, places"),
        ({"memory": "1M"}, {"table": tr.Reads([0], [1, 2])}, "equally long"),
    ],
)
def test_bad_settings_are_refused(store, reads, message):
    with pytest.raises(tr.InputError, match=message):
        program().with_store(tr.Store(**store), lambda *_: reads).launch(TABLE, PLACES)
