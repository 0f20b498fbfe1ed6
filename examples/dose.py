"""The energy that parallel beams of X-rays leave in a body: Beer and Lambert's law, along each ray.

`python examples/dose.py` turns a beam about a phantom, in simulated RTL.
"""

import numpy as np

import tailrace as tr

DOSE = tr.Fixed(8, 40, signed=False, rounding="floor", overflow="wrap")


def absorb(depth, length, weight, mu):
    """A ray carries the optical depth behind it. A cell absorbs mu times the beam at mid-segment."""
    tau = mu * length
    return depth + tau, tr.cast(weight * mu * np.exp(-(depth + tau / 2)), DOSE)


def kernel(fuse=True):
    ranges = {"depth": (0, 1e6), "length": (0, 2), "weight": (0, 1), "mu": (0, 100)}
    return tr.compile(absorb, format="e8m15", ranges=ranges, fuse=fuse)


def build(**sizes):
    """It is called as `dose(mu, beams)`, with each cell's attenuation and the beams' vectors."""
    tracer = tr.rays(kernel(), **sizes)

    def dose(cells, schedule, gain):
        totals = np.empty(schedule.size, np.uint64)
        tracer.sweep(cells, schedule, totals, gain)
        return totals

    def prepare(mu, beams, *, devices):
        tiling = tracer.tiling(np.shape(mu), devices)
        shares = zip(tiling.cells(mu=mu), tiling.schedules(beams), strict=True)
        return [(cells, schedule, 1 / len(beams)) for cells, schedule in shares], tiling

    def finish(totals, tiling):
        return DOSE.decode(tiling.mesh(totals))

    (example,), _ = prepare(np.zeros((32, 32, 32)), turn(16), devices=1)
    return tr.program(dose, *example).with_host(prepare, finish, devices=tracer.topology)


def turn(count):
    """Beams from all around the z axis."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def phantom(side):
    """A cylinder of water with a rod of bone."""
    x, y, _ = np.indices((side,) * 3) / (side - 1) - 0.5
    return np.select([np.hypot(x - 0.15, y) < 0.1, np.hypot(x, y) < 0.45], [12.0, 4.0]) / side


if __name__ == "__main__":
    run = tr.profile(build(block=16, lanes=4), phantom(16), turn(32))
    print(f"{run.cycles:,} cycles; the dose along a line through the rod:")
    print(np.round(run.result[:, 8, 8], 4))
