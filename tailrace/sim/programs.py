"""A program's call through its Verilog, and what each of its lines costs."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from tailrace.cores.errors import CycleLimitError, InputError
from tailrace.export import build
from tailrace.hw.hardware.settings import whole
from tailrace.hw.programs.device.registers import overlap_registers
from tailrace.hw.programs.hosted import LINK_BYTES
from tailrace.hw.programs.image import Bank, Image
from tailrace.hw.programs.lines import LineCost, line_costs
from tailrace.hw.programs.machine.steps import Step
from tailrace.hw.programs.program import Program
from tailrace.sim import cluster
from tailrace.sim.cable import Cable
from tailrace.sim.memory_mapped import IDEAL, Outcome, Usage
from tailrace.sim.mpi import ranks
from tailrace.sim.network import Network
from tailrace.sim.store import Distant, Traffic


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One run in simulated RTL, from its start to the last result written to DRAM. `print` gives a table."""

    result: Any = field(repr=False)
    cycles: int
    bytes_read: int
    bytes_written: int
    lines: list[LineCost]

    def __str__(self) -> str:
        rows = [("line", "cycles", "read", "written", "LUTs", "DSPs", "limit", "source")]
        for cost in self.lines:
            counts = (cost.line, cost.cycles, cost.bytes_read, cost.bytes_written, cost.luts, cost.dsps)
            limit = f"in line {cost.fused_into}" if cost.fused_into else cost.reason
            rows.append((*(f"{count:,}" for count in counts), limit, cost.source))  # type: ignore[arg-type]
        rows.append(
            ("all", f"{self.cycles:,}", f"{self.bytes_read:,}", f"{self.bytes_written:,}", "", "", "", "")
        )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cells = ([*map(str.rjust, row[:-2], widths), row[-2].ljust(widths[-2]), row[-1]] for row in rows)
        return "\n".join("  ".join(row).rstrip() for row in cells)


def profile(program: Program, /, *args: Any, **kwargs: Any) -> Profile:
    """Simulate a program as `tr.simulate` does, and give the cycles, bytes and area of each source line."""
    if not isinstance(program, Program):
        raise InputError(f"{program!r} is no program; pass what tr.program returns")
    result, outcome = simulate_program(program, args, kwargs)
    return Profile(
        result=result,
        cycles=outcome.cycles,
        bytes_read=outcome.bytes_read,
        bytes_written=outcome.bytes_written,
        lines=line_costs(program.design, outcome.regions, program.forecast(*args, **kwargs), program.devices),
    )


