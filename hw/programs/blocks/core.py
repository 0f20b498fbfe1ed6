"""The hardware between a block's component and the load and store ports of the device."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.utils import exact_log2

from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import held, moves
from tailrace.hw.programs.blocks.interface import ArrayMember, Interface, fields
from tailrace.hw.programs.device.ports import ADDRESS_BITS, EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.machine.pool import Credits
from tailrace.hw.programs.machine.signals import any_of, flag, latch, load


class BlockCore(wiring.Component):
    """Its registers are each array's address and the offset of its last byte, and then the scalars.

    Its results are the component's, and then whether that has tried to store beyond an array's end. Responses
    that the component has not taken when it is done are dropped.
    """

    def __init__(self, interface: Interface, ports: EnginePorts) -> None:
        self._interface, self._ports = interface, ports
        super().__init__(ports.signature)

    def elaborate(self, platform: object) -> Module:
        m, interface, ports = Module(), self._interface, self._ports
        m.submodules.component = component = interface.component
        is_open = latch(m, "is_open", set=self.start, clear=component.done)
        may_request = is_open & ~component.fence if interface.has("fence") else is_open
        registers = iter(ports.registers_of(self))
        loads = zip(ports.loads, ports.loads_of(self), strict=True)
        stores = zip(ports.stores, ports.stores_of(self), strict=True)
        loaders, storers = list[_Loader](), list[_Storer]()
        for array in interface.arrays:
            own = getattr(component, array.name)
            window = _Window(m, array, next(registers), next(registers), self.start, may_request)
            for k in range(array.loads):
                loaders.append(loader := _Loader(window, f"{array.name}_load{k}", *next(loads), is_open))
                loader.stream_to(own) if array.is_stream else loader.serve(own.loads[k])
            for k in range(array.stores):
                storers.append(storer := _Storer(window, f"{array.name}_store{k}", *next(stores)))
                storer.fill_from(own) if array.is_stream else storer.serve(own.stores[k])
        m.d.comb += [getattr(component, name).eq(next(registers)) for name in interface.scalars]

        activity = [each.is_active for each in (*loaders, *storers)]
        for channel, outer in zip(
            ports.links.channels if ports.links else (), ports.channels_of(self), strict=True
        ):
            for name, port in zip((f"send_{channel.name}", f"receive_{channel.name}"), outer, strict=True):
                wiring.connect(m, getattr(component, name), wiring.flipped(port))
                activity.append(moves(port))
        if interface.has("fence"):
            m.d.sync += self.fence.eq(component.fence & flag(m, "was_fencing", component.fence))
        if interface.has("settled"):
            m.d.comb += component.settled.eq(self.fence & self.settled)

        is_closing = latch(m, "is_closing", set=component.done, clear=self.done)
        overran = latch(m, "overran", set=any_of([each.overruns for each in storers]), clear=self.start)
        results = held(m, Cat(interface.results), component.done, name="held_results")
        m.d.comb += [component.start.eq(self.start), self.results.eq(Cat(results, overran))]
        is_idle = flag(m, "is_idle", is_closing & Cat(each.is_idle for each in loaders).all())
        m.d.sync += [
            self.done.eq(is_closing & is_idle & ~self.done),
            self.progress.eq(any_of(activity + ([component.progress] if interface.has("progress") else []))),
        ]
        return m


class _Window:
    """Where an array lies during a call, which `starts`. Its ports take nothing unless they `may_request`."""

    def __init__(
        self, m: Module, array: ArrayMember, base: Value, last: Value, starts: Value, may_request: Value
    ) -> None:
        self.m, self.array, self.base, low = m, array, base, exact_log2(array.word_bytes)
        self.last_word, self.last_byte = last[low:].as_signed(), last[:low]  # the word is -1 if it is empty
        self.starts, self.may_request = starts, may_request

    def counter(self, name: str, width: int, advance: Value) -> Signal:
        """Counts from zero in each call."""
        count = Signal(width, name=name, reset_less=True)
        return load(self.m, count, (self.starts, Const(0)), (advance, count + 1))

    def countdown(self, name: str, advance: Value) -> Signal:
        """The words that are left after the next one. It is negative once there is no next one."""
        later = Signal(range(-1, 1 << ADDRESS_BITS), name=name, reset_less=True)
        return load(self.m, later, (self.starts, self.last_word), (advance, later - 1))


class _Requester:
    """Turns each `request` for a word into one for each beat of it: a word may be wider than the port."""

    def __init__(self, window: _Window, name: str, port: LoadPort | StorePort, freed: Value) -> None:
        m, self._window, self._name = window.m, window, name
        self._request = request = stream.Signature(ADDRESS_BITS).create(path=(name,))
        self._issues = issues = Signal(name=f"{name}_issues")
        self._credits = Credits(m, name, port.depth, taken=issues, freed=freed)
        self._beats = 8 * window.array.word_bytes // port.width
        self._beat = window.counter(f"{name}_beat", exact_log2(self._beats), issues)
        may_issue = window.may_request & self._credits.room
        m.d.comb += [issues.eq(request.valid & may_issue), request.ready.eq(may_issue & self._beat.all())]
        self._address = window.base + Cat(Const(0, exact_log2(port.width // 8)), self._beat, request.payload)
        self._is_inside = request.payload <= window.last_word
        self.is_active = flag(m, f"{name}_is_active", issues | freed)

    def _in_order(self) -> None:
        """Makes the requests' indices count up."""
        index = self._window.counter(f"{self._name}_index", ADDRESS_BITS, moves(self._request))
        self._window.m.d.comb += self._request.payload.eq(index)


