"""The router's hardware: for each direction of the ring, a sender with a load port and a receiver with a
store port.

A message is a header and then the aligned words that hold its block. Both ends have the same addresses, so
nothing is shifted, and the receiver masks the bytes outside the block.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.utils import exact_log2

from tailrace.hw.programs.device.ports import ADDRESS_BITS, EnginePorts
from tailrace.hw.programs.machine.signals import flag, latch

HEADER = data.StructLayout(
    {
        "first": ADDRESS_BITS,
        "last": ADDRESS_BITS,
        "stride": ADDRESS_BITS,
        "runs": ADDRESS_BITS - 1,
        "is_final": 1,
    }
)
"""A block is `runs` of the bytes from `first` to `last`, each `stride` bytes after the one before."""
_CREDIT_SLACK = 2


class RouterCore(wiring.Component):
    """Sends a block each way, and meanwhile stores whatever arrives. See `Transfer` for its registers.

    A receiver takes no message after a final one until the round is over. So a neighbour that is ahead
    waits in the link's buffers, and overwrites nothing that is still needed.
    """

    def __init__(self, ports: EnginePorts) -> None:
        self._ports = ports
        super().__init__(ports.signature)

    def elaborate(self, platform: object) -> Module:
        m, ports = Module(), self._ports
        *blocks, runs, stride, rounds = ports.registers_of(self)
        is_over, forwards = Signal(name="round_is_over"), self.fence & self.settled
        later_rounds = Signal(signed(len(rounds) + 1), reset_less=True)  # less one, for its sign
        ends = is_over & later_rounds[-1]
        is_running = latch(m, "is_running", set=self.start, clear=ends)
        launches, is_final = flag(m, "launches", self.start | forwards), flag(m, "is_final", rounds.any())
        finished, moves = [], []
        for at, (send, receive) in enumerate(ports.channels_of(self)):
            (address, size), header = (
                blocks[2 * at :][:2],
                Signal(HEADER, name=f"header{at}", reset_less=True),
            )
            sender = _Sender(m, at, ports, ports.loads_of(self)[at], send, header, launches)
            receiver = _Receiver(m, at, ports, ports.stores_of(self)[at], receive, is_running)
            with m.If(self.start):
                m.d.sync += [
                    header.first.eq(address),
                    header.last.eq(address + size - 1),
                    header.stride.eq(stride),
                    header.runs.eq(Mux(size.any(), runs, 0)),
                    header.is_final.eq(rounds.any()),
                ]
            with m.Elif(forwards):
                m.d.sync += header.eq(receiver.header)
            with m.If(forwards | self.done & is_final):
                m.d.sync += receiver.header.is_final.eq(0)
            finished += [sender.is_idle, receiver.has_ended | ~is_final]
            moves += [send.valid & send.ready, receive.valid & receive.ready]

        with m.If(self.start | forwards):
            m.d.sync += later_rounds.eq(Mux(self.start, rounds - 2, later_rounds - 1))
        is_working = latch(m, "is_working", set=launches, clear=is_over)
        m.d.sync += [
            is_over.eq(is_working & ~is_over & Cat(finished).all()),
            self.fence.eq(is_over & ~ends | self.fence & ~self.settled),
            self.done.eq(ends),
            self.progress.eq(Cat(moves).any()),
        ]
        return m


class _Walker:
    """The words of a block, from the cycle after it `loads`. It moves on at each `advance`."""

    def __init__(self, m: Module, name: str, word_bytes: int, header: Any, loads: Value) -> None:
        low = exact_log2(word_bytes)
        block = Signal(HEADER, name=f"{name}_block", reset_less=True)
        word = Signal(ADDRESS_BITS - low, name=f"{name}_word", reset_less=True)
        later = Signal(signed(len(word) + 1), name=f"{name}_later", reset_less=True)  # words, less one
        is_first, begins_run = Signal(name=f"{name}_is_first"), Signal(name=f"{name}_begins_run")
        self.valid, self.advance = Signal(name=f"{name}_valid"), Signal(name=f"{name}_advance")
        ends_run = self.advance & later[-1]
        m.d.sync += [
            begins_run.eq(loads | ends_run),
            self.valid.eq(Mux(begins_run, block.runs.any(), self.valid & ~ends_run)),
        ]
        with m.If(begins_run):
            m.d.sync += [
                word.eq(block.first[low:]),
                later.eq(block.last[low:] - block.first[low:] - 1),
                is_first.eq(1),
            ]
        with m.Elif(self.advance):
            m.d.sync += [word.eq(word + 1), later.eq(later - 1), is_first.eq(0)]
        with m.If(loads):
            m.d.sync += block.eq(header)
        with m.Elif(ends_run):
            m.d.sync += [
                block.first.eq(block.first + block.stride),
                block.last.eq(block.last + block.stride),
                block.runs.eq(block.runs - 1),
            ]
        self.is_idle, self.address = ~self.valid & ~begins_run, Cat(Const(0, low), word)
        first, last = block.first[:low], block.last[:low]
        self.strobe = Cat(
            (~is_first | (first <= byte if byte < word_bytes - 1 else 1))
            & (~later[-1] | (last >= byte if byte else 1))
            for byte in range(word_bytes)
        )


class _Sender:
    """Sends the header, and then its block from memory. It `is_idle` once the link has taken all."""

    def __init__(
        self, m: Module, at: int, ports: EnginePorts, port: Any, link: Any, header: Any, launches: Value
    ) -> None:
        name, depth = f"sender{at}", ports.loads[at].depth
        walker = _Walker(m, name, ports.loads[at].width // 8, header, launches)
        is_heading = latch(m, f"{name}_is_heading", set=launches, clear=link.ready)
        pending = Signal(range(depth + 1), name=f"{name}_pending")
        has_room = flag(m, f"{name}_has_room", pending < depth - _CREDIT_SLACK)
        word, request = port.response.payload, port.request
        m.d.comb += [
            walker.advance.eq(walker.valid & has_room),
            request.payload.enable.eq(1),
            link.valid.eq(is_heading | port.response.valid),
            link.payload.data.eq(Cat(Mux(is_heading, header, word[: HEADER.size]), word[HEADER.size :])),
            port.response.ready.eq(link.ready & ~is_heading),
        ]
        m.d.sync += [
            request.valid.eq(walker.advance),
            request.payload.address.eq(walker.address),
            pending.eq(pending + walker.advance - (port.response.valid & port.response.ready)),
        ]
        self.is_idle = walker.is_idle & ~is_heading & (pending == 0)


class _Receiver:
    """Stores messages while it `listens`. It `has_ended` after a final one, whose `header` it keeps."""

    def __init__(self, m: Module, at: int, ports: EnginePorts, port: Any, link: Any, listens: Value) -> None:
        name, depth, word = f"receiver{at}", ports.stores[at].depth, link.payload.data
        self.header = header = Signal(HEADER, name=f"{name}_header")
        takes_header = Signal(name=f"{name}_takes_header")
        walker = _Walker(m, name, ports.stores[at].width // 8, word[: HEADER.size], takes_header)
        pending = Signal(range(depth + 1), name=f"{name}_pending")
        has_room = flag(m, f"{name}_has_room", pending < depth - _CREDIT_SLACK)
        wants_header, wants_word = walker.is_idle & ~header.is_final, walker.valid & has_room
        m.d.comb += [
            link.ready.eq(listens & (wants_header | wants_word)),
            takes_header.eq(listens & link.valid & wants_header),
            walker.advance.eq(listens & link.valid & wants_word),
        ]
        with m.If(takes_header):
            m.d.sync += header.eq(word)
        stored = Signal.like(port.request.payload, name=f"{name}_stored", reset_less=True)
        m.d.comb += port.request.payload.eq(stored)
        m.d.sync += [
            port.request.valid.eq(walker.advance),
            stored.address.eq(walker.address),
            stored.data.eq(word),
            stored.strobe.eq(walker.strobe),
            pending.eq(pending + walker.advance - port.retired),
        ]
        self.has_ended = header.is_final & walker.is_idle
