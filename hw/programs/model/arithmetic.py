"""Values as LLVM instructions.

binary32 and binary64 are the processor's own `float` and `double`. Any other value is a whole number of
64-bit limbs: an integer extended according to its range's sign, a bit pattern with zeros.
"""

import functools
import itertools
import math
from collections.abc import Mapping

import numpy as np

from tailrace.cores.formats import Fixed, Float, parse_format
from tailrace.cores.graph.jit import MachineCode
from tailrace.cores.graph.llvm import translate_scalar
from tailrace.cores.graph.model import HUGE_WORDS
from tailrace.cores.limbs import LIMB_BITS, limb_count
from tailrace.hw.programs.ir.operations import Operation
from tailrace.hw.programs.ir.values import Integer, Type, Value, union

NATIVE: dict[Type, str] = {parse_format("binary32"): "float", parse_format("binary64"): "double"}

_MODULAR = {"multiply": "mul", "and": "and", "or": "or", "xor": "xor"}
_INSTRUCTIONS = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "fmod": "frem",
    "negative": "fneg",
}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq"}
_INTRINSICS = {"absolute": "fabs", "sqrt": "sqrt", "fma": "fma"}
_ROUNDINGS = {"nearest": "roundeven", "floor": "floor", "ceil": "ceil", "trunc": "trunc"}


def llvm_type(type: Type) -> str:
    """What holds a value of that type."""
    return NATIVE.get(type) or f"i{container(type)}"


def container(type: Type) -> int:
    """Bits in the limbs that hold the type."""
    return limb_count(type.width) * LIMB_BITS


def literal(number: int, bits: int) -> str:
    """The low bits of an integer."""
    return str(Integer.of(bits, signed=True).wrapped(number))


