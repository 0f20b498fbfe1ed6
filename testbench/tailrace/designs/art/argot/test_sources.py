import numpy as np
import pytest

from tailrace import InputError
from tailrace.designs.art.argot.sources import MOST_SOURCES, Sources

TWO = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("positions", "luminosities", "expected"),
    [
        (TWO[0], 7, [[7, 7]]),
        (TWO[0], [7], [[7, 7]]),
        (TWO[0], [7, 8], [[7, 8]]),
        (TWO, 7, [[7, 7], [7, 7]]),
        (TWO, [7, 8], [[7, 7], [8, 8]]),
        (np.array(TWO, ">f4", order="F"), np.array([[7, 8], [9, 0]], np.uint8), [[7, 8], [9, 0]]),
        ([], [], []),
    ],
)
def test_each_spelling_gives_a_row_a_source(positions, luminosities, expected):
    sources = Sources.of(positions, luminosities, 2, "gas.npz")
    assert sources.positions.tolist() == TWO[: len(expected)]
    assert sources.luminosities.tolist() == expected
    assert sources.positions.dtype == sources.luminosities.dtype == np.float64


@pytest.mark.parametrize(
    ("positions", "luminosities", "message"),
    [
        ([1, 2], 1, r"positions has shape \(2,\)"),
        (np.transpose(TWO), 1, r"positions has shape \(3, 2\)"),
        ([[1, 2, 3], [4, 5]], 1, "the rows of positions differ"),
        (["1", "2", "3"], 1, "positions holds str"),
        (TWO, 1j, "luminosities holds complex128"),
        (TWO, None, "luminosities holds object"),
        (TWO, [1, 2, 3], r"luminosities has shape \(3,\).*\(2,\).*\(2, 3\)"),
        (TWO, [[1, 2], [3, 4]], r"luminosities has shape \(2, 2\)"),
        ([[1, 2, 3], [4, np.nan, 6]], 1, "positions has nan for source 1"),
        (TWO, [1, -2], "luminosities has -2.0 for source 1"),
        (TWO, [np.inf, 1], "luminosities has inf for source 0"),
        (TWO, [1, np.nan], "luminosities has nan for source 1"),
        (np.broadcast_to(0.0, (MOST_SOURCES + 1, 3)), 1, "positions has 1,048,577 sources"),
    ],
)
def test_a_fault_is_named(positions, luminosities, message):
    with pytest.raises(InputError, match=f"^gas.npz: {message}"):
        Sources.of(positions, luminosities, 3, "gas.npz")
