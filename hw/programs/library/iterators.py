"""What `itertools` and the built-in functions make of a stream's iterators and deques."""

import bisect
import functools
import itertools
import operator
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.intrinsics import is_constant
from tailrace.hw.programs.front.numbers.convert import as_integer
from tailrace.hw.programs.front.objects import Deque, Source, is_static
from tailrace.hw.programs.front.python import iteration
from tailrace.hw.programs.front.python.generators import as_iterator, is_drawn, zipped
from tailrace.hw.programs.front.python.loops import MOST_LISTED
from tailrace.hw.programs.front.registry import STREAMED, streamed
from tailrace.hw.programs.library.filters import is_fixed_point

MOST_SKIPPED_IN_LINE = 16
"""So many items are skipped without a counter, which shows how far another loop over them falls behind."""


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        yield start, item
        start += 1


def _map(function: Any, *iterables: Any) -> Any:
    for items in zip(*iterables):  # noqa: B905
        yield function(*items)


def _starmap(function: Any, iterable: Any, /) -> Any:
    for items in iterable:
        yield function(*items)


def _filter(function: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def _takewhile(function: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if not function(item):
            return
        yield item


def _dropwhile(function: Any, iterable: Any, /) -> Any:
    is_dropping = True
    for item in iterable:
        is_dropping = is_dropping and bool(function(item))
        if not is_dropping:
            yield item


def _pairwise(iterable: Any, /) -> Any:
    items = iter(iterable)
    before = next(items)
    for item in items:
        yield before, item
        before = item


def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    items = iter(iterable)
    total = next(items) if initial is None else initial
    yield total
    for item in items:
        total = total + item if func is None else func(total, item)
        yield total


def _chain(*iterables: Any) -> Any:
    for iterable in iterables:
        yield from iterable


def _islice(iterable: Any, /, *ends: Any) -> Any:
    start, stop, step = (0, ends[0], 1) if len(ends) == 1 else (*ends, 1)[:3]
    start, step = 0 if start is None else start, 1 if step is None else step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("a slice of a stream has no negative ends or step")
    items = iter(iterable)
    for _ in (None,) * start if is_constant(start) and start <= MOST_SKIPPED_IN_LINE else range(start):
        next(items)
    place, wait = start, 0
    while stop is None or place < stop:
        item = next(items)
        if wait == 0:
            yield item
        wait = 0 if wait + 1 >= step else wait + 1
        place += 1


def _all_but_last(iterable: Any) -> Any:
    for before, _ in _pairwise(iterable):
        yield before


def _count(start: Any = 0, step: Any = 1) -> Any:
    while True:
        yield start
        start = start + step


def _cycle(items: Any) -> Any:
    place = 0
    while True:
        yield items[place]
        place = 0 if place + 1 >= len(items) else place + 1


def _repeat(item: Any, times: Any = None) -> Any:
    while times is None or times > 0:
        yield item
        times = None if times is None else times - 1


def _first(iterable: Any) -> Any:
    return next(iter(iterable))


def _sorted(items: Any, /, *, reverse: Any = False) -> Any:
    ordered = np.sort(np.array(items))
    return list(ordered[::-1] if reverse else ordered)


def _median(data: Any) -> Any:
    ordered = sorted(data)
    if not len(ordered):
        raise statistics.StatisticsError("no median for empty data")
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2


def _bisect(side: Any, a: Any, x: Any) -> int:
    return int(np.searchsorted(a, x, side))


def _if_drawn(generator: Callable[..., Any]) -> Callable[..., Any]:
    def rule(b: Builder, *args: Any, **kwargs: Any) -> Any:
        return b.call(generator, *args, **kwargs) if any(map(is_drawn, args)) else NotImplemented

    return rule


def _unless_constant(generator: Callable[..., Any]) -> Callable[..., Any]:
    def rule(b: Builder, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented if is_static(args) else b.call(generator, *args, **kwargs)

    return rule


def _always(generator: Callable[..., Any], b: Builder, *args: Any, **kwargs: Any) -> Any:
    return b.call(generator, *args, **kwargs)


STREAMED.update({enumerate: _if_drawn(_enumerate), map: _if_drawn(_map), filter: _if_drawn(_filter)})
_REPLACED: dict[Any, Any] = {
    itertools.accumulate: _accumulate,
    itertools.chain: _chain,
    itertools.dropwhile: _dropwhile,
    itertools.pairwise: _pairwise,
    itertools.starmap: _starmap,
    itertools.takewhile: _takewhile,
    sorted: _sorted,
    statistics.median: _median,
    bisect.bisect_left: functools.partial(_bisect, "left"),
    bisect.bisect_right: functools.partial(_bisect, "right"),
}
for _function, _generator in _REPLACED.items():
    STREAMED[_function] = _unless_constant(_generator)
STREAMED[itertools.count] = functools.partial(_always, _count)
STREAMED[itertools.repeat] = functools.partial(_always, _repeat)


@streamed(itertools.islice)
def _islice_rule(b: Builder, iterable: Any, /, *ends: Any) -> Any:
    if is_static((iterable, ends)):
        return NotImplemented
    stop = ends[len(ends) > 1]
    most = None if stop is None else as_integer(b, stop, "an end of a slice").range.greatest
    return replace(b.call(_islice, iterable, *ends), most=most)


def _in_any_order(function: Callable[..., Any], b: Builder, *args: Any, **kwargs: Any) -> Any:
    """A filling deque is read in one turn and, if the order changes nothing, from its newest item on."""
    if kwargs or len(args) != 1 or not isinstance(deque := args[0], Deque) or deque.capacity > MOST_LISTED:
        return NotImplemented
    is_exact = deque.kind.dtype.is_whole or is_fixed_point(b, everywhere=True)
    if deque.length.constant is not None or not (is_exact or deque.grows_left):
        return NotImplemented
    items = iteration.as_series(b, deque if deque.grows_left else b.call(reversed, deque))
    return b.call(function, replace(items, is_unrolled=True))


STREAMED.update({function: functools.partial(_in_any_order, function) for function in (sum, min, max)})


@streamed(zip)
def _zip(b: Builder, *iterables: Any, strict: Any = False) -> Any:
    if not any(map(is_drawn, iterables)):
        return NotImplemented
    if strict and not all(isinstance(items, Source) and not items.is_sliced for items in iterables):
        raise CompileError("only arguments are known to end together; leave out strict=True")
    return zipped(b, iterables)


@streamed(itertools.cycle)
def _cycle_rule(b: Builder, iterable: Any, /) -> Any:
    items = iteration.unpacked(b, iterable) if is_static(iterable) else iterable
    return b.call(_cycle, items)


@streamed(itertools.tee)
def _tee(b: Builder, iterable: Any, n: Any = 2, /) -> Any:
    if not isinstance(iterable, Source):
        raise CompileError("tee can split only an argument; call the generator twice, or yield a tuple")
    return tuple(as_iterator(b, iterable) for _ in range(n))


@streamed(np.asarray, np.asanyarray)
def _asarray(b: Builder, a: Any, *args: Any, **kwargs: Any) -> Any:
    return a if isinstance(a, Source) and not args and not kwargs else NotImplemented


@streamed(operator.getitem)
def _subscript(b: Builder, source: Any, key: Any, /) -> Any:
    """The first item of an argument, or a slice of it."""
    if not isinstance(source, Source):
        return NotImplemented
    if isinstance(key, int) and key == 0:
        return b.call(_first, source)
    if not isinstance(key, slice):
        raise CompileError(
            f"{source.name} is a stream, so only its [0] and slices can be taken; loop over it, "
            "and keep earlier items in a deque"
        )

    def open() -> Any:
        if isinstance(key.stop, int) and key.stop == -1:
            return b.call(_islice, b.call(_all_but_last, source), key.start, None, key.step)
        return b.call(_islice, source, key.start, key.stop, key.step)

    return Source(source.name, open, is_sliced=True)
