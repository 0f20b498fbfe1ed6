import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.hardware.assembly import Assembly
from tailrace.hw.patterns.pairs.driver import Driver
from tailrace.hw.patterns.pairs.jobs import Records, plan_jobs
from tailrace.sim.counting import CountingHost
from tailrace.sim.host import DeviceHost


def wide(target, source):
    return tr.cast(source.x - target.x, "q16.16")


def mutual(target, source, *, k):
    return source.x + k, target.x + k


class Two(Assembly):
    """One engine with words of several beats and a short queue, and one that replies at the full rate."""

    def __init__(self):
        engines = {
            "wide": tr.all_pairs(wide, shapes={"x": (17,)}, lanes=2, capacity=8, format="q16.16"),
            "mutual": tr.all_pairs(
                mutual, shapes={"x": ()}, lanes=8, capacity=128, format="q8.8", symmetric=True
            ),
        }
        super().__init__("two", engines)

    def compute(self, host, counts):
        programs = {}
        for name, count in counts.items():
            engine, everyone = self.engines[name], range(count)
            size = count * engine.cluster
            records = Records(
                count,
                {"x": np.zeros((size, *engine.fields["x"].shape), np.uint64), "present": np.ones(size, bool)},
            )
            jobs, driver = (
                plan_jobs(engine, records, everyone, everyone, reacts=name == "mutual"),
                Driver(engine),
            )
            parameters = {p.name: p.encode(1.0) for p in engine.kernel.parameters}
            programs[name] = driver.run(jobs, driver.zeros(count), parameters=parameters)
        host.run(programs)


@pytest.fixture(scope="module")
def two():
    return Two()


@pytest.mark.parametrize("counts", [{"wide": 2}, {"wide": 40}, {"mutual": 150}, {"wide": 30, "mutual": 150}])
def test_it_counts_what_the_rtl_does(two, counts):
    assert min(two.engines["wide"].gear_in.beats, two.engines["wide"].gear_out.beats) > 1
    counting = CountingHost(two)
    with DeviceHost(two) as device:
        for host in counting, device:
            two.compute(host, counts)
    assert counting.work == device.work
    assert counting.cycles == pytest.approx(device.cycles, rel=0.02, abs=1)
    assert dict(counting.busy) == pytest.approx(dict(device.busy), rel=0.03, abs=1)
