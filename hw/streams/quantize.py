"""Bring a machine's floats from binary64 to their formats.

In floating point, each operation rounds. In fixed point, a sum of products is exact and takes the integer
bits that it needs. It is rounded where it goes into another product or a function, and rounded and saturated
where it goes into state, into a variable that has a format, or out.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeAlias, cast

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FIXED_WIDTHS, Boolean, Fixed, Float, Format, parse_format
from tailrace.hw.hls import widths
from tailrace.hw.hls.intervals import ALGEBRAIC
from tailrace.hw.hls.kernel import Node, Origin, common_format
from tailrace.hw.programs.front.errors import located
from tailrace.hw.programs.front.numbers.convert import BINARY64, number_of
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import (
    BOOL,
    FALSE,
    TRUE,
    Integer,
    Value,
    as_value,
    postorder,
    select,
    zero,
)
from tailrace.hw.streams import fixed, floats
from tailrace.hw.streams.fields import Field, Signature, is_whole
from tailrace.hw.streams.fixed import Exact
from tailrace.hw.streams.formats import formats_of
from tailrace.hw.streams.machine import (
    Machine,
    Output,
    Ram,
    Register,
    Saturation,
    Write,
    any_of,
    blame,
    remade,
    whole_term,
)
from tailrace.hw.streams.translate import RESULT, Result

Number: TypeAlias = Value | Exact | float
"""An integer or a float of the hardware's, fixed point, or a constant that has yet to be rounded."""

GUARD_BITS = 3
"""A constant factor keeps so many more places than one product needs, for the sake of long sums."""
FACTOR_BITS = 17
"""Those guard bits stop at the significant bits that any DSP takes."""


def quantize(
    machine: Machine, signature: Signature, results: Sequence[Result]
) -> tuple[Machine, tuple[Field, ...]]:
    """The machine on bit patterns, and the fields of its output."""
    return _Quantizer(machine, signature).run(results)


