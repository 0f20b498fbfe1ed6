"""The host's side of a run: from inputs to memory and registers, and from memory afterwards to outputs."""

import linecache
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import TailraceError
from tailrace.cores.formats import Float, parse_format
from tailrace.cores.limbs import from_limbs, to_limbs
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.programs.bounds import Bounds
from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.heap import ALIGNMENT, EXHAUSTED
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import ADDRESS, Integer, Value, as_value, constant, substitute
from tailrace.hw.programs.link import HEADER, Failure, Linked
from tailrace.hw.programs.split.partition import Placement

Datum: TypeAlias = int | NDArray[Any]
"""An integer, the bit pattern of another number, or an array of patterns with `Array.element_bytes` each."""
Bank: TypeAlias = bytes | bytearray | memoryview | NDArray[np.uint8]

MARGIN = 4096
"""Bytes after the heap. Hardware may load so far beyond an array's end, and not use what it gets."""
SPARE_BYTES = 1 << 24
"""The least room for arrays whose sizes depend on data."""

_NUMPY_FLOATS = {parse_format("binary32"): "<f4", parse_format("binary64"): "<f8"}


class Arguments(NamedTuple):
    """Those of a call, as the function takes them."""

    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class InputArray(NamedTuple):
    """An argument or a constant in memory. Only an argument's name is its own."""

    name: str
    address: int
    elements: NDArray[Any]


