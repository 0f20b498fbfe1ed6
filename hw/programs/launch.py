"""One call of a program, as bytes and register writes for any host."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tailrace.cores.errors import InputError
from tailrace.hw.programs.image import Bank

Gather: TypeAlias = Callable[[Sequence[Sequence[Bank]]], Any]
"""From the banks of each device after a run to the call's result."""


class Share(NamedTuple):
    """What the host gives to one of several devices."""

    banks: list[bytes]
    registers: dict[int, int]


class Launch:
    """Copy the `banks` in, each from address 0 of its master, and write the `registers`.

    Then write 1 to address 0, read it until its bit 1 is set, and give the banks to `result`. That runs all
    the work on one device. To share it, do the same with each of the `devices`, and then `gather`.
    """

    def __init__(self, alone: list[Share], result: Gather, devices: list[Share], gather: Gather) -> None:
        self.banks, self.registers = alone[0]
        self.devices, self._result, self._gather = devices, result, gather

    def result(self, banks: Sequence[Bank]) -> Any:
        """Returns, updates arguments and raises as the function would have, from the banks after the run."""
        return self._result([self._checked(banks)])

    def gather(self, banks: Sequence[Sequence[Bank]]) -> Any:
        """As `result`, from the banks of each device after their shared run."""
        if isinstance(banks, bytes | bytearray) or len(banks) != len(self.devices):
            raise InputError(f"give a list with the banks of each device; there are {len(self.devices)}")
        return self._gather(list(map(self._checked, banks)))

    def _checked(self, banks: Sequence[Bank]) -> Sequence[Bank]:
        if isinstance(banks, bytes | bytearray) or len(banks) != len(self.banks):
            raise InputError(f"give a list with the bytes of each bank; this device has {len(self.banks)}")
        return banks
