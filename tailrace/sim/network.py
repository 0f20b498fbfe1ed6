"""The cables between simulated devices, in one process or under MPI.

A word that leaves a device needs the cable's latency to reach another. So the devices run on their own for
that many cycles, and then swap what they sent. Where they run makes no difference to any cycle.
"""

from collections import defaultdict
from typing import TypeVar

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.link.plan import FRAME_WORDS, LinkPlan
from tailrace.hw.fabric.link.topology import End, Topology
from tailrace.sim.cable import FLIGHT, Cable, Flights, Noise
from tailrace.sim.mpi import Ranks
from tailrace.sim.pipes import CHUNK

T = TypeVar("T")

_ROUND_TRIPS = 50
"""For a damaged frame to get through."""


class Network:
    """Copies of a `cable` in that topology. With `ranks`, each simulates the device of its own number.

    `own` has this process's devices, which may run for a `window` of cycles between two calls of `swap`.
    `patience` is the cycles for which a working link may be silent, with that chance of `stalls`.
    """

    def __init__(
        self,
        topology: Topology,
        plan: LinkPlan | None,
        mhz: float,
        *,
        cable: Cable | None = None,
        stalls: float = 0.0,
        seed: int = 0,
        ranks: Ranks | None = None,
    ) -> None:
        topology.check(plan)
        if ranks and ranks.size != topology.devices:
            raise InputError(
                f"mpiexec started {ranks.size} ranks for {topology.devices} devices; start one a device"
            )
        cable = cable or Cable()
        self.ranks, self.own = ranks, [ranks.rank] if ranks else range(topology.devices)
        self.plan, self.ports, self.peers = plan, plan.ports if plan else (), topology.peers
        self._latency, self.words_a_cycle = cable.cycles(mhz), cable.words_a_cycle(mhz)
        self.window = min(self._latency, CHUNK) if topology.cables else CHUNK
        round_trip = 2 * (self._latency + FRAME_WORDS / (self.words_a_cycle * (1 - stalls)))
        self.patience = _ROUND_TRIPS * round_trip * bool(topology.cables)
        self._noise = {
            end: Noise(cable.bit_error_rate, np.random.default_rng([seed, 1, number]))
            for number, end in enumerate(topology.peers)
        }
        self._sent: dict[int, list[Flights]] = defaultdict(list)
        self._coming: dict[int, list[Flights]] = defaultdict(list)
        self.link_words = self.flipped_bits = 0

    def depart(self, device: int, departures: bytes) -> None:
        """Takes the words that cables.v gave for that device."""
        words = np.frombuffer(departures, FLIGHT)
        for number, port in enumerate(self.ports if len(words) else ()):
            near, flights = End(device, port), words[words["port"] == number]
            if len(flights) and (far := self.peers.get(near)):
                flights["cycle"] += self._latency
                flights["port"] = self.ports.index(far.port)
                self.link_words += len(flights)
                self.flipped_bits += self._noise[near].damage(flights)
                self._sent[far.device].append(flights)

    def arrivals(self, device: int, horizon: int) -> tuple[int, bytes]:
        """The words that reach a device before that cycle, as cables.v reads them, and how many they are."""
        if not self._coming[device]:
            return 0, b""
        coming = np.concatenate(self._coming.pop(device))
        soon = coming["cycle"] < horizon
        if not soon.all():
            self._coming[device].append(coming[~soon])
        return int(soon.sum()), coming[soon, np.newaxis].view(np.uint8)[:, ::-1].tobytes()

    def swap(self, report: T) -> list[T]:
        """Delivers the window's words, and gives each process's report."""
        sent, self._sent, reports = self._sent, defaultdict(list), [report]
        if self.ranks:
            messages = self.ranks.all_to_all([(report, sent[k]) for k in range(self.ranks.size)])
            reports = [theirs for theirs, _ in messages]
            sent = {self.ranks.rank: [flights for _, batch in messages for flights in batch]}
        for device, batch in sent.items():
            self._coming[device] += batch
        return reports

    def share(self, own: T) -> list[T]:
        """What each process gives."""
        return self.ranks.all_to_all([own] * self.ranks.size) if self.ranks else [own]
