"""For each record, the sum of a kernel over all the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT, Fixed
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part
from tailrace.cores.scaled import Scaled
from tailrace.hw.fabric.runs import runs_of
from tailrace.hw.hardware import Host, timing_for
from tailrace.hw.hls.compiled import batch
from tailrace.hw.hls.domains import DomainCheck
from tailrace.hw.hls.lower import Lowered
from tailrace.hw.hls.trace import Formats, Function, Ranges, Shapes, Tracing
from tailrace.hw.patterns.chain.jobs import ChainJob
from tailrace.hw.patterns.guarded import GuardedSum, Refinement, guarded
from tailrace.hw.patterns.pairs.cutoff import Cutoff, Length
from tailrace.hw.patterns.pairs.engine import Sizes
from tailrace.hw.patterns.pairs.jobs import Records, pieces, plan_jobs
from tailrace.hw.patterns.pairs.kernel import Pairing, PairKernel
from tailrace.hw.patterns.pairs.neighbours import ROUNDING_MARGIN, Neighbours, clustered, wrapped
from tailrace.hw.patterns.pairs.pattern import PairPattern
from tailrace.hw.patterns.summed import Summed, example_values, package
from tailrace.hw.patterns.sums import HEADROOM, Unrounded, sum_of

# The size of the blocks of pairs that the host checks against the domains of tables.
_TARGETS, _SOURCES = 256, 4096


def all_pairs(
    function: Function,
    *,
    shapes: Shapes,
    lanes: int = 1,
    capacity: int = 4096,
    format: Formats = DEFAULT_FORMAT,
    part: Part | str = DEFAULT_PART,
    mhz: float | None = None,
    ranges: Ranges | None = None,
    window: int | None = None,
    include_self: bool = False,
    symmetric: bool = False,
    cutoff: Length | None = None,
    box: Length | None = None,
    chains: int = 1,
) -> "AllPairs":
    """Compile `function(target, source)` into an engine that sums it, for each target, over the sources.

    `shapes` names the fields of a record. `lanes` pairs are evaluated in a cycle, and `capacity` records
    fit on chip; more go through in tiles. No bit of a sum depends on their order. If bits below a float
    sum's `window` could reach its result, the engine goes over the pairs again for them.

    A `symmetric` function returns its terms on the target and on the source, in one Fixed format, and
    evaluates each pair once, best on a square number of lanes.
    With a `cutoff`, a pair counts only if its `position`s are at most that far
    apart, by the minimum image if there is a periodic `box`. Most other pairs are then skipped, and
    more of them if a symmetric engine's lanes form several `chains`, each with a copy of the records.
    """
    timing, sizes = timing_for(part, mhz), Sizes(lanes=lanes, capacity=capacity, chains=chains)
    if not isinstance(shapes, Mapping) or not shapes:
        raise InputError('shapes names the fields of a record, as in {"position": (3,), "mass": ()}')
    if symmetric and include_self:
        raise InputError("a symmetric engine meets each pair of two records once; leave out include_self")
    if cutoff is None and box is not None:
        raise InputError("box only tells the cutoff which pairs are near; give a cutoff too")
    tracing = Tracing(function, format, shapes, ranges or {}, headroom=0 if symmetric else HEADROOM)
    pair = PairKernel.trace(tracing, list(shapes), list(shapes))
    sphere = None if cutoff is None else Cutoff(pair, cutoff, box)
    pairing: Pairing = "later" if symmetric else "all" if include_self else "others"
    masked = sphere.masked(tracing) if sphere else pair
    engine = AllPairs(masked, timing, sizes, pairing=pairing, window=window, guards=True, cutoff=sphere)
    engine.reference = partial(pair.call, function)
    return engine


class AllPairs(PairPattern):
    """A pair engine. It takes an array for each field and gives each record's sums. See `all_pairs`."""

    def __init__(
        self,
        pair: PairKernel,
        timing: Timing,
        sizes: Sizes,
        *,
        pairing: Pairing,
        window: int | None = None,
        guards: bool = False,
        cutoff: Cutoff | None = None,
        varying: str | None = None,
        periodic: str | None = None,
        counts_faults: bool = False,
    ) -> None:
        self.pair, self._fields, self._cutoff = pair, pair.fields["source"], cutoff
        # A lane's sum has at most a term for each record on chip.
        headroom = sizes.capacity.bit_length()
        own = [Summed(r.name, r, sum_of(r.format, window, headroom)) for r in pair.kernel.results]
        if guards:
            own = [each._replace(sum=guarded(each.sum)) for each in own]
        reaction = None
        if pairing == "later":
            kinds = {(result.format, result.shape) for _, result, _ in own}
            if len(own) != 2 or len(kinds) != 1 or not isinstance(own[0].result.format, Fixed):
                raise InputError(
                    f"a symmetric {pair.kernel.name} must return its terms on the target and on the source, "
                    "of one shape and one Fixed format, as in: "
                    'force = tr.cast(force, "q16.32"); return force, -force'
                )
            reaction = own.pop()._replace(name=own[0].name)
            if counts_faults and self.domain_check:
                own[0], reaction = (_with_faults(each, self.domain_check) for each in (own[0], reaction))
        super().__init__(
            pair,
            timing,
            sizes,
            pairing=pairing,
            own=own,
            reaction=reaction,
            varying=varying,
            periodic=periodic,
        )

    @cached_property
    def domain_check(self) -> DomainCheck:
        return DomainCheck(self.pair.with_mask, mask=self.pair.mask)

    def for_program(self, timing: Timing) -> "AllPairs":
        """A symmetric one for that clock, with one chain.

        No host checks the domains of its tables. If a pair can leave one, the sums are flattened, and one
        more element counts such pairs.
        """
        return AllPairs(self.pair, timing, replace(self.sizes, chains=1), pairing="later", counts_faults=True)

    def compute(self, host: Host, /, *args: Any, raw: bool = False, **kwargs: Any) -> Any:
        given, parameters, tables = self.bind(list(self._fields), args, kwargs, raw)
        variables = [replace(field, name=name) for name, field in self._fields.items()]
        shape, arrays = batch(variables, given)
        if len(shape) != 1:
            expected = ", ".join(f"{v.name} as [{', '.join(['n', *map(str, v.shape)])}]" for v in variables)
            raise InputError(f"{self.name} takes one list of records: {expected}")
        fields = {v.name: v.encode(array, raw) for v, array in zip(variables, arrays, strict=True)}
        (count,), near = shape, None
        places = np.arange(count + -count % self.cluster)
        order, is_present = np.minimum(places, count - 1), places < count
        if self._cutoff is not None and count:
            points, reach, periods = self._cutoff.geometry(fields, parameters)
            points = wrapped(points, periods)
            order, is_present = clustered(points, self.block, self.cluster)
            near = Neighbours(points[order], reach * ROUNDING_MARGIN, periods, self.cluster)
        ordered = {name: patterns[order] for name, patterns in fields.items()}
        records = Records(len(order) // self.cluster, ordered | {self.present: is_present})
        everyone = range(records.count)
        if self.domain_check:
            self._check_domains(records, near, parameters, tables)
        jobs = plan_jobs(self, records, everyone, everyone, near=near, reacts=bool(self.reaction))
        sums = self._passes(host, jobs, records.count, parameters, tables)
        patterns = {
            name: sum.finish(sums[name][np.unique(order, return_index=True)[1]]) for name, _, sum in self.own
        }
        return package(self.kernel, self.own, patterns, shape, raw)

    def example(self, rng: np.random.Generator) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments of `model` for a few blocks of records, the last one partly filled."""
        return (), example_values(self, self._fields, min(2 * self.lanes, 64) + 11, rng)

    def _passes(
        self,
        host: Host,
        jobs: Sequence[ChainJob],
        count: int,
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
    ) -> dict[str, Unrounded]:
        """One pass over the pairs, then more with lower windows while a sum is in doubt."""
        follow = partial(self.run_jobs, host, jobs, count, parameters=parameters, tables=tables)
        sums = follow()
        refinements = {
            name: Refinement(sum, sums[name], count)
            for name, _, sum in self.own
            if isinstance(sum, GuardedSum)
        }
        while ceilings := [each.ceiling for each in refinements.values() if each.ceiling is not None]:
            lower = follow(ceiling=max(ceilings))
            for name, refinement in refinements.items():
                refinement.extend(lower[name])
        return sums | {name: refinement.settled() for name, refinement in refinements.items()}

    def _check_domains(
        self,
        records: Records,
        near: Neighbours | None,
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
    ) -> None:
        """Refuses the input if any counted pair calls a table outside its domain."""
        meets: Any = {"all": lambda a, b: True, "others": np.not_equal, "later": np.less}[self.pairing]
        is_present = records.fields[self.present]
        for block in pieces(range(records.count), max(_TARGETS // self.cluster, 1)):
            starts, stops = self.cluster * (near(block)[:, :2] if near else np.array([[0, records.count]])).T
            targets = np.arange(block.start * self.cluster, block.stop * self.cluster)
            targets, partners = (
                each[is_present[each]] for each in (targets, runs_of(starts, stops - starts))
            )
            for sources in np.array_split(partners, -(-len(partners) // _SOURCES)):
                rows = {"target": targets[np.newaxis], "source": sources[:, np.newaxis]}
                arguments = {
                    field.name: records.fields[name][rows[role]]
                    for role, fields in self.used.items()
                    for name, field in fields.items()
                }
                self.domain_check(arguments, parameters, tables, meets(rows["target"], rows["source"]))


def _with_faults(summed: Summed, check: DomainCheck) -> Summed:
    class WithFaults(Summed):
        def terms(self, lowered: Lowered) -> list[Any]:
            return [*summed.terms(lowered), Scaled(check.failing_call(lowered).any(), 0)]

    nodes = summed.result.nodes.ravel()
    return WithFaults(summed.name, replace(summed.result, nodes=np.append(nodes, nodes[:1])), summed.sum)