class _Quantizer:
    def __init__(self, machine: Machine, signature: Signature) -> None:
        self._machine, self._signature = machine, signature
        starts = [
            *(x.initial for x in machine.registers),
            *(x for ram in machine.rams for x in set(ram.initial)),
        ]
        with_starts = replace(
            machine, saturations=(*machine.saturations, *(Saturation("", TRUE, x) for x in starts))
        )
        self._formats = formats_of(with_starts, signature)
        self._users: dict[Value, list[Value | None]] = defaultdict(list)
        for value in machine.values:
            for operand in value.operands:
                self._users[operand].append(value)
        for value in (*machine.effects, *(x for own in machine.updates.values() for x in own)):
            self._users[value].append(None)
        self._numbers: dict[Value, Number] = {}
        self._overflows: dict[Value, Value] = {}
        self._saturations: list[Saturation] = []
        self._state: set[Value] = set()

    def run(self, results: Sequence[Result]) -> tuple[Machine, tuple[Field, ...]]:
        machine, signature = self._machine, self._signature
        fields = [x for own in signature.arguments + signature.parameters for x in [own] * own.nodes.size]
        ports = [
            self._symbol(x, own.format)
            for x, own in zip(machine.inputs + machine.parameters, fields, strict=True)
        ]
        state = {x: self._symbol(x, self._formats[x]) for x in machine.updates}
        self._state, first = set(state.values()), values.symbol("first", BOOL)
        starts = [
            self._stored(x.initial, x.current, TRUE if x.initial.constant is not None else first)
            for x in machine.registers
        ]
        for register, start in zip(machine.registers, starts, strict=True):
            if start.constant is None:  # it depends on parameters, which are set after the reset
                new = select(first, start, state[register.current])
                own = self._numbers[register.current]
                self._numbers[register.current] = own._replace(units=new) if isinstance(own, Exact) else new
        registers = [
            Register(
                state[x.current],
                zero(start.type) if start.constant is None else start,
                self._stored(x.next, x.current),
            )
            for x, start in zip(machine.registers, starts, strict=True)
        ]
        rams = tuple(self._ram(ram, state[ram.token]) for ram in machine.rams)
        outputs, gives = self._outputs(results)
        for name, when, value in machine.saturations:
            self._number(value)
            is_float = not isinstance(value.type, Integer)
            self._saturate(
                name, self._integer(when) & (self._overflows.get(value, FALSE) if is_float else TRUE)
            )
        names = dict.fromkeys(x.name for x in self._saturations)
        new_machine = replace(
            machine,
            inputs=tuple(ports[: len(machine.inputs)]),
            parameters=tuple(ports[len(machine.inputs) :]),
            registers=(*registers, Register(first, TRUE, FALSE)),
            rams=rams,
            outputs=outputs,
            checks=tuple(replace(x, condition=self._integer(x.condition)) for x in machine.checks),
            need=self._integer(machine.need),
            saturations=tuple(
                Saturation(x, any_of(y.when for y in self._saturations if y.name == x)) for x in names
            ),
        )
        return floats.with_canonical_outputs(new_machine.pruned()), gives

    def _symbol(self, old: Value, format: Format | Boolean) -> Value:
        if isinstance(old.type, Integer) or isinstance(format, Boolean):
            self._numbers[old] = old
            return old
        new = values.symbol(old.detail, Integer(*format.limits) if isinstance(format, Fixed) else format)
        self._numbers[old] = Exact(new, format.fraction_bits) if isinstance(format, Fixed) else new
        return new

    def _saturate(self, name: str, when: Value) -> None:
        if when is not FALSE:
            self._saturations.append(Saturation(name, when))

    def _stored(self, value: Value, state: Value, when: Value = TRUE) -> Value:
        if isinstance(state.type, Integer):
            return values.fitted(self._integer(value), state.type)
        return self._pattern(value, self._formats[state], state.detail, when)

    def _pattern(self, value: Value, format: Format, name: str, when: Value) -> Value:
        """The float, or the units of fixed point."""
        number, overflows = self._fitted(self._number(value), format)
        self._saturate(name, when & overflows)
        return number.units if isinstance(number, Exact) else number

    def _ram(self, ram: Ram, token: Value) -> Ram:
        starts = {x: self._stored(x, ram.token) for x in set(ram.initial)}
        writes = []
        for address, value, when in ram.writes:
            place = values.within(self._integer(address), Integer(0, len(ram.initial) - 1))
            writes.append(
                Write(place, self._stored(value, ram.token, self._integer(when)), self._integer(when))
            )
        return Ram(token, token.type, tuple(starts[x] for x in ram.initial), tuple(writes), ram.distance)

    def _outputs(self, results: Sequence[Result]) -> tuple[tuple[Output, ...], tuple[Field, ...]]:
        outputs, named = self._machine.outputs, self._signature.formats
        if unknown := {x for x in named if x.startswith(f"{RESULT}_")} - {x.name for x in results}:
            raise InputError(
                f"format names {min(unknown)!r}, but {self._signature.name} yields no such field"
            )
        fields, rows, start = [], [list[Value]() for _ in outputs], 0
        for name, dtype, shape in results:
            size, format = math.prod(shape) * (1 + (dtype.kind == "c")), named.get(name) or named.get(RESULT)
            columns, start = [output.values[start : start + size] for output in outputs], start + size
            if dtype.kind in "fc":
                own = [self._formats[x] for row in columns for x in row if x.constant is None]
                format = format or common_format(own or [self._signature.working_format])
            elif dtype.kind == "b" or not is_whole(format):
                format = None if dtype.kind == "b" else parse_format(dtype)
            fields.append(Field.of(name, format or Boolean(), dtype, shape))
            for row, output, column in zip(rows, outputs, columns, strict=True):
                when = self._integer(output.when)
                row += (self._pattern(x, format, name, when) if format else self._integer(x) for x in column)
        pairs = zip(outputs, rows, strict=True)
        made = (Output(self._integer(x.when), self._integer(x.is_last), tuple(row)) for x, row in pairs)
        return tuple(made), tuple(fields)

    def _integer(self, value: Value) -> Value:
        number = self._number(value)
        assert isinstance(number, Value)
        return number

    def _number(self, root: Value) -> Number:
        for value in postorder([root], self._numbers):
            try:
                number = self._converted(value, [self._numbers[x] for x in value.operands])
            except InputError as error:
                raise InputError(located(value.origin, str(error))) from None
            if isinstance(number, Exact) and len(self._users[value]) > 1:
                half = self._half(value, number)
                number = number._replace(units=whole_term(number.units + half) - half)
            self._numbers[value] = number
            if not isinstance(number, float):
                blame(number.units if isinstance(number, Exact) else number, value)
        return self._numbers[root]

    def _half(self, value: Value, number: Exact) -> int:
        """What rounding adds to a sum for its state or result. That joins the sum, and others take it off."""
        rounds = (value if x is None else x for x in self._users[value] if x is None or x.op == "assign")
        for format in map(self._formats.get, rounds if number.units.op == "linear" else ()):
            if isinstance(format, Fixed) and format.rounding == "nearest":
                return fixed.half_place(number.units, number.places - format.fraction_bits)
        return 0

    def _converted(self, value: Value, xs: list[Any]) -> Number:
        format = self._formats.get(value, self._signature.working_format)
        if not value.operands:
            if value.op == "constant" and value.type == BINARY64:
                return float(number_of(value) or BINARY64.decode(value.detail))
            return Exact.from_bits(value, value.type) if isinstance(value.type, Fixed) else value
        match value.op:
            case "assign":
                fitted, self._overflows[value] = self._fitted(xs[0], format)
                return cast(Number, fitted)
            case "load":
                token = xs[0].units if isinstance(xs[0], Exact) else xs[0]
                found = values.operation("load", [token, xs[1]], None, token.type)
                return xs[0]._replace(units=found) if isinstance(xs[0], Exact) else found
            case "pick" if isinstance(value.type, Integer):
                return _picked(xs[0], xs[1:])
            case "select" | "pick" if not isinstance(value.type, Integer):
                return self._chosen(value, xs[0], xs[1:], format)
            case "primitive":
                return self._primitive(value, xs, format)
        operands = tuple(
            x if isinstance(own.type, Integer) else _bits(self._fitted(x, own.type)[0], own.type)
            for x, own in zip(xs, value.operands, strict=True)
        )
        new = remade(value, operands)
        return Exact.from_bits(new, new.type) if isinstance(new.type, Fixed) else new

    def _fitted(self, x: Number, format: Format) -> tuple[Any, Value]:
        """In that format, and whether it has saturated."""
        if isinstance(format, Float):
            return _float(x, format), FALSE
        if isinstance(x, float):
            units = format.units(format.encode(0.0 if math.isnan(x) else x))
            saturates = format.overflow == "saturate" and math.isfinite(x) and bool(format.overflows(x))
            return Exact(as_value(int(units)), format.fraction_bits), as_value(saturates)
        if isinstance(x, Value) and isinstance(x.type, Float):
            wide = replace(format, integer_bits=format.integer_bits + 2, signed=True)
            own = wide if format.overflow == "saturate" and wide.width in FIXED_WIDTHS else format
            x = Exact.from_bits(operations.cast(x, own), own)
        return fixed.fit(Exact(x, 0) if isinstance(x, Value) else x, format)

    def _chosen(self, value: Value, index: Value, options: list[Any], format: Format) -> Number:
        if working := _floating(options, format):
            entries, places = [_float(x, working) for x in options], 0
        else:
            assert isinstance(format, Fixed)
            is_factor = all(floats.name_of(user) == "multiply" for user in self._users[value])
            places = widths.working_places(format) + GUARD_BITS * (is_factor and value.op == "pick")
            entries, places = fixed.aligned(*(_exact(x, places, format) for x in options))
        if value.op == "pick":
            new = _picked(index, entries)
        elif not working and (extreme := _extreme(value)):
            new = extreme(*entries)
        else:
            new = select(index, *entries)
        return new if working else Exact(new, places)

    def _primitive(self, value: Value, xs: list[Any], format: Format) -> Number:
        name, detail = value.detail
        if name == "cast":
            if value.type != BINARY64 or self._signature.is_exact:
                assert not isinstance(value.type, Integer)
                x = self._settled(xs[0], self._formats.get(value.operands[0]))
                return self._fitted(x, value.type)[0]  # type: ignore[no-any-return]
            is_integer = isinstance(value.operands[0].type, Integer)
            return Exact(xs[0], 0) if is_integer else xs[0]
        if name == "table":
            x = _bits(self._fitted(xs[0], format)[0], format)
            new = operations.apply(detail, x)
            return Exact.from_bits(new, new.type) if isinstance(new.type, Fixed) else new
        working = _floating(xs, format)
        if not working:
            assert isinstance(format, Fixed)
            if (found := self._in_fixed_point(value, xs, format)) is not None:
                return found
            working = widths.stand_in(format)
        operands = [_float(x, working) for x in xs]
        for x, own in zip(xs, map(number_of, operands), strict=True):
            is_lost = (
                isinstance(x, float)
                and x
                and math.isfinite(x)
                and own is not None
                and abs(own) in (0, math.inf)
            )
            if is_lost and name in ("add", "subtract", "multiply", "divide"):
                raise InputError(f"the constant {x} is {own} in {working}; use a format that holds it")
        return floats.primitive(name, operands, detail)

    def _settled(self, x: Number, format: Format | None) -> Number:
        """On its format's grid, before its fraction is dropped: a rounded 0.1 times 30 is not quite 3."""
        if isinstance(x, Exact) and isinstance(format, Fixed):
            return fixed.rounded(x, widths.working_places(format))
        return x

    def _in_fixed_point(self, value: Value, xs: list[Any], format: Fixed) -> Number | None:
        """None if the result's range is too long for that."""
        (name, detail), places = value.detail, widths.working_places(format)
        if name in ("is_nan", "is_inf"):
            return FALSE
        if name in floats.TESTS:
            return _compared(name, xs)
        if name == "divide" and isinstance(xs[1], float) and xs[1] and format.rounding == "nearest":
            name, xs = "multiply", [xs[0], 1 / xs[1]]
        if name == "multiply":
            return self._product(value, xs, format)
        if name == "fma":
            name, xs = "add", [self._product(value, xs[:2], format), xs[2]]
        if name in ("add", "subtract"):
            (a, b), own = fixed.aligned(*(_exact(x, places, format, keeps_small=True) for x in xs))
            return Exact(a + b if name == "add" else a - b, own)
        if name in ("negative", "identity"):
            x = _exact(xs[0], places, format)
            return x._replace(units=-x.units) if name == "negative" else x
        is_modulo = name in ("remainder", "fmod")
        operands = [
            _exact(
                self._settled(x, format) if is_modulo or name == "round" else self._operand(x, format),
                2 * places + widths.SPARE_BITS,
                format,
            )
            for x in xs
        ]
        if name == "round":
            return fixed.rounded(operands[0], 0, detail)
        if name == "remainder":
            (a, b), own = fixed.aligned(
                *(
                    _exact(x, places, format) if isinstance(x, float) else y
                    for x, y in zip(xs, operands, strict=True)
                )
            )
            return Exact(a % b, own)
        return self._function(value, operands, format)

    def _function(self, value: Value, operands: list[Exact], format: Fixed) -> Exact | None:
        (name, detail), users = value.detail, self._users[value]
        if name not in ALGEBRAIC and len(users) == 1 and users[0] is not None and users[0].op == "assign":
            own = self._formats[users[0]]  # it need be no more precise than its variable
            format = own if isinstance(own, Fixed) and own.fraction_bits < format.fraction_bits else format
        places = widths.working_places(format)
        if name in ("sin", "cos"):
            operands = [fixed.rounded(operands[0], places + GUARD_BITS)]
        nowhere = Origin("", 0)
        nodes = [
            Node("input", (), widths.sized(*x.bounds, x.places, "nearest"), False, None, 0, nowhere)
            for x in operands
        ]
        bounds: Any = {node: x.bounds for node, x in zip(nodes, operands, strict=True)}
        result = widths.intermediate(
            Node(name, tuple(nodes), format, False, detail, 0, nowhere), bounds, format, places
        )
        fits = widths.is_affordable if name in ALGEBRAIC else widths.is_narrow
        if result is None or not fits(result, format):
            return None
        details = (
            (max(map(abs, operands[0].bounds)),)
            if name in ("sin", "cos")
            else ()
            if detail is None
            else (detail,)
        )
        return Exact(fixed.function(name, details, operands, result), result.fraction_bits)

    def _operand(self, x: Number, format: Fixed) -> Number:
        """Rounded for a product or a function. A small number keeps as many bits as the format has."""
        if not isinstance(x, Exact):
            return x
        places = max(
            widths.working_places(format), min(format.width - 1 - x.size, x.places) if x.size < 0 else 0
        )
        terms, offset = values.terms_of(x.units)
        step = 1 << max(x.places - places, 0)
        held = values.linear((c, term) for term, c in terms.items() if not c % step)
        if step > 1 and self._state.isdisjoint((x.units - held).symbols) and not offset:
            # The state is on the grid, so it need not wait for the rounding of the rest.
            return Exact(
                fixed.rounded(Exact(x.units - held, x.places), places, format.rounding).at(places)
                + held // step,
                places,
            )
        return fixed.rounded(x, places, format.rounding)

    def _product(self, value: Value, xs: list[Any], format: Fixed) -> Exact:
        x, y = xs[::-1] if isinstance(xs[0], float) else xs
        places = widths.working_places(format)
        if not isinstance(y, float):
            return _exact(self._operand(x, format), places, format).times(
                _exact(self._operand(y, format), places, format)
            )
        if not math.isfinite(y):
            raise widths.unheld(y, format)
        fraction, exponent = math.frexp(y)
        x = _exact(x if abs(fraction) in (0, 0.5) else self._operand(x, format), places, format)
        needed = places + 1 + x.size
        is_term = all(floats.name_of(user) in ("add", "subtract") for user in self._users[value])
        kept = FACTOR_BITS - exponent
        places = max(needed, min(needed + GUARD_BITS, kept) if is_term else kept, 0)
        return x.times(Exact.of(Fraction(round(Fraction(y) * 2**places), 2**places)))


