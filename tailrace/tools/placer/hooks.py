"""Scripts for nextpnr's own Python, which give the placer the chip and take its result."""

LIST_SITES = """\
import json
kinds = {"CARRY4": "LOGIC", "DSP48E1_DSP48E1": "DSP", "RAMB18E1_RAMB18E1": "BLOCK_RAM"}
sites = []
for bel in ctx.getBels():
    if kind := kinds.get(ctx.getBelType(bel)):
        if kind == "LOGIC" and ctx.getBelPinWire(bel.replace("CARRY4", "A6LUT"), "WE"):
            kind = "MEMORY"
        sites.append((bel, kind, ctx.getBelLocation(bel).x, ctx.getBelLocation(bel).y))
with open("sites.json", "w") as file:
    json.dump(sites, file)
"""
"""Writes sites.json, with the fields of each `Bel`."""

BIND = """\
import json
with open("bels.json") as file:
    bels = json.load(file)
for name, cell in ctx.cells:
    if name in bels and cell.type == "SLICE_FFX":
        ctx.bindBel(bels[name], cell, STRENGTH_USER)
    elif name in bels:
        cell.setAttr("BEL", bels[name])
"""
"""Before nextpnr places. It checks a slice after each cell with the attribute BEL, and a flip-flop may be
illegal until its LUT is there, so flip-flops are bound at once."""

CHECK = """\
for name, cell in ctx.cells:
    if name in bels and cell.type == "SLICE_FFX":
        ctx.unbindBel(bels[name])
        ctx.bindBel(bels[name], cell, STRENGTH_USER)
illegal = [bel for bel in bels.values() if not ctx.isBelLocationValid(bel, True)]
assert not illegal, f"tailrace has made an illegal placement, at {illegal[0]}"
"""
"""Before it routes. Its slices have no record of cells bound so early, until they are bound again."""
