import random
import socket
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr
from tailrace.boards import link
from tailrace.boards.host import BoardHost
from tailrace.boards.simulated import simulated_board
from tailrace.boards.top import design_of
from tailrace.designs import load
from testbench.tailrace.boards.relays import relayed

slow = pytest.mark.slow
X = np.random.default_rng(0).integers(0, 1 << 16, (2, 1500))


def scale(x, y, *, k):
    return k * x + y


PIPE = tr.compile(scale, format=tr.Fixed(16, 0, overflow="wrap"), part="ecp5-85k")


@pytest.fixture(scope="module")
def board():
    with simulated_board(design_of(PIPE)) as port:
        yield port


def test_a_kernel_gives_the_models_bits_run_after_run(board):
    for k, count in (3, 1500), (0xC0DB, 1), (5, 0):
        x, y = X[:, :count]
        assert np.array_equal(
            tr.run(PIPE, x, y, k=k, raw=True, port=Path(board)), PIPE.model(x, y, k=k, raw=True)
        )


@slow
def test_the_places_in_the_streams_wrap_round(board):
    x, y = np.tile(X, 25)
    assert np.array_equal(tr.run(PIPE, x, y, k=7, raw=True, port=board), PIPE.model(x, y, k=7, raw=True))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 6))])
def test_bytes_that_are_lost_changed_or_repeated_change_no_bit(board, seed):
    rng, faults = random.Random(seed), []

    def tamper(data):
        for _ in range(sum(rng.random() < 1.5e-3 for _ in data)):
            at, kind = rng.randrange(len(data) + 1), len(faults) % 4
            faults.append(kind)
            data = (
                data[:at]
                + [b"", bytes([rng.randrange(256)]), b"\xc0", data[at : at + 1] * 2][kind]
                + data[at + 1 :]
            )
        return data

    with relayed(board, tamper) as port:
        x, y = X[:, :800]
        assert np.array_equal(tr.run(PIPE, x, y, k=3, raw=True, port=port), PIPE.model(x, y, k=3, raw=True))
    assert len(faults) >= 4


def test_frames_that_come_again_later_change_no_bit(board):
    rng, seen = random.Random(0), []

    def tamper(data):
        """A request passes in one piece. The first of them resets the design."""
        if len(data) > 15 and data[0] == data[-1] == 0xC0:
            seen.append(data)
            return data + rng.choice([seen[0], rng.choice(seen)])
        return data

    with relayed(board, tamper) as port:
        assert np.array_equal(tr.run(PIPE, *X, k=3, raw=True, port=port), PIPE.model(*X, k=3, raw=True))
    assert len(seen) >= 8


@pytest.mark.parametrize(("budget", "message"), [(0, "no board answers on"), (3000, "has stopped answering")])
def test_a_silent_board_is_an_error(board, monkeypatch, budget, message):
    passed = []

    def tamper(data):
        passed.append(len(data))
        if sum(passed) <= budget:
            return data
        monkeypatch.setattr(link, "PATIENCE", 0.3)
        return b""

    monkeypatch.setattr(link, "PATIENCE", 2.0 if budget else 0.3)
    with relayed(board, tamper) as port, pytest.raises(tr.TailraceError, match=message):
        tr.run(PIPE, *X, k=3, raw=True, port=port)


def test_a_board_that_lost_its_session_is_an_error(board):
    with BoardHost(PIPE, board) as host:
        host.device._link._session ^= 1  # as if the board had been switched off and on
        with pytest.raises(tr.TailraceError, match="was reset during the run"):
            PIPE.compute(host, 1, 2, k=3)


def test_a_port_that_is_in_use_is_refused(board):
    with BoardHost(PIPE, board), pytest.raises(tr.InputError, match="another program is using it"):
        tr.run(PIPE, 1, 2, k=3, port=board)


def test_another_design_is_refused(board):
    other = tr.compile(lambda x, y, *, k: k * x - y, format=tr.Fixed(16, 0, overflow="wrap"), part="ecp5-85k")
    with pytest.raises(tr.TailraceError, match=r"does not hold this .* but a build of scale for ecp5-85k"):
        tr.run(other, 1, 2, k=3, port=board)


def test_a_missing_port_is_bad_input(tmp_path):
    for port, message in (
        (tmp_path / "ttyUSB9", "No such file or directory; name a serial port"),
        ("127.0.0.1:70000", "cannot open"),
        (3, "port is 3"),
    ):
        with pytest.raises(tr.InputError, match=message):
            tr.run(PIPE, 1, 2, k=3, port=port)


@pytest.mark.parametrize("spelling", ["127.0.0.1:{}", " UDP://127.0.0.1:{}/", "localhost:{}"])
def test_a_network_address_gets_datagrams_of_whole_words(monkeypatch, spelling):
    monkeypatch.setattr(link, "PATIENCE", 0.1)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(tr.TailraceError, match=r"no board answers on .* check its --ip"):
            tr.run(PIPE, 1, 2, k=3, port=spelling.format(silent.getsockname()[1]))
        assert len(silent.recv(2048)) % 4 == 0


@slow
@pytest.mark.parametrize("name", ["supercap", "slater", "art", "spgemm"])
def test_the_designs_pass_their_checks_on_a_board(name):
    design, module = tr.design(name, preset="board"), load(name)
    result = tr.run(design, **module.example(design), port="simulated")
    assert all(check.error <= check.bound for check in module.check(design, result))


@slow
def test_run_drives_a_board(tailrace):
    assert tailrace("run jacobi --port simulated -o board.npy --json").json["engine"] == "board"
    assert not tailrace("run jacobi --preset board --engine model -o model.npy").status
    assert Path("board.npy").read_bytes() == Path("model.npy").read_bytes()


@slow
def test_run_keeps_a_store_in_the_boards_dram(tailrace):
    assert tailrace("run gradient --port simulated -o board.npy --json").json["engine"] == "board"
    assert not tailrace("run gradient --preset board --engine model -o model.npy").status
    assert Path("board.npy").read_bytes() == Path("model.npy").read_bytes()


@slow
def test_a_stream_keeps_its_state_and_its_own_baud_and_yields_when_it_likes():
    def peaks(samples, *, baud=0.0):
        highest = 0.0
        for x in samples:
            if x > highest and x > baud:
                highest = x
                yield x

    stream, x = tr.stream(peaks, format="e5m6", part="ecp5-85k"), X[0, :200] / 16
    expected = stream.model(x, baud=3600)
    assert 0 < len(expected) < len(stream.model(x))
    assert np.array_equal(tr.run(stream, x, baud=3600, port="simulated"), expected)
    assert tr.run(stream, x, baud=9600, port="simulated").shape == (0,)