class _Loader(_Requester):
    """A word beyond the array's end is junk, and touches no memory."""

    def __init__(self, window: _Window, name: str, port: LoadPort, wires: Any, is_open: Value) -> None:
        m, arrives = window.m, moves(wires.response)
        super().__init__(window, name, port, flag(m, f"{name}_arrived", arrives))
        request = Signal.like(wires.request.payload, name=f"{name}_request", reset_less=True)
        m.d.sync += [
            wires.request.valid.eq(self._issues),
            request.address.eq(self._address),
            request.enable.eq(1 if window.array.is_stream else self._is_inside),
        ]
        is_whole = window.counter(f"{name}_part", exact_log2(self._beats), arrives).all()
        earlier = Signal(port.width * (self._beats - 1), name=f"{name}_earlier", reset_less=True)
        word = Cat(earlier, wires.response.payload)
        load(m, earlier, (arrives, word[port.width :]))
        self._response = response = stream.Signature(window.array.bits).create(path=(name, "response"))
        m.d.comb += [
            wires.request.payload.eq(request),
            response.valid.eq(wires.response.valid & is_whole & is_open),
            response.payload.eq(word),
            wires.response.ready.eq(response.ready | ~is_whole | ~is_open),
        ]
        self.is_idle = self._credits.used == 0

    def serve(self, port: Any) -> None:
        wiring.connect(self._window.m, port.request, wiring.flipped(self._request))
        wiring.connect(self._window.m, port.response, self._response)

    def stream_to(self, sink: Any) -> None:
        window, response = self._window, self._response
        numbers, last = fields(sink.payload)
        self._in_order()
        window.m.d.comb += [
            self._request.valid.eq(~window.countdown(f"{self._name}_unrequested", moves(self._request))[-1]),
            sink.valid.eq(response.valid),
            Cat(numbers).eq(response.payload),
            response.ready.eq(sink.ready),
            *(each.eq(window.countdown(f"{self._name}_untaken", moves(response)) == 0) for each in last),
        ]


class _Storer(_Requester):
    """It changes no byte beyond the array's end. `overruns` tells of a whole word that lies there."""

    def __init__(self, window: _Window, name: str, port: StorePort, wires: Any) -> None:
        m, size = window.m, window.array.word_bytes
        super().__init__(window, name, port, wires.retired)
        self._data, self._strobe = Signal(8 * size, name=f"{name}_data"), Signal(size, name=f"{name}_strobe")
        request = Signal.like(wires.request.payload, name=f"{name}_request", reset_less=True)
        is_inside = Signal(name=f"{name}_is_inside", reset_less=True)
        is_last = self._request.payload == window.last_word
        within = Cat(1, (~is_last | (window.last_byte >= byte) for byte in range(1, size)))
        m.d.sync += [
            wires.request.valid.eq(self._issues),
            is_inside.eq(self._is_inside),
            request.address.eq(Mux(self._is_inside, self._address, window.base)),
            request.data.eq(self._part(self._data)),
            request.strobe.eq(Mux(self._is_inside, self._part(self._strobe & within), 0)),
        ]
        m.d.comb += wires.request.payload.eq(request)
        self.overruns = wires.request.valid & ~is_inside

    def serve(self, source: Any) -> None:
        word = source.payload
        self._take(source, word.data, word.strobe)
        self._window.m.d.comb += self._request.payload.eq(word.index)

    def fill_from(self, source: Any) -> None:
        self._take(source, Cat(fields(source.payload)[0]), Const(-1, len(self._strobe)))
        self._in_order()

    def _take(self, source: Any, word: Value, strobe: Value) -> None:
        self._window.m.d.comb += [
            self._request.valid.eq(source.valid),
            self._data.eq(word),
            self._strobe.eq(strobe),
            source.ready.eq(self._request.ready),
        ]

    def _part(self, whole: Value) -> Value:
        width = len(whole) // self._beats
        return select(self._beat, [whole[k * width :][:width] for k in range(self._beats)])
