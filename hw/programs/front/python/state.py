"""All that a branch or a loop's turn can change apart from arrays: variables, fields, lists and dicts."""

from typing import Any, NamedTuple, TypeAlias

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.objects import Absent, Bound, Choice, Closure, Record, Scope
from tailrace.hw.programs.front.specialisation import Habits


class Cell(NamedTuple):
    """A container, by its identity, and a key in it. A list is one cell, which holds a tuple."""

    owner: int
    key: Any


State: TypeAlias = dict[Cell, Any]


class Heap:
    """The containers that the calls in progress can reach now. Those made later are not among them."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self.containers: dict[int, Any] = {}
        self._reached: dict[int, Any] = {}
        pending: list[Any] = list(b.scopes)
        while pending:
            item = pending.pop()
            self._reached[id(item)] = item
            if isinstance(item, Scope | Record | list | dict):
                if id(item) in self.containers or id(item) in b.frozen:
                    continue
                self.containers[id(item)] = item
            pending += _inside(item)

    def reaches(self, item: Any) -> bool:
        """Whether that very object was within reach."""
        return id(item) in self._reached

    def read(self) -> State:
        """What they hold now."""
        state = {}
        for owner, container in self.containers.items():
            if isinstance(container, list):
                state[Cell(owner, None)] = tuple(container)
            else:
                state.update({Cell(owner, key): item for key, item in _mapping(container).items()})
        return state

    def write(self, state: State) -> None:
        """Make them hold that, and nothing else."""
        for container in self.containers.values():
            (container if isinstance(container, list) else _mapping(container)).clear()
        for (owner, key), item in state.items():
            container = self.containers[owner]
            if isinstance(container, list):
                container += item
            else:
                _mapping(container)[key] = item

    def keeps_form(self, cell: Cell, first: Any, second: Any) -> bool:
        """Whether a list keeps its length between two contents of a cell, or a dict that key."""
        container = self.containers[cell.owner]
        if isinstance(container, list):
            if len(first) != len(second) and self._b.is_stream and id(container) in self._b.lists:
                self._b.specialisation.learn(self._b.lists[id(container)][1], Habits())  # it becomes a deque
            return len(first) == len(second)
        return not isinstance(container, dict) or (
            first is not Absent.UNBOUND and second is not Absent.UNBOUND
        )


def pairs(first: State, second: State) -> list[tuple[Cell, Any, Any]]:
    """Each cell with what it holds in both."""
    return [
        (cell, first.get(cell, Absent.UNBOUND), second.get(cell, Absent.UNBOUND)) for cell in first | second
    ]


def _mapping(container: Any) -> dict[Any, Any]:
    mapping: dict[Any, Any] = getattr(container, "variables", getattr(container, "fields", container))
    return mapping


def _inside(item: Any) -> list[Any]:
    match item:
        case Scope():
            return [item.parent, *item.variables.values()]
        case Record() | dict():
            return list(_mapping(item).values())
        case list() | tuple():
            return list(item)
        case Choice():
            return [option.item for option in item.options]
        case Closure():
            return [item.scope, *item.defaults.values()]
        case Bound():
            return [item.function, *item.args, *item.kwargs.values()]
    return []
