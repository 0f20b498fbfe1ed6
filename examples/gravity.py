"""The acceleration of each of 200 bodies by all the others, on eight lanes in binary32."""

import numpy as np

import tailrace as tr


def pull(target, source, *, softening):
    d = source.position - target.position
    return source.mass * d * (np.dot(d, d) + softening**2) ** -1.5


engine = tr.all_pairs(pull, shapes={"position": (3,), "mass": ()}, lanes=8, capacity=4096, format="binary32")

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    xyz, mass = rng.normal(size=(200, 3)), rng.uniform(0.5, 2, 200)
    acceleration = tr.simulate(engine, position=xyz, mass=mass, softening=0.01)
    d = xyz - xyz[:, np.newaxis]
    expected = np.einsum("j,ijk,ij->ik", mass, d, (np.sum(d * d, axis=2) + 0.01**2) ** -1.5)
    print(f"largest error against NumPy: {abs(acceleration - expected).max() / abs(expected).max():.1e}")
