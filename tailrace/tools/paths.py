"""Static timing analysis of a routed design with one clock, from the SDF file that nextpnr writes."""

import graphlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

_DELAY = r"\(\S+?:\S+?:(\S+?)\)"  # the slow corner's, of three
_ENTRY = re.compile(
    rf"\((INSTANCE) (\S*)\)$|\((INTERCONNECT|IOPATH) (\S+) (\S+) {_DELAY}"
    rf"|\((SETUPHOLD) \(posedge (\S+)\) \(posedge (\S+)\) {_DELAY}"
)
_CLOCK_PIN = re.compile(r"CK|CLK\w*")


class Pin(NamedTuple):
    cell: str
    port: str


class Step(NamedTuple):
    """Nanoseconds of a path, near the signal of that name."""

    name: str
    logic: float
    routing: float


@dataclass
class TimingGraph:
    """Delays in nanoseconds. Paths lead from a pin that `launches` along `arcs` to one that has a `setup`."""

    launches: dict[Pin, float] = field(default_factory=dict)
    arcs: dict[Pin, dict[Pin, float]] = field(default_factory=lambda: defaultdict(dict))  # by sink and source
    setups: dict[Pin, float] = field(default_factory=dict)

    @classmethod
    def from_sdf(cls, text: str) -> "TimingGraph":
        """The clock is taken to reach all cells at once."""
        graph, cell = cls(), ""
        for match in filter(None, (_ENTRY.match(line.strip()) for line in text.splitlines())):
            kind, *words = (re.sub(r"\\(.)", r"\1", word) for word in match.groups() if word is not None)
            if kind == "INSTANCE":
                (cell,) = words
                continue
            first, second, delay = words[0], words[1], float(words[2]) / 1000
            if kind == "INTERCONNECT":
                graph.arcs[Pin(*second.rsplit("/", 1))][Pin(*first.rsplit("/", 1))] = delay
            elif kind == "SETUPHOLD":
                graph.setups[Pin(cell, first)] = delay
            elif _CLOCK_PIN.fullmatch(first):
                graph.launches[Pin(cell, second)] = delay
            else:
                graph.arcs[Pin(cell, second)][Pin(cell, first)] = delay
        return graph

    def longest_path(self) -> list[tuple[Pin, float]]:
        """The critical path: each pin with its arrival time, then the last again with its setup time."""
        arrivals, previous = dict(self.launches), {}
        for sink in graphlib.TopologicalSorter(self.arcs).static_order():
            for source, delay in self.arcs.get(sink, {}).items():
                if source in arrivals and arrivals[source] + delay > arrivals.get(sink, -1):
                    arrivals[sink], previous[sink] = arrivals[source] + delay, source
        ends = [(pin, arrivals[pin] + setup) for pin, setup in self.setups.items() if pin in arrivals]
        path = [max(ends, key=lambda end: end[1])]
        pin: Pin | None = path[0][0]
        while pin:
            path.append((pin, arrivals[pin]))
            pin = previous.get(pin)
        return path[::-1]


def steps(path: list[tuple[Pin, float]], name: Callable[[str], str]) -> Iterator[Step]:
    """A path as one step for each cell, under its `name`, with the delay of the wire that leads to it."""
    left = 0.0
    for k, (cell, pins) in enumerate(groupby(path, lambda each: each[0].cell)):
        times = [time for _, time in pins]
        entered = times[0] if k else 0.0
        yield Step(name(cell), times[-1] - entered, entered - left)
        left = times[-1]


def describe(path: Iterable[Step]) -> str:
    """A line for each signal on the path, with the nanoseconds at its end and those that it adds."""
    lines, elapsed = ["    ns  logic routing  near"], 0.0
    for name, group in groupby(path, lambda step: step.name):
        _, logic, routing = zip(*group, strict=True)
        elapsed += sum(logic) + sum(routing)
        lines.append(f"{elapsed:6.2f} {sum(logic):6.2f} {sum(routing):7.2f}  {name}")
    return "\n".join(lines)
