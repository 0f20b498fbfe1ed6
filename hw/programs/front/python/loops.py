"""`for` and `while`. A loop stays a loop, unless something in it needs each turn on its own."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from tailrace.hw.programs.front.builder import UnrollError, as_count, index_below
from tailrace.hw.programs.front.errors import CompileError, StoppedError
from tailrace.hw.programs.front.objects import Absent, Iterator, Series, truth_value
from tailrace.hw.programs.front.python.branches import branch
from tailrace.hw.programs.front.python.carrying import Carrier, FirstTurnError, Turns
from tailrace.hw.programs.front.python.frames import BREAKS, FLAGS, RESULT, RETURNS, SKIPS, Frame
from tailrace.hw.programs.front.python.operators import truth
from tailrace.hw.programs.front.python.source import bound_names, own_nodes
from tailrace.hw.programs.front.python.state import Cell, Heap
from tailrace.hw.programs.ir.values import FALSE, INT64, TRUE, Value, as_value

MOST_UNROLLED = 64
"""Turns of a loop over a range or an array."""
MOST_LISTED = 1024
"""Turns of a loop over a list."""
MOST_PEELED = 3


class Looping:
    """One loop of a function. `body` interprets its statements."""

    def __init__(self, frame: Frame, node: ast.For | ast.While, body: Callable[[], None]) -> None:
        self.frame, self.b, self.node, self.body = frame, frame.b, node, body
        self.live = frame.liveness.turns[node]

    def over(self, series: Series, bind: Callable[[Any, Callable[[], None]], None]) -> None:
        """A `for`. `bind` assigns an item to the target, and goes on to the body."""
        b, count = self.b, self.b.facts.canonical(series.count)

        def turn(index: Value) -> Value:
            self._turn(lambda: bind(series.item(index), self.body))
            return self.frame.flag(BREAKS)

        def unrolled() -> None:
            is_filling = b.is_stream and count.range.greatest <= MOST_LISTED  # as a deque may be
            for index in range(count.range.greatest if is_filling else b.static(count, "this loop's count")):
                stop = self.frame.flag(BREAKS) | (count <= index if is_filling else FALSE)
                self._unless_stopped(stop, lambda: turn(as_value(index)))  # noqa: B023

        known = count.constant
        if known is None and count.symbols <= b.specialisation.lengths:
            known = b.specialisation.in_example(count)
        if series.is_unrolled and (known or 0) > MOST_LISTED:
            raise CompileError(
                f"a loop over a list is unrolled, up to {MOST_LISTED} turns; loop over an array"
            )
        self.frame.keep(self.live.end)
        if series.is_unrolled or count.constant in (0, 1):
            unrolled()
        else:
            self._run(count, turn, unrolled if known is not None and known <= MOST_UNROLLED else None)

    def through(self, items: Iterator, bind: Callable[[Any, Callable[[], None]], None]) -> None:
        """A `for` over an iterator, which each turn asks for an item."""
        frame = self.frame

        def turn(_: Value) -> Value:
            frame.at(self.node)
            frame.going_on(_nothing)()
            found, item = items.draw()
            body = functools.partial(self._turn, lambda: bind(item, self.body))
            branch(self.b, ~found, lambda: frame.keep(self.live.end), body, "loop")
            return frame.flag(BREAKS) | ~found

        frame.keep(self.live.end)
        self._run(None, turn, None)

    def until(self, test: Callable[[], Value]) -> None:
        """A `while`. Its test is interpreted before the loop, and at the end of a turn."""
        b = self.b

        def turn(_: Value) -> Value:
            self._turn(self.body)
            return truth(b, branch(b, self.frame.flag(BREAKS), lambda: True, lambda: truth_value(~test())))

        def unrolled() -> None:
            for _ in range(MOST_UNROLLED):
                if (stop := turn(FALSE)) is not FALSE:
                    break
            if stop is not TRUE:
                raise _NotUnrolledError

        first = test()
        self.frame.keep(self.live.end)
        run = self.frame.going_on(lambda: self._run(None, turn, unrolled if first is TRUE else None))
        branch(b, ~first, _nothing, run, "loop")

    def _turn(self, run: Callable[[], None]) -> None:
        frame, outer = self.frame, self.frame.on_jump
        frame.on_jump = self.live.end
        try:
            frame.going_on(run)()
        finally:
            frame.on_jump = outer
        frame.set_flags(False, SKIPS)

    def _unless_stopped(self, stop: Value, run: Callable[[], Any]) -> None:
        def turn() -> None:
            run()
            self.frame.keep(self.live.end)

        self.frame.keep(self.live.end)
        branch(self.b, stop, _nothing, turn, "loop")

    def _run(
        self, count: Value | None, turn: Callable[[Value], Value], unrolled: Callable[[], None] | None
    ) -> None:
        b, heap = self.b, Heap(self.b)
        entry, frozen, line = heap.read(), dict(b.frozen), b.line
        indices: list[Value] = []
        try:
            self._rolled(count, turn, 0, indices, unrolled is not None)
        except UnrollError as error:
            if unrolled is None or not any(index is error.index for index in indices):
                raise
            heap.write(entry)
            b.frozen, blamed, b.line = frozen | _constants(b.frozen, b.imports), b.line, line
            try:
                unrolled()
            except _NotUnrolledError:
                b.line = blamed
                raise b.unrolling(error.refusal) from None

    def _rolled(
        self,
        count: Value | None,
        turn: Callable[[Value], Value],
        done: int,
        indices: list[Value],
        can_unroll: bool,
    ) -> None:
        """The turns after the first `done`."""
        b, frame, heap = self.b, self.frame, Heap(self.b)
        entry, logged, line = heap.read(), len(b.arithmetic), b.line
        left = None if count is None else as_count(b.facts.maximum(count - done, 0) if done else count)
        name = getattr(getattr(self.node, "target", None), "id", "turn")
        indices.append(index_below(as_value(INT64.greatest) if left is None else left, name, INT64.greatest))

        def run(index: Value) -> Value:
            stop = turn(index + done)
            frame.keep(self.live.end)
            return stop

        try:
            Carrier(b, heap, self._turns(indices[-1], left, run, can_unroll and not done, done)).emit()
        except (FirstTurnError, StoppedError):
            heap.write(entry)
            del b.arithmetic[logged:]
            b.line = line

            def peeled() -> None:
                stop = turn(as_value(done))
                self._unless_stopped(stop, lambda: self._rolled(count, turn, done + 1, indices, can_unroll))

            if done > MOST_PEELED:
                raise
            self._unless_stopped(FALSE if left is None else left.equals(0), peeled)

    def _turns(
        self, index: Value, count: Value | None, run: Callable[[Value], Value], can_unroll: bool, done: int
    ) -> Turns:
        scope, nodes = self.frame.scope, list(own_nodes(self.node.body))
        in_place = {x.target for x in nodes if isinstance(x, ast.AugAssign)}
        stores = [x for x in nodes if isinstance(x, ast.Name) and x not in in_place]
        assigned, updated = ({Cell(id(scope), x) for x in bound_names(own)} for own in (stores, in_place))
        unread = (scope.locals - self.live.start - self.frame.liveness.captured).union(FLAGS, [RESULT])
        cells = {Cell(id(scope), name) for name in unread}
        return Turns(index, count, run, assigned, updated, cells, can_unroll, done < MOST_PEELED)

    def leave(self, otherwise: Callable[[], None]) -> None:
        """After the loop, with its `else`."""
        frame, node = self.frame, self.node
        broke, returns = frame.flag(BREAKS), frame.flag(RETURNS)
        is_endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value
        if is_endless and not _has_break(node.body):
            returns = TRUE
        frame.set_flags(truth_value(returns))
        if returns is FALSE:
            frame.scope.variables[RESULT] = Absent.DEAD
        if node.orelse:
            branch(self.b, broke, _nothing, frame.going_on(otherwise))


class _NotUnrolledError(Exception):
    """A `while` turned out to have no fixed count."""


def _nothing() -> None:
    pass


def _constants(frozen: dict[int, Any], imports: dict[int, Any]) -> dict[int, Any]:
    return {id(own): frozen[id(own)] for _, own in imports.values() if id(own) in frozen}


def _has_break(block: list[ast.stmt]) -> bool:
    for node in block:
        inner = [*getattr(node, "orelse", ()), *(node.body if isinstance(node, ast.If | ast.With) else ())]
        if isinstance(node, ast.Break) or _has_break(inner):
            return True
    return False
