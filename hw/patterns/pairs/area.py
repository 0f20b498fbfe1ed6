"""A pair engine's estimated area, from its lane's netlist and its layouts. Each term mirrors one module."""

from tailrace.cores.graph.area import ADDER_LUT
from tailrace.cores.graph.datapath import layout
from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.core import builder_area, delay_area, stored_area, totals_area
from tailrace.hw.patterns.pairs.array import lags, row_sums
from tailrace.hw.patterns.pairs.engine import Engine, kernel_area, record_layout, sums_layout
from tailrace.hw.patterns.pairs.lane import control_layout, item_layout, settings_layout


def engine_area(engine: Engine) -> Area:
    """The whole of it."""
    family = engine.timing.family
    chain = _sequencer(engine)
    for _, field in engine.commands.bodies[Command.SOURCE]:
        chain += stored_area(engine.depth, field.width, engine.entry_latency, family)
    if engine.periodic:
        position = engine.record[engine.periodic].width
        chain += Area(luts=(engine.cluster + 2) * position, ffs=2 * position)
    if engine.reaction:
        chain += _around_arrays(engine) + totals_area(engine, engine.depth)
    chain += Area(ffs=engine.crossings * engine.gives.size)
    merging = Area(luts=engine.gives.size, ffs=engine.gives.size) * (engine.chains - 1)
    shared = builder_area(engine) + _settings(engine) + merging
    return shared + chain * engine.chains + lane_area(engine) * engine.lanes


def lane_area(engine: Engine) -> Area:
    """One lane: its datapath, and registers for both records and the moving sums."""
    results, sums = layout(engine.circuit.results).size, sums_layout(engine.own).size
    area = kernel_area(engine.staging) + delay_line(engine.staging.latency, 1, engine.timing.family)
    if engine.reaction:
        sums += row_sums(engine).size
        registers = 2 * engine.record.size + settings_layout(engine).size + results + sums
        return area + Area(
            luts=sums * (ADDER_LUT if engine.timing.family.logic_in_adders else 1), ffs=registers
        )
    held = record_layout(engine.used["target"]).size + control_layout(engine)["address"].width
    return area + Area(luts=results, ffs=item_layout(engine).size + held + results + sums)


def _around_arrays(engine: Engine) -> Area:
    """The edges and the control of each array, and the delays that skew a cluster and align its sums."""
    family, size, sums = engine.timing.family, engine.cluster, sums_layout(engine.own).size
    control = control_layout(engine).size
    edge = Area(luts=2 * sums, ffs=2 * (engine.record.size + sums) + 3)
    array = edge * size + Area(luts=2 * control, ffs=2 * control + settings_layout(engine).size)
    area = (array + delay_line(size, control, family)) * engine.span
    for k in range(size):
        area += delay_area(k, sums, family)
        for name, lag in lags(engine).items():
            area += delay_area(k + lag, engine.record[name].width, family)
    return area


def _sequencer(engine: Engine) -> Area:
    packing, family = engine.packing, engine.timing.family
    run, count = packing.run.size, packing.per_word
    choices = multiplexer(count, run, family) + Area(ffs=run * (count // 3))
    words = memory(packing.depth // count, packing.word.size, family)
    return words + choices + Area(luts=3 * run, ffs=3 * run)


def _settings(engine: Engine) -> Area:
    """What a schedule keeps of the parameters and of its `START`."""
    return Area(ffs=layout(engine.circuit.parameters).size + engine.commands.bodies[Command.START].size)
