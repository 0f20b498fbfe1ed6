"""The forward pass of a small neural network, which tells three spiral arms apart."""

import numpy as np

import tailrace as tr


def classify(points, w1, b1, w2, b2, w3, b3):
    """The probability of each class, for each point."""
    hidden = np.maximum(points @ w1 + b1, 0)
    hidden = np.maximum(hidden @ w2 + b2, 0)
    scores = hidden @ w3 + b3
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def spirals():
    rng = np.random.default_rng(0)
    arm, radius = np.arange(600) % 3, rng.uniform(0.1, 1, 600)
    angle = 2 * np.pi / 3 * arm + 4 * radius + rng.normal(0, 0.2, 600)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), arm


def trained(width):
    """Random hidden layers, and a last one that is fitted by least squares."""
    rng, (points, arm) = np.random.default_rng(1), spirals()
    w1, b1 = rng.normal(size=(2, width)), rng.normal(0, 0.5, width)
    w2, b2 = rng.normal(0, width**-0.5, (width, width)), rng.normal(0, 0.1, width)
    features = np.c_[np.maximum(np.maximum(points @ w1 + b1, 0) @ w2 + b2, 0), np.ones(len(points))]
    last = np.linalg.lstsq(features, 8 * np.eye(3)[arm], rcond=1e-3)[0]
    return [array.astype(np.float32) for array in (w1, b1, w2, b2, last[:-1], last[-1])]


def arguments(side=128, width=96):
    grid = np.linspace(-1, 1, side, dtype=np.float32)
    return np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2), *trained(width)


if __name__ == "__main__":
    network = tr.program(classify, *arguments())
    points, arm = spirals()
    guesses = network.model(points.astype(np.float32), *arguments()[1:]).argmax(axis=1)
    print(f"{np.mean(guesses == arm):.1%} of the training points get their own arm")
