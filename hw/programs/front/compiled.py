"""One pass of the interpreter over a function, and all that the host needs to call the result."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.programs.front import patterns
from tailrace.hw.programs.front.arguments import Argument, Inputs
from tailrace.hw.programs.front.builder import Builder, Requirement
from tailrace.hw.programs.front.dtypes import Types
from tailrace.hw.programs.front.effects import Effects
from tailrace.hw.programs.front.errors import CompileError, StoppedError, located
from tailrace.hw.programs.front.objects import Record, is_same
from tailrace.hw.programs.front.python import calls
from tailrace.hw.programs.front.python.imports import CONSTANT
from tailrace.hw.programs.front.results import Outputs, Reader, description
from tailrace.hw.programs.ir.rewrite import values_in, with_blocks
from tailrace.hw.programs.ir.statements import Array, Block, Routine, Statement
from tailrace.hw.programs.ir.values import Value


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """A routine for arguments like `example`. Arguments and their parts are known by name."""

    routine: Routine
    example: list[Argument]
    inputs: Inputs
    requirements: list[Requirement]
    constants: dict[Value, tuple[NDArray[Any], NDArray[Any]]]
    """By address, the host's array and its patterns."""
    written: dict[str, Reader]
    """The parts of each array that may change."""
    changed: dict[str, Reader]
    """The items of each list or dict that may change, or the fields that do of another object."""
    contiguous: set[str]
    """The arrays that are written, and reshaped in a way that depends on their layout."""
    ordered: set[str]
    """The arrays whose order of axes NumPy hands on to such an array."""
    result: Reader
    results: Any
    """Their description."""
    arithmetic: list[Any]

    @property
    def behaviour(self) -> Any:
        """Equal for two translations of one function that do the same operations, and give the same types."""
        return self.arithmetic, self.results

    def describe(self) -> dict[str, Any]:
        """For the manifest. A length is a number if it is fixed, or else says what it is equal to."""
        arguments = [self._described(x) for root in self.example for x in root.walk() if x.parts is None]
        return {"arguments": arguments, "results": self.results}

    def _described(self, leaf: Argument) -> dict[str, Any]:
        name, inputs = leaf.name, self.inputs
        if name not in inputs.dtypes:
            return {"name": name, "fixed": leaf.kind}
        dtype = inputs.dtypes[name]
        entry: dict[str, Any] = {"name": name, "dtype": str(dtype.numpy)}
        entry |= {} if dtype.format is None else {"format": str(dtype.format)}
        spelled = [inputs.specialisation.spelled(symbol) for symbol in inputs.symbols[name]]
        if leaf.is_array:
            return entry | {"shape": spelled[1:], "written": name in self.written}
        return entry | ({"fixed": spelled[0]} if dtype.is_whole and spelled[0] != name else {})


def compile_once(
    name: str,
    call: Callable[[Callable[..., Any], dict[str, Any]], Any],
    roots: list[Argument],
    inputs: Inputs,
    types: Types,
) -> Compiled:
    """`call` takes the interpreter's way to call a function, and the arguments by name."""
    b = Builder(types, inputs.specialisation)
    b.call = functools.partial(calls.call, b)
    with blaming(b):
        given: dict[str, Any] = {}
        items = {root.name: inputs.instantiate(b, root, given) for root in roots}
        before = {
            key: _contents(item) for key, item in given.items() if isinstance(item, Record | list | dict)
        }
        result = call(b.call, items)
        return _finished(b, name, roots, inputs, given, before, result)


@contextmanager
def blaming(b: Builder) -> Iterator[None]:
    """Whatever goes wrong inside is an `InputError` with the user's line."""
    try:
        yield
    except StoppedError as error:
        cause = f"every run would raise {error.exception.__name__}: {error.message}"
        raise InputError(located(error.line, cause)) from None
    except InputError as error:
        raise InputError(located(b.line, str(error))) from error
    except RecursionError as error:
        raise InputError(
            located(b.line, "this is nested too deeply; use loops, and shorter expressions")
        ) from error
    except Exception as error:
        raise InputError(
            located(b.line, f"this cannot be compiled: {type(error).__name__}: {error}")
        ) from error


