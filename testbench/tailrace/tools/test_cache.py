import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace.cores.errors import TailraceError
from tailrace.tools import seal
from tailrace.tools.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILRACE_CACHE", str(tmp_path))


def writing(text):
    def build(folder):
        assert not list(folder.iterdir())
        (folder / "product").write_text(text)

    return build


def product(key, text):
    return (cached("test", key, writing(text)) / "product").read_text()


def test_content_decides():
    assert product(["ab", b"c"], "first") == "first"
    assert product(["ab", b"c"], "second") == "first"
    assert product(["a", b"bc"], "third") == "third"


@pytest.mark.parametrize("failure", [TailraceError, KeyboardInterrupt])
def test_a_failed_build_leaves_nothing(failure, tmp_path):
    def build(folder):
        writing("half")(folder)
        raise failure

    with pytest.raises(failure):
        cached("test", ["key"], build)
    assert not list(tmp_path.rglob("product"))
    assert product(["key"], "whole") == "whole"


def test_what_a_dead_process_left_is_not_handed_out(tmp_path):
    script = (
        "import os; from tailrace.tools.cache import cached;"
        "cached('test', ['key'], lambda folder: ((folder / 'product').write_text('half'), os._exit(9)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert list(tmp_path.rglob("product"))
    assert product(["key"], "whole") == "whole"


def test_runs_at_once_share_one_build():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        writing("whole")(folder)

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: (cached("test", ["key"], build) / "product").read_text(), range(4)))
    assert (seen, len(builds)) == (["whole"] * 4, 1)


def test_a_cache_that_cannot_be_written_names_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TAILRACE_CACHE", str(tmp_path / "file"))
    with pytest.raises(TailraceError, match="set TAILRACE_CACHE"):
        product(["key"], "text")


def flip(path):
    """As a failing disk would: the size and the time stay."""
    status = path.stat()
    path.write_bytes(path.read_bytes().swapcase())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "deleted": lambda folder: (folder / "product").unlink(),
    "emptied": lambda folder: (folder / "product").write_text(""),
    "changed": lambda folder: flip(folder / "product"),
    "another mode": lambda folder: (folder / "product").chmod(0o755),
    "all emptied": lambda folder: [path.write_text("") for path in folder.iterdir()],
    "all junk": lambda folder: [path.write_bytes(b"\xff{") for path in folder.iterdir()],
    "another record": lambda folder: (folder / ".complete").write_text("[1]"),
    "a file": lambda folder: (shutil.rmtree(folder), folder.write_text("")),
}


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(damage, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(seal, "_LARGE", 0)
    DAMAGE[damage](cached("test", ["key"], writing("first")))
    assert product(["key"], "second") == "second"
    assert product(["key"], "third") == "second"


def test_a_copy_of_the_cache_is_still_good(tmp_path, monkeypatch):
    monkeypatch.setattr(seal, "_LARGE", 0)
    product(["key"], "first")
    shutil.copytree(tmp_path / "test", tmp_path / "copy" / "test")
    monkeypatch.setenv("TAILRACE_CACHE", str(tmp_path / "copy"))
    assert product(["key"], "second") == "first"
