"""The lanes of a symmetric engine: square systolic arrays, each of which pairs two clusters in a cycle.

A row has one target and a column one source. Targets move to the right with their terms, and sources move
down with their reactions, a lane a cycle. So row and column k are k cycles late. Each field of a record
also lags by the stages that the kernel does not need it for, which saves every lane a delay line.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.word import width_of
from tailrace.hw.fabric.delay import delay, registered, taps
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.patterns.pairs.engine import Engine, sums_layout
from tailrace.hw.patterns.pairs.lane import claim, kernel_datapath, settings_layout


def lags(engine: Engine) -> dict[str, int]:
    """The stage in which the kernel takes each field of a record."""
    arrivals = engine.staging.arrivals
    return {name: arrivals[field.name] for name, field in engine.fields.items()} | {engine.present: 0}


def row_sums(engine: Engine) -> data.ArrayLayout:
    """The layout of a target's terms from one cluster, added up."""
    ((_, result, sum),), (least, greatest) = engine.own, engine.circuits.bounds(engine.own[0])
    width = width_of(min(least * engine.cluster, -1), greatest * engine.cluster)
    return data.ArrayLayout(min(width, sum.format.width), result.nodes.size)


def _added(sums: Any, terms: Any, count: int) -> Value:
    """Element by element, in the width of the sums. Terms are signed."""
    widths = [len(Value.cast(each)) // count for each in (sums, terms)]
    pairs = (
        [Value.cast(each).word_select(k, width) for each, width in zip((sums, terms), widths, strict=True)]
        for k in range(count)
    )
    return Cat((old + term.as_signed())[: widths[0]] for old, term in pairs)


class SymmetricLane(wiring.Component):
    """One pair a cycle. It adds the two terms to `own` and `reaction`, which come its latency plus one later.

    The pair counts if both records are present and the source is in a `later` cluster, or in the `same`
    one and this lane is `above` the diagonal. Each input but that leaves a cycle later, as `next_...`.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._passed = {"target": engine.record, "source": engine.record, "later": 1, "same": 1}
        self._passed["settings"] = settings_layout(engine)
        moving = self._passed | {"own": row_sums(engine), "reaction": sums_layout(engine.own)}
        super().__init__(
            {"above": In(1)}
            | {name: In(shape) for name, shape in moving.items()}
            | {f"next_{name}": Out(shape) for name, shape in moving.items()}
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        now = {k: Signal(shape, name=f"{k}_here", reset_less=True) for k, shape in self._passed.items()}
        for name, register in now.items():
            m.d.sync += register.eq(getattr(self, name))
            m.d.comb += getattr(self, f"next_{name}").eq(register)
        datapath = kernel_datapath(m, engine, now["target"], now["source"], now["settings"])
        is_present = now["target"][engine.present] & now["source"][engine.present]
        live = is_present & (now["later"] | now["same"] & self.above)
        m.d.comb += datapath.arguments.live.eq(delay(m, live, engine.staging.arrivals["live"], name="live"))
        terms = registered(m, datapath.results, name="terms")
        for name in "own", "reaction":
            added = _added(getattr(self, name), terms[name], len(self.own))
            m.d.comb += getattr(self, f"next_{name}").eq(delay(m, added, 1, name=f"{name}_added"))
        return m


class Edge(wiring.Component):
    """What one row and the column of the same number need around the lanes.

    It holds the `record` that it `takes` as the row's `target`, and accumulates the row's `own` terms. The
    column's `reaction` goes on as the `slot`, but a record that is taken gets the old target's sums.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, sums = engine, sums_layout(engine.own)
        super().__init__(
            {
                "record": In(engine.record),
                "takes": In(1),
                "own": In(row_sums(engine)),
                "reaction": In(sums),
                "source": Out(engine.record),
                "target": Out(engine.record),
                "slot": Out(sums),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, engine = Module(), self._engine
        source, target = registered(m, self.record, name="passing"), Signal(engine.record, reset_less=True)
        takes = taps(m, self.takes, engine.staging.latency + 1 + engine.cluster, name="takes")
        for name, lag in lags(engine).items():
            fresh, old = Value.cast(source[name]), Value.cast(target[name])
            m.d.sync += old.eq(Mux(takes[lag], fresh, old))
        total, slot = (Signal(len(self.slot.as_value()), name=k, reset_less=True) for k in ("total", "left"))
        m.d.sync += [
            total.eq(Mux(takes[-1], 0, _added(total, self.own, len(self.own)))),
            slot.eq(Mux(takes[-1], total, self.reaction.as_value())),
        ]
        m.d.comb += [self.source.eq(source), self.target.eq(target), self.slot.eq(slot)]
        return m


def array_parts(engine: Engine) -> dict[str, Shared]:
    """The modules that all arrays of all chains share."""
    return {
        "lane": Shared(partial(SymmetricLane, engine), f"{engine.name}_lane"),
        "edge": Shared(partial(Edge, engine), f"{engine.name}_edge"),
    }


def chain_of_arrays(
    m: Module,
    engine: Engine,
    parts: dict[str, Shared],
    control: Any,
    cluster: Any,
    settings: Any,
    awake: Value,
) -> Any:
    """Adds the arrays, and returns the sums that leave the last, `travel` + latency + 1 cycles later."""
    size, sums = engine.cluster, sums_layout(engine.own)
    records = [Signal(engine.record, name=f"record{k}") for k in range(size)]
    for k, record in enumerate(records):
        for name, lag in lags(engine).items():
            late = delay(m, Value.cast(cluster[name][k]), k + lag, name=f"{name}_skewed{k}")
            m.d.comb += Value.cast(record[name]).eq(late)
    slots: Sequence[Any] = [Const(0)] * size
    for number in range(engine.span):
        m.submodules[f"array{number}"] = array = Module()
        control, records, settings, slots = _array(array, parts, awake, control, records, settings, slots)
    result = Signal(engine.gives, name="sums")
    for k, slot in enumerate(slots):
        aligned = sums(delay(m, slot.as_value(), size - 1 - k, name=f"sums_aligned{k}"))
        m.d.comb += [Value.cast(result[name][k]).eq(aligned[name]) for name in sums.members]
    return result


def _array(
    m: Module,
    parts: dict[str, Shared],
    awake: Value,
    control: Any,
    records: Sequence[Any],
    settings: Any,
    slots: Sequence[Any],
) -> tuple[Any, list[Any], Any, list[Any]]:
    """One array. What it takes leaves it a cycle later than its side is long."""
    size = len(records)
    control, takes, meets, held = claim(m, control)
    flags = {
        "takes": takes,
        "later": meets & (held < control.address),
        "same": meets & (held == control.address),
    }
    skewed = {name: taps(m, flag, size - 1, name=name) for name, flag in flags.items()}
    edges = [parts["edge"].instance(awake) for _ in range(size)]
    lanes = [[parts["lane"].instance(awake) for _ in range(size)] for _ in range(size)]
    along_top = [registered(m, settings, name="settings"), *(lane.next_settings for lane in lanes[0])]
    for k, edge in enumerate(edges):
        m.submodules[f"edge{k}"], first, top = edge, lanes[k][0], lanes[0][k]
        m.d.comb += [
            edge.record.eq(records[k]),
            edge.takes.eq(skewed["takes"][k]),
            edge.own.eq(lanes[k][-1].next_own),
            edge.reaction.eq(lanes[-1][k].next_reaction),
            first.target.eq(edge.target),
            first.own.as_value().eq(0),
            top.source.eq(edge.source),
            top.later.eq(skewed["later"][k]),
            top.same.eq(skewed["same"][k]),
            top.settings.eq(along_top[k]),
            top.reaction.as_value().eq(slots[k]),
        ]
    for i, row in enumerate(lanes):
        for j, lane in enumerate(row):
            m.submodules[f"lane{i}_{j}"] = lane
            feeders = dict.fromkeys(("target", "own"), row[j - 1]) if j else {}
            if i:
                feeders |= dict.fromkeys(("source", "later", "same", "settings", "reaction"), lanes[i - 1][j])
            m.d.comb += lane.above.eq(i < j)
            m.d.comb += [getattr(lane, k).eq(getattr(feeder, f"next_{k}")) for k, feeder in feeders.items()]
    return (
        control.shape()(taps(m, control.as_value(), size, name="control")[-1]),
        [lane.next_source for lane in lanes[-1]],
        lanes[-1][0].next_settings,
        [edge.slot for edge in edges],
    )
