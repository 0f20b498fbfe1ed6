"""The supercapacitor paper's accuracy study, by the bit-exact model, on il-graphene-832-coarse."""

from benchmarks.support import find_data, heading, row
from tailrace.apps.supercap.explore import study
from tailrace.cli.designs import progress
from tailrace.explore.study import Failure


def main() -> None:
    """Print the charges' error, the solver's steps and the estimated area in each format."""
    if (folder := find_data("supercapacitor/il-graphene-832-coarse")) is None:
        return
    with progress("solving") as advance:
        found = study(folder, [], {}, relative=True, advance=advance)
    heading("format", ["bits", "error", "over the spread", "steps", "lanes", "estimated area"])
    for each in found.rows:
        if isinstance(each, Failure):
            row(each.format, each.bits or "", each.reason)
            continue
        share, steps, lanes = (each.figures[name] for name in ("of_spread", "steps", "lanes"))
        row(each.format, each.bits or "", f"{each.error:.1e}", f"{share:.2g}", steps, lanes, each.cost.area)
    print("", *found.notes, sep="\n")
