"""The ports that every core has.

A *core* is a `wiring.Component` in the `sync` domain with streams `i` and `o` of `beat`s. It may also have
`parameters`, a structure whose `init` gives its reset values, and `tables`, a `TablePort` for each loadable
table. A field of a stream or of `parameters` is unsigned, or an array of any dimension of unsigned values.
A core that reports events has `flags`, a structure of sticky bits, and `clear_flags`.

`parameters` may change in any cycle, a whole parameter at a time. A core that works on jobs keeps a copy for
the length of each. One that reads them as its inputs pass has the attribute `interlock` instead.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


def beat(layout: data.Layout) -> data.StructLayout:
    """The payload of a stream: one word of `layout`, and whether it ends its batch."""
    return data.StructLayout({"data": layout, "last": 1})


class TablePort(wiring.Signature):
    """Writes `data` to entry `addr` of a table in each cycle in which `en` is high."""

    def __init__(self, *, depth: int, width: int) -> None:
        self.depth = depth
        self.width = width
        super().__init__({"addr": Out(range(max(depth, 2))), "data": Out(width), "en": Out(1)})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TablePort) and (self.depth, self.width) == (other.depth, other.width)


@dataclass(frozen=True)
class Interlock:
    """Asks that a core's parameters and tables change only while its pipeline is empty.

    An input is in the pipeline for `latency` cycles after it was accepted, whether or not the output stalls.
    One input reads several entries of each of the `tables`, so input also stalls until those are fully
    loaded.
    Parameters that are written `together` are to reach the same input first. A core that has `active` is at
    work while that is high, as if it took an input.
    """

    latency: int
    tables: frozenset[str] = frozenset()
    together: bool = False


def core_members(
    takes: data.Layout,
    gives: data.Layout,
    *,
    parameters: data.StructLayout | None = None,
    init: Mapping[str, Any] | None = None,
    tables: Mapping[str, TablePort] | None = None,
) -> dict[str, wiring.Member]:
    """The members of a core, for `Component.__init__`. Empty `parameters` and `tables` are left out."""
    members = {"i": In(stream.Signature(beat(takes))), "o": Out(stream.Signature(beat(gives)))}
    if parameters is not None and parameters.members:
        members["parameters"] = In(parameters, init=init)
    if tables:
        members["tables"] = In(wiring.Signature({name: Out(port) for name, port in tables.items()}))
    return members


def layout_of(port: stream.Interface) -> data.StructLayout:
    """The layout of the words on a core's `i` or `o`."""
    layout: data.StructLayout = port.payload.data.shape()
    return layout


def parameters_of(signature: wiring.Signature) -> data.Const:
    """A core's parameters at reset, with their layout as `shape()`. It is empty if the core has none."""
    if "parameters" not in signature.members:
        return data.Const(data.StructLayout({}), 0)
    member = signature.members["parameters"]
    parameters: data.Const = member.shape.const(member.init)
    return parameters


def tables_of(signature: wiring.Signature) -> dict[str, TablePort]:
    """A core's loadable tables by name."""
    if "tables" not in signature.members:
        return {}
    ports = {name: member.signature for name, member in signature.members["tables"].signature.members.items()}
    return {name: TablePort(depth=port.depth, width=port.width) for name, port in ports.items()}
