"""A kernel on a card, through pyxrt, the Python binding of AMD's runtime XRT.

An exported folder has this module as xrt_kernel.py, so it imports nothing from tailrace. It makes only
calls that XRT has had since 2022.1.
"""

import math
import time
from collections.abc import Mapping
from importlib import import_module
from typing import Any

PAGE_BYTES = 4096
_POLL_MILLISECONDS = 200  # XRT's wait does not see Ctrl-C
_ENDINGS = ("COMPLETED", "ERROR", "ABORT", "TIMEOUT", "NORESPONSE")


class CardError(Exception):
    """The card or its runtime failed. The message says what to do."""


class Buffer:
    """An XRT buffer object: at least `size` bytes of the card's memory."""

    def __init__(self, xrt: Any, handle: Any, size: int) -> None:
        self._directions, self.handle, self.size = xrt.xclBOSyncDirection, handle, size

    def write(self, data: bytes, address: int = 0) -> None:
        if data:
            self.handle.write(data, address)
            self.handle.sync(self._directions.XCL_BO_SYNC_BO_TO_DEVICE, len(data), address)

    def read(self, size: int, address: int = 0) -> bytes:
        if not size:
            return b""
        self.handle.sync(self._directions.XCL_BO_SYNC_BO_FROM_DEVICE, size, address)
        return bytes(self.handle.read(size, address).tobytes())


class Kernel:
    """Loads the xclbin onto the `device`, an index or a PCIe address, and takes that compute `unit`."""

    def __init__(self, xclbin: str, unit: str, device: int | str = 0) -> None:
        try:
            self._xrt = xrt = import_module("pyxrt")
        except ImportError as error:
            raise CardError(
                f"cannot import pyxrt ({error}); install XRT, source its setup.sh, "
                "and use the Python version that it was built for"
            ) from None
        try:
            self._device = xrt.device(device)
        except RuntimeError as error:
            raise CardError(f"cannot open the card {device}: {error}; `xbutil examine` lists them") from None
        try:
            names = [kernel.get_name() for kernel in xrt.xclbin(xclbin).get_kernels()]
            uuid = self._device.load_xclbin(xclbin)
        except RuntimeError as error:
            raise CardError(f"cannot load {xclbin} onto the card {device}: {error}") from None
        reason, access = "it has no kernel", xrt.kernel.cu_access_mode.exclusive
        for name in names:
            try:
                self._kernel = xrt.kernel(self._device, uuid, f"{name}:{{{unit}}}", access)
                return
            except RuntimeError as error:
                reason = str(error)
        raise CardError(
            f"{xclbin} does not hold this hardware, or the card is in use ({reason}); "
            "export and build it with the same options, example and version of tailrace"
        )

    def allocate(self, argument: int, size: int) -> Buffer:
        """Allocates an uninitialised buffer in the bank that argument number `argument` is connected to."""
        size = PAGE_BYTES * max(math.ceil(size / PAGE_BYTES), 1)
        try:
            handle = self._xrt.bo(self._device, size, self._xrt.bo.normal, self._kernel.group_id(argument))
        except (MemoryError, RuntimeError) as error:
            raise CardError(
                f"cannot allocate {size:,} bytes in a bank of the card ({error}); give a smaller input"
            ) from None
        return Buffer(self._xrt, handle, size)

    def run(self, arguments: Mapping[int, Buffer | int], seconds: float = math.inf) -> None:
        """Runs the kernel with its arguments by index, and waits. Raises `TimeoutError` after `seconds`."""
        run, states = self._xrt.run(self._kernel), self._xrt.ert_cmd_state
        for number, value in arguments.items():
            # pyxrt takes a word as C's signed int.
            run.set_arg(number, value.handle if isinstance(value, Buffer) else (value ^ 1 << 31) - (1 << 31))
        endings = [getattr(states, f"ERT_CMD_STATE_{name}") for name in _ENDINGS]
        deadline = time.monotonic() + seconds
        run.start()
        while (state := run.state()) not in endings:
            if time.monotonic() > deadline:
                raise TimeoutError
            run.wait(_POLL_MILLISECONDS)
        if state != states.ERT_CMD_STATE_COMPLETED:
            raise CardError(f"the kernel ended in the state {state}; `xbutil reset` restores the card")
