import numpy as np

RADIUS = 6


def orbitals(count=6, points=31):
    r, k = np.linspace(0, RADIUS, points), np.arange(1, count + 1)[:, np.newaxis]
    return np.sin(k * r / 3) * r * np.exp(-r / k)


def tuples(count, functions=6, orders=3):
    return np.random.default_rng(0).integers([functions] * 4 + [orders], size=(count, 5))
