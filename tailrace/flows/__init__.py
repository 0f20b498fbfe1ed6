"""Folders that are ready for a vendor's tools, or for FuseSoC."""

import enum


class Flow(enum.Enum):
    VIVADO = "vivado"
    VITIS = "vitis"
    QUARTUS = "quartus"
    FUSESOC = "fusesoc"
