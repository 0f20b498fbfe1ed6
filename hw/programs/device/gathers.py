"""A load port with lanes, each of which reads an element a cycle from its own copy of a small cache.

That cache, the *window*, is direct-mapped, and holds *sectors* of lines. As in the device's cache, the tags
are checked at the front, and the data are read behind a queue that covers a miss. A request becomes one
*step* for each sector that it misses, or one if it misses none. So indices with no locality still go at an
element a cycle, or on an ECP5 in two. All lanes get each sector that any has missed.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.streams import Register, held, moves, through
from tailrace.hw.programs.device.loads import RESPONSES, ElementLoad, Load
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import ADDRESS_BITS, LoadPort
from tailrace.hw.programs.device.shifters import align


def sector_port(port: LoadPort, plan: MemoryPlan) -> LoadPort:
    """What the cache sees of a port: one with lanes asks for a sector at a time."""
    size = plan.sector_bytes
    return LoadPort(8 * size, size, port.depth, coalesce=False) if port.lanes > 1 else port


def address_layout(port: LoadPort, plan: MemoryPlan) -> data.StructLayout:
    """A lane's request: the element's `place` in its sector, and the sector's `index` in the window."""
    low, index = exact_log2(plan.sector_bytes), exact_log2(plan.window_sectors)
    place = low - exact_log2(port.granule)
    return data.StructLayout({"place": place, "index": index, "tag": ADDRESS_BITS - low - index, "enable": 1})


def step_layout(port: LoadPort, plan: MemoryPlan) -> data.StructLayout:
    """The lanes that read the window, and then the one, if any, whose sector comes and enters it."""
    address = address_layout(port, plan)
    spot = data.StructLayout({name: address[name].width for name in ("place", "index")})
    masks = dict.fromkeys(("hits", "missed"), port.lanes)
    return data.StructLayout({"spots": data.ArrayLayout(spot, port.lanes), **masks, "is_last": 1})


