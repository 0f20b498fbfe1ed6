"""Operations that the processor does not have, as functions compiled from the hardware's own word graphs."""

import functools
from typing import Any

from tailrace.cores.graph.jit import MachineCode
from tailrace.cores.graph.llvm import Slot, _container, _Writer
from tailrace.cores.graph.model import OPTIMIZED_WORDS, _table_memory
from tailrace.cores.graph.word import Table
from tailrace.hw.programs.ir.operations import Operation


class Function:
    """Machine code at `address`, from the patterns of the operands that are not constant to the result's."""

    def __init__(self, operation: Operation) -> None:
        circuit = operation.circuit()
        names = {port.word: f"%{port.name}" for port in circuit.arguments}
        tables: dict[Slot, Any] = {}
        self._tables = tables

        class Writer(_Writer):
            def load(self, slot: Slot, element: str) -> str:
                if not isinstance(slot.owner, Table):
                    return names[slot.owner]
                memory = tables.setdefault(slot, _table_memory(slot.owner.entries, slot.width))
                bits = _container(slot.width)
                start = f"inttoptr (i64 {memory.ctypes.data} to ptr)"
                address = self.emit(f"getelementptr [{bits // 64} x i64], ptr {start}, i64 {element}")
                return self.emit(f"load i{bits}, ptr {address}, align 8")

        writer = Writer(())
        for word in circuit.words:
            writer.values[word] = writer.compute(word)
        bits = _container(operation.type.width)
        result = writer.get(circuit.results[0].word, bits)
        arguments = ", ".join(f"i{_container(port.width)} %{port.name}" for port in circuit.arguments)
        lines = [f"define i{bits} @f({arguments}) {{", *writer.body, f"ret i{bits} {result}", "}"]
        self._code = MachineCode("\n".join(lines), level=2 if len(circuit.words) <= OPTIMIZED_WORDS else 0)
        self.address = self._code.address("f")


compiled = functools.lru_cache(maxsize=1024)(Function)
