import io
import zipfile

import numpy as np
import pytest

from tailrace import InputError
from tailrace.files.arrays import read_array


def claiming(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue() + bytes(64)


@pytest.mark.parametrize("shape", [(4000,) * 3, (2**62, 2**62), (10**30,), (-8,), (7,)])
@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_header_that_lies_is_refused_unallocated(tmp_path, name, shape):
    (tmp_path / "a.npy").write_bytes(claiming(shape))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", claiming(shape))
    with pytest.raises(InputError, match=r"is damaged|more data after its first array"):
        read_array(tmp_path / name, 1 << 20)


def test_one_array_is_taken_and_several_are_refused(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", any_name=[1, 2])
    assert read_array(path, 1 << 20).tolist() == [1, 2]
    np.savez(path, [1], [2])
    with pytest.raises(InputError, match="holds 2 arrays"):
        read_array(path, 1 << 20)
    with (path := tmp_path / "a.npy").open("wb") as file:
        np.save(file, [1])
        np.save(file, [2])
    with pytest.raises(InputError, match="more data after its first array"):
        read_array(path, 1 << 20)
