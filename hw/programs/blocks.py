"""`tr.block`: hand-made hardware that a program can call."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from amaranth.hdl import Cat, Module, Shape, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.budget import read_counts
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.hw.fabric.core import core_members


def block(
    component: wiring.Component,
    *,
    model: Callable[..., Any],
    length: Callable[[Any], Any] | None = None,
    area: Mapping[str, float] | None = None,
) -> "Block":
    """Make an Amaranth component with streams `i` and `o`, in the `sync` domain, callable inside a program.

    A call resets it, and sends it a word for each element of the arguments, which broadcast. The payloads
    have a field for each argument and for each result, with the bits of its dtype, and may have a flag
    `last`. `model` is what the call means, in plain Python and in the program's model. It gets and gives
    NumPy arrays: an element for each that it gets, or a scalar for all of them, or `length(n)` elements for
    n. `area` has the "luts", "dsps", "brams" and "urams" to set aside from the budget.
    """
    if not callable(model) or not (length is None or callable(length)):
        raise InputError("a block's model, and its length if it has one, are functions")
    return Block(component, model, length, Area(**read_counts(area or {}, "an area")))


class Block:
    """What `tr.block` gives. `takes` and `gives` have the bits of each field of its input and output."""

    def __init__(
        self,
        component: wiring.Component,
        model: Callable[..., Any],
        length: Callable[[Any], Any] | None,
        area: Area,
    ) -> None:
        self.component, self.model, self.length, self.area = component, model, length, area
        self.name = re.sub(r"[^A-Za-z0-9_]", "_", type(component).__name__)
        members = component.signature.members if isinstance(component, wiring.Component) else {}
        for name, flow in (("i", In), ("o", Out)):
            member = members.get(name)
            is_stream = (
                member
                and member.is_signature
                and {"payload", "valid", "ready"} <= {*member.signature.members}
            )
            if not is_stream or member.signature.members["valid"].flow != flow:  # type: ignore[union-attr]
                raise InputError(
                    f"{component!r} is no block; pass a wiring.Component with i: In(stream.Signature(...)) "
                    "and o: Out(stream.Signature(...))"
                )
        if component.o.signature.always_ready or component.i.signature.always_valid:
            raise InputError(
                f"{self.name} cannot wait for memory; give i a valid signal, and o a ready signal"
            )
        self.takes = [len(field) for field in _fields(component.i.payload)[0]]
        self.gives = [len(field) for field in _fields(component.o.payload)[0]]

    def __repr__(self) -> str:
        return f"<block {self.name}>"

    def __call__(self, *args: Any) -> Any:
        """Outside a program, this is its model."""
        return self.model(*args)

    def core(self) -> wiring.Component:
        """The component, behind the streams that all cores have."""
        return _Framed(self)


class _Framed(wiring.Component):
    def __init__(self, block: Block) -> None:
        self._component = block.component
        takes, gives = ({f"x{k}": width for k, width in enumerate(x)} for x in (block.takes, block.gives))
        super().__init__(core_members(data.StructLayout(takes), data.StructLayout(gives)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.component = component = self._component
        fields, last = _fields(component.i.payload)
        m.d.comb += [
            Cat(fields).eq(self.i.payload.data),
            Cat(last).eq(self.i.payload.last),
            component.i.valid.eq(self.i.valid),
            self.i.ready.eq(component.i.ready),
            self.o.payload.data.eq(Cat(_fields(component.o.payload)[0])),
            self.o.valid.eq(component.o.valid),
            component.o.ready.eq(self.o.ready),
        ]
        return m


def _fields(payload: Any) -> tuple[list[Value], list[Value]]:
    """The numbers in a payload, in order, and its flag `last` if it has one."""
    layout = payload.shape() if isinstance(payload, data.View) else None
    if layout is None or isinstance(data.Layout.cast(layout), data.UnionLayout):
        return [Value.cast(payload)], []
    numbers: list[Value] = []
    flags: list[Value] = []
    for name, field in data.Layout.cast(layout):
        if name == "last" and Shape.cast(field.shape).width == 1:
            flags.append(Value.cast(payload[name]))
        else:
            numbers += _fields(payload[name])[0]
    return numbers, flags
