"""A MetalWalls input folder as a System: what its two files mean, and whether they agree."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tailrace.apps.supercap.data_inpt import Data, read_data
from tailrace.apps.supercap.labels import assign_species, find_name
from tailrace.apps.supercap.runtime_inpt import Block, Runtime, read_runtime
from tailrace.apps.supercap.text import Line
from tailrace.cores.errors import InputError
from tailrace.designs.supercap.ewald import Ewald, SettingError
from tailrace.designs.supercap.system import Neutrality, System

MAX_ATOMS = 1_000_000
MIN_DISTANCE = 1e-3  # bohr; atoms closer than this count as coincident

_TOLERANCE = 1e-12  # MetalWalls' defaults for cg
_STEP_LIMIT = 100
_OTHER_METHODS = ("matrix_inversion", "maze_inversion", "maze_iterative_shake", "maze")
_STEP_LIMIT_OF_OTHER_METHODS = 2000
_KEYWORDS = {
    "periodic_axes": "num_pbc",
    "cutoff": "coulomb_rcut",
    "real_tolerance": "coulomb_rtol",
    "mode_tolerance": "coulomb_ktol",
    "tolerance": "electrode_charges",
    "step_limit": "electrode_charges",
}


@dataclass
class _Species:
    line: Line
    name: str
    count: int
    charge: float = 0.0  # of a point
    width: float = 0.0  # η of a Gaussian
    electrode: int = -1  # none
    potential: float = 0.0


def read_system(folder: Path) -> System:
    """Read runtime.inpt and data.inpt. Faults raise InputError."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the one that holds runtime.inpt and data.inpt")
    runtime = read_runtime(folder / "runtime.inpt")
    settings = runtime.settings
    periodic_axes = settings.require("num_pbc N").count(1)
    cutoff = settings.require("coulomb_rcut BOHR").real(1)
    species = _read_species(runtime)
    electrode_names = _assign_electrodes(runtime, species)
    tolerance, step_limit = _read_solver(settings)

    counts = [kind.count for kind in species]
    electrode_atoms = sum(kind.count for kind in species if kind.width)
    data = read_data(folder / "data.inpt", atoms=sum(counts), electrode_atoms=electrode_atoms)
    box_line, box = _read_box(settings, data)

    of_atom = assign_species(data, [kind.name for kind in species], counts, sum(counts) - electrode_atoms)
    charges = np.array([kind.charge for kind in species])[of_atom]
    in_electrodes = np.flatnonzero(np.array([kind.width for kind in species])[of_atom])
    of_electrode_atom = of_atom[in_electrodes]
    try:
        system = System(
            ewald=Ewald(
                box=box,
                periodic_axes=periodic_axes,
                cutoff=cutoff,
                real_tolerance=settings.real("coulomb_rtol", 1e-15),
                mode_tolerance=settings.real("coulomb_ktol", 1e-15),
            ),
            positions=data.positions[in_electrodes],
            widths=np.array([kind.width for kind in species])[of_electrode_atom],
            potentials=np.array([kind.potential for kind in species])[of_electrode_atom],
            electrodes=np.array([kind.electrode for kind in species])[of_electrode_atom],
            electrode_names=electrode_names,
            point_positions=data.positions[charges != 0],
            point_charges=charges[charges != 0],
            neutrality=_read_neutrality(settings),
            tolerance=tolerance,
            step_limit=step_limit,
        )
    except SettingError as error:
        keyword = _KEYWORDS.get(error.setting, "")
        line = box_line if error.setting == "box" else settings.lines.get(keyword, settings.anchor)
        raise line.error(f"{keyword or error.setting}: {error}") from None

    _refuse_coincident_atoms(system, data, in_electrodes, np.flatnonzero(charges))
    _warn_of_physics(system, settings)
    return system


def _read_species(runtime: Runtime) -> list[_Species]:
    species: dict[str, _Species] = {}
    atoms = 0
    for block in runtime.species:
        name, count = block.require("name NAME"), block.require("count N")
        kind = _Species(name, name.fields[1], count.count(1))
        if species.setdefault(kind.name, kind) is not kind:
            raise name.error(f"two species are named {kind.name}; rename one")
        if (atoms := atoms + kind.count) > MAX_ATOMS:
            raise count.error(f"this count takes the system past the limit of {MAX_ATOMS:,} atoms")
        kind.charge, kind.width = _read_charge(block.require("charge point|gaussian|neutral [...] [...]"))
    return list(species.values())


def _read_charge(line: Line) -> tuple[float, float]:
    """The point charge and the Gaussian's η, each zero where the species has none."""
    match [field.lower() for field in line.fields[1:]]:
        case ["neutral"]:
            return 0.0, 0.0
        case ["point", _]:
            return line.real(2), 0.0
        case ["gaussian", _, _]:
            if line.real(2) <= 0:
                raise line.error(f"the Gaussian's η is {line.fields[2]}; it must be positive")
            return 0.0, line.real(2)
    raise line.error("expected `charge point Q`, `charge gaussian ETA Q` or `charge neutral`")


