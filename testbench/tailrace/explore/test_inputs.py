import numpy as np
import pytest

from tailrace import InputError
from tailrace.explore import inputs
from tailrace.explore.inputs import read_inputs
from tailrace.hw.hls.trace import trace

ARGUMENTS = trace(lambda m, v: m * v, shapes={"v": 2}, ranges={"m": (0, 9)}).arguments
M, V = np.array([1.0, 2, 3]), np.array([[4.0, 5], [6, 7], [8, 9]])


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", lambda path: np.savez_compressed(path, V=V.astype(np.float32), m=M.astype(int)[:, None])),
        ("a.npz", lambda path: np.savez(path, np.column_stack([M, V]))),
        ("a.npy", lambda path: np.save(path, np.column_stack([M, V]))),
        ("a.npy", lambda path: np.save(path, np.rec.fromarrays([V, M], [("v", float, 2), ("m", float)]))),
        ("a.dat", lambda path: np.savetxt(path, np.column_stack([V, M]), header="v0 v1 m", delimiter=",")),
    ],
)
def test_every_kind_of_file_gives_the_same_arrays(tmp_path, name, write):
    write(name)
    assert [array.tolist() for array in read_inputs(tmp_path / name, ARGUMENTS)] == [M.tolist(), V.tolist()]


def test_a_single_value_serves_every_input_and_other_arrays_are_ignored(tmp_path):
    np.savez("a.npz", m=2, v=V, softening=1)
    assert read_inputs(tmp_path / "a.npz", ARGUMENTS)[0].tolist() == [2, 2, 2]


def test_a_parameter_in_the_file_is_not_ignored(tmp_path):
    np.savez("a.npz", m=2, v=V, softening=1)
    (tmp_path / "a.csv").write_text("m,v0,v1,Softening\n1,2,3,4\n")
    for name in "a.npz", "a.csv":
        with pytest.raises(InputError, match="--set softening=VALUE"):
            read_inputs(tmp_path / name, ARGUMENTS, ["softening"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"m": M, "w": V}, "no array v, only m, w"),
        ({"m": M[:2], "v": V}, "differ in length: m has 2, v has 3"),
        ({"m": M, "v": V.T}, r"must end in \(2,\)"),
        ({"m": M[:0], "v": V[:0]}, "has 0 inputs"),
        ({"m": M * 1j, "v": V}, "of type complex128"),
        ({"m": M.astype(object), "v": V}, "is no .npy or .npz file of numbers"),
        ({"m": M * 4, "v": V}, "m = 12.0, outside its declared range"),
        ({"arr_0": np.ones((3, 5))}, "the 3 columns m, v_0, v_1"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_inputs(tmp_path / "a.npz", ARGUMENTS)


@pytest.mark.parametrize(("name", "save"), [("a.npz", np.savez), ("a.npy", np.save)])
@pytest.mark.parametrize("kept", [0, 20, -8])
def test_a_file_cut_short_is_refused(tmp_path, name, save, kept):
    save(path := tmp_path / name, np.ones((9, 3)))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="is damaged"):
        read_inputs(path, ARGUMENTS)


def test_the_limits_count_what_a_file_unpacks_to(tmp_path, monkeypatch):
    np.savez_compressed(path := tmp_path / "a.npz", m=np.zeros(200_000), v=[1, 2])
    monkeypatch.setattr(inputs, "MOST_INPUTS", 1000)
    with pytest.raises(InputError, match="200,000 inputs; give from 1 to 1,000"):
        read_inputs(path, ARGUMENTS)
    (tmp_path / "a.txt").write_text("1 2 3\n" * 1001)
    with pytest.raises(InputError, match="line 1001: more rows than the limit of 1,000"):
        read_inputs(tmp_path / "a.txt", ARGUMENTS)
    monkeypatch.setattr(inputs, "MOST_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_inputs(path, ARGUMENTS)
