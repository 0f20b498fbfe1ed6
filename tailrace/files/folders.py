"""Folders of generated files. We choose these names, so a file there is replaced only if we wrote it.

A manifest holds the digest of the Verilog beside it. The digests of all other files are in the folder's
checksum list, in the format of `sha256sum`.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.files import check_writable, write_together

CHECKSUMS = ".tailrace.sha256"
_FILE_SUFFIXES = (".v", ".sv", ".vhd", ".vhdl", ".json", ".bit", ".xo", ".zip", ".tar", ".gz")
_MOST_MANIFEST_BYTES = 1 << 26


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def write_folder(folder: Path, files: Mapping[str, str | bytes], *, checksums: bool = True) -> list[Path]:
    """Writes all the files or none, and gives their paths. Verilog and manifests need no `checksums`."""
    if folder.suffix.lower() in _FILE_SUFFIXES and not folder.exists():
        raise InputError(f"{folder} is named like a file, but -o takes a folder here; leave out the suffix")
    for name in *files, *[CHECKSUMS] * checksums:
        check_writable(folder / name)
    recorded, digests = _recorded(folder), {name: digest(content) for name, content in files.items()}
    if foreign := [name for name in files if _is_foreign(folder / name, digests[name], recorded.get(name))]:
        raise InputError(
            f"this would replace {', '.join(foreign)} in {folder}, which tailrace did not write or which "
            "changed since; choose another folder with -o, or move what is in the way"
        )
    listing = "".join(f"{value}  {name}\n" for name, value in sorted((recorded | digests).items()))
    contents = {**files, CHECKSUMS: listing} if checksums else files
    write_together({folder / name: content for name, content in contents.items()})
    return [folder / name for name in files]


def _recorded(folder: Path) -> dict[str, str]:
    path = folder / CHECKSUMS
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []
    return {name: value for value, _, name in (line.partition("  ") for line in lines) if name}


def _is_foreign(path: Path, new_digest: str, recorded_digest: str | None) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found in (new_digest, recorded_digest):
        return False
    if path.suffix not in (".v", ".json") or (manifest := _manifest(path.with_suffix(".json"))) is None:
        return True
    return path.suffix == ".v" and manifest.get("sha256", found) != found


def _manifest(path: Path) -> dict[str, Any] | None:
    """The file's content if it is a tailrace manifest, or else None."""
    if not path.is_file() or path.stat().st_size > _MOST_MANIFEST_BYTES:
        return None
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return None
    is_ours = isinstance(content, dict) and str(content.get("generator")).startswith("tailrace ")
    return content if is_ours else None
