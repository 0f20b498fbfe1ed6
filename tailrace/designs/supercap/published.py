"""The paper's three kernels, each a formula in one floating-point format."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import erf

from tailrace import Float
from tailrace.kit.chains import PairEngine, pair_engine

# Below this r², in bohr², a pair's term equals its limit at zero in any format.
_TOUCHING = 2.0**-60


def k0(target: Any, source: Any) -> Any:
    """The term of zero in-plane wave vector, over −2√π / (α S). `height` is α z."""
    z = source.height - target.height
    return source.charge * (np.exp(-z * z) + np.sqrt(np.pi) * z * erf(z))


def short_range(
    target: Any, source: Any, *, box: Any, cutoff_squared: Any, alpha: Any, touching: float
) -> Any:
    """(erfc(α r) − erfc(η r)) / r, for the nearest image. `spread` is 1/η², and 0 for a point charge.

    Positions lie within one box, whose edge is infinite where it is not periodic. A pair counts as
    at least `touching` in r².
    """
    apart = abs(source.position - target.position)
    apart = np.minimum(apart, box - apart)
    r_squared = np.maximum(np.dot(apart, apart), touching)
    inverse_r = r_squared**-0.5
    r = r_squared * inverse_r
    eta = (target.spread + source.spread) ** -0.5
    return np.where(
        r_squared < cutoff_squared, source.charge * (erf(eta * r) - erf(alpha * r)) * inverse_r, 0
    )


def modes(target: Any, source: Any) -> Any:
    """Both passes over the other modes. `vector` is an atom's position, or a mode's wave vector.

    From atoms, with amplitudes (q, 0) and weight 1, a mode gets its structure factors C and T. From
    modes, with amplitudes (C, T), an atom gets its potential as the first result.
    """
    phase = np.dot(target.vector, source.vector)
    along_cos, along_sin = source.amplitude
    wave = along_cos * np.cos(phase) + along_sin * np.sin(phase)
    return source.weight * wave, along_cos * np.sin(phase)


_FIELDS: dict[str, dict[str, tuple[int, ...]]] = {
    "k0": {"height": (), "charge": ()},
    "short_range": {"position": (3,), "spread": (), "charge": ()},
    "modes": {"vector": (3,), "weight": (), "amplitude": (2,)},
}
KERNELS = tuple(_FIELDS)


def engine(kernel: str, format: Float, **options: Any) -> PairEngine:
    """The engine of that kernel. Its last field is the one that changes with the charges."""
    near = partial(short_range, touching=max(_TOUCHING, 2.0 ** (1 - format.bias)))
    function: Any = {"k0": k0, "short_range": near, "modes": modes}[kernel]
    fields = _FIELDS[kernel]
    options |= {"shapes": {"box": (3,)}, "pairing": "others"} if function is near else {"pairing": "all"}
    return pair_engine(function, fields=fields, varying=list(fields)[-1], format=format, **options)
