"""The filter of a symmetric `all_pairs` on examples/lennard_jones.py: square arrays beside lines of lanes."""

import runpy
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import tailrace as tr
from benchmarks.support import heading, row
from tailrace.sim.host import DeviceHost

LANES = (17, 16, 65, 64)


def main() -> None:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "lennard_jones.py"))
    xyz, box, cutoff = example["positions"](), example["BOX"], example["CUTOFF"]
    within = len(KDTree(xyz % box, boxsize=box).query_pairs(cutoff))
    heading("lanes", ["cluster", "pairs computed", "within the cutoff", "cycles"])
    results = []
    for lanes in LANES:
        engine = tr.all_pairs(example["lennard_jones"], lanes=lanes, **example["OPTIONS"])
        with DeviceHost(engine) as host:
            results.append(host.call(position=xyz))
        pairs = host.work
        row(str(lanes), engine.cluster, pairs, f"{within / pairs:.0%}", host.cycles)
    assert all(np.array_equal(results[0], other) for other in results)

    heading("in a program, lanes", ["cycles"])
    for lanes in 1, 16:
        engine = tr.all_pairs(example["lennard_jones"], lanes=lanes, **example["OPTIONS"])
        run = tr.profile(tr.program(lambda x, forces=engine: forces(position=x), xyz, budget=0.1), xyz)
        assert np.array_equal(run.result, results[0])
        row(str(lanes), run.cycles)


if __name__ == "__main__":
    main()
