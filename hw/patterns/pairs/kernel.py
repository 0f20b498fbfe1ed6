"""A function of a target and a source, and the circuits that add up its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from tailrace.cores.errors import InputError
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import select, width_of
from tailrace.hw.hls.kernel import Kernel, Variable
from tailrace.hw.hls.lower import lower
from tailrace.hw.hls.trace import Function, Tracing
from tailrace.hw.patterns.summed import Summed
from tailrace.hw.patterns.sums import Running

# Which sources a target meets, by address: every one, all but itself, or those after it.
Pairing: TypeAlias = Literal["all", "others", "later"]
ROLES = ("target", "source")


class Record:
    """What the function sees of a target or a source: its fields, as attributes."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no field {name!r}; shapes= names only {', '.join(vars(self))}")


@dataclass(frozen=True)
class PairKernel:
    """A kernel whose arguments are the fields of its two records."""

    kernel: Kernel
    fields: Mapping[str, Mapping[str, Variable]]  # by role, then by the field's own name
    mask: Variable | None = None  # a truth value, without which a pair does not count

    @cached_property
    def with_mask(self) -> Kernel:
        """The kernel, with any mask as one more result."""
        return replace(self.kernel, results=(*self.kernel.results, self.mask)) if self.mask else self.kernel

    @classmethod
    def trace(
        cls, tracing: Tracing, target_fields: Sequence[str], source_fields: Sequence[str]
    ) -> "PairKernel":
        """Call the function on records with these fields."""
        if len(tracing.positional) != len(ROLES):
            raise InputError(
                f"{tracing.name} must take two positional arguments, a target and a source; "
                "make any others keyword-only"
            )
        for name in (*target_fields, *source_fields):
            if not isinstance(name, str) or not name.isidentifier():
                raise InputError(f"a field cannot be called {name!r}; choose a Python name")
        tracing.check_names(dict.fromkeys([*target_fields, *source_fields]))
        fields = {
            role: {name: tracing.variable(name, f"{role}_") for name in names}
            for role, names in zip(ROLES, (target_fields, source_fields), strict=True)
        }
        records = [Record({name: tracing.value(v) for name, v in own.items()}) for own in fields.values()]
        return cls(tracing.run([v for own in fields.values() for v in own.values()], records), fields)

    def call(self, function: Function, /, *values: Any, **parameters: Any) -> Any:
        """The traced function on plain values of the kernel's arguments."""
        given = {argument.name: value for argument, value in zip(self.kernel.arguments, values, strict=True)}
        records = (Record({name: given[v.name] for name, v in self.fields[role].items()}) for role in ROLES)
        return function(*records, **parameters)

    def used(self, role: str) -> dict[str, Variable]:
        """The fields of that role that a result depends on."""
        return {name: field for name, field in self.fields[role].items() if self.with_mask.uses(field)}


class Circuits:
    """Circuits on one word graph: a lane's datapath, and the sums that the model runs.

    Beside the records' fields they take the target's address `held` and the source's address `passing`;
    `live`, which says that both records are valid; and `ends`, after which the target's sums restart from
    zero. With `ceiling_bits`, they also take the `ceiling` of the float sums' window.
    """

    def __init__(self, pair: PairKernel, pairing: Pairing, address_bits: int, ceiling_bits: int = 0) -> None:
        self._lowered = lowered = lower(pair.with_mask)
        used = {field.name for role in ROLES for field in pair.used(role).values()}
        address_bits = 0 if pairing == "all" else address_bits
        widths = {"live": 1, "ends": 1, "held": address_bits, "passing": address_bits}
        widths["ceiling"] = ceiling_bits
        controls = {name: Port.input(lowered.graph, name, width) for name, width in widths.items() if width}
        self._arguments = (*(port for port in lowered.arguments if port.name in used), *controls.values())
        self._ends, self._counts = controls["ends"].word, controls["live"].word
        self._ceiling = controls["ceiling"].word if ceiling_bits else None
        if pair.mask:
            self._counts &= lowered.values[pair.mask.nodes.item()]
        self._is_live = self._counts
        if pairing != "all":
            held, passing = controls["held"].word, controls["passing"].word
            self._counts &= held < passing if pairing == "later" else ~held.equals(passing)

    def lane(self, own: Sequence[Summed]) -> Circuit:
        """A lane's circuit. It gives the target's sums before this pair."""
        return self._circuit(
            [port for s in own for port in s.ports([sum.before for sum in self._running(s)])]
        )

    def terms(self, own: Summed, reaction: Summed) -> Circuit:
        """A symmetric lane's circuit. It gives this pair's two terms, signed, whatever the addresses."""
        ports = []
        for name, summed in ("own", own), ("reaction", reaction):
            least, greatest = self.bounds(summed)
            width = min(width_of(min(least, -1), greatest), summed.sum.format.width)
            terms = (select(self._is_live, value.word, 0)[:width] for value in summed.terms(self._lowered))
            ports.append(Port.of(name, width, terms, summed.result.shape))
        arguments = tuple(port for port in self._arguments if port.name not in ("ends", "held", "passing"))
        return replace(self._circuit(ports), arguments=arguments)

    def bounds(self, summed: Summed) -> tuple[int, int]:
        """The least and the greatest term of a fixed-point sum, in units of its last place."""
        words = [value.word for value in summed.terms(self._lowered)]
        return min(0, *(word.least for word in words)), max(0, *(word.greatest for word in words))

    def sums(self, wanted: Sequence[Summed]) -> Circuit:
        """The model's circuit. It gives those sums including this pair's terms."""
        return self._circuit(
            [port for s in wanted for port in s.ports([sum.after for sum in self._running(s)])]
        )

    def _running(self, summed: Summed) -> list[Running]:
        return summed.accumulate(self._lowered, self._counts, self._ends, ceiling=self._ceiling)

    def _circuit(self, results: Sequence[Port]) -> Circuit:
        graph, parameters = self._lowered.graph, self._lowered.parameters
        return Circuit(graph=graph, arguments=self._arguments, parameters=parameters, results=tuple(results))
