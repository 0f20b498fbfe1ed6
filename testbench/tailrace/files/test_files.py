import os
import subprocess
import sys

import pytest

from tailrace.cores.errors import InputError
from tailrace.files import check_writable, write_atomically


def test_a_new_file_in_a_new_folder(tmp_path):
    path = tmp_path / "new" / "charges.out"
    check_writable(path)
    assert not list(tmp_path.iterdir())
    write_atomically(path, "ε\n")
    assert path.read_bytes() == "ε\n".encode()
    assert list(path.parent.iterdir()) == [path]


def test_a_link_and_its_targets_mode_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to("target")
    write_atomically(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(28, "No space left on device"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(failure, seen, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    path = tmp_path / "out"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(seen):
        write_atomically(path, "new")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize("act", [check_writable, lambda path: write_atomically(path, "text")])
@pytest.mark.parametrize(
    ("name", "cause"),
    [(".", "is a folder"), ("file/below", "file is not a folder"), ("loop", "loop"), ("x" * 300, "too long")],
    ids=["folder", "below a file", "loop", "long"],
)
def test_places_that_cannot_be_written(act, name, cause, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match=f"cannot write .*{cause}[^/]*$"):
        act(tmp_path / name)


def test_standard_output_that_the_shell_sent_to_a_file_keeps_its_order(tmp_path):
    script = "from tailrace.files import *; print(1); write_atomically('/dev/stdout', '2\\n'); print(3)"
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "1\n2\n3\n"