def simulate_program(
    program: Program, args: tuple[Any, ...], kwargs: dict[str, Any], *, may_overlap: bool = False
) -> tuple[Any, Outcome]:
    """What the call returns, and what the device counted.

    Besides the function's own, the keywords are `simulator`, `max_cycles`, `long_run` as for `run_all`, the
    memory's `conditions`, the `cable` between devices, and a store's `latency` with the `seed` of its jitter.
    The outcome of several devices has the slowest one's cycles, and the bytes of all. If the host
    `may_overlap` its copies with the run, the cycles include any waiting for them.
    """
    program, latency = program.at_distance(kwargs)
    seed = whole("the seed", program.option(kwargs, "seed", 0), 0, 2**63) if program.store else 0
    distant = Distant(program.pager, latency, seed) if program.pager else None
    simulator, limit = program.option(kwargs, "simulator", "verilator"), program.cycle_limit(kwargs)
    conditions, cable = program.option(kwargs, "conditions", IDEAL), program.option(kwargs, "cable", None)
    long_run = program.option(kwargs, "long_run", None)
    if cable is not None and not (isinstance(cable, Cable) and program.devices > 1):
        raise InputError(
            f"cable= takes a tr.Cable, and needs several devices; {program.name} has {program.devices}"
        )
    plan, links, outcomes = program.design.memory, program.links, list[Outcome]()
    peers = ranks() if program.devices > 1 else None

    def network() -> Network | None:
        noise = {"cable": cable, "stalls": conditions.stalls, "seed": conditions.seed}
        return (
            Network(program.topology, links, program.mhz, ranks=peers, **noise)
            if program.devices > 1
            else None
        )

    def devices(images: Sequence[Image]) -> Sequence[Bank]:
        shares, verilog = program.shares(images, program.devices), build(program).verilog
        if peers:
            checksums = [zlib.crc32(image.bank().data) for image in images]
            peers.check_alike(
                checksums, [share.registers for share in shares], verilog.text, cable, limit, distant
            )
        options = {"simulator": simulator, "conditions": conditions, "max_cycles": limit, "links": links}
        options["long_run"] = long_run
        options["expected_cycles"] = max(
            0 if x.is_guess else x.cycles for x in map(program.forecast_of, images)
        )
        if may_overlap and plan.overlaps and not program.store:
            options["copying"] = overlap_registers(program.design.ports)
            options["overlaps"] = program.overlaps(images, program.devices)
        each = cluster.run_all(verilog, plan, shares, network=network, distant=distant, **options)
        own = list(zip(each, [*images] * (len(each) // len(images)), strict=True))
        outcomes.append(_together([_with_slots(x, program, image) for x, image in own if x]))
        # One that still waits for another, which has failed, has stored no status.
        memories = [x.contents.memory() if x else np.zeros(image.size, np.uint8) for x, image in own]
        return program.gathered(images, memories)

    try:
        return program.run_all(devices, args, kwargs, program.devices), _in_turn(outcomes)
    except cluster.StoppedError as error:
        region = list(program.design.regions)[error.region]
        line = region.origin if isinstance(region, Step) else region
        place = f" at {line.file}:{line.number}" if line else ""
        raise CycleLimitError(
            f"{error}; it was{place}. Raise that, or see whether its loops converge"
        ) from None
    except BaseException:
        if peers:
            peers.fail(1)  # or the others would wait for this one for ever
        raise


def _with_slots(outcome: Outcome, program: Program, image: Image) -> Outcome:
    """With the slots that its fetches used, and the chunks that they evicted."""
    if not (traffic := outcome.traffic):
        return outcome
    paging = program.paging(image)
    scripted = min(traffic.fetched_chunks - traffic.missed_chunks, len(paging.script.entries))
    slots = min(scripted, paging.script.slots) + min(traffic.missed_chunks, paging.script.spare)
    evicted = scripted + traffic.missed_chunks - slots
    return replace(outcome, traffic=traffic._replace(evicted_chunks=evicted, slots=slots))


def _in_turn(outcomes: list[Outcome]) -> Outcome:
    """The last of a driver's runs, with the counts of all."""
    columns = zip_longest(*(each.regions for each in outcomes), fillvalue=Usage(0, 0, 0))
    counts: dict[str, Any] = {name: sum(getattr(each, name) for each in outcomes) for name in Usage._fields}
    return replace(outcomes[-1], **counts, regions=[Usage(*map(sum, zip(*x, strict=True))) for x in columns])


def _together(outcomes: list[Outcome]) -> Outcome:
    slowest = max(outcomes, key=lambda outcome: outcome.cycles)
    columns = zip_longest(slowest.regions, *(each.regions for each in outcomes), fillvalue=Usage(0, 0, 0))
    regions = [
        Usage(own.cycles, sum(x.bytes_read for x in others), sum(x.bytes_written for x in others))
        for own, *others in columns
    ]
    return replace(
        slowest,
        bytes_read=sum(each.bytes_read for each in outcomes),
        bytes_written=sum(each.bytes_written for each in outcomes),
        regions=regions,
        rejected_frames=sum(each.rejected_frames for each in outcomes),
        spared_bytes=min(x.spared_bytes + LINK_BYTES * (slowest.cycles - x.cycles) for x in outcomes),
        link_words=sum(each.link_words for each in outcomes),
        flipped_bits=sum(each.flipped_bits for each in outcomes),
        traffic=slowest.traffic and Traffic.of_all([each.traffic for each in outcomes if each.traffic]),
    )
