"""Sort the lines of MetalWalls' runtime.inpt into settings, species and electrodes.

Blocks have no terminator and indentation is free, so each keyword is known by its name. A keyword that is
neither read nor known to leave the charges alone is refused.
"""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path

from tailrace.apps.supercap.text import Line, read_lines


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SETTINGS = _words(
    "num_pbc length electrode_charges charge_neutrality coulomb_rcut coulomb_rtol coulomb_ktol"
)
_OPEN_ENDED = _words(
    "charge potential charge_neutrality electrode_charges coulomb_rcut coulomb_rtol coulomb_ktol"
)
_OLDER_NAMES = {"force_neutral": "charge_neutrality", "electrode_charge": "electrode_charges"}
_HEADINGS = _words("box species electrodes interactions coulomb")
_FIELDS = {
    "species_type": _words("name count charge"),
    "electrode_type": _words("name species potential"),
}
_IGNORED = _words(
    "num_steps timestep temperature mass mobile deformability fourth_site_atom dump_lammps dump_xyz dump_pdb "
    "dump_trajectories dipoles_minimization radius_minimization preconditioner piston voronoi_volume "
    "compute_force write_matrix"
)
# Blocks about motion, forces other than Coulomb's and output, with how their keywords begin.
_SKIPPED_BLOCKS = {
    "velocity": "create scale com_",
    "thermostat": "chain_length relaxation_time tolerance max_iteration",
    "barostat": "pressure chain_length relaxation_time",
    "molecules": "molecule_type name count sites constraint harmonic_ dihedral improper fourth_site",
    "lennard-jones": "lj_",
    "fumi-tosi": "ft_",
    "xft": "xft_",
    "daim": "daim_",
    "damping": "tt_",
    "steele": "steele_ num_walls",
    "plumed": "plumed_",
    "output": "default step restart trajectories xyz pdb lammps charges total_charges energies forces "
    "elec_forces dipoles radius polarization potential_shift density box_parameters pressure stress_tensor",
}
_REFUSED = {
    "dipoles_and_electrodes": "induced dipoles",
    "external_field": "an external field",
    "constant_charge": "fixed electrode charges",
}
_REFUSED_UNLESS_ZERO = {"polarizability": "induced dipoles", "thomas_fermi_length": "Thomas-Fermi screening"}
_KNOWN = _SETTINGS.union(
    _HEADINGS, _FIELDS, *_FIELDS.values(), _IGNORED, _SKIPPED_BLOCKS, _REFUSED, _REFUSED_UNLESS_ZERO
)


@dataclass
class Block:
    """Lines by keyword. What is missing is reported at `anchor`."""

    anchor: Line
    title: str
    lines: dict[str, Line] = field(default_factory=dict)

    def add(self, keyword: str, line: Line) -> None:
        earlier = self.lines.setdefault(keyword, line)
        if earlier.fields[1:] != line.fields[1:]:
            raise line.error(
                f"{self.title} already has another {keyword}, in line {earlier.number}; keep one"
            )

    def require(self, form: str) -> Line:
        """The line of a form such as `count N`."""
        if (line := self.lines.get(form.split()[0])) is None:
            raise self.anchor.error(f"{self.title} lacks `{form}`; add it, or check for a truncated file")
        line.expect(form)
        return line

    def real(self, keyword: str, default: float) -> float:
        """A number that MetalWalls lets the file leave out."""
        return self.require(f"{keyword} VALUE").real(1) if keyword in self.lines else default


@dataclass(frozen=True)
class Runtime:
    settings: Block
    species: list[Block]
    electrodes: list[Block]


def read_runtime(path: Path) -> Runtime:
    lines = list(read_lines(path))
    runtime = Runtime(Block(lines[-1], "the file"), [], [])
    heading: Line | None = None  # of the block that is open
    record: Block | None = None  # the same block, if it is a species_type or an electrode_type
    in_title = True

    for line in (line for line in lines if line.fields):
        keyword = _OLDER_NAMES.get(line.keyword, line.keyword)
        if in_title and _is_title(line):
            continue
        in_title = False
        _refuse_other_physics(line)
        if keyword in _SETTINGS:
            runtime.settings.add(keyword, line)
        elif keyword in _FIELDS:
            heading, record = line, Block(line, f"this {keyword}")
            (runtime.species if keyword == "species_type" else runtime.electrodes).append(record)
        elif keyword in _SKIPPED_BLOCKS or (keyword in _HEADINGS and len(line.fields) == 1):
            heading, record = line, None
        elif record and keyword in _FIELDS[record.anchor.keyword]:
            record.add(keyword, line)
        elif keyword in _IGNORED or keyword in _REFUSED_UNLESS_ZERO or _is_skipped(line, heading):
            continue
        else:
            raise line.error(_unknown(keyword))
        if _may_be_cut(keyword, line):
            raise line.error(
                f"the file ends in `{line.fields[-1]}` without a line break, so it may be truncated; "
                "if it is whole, add one"
            )
    return runtime


def _may_be_cut(keyword: str, line: Line) -> bool:
    """Whether a value that sets the charges may have lost its end, as 1e-12 becomes 1e-1 or 1."""
    if line.ended or line.comment or keyword not in _OPEN_ENDED or not line.is_value(-1):
        return False
    return not re.search(r"[ed]-0*([3-9]|[1-9]\d)$|^\W?(f|no)", line.fields[-1], re.IGNORECASE)


def _is_title(line: Line) -> bool:
    """Prose, as opposed to a block's heading or anything that has the shape of a setting."""
    if line.keyword in _KNOWN and len(line.fields) == 1:
        return False
    return "_" not in line.keyword and not line.is_value(1)


def _is_skipped(line: Line, heading: Line | None) -> bool:
    if heading is None or heading.keyword not in _SKIPPED_BLOCKS:
        return False
    beginnings = tuple(_SKIPPED_BLOCKS[heading.keyword].split())
    return line.indent > heading.indent or line.keyword.startswith(beginnings)


def _refuse_other_physics(line: Line) -> None:
    physics = _REFUSED.get(line.keyword)
    if line.keyword in _REFUSED_UNLESS_ZERO:
        line.expect(f"{line.keyword} VALUE")
        physics = _REFUSED_UNLESS_ZERO[line.keyword] if line.real(1) else None
    if physics:
        raise line.error(
            f"{line.keyword} changes the equations, and supercap does not model {physics}; "
            "remove it to solve without"
        )


def _unknown(keyword: str) -> str:
    if keyword in _KNOWN:
        return f"{keyword} is out of place in this form; check the heading of the block above it"
    similar = difflib.get_close_matches(keyword, _KNOWN, n=1, cutoff=0.8)
    remedy = f"did you mean {similar[0]}?" if similar else "if it does not, put # before it"
    return f"the keyword `{keyword[:40]}` is unknown and might change the charges; {remedy}"