class GatherLoad(Load):
    """Serves a port with lanes. A fence empties its window."""

    def __init__(self, port: LoadPort, plan: MemoryPlan) -> None:
        super().__init__(port, plan, answer_bits=8 * plan.sector_bytes)
        self._address = address_layout(port, plan)

    def elaborate(self, platform: object) -> Module:
        m, port, plan = Module(), self._port, self._plan
        m.submodules.sectors = sectors = ElementLoad(sector_port(port, plan), plan)
        m.d.comb += [getattr(sectors, x).eq(getattr(self, x)) for x in ("grant", "is_announced", "answer")]
        m.d.comb += [self.wants.eq(sectors.wants), self.access.eq(sectors.access)]

        turn = data.ArrayLayout(self._address, port.lanes)
        m.submodules.requests = requests = ResultQueue(turn, depth=port.depth)
        # Each step has at most one sector on its way, so this queue is also the credit of `sectors`.
        m.submodules.steps = steps = ResultQueue(step_layout(port, plan), depth=port.depth)
        lanes = (Value.cast(each)[exact_log2(port.granule) :] for each in self.port.request.payload)
        m.d.comb += [requests.i.valid.eq(self.port.request.valid), requests.i.payload.eq(Cat(lanes))]
        missed = self._look_up(m, through(m, requests.o, lookup=Register(turn)), steps)
        request, low = sectors.port.request, Const(0, exact_log2(plan.sector_bytes))
        m.d.comb += [
            request.valid.eq(missed.enable),
            request.payload.eq(Cat(low, missed.index, missed.tag, Const(1))),
        ]
        self._serve(m, steps.o, sectors.port.response)
        return m

    def _look_up(self, m: Module, turns: Any, steps: ResultQueue) -> Any:
        """Makes the steps. Gives each missed address a cycle later, when it enters the tags."""
        count, entering = self._plan.window_sectors, Signal(self._address, reset_less=True)
        is_filled = Signal(count)
        m.d.sync += is_filled.eq(Mux(self.fence, 0, is_filled | entering.enable << entering.index))

        def is_held(lane: Any, before: Value) -> Value:
            return Mux(entering.enable & (entering.index == lane.index), entering.tag == lane.tag, before)

        found = []
        for k, lane in enumerate(turns.payload):
            tags = Memory(shape=len(lane.tag), depth=count, init=[], attrs={"ram_style": "distributed"})
            m.submodules[f"tags_{k}"], write, read = tags, tags.write_port(), tags.read_port(domain="comb")
            m.d.comb += [write.en.eq(entering.enable), write.addr.eq(entering.index)]
            m.d.comb += [write.data.eq(entering.tag), read.addr.eq(lane.index)]
            found.append(is_held(lane, is_filled.bit_select(lane.index, 1) & (read.data == lane.tag)))

        # The turn at the head keeps its `pending` lanes until each has hit or had its step.
        head, has_head = held(m, turns.payload, turns.ready, name="head"), Signal()
        pending, was_held, hits, missing, first = (
            Signal(len(found), name=name, reset_less=True)
            for name in ("pending", "was_held", "hits", "missing", "first")
        )
        # On a slow part, a step waits until the last miss has entered `was_held`.
        is_now_held, waits = Cat(map(is_held, head, was_held)), bool(self._plan.ram_registers)
        goes, step = has_head & steps.room & ~(entering.enable & waits), steps.i.payload
        m.d.comb += [
            hits.eq(was_held if waits else is_now_held),
            missing.eq(pending & ~hits),
            first.eq(Cat(bit & ~missing[:k].any() for k, bit in enumerate(missing))),
            turns.ready.eq(~has_head | goes & step.is_last),
            steps.reserve.eq(goes),
            steps.i.valid.eq(goes),
            step.spots.eq(Cat(Cat(lane.place, lane.index) for lane in head)),
            step.hits.eq(pending & hits),
            step.missed.eq(first),
            step.is_last.eq(missing == first),
        ]
        m.d.sync += [
            was_held.eq(Mux(turns.ready, Cat(found), is_now_held)),
            entering.eq(_one_of(first, head)),
            entering.enable.eq(goes & missing.any()),
        ]
        with m.If(turns.ready):
            m.d.sync += [has_head.eq(turns.valid), pending.eq(Cat(lane.enable for lane in turns.payload))]
        with m.Elif(goes):
            m.d.sync += pending.eq(missing & ~first)
        return entering

    def _serve(self, m: Module, steps: Any, sectors: Any) -> None:
        """A step reads the window as it was before its own sector."""
        port, count = self._port, self._plan.window_sectors
        m.submodules.responses = responses = ResultQueue(port.width * port.lanes, depth=RESPONSES)
        head = through(m, steps, head=Register(steps.payload.shape()))
        needs_sector = held(m, steps.payload.missed.any(), steps.ready, name="needs_sector")
        m.d.comb += [
            head.ready.eq(responses.room & (sectors.valid | ~needs_sector)),
            sectors.ready.eq(moves(head) & needs_sector),
            responses.reserve.eq(moves(head) & head.payload.is_last),
        ]
        step, late = registered(m, head.payload, name="step"), registered(m, head.payload, 2, name="late")
        spot = step.spots.shape().elem_shape
        target = spot(delay(m, _one_of(head.payload.missed, head.payload.spots), 1, name="target"))
        sector, fills = delay(m, sectors.payload, 1, name="sector"), delay(m, sectors.ready, 1, name="fills")
        is_late = delay_bit(m, moves(head), 2, name="is_late", reset=False)

        def element(word: Value, place: Value) -> Value:
            return align(word, Cat(Const(0, exact_log2(port.granule)), place), port.granule)[: port.width]

        fresh, elements = delay(m, element(sector, target.place), 1, name="fresh"), []
        for k, (own, read_spot) in enumerate(zip(step.spots, late.spots, strict=True)):
            m.submodules[f"window_{k}"] = window = Memory(shape=len(sector), depth=count, init=[])
            write, read = window.write_port(), window.read_port()
            m.d.comb += [write.en.eq(fills), write.addr.eq(target.index), write.data.eq(sector)]
            m.d.comb += read.addr.eq(own.index)
            value = Mux(late.missed[k], fresh, element(read.data, read_spot.place))
            elements.append(held(m, value, is_late & (late.missed[k] | late.hits[k]), name=f"element_{k}"))
        m.d.comb += [
            responses.i.valid.eq(delay_bit(m, responses.reserve, 3, name="is_whole", reset=True)),
            responses.i.payload.eq(Cat(elements)),
        ]
        wiring.connect(m, responses.o, wiring.flipped(self.port.response))


def _one_of(mask: Value, choices: Any) -> Value:
    """The choice whose bit is the only one set."""
    terms = [Mux(bit, Value.cast(choice), 0) for bit, choice in zip(mask, choices, strict=True)]
    while len(terms) > 1:
        terms = [a | b for a, b in zip(terms[::2], terms[1::2], strict=False)] + terms[len(terms) & ~1 :]
    return terms[0]
