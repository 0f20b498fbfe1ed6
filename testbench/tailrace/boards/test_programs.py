"""Programs on whole boards: the real host code, the link, the shell, LiteDRAM and its model of the chip."""

import functools
import random
from collections import Counter

import numpy as np
import pytest

import tailrace as tr
from tailrace.boards import dram
from tailrace.boards.session import open_device
from tailrace.boards.simulated import simulated_board
from tailrace.boards.top import BAUD, design_of
from tailrace.cores.errors import CycleLimitError
from testbench.tailrace.boards.relays import routed

pytestmark = pytest.mark.slow


def accumulate(x, y, turns, at):
    for _ in range(turns):
        y[1:] += x[:-1]
    return y[at]


def arrays(size):
    return np.random.default_rng(size).integers(-9999, 9999, (2, size), np.int16)


@functools.cache
def program():
    return tr.program(accumulate, *arrays(1000), 2, 5, part="ecp5-85k", budget={"luts": 10_000, "brams": 16})


def check(port, size):
    (x, y), (_, expected) = arrays(size), arrays(size)
    assert tr.run(program(), x, y, 3, -1, port=port) == accumulate(x, expected, 3, -1)
    assert np.array_equal(y, expected)


@pytest.fixture(scope="module")
def board():
    with simulated_board(design_of(program()), "ecpix5-85") as port:
        yield port


def test_a_program_runs_from_ddr3_over_ethernet_call_after_call(board):
    for size in 20_001, 1, 333:
        check(board, size)


@pytest.mark.parametrize("name", ["ulx3s-85f", "ecpix5-85", "artya7_100"])
def test_a_program_runs_over_a_serial_line_from_sdram_ddr3_and_block_ram(name):
    with simulated_board(design_of(program()), name, is_serial=True) as port:
        check(port, 2501)


def test_datagrams_that_are_lost_damaged_repeated_or_late_change_no_bit(board):
    rng, faults, late = random.Random(0), Counter(), {True: [], False: []}

    def tamper(data, is_to_board):
        kind = rng.choice(["lost", "damaged", "cut", "repeated", "late", *[None] * 25])
        faults[kind] += 1
        at, waiting = rng.randrange(len(data)), late[is_to_board]
        if kind == "late":
            waiting.append(data)
        changed = {
            "lost": [],
            "late": [],
            "damaged": [data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]],
            "cut": [data[:at]],
            "repeated": [data, data],
        }
        return changed.get(kind, [data]) + ([waiting.pop(0)] if waiting and rng.random() < 0.2 else [])

    with routed(board, tamper) as port:
        check(port, 9000)
    assert len(faults) == 6


def test_bytes_that_all_need_escaping_take_several_datagrams_a_frame(board):
    with open_device(design_of(program()), board, BAUD) as device:
        data = b"\xc0\xdb" * 4000 + bytes(1000) + b"\x01"
        device.write_memory(4096, data)
        assert device.read_memory(4096, len(data)) == data


def test_it_raises_as_numpy_would(board):
    with pytest.raises(IndexError, match=r"test_programs\.py"):
        tr.run(program(), *arrays(10), 1, 10, port=board)


def test_a_run_that_is_cut_short_leaves_the_board_fit_for_the_next(board):
    with pytest.raises(CycleLimitError, match="max_cycles=5,000"):
        tr.run(program(), *arrays(9000), 1 << 40, 0, port=board, max_cycles=5000)
    check(board, 77)


def test_another_program_is_refused(board):
    other = tr.program(lambda x: x[0], arrays(3)[0], part="ecp5-85k")
    with pytest.raises(tr.TailraceError, match=r"does not hold this .* but a build of accumulate"):
        tr.run(other, arrays(3)[0], port=board)


def test_arguments_beyond_the_memory_are_refused():
    for x in np.ones(40_000, np.int16), np.zeros(40_000, np.int16):  # by the host, and by the board
        with pytest.raises(MemoryError, match="more than the board's 128 KiB of block RAM"):
            tr.run(program(), x, x.copy(), 1, 0, port="simulated:artya7_100")


def test_a_lane_that_is_levelled_wrongly_fails_the_test_of_the_memory(board, monkeypatch):
    monkeypatch.setattr(dram, "centre", lambda is_sound: (1, 3))  # which suits only the first lane
    with pytest.raises(tr.TailraceError, match="words read back wrong"):
        check(board, 1)


def test_a_chip_that_is_not_initialised_has_no_eye(board):
    with open_device(design_of(program()), board, BAUD) as device:
        steps = device.description["controller"]["steps"]
        steps[:] = [step for step in steps if step[0] != "command_issue"]
        with pytest.raises(tr.TailraceError, match="reads soundly at no delay"):
            dram.start(device)


def conjugate_gradient(a, b, tolerance):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rr = r @ r
    while rr > tolerance**2:
        ap = a @ p
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr, old = r @ r, rr
        p = r + rr / old * p
    return x


def test_conjugate_gradient_on_4_mb_gives_the_models_bits():
    rng, size = np.random.default_rng(0), 1024
    noise = rng.standard_normal((size, size), np.float32)
    a, b = noise + noise.T + 1000 * np.eye(size, dtype=np.float32), rng.standard_normal(size, np.float32)
    solver = tr.program(conjugate_gradient, a, b, 1e-3, part="ecp5-85k")
    x = tr.run(solver, a, b, 1e-3, port="simulated")
    assert a.nbytes == 4 << 20 and x.tobytes() == solver.model(a, b, 1e-3).tobytes()
    assert np.linalg.norm(a @ x - b) < 2e-3
