"""A generator against Python, and its hardware against its model."""

import numpy as np

from tailrace.sim.replay import Recording
from testbench.hw.fabric.test_axi import run


def columns(result):
    return result if isinstance(result, tuple) else (result,)


def in_python(function, *args, **kwargs):
    with np.errstate(all="ignore"):
        words = list(function(*args, **kwargs))
    is_tuple = bool(words) and isinstance(words[0], tuple)
    return tuple(map(np.array, zip(*words, strict=True))) if is_tuple else (np.array(words),)


def assert_same(got, wanted, tolerance=0):
    for own, other in zip(columns(got), columns(wanted), strict=True):
        assert own.shape == other.shape
        if tolerance:
            np.testing.assert_allclose(own, other, rtol=0, atol=tolerance)
        else:
            np.testing.assert_array_equal(own, other)


def assert_follows_its_model(hardware, *args, seed=0):
    """Its core, with random gaps and stalls, after a reset in the middle of a first run."""
    rng, call = np.random.default_rng(seed), Recording(hardware)
    hardware.compute(call, *args)
    (job,), (replies,) = call.jobs, call.replies
    words, wanted = ([int.from_bytes(x.tobytes(), "little") for x in own] for own in (job.words, replies))

    async def program(host):
        patience = 4 * (job.work or len(words) * hardware.interval) + 8 * len(wanted) + 400
        for cycles in (int(rng.integers(60, 120)), patience):
            given, found, is_valid = 0, [], False
            for cycle in range(cycles):
                if cycle % 40 == 0:
                    gaps, stalls = rng.choice([0, 0, 0.5, 0.9], 2)
                is_valid = given < len(words) and (is_valid or rng.random() >= gaps)
                word = words[given] if is_valid else -1
                host.set(
                    s_axis_tvalid=bool(is_valid), s_axis_tdata=word, s_axis_tlast=given == len(words) - 1
                )
                host.set(m_axis_tready=(is_ready := bool(rng.random() >= stalls)))
                if is_ready and host.get("m_axis_tvalid"):
                    found.append(host.get("m_axis_tdata"))
                if is_valid and host.get("s_axis_tready"):
                    given, is_valid = given + 1, False
                await host.tick()
                if len(found) == len(wanted) and cycles == patience:
                    break
            assert found == wanted[: len(found)]
            host.set(aresetn=0, s_axis_tvalid=0)
            await host.tick()
            host.set(aresetn=1)
        assert len(found) == len(wanted)

    run(hardware.core(), program)