class Arithmetic:
    """Appends instructions to `lines`, on operands from `names`. They call `functions` and `definitions`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: Mapping[Value, str] = {}
        self.functions: dict[Operation, MachineCode] = {}
        self.definitions: set[str] = set()
        self._numbers = itertools.count()

    def fresh(self, stem: str) -> str:
        """A name that is used nowhere else."""
        return f"{stem}{next(self._numbers)}"

    def emit(self, instruction: str) -> str:
        """The name of the instruction's result."""
        name = self.fresh("%v")
        self.lines.append(f"{name} = {instruction}")
        return name

    def get(self, value: Value, type: Type | None = None) -> str:
        """A value that has been computed, as its own type or one that holds it."""
        if value.type not in NATIVE:
            return self.integer(value, container(type or value.type))
        if value.constant is None:
            return self.names[value]
        assert not isinstance(value.type, Integer)
        return f"0x{value.type.decode(value.constant).view(np.uint64):016X}"

    def integer(self, value: Value, bits: int) -> str:
        """An integer or a bit pattern, cut or extended to so many bits."""
        if value.constant is not None:
            return literal(value.constant, bits)
        is_signed = isinstance(value.type, Integer) and value.type.signed
        if value.type in NATIVE:
            pattern = self.emit(f"bitcast {NATIVE[value.type]} {self.names[value]} to i{value.type.width}")
            return self.resize(pattern, value.type.width, bits)
        return self.resize(self.names[value], container(value.type), bits, is_signed)

    def truth(self, value: Value) -> str:
        """As one bit."""
        return self.integer(value, 1)

    def resize(self, name: str, bits: int, new_bits: int, signed: bool = False) -> str:
        """Cut, or extended."""
        cast = "trunc" if new_bits < bits else "sext" if signed else "zext"
        return name if bits == new_bits else self.emit(f"{cast} i{bits} {name} to i{new_bits}")

    def from_pattern(self, name: str, bits: int, type: Type) -> str:
        """The value whose pattern is the low bits of an LLVM integer."""
        low = self.resize(name, bits, type.width)
        if type in NATIVE:
            return self.emit(f"bitcast i{type.width} {low} to {NATIVE[type]}")
        return self.resize(low, type.width, container(type), isinstance(type, Integer) and type.signed)

    def compute(self, value: Value) -> str:
        """From its operands. No operands, not even junk, trap or give poison."""
        bits, xs = container(value.type), value.operands
        match value.op:
            case "linear":
                total = literal(value.detail[1], bits)
                for coefficient, x in zip(value.detail[0], xs, strict=True):
                    term = self.emit(f"mul i{bits} {self.integer(x, bits)}, {literal(coefficient, bits)}")
                    total = self.emit(f"add i{bits} {total}, {term}")
                return total
            case op if op in _MODULAR:
                return self.emit(
                    f"{_MODULAR[op]} i{bits} {self.integer(xs[0], bits)}, {self.integer(xs[1], bits)}"
                )
            case "less" | "equal":
                return self.resize(self._compare(value.op, *xs), 1, bits)
            case "minimum" | "maximum":
                a, b = xs if value.op == "minimum" else xs[::-1]
                return self._select(self._compare("less", *xs), a, b, value.type)
            case "select":
                return self._select(self.truth(xs[0]), xs[1], xs[2], value.type)
            case "within":
                return self.integer(xs[0], bits)
            case "wrap" | "bits":
                return self.from_pattern(self._pattern(xs[0], bits), bits, value.type)
            case "floor_divide" | "remainder":
                return self._divide(value)
            case "shift_left" | "shift_right":
                return self._shift(value)
        return (value.op == "primitive" and self._native(value)) or self._call(value)

    def _select(self, condition: str, a: Value, b: Value, type: Type) -> str:
        kind = llvm_type(type)
        return self.emit(f"select i1 {condition}, {kind} {self.get(a, type)}, {kind} {self.get(b, type)}")

    def _compare(self, op: str, a: Value, b: Value) -> str:
        both = union(a.type, b.type)
        bits = container(both)
        relation = "eq" if op == "equal" else "slt" if isinstance(both, Integer) and both.signed else "ult"
        return self.emit(f"icmp {relation} i{bits} {self.integer(a, bits)}, {self.integer(b, bits)}")

    def _divide(self, value: Value) -> str:
        a, b = value.operands
        is_signed = a.range.signed or b.range.signed
        bits = container(union(a.type, b.type))
        kind, sign = f"i{bits}", "s" if is_signed else "u"
        x, y = self.integer(a, bits), self.integer(b, bits)
        # The processor traps on a division by zero, and on one of the least integer by -1.
        traps = self.emit(
            f"icmp ule {kind} {self.emit(f'add {kind} {y}, {int(is_signed)}')}, {int(is_signed)}"
        )
        divisor = self.emit(f"select i1 {traps}, {kind} 1, {kind} {y}")
        quotient, rest = (self._divided(sign + op, bits, x, divisor) for op in ("div", "rem"))
        if is_signed:
            differ = self.emit(f"icmp slt {kind} {self.emit(f'xor {kind} {rest}, {y}')}, 0")
            is_high = self.emit(f"and i1 {differ}, {self.emit(f'icmp ne {kind} {rest}, 0')}")
            quotient = self.emit(f"sub {kind} {quotient}, {self.resize(is_high, 1, bits)}")
            rest = self.emit(f"add {kind} {rest}, {self.emit(f'select i1 {is_high}, {kind} {y}, {kind} 0')}")
        wide = container(value.type)
        if value.op == "remainder":
            return self.resize(rest, bits, wide, is_signed)
        product = self.emit(f"mul i{wide} {self.integer(a, wide)}, {self.integer(b, wide)}")
        return self.emit(
            f"select i1 {traps}, i{wide} {product}, i{wide} {self.resize(quotient, bits, wide, is_signed)}"
        )

    def _divided(self, instruction: str, bits: int, x: str, y: str) -> str:
        if bits == LIMB_BITS:
            return self.emit(f"{instruction} i{bits} {x}, {y}")
        # For 128 bits LLVM would call a library that may be missing. Wider divisions it writes out itself.
        wide, name = bits + LIMB_BITS, f"@{instruction}{bits}"
        self.definitions.add(
            f"define i{wide} {name}(i{wide} %x, i{wide} %y) noinline optnone {{\n"
            f"%result = {instruction} i{wide} %x, %y\nret i{wide} %result\n}}"
        )
        x, y = (self.resize(operand, bits, wide, instruction[0] == "s") for operand in (x, y))
        return self.resize(self.emit(f"call i{wide} {name}(i{wide} {x}, i{wide} {y})"), wide, bits)

    def _shift(self, value: Value) -> str:
        x, by = value.operands
        bits = max(container(value.type), container(x.type), container(by.type))
        kind, distance = f"i{bits}", self.integer(by, bits)
        short = self._intrinsic("umin", kind, distance, str(bits - 1))
        op = "shl" if value.op == "shift_left" else "ashr" if x.range.signed else "lshr"
        shifted = self.emit(f"{op} {kind} {self.integer(x, bits)}, {short}")
        if op == "lshr" and by.range.greatest >= bits:
            is_short = self.emit(f"icmp eq {kind} {short}, {distance}")
            shifted = self.emit(f"select i1 {is_short}, {kind} {shifted}, {kind} 0")
        return self.resize(shifted, bits, container(value.type))

    def _native(self, value: Value) -> str | None:
        """A primitive in the processor's arithmetic, where both that and the hardware round correctly."""
        (name, detail), first = value.detail, value.operands[0]
        if name == "cast":
            return self._cast(first, value.type)
        if not (kind := NATIVE.get(first.type)):
            return None
        xs = [self.get(operand) for operand in value.operands]
        if name in _INSTRUCTIONS:
            return self.emit(f"{_INSTRUCTIONS[name]} {kind} {', '.join(xs)}")
        if name in _INTRINSICS or name == "round":
            return self._intrinsic(_INTRINSICS.get(name) or _ROUNDINGS[detail], kind, *xs)
        if name == "copysign":
            return self._intrinsic(name, kind, xs[0], self._quiet(xs[1], kind))
        if name == "remainder":
            return self._remainder(kind, xs[0], xs[1])
        if name in _COMPARISONS:
            truth = f"fcmp {_COMPARISONS[name]} {kind} {', '.join(xs)}"
        elif name == "is_nan":
            truth = f"fcmp uno {kind} {xs[0]}, 0.0"
        elif name == "is_inf":
            truth = f"fcmp oeq {kind} {self._intrinsic('fabs', kind, *xs)}, {_double(math.inf)}"
        else:
            return None
        return self.resize(self.emit(truth), 1, LIMB_BITS)

    def _remainder(self, kind: str, a: str, b: str) -> str:
        rest = self.emit(f"frem {kind} {a}, {b}")
        signed = self._intrinsic("copysign", kind, rest, b)
        has_sign = self.emit(f"fcmp oeq {kind} {signed}, {rest}")
        return self.emit(
            f"select i1 {has_sign}, {kind} {signed}, {kind} {self.emit(f'fadd {kind} {rest}, {b}')}"
        )

    def _cast(self, x: Value, format: Type) -> str | None:
        source, target = NATIVE.get(x.type), NATIVE.get(format)
        if source and target:
            return self.emit(
                f"{'fpext' if source == 'float' else 'fptrunc'} {source} {self.get(x)} to {target}"
            )
        if target and (integer := _as_integer(x.type)):
            whole = self.integer(x, integer.width)
            return self.emit(f"{'s' if integer.signed else 'u'}itofp i{integer.width} {whole} to {target}")
        if source and isinstance(format, Fixed) and format.overflow == "saturate" and _as_integer(format):
            rounded = self._intrinsic(_ROUNDINGS[format.rounding], source, self.get(x))
            convert = f"@llvm.fpto{'s' if format.signed else 'u'}i.sat.i{format.width}.f{x.type.width}"
            whole = self.emit(f"call i{format.width} {convert}({source} {rounded})")
            return self.resize(whole, format.width, LIMB_BITS)
        return None

    def _call(self, value: Value) -> str:
        operation = Operation.of(value)
        function = self.functions[operation] = _compiled(operation)
        operands = (x for x in value.operands if x.constant is None)
        patterns = ", ".join(f"i{container(x.type)} {self._own_bits(x)}" for x in operands)
        bits = container(value.type)
        result = self.emit(f"call i{bits} inttoptr (i64 {function.address('run')} to ptr)({patterns})")
        return self.from_pattern(result, bits, value.type)

    def _own_bits(self, x: Value) -> str:
        return self.resize(self._pattern(x, x.type.width), x.type.width, container(x.type))

    def _pattern(self, x: Value, bits: int) -> str:
        """Like `integer`, where a NaN's bits can be seen. The hardware makes only the positive quiet one."""
        if x.type not in NATIVE or x.op == "bits" or x.constant is not None:
            return self.integer(x, bits)
        kind, width = NATIVE[x.type], x.type.width
        return self.resize(
            self.emit(f"bitcast {kind} {self._quiet(self.get(x), kind)} to i{width}"), width, bits
        )

    def _quiet(self, name: str, kind: str) -> str:
        is_nan = self.emit(f"fcmp uno {kind} {name}, 0.0")
        return self.emit(f"select i1 {is_nan}, {kind} {_double(math.nan)}, {kind} {name}")

    def _intrinsic(self, name: str, kind: str, *operands: str) -> str:
        suffix = {"float": "f32", "double": "f64"}.get(kind, kind)
        return self.emit(f"call {kind} @llvm.{name}.{suffix}({', '.join(f'{kind} {x}' for x in operands)})")


@functools.lru_cache(maxsize=1024)
def _compiled(operation: Operation) -> MachineCode:
    """An operation that the processor lacks, from the hardware's own word graph."""
    circuit = operation.circuit()
    return MachineCode(translate_scalar(circuit), level=2 if len(circuit.words) <= HUGE_WORDS else 0)


def _double(number: float) -> str:
    return f"0x{np.float64(number).view(np.uint64):016X}"


def _as_integer(type: Type) -> Integer | None:
    """The range of a type of whole numbers that one of the processor's registers holds."""
    if type.width > LIMB_BITS or isinstance(type, Float) or (isinstance(type, Fixed) and type.fraction_bits):
        return None
    return Integer(*type.limits) if isinstance(type, Fixed) else type
