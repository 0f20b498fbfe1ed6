"""The host's side of one call: check the arguments, encode them, and take the results back."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.programs.front import patterns
from tailrace.hw.programs.front.arguments import Argument, check_fits
from tailrace.hw.programs.front.compiled import Compiled
from tailrace.hw.programs.front.errors import located
from tailrace.hw.programs.front.registry import RECORDS
from tailrace.hw.programs.front.results import Run
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import SIZE, Value

OVERLAP_WORK = 1_000_000
"""Arrays count as overlapping if NumPy needs more steps than this to show that they do not."""


@dataclass(frozen=True)
class Call:
    """`inputs` has an integer, a pattern or an array of patterns for each of the routine's."""

    inputs: list[int | NDArray[Any]]
    _compiled: Compiled
    _arguments: dict[str, Any]

    def result(self, outputs: Sequence[Any]) -> Any:
        """What the function returns, after the arguments have been changed as it changes them."""
        run, compiled = Run(outputs, self._arguments), self._compiled
        for name, read in compiled.written.items():
            patterns.parts_of(self._arguments[name])[...] = read(run)
        for name, read in compiled.changed.items():
            _update(self._arguments[name], read(run))
        return compiled.result(run)


def bind(compiled: Compiled, roots: list[Argument], works_alike: Callable[[], bool]) -> Call:
    """`works_alike` says whether it is harmless that scalars have other types than in the example."""
    given = {x.name: x for root in roots for x in root.walk()}
    inputs = compiled.inputs
    numbers: dict[Value, int] = {}
    for expected in (x for root in compiled.example for x in root.walk()):
        argument = given[expected.name]
        _check_kind(expected, argument, works_alike)
        symbols = inputs.symbols.get(argument.name, ())
        if argument.is_array:
            if max(argument.item.shape, default=0) > SIZE.greatest:
                raise InputError(f"{argument.name} has an axis longer than {SIZE.greatest:,}")
            numbers.update(zip(symbols[1:], argument.item.shape, strict=True))
        elif argument.is_number:
            check_fits(argument, inputs.dtypes[argument.name])
            numbers.update(zip(symbols, _encoded(argument, compiled), strict=True))
    _check_integers(compiled, numbers)
    _check_writes(compiled, given)
    arrays = {inputs.symbols[name][0]: name for name, argument in given.items() if argument.is_array}

    def encoded(item: Value | Array) -> int | NDArray[Any]:
        if isinstance(item, Value):
            return numbers[item]
        if item.memory in compiled.constants:
            return compiled.constants[item.memory][1]
        name = arrays[item.memory]
        try:
            return patterns.encode_array(given[name].item, inputs.dtypes[name], item)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    return Call(
        [encoded(x) for x in compiled.routine.inputs], compiled, {k: x.item for k, x in given.items()}
    )


def _encoded(argument: Argument, compiled: Compiled) -> list[int]:
    try:
        return patterns.encode_scalar(argument.item, compiled.inputs.dtypes[argument.name])
    except InputError as error:
        raise InputError(f"{argument.name}: {error}") from None


def _check_kind(expected: Argument, given: Argument, works_alike: Callable[[], bool]) -> None:
    name = given.name
    if expected.parts is None and not expected.is_array and not expected.is_number:
        if not expected.is_same_fixed(given):
            raise InputError(
                f"{name} is fixed to {expected.kind}, but is {given.kind}; compile a program for that"
            )
    elif given.kind != expected.kind:
        if (
            expected.is_number
            and given.is_number
            and _is_exact(given.item, type(expected.item))
            and works_alike()
        ):
            return
        remedy = "convert it with astype" if expected.is_array and given.is_array else "convert it"
        raise InputError(
            f"{name} is {given.kind}, but was {expected.kind} in the example; "
            f"{remedy}, or compile a program for it"
        )


def _is_exact(number: Any, kind: type) -> bool:
    """Whether that class has the same number."""
    own = np.asarray(number).item()
    try:
        with np.errstate(all="ignore"):
            return bool(np.asarray(kind(own)).item() == own or (own != own and kind(own) != kind(own)))
    except (TypeError, ValueError, OverflowError):
        return False


def _check_integers(compiled: Compiled, numbers: dict[Value, int]) -> None:
    """Also gives their numbers to the symbols with a narrower range."""
    specialisation = compiled.inputs.specialisation
    for narrow, wide in specialisation.narrowed.items():
        numbers[narrow] = numbers[wide]
        if not narrow.range.least <= numbers[wide] <= narrow.range.greatest:
            message = f"{wide.detail} is {numbers[wide]}, which makes a length negative or too large"
            raise InputError(located(specialisation.reasons[wide], message))

    def evaluated(value: Value) -> int | None:
        return values.evaluate(value, {symbol: numbers[symbol] for symbol in value.symbols})

    for symbol, value in specialisation.replaced.items():
        if (wanted := evaluated(value)) != numbers[symbol]:
            rule = f"be {wanted}, as in the example" if value.constant is not None else None
            rule = rule or f"equal {specialisation.spelled(value, follow=False)}, which is {wanted}"
            message = f"{symbol.detail} is {numbers[symbol]}, but this line needs it to {rule}"
            raise InputError(located(specialisation.reasons[symbol], message))
    for condition, message, line in compiled.requirements:
        if not evaluated(condition):
            raise InputError(located(line, message))


def _check_writes(compiled: Compiled, given: dict[str, Argument]) -> None:
    arrays = {name: argument.item for name, argument in given.items() if argument.is_array}
    others = [
        *arrays.items(),
        *(("a constant of the program", own) for own, _ in compiled.constants.values()),
    ]
    for name in compiled.ordered:
        array = arrays[name]
        strides = [
            abs(stride) for stride, n in zip(array.strides, array.shape, strict=True) if stride and n > 1
        ]
        if not (
            array.flags.c_contiguous if name in compiled.contiguous else strides == sorted(strides)[::-1]
        ):
            raise InputError(
                f"with the layout that {name} has, NumPy would copy where the program reshapes, and writes "
                f"would go astray; pass np.ascontiguousarray({name})"
            )
    for name in compiled.written:
        array = arrays[name]
        if not array.flags.writeable or any(
            n > 1 and array.size and not s for n, s in zip(array.shape, array.strides, strict=True)
        ):
            raise InputError(f"{name} is read-only or broadcast, but the program writes to it; pass a copy")
        for other, own in others:
            if other != name and _overlap(array, own):
                raise InputError(f"{name} overlaps {other}, and the program writes to it; pass a copy")
    for name, other in itertools.product(compiled.changed, given):
        if name != other and given[name].item is given[other].item:
            raise InputError(f"{name} and {other} are one object, and the program changes it; pass two")


def _overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _update(original: Any, contents: Any) -> None:
    if isinstance(original, list):
        original[:] = contents
    elif isinstance(original, dict):
        original.clear()
        original.update(contents)
    elif type(original) in RECORDS:
        if hasattr(RECORDS[type(original)], "update"):
            RECORDS[type(original)].update(original, contents)
    else:
        for name, item in contents.items():
            setattr(original, name, item)