def _floating(numbers: Sequence[Number], format: Format) -> Float | None:
    """The float that an operation works in, unless it stays in fixed point."""
    own: list[Any] = [x.type for x in numbers if isinstance(x, Value) and isinstance(x.type, Float)]
    working = common_format([format, *own])
    return working if isinstance(working, Float) else None


def _float(x: Number, format: Float) -> Value:
    if isinstance(x, float):
        return operations.number(x, format)
    return fixed.to_float(x, format) if isinstance(x, Exact) else operations.cast(x, format)


def _bits(x: Value | Exact, format: Format) -> Value:
    return values.bits(x.units, format) if isinstance(x, Exact) else x


def _exact(x: Number, places: int, format: Fixed, *, keeps_small: bool = False) -> Exact:
    """A constant is rounded to so many places. An infinite one is the format's limit."""
    if not isinstance(x, float):
        return x if isinstance(x, Exact) else Exact(x, 0)
    if not math.isfinite(x):
        return Exact(as_value(0 if math.isnan(x) else format.limits[x > 0]), format.fraction_bits)
    bits = widths.SPARE_BITS if keeps_small and abs(x) >= 2.0 ** (-2 * places) else 0
    return Exact.of(widths.addend(Fraction(x), places, bits))


def _compared(name: str, xs: Sequence[Any]) -> Value:
    """Exactly, also with a constant."""
    test: Any = {"less": Value.__lt__, "less_equal": Value.__le__, "equal": Value.equals}[name]
    if any(isinstance(x, float) and not math.isfinite(x) for x in xs):
        return as_value(bool(getattr(np, name)(*(x if isinstance(x, float) else 0 for x in xs))))
    a, b = (x if isinstance(x, Exact | float) else Exact(x, 0) for x in xs)
    if isinstance(a, Exact) and isinstance(b, Exact):
        holds: Value = test(*fixed.aligned(a, b)[0])
        return holds
    if isinstance(a, float) and isinstance(b, float):
        return as_value(bool(getattr(np, name)(a, b)))
    x, bound, is_first = (a, b, True) if isinstance(a, Exact) else (b, a, False)
    assert isinstance(x, Exact) and isinstance(bound, float)
    units = Fraction(bound) * 2**x.places
    if name == "equal":
        return x.units.equals(int(units)) if units.denominator == 1 else FALSE
    nearest = as_value(math.ceil(units) if is_first == (name == "less") else math.floor(units))
    return as_value(test(x.units, nearest) if is_first else test(nearest, x.units))


def _extreme(choice: Value) -> Any:
    """`minimum` or `maximum`, if the select is one, which then has a tighter range."""
    condition, a, b = choice.operands
    tests = [
        x
        for x in (condition.operands if condition.op == "or" else [condition])
        if floats.name_of(x) != "is_nan"
    ]
    if len(tests) != 1 or floats.name_of(tests[0]) not in ("less", "less_equal"):
        return None
    return {(a, b): values.minimum, (b, a): values.maximum}.get(tests[0].operands)  # type: ignore[arg-type]


def _picked(index: Value, entries: Sequence[Value]) -> Value:
    """A ROM, or a tree of multiplexers."""
    if all(x.constant is not None for x in entries):
        found = fixed.table(index, [x.detail for x in entries])
        return found if isinstance(entries[0].type, Integer) else values.bits(found, entries[0].type)
    level = list(entries)
    for bit in range(index.range.width):
        pairs = [
            select(index >> bit & 1, odd, even) for even, odd in zip(level[::2], level[1::2], strict=False)
        ]
        level = pairs + level[2 * len(pairs) :]
    return level[0]