def _finished(
    b: Builder,
    name: str,
    roots: list[Argument],
    inputs: Inputs,
    given: dict[str, Any],
    before: dict[str, dict[Any, Any]],
    result: Any,
) -> Compiled:
    if unknown := sorted(set(b.types.named) - b.variables):
        b.line = None
        raise CompileError(f"format names '{unknown[0]}', which is no argument or variable of {name}")
    outputs, body = Outputs(b, given), tuple(b.region.statements)
    effects = Effects(body)
    stores = effects.written()
    if store := effects.later_write(b.listed):
        b.line = store.origin
        raise CompileError("this may change an array that a list holds; put a .copy() in the list")
    for memory in b.constants.keys() & stores.keys():
        b.line = stores[memory]
        raise CompileError(f"this may write to a constant array: {CONSTANT}")
    leaves = [x for root in roots for x in root.walk()]
    arrays = {x.name: inputs.array(x.name) for x in leaves if x.is_array}
    written = {
        key: outputs.whole_array(x, inputs.dtypes[key]) for key, x in arrays.items() if x.memory in stores
    }
    changed = {}
    for leaf in leaves:
        if changes := _changes(leaf, before.get(leaf.name), given[leaf.name]):
            changed[leaf.name] = outputs.reader(changes[0])
    reader = outputs.reader(result)
    leaving = {x.memory for x in outputs.places if isinstance(x, Array)}
    needless = {x for x, pair in b.doubtful_copies.items() if not effects.tells_apart(x, *pair, leaving)}
    body = _without(body, needless.union(b.flattened))
    flat = {
        x for mark, own in b.flattened.items() if effects.later_write({mark: own}) for x in effects.roots(own)
    }
    used = {symbol for value in values_in((body, tuple(outputs.places))) for symbol in value.symbols}
    constants = [own for memory, own in b.constants.items() if memory in used]
    current = inputs.specialisation.current
    numbers = [current(symbol) for x in leaves if x.is_number for symbol in inputs.symbols[x.name]]
    lengths = {length for array in arrays.values() for length in array.shape}
    scalars = [x for x in dict.fromkeys(numbers) if x.op == "symbol" and x not in lengths]
    example = {x: n for x, n in inputs.specialisation.example.items() if x in lengths or x in set(scalars)}
    taken: list[Value | Array] = [*arrays.values(), *scalars, *(x.array for x, _ in constants)]
    checked = tuple(requirement.condition for requirement in b.requirements)
    return Compiled(
        routine=Routine(name, tuple(taken), body, tuple(outputs.places), example, checked),
        example=roots,
        inputs=inputs,
        requirements=b.requirements,
        constants={
            x.array.memory: (own, patterns.encode_array(own, x.dtype, x.array).copy()) for x, own in constants
        },
        written=written,
        changed=changed,
        contiguous={key for key, array in arrays.items() if array.memory in flat},
        ordered={key for key, array in arrays.items() if array.memory in _origins(b, effects, flat)},
        result=reader,
        results=description(result),
        arithmetic=b.arithmetic,
    )


def _origins(b: Builder, effects: Effects, results: set[Value]) -> set[Value]:
    """The memory of all that these arrays take their order of axes from."""
    found, pending = set(), list(results)
    while pending:
        if (memory := pending.pop()) not in found:
            found.add(memory)
            pending += [x for own in b.ordered_like.get(memory, ()) for x in effects.roots(own)]
    return found


def _without(block: Block, unwanted: set[Statement]) -> Block:
    if not unwanted:
        return block
    return tuple(with_blocks(x, lambda inner: _without(inner, unwanted)) for x in block if x not in unwanted)


def _contents(container: Any) -> dict[Any, Any]:
    return dict(
        enumerate(container) if isinstance(container, list) else getattr(container, "fields", container)
    )


def _changes(argument: Argument, before: dict[Any, Any] | None, container: Any) -> list[Any]:
    """What goes back to the host's object, in a list, if anything does."""
    if before is None:
        return []
    after = _contents(container)
    new = {key: item for key, item in after.items() if key not in before or not is_same(item, before[key])}
    if isinstance(container, Record):
        is_stand_in = container.cls is not container.original
        new = {key: item for key, item in new.items() if key in (argument.parts or ()) or not is_stand_in}
        return [new] if new else []
    return [container.copy()] if new or len(after) != len(before) else []
