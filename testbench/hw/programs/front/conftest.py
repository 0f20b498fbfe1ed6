import pytest

from tailrace.cores.graph.jit import MachineCode
from tailrace.hw.programs.model import native


@pytest.fixture(autouse=True)
def unoptimised_model(monkeypatch):
    """These routines are long and their arrays short, so optimising takes longer than it saves."""
    monkeypatch.setattr(native, "MachineCode", lambda assembly, level: MachineCode(assembly, level=0))
