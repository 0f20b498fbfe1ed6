import numpy as np
import pytest

import tailrace as tr
from tailrace.sim import stimulus
from tailrace.sim.replay import Recording


@pytest.fixture(scope="module")
def pipe():
    return tr.compile(lambda x, *, k: k * x, format="e5m6", ranges={"x": (-3, 100)})


def recorded(pipe):
    recording = Recording(pipe)
    for k in 2, 3, 3, 2:
        pipe.compute(recording, np.arange(20), k=k)
    return recording


def test_parameters_change_between_jobs(pipe):
    assert recorded(pipe).replay("icarus") == (80, 80)


def test_one_wrong_bit_is_found(pipe):
    recording = recorded(pipe)
    recording.replies[2][7, 0] ^= 1
    with pytest.raises(tr.TailraceError, match="step 3: 1 of 20 words are wrong, and word 7 is"):
        recording.replay("icarus")


def test_a_missing_tlast_is_found(pipe):
    recording = recorded(pipe)
    recording.jobs[0].last[:] = False
    with pytest.raises(tr.TailraceError, match="no tlast"):
        recording.replay("icarus")


def test_an_empty_recording_does_not_pass(pipe):
    with pytest.raises(tr.TailraceError, match="no word to compare"):
        Recording(pipe).replay("icarus")


def test_stimulus_reaches_the_ends_of_a_range_and_stays_inside(pipe):
    rng = np.random.default_rng(0)
    [x] = stimulus.batches(pipe, stimulus.parameters(pipe, {}, rng), rng)["extreme"]
    values = tr.Float(5, 6).decode(x)
    assert (values.min(), values.max()) == (-3, 100)


def test_stimulus_has_the_special_values_but_few_ordinary_nans():
    root = tr.compile(np.sqrt, format="binary32")
    batches = stimulus.batches(root, {}, np.random.default_rng(0))
    assert {0, 1 << 31, 1, 0x7F7FFFFF, 0x7F800000, 0xFF800000, 0x7FC00000} <= set(
        batches["extreme"][0].tolist()
    )
    assert np.count_nonzero(batches["ordinary"][0] >> 31) == 1
