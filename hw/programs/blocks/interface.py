"""The members through which a block's component takes its arguments and gives its results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth.hdl import Shape, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.link.plan import LinkPlan
from tailrace.hw.programs.device.ports import ADDRESS_BITS

_CONTROL = {"start": In, "done": Out, "results": Out, "progress": Out, "fence": Out, "settled": In}
_SCALAR_BITS = 64
_WIDEST_WORD = 8192


class ArrayPort(wiring.Signature):
    """Random access to an array, as words of `bits` bits. A block's component has it as an `Out` member.

    Each of its `loads` takes a `request` with a word's index, and gives the `response`s in order. Each of its
    `stores` is a stream of `index`, `data` and `strobe`, which has a bit for each byte and is all ones unless
    driven. Loads that are `scattered` suit narrow words at indices that jump about.
    """

    def __init__(self, bits: int, *, loads: int = 1, stores: int = 0, scattered: bool = False) -> None:
        if bits < 1 or min(loads, stores) < 0 or loads + stores == 0:
            raise InputError(f"an ArrayPort cannot have {bits} bits, {loads} loads and {stores} stores")
        self.bits, self.loads, self.stores, self.scattered = bits, loads, stores, scattered
        load = {"request": Out(stream.Signature(ADDRESS_BITS)), "response": In(stream.Signature(bits))}
        store = data.StructLayout({"index": ADDRESS_BITS, "data": bits, "strobe": word_bytes(bits)})
        written = stream.Signature(store, payload_init={"strobe": (1 << word_bytes(bits)) - 1})
        super().__init__(
            {"loads": Out(wiring.Signature(load)).array(loads), "stores": Out(written).array(stores)}
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayPort) and self.members == other.members


class ArrayMember(NamedTuple):
    """An array as words of `bits` bits, with its numbers of ports. A stream has one, and no indices."""

    name: str
    bits: int
    loads: int
    stores: int
    is_stream: bool
    is_scattered: bool = False

    @property
    def word_bytes(self) -> int:
        """From one word to the next in memory."""
        return word_bytes(self.bits)


class Interface:
    """A component with `start`, `done` and a member for each of the `parameters`.

    Those are its `arrays` and, with their shapes, its `scalars`. `results` are the integers that it returns.
    """

    def __init__(
        self, name: str, component: Any, parameters: Sequence[str], links: LinkPlan | None = None
    ) -> None:
        self.name, self.component, self.parameters, self.links = name, component, parameters, links
        members = dict(component.signature.members)
        for own, flow in _CONTROL.items():
            if (member := members.pop(own, None)) and (member.flow != flow or member.is_signature):
                raise InputError(f"{own} of {name} must be a plain {flow.name} signal")
        for channel in links.channels if links else ():
            for own in f"send_{channel.name}", f"receive_{channel.name}":
                if members.pop(own, None) is None:
                    raise InputError(f"{name} needs a stream {own} for the channel {channel.name}")
        if members.keys() != set(parameters):
            raise InputError(
                f"the model of {name} takes {', '.join(parameters) or 'nothing'}, but its component has "
                f"{', '.join(members) or 'nothing'}; give each argument the same name in both"
            )
        self.arrays = [self._array(x, members[x]) for x in parameters if members[x].is_signature]
        self.scalars = {x: self._scalar(x, members[x]) for x in parameters if members[x].is_port}
        self.results = fields(component.results)[0] if self.has("results") else []
        if any(len(x) + (not x.shape().signed) > _SCALAR_BITS for x in self.results):
            raise InputError(f"the results of {name} must be integers that int64 holds")

    def has(self, member: str) -> bool:
        """Whether the component has that optional member."""
        return member in self.component.signature.members

    def _array(self, name: str, member: wiring.Member) -> ArrayMember:
        port = member.signature
        if member.dimensions or not (
            (isinstance(port, ArrayPort) and member.flow == Out) or is_stream(member)
        ):
            raise InputError(f"{name} of {self.name} must be a number, a stream or Out(tr.ArrayPort(...))")
        if isinstance(port, ArrayPort):
            found = ArrayMember(name, port.bits, port.loads, port.stores, False, port.scattered)
        else:
            reads = port.members["valid"].flow == In
            if port.always_valid if reads else port.always_ready:
                raise InputError(f"{self.name} cannot wait for memory; give {name} both valid and ready")
            bits = sum(map(len, fields(getattr(self.component, name).payload)[0]))
            found = ArrayMember(name, bits, int(reads), int(not reads), True)
        if not 0 < found.bits <= _WIDEST_WORD:
            raise InputError(f"{name} of {self.name} has words of {found.bits} bits; at most {_WIDEST_WORD}")
        return found

    def _scalar(self, name: str, member: wiring.Member) -> Shape:
        shape = Shape.cast(member.shape)
        if member.flow != In or member.dimensions or not 0 < shape.width <= _SCALAR_BITS:
            raise InputError(f"{name} of {self.name} must be an input of up to {_SCALAR_BITS} bits")
        return shape


def word_bytes(bits: int) -> int:
    """The least power of two of bytes that holds that many bits."""
    return 1 << ((bits - 1) // 8).bit_length()


def is_stream(member: wiring.Member | None) -> bool:
    """Whether it has the members of one, either way round."""
    members = member.signature.members if member and member.is_signature else {}
    return {"payload", "valid", "ready"} <= members.keys()


def fields(payload: Any) -> tuple[list[Value], list[Value]]:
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
            numbers += fields(payload[name])[0]
    return numbers, flags
