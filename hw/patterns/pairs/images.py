"""Recognises a minimum image in a pair kernel by what it does, however it is written.

As a source moves away from its target along an axis, the image is a step of the kernel that follows the
separation in a straight line, and later does so again from another origin. That origin is the period.
"""

from collections.abc import Mapping

import numpy as np

from tailrace.cores.tables.curve import Reals
from tailrace.hw.hls.exact import estimates
from tailrace.hw.hls.kernel import Node
from tailrace.hw.patterns.pairs.kernel import ROLES, PairKernel

FAR_PROBES = 128
# Slopes are measured over this share of the cutoff, and are the same if they agree to that share.
STEP, TOLERANCE = 1 / 16, 1e-6


def image_period(
    pair: PairKernel,
    position: str,
    axis: int,
    records: Mapping[str, Reals],
    parameters: Mapping[str, Reals],
    cutoff: float,
) -> float | None:
    """The least period beyond the cutoff that the kernel has within the records' extent, if there is any."""
    points = records[position].reshape(len(records[position]), -1)
    extent = float(np.ptp(points[:, axis]))
    step = STEP * min(cutoff, extent)
    if not step:
        return None
    far = np.geomspace(3 * step, extent - step / 2, FAR_PROBES)
    # The fourth probe is the second again, with both records moved.
    apart = np.concatenate([step * np.array([1, 2, 3, 2]), far, far + step / 2])
    along = np.arange(points.shape[1])[:, np.newaxis] == axis
    target = points.min(axis=0)[:, np.newaxis] + along * step * (np.arange(len(apart)) == 3)
    # A little to the side, no function of the distance alone is a straight line.
    places = {"target": target, "source": target + np.where(along, apart, step)}

    inputs: dict[Node, Reals] = {}
    given = [(parameter, parameters[parameter.name]) for parameter in pair.kernel.parameters]
    for row, role in zip((0, -1), ROLES, strict=True):
        given += [(field, records[name][row]) for name, field in pair.fields[role].items()]
    for variable, values in given:
        inputs |= {
            node: np.full(len(apart), x)
            for node, x in zip(variable.nodes.flat, np.ravel(values), strict=True)
        }
    for role in ROLES:
        inputs.update(zip(pair.fields[role][position].nodes.flat, places[role], strict=True))

    periods = []
    with np.errstate(all="ignore"):
        for node, value in estimates(pair.kernel.nodes, inputs, apart.shape, wraps=True).items():
            if node.is_boolean or not value[1] - value[0]:
                continue
            # The step's value as a separation, which is what it equals for a near pair.
            seen = step + (value - value[0]) * step / (value[1] - value[0])
            if np.all(np.abs(seen[:4] - apart[:4]) <= TOLERANCE * step):
                before, after = seen[4:].reshape(2, -1)
                slopes = (after - before) / (step / 2)
                origins = (far - before * np.sign(slopes))[np.abs(np.abs(slopes) - 1) <= TOLERANCE]
                periods += origins[origins > cutoff].tolist()
    return min(periods, default=None)
