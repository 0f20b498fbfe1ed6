import subprocess
import sys
from pathlib import Path

import pytest

from tailrace import TailraceError
from tailrace.hw.fabric.chunks.store import Chunk, Partition, Store

FIRST, SECOND = Partition.DATA.first, Partition.DATA.first + 1

# Each rank adds to a counter under the writer's lock, and then meets a chunk that the other holds.
RANKS = """
from tailrace import TailraceError
from tailrace.hw.fabric.chunks.store import Chunk, Partition
from tailrace.sim.mpi import ranks
from tailrace.sim.spread import SpreadStore

peers, ids = ranks(), [Partition.DATA.first + 1]
store = SpreadStore(peers)
store.create(Partition.DATA, 3, 64, [Chunk(7, b"seven"), Chunk(0, b"0")])
for _ in range(200):
    store.acquire(ids, write=True)
    store.put(ids, [Chunk(1, b"%d" % (int(store.get(ids)[0].data) + 1))])
    store.release(ids, write=True)
peers.barrier()
assert store.read([ids[0] - 1, ids[0]]) == [Chunk(7, b"seven"), Chunk(1, b"400")]
store.acquire(ids)
store.patience = 0.05
for attempt in lambda: store.write(ids, [Chunk(0, b"x")]), lambda: store.read([ids[0] + 1]):
    try:
        attempt()
    except TailraceError as error:
        print(error, flush=True)
store.close()
"""


@pytest.fixture
def store():
    store = Store()
    store.create(Partition.DATA, 2, 64, [Chunk(1, b"a"), Chunk(2, b"b")])
    return store


def test_readers_share_a_chunk_and_keep_a_writer_out(store):
    store.acquire([SECOND, SECOND])
    assert store.read([SECOND]) == [Chunk(2, b"b")]
    for _ in range(2):
        with pytest.raises(TailraceError, match="0x10000001 is in use"):
            store.write([FIRST, SECOND], [Chunk(0, b"x")] * 2)
        store.release([SECOND])
    assert store.read([FIRST]) == [Chunk(1, b"a")]
    store.write([SECOND], [Chunk(3, b"c")])
    assert store.read([SECOND]) == [Chunk(3, b"c")]


@pytest.mark.parametrize("write", [False, True])
def test_a_writer_keeps_all_others_out(store, write):
    store.acquire([FIRST], write=True)
    with pytest.raises(TailraceError, match="in use"):
        store.acquire([FIRST], write=write)


def test_a_new_shelf_is_empty_and_leaves_the_others(store):
    store.create(Partition.SCRIPT, 1, 64, [Chunk(0, b"s")])
    store.create(Partition.DATA, 2, 64)
    assert store.read([0]) == [Chunk(0, b"s")]
    with pytest.raises(TailraceError, match="no chunk 0x10000000"):
        store.read([FIRST])


def test_the_locks_hold_across_ranks():
    line = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "-c", RANKS]
    done = subprocess.run(line, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("0x10000001 is in use") == done.stdout.count("no chunk 0x10000002") == 2
