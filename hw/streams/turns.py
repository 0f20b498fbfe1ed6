"""From generators to a state machine.

A *state* is a place where a turn ends. What is live there is first taken to be what it was on the first
arrival, and becomes a register or a RAM when a turn changes it. Turns are run until nothing new turns up.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.channels import End, Receive
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Integer, Type, Value, as_value, select, zero
from tailrace.hw.streams import cells
from tailrace.hw.streams.cells import MOST_WRITES, Cells
from tailrace.hw.streams.flow import ROOT
from tailrace.hw.streams.machine import ANCHOR, Machine, Need, Ram, Register, any_of
from tailrace.hw.streams.paths import Item, Path, Place, Slot
from tailrace.hw.streams.steps import RollError, Rules, Turn

MOST_STATES = 100


@dataclass(frozen=True, kw_only=True)
class Start:
    """What the generators begin with. `passes` has the symbols of the input that each pass takes."""

    inputs: tuple[Value, ...]
    parameters: tuple[Value, ...]
    passes: Mapping[Value, Item]
    constants: Mapping[Value, Cells]


def machine_of(rules: Rules, start: Start) -> tuple[Machine, bool]:
    """The machine, and whether it is *framed*: it yields after the end of its input, which tlast marks."""
    is_framed = False
    while True:
        try:
            states = _States(rules, start, is_framed=is_framed)
            turn = states.settle()
            if is_framed or not states.yields_at_the_end():
                return states.machine(turn), is_framed
            is_framed = True
        except RollError as error:
            rules.rolled |= error.heads


class _States:
    """`_pins` has what each state holds, where that is in no register or RAM."""

    def __init__(self, rules: Rules, start: Start, *, is_framed: bool) -> None:
        self._rules, self._start, self._is_framed = rules, start, is_framed
        self._steady = {*start.parameters, ANCHOR}
        self._paths: dict[Hashable, Path] = {}
        self._pins: dict[Hashable, dict[Slot, Value | Cells]] = {}
        self._registers: dict[Slot, Value | Cells] = {}
        self._kept: set[Slot] = set()
        self._is_settled = False
        self._closing = values.symbol("closing", BOOL)
        first = Path(rules.flow, start.constants, {ROOT: Place(0)}, dict.fromkeys(start.passes, ()), {})
        first.tidy()
        self._prelude = None if is_framed else Turn(rules, [first.fork()], is_prelude=True)
        if self._prelude and len(self._prelude.waiting) == 1:
            (first,) = self._prelude.waiting.values()
        elif self._prelude and not self._prelude.waiting:
            check = self._prelude.checks[-1]
            rules.b.line = check.origin
            raise CompileError(f"every run would raise {check.exception.__name__}: {check.message}")
        else:
            self._prelude = None
        self._initial = dict(first.contents())
        self._arrive(first)

    def settle(self) -> Turn:
        """The turn, once it changes no state."""
        while True:
            self._number = values.symbol("state", Integer(0, max(len(self._paths) - 1, 1)))
            paths = [path for at in range(len(self._paths)) for path in self._resumed(at)]
            turn, self._is_settled = Turn(self._rules, paths), True
            for path in turn.waiting.values():
                if not self._restarts(path):
                    self._arrive(path)
            if self._is_settled:
                return turn

    def yields_at_the_end(self) -> bool:
        """Whether anything more may come out once the input has ended."""
        paths = [self._restored(shape) for shape, path in self._paths.items() if self._wants_input(path)]
        turn = Turn(self._rules, [replace(path, has_ended=True) for path in paths])
        return bool(turn.outputs) or not all(map(self._restarts, turn.waiting.values()))

    def _wants_input(self, path: Path) -> bool:
        step = self._rules.flow.steps[path.place.step]
        return isinstance(step, End) or (isinstance(step, Receive) and path.queues.get(step.channel) == ())

    def _restarts(self, path: Path) -> bool:
        return path.has_ended and isinstance(self._rules.flow.steps[path.place.step], End)

    def _is_in(self, at: int) -> Value:
        return self._number.equals(at) if len(self._paths) > 1 else TRUE

    def _restored(self, shape: Hashable) -> Path:
        contents = {slot: self._registers.get(slot, item) for slot, item in self._pins[shape].items()}
        for slot, item in contents.items():
            if isinstance(item, Cells):
                contents[slot] = replace(item, origin=slot, is_kept=slot in self._kept)
        path = self._paths[shape].holding(contents)
        return replace(path, conditions=(), known={}, visited=frozenset(), outputs=0, has_input=False)

    def _resumed(self, at: int) -> list[Path]:
        path = self._restored(list(self._paths)[at])
        path.assume(self._is_in(at))
        if not self._wants_input(path):
            return [path]
        ended = [replace(path.fork(self._closing), has_ended=True)] if self._is_framed else []
        path.assume(~self._closing if self._is_framed else TRUE)
        path.queues = {x: (*items, self._start.passes[x]) for x, items in path.queues.items()}
        path.has_input = True
        return [path, *ended]

    def _arrive(self, path: Path) -> None:
        contents, shape = dict(path.contents()), path.shape
        if shape not in self._paths:
            self._paths[shape], self._pins[shape], self._is_settled = path, contents, False
            if len(self._paths) > MOST_STATES:
                raise CompileError(
                    f"the generator can wait for input in over {MOST_STATES} ways; read it in fewer places, "
                    "and zip only streams that give an item for each input"
                )
        for slot, item in contents.items():
            pinned = self._pins[shape][slot]
            if isinstance(item, Cells):
                assert isinstance(slot, Value) and isinstance(pinned, Cells)
                self._array(slot, item, pinned)
            elif slot not in self._registers:
                changes = slot in self._rules.flow.carried and not isinstance(item.type, Integer)
                if changes or item is not pinned or not item.symbols <= self._steady:
                    self._scalar(slot, contents)

    def _scalar(self, slot: Slot, contents: Mapping[Slot, Value | Cells]) -> None:
        """The other items of a list go with it, which saves a turn for each."""
        if not isinstance(slot, Value):
            source = self._start.passes[slot[0]][slot[2]]
            self._registers[slot] = self._symbol(source.detail, source.type)
            return
        carried = self._rules.flow.carried
        for x, item in contents.items():
            is_alike = isinstance(x, Value) and {x, slot} <= carried and x.detail == slot.detail
            if (x is slot or is_alike) and isinstance(x, Value) and isinstance(item, Value):
                self._registers.setdefault(x, self._symbol(x.detail, x.type))

    def _array(self, slot: Value, array: Cells, pinned: Cells) -> None:
        if array.is_kept and slot not in self._kept:
            self._kept.add(slot)
            self._is_settled = False
        held = self._registers.get(slot)
        if isinstance(held, Cells):
            if isinstance(held.base, list) or array.in_ram(held.base).base is held.base:
                return
        elif (array.base, array.writes) == (pinned.base, pinned.writes) and self._is_steady(
            array, self._steady
        ):
            return
        name, initial = array.name or slot.detail, self._initial.get(slot)
        is_preset = isinstance(initial, Cells) and self._is_steady(initial, {ANCHOR})
        is_ram = held is None and (initial is None or is_preset) and array.is_blank
        could_be_ram = held is None and array.origin is slot and is_preset
        if could_be_ram and isinstance(array.base, list) and isinstance(pinned.base, list):
            changed = sum(x is not y for x, y in zip(array.base, pinned.base, strict=True))
            is_ram = changed <= min(MOST_WRITES, array.size // 2)
        if is_ram:
            self._registers[slot] = Cells(
                self._symbol(name, array.element), array.size, array.element, name=name
            )
            return
        symbols = [self._symbol(name, array.element) for _ in range(array.size)]
        self._registers[slot] = Cells(symbols, array.size, array.element, name=name)

    def _is_steady(self, array: Cells, steady: set[Value]) -> bool:
        is_plain = isinstance(array.base, list) and not array.writes
        return is_plain and all(x.symbols <= steady for x in set(array.elements()))

    def _symbol(self, name: str, type: Type) -> Value:
        self._is_settled = False
        self._rules.state.add(name)
        return values.symbol(name, type)

    def machine(self, turn: Turn) -> Machine:
        """Of a turn that has settled."""
        paths = list(turn.waiting.values())
        numbers = [0 if self._restarts(path) else list(self._paths).index(path.shape) for path in paths]
        contents = [dict(path.contents()) for path in paths]
        conditions = [path.is_taken for path in paths]

        def following(options: list[Value]) -> Value:
            result = options[-1] if options else FALSE
            for condition, option in zip(conditions[:-1], options, strict=False):
                result = select(condition, option, result)
            return result

        registers, rams = [Register(self._number, FALSE, following(list(map(as_value, numbers))))], []
        for slot, held in self._registers.items():
            initial, ends = self._initial.get(slot), [own.get(slot, held) for own in contents] or [held]
            if isinstance(held, Value):
                first = initial if isinstance(initial, Value) else zero(held.type)
                registers.append(Register(held, first, following([x for x in ends if isinstance(x, Value)])))
                continue
            *others, final = (x.in_ram(held.base) for x in ends if isinstance(x, Cells))
            for condition, other in zip(conditions, others, strict=False):
                final = cells.chosen(condition, other, final)
            firsts = initial.elements() if isinstance(initial, Cells) else [zero(held.element)] * held.size
            if isinstance(held.base, Value):
                rams.append(
                    Ram(held.base, held.element, tuple(firsts), final.writes, clears=final.is_cleared)
                )
            else:
                registers += map(Register, held.base, firsts, final.elements())

        wanting = [self._wants_input(path) for path in self._paths.values()]
        last = values.symbol("last", BOOL)
        takes = TRUE if all(wanting) else any_of(self._is_in(at) for at, wants in enumerate(wanting) if wants)
        closes = select(takes & ~self._closing if self._is_framed else takes, last, self._closing)
        restarts = following([as_value(self._restarts(path)) for path in paths])
        registers.append(Register(self._closing, FALSE, closes & ~restarts))
        wants = following([as_value(wanting[at]) for at in numbers]) & (~closes if self._is_framed else TRUE)
        outputs, is_last = [], closes & (wants | restarts)
        for output in reversed(turn.outputs):
            outputs.append(output._replace(is_last=is_last))
            is_last &= ~output.when
        turns = [own for own in (self._prelude, turn) if own]
        return Machine(
            inputs=self._start.inputs,
            parameters=self._start.parameters,
            last=last,
            outputs=tuple(reversed(outputs)),
            registers=tuple(registers),
            rams=tuple(rams),
            saturations=tuple(x for own in turns for x in own.saturations),
            checks=tuple(x for own in turns for x in own.checks),
            need=select(restarts, Need.OFFER, wants),
            first_need=Need.INPUT if wanting[0] else Need.OFFER,
        ).pruned()
