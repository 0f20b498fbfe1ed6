"""The bit-exact model of a stream: its machine as a program's loop, compiled by LLVM."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import CycleLimitError
from tailrace.cores.limbs import LIMB_BITS, Patterns, from_limbs, limb_count, to_limbs
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Allocate, Array, Carried, Load, Loop, Routine, Statement, Store
from tailrace.hw.programs.ir.values import ADDRESS, BOOL, FALSE, SIZE, Integer, Value, as_value
from tailrace.hw.programs.link import link
from tailrace.hw.programs.model import Model
from tailrace.hw.programs.model.native import TURNS_PER_CYCLE
from tailrace.hw.streams.fields import Field
from tailrace.hw.streams.machine import Machine, Need, Ram, substitute

MOST_TURNS_PER_INPUT = 1 << 12
SPARE_TURNS = 1 << 24
"""A run with more turns than these two allow is taken never to end."""
_LIMB, _COUNT = Integer.of(LIMB_BITS, signed=False), Integer(0, 2**62)


class Run(NamedTuple):
    """For each word: its fields' patterns, its tlast, and how many inputs had been taken when it was made."""

    fields: dict[str, Patterns]
    last: NDArray[np.bool_]
    taken: NDArray[np.int64]
    turns: int
    saturated: tuple[str, ...]


