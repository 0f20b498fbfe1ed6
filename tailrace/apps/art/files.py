"""A medium from a user's file."""

from pathlib import Path

from tailrace.cores.errors import InputError
from tailrace.designs.art.medium import MOST_VALUES, Medium, example
from tailrace.files.arrays import read_arrays

_NAMES = ("kappa", "source", "dx", "positions", "luminosities")


def read_medium(path: Path | None) -> Medium:
    """Reads a medium from an .npz file. Without a path, returns the built-in example."""
    if path is None:
        return example()
    advice = "write it as np.savez(file, kappa=..., source=...)"
    archive = read_arrays(path, 3 * 8 * MOST_VALUES, advice)
    if not isinstance(archive, dict):
        raise InputError(f"{path} holds one array without a name; {advice}")
    arrays = {name.strip().lower(): array for name, array in archive.items()}
    if "kappa" not in arrays or len(arrays) < len(archive):
        raise InputError(f"{path} needs one array kappa, but has {', '.join(archive) or 'none'}; {advice}")
    for name in archive:
        # Another name may be a misspelling, without which the medium would take a default.
        if name.strip().lower() not in _NAMES:
            raise InputError(
                f"{path} has an array called {name!r}; art reads only {', '.join(_NAMES)}, so rename it or "
                "leave it out"
            )
        if name != "dx" == name.strip().lower():
            raise InputError(
                f"{path} has {name!r}, which may be the whole mesh's side; call a cell's side dx"
            )
    return Medium.of(**arrays, origin=str(path))
