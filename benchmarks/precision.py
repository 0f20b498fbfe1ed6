"""The supercapacitor paper's accuracy study, by the bit-exact model, on a real system."""

import os
from pathlib import Path

from tailrace.apps.supercap.explore import study
from tailrace.cli.designs import progress
from tailrace.explore.study import Failure, Trial

CASE = "supercapacitor/il-graphene-832-coarse"


def main() -> None:
    """Print the charges' error and the solver's steps in each format."""
    folder = Path(os.environ.get("TAILRACE_DATA", Path(__file__).parents[2] / "shared" / "data")) / CASE
    if not folder.is_dir():
        print(f"Skipped: there is no {folder}; set TAILRACE_DATA.")
        return
    with progress("solving") as advance:
        found = study(folder, [], {}, relative=True, advance=advance)
    print(f"| format | bits | {found.measure} | over the spread | steps | lanes | estimated area |")
    print("|---|" + "--:|" * 6)
    for row in found.rows:
        print(f"| {row.format} | {row.bits or ''} | {_cells(row)} |")
    print("", *found.notes, sep="\n")


def _cells(row: Trial | Failure) -> str:
    if isinstance(row, Failure):
        return row.reason
    return "{:.1e} | {of_spread:.2g} | {steps} | {lanes} | {:,}".format(
        row.error, row.cost.area, **row.figures
    )
