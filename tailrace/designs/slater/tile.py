"""One stage of the systolic chain for outer sums: four lanes, with their own part of every orbital and Y.

Word w of an orbital lies in tile w mod tiles. A tile reads a word of u1 and then one of u3. Its lanes take
the four points nearer to the centre in one cycle, and the other *half* in the next. Each lane multiplies its
density with every Y. Everything passes a register in each tile.
"""

from functools import cache, cached_property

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


@cache
def densities(count: int) -> Circuit:
    """The circuit for u1 u3 at `count` points, in two's complement with one integer bit."""
    graph = Graph()
    ports = tuple(Port.input(graph, name, SAMPLE.width, (count,)) for name in ("u1", "u3"))
    products = [
        truncated_product(fixed.unpack(u1, SAMPLE), fixed.unpack(u3, SAMPLE), _DENSITY_ERROR)
        for u1, u3 in zip(*(port.words for port in ports), strict=True)
    ]
    width = 1 + products[0].places
    result = Port.of("density", width, [x.word[:width] for x in products], (count,))
    return Circuit(graph=graph, arguments=ports, results=(result,))


@cache
def sums(count: int) -> Circuit:
    """The circuit for the sum of density × Y over `count` points, in two's complement with `TERM_PLACES`."""
    graph, format = Graph(), Fixed(1, densities(1).results[0].width - 1)
    ports = (
        Port.input(graph, "density", format.width, (count,)),
        Port.input(graph, "y", INNER.width, (count,)),
    )
    terms = []
    for density, y in zip(*(port.words for port in ports), strict=True):
        term = truncated_product(fixed.unpack(density, format), fixed.unpack(y, INNER), _TERM_ERROR)
        # Padding depends on the number of tiles, and a truncated product of zero is not quite zero.
        terms.append(select(y.any(), term.within(-1, 1).units(TERM_PLACES), 0))
    while len(terms) > 1:
        terms = [*terms[2:], terms[0] + terms[1]]
    width = terms[0].width
    return Circuit(graph=graph, arguments=ports, results=(Port.of("sum", width, [terms[0][:width]]),))


class Chain:
    """A chain's sizes: `tiles` tiles, each with `depth` words of orbitals.

    Each of the `sweeps` Ys has two slots of `rows` words in every tile.
    """

    def __init__(
        self, *, tiles: int, sweeps: int, depth: int, rows: int, sum_bits: int, timing: Timing
    ) -> None:
        self.tiles, self.sweeps, self.depth, self._timing = tiles, sweeps, depth, timing
        self.place = data.StructLayout({"half": 1, "row": range(max(rows, 2)), "slot": 1})
        # A write's `tile` counts down along the chain, and takes effect where it is zero.
        tile, address = range(max(tiles, 2)), range(max(depth, 2))
        values = data.ArrayLayout(SAMPLE.width, WORD)
        pairs = data.ArrayLayout(data.ArrayLayout(INNER.width, 2), sweeps)  # below the centre, and above it
        self.bus = data.StructLayout(
            {
                "load": data.StructLayout({"en": 1, "tile": tile, "address": address, "values": values}),
                "store": data.StructLayout({"en": 2, "tile": tile, "place": self.place, "pairs": pairs}),
                "read": data.StructLayout({"address": address, "place": self.place}),
            }
        )
        self.sum_bits, self.totals = sum_bits, data.ArrayLayout(sum_bits, sweeps)

    @cached_property
    def densities(self) -> Staging:
        """A tile's densities, pipelined."""
        return Staging(densities(HALF_WORD), self._timing)

    @cached_property
    def sums(self) -> Staging:
        """A tile's sum for one Y, pipelined."""
        return Staging(sums(HALF_WORD), self._timing)

    @property
    def latency(self) -> int:
        """Cycles from a read on the first tile's bus to the sums from the last."""
        return _FETCH + int(self.densities.latency + self.sums.latency) + self.tiles


class LaneTile(wiring.Component):
    """Four lanes with their memories. It adds their products to the sums that pass along the chain."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        super().__init__(
            {
                "i": In(chain.bus),
                "o": Out(chain.bus),
                "sum_in": In(chain.totals),
                "sum_out": Out(chain.totals),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, chain = Module(), self._chain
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

        density = self._densities(m, here, loads)
        place = delay(m, Value.cast(here.read.place), _FETCH - 3 + chain.densities.latency, name="place")
        for sweep, pair in enumerate(here.store.pairs):
            m.submodules[f"sums{sweep}"] = datapath = Datapath(chain.sums)
            m.d.comb += datapath.arguments.density.eq(density)
            for lane, y in enumerate(datapath.arguments.y):
                inner = memory(
                    m,
                    f"y{sweep}_{lane}",
                    1 << len(place),
                    en=stores[lane % 2],
                    address=Value.cast(here.store.place),
                    word=pair[lane // 2],
                )
                m.d.comb += [inner.addr.eq(place), y.eq(delay(m, inner.data, 1, name=f"inner{sweep}_{lane}"))]
            total = self.sum_in[sweep] + delay(m, datapath.results.sum, 1, name=f"own{sweep}").as_signed()
            m.d.comb += self.sum_out[sweep].eq(delay(m, total[: chain.sum_bits], 1, name=f"sum{sweep}"))
        return m

    def _densities(self, m: Module, bus: data.View, loads: Value) -> Value:
        """Stores the orbitals, and gives each lane's u1 u3."""
        chain, load = self._chain, bus.load
        m.submodules.densities = datapath = Datapath(chain.densities)
        read = memory(
            m, "orbitals", chain.depth, en=loads, address=load.address, word=Value.cast(load.values)
        )
        m.d.comb += read.addr.eq(bus.read.address)
        newest, middle, oldest = map(load.values.shape(), taps(m, read.data, 3, name="word")[1:])
        half = delay(m, bus.read.place.half, _FETCH - 2, name="half")
        for lane in range(HALF_WORD):
            near, far = (HALF_WORD + k if lane // 2 else HALF_WORD - 1 - k for k in (lane % 2, 2 + lane % 2))
            operands = {
                "u1": Mux(half, oldest[far], middle[near]),
                "u3": Mux(half, middle[far], newest[near]),
            }
            for name, operand in operands.items():
                m.d.comb += datapath.arguments[name][lane].eq(delay(m, operand, 1, name=f"{name}_{lane}"))
        return delay(m, Value.cast(datapath.results.density), 1, name="density")
