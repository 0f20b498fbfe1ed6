from types import SimpleNamespace

import numpy as np
import pytest

import tailrace as tr
from tailrace.report.roofline import roofline
from testbench.hw.programs import samples


def line(cycles, moved, speed):
    return SimpleNamespace(cycles=cycles, bytes_read=moved, bytes_written=0, operations_a_cycle=speed)


def test_lines_lie_by_their_intensity_and_speed_under_the_banks_in_use():
    program = tr.program(samples.axpy, *samples.arguments(samples.axpy, np.float32, n=99), budget=0.01)
    found = roofline(program, [line(300, 30_000, 10), line(100, 0, 1), line(100, 500, 0)])
    assert (found.bytes_a_cycle, found.operations_a_cycle) == (64, 6840)
    streaming, on_chip = found.dots
    assert streaming[1:] == pytest.approx((found.x_ticks["0.1"], found.y_ticks["10"], 0.6))
    assert on_chip[1:] == pytest.approx((1, found.y_ticks["1"], 0.2))
