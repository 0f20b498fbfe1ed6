import itertools

import numpy as np
import pytest

from tailrace.designs.art.argot import octree

SHAPE = (8, 3, 5)


def accepted(positions, weights, target, theta, corner, side):
    """The textbook's recursion, over every cube: rows of centre and luminosity."""
    inside = ((positions >= corner) & (positions < corner + side)).all(axis=1)
    if not inside.any():
        return []
    centre = np.average(positions[inside], axis=0, weights=weights[inside])
    if inside.sum() == 1 or side < theta * np.linalg.norm(centre - target):
        return [(*centre, weights[inside].sum())]
    corners = corner + np.array(list(itertools.product((0, side / 2), repeat=3)))
    return [row for each in corners for row in accepted(positions, weights, target, theta, each, side / 2)]


@pytest.mark.parametrize("theta", [0, 0.7, 1.5])
def test_a_cell_gets_the_rays_of_the_opening_angle(theta):
    random = np.random.default_rng(0)
    positions = np.vstack([random.uniform(0, SHAPE, (20, 3)), random.normal(2, 0.01, (5, 3))])
    luminosities = random.random((25, 2))
    tree = octree.build(positions, luminosities, SHAPE)
    batches = list(octree.walk(tree, SHAPE, theta, 50))
    assert max(len(batch.cells) for batch in batches) < 100
    cells, nodes = map(np.concatenate, zip(*batches, strict=True))
    for cell in 0, 37, 62, 119:
        target, mine = np.add(np.unravel_index(cell, SHAPE), 0.5), nodes[cells == cell]
        rows = zip(*tree.centres[:, mine], tree.luminosities[:, mine].sum(axis=0), strict=True)
        expected = accepted(positions, luminosities.sum(axis=1), target, theta, np.zeros(3), 8)
        np.testing.assert_allclose(sorted(rows), sorted(expected), rtol=1e-13)


def test_clustered_sources_make_few_nodes_and_coincident_ones_a_leaf():
    positions = np.array([[1, 1, 1], [1, 1, 1], [1 + 1e-9, 1, 1], [-1e4, 2, 2]])
    tree = octree.build(positions, np.array([[1.0], [2], [4], [8]]), SHAPE)
    assert sorted(tree.luminosities[0]) == [3, 4, 7, 8, 15]
    assert sorted(tree.luminosities[0, tree.sides == 0]) == [3, 4, 8]
