"""A DSP as an instance of AMD's DSP48E2, into which Yosys moves no adder or register by itself.

The settings follow AMD's user guide UG579.
"""

from collections.abc import Sequence

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Signal, Value

from tailrace.cores.graph.dsp import Dsp, Registers

# The attribute of a register that is loaded with 1. The Verilog writer makes it the enable of that register.
SHOWS_ENABLE = "shows_enable"

P_WIDTH = 48
# OPMODE's X and Y take the product, and Z chooses what is added to it.
_PRODUCT = 0b0101
_C, _CASCADES = 0b011, {0: 0b001, 17: 0b101}
# INMODE's bits that let D into the pre-adder, and make it subtract A.
_USE_D, _SUBTRACT = 0b00100, 0b01000
_CONTROLS = ("ALUMODE", "CARRYIN", "CARRYINSEL", "INMODE", "OPMODE")
_ENABLES = ("A1", "A2", "AD", "B1", "B2", "C", "D", "M", "P")
_TIED_LOW = (
    *(f"CE{name}" for name in ("ALUMODE", "CARRYIN", "CTRL", "INMODE")),
    *(f"RST{name}" for name in ("A", "ALLCARRYIN", "ALUMODE", "B", "C", "CTRL", "D", "INMODE", "M", "P")),
    "CARRYIN",
)


def dsp48e2(
    dsp: Dsp,
    inside: Registers,
    operands: Sequence[Value],
    *,
    enable: Value,
    cascade: Value | None,
    outputs: dict[str, Signal],
    simulated: Value,
) -> Instance:
    """`cascade` is the neighbour's PCOUT, in place of C. Simulators see `simulated` on the `outputs`."""
    a, b, d, c = operands

    def extended(value: Value, width: int) -> Value:
        top = value[-1] if dsp.signed and len(value) else Const(0, 1)
        return Cat(value, top.replicate(width - len(value)))

    settings: dict[str, int | str] = {f"{name.upper()}REG": count for name, count in inside._asdict().items()}
    settings |= {"ACASCREG": inside.a, "BCASCREG": inside.b} | {f"{name}REG": 0 for name in _CONTROLS}
    settings["AMULTSEL"] = "AD" if len(d) else "A"
    addend = _C * bool(len(c)) if cascade is None else _CASCADES[dsp.cascade or 0]
    inputs = {
        "CLK": ClockSignal(),
        "A": extended(a, 30),
        "B": extended(b, 18),
        "C": extended(c if cascade is None else Cat(), P_WIDTH),
        "D": extended(d, 27),
        **({} if cascade is None else {"PCIN": cascade}),
        "INMODE": Const(_USE_D * bool(len(d)) | _SUBTRACT * dsp.subtracts, 5),
        "OPMODE": Const(addend << 4 | _PRODUCT, 9),
        "ALUMODE": Const(0, 4),
        "CARRYINSEL": Const(0, 3),
        **{f"CE{name}": enable for name in _ENABLES},
        **dict.fromkeys(_TIED_LOW, Const(0, 1)),
    }
    return Instance(
        "primitive:DSP48E2",
        *(("p", name, value) for name, value in settings.items()),
        *(("i", name, value) for name, value in inputs.items()),
        *(("o", name, value) for name, value in outputs.items()),
        i_simulated=Cat(simulated, Const(0, P_WIDTH - len(simulated))),
    )