class StreamModel:
    """Runs from reset. Inputs, parameters and outputs lie in tables of 64-bit limbs, a row for each."""

    def __init__(self, name: str, machine: Machine, results: Sequence[Field]) -> None:
        self._name, self._machine, self._results = name, machine, results
        self._model = Model(link(_Builder(machine, results).routine(name)))

    def __call__(
        self,
        inputs: Sequence[NDArray[np.uint64]],
        last: Any,
        settings: Sequence[NDArray[np.uint64]],
        setting: Any,
    ) -> Run:
        """`inputs` and `settings` are `limbs`. Each input has its tlast, and its row of settings."""
        machine, count = self._machine, len(last)
        table = np.column_stack([*inputs, *(np.full(count, x, np.uint64) for x in (last, setting))])
        held = np.column_stack([*settings, np.zeros(len(settings[0]) if settings else 1, np.uint64)])
        room, most = count * len(machine.outputs) + 1, count * MOST_TURNS_PER_INPUT + SPARE_TURNS
        while True:
            given: list[Any] = [table, held, *map(_initial, machine.rams), room]
            try:
                words, made, turns, *flags = self._model(given, max_cycles=most // TURNS_PER_CYCLE)
            except CycleLimitError:
                raise CycleLimitError(
                    f"{self._name} went {most:,} turns, and a loop in it does not end"
                ) from None
            if made <= room:
                break
            room = int(made)
        assert isinstance(words, np.ndarray)
        words, fields, start = words[: int(made)], {}, 0
        for field in self._results:
            size = limb_count(field.format.width)
            own, start = words[:, start : start + field.nodes.size * size], start + field.nodes.size * size
            fields[field.name] = from_limbs(
                own.reshape(len(own), *field.shape, size).copy(), field.format.width
            )
        saturated = tuple(x.name for x, flag in zip(machine.saturations, flags, strict=True) if flag)
        return Run(fields, words[:, -2] != 0, words[:, -1].astype(np.int64), int(turns), saturated)


def limbs(field: Field, patterns: Patterns) -> NDArray[np.uint64]:
    """From [rows, *shape] to [rows, limbs]."""
    return to_limbs(patterns, field.format.width).reshape(len(patterns), -1)


def _initial(ram: Ram) -> NDArray[Any]:
    size = Array(FALSE, ram.element, (), ()).element_bytes
    patterns = {x: (x.detail % (1 << 8 * size)).to_bytes(size, "little") for x in set(ram.initial)}
    return np.frombuffer(b"".join(patterns[x] for x in ram.initial), f"V{size}" if size > 8 else f"<u{size}")


class _Builder:
    def __init__(self, machine: Machine, results: Sequence[Field]) -> None:
        self._machine, self._widths = machine, [x.format.width for x in results for _ in range(x.nodes.size)]
        self._body: list[Statement] = []
        self._carried: list[Carried] = []
        self._known: dict[Value, Value] = {}

    def routine(self, name: str) -> Routine:
        machine, known = self._machine, self._known
        counts = [values.symbol(own, SIZE) for own in ("inputs", "settings", "room")]
        inputs, settings = (
            _table(count, [x.type.width for x in symbols] + [1] * extra)
            for count, symbols, extra in ((counts[0], machine.inputs, 2), (counts[1], machine.parameters, 1))
        )
        words = _table(counts[2], [*self._widths, 1, 1])
        taken, made, turns = (values.symbol(own, _COUNT) for own in ("taken", "made", "turns"))
        need = values.symbol("need", Integer(0, max(Need)))
        # A turn that takes no input works with the parameters of the one before.
        row, setting = values.maximum(taken - need.equals(Need.NOTHING), 0), values.symbol("setting", SIZE)
        self._read(inputs, row, [*machine.inputs, machine.last, setting])
        self._read(settings, known[setting], machine.parameters)
        rams = {x.token: _row(x) for x in machine.rams}
        for load in (x for x in machine.values if x.op == "load"):
            array, result = rams[load.operands[0]], values.symbol("element", load.type)
            address = values.minimum(self._value(load.operands[1]), array.shape[0] - 1)
            self._body.append(Load(result, array, (values.maximum(address, 0),)))
            known[load] = result
        self._body += (replace(x, condition=self._value(x.condition)) for x in machine.checks)
        for ram in machine.rams:
            self._body += (
                Store(rams[ram.token], (at,), x, when)
                for at, x, when in (map(self._value, w) for w in ram.writes)
            )
        now_taken, place = taken + need.equals(Need.INPUT), made
        for output in machine.outputs:
            when = self._value(output.when)
            columns = [
                x
                for own, width in zip(output.values, self._widths, strict=True)
                for x in _split(self._value(own), width)
            ]
            for at, limb in enumerate([*columns, self._value(output.is_last), now_taken]):
                self._body.append(Store(words, (place, as_value(at)), limb, when & (place < counts[2])))
            place += when
        for register in machine.registers:
            self._carry(register.current, register.initial, self._value(register.next))
        following, flags = (
            self._value(machine.need),
            [values.symbol("flag", BOOL) for _ in machine.saturations],
        )
        self._carry(need, as_value(machine.first_need), following)
        self._carry(taken, FALSE, now_taken)
        finals = [self._carry(made, FALSE, place), self._carry(turns, FALSE, turns + 1)]
        finals += (
            self._carry(x, FALSE, x | self._value(y.when))
            for x, y in zip(flags, machine.saturations, strict=True)
        )
        stop = ~following.equals(Need.NOTHING) & now_taken.equals(counts[0])
        loop = Loop(values.symbol("turn", _COUNT), None, tuple(self._body), tuple(self._carried), stop)
        given: tuple[Value | Array, ...] = (inputs, settings, *rams.values(), counts[2])
        return Routine(name, given, (Allocate(words), loop), (words, *finals), {})

    def _value(self, value: Value) -> Value:
        return substitute(value, self._known)

    def _carry(self, current: Value, initial: Value, following: Value) -> Value:
        final = values.symbol(current.detail, current.type)
        self._carried.append(Carried(current, initial, values.fitted(following, current.type), final))
        return final

    def _read(self, table: Array, row: Value, symbols: Sequence[Value]) -> None:
        columns = map(as_value, itertools.count())
        for symbol in symbols:
            parts = [values.symbol(symbol.detail, _LIMB) for _ in range(limb_count(symbol.type.width))]
            self._body += (Load(part, table, (row, next(columns))) for part in parts)
            pattern = values.linear((1 << LIMB_BITS * at, part) for at, part in enumerate(parts))
            self._known[symbol] = values.bits(pattern, symbol.type)


def _table(count: Value, widths: Sequence[int]) -> Array:
    columns = as_value(sum(map(limb_count, widths)))
    return Array.contiguous(values.symbol("table", ADDRESS), _LIMB, (count, columns))


def _row(ram: Ram) -> Array:
    return Array.contiguous(
        values.symbol(ram.token.detail, ADDRESS), ram.element, (as_value(len(ram.initial)),)
    )


def _split(value: Value, width: int) -> list[Value]:
    pattern = values.bits(value, Integer.of(width, signed=False))
    return [values.wrap(pattern >> LIMB_BITS * at, _LIMB) for at in range(limb_count(width))]
