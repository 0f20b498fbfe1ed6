"""One stage of the systolic chain for outer sums: four lanes, with their own part of every orbital and of Y.

Word w of an orbital lies in tile w mod tiles. A tile reads a word of u1 and then one of u3, and its lanes
take the lower halves in one cycle and the upper ones in the next. Everything passes a register in each tile.
"""

from functools import cached_property

from amaranth.hdl import Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.formats import Fixed
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.datapath import Datapath
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph, select
from tailrace.cores.operators import fixed
from tailrace.cores.scaled import truncated_product
from tailrace.designs.slater.mesh import HALF_WORD, WORD
from tailrace.hw.fabric.delay import delay, registered, taps
from tailrace.hw.fabric.memory import memory

SAMPLE = Fixed(1, 31)
INNER = Fixed(1, 35)
TERM_PLACES = 42
_DENSITY_ERROR = 2.0**-31
_TERM_ERROR = 2.0**-41
# Cycles from a read's arrival to the lanes' operands.
_FETCH = 5


def lanes(count: int) -> Circuit:
    """The circuit for the sum of u1 u3 Y over `count` points, in two's complement with `TERM_PLACES`."""
    graph = Graph()
    ports = tuple(
        Port.input(graph, name, format.width, (count,))
        for name, format in {"u1": SAMPLE, "u3": SAMPLE, "y": INNER}.items()
    )
    terms = []
    for u1, u3, y in zip(*(port.words for port in ports), strict=True):
        density = truncated_product(fixed.unpack(u1, SAMPLE), fixed.unpack(u3, SAMPLE), _DENSITY_ERROR)
        term = truncated_product(density.within(-1, 1), fixed.unpack(y, INNER), _TERM_ERROR).within(-1, 1)
        # Padding depends on the number of tiles, and a truncated product of zero is not quite zero.
        terms.append(select(y.any(), term.units(TERM_PLACES), 0))
    while len(terms) > 1:
        terms = [*terms[2:], terms[0] + terms[1]]
    width = terms[0].width
    return Circuit(graph=graph, arguments=ports, results=(Port.of("sum", width, [terms[0][:width]]),))


class Chain:
    """A chain's sizes: `tiles` tiles, each with `depth` words of orbitals and two slots of Y of `rows`."""

    def __init__(self, *, tiles: int, depth: int, rows: int, sum_bits: int, timing: Timing) -> None:
        self.tiles, self.depth, self.rows, self._timing = tiles, depth, rows, timing
        self.place = data.StructLayout({"row": range(max(rows, 2)), "slot": 1})
        # A write's `tile` counts down along the chain, and takes effect where it is zero.
        tile, address = range(max(tiles, 2)), range(max(depth, 2))
        values, pair = data.ArrayLayout(SAMPLE.width, WORD), data.ArrayLayout(INNER.width, 2)
        self.bus = data.StructLayout(
            {
                "load": data.StructLayout({"en": 1, "tile": tile, "address": address, "values": values}),
                "store": data.StructLayout(
                    {"en": HALF_WORD, "tile": tile, "place": self.place, "pair": pair}
                ),
                "read": data.StructLayout({"address": address, "place": self.place, "is_upper": 1}),
            }
        )
        self.sum_bits = sum_bits

    @cached_property
    def staging(self) -> Staging:
        """A tile's lanes, pipelined."""
        return Staging(lanes(HALF_WORD), self._timing)

    @property
    def latency(self) -> int:
        """Cycles from a read on the first tile's bus to the sum from the last."""
        return _FETCH + int(self.staging.latency) + self.tiles


class LaneTile(wiring.Component):
    """Four lanes with their memories. It adds their products to the sum that passes along the chain."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        super().__init__(
            {
                "i": In(chain.bus),
                "o": Out(chain.bus),
                "sum_in": In(chain.sum_bits),
                "sum_out": Out(chain.sum_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, chain = Module(), self._chain
        m.submodules.lanes = datapath = Datapath(chain.staging)
        here = registered(m, self.i, name="bus")
        m.d.comb += [
            self.o.eq(here),
            self.o.load.tile.eq(here.load.tile - 1),
            self.o.store.tile.eq(here.store.tile - 1),
        ]
        loads, stores = (
            delay(m, Mux(write.tile == 0, write.en, 0), 1, name=name)
            for name, write in {"loads": self.i.load, "stores": self.i.store}.items()
        )

        read = memory(
            m, "orbitals", chain.depth, en=loads, address=here.load.address, word=Value.cast(here.load.values)
        )
        m.d.comb += read.addr.eq(here.read.address)
        newest, middle, oldest = map(here.load.values.shape(), taps(m, read.data, 3, name="word")[1:])
        is_upper = delay(m, here.read.is_upper, _FETCH - 2, name="is_upper")
        place = delay(m, Value.cast(here.read.place), _FETCH - 3, name="place")
        for lane in range(HALF_WORD):
            write = here.store
            inner = memory(
                m,
                f"y{lane}",
                1 << len(place),
                en=stores[lane],
                address=Value.cast(write.place),
                word=Value.cast(write.pair),
            )
            m.d.comb += inner.addr.eq(place)
            low, high = HALF_WORD - 1 - lane, HALF_WORD + lane
            operands = {
                "u1": Mux(is_upper, oldest[high], middle[low]),
                "u3": Mux(is_upper, middle[high], newest[low]),
                "y": Mux(is_upper, inner.data[INNER.width :], inner.data[: INNER.width]),
            }
            for name, operand in operands.items():
                m.d.comb += datapath.arguments[name][lane].eq(delay(m, operand, 1, name=f"{name}_{lane}"))

        own = delay(m, datapath.results.sum, 1, name="own").as_signed()
        m.d.comb += self.sum_out.eq(delay(m, (self.sum_in + own)[: chain.sum_bits], 1, name="sum"))
        return m
