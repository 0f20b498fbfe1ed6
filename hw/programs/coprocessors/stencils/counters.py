"""Counters that say where each word of a run lies."""

from collections.abc import Mapping

from amaranth import hdl
from amaranth.hdl import Module, Mux, Signal

from tailrace.hw.programs.coprocessors.stencils.formulas import Registers, read
from tailrace.hw.programs.coprocessors.stencils.tiling import Position, Tiling
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.signals import shape_of


class GridLimits:
    """The limits of the counters, in terms of registers."""

    def __init__(self, tiling: Tiling, position: Position, registers: Registers) -> None:
        self.position, cuts = position, tiling.cuts
        self.second_last = [registers(cut.span - 2) for cut in cuts]
        self.strides = {axis: registers(cuts[axis].stride) for axis in tiling.tiled}
        self.last_origins = {axis: registers(cuts[axis].total - cuts[axis].span) for axis in tiling.tiled}
        self.chain, self.is_one_pass = registers(tiling.chain), registers(tiling.is_one_pass)
        self.after_two = registers(tiling.count - 2 * tiling.chain - 1)


class GridCounters:
    """Moves to the next word at each `advance`. It starts in the cycle after the one that `begins`.

    `signals` has the symbols of the position, and `ends_pass` says that the word is the last of its pass.
    """

    def __init__(
        self,
        m: Module,
        limits: GridLimits,
        settings: Mapping[Value, hdl.Value],
        advance: hdl.Value,
        begins: hdl.Value,
    ) -> None:
        position = limits.position
        self.signals: dict[Value, hdl.Value] = {}

        def counter(symbol: Value, name: str) -> Signal:
            self.signals[symbol] = signal = Signal(shape_of(symbol.type), name=name)
            return signal

        carries: hdl.Value = hdl.Const(1)
        for axis in reversed(range(len(position.offsets))):
            offset, is_last = (
                counter(position.offsets[axis], f"offset{axis}"),
                Signal(name=f"ends_axis{axis}"),
            )
            with m.If(advance & carries):
                m.d.sync += [
                    offset.eq(Mux(is_last, 0, offset + 1)),
                    is_last.eq(offset == read(limits.second_last[axis], settings)),
                ]
            carries &= is_last
        for axis in reversed(limits.strides):
            # This flag is a cycle late, and a tile has more than one word.
            origin, is_last = (
                counter(position.origins[axis], f"origin{axis}"),
                Signal(name=f"last_tile{axis}"),
            )
            m.d.sync += is_last.eq(origin >= read(limits.last_origins[axis], settings))
            with m.If(advance & carries):
                m.d.sync += origin.eq(Mux(is_last, 0, origin + read(limits.strides[axis], settings)))
            carries &= is_last
        self.ends_pass = carries

        self.is_first, self.is_last = (
            counter(position.is_first, "is_first"),
            counter(position.is_last, "is_last"),
        )
        self.parity, first_step = (
            counter(position.parity, "parity"),
            counter(position.first_step, "first_step"),
        )
        chain = read(limits.chain, settings)
        # The steps after the next pass, less one: the sign says whether that pass is the last.
        later = Signal(hdl.signed(len(first_step) + 2), name="later_steps", reset_less=True)
        with m.If(begins):
            m.d.sync += [
                self.is_first.eq(1),
                self.is_last.eq(read(limits.is_one_pass, settings)),
                later.eq(read(limits.after_two, settings)),
            ]
        with m.Elif(advance & carries):
            m.d.sync += [
                self.is_first.eq(0),
                self.is_last.eq(later[-1]),
                later.eq(later - chain),
                first_step.eq(first_step + chain),
                self.parity.eq(~self.parity),
            ]
