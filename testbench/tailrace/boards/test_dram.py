import numpy as np
import pytest

from tailrace.boards.dram import centre


@pytest.mark.parametrize(
    ("scan", "chosen"),
    [
        (["00000000", "00111000"], (1, 3)),
        (["10011111", "01100000"], (0, 5)),
        (["00000001", "00000000"], (0, 7)),
        (["11000011", "00011100"], (1, 4)),
    ],
)
def test_a_lane_gets_the_middle_of_its_widest_eye(scan, chosen):
    assert centre(np.array([list(row) for row in scan]) == "1") == chosen
