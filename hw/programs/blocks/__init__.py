# amaranth: UnusedElaboratable=no
"""`tr.block`: hand-made hardware that a program can call."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from amaranth.lib import wiring

from tailrace.cores.budget import read_counts
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.programs.blocks.elementwise import ElementWise
from tailrace.hw.programs.blocks.interface import Interface
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.target import Target


def block(
    component: wiring.Component,
    *,
    model: Callable[..., Any],
    length: Callable[[Any], Any] | None = None,
    area: Mapping[str, float] | Area | None = None,
    cycles: Callable[..., float] | None = None,
    links: LinkPlan | None = None,
) -> "Block":
    """Make an Amaranth component in the `sync` domain callable inside a program.

    `model` is what a call means, in plain Python and in the program's model. `area` has the "luts", "dsps",
    "brams" and "urams" to set aside from the budget.

    A component with streams `i` and `o` works element by element. A call resets it, and sends it a word for
    each element of the arguments, which broadcast. The model gives an element for each that it gets, or a
    scalar for all of them, or `length(n)` elements for n.

    A component with `start` and `done` takes whole arrays. It has a member for each parameter of the model,
    which changes its outputs in place: a number, a stream or an `ArrayPort`. `cycles` predicts a call's
    time from its integers and its arrays' sizes. With `links`, it also exchanges words with other devices.
    """
    if not all(each is None or callable(each) for each in (length, cycles)) or not callable(model):
        raise InputError("a block's model, and its length and cycles if it has them, are functions")
    if not isinstance(component, wiring.Component):
        raise InputError(f"{component!r} is no block; pass a wiring.Component")
    name = re.sub(r"[^A-Za-z0-9_]", "_", type(component).__name__)
    reserved = area if isinstance(area, Area) else Area(**read_counts(area or {}, "an area"))
    if {"start", "done"} <= component.signature.members.keys():
        if length:
            raise InputError(f"{name} takes whole arrays, so the program allocates its outputs; omit length=")
        interface = Interface(name, component, list(inspect.signature(model).parameters), links)
        return ArrayBlock(interface, model, reserved, cycles)
    if cycles or links:
        raise InputError(f"cycles= and links= are for a component with start and done, which {name} lacks")
    framed = ElementWise(name, component)
    return ElementBlock(Interface(name, framed, framed.parameters), model, reserved + framed.area, length)


class Block:
    """What `tr.block` gives. A program holds it once, however often it is called."""

    cycles: Callable[..., float] | None = None

    def __init__(self, interface: Interface, model: Callable[..., Any], area: Area) -> None:
        self.interface, self.name, self.model, self.area = interface, interface.name, model, area

    def __repr__(self) -> str:
        return f"<block {self.name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Outside a program, this is its model."""
        return self.model(*args, **kwargs)

    def sizes(self, target: Target) -> list["Block"]:
        """Blocks with the same members and model, smallest first, of which the budget takes one."""
        return [self]

    def predict(
        self, memory: MemoryPlan, sizes: Mapping[str, int], arrays: Mapping[str, Any]
    ) -> float | None:
        """A call's cycles, if the block has a model of its memory traffic. It then needs no `cycles`.

        `arrays` has the bit patterns of those that are a forecast call's own arguments, by name.
        """
        return None


class ArrayBlock(Block):
    """One that takes whole arrays. If it `is_raw`, its model gets those of floats as they lie in memory."""

    is_raw = False

    def __init__(
        self, interface: Interface, model: Callable[..., Any], area: Area, cycles: Callable[..., float] | None
    ) -> None:
        super().__init__(interface, model, area)
        self.cycles = cycles


class ElementBlock(Block):
    """One that takes a word for each element."""

    def __init__(
        self, interface: Interface, model: Callable[..., Any], area: Area, length: Callable[[Any], Any] | None
    ) -> None:
        super().__init__(interface, model, area)
        self.length = length
