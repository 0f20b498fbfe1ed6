"""`tailrace list`."""

import warnings
from typing import Any

from tailrace import designs
from tailrace.cli.options import JsonOption
from tailrace.cli.output import show, show_json, show_table
from tailrace.cli.synth import RESOURCES
from tailrace.cores.errors import InputError
from tailrace.cores.parts import PARTS
from tailrace.hw.hls.library import SUMMARIES
from tailrace.sim.accuracy import promise

_FORMATS = (
    "e8m31",
    "e11m31",
    "e10m35",
    "eXmY",
    "binary16",
    "bfloat16",
    "binary32",
    "binary64",
    "qX.Y",
    "uqX.Y",
)


def command(as_json: JsonOption = False) -> None:
    """List the cores, designs, parts and formats."""
    cores = [
        {"name": name, "summary": text, "accuracy": str(promise(name))} for name, text in SUMMARIES.items()
    ]
    found: list[dict[str, Any]] = []
    for name in designs.names():
        try:
            found.append(
                {"name": name, "summary": designs.summary(name), "presets": list(designs.load(name).PRESETS)}
            )
        except InputError as error:
            warnings.warn(str(error), stacklevel=1)
    parts = {name: {key: getattr(part, key) for key in (*RESOURCES, "mhz")} for name, part in PARTS.items()}
    if as_json:
        show_json(
            {
                "cores": cores,
                "designs": found,
                "parts": [{"name": name, **sizes} for name, sizes in parts.items()],
                "formats": _FORMATS,
            }
        )
        return
    show_table(("core", "computes", "accuracy"), (list(core.values()) for core in cores))
    show_table(
        ("design", "presets", "computes"),
        ((each["name"], " ".join(each["presets"]), each["summary"]) for each in found),
    )
    sizes = (*RESOURCES.values(), "MHz")
    rows = ((name, *(f"{size:,}" for size in part.values())) for name, part in parts.items())
    show_table(("part", *sizes), rows, numeric=sizes)
    show(f"Formats: {' '.join(_FORMATS)}", "Name a kernel of your own as FILE.py:FUNCTION.")