class Image:
    """Memory and registers at the start of one run.

    `registers` has the bit pattern of each of the routine's. The heap has room for all arrays whose sizes
    follow from the registers, and `spare` bytes at most for those that data decides. The former lie
    at the addresses of `temporaries`, if the routine reads any. With `page_bytes`, an empty page of that
    size lies between the inputs and the heap, so that no fetch of the former waits for a write to the latter.

    With these registers one device does all the work. `placement` has those with which several share it.
    """

    def __init__(
        self,
        linked: Linked,
        inputs: Sequence[Datum],
        *,
        capacity: int = ADDRESS.greatest + 1,
        spare: int | None = None,
        arguments: Arguments | None = None,
        page_bytes: int = 0,
    ) -> None:
        self.linked, self._inputs, self._capacity = linked, inputs, capacity
        self.arguments, self._page_bytes = arguments or Arguments((), {}), page_bytes
        self._known: dict[Value, Value] = {}
        self.arrays: list[InputArray] = []
        address = _aligned(linked.header_end)
        shares = linked.partition.registers if linked.partition else ()
        for input, given in zip(linked.inputs[: len(linked.inputs) - len(shares)], inputs, strict=True):
            if isinstance(input, Array):
                assert isinstance(given, np.ndarray) and given.itemsize == input.element_bytes
                for value, known in zip((input.memory, *input.shape), (address, *given.shape), strict=True):
                    self._set(value, known)
                self.arrays.append(InputArray(input.memory.detail, address, given))
                address = _aligned(address + max(given.nbytes, 1))
                if address > capacity - MARGIN - 2 * page_bytes:
                    raise MemoryError(
                        f"the arguments of {linked.name} do not fit in the device's {capacity / 2**30:g} GiB"
                    )
            else:
                self._set(input, int(given))
        if page_bytes:
            address = (-(-address // page_bytes) + 1) * page_bytes
        self.placement = Placement(linked.partition, self.integers) if linked.partition else None
        for register, known in self.placement.alone().items() if self.placement else ():
            self._set(register, known)
        self._spare = max(SPARE_BYTES, 4 * address) if spare is None else spare
        least, most = self._heap_bytes(capacity - MARGIN - address)
        heap = min(_aligned(least + self._spare), most)
        self.temporaries = range(address, address + min(least, heap) * linked.loads_temporaries)
        self._may_grow = heap < most
        self.size = address + heap + MARGIN
        for register, known in zip(linked.registers[-2:], (address, address + heap), strict=True):
            self._set(register, known)
        self.registers = {x: self._known[x].detail % (1 << x.type.width) for x in linked.registers}

    @property
    def integers(self) -> dict[Value, int]:
        """The registers that hold integers, with their signs."""
        return {x: known.detail for x, known in self._known.items() if isinstance(x.type, Integer)}

    def bank(self) -> NDArray[np.uint8]:
        """New memory with the input arrays in it, and zeros elsewhere."""
        bank = np.zeros(self.size, dtype=np.uint8)
        for _, address, elements in self.arrays:
            np.ndarray(elements.shape, elements.dtype, bank, address)[...] = elements
        return bank

    def outputs(self, bank: Bank) -> list[Datum]:
        """From the memory after the run. Arrays are views of it, or of a copy if it is read-only.

        Every NaN becomes the positive quiet one. If a check stopped the run, its exception is raised.
        """
        memory = self._whole(bank)
        if failure := self._failure(memory):
            raise _exception(failure)
        memory = memory if memory.flags.writeable else memory.copy()
        outputs = self.linked.results
        return [self._array(x, memory) if isinstance(x, Array) else self._number(x, memory) for x in outputs]

    def gather(self, banks: Sequence[Bank]) -> Bank:
        """One memory with all results, from each device's; or else that of the earliest failure."""
        memories = [self._whole(bank) for bank in banks]
        statuses = [_status(memory) for memory in memories]
        if others := set(statuses) - {Status.DONE}:
            return memories[statuses.index(min(others - {Status.RUNNING} or others))]
        merged = memories[0]
        if placement := self.placement:
            merged = merged.copy()
            wholes = self.linked.outputs[len(self.linked.results) :]
            for array, home in zip(wholes, placement.partition.gathered, strict=True):
                assert isinstance(array, Array)
                for device, memory in enumerate(memories):
                    rows = (*[slice(None)] * home.axis, placement.owned(home, device))
                    self._elements(array, merged)[rows] = self._elements(array, memory)[rows]
        return merged

    def run(self, device: Callable[["Image"], Bank]) -> list[Datum]:
        """The outputs, given what runs an image and returns its memory."""
        return run_together([self], lambda images: [device(images[0])])[0]

    def grown(self, bank: Bank) -> "Image":
        """With more spare room, if the run that left this memory needed that and can have it."""
        failure = self._failure(np.frombuffer(bank, dtype=np.uint8)) if self.has_ended(bank) else None
        if failure and failure.message == EXHAUSTED and self._may_grow:
            options = {"capacity": self._capacity, "spare": 16 * self._spare, "page_bytes": self._page_bytes}
            return Image(self.linked, self._inputs, **options, arguments=self.arguments)
        return self

    @staticmethod
    def has_ended(bank: Bank) -> bool:
        """Whether the run has stored its status."""
        return _status(np.frombuffer(bank, dtype=np.uint8)) != Status.RUNNING

    def _whole(self, bank: Bank) -> NDArray[np.uint8]:
        memory = np.frombuffer(bank, dtype=np.uint8)
        if len(memory) < self.size:
            raise TailraceError(f"the banks have {len(memory):,} bytes, and this run's had {self.size:,}")
        return memory

    def _set(self, register: Value, number: int) -> None:
        type = register.type
        assert not isinstance(type, Integer) or type.least <= number <= type.greatest, (register, number)
        known = as_value(number) if isinstance(type, Integer) else constant(number, type)
        assert self._known.setdefault(register, known) is known, f"{register!r} is given two values"

    def _heap_bytes(self, available: int) -> tuple[int, int]:
        """The least that the heap needs, and the greatest that could be of use."""
        bounds, demand = Bounds(self.linked.body, self._known), self.linked.demand
        # What cannot fit gets no room: either it never runs, or its check stops the run.
        stacked = [r for r in map(bounds, demand.stacked) if r.least <= available]
        growing = list(map(bounds, demand.growing))
        least = max([0, *(r.least for r in stacked)]) + sum(r.least for r in growing)
        most = min(max([0, *(r.greatest for r in stacked)]) + sum(r.greatest for r in growing), available)
        return least, most

    def _failure(self, memory: NDArray[np.uint8]) -> Failure | None:
        status = _status(memory)
        if status == Status.DONE:
            return None
        if 0 <= status - Status.FAILED < len(self.linked.checks):
            return self.linked.checks[status - Status.FAILED]
        causes = {
            int(
                Status.RUNNING
            ): "has not ended; wait until bit 1 of register 0 is set, and then read the banks",
            int(Status.BUS_ERROR): "was stopped because memory answered an access with an error",
        }
        cause = causes.get(status, f"left the unknown status {status}; is this its bank, and its hardware?")
        raise TailraceError(f"the run of {self.linked.name} {cause}")

    def _number(self, value: Value, memory: NDArray[np.uint8]) -> int:
        if value not in self.linked.header:
            number: int = substitute(value, self._known).detail
            return number
        place = self.linked.header[value]
        start = HEADER + place.offset.detail * place.element_bytes
        pattern = int.from_bytes(memory[start : start + place.element_bytes], "little")
        if isinstance(place.element, Integer):
            return place.element.wrapped(pattern)
        pattern %= 1 << place.element.width
        if isinstance(place.element, Float) and _is_nan(pattern, place.element):
            return _quiet_nan(place.element)
        return pattern

    def _array(self, array: Array, memory: NDArray[np.uint8]) -> NDArray[Any]:
        elements = self._elements(array, memory)
        if isinstance(array.element, Float) and elements.size:
            _quieten(elements, array.element)
        return elements

    def _elements(self, array: Array, memory: NDArray[np.uint8]) -> NDArray[Any]:
        size = array.element_bytes
        is_signed = isinstance(array.element, Integer) and array.element.signed
        dtype = np.dtype(f"V{size}" if size > 8 else f"<{'i' if is_signed else 'u'}{size}")
        shape = [self._number(length, memory) for length in array.shape]
        if 0 in shape:
            return np.zeros(shape, dtype)
        start = self._number(array.memory, memory) + size * self._number(array.offset, memory)
        strides = [size * self._number(stride, memory) for stride in array.strides]
        return np.ndarray(shape, dtype, memory, start, strides)


def run_together(
    images: Sequence[Image], devices: Callable[[Sequence[Image]], Sequence[Bank]]
) -> list[list[Datum]]:
    """The outputs of each, given what runs them all and returns their memories.

    If data asks for more than the spare room, the run is made again with more, up to the whole memory.
    """
    banks = devices(images)
    grown = [image.grown(bank) for image, bank in zip(images, banks, strict=True)]
    return outputs_of(images, banks) if grown == list(images) else run_together(grown, devices)


def outputs_of(images: Sequence[Image], banks: Sequence[Bank]) -> list[list[Datum]]:
    """Of each. If one has failed, its exception is raised, though others still wait for it."""
    order = sorted(range(len(images)), key=lambda k: not Image.has_ended(banks[k]))
    outputs = {k: images[k].outputs(banks[k]) for k in order}
    return [outputs[k] for k in range(len(images))]


def striped(memory: NDArray[np.uint8], dram: Dram) -> list[bytes]:
    """What each bank holds of it: they take a word each in turn."""
    lines = memory.reshape(-1, dram.banks, dram.word_bytes)
    return [lines[:, k].tobytes() for k in range(dram.banks)]


def joined(banks: Sequence[Bank], dram: Dram) -> NDArray[np.uint8]:
    """The memory that these banks hold, as far as all of them reach."""
    arrays = [np.frombuffer(bank, np.uint8) for bank in banks]
    size = min(map(len, arrays)) // dram.word_bytes * dram.word_bytes
    return np.stack([array[:size].reshape(-1, dram.word_bytes) for array in arrays], axis=1).ravel()


def _status(memory: NDArray[np.uint8]) -> int:
    return int.from_bytes(memory[:4], "little")


def _aligned(address: int) -> int:
    return -(-address // ALIGNMENT) * ALIGNMENT


def _exception(failure: Failure) -> Exception:
    if failure.origin is None:
        return failure.exception(failure.message)
    file, number = failure.origin
    source = linecache.getline(file, number).strip()
    return failure.exception(f"{file}:{number}: {failure.message}" + f"\n    {source}" * bool(source))


def _is_nan(patterns: Any, format: Float) -> Any:
    return patterns & (1 << format.width - 1) - 1 > _infinity(format)


def _infinity(format: Float) -> int:
    return 2 * format.bias + 1 << format.fraction_bits


def _quiet_nan(format: Float) -> int:
    return _infinity(format) | 1 << format.fraction_bits - 1


def _quieten(elements: NDArray[Any], format: Float) -> None:
    """Makes every NaN the positive quiet one, in place."""
    if format in _NUMPY_FLOATS:
        elements[np.isnan(elements.view(_NUMPY_FLOATS[format]))] = _quiet_nan(format)
    elif elements.dtype.kind == "u":
        elements[_is_nan(elements, format)] = _quiet_nan(format)
    else:
        limbs = elements[..., np.newaxis].view(np.uint64)
        limbs[_is_nan(from_limbs(limbs, format.width), format)] = to_limbs([_quiet_nan(format)], format.width)
