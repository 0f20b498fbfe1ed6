"""Run a linked routine on this processor."""

import ctypes
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import CycleLimitError
from tailrace.cores.graph.jit import MachineCode
from tailrace.cores.limbs import to_limbs
from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.image import Datum, Image
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.link import Linked
from tailrace.hw.programs.model.control import ENDLESS, exchanges, translate

TURNS_PER_CYCLE, COPROCESSOR_TURNS_PER_CYCLE = 64, 8192
"""The hardware is taken to finish no more turns of loops than this in one cycle."""
PATIENCE = 2.0
"""Seconds before a run shows its progress."""

_EXCHANGE = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int64, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64))
_SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, _EXCHANGE
)


class Model:
    """Machine code that leaves the bits in memory that the hardware would, but for the payloads of NaNs."""

    def __init__(self, linked: Linked) -> None:
        self.linked, self._exchanges = linked, exchanges(linked)
        assembly, self._callees = translate(linked)
        self._code = MachineCode(assembly, level=1)
        self._function = _SIGNATURE(self._code.address("run"))

    def __call__(self, inputs: Sequence[Datum], *, max_cycles: int | None = None) -> list[Datum]:
        """The routine's outputs."""
        return Image(self.linked, inputs).run(
            lambda image: self.run(image, image.bank(), max_cycles=max_cycles)
        )

    def run(
        self, image: Image, bank: NDArray[np.uint8], *, max_cycles: int | None = None
    ) -> NDArray[np.uint8]:
        """The bank, changed in place as the device would. Ctrl-C stops the run.

        The model has no clock. With `max_cycles`, it stops only once the hardware must have taken more.
        """
        registers = np.concatenate([to_limbs([x], r.type.width)[0] for r, x in image.registers.items()])
        has_coprocessor = any(isinstance(statement, Offload) for statement in walk(self.linked.body))
        pace = COPROCESSOR_TURNS_PER_CYCLE if has_coprocessor else TURNS_PER_CYCLE
        limit = ENDLESS if max_cycles is None else min(int(max_cycles) * pace, ENDLESS)
        meter = np.array([0, limit], dtype=np.int64)
        has_ended = threading.Event()

        errors: list[Exception] = []

        def exchange(number: int, _: int, table: Any) -> bool:
            statement = self._exchanges[number]
            sizes = (array.element_bytes for array in statement.arrays)
            arrays = [
                np.ndarray(table[2 * at + 1], f"V{size}" if size > 8 else f"<u{size}", bank, table[2 * at])
                for at, size in enumerate(sizes)
            ]
            scalars = table[2 * len(arrays) : 2 * len(arrays) + len(statement.scalars)]
            try:
                for at, result in enumerate(statement.answer(arrays, scalars)):
                    table[at] = result
            except Exception as error:  # which cannot pass through machine code
                errors.append(error)
            return not errors

        def work() -> None:
            addresses = registers.ctypes.data, meter.ctypes.data, _EXCHANGE(exchange)
            bank[:4].view("<u4")[0] = self._function(bank.ctypes.data, image.size, *addresses)
            has_ended.set()

        # Python sees Ctrl-C only on its main thread, and only between calls.
        threading.Thread(target=work, daemon=True).start()
        try:
            if not has_ended.wait(PATIENCE):
                self._show_progress(has_ended, meter)
        finally:
            meter[1] = 0
        if errors:
            raise errors[0]
        if bank[:4].view("<u4")[0] == Status.RUNNING:
            raise CycleLimitError(
                f"{self.linked.name} did not end within max_cycles={max_cycles:,}; raise that, "
                "or see whether its loops converge"
            )
        return bank

    def _show_progress(self, has_ended: threading.Event, meter: NDArray[np.int64]) -> None:
        from rich.console import Console  # which takes a while to import, and few runs need it
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        is_silent = not (sys.stderr and sys.stderr.isatty())
        with Progress(*columns, console=Console(stderr=True), transient=True, disable=is_silent) as progress:
            task = progress.add_task("")
            while not has_ended.wait(0.1):
                progress.update(
                    task, description=f"Modelling {self.linked.name}: {meter[0]:,} turns of loops"
                )