def _assign_electrodes(runtime: Runtime, species: list[_Species]) -> tuple[str, ...]:
    """Give each Gaussian species its electrode and potential, and return the electrodes' names."""
    names: list[str] = []
    for block in runtime.electrodes:
        name, line = block.require("name NAME"), block.require("species NAME")
        if name.fields[1] in names:
            raise name.error(f"two electrodes are named {name.fields[1]}; rename one")
        kind = _find_species(line, species)
        if not kind.width:
            raise line.error(f"species {kind.name} is in an electrode, so give it `charge gaussian ETA Q`")
        if kind.electrode >= 0:
            raise line.error(f"species {kind.name} is already in {names[kind.electrode]}; give each its own")
        kind.electrode, kind.potential = len(names), block.require("potential VALUE").real(1)
        names.append(name.fields[1])

    in_electrodes = False
    for kind in (kind for kind in species if kind.count):
        if kind.width and kind.electrode < 0:
            raise kind.line.error(f"Gaussian species {kind.name} is in no electrode; add its electrode_type")
        if in_electrodes and not kind.width:
            raise kind.line.error(
                f"species {kind.name} follows an electrode's; list the electrolyte first, in both files"
            )
        in_electrodes = kind.width > 0
    if not in_electrodes:
        raise runtime.settings.anchor.error("the file ends without electrode atoms; add an electrode_type")
    return tuple(names)


def _find_species(line: Line, species: list[_Species]) -> _Species:
    names = [kind.name for kind in species]
    if (found := find_name(line.fields[1], names)) is None:
        raise line.error(f"no species is named {line.fields[1]}; there are: {', '.join(names)}")
    return species[found]


def _read_solver(settings: Block) -> tuple[float, int]:
    """The tolerance and the step limit."""
    if (line := settings.lines.get("electrode_charges")) is None:
        return _TOLERANCE, _STEP_LIMIT
    match [field.lower() for field in line.fields[1:] if field.lower() != "jacobi"]:
        case ["cg"]:
            return _TOLERANCE, _STEP_LIMIT
        case ["cg", _]:
            return line.real(2), _STEP_LIMIT
        case ["cg", _, _]:
            return line.real(2), line.count(3)
        case [method, *_] if method in _OTHER_METHODS:
            return _TOLERANCE, _STEP_LIMIT_OF_OTHER_METHODS
        case ["constant_charge", *_]:
            raise line.error("constant_charge changes the equations: supercap solves for the charges; use cg")
    raise line.error("expected `electrode_charges cg TOLERANCE STEPS`, matrix_inversion or a maze method")


def _read_neutrality(settings: Block) -> Neutrality:
    line = settings.require("charge_neutrality true|false [global|electrodes]")
    scope = line.fields[2].lower() if len(line.fields) > 2 else "global"
    if scope not in ("global", "electrodes"):
        raise line.error(f"`{line.fields[2]}` is no scope of neutrality; write global or electrodes")
    if not line.boolean(1):
        return "none"
    return "global" if scope == "global" else "electrodes"


def _read_box(settings: Block, data: Data) -> tuple[Line, tuple[float, float, float]]:
    """The box of data.inpt, or else of runtime.inpt, where it is often typed with fewer digits."""

    def edges(line: Line) -> tuple[float, float, float]:
        return line.real(-3), line.real(-2), line.real(-1)

    typed = settings.require("length LX LY LZ") if "length" in settings.lines else None
    if (line := data.box or typed) is None:
        raise InputError(f"{data.place(0)}: these atoms have no box; add `# box` and a line `LX LY LZ`")
    if typed and not np.allclose(edges(typed), edges(line), rtol=1e-4, atol=0):
        raise typed.error(f"the box is {edges(typed)} here but {edges(line)} in {line}; correct one of them")
    return line, edges(line)


def _refuse_coincident_atoms(
    system: System, data: Data, electrode: NDArray[np.intp], points: NDArray[np.intp]
) -> None:
    """Two electrode atoms in one place make A singular, and the kernels divide by every distance."""
    periods = np.array(system.ewald.box[: system.ewald.periodic_axes])
    wrapped = data.positions.copy()
    wrapped[:, : len(periods)] %= periods
    wrapped[:, : len(periods)] %= periods  # a tiny negative coordinate first rounds to the period itself

    def coincidence(atom: int, other: int) -> InputError:
        return InputError(
            f"{data.place(atom)}: this atom coincides with the electrode atom of line "
            f"{data.line_numbers[other]}, or with its periodic image; remove or move one of them"
        )

    # Exact copies go first, since a tree cannot split them and would take quadratic time.
    seen: dict[bytes, int] = {}
    for atom in electrode.tolist():
        if (other := seen.setdefault(wrapped[atom].tobytes(), atom)) != atom:
            raise coincidence(atom, other)

    tree = KDTree(wrapped[electrode], boxsize=np.pad(periods, (0, 3 - len(periods))))  # 0: not periodic
    atoms = np.r_[points, electrode]
    distances, neighbours = tree.query(wrapped[atoms], k=2, distance_upper_bound=MIN_DISTANCE)
    others = electrode.take(neighbours, mode="clip")
    close = np.argwhere(np.isfinite(distances) & (others != atoms[:, None]))
    if len(close):
        row, column = close[-1]
        raise coincidence(atoms[row], others[row, column])


def _warn_of_physics(system: System, settings: Block) -> None:
    ewald = system.ewald
    tail = math.erfc(system.widths.min() / math.sqrt(2) * ewald.cutoff)
    if tail / ewald.cutoff > max(ewald.real_tolerance, 1e-9):
        settings.lines["coulomb_rcut"].warn(
            f"the cutoff drops a tail erfc(η_ij·rc) = {tail:.1e} of the widest Gaussians, as it does in "
            "MetalWalls; lengthen it for converged charges"
        )
    if ewald.periodic_axes == 3 and system.total_charge != -system.electrolyte_charge:
        settings.lines["num_pbc"].warn(
            "a box that is periodic in 3D must be neutral, or the charges depend on the Ewald parameters; "
            "use `charge_neutrality true global`"
        )
