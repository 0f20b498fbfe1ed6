"""The bit-exact model: a circuit compiled to machine code and run on arrays."""

import ctypes
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.graph.circuit import Circuit
from tailrace.cores.graph.jit import MachineCode
from tailrace.cores.graph.llvm import Slot, translate
from tailrace.cores.graph.word import Table, Word
from tailrace.cores.limbs import Patterns, from_limbs, limb_count, to_limbs

# LLVM's optimiser takes about a millisecond a word, and makes the code some four times as fast. A small
# circuit gets it at once, a larger one when it has been evaluated so often that this pays, and a huge one
# never, since the time grows faster than the size.
SMALL_WORDS, HUGE_WORDS = 1_000, 12_000
HOT_EVALUATIONS = 1 << 21


class Model:
    """Runs many independent copies of a circuit, called rows, for some steps each."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._programs: dict[frozenset[Word], _Program] = {}
        self._evaluations: Counter[frozenset[Word]] = Counter()
        self._lock = threading.Lock()

    def __call__(
        self,
        inputs: Mapping[str, Patterns],
        tables: Mapping[str, Sequence[int] | Patterns] | None = None,
        *,
        shape: tuple[int, int] = (1, 1),
        every_step: bool = False,
    ) -> dict[str, Patterns]:
        """Each result of the last step, as [rows, *shape]; or of `every_step`, as [steps, rows, *shape].

        Each argument and parameter is [steps, rows, *shape], where a length of one is broadcast,
        against the others and against `shape`. State starts at zero.
        `tables` replaces the entries of loadable tables.
        """
        arrays: dict[Word, NDArray[np.uint64]] = {}
        for port in self._circuit.arguments + self._circuit.parameters:
            limbs = to_limbs(inputs[port.name], port.width)
            for index, word in np.ndenumerate(port.words):
                arrays[word] = np.ascontiguousarray(limbs[:, :, *index])
        steps, rows = np.broadcast_shapes(shape, *(array.shape[:2] for array in arrays.values()))
        uniform = frozenset(word for word, array in arrays.items() if array.shape[1] == 1)
        program = self._program(uniform, steps * rows)

        def memory(slot: Slot) -> NDArray[np.uint64]:
            if isinstance(slot.owner, Table):
                loaded = (tables or {}).get(slot.owner.name or "")
                return program.tables[slot] if loaded is None else _table_memory(tuple(loaded), slot.width)
            if slot.owner in arrays and not slot.is_result:
                return arrays[slot.owner]
            kept = steps if every_step and slot.is_result else 1
            return np.zeros((kept, rows, limb_count(slot.width)), dtype=np.uint64)

        memories = {slot: memory(slot) for slot in program.slots}
        if steps and rows:
            program.run(list(memories.values()), steps, rows)
        results = {}
        for port in self._circuit.results:
            elements = [memories[Slot(word, port.width, is_result=True)] for word in port.words.flat]
            patterns = from_limbs(np.stack(elements, axis=2), port.width)
            results[port.name] = patterns.reshape(*[steps] * every_step, rows, *port.words.shape)
        return results

    def _program(self, uniform: frozenset[Word], evaluations: int) -> "_Program":
        words = len(self._circuit.words)
        with self._lock:
            self._evaluations[uniform] += evaluations
            is_hot = self._evaluations[uniform] >= HOT_EVALUATIONS
            optimize = words <= (HUGE_WORDS if is_hot else SMALL_WORDS)
            if uniform not in self._programs or self._programs[uniform].is_optimized != optimize:
                self._programs[uniform] = _Program(self._circuit, uniform, optimize)
            return self._programs[uniform]


class _Program:
    """Machine code for one circuit and one choice of inputs that all rows share."""

    def __init__(self, circuit: Circuit, uniform: frozenset[Word], optimize: bool) -> None:
        self.is_optimized = optimize
        assembly, self.slots = translate(circuit, uniform)
        self.tables = {
            slot: _table_memory(slot.owner.entries, slot.width)
            for slot in self.slots
            if isinstance(slot.owner, Table)
        }
        self._code = MachineCode(assembly, level=2 if optimize else 0)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        self._function = signature(self._code.address("run"))

    def run(self, memories: Sequence[NDArray[np.uint64]], steps: int, rows: int) -> None:
        pairs = [(array.ctypes.data, array.strides[0] if len(array) > 1 else 0) for array in memories]
        slots = np.array(pairs, dtype=np.uint64)
        self._function(slots.ctypes.data, steps, rows)


@lru_cache(maxsize=16)
def _table_memory(entries: tuple[int, ...], width: int) -> NDArray[np.uint64]:
    """The entries, and the zero that every index beyond them reads."""
    return np.ascontiguousarray(to_limbs(np.array([[*map(int, entries), 0]], dtype=object), width))
