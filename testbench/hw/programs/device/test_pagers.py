"""The pagers, under the hand-made engine. Their tables are so small that chunks keep evicting each other."""

import numpy as np
import pytest

from tailrace.hw.fabric.chunks.paging import ENTRY, SETTINGS, PagerPlan
from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.device.registers import pager_registers
from tailrace.hw.programs.image import joined, striped
from tailrace.hw.programs.store import Latency
from tailrace.sim.cluster import wait
from tailrace.sim.memory_mapped import Conditions, MappedDevice
from tailrace.sim.store import ChunkStore, DeviceChunks, Distant
from testbench.hw.programs.device import engine
from testbench.hw.programs.device.engine import STRIPED, Loop, Walk

PAGER = PagerPlan(bank=STRIPED.bank, chunk=4, slots=16, ahead=8)
CHUNK_BYTES = PAGER.chunk * STRIPED.line_bytes


def device_at(latency, simulator="verilator"):
    return MappedDevice(engine.verilog(STRIPED, PAGER), STRIPED, simulator, distant=Distant(PAGER, latency))


def run(device, loops, size, script=(), *, spare=4, seed=0, **conditions):
    """The outcome, and the memory that it should have. The script has rows of chunk, slot and lead."""
    bank = engine.random_bank(size, seed)
    entries = np.array(
        [ENTRY.const(dict(zip(ENTRY.members, x, strict=True))).as_bits() for x in script], "<u8"
    )
    tail = entries.tobytes() + bytes(-entries.nbytes % PAGER.chunk_bytes)
    banks = [each + tail for each in striped(np.frombuffer(bank, np.uint8), STRIPED.dram)]
    settings = SETTINGS.const({"script": size // CHUNK_BYTES, "entries": len(entries), "spare": spare})
    registers = engine.registers(STRIPED, loops)
    registers |= pager_registers(engine.engine_ports(STRIPED), 2)[0].writes(settings.as_bits())
    with ChunkStore([joined(banks, STRIPED.dram)], CHUNK_BYTES, None) as store:
        device.start(banks, registers, Conditions(seed=seed, **conditions), 0, DeviceChunks(store, 0))
        wait({0: device}, latency=10**6)
        outcome = device.outcome()
    return outcome, joined(outcome.banks, STRIPED.dram)[:size], engine.expected(STRIPED, bank, loops)


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("latency", "conditions"),
    [
        (Latency.NONE, {}),
        (Latency.NONE, {"stalls": 0.4}),
        (Latency.LOCAL, {"stalls": 0.1, "is_serial": True}),
    ],
    ids=str,
)
def test_no_script_changes_a_result(latency, conditions):
    """Each run has other contents, so a chunk that outlived a run would show."""
    with device_at(latency) as device:
        for seed, span in enumerate([512, 4096, 512, 1024] * 2):
            rng = np.random.default_rng([seed, len(conditions)])
            loops = engine.random_loops(STRIPED, rng, span, 60)
            script = rng.integers([5 * span // CHUNK_BYTES, 16, 40], size=(40 * (seed % 4), 3)).tolist()
            _, memory, wanted = run(device, loops, 5 * span, script, spare=1 + seed, seed=seed, **conditions)
            np.testing.assert_array_equal(memory, np.frombuffer(wanted, np.uint8))


def test_a_script_hides_the_latency_and_every_word_is_counted():
    count, read, write = 64, *Latency.REMOTE.cycles
    loop = Loop(count * CHUNK_BYTES // 4, {"a": Walk(1024, 4), "out": Walk(16384, 4)})
    script = [(8 + k, 4 + k % 12, 8) for k in range(count)]
    with device_at(Latency.REMOTE) as device:
        (alone, *_), (led, memory, wanted) = (run(device, [loop], 32768, each) for each in ((), script))
    assert memory.tobytes() == wanted
    assert alone.cycles == pytest.approx(count * read + write, rel=0.03)
    assert led.cycles < alone.cycles / 5
    assert (alone.traffic.missed_chunks, led.traffic.missed_chunks) == (count, 0)
    words = count * CHUNK_BYTES // STRIPED.dram.word_bytes
    assert alone.traffic.written_chunks == count + 1  # with the status
    assert (alone.traffic.store_words, alone.traffic.memory_words) == (2 * words + 2, 2 * words)
    waited = alone.traffic.read_cycles + alone.traffic.write_cycles
    assert 0.99 * alone.cycles < waited < alone.cycles == sum(each.cycles for each in alone.regions)


@pytest.mark.parametrize("failure", ["failing_read", "failing_write"])
def test_an_error_response_of_the_store_ends_the_run(failure):
    with device_at(Latency.LOCAL) as device:
        loop = Loop(100, {"a": Walk(1024, 4), "out": Walk(2048, 4)})
        outcome, memory, _ = run(device, [loop], 4096, **{failure: 2})
    assert outcome.errors and memory[:4].view("<u4")[0] == Status.BUS_ERROR


@pytest.mark.slow
def test_icarus_counts_the_same():
    loop, outcomes = Loop(100, {"a": Walk(1024, 4), "out": Walk(1024, 4)}), []
    for simulator in "verilator", "icarus":
        with device_at(Latency.LOCAL, simulator) as device:
            outcomes.append(run(device, [loop], 4096, [(8, 5, 3), (9, 6, 3)])[0])
    assert outcomes[0] == outcomes[1]
