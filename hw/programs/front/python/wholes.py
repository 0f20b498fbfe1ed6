"""Element-wise work on a whole stream, as on the array that Python would be given."""

from collections.abc import Callable, Sequence
from typing import Any

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import NUMBERS, Bound, Scalar, Source, described
from tailrace.hw.programs.front.registry import RULES


def derived(b: Builder, generator: Callable[..., Any], source: Source, *args: Any) -> Source:
    """What the generator makes of the source, an item for each. Each pass over it is a stage of its own."""
    return Source(source.name, lambda: b.call(generator, *args, source), source.is_sliced)


def mapped(b: Builder, function: Any, operands: Sequence[Any]) -> Source:
    """The function of each item of the sources among the operands. The others are numbers."""
    sources = [x for x in operands if isinstance(x, Source)]
    for other in (x for x in operands if not isinstance(x, (Source, Scalar, *NUMBERS))):
        raise CompileError(f"a whole stream cannot meet {described(other)}; do this to each item, in a loop")

    def of_items(b: Builder, *items: Any) -> Any:
        remaining = iter(items)
        return b.call(function, *(next(remaining) if isinstance(x, Source) else x for x in operands))

    each, is_sliced = Bound(_through, (of_items,)), any(x.is_sliced for x in sources)
    return Source(sources[0].name, lambda: b.call(map, each, *sources), is_sliced)


def _through(b: Builder, rule: Callable[..., Any], *items: Any) -> Any:
    return rule(b, *items)


RULES[_through] = _through
