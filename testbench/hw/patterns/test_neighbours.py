"""The neighbour search, against the distance of every pair."""

import numpy as np
import pytest

from tailrace.hw.patterns.pairs.neighbours import Neighbours, clustered, wrapped


@pytest.mark.parametrize("periods", [(0, 0, 0), (4, 4.5, 0), (4, 4, 4)])
@pytest.mark.parametrize(("span", "cluster"), [(5, 1), (1, 2), (2, 3), (1, 7), (3, 5)])
def test_no_near_pair_is_lost_even_at_half_the_period(periods, span, cluster):
    periods = np.array(periods, float)
    points = wrapped(np.random.default_rng(cluster).uniform(0, 7, (403, 3)), periods)
    order, is_present = clustered(points, span * cluster, cluster)
    assert sorted(order[is_present]) == list(range(403)) and len(order) % cluster == 0
    points, count = points[order], len(order) // cluster
    apart = points - points[:, None]
    apart -= periods * np.rint(apart / np.where(periods > 0, periods, 1))
    is_near = (np.linalg.norm(apart, axis=-1) <= 2).reshape(count, cluster, count, cluster).any(axis=(1, 3))
    near, listed = Neighbours(points, 2, periods, cluster), np.zeros_like(is_near)
    for first in range(0, count, span):
        for start, stop, _ in near(range(first, min(first + span, count))):
            listed[first : first + span, start:stop] = True
    assert listed[is_near].all()
    if cluster == 7:
        assert np.array_equal(listed, is_near)


def test_each_near_image_is_listed():
    periods = np.array([4, 4.5, 0])
    points = wrapped(np.random.default_rng(0).uniform(0, 7, (200, 3)), periods)
    points = points[clustered(points, 5, 5)[0]]
    near, clusters = Neighbours(points, 2, periods, 5), points.reshape(-1, 5, 3)
    for number, own in enumerate(clusters):
        listed = {
            (k, image)
            for start, stop, image in near.by_image(range(number, number + 1))
            for k in range(start, stop)
        }
        for x, y in np.ndindex(3, 3):
            shifted = clusters + np.array([0, 1, -1])[[x, y, 0]] * periods
            is_near = (np.linalg.norm(shifted[:, :, None] - own, axis=-1) <= 2).any(axis=(1, 2))
            assert {(k, x + 4 * y) for k in np.flatnonzero(is_near)} <= listed


def test_no_cluster_spans_two_sheets():
    points = np.random.default_rng(0).uniform(0, 20, (903, 3))
    points[:, 2] = np.arange(903) % 3 * 4
    order, is_present = clustered(points, 8, 8)
    assert sorted(order[is_present]) == list(range(903))
    assert not np.ptp(points[order, 2].reshape(-1, 8), axis=1).any()
