"""Carries out the `commands` in a stream of bytes."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.streams import moves
from tailrace.hw.shells.commands import OPERAND_BYTES, REGISTER_BYTES, Opcode, Tag
from tailrace.hw.shells.shared_memory import BoardMemory

REGISTER_PORT = wiring.Signature(
    {
        "valid": Out(1),
        "is_write": Out(1),
        "address": Out(32),
        "written": Out(32),
        "done": In(1),
        "read": In(32),
    }
)
"""An access is held until the one cycle in which `done` is high. `read` has its value in that cycle."""


class Interpreter(wiring.Component):
    """Takes commands on `i`, and gives the design's output words and the answers to reads on `o`.

    The design's words have `in_bytes` and `out_bytes`. Output words keep flowing while a command waits.
    """

    def __init__(self, in_bytes: int, out_bytes: int, memory: BoardMemory | None) -> None:
        self._in_bytes, self._out_bytes = in_bytes, out_bytes
        self._word_bytes = memory.word_bytes if memory else 0
        super().__init__(
            {
                "i": In(stream.Signature(8)),
                "o": Out(stream.Signature(8)),
                "inputs": Out(stream.Signature(data.StructLayout({"data": 8 * in_bytes, "last": 1}))),
                "outputs": In(stream.Signature(data.StructLayout({"data": 8 * out_bytes, "last": 1}))),
                "registers": Out(REGISTER_PORT),
                **({"memory": Out(memory.port)} if memory else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        answer = {"data": 8 * max(self._word_bytes, REGISTER_BYTES), "is_memory": 1}
        answers = stream.Signature(data.StructLayout(answer)).create(path=("answers",))
        self._execute(m, answers)
        self._reply(m, answers)
        return m

    def _execute(self, m: Module, answers: Any) -> None:
        byte, registers = self.i.payload, self.registers
        opcode = Signal(range(len(Opcode)), reset_less=True)
        address, count = (Signal(32, name=name, reset_less=True) for name in ("address", "count"))
        # Bytes enter the buffer at its top, and what is read lies at its bottom.
        size = max(self._in_bytes, self._word_bytes, REGISTER_BYTES)
        buffer = Signal(8 * size, reset_less=True)
        left = Signal(range(max(size, OPERAND_BYTES)), reset_less=True)  # bytes after the next one
        is_over = delay(m, count == 0, 1, name="is_over")
        m.d.comb += [
            self.inputs.payload.data.eq(buffer[8 * (size - self._in_bytes) :]),
            self.inputs.payload.last.eq(opcode == Opcode.LAST_WORD),
            registers.is_write.eq(opcode == Opcode.WRITE_REGISTER),
            registers.address.eq(address),
            registers.written.eq(count),
            answers.payload.data.eq(buffer),
            answers.payload.is_memory.eq(opcode == Opcode.READ_MEMORY),
        ]
        if self._word_bytes:
            request = self.memory.requests.payload
            m.d.comb += [
                request.is_write.eq(opcode != Opcode.READ_MEMORY),
                request.address.eq(address),
                request.data.eq(buffer[8 * (size - self._word_bytes) :]),
                request.strobe.eq(-1),
            ]
        with m.FSM():
            with m.State("opcode"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += opcode.eq(byte)
                with m.If(self.i.valid & (byte[: len(opcode)] <= Opcode.LAST_WORD)):
                    m.d.sync += left.eq(self._in_bytes - 1)
                    m.next = "gather"
                with m.Elif(self.i.valid):
                    m.d.sync += left.eq(OPERAND_BYTES - 1)
                    m.next = "operands"
            with m.State("operands"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += buffer.eq(0)
                with m.If(self.i.valid):
                    m.d.sync += [Cat(address, count).eq(Cat(address[8:], count, byte)), left.eq(left - 1)]
                    with m.If(left == 0):
                        m.next = "compare"
            with m.State("compare"):  # `is_over` takes a cycle
                m.next = "next"
            with m.State("next"):
                with m.If(opcode == Opcode.WRITE_REGISTER):
                    m.next = "register"
                with m.Elif(is_over):
                    m.next = "opcode"
                with m.Else():
                    m.d.sync += [count.eq(count - 1), left.eq(max(self._word_bytes - 1, 0))]
                    with m.If(opcode == Opcode.READ_REGISTERS):
                        m.next = "register"
                    with m.Elif(opcode == Opcode.WRITE_MEMORY):
                        m.next = "gather"
                    with m.Elif(opcode == Opcode.PAUSE):
                        m.next = "compare"
                    with m.Else():
                        m.next = "access"
            with m.State("gather"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [buffer.eq(Cat(buffer[8:], byte)), left.eq(left - 1)]
                    with m.If((left == 0) & (opcode == Opcode.WRITE_MEMORY)):
                        m.next = "access"
                    with m.Elif(left == 0):
                        m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.inputs.valid.eq(1)
                with m.If(self.inputs.ready):
                    m.next = "opcode"
            with m.State("register"):
                m.d.comb += registers.valid.eq(1)
                m.d.sync += buffer[:32].eq(registers.read)
                with m.If(registers.done & registers.is_write):
                    m.next = "opcode"
                with m.Elif(registers.done):
                    m.d.sync += address.eq(address + REGISTER_BYTES)
                    m.next = "answer"
            self._access(m, address, buffer)
            with m.State("answer"):
                m.d.comb += answers.valid.eq(1)
                with m.If(answers.ready):
                    m.next = "next"

    def _access(self, m: Module, address: Value, buffer: Value) -> None:
        """The states that move one word of memory. Without memory, they do nothing."""
        if not self._word_bytes:
            with m.State("access"):
                m.next = "next"
            return
        requests, words, bits = self.memory.requests, self.memory.words, 8 * self._word_bytes
        with m.State("access"):
            m.d.comb += requests.valid.eq(1)
            with m.If(requests.ready):
                m.d.sync += address.eq(address + 1)
                with m.If(requests.payload.is_write):
                    m.next = "next"
                with m.Else():
                    m.next = "await"
        with m.State("await"):
            m.d.sync += buffer[:bits].eq(words.payload)
            with m.If(words.valid):
                m.next = "answer"

    def _reply(self, m: Module, answers: Any) -> None:
        """Shifts out a tag and then its value. An answer goes before an output word."""
        outputs, answer = self.outputs, answers.payload
        size = max(self._out_bytes, self._word_bytes, REGISTER_BYTES)
        item, left = Signal(8 + 8 * size, reset_less=True), Signal(range(size + 1), reset_less=True)
        m.d.comb += [
            self.o.payload.eq(item),
            answers.ready.eq(~self.o.valid),
            outputs.ready.eq(~self.o.valid & ~answers.valid),
        ]
        with m.If(moves(self.o)):
            m.d.sync += [item.eq(item[8:]), left.eq(left - 1), self.o.valid.eq(left != 0)]
        with m.Elif(moves(answers)):
            m.d.sync += [
                item.eq(Cat(Mux(answer.is_memory, Const(Tag.MEMORY, 8), Tag.REGISTER), answer.data)),
                left.eq(Mux(answer.is_memory, self._word_bytes, REGISTER_BYTES)),
                self.o.valid.eq(1),
            ]
        with m.Elif(~self.o.valid):
            tag = Mux(outputs.payload.last, Const(Tag.LAST_WORD, 8), Tag.WORD)
            m.d.sync += [
                item.eq(Cat(tag, outputs.payload.data)),
                left.eq(self._out_bytes),
                self.o.valid.eq(outputs.valid),
            ]
