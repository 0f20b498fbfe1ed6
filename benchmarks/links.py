"""Links between devices: cycles from simulated RTL at an assumed 300 MHz, and resources from Yosys.

Times run from a message's first word entering one device to its last leaving another. Each must arrive whole.
"""

import functools
import random
import sys
from typing import Any

import tailrace as tr
from benchmarks.plots import GUIDE, plot
from benchmarks.support import heading, row, run_parts
from tailrace.hw.fabric.link.plan import WORD_BITS, Channel, LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from testbench.hw.fabric.link.traffic import Message, Traffic, Transfer, generator, run

MHZ = 300
WORD_BYTES = WORD_BITS // 8
HOPS = range(1, 8)
SIZES = [64 << 2 * k for k in range(8)]  # bytes, up to 1 MiB
PLAN = LinkPlan(
    (
        Channel("out", WORD_BITS, send="east", receive="west", relayed=True),
        Channel("back", WORD_BITS, send="west", receive="east", relayed=True),
    )
)
# Microseconds by hops, from section 3.2 of Kobayashi et al., "GPU–FPGA-accelerated Radiative Transfer
# Simulation with Inter-FPGA Communication".
CIRCUS = {1: 0.5, 7: 1.87}


@functools.cache
def send(size: int, hops: int = 1, *, both_ways: bool = False, **conditions: Any) -> Traffic:
    """What it took to carry a message of that many bytes."""
    rng, count = random.Random(0), size // WORD_BYTES
    words = [rng.getrandbits(WORD_BITS) for _ in range(count)]
    transfers = {
        0: Transfer([Message("out", words, hops)], {"back": count} if both_ways else {}),
        hops: Transfer([Message("back", words, hops)] if both_ways else [], {"out": count}),
    }
    line = Topology.grid([hops + 1], ports=[("west", "east")])
    traffic = run(PLAN, line, transfers, long_run=True, **conditions)
    assert all(elements == words for got in traffic.received for elements, _ in got.values())
    return traffic


def share(size: int, hops: int = 1, **conditions: Any) -> float:
    """Of the word rate that is payload, latency included."""
    return size / WORD_BYTES / send(size, hops, **conditions).cycles


def latency() -> None:
    cables = {"0.5 µs cables (the default)": tr.Cable(), "0.15 µs cables": tr.Cable(microseconds=0.15)}
    times = {
        name: [send(SIZES[0], hops, cable=c).cycles / MHZ for hops in HOPS] for name, c in cables.items()
    }
    heading(f"µs for {SIZES[0]} bytes, by hops", map(str, HOPS))
    for name, own in times.items():
        row(name, *(f"{time:.2f}" for time in own))
    with plot("latency", f"Latency of {SIZES[0]} bytes", "hops", "µs") as axes:
        for name, own in times.items():
            axes.plot(HOPS, own, label=name)
        axes.plot(list(CIRCUS), list(CIRCUS.values()), label="CIRCUS, published for 1 and 7 hops", **GUIDE)


def throughput() -> None:
    heading("payload share of 1 MiB, by hops", map(str, HOPS))
    for name, both_ways in ("one way", False), ("both ways at once", True):
        row(name, *(f"{share(SIZES[-1], hops, both_ways=both_ways):.1%}" for hops in HOPS))
    peak = WORD_BITS * MHZ / 1000
    with plot("throughput", f"Throughput at {MHZ} MHz", "bytes in the message", "Gb/s") as axes:
        axes.axhline(peak, label="a word a cycle", **GUIDE)
        for hops in HOPS:
            rates = [peak * share(size, hops, both_ways=False) for size in SIZES]
            axes.plot(SIZES, rates, label=f"{hops} hop" + "s" * (hops > 1))
        axes.set_xscale("log", base=2)
        axes.set_xticks(SIZES, [f"{size >> 10} Ki" if size >> 10 else str(size) for size in SIZES])


def errors() -> None:
    heading("1 MiB over one hop", ["payload share", "bits flipped", "frames rejected"])
    cases = {
        f"bit-error rate {rate:g}": {"cable": tr.Cable(bit_error_rate=rate)}
        for rate in (1e-7, 1e-6, 1e-5, 1e-4)
    }
    cases["a cable of 1 µs"] = {"cable": tr.Cable(microseconds=1)}
    cases["1e-05, and stalls in half the cycles"] = {"cable": tr.Cable(bit_error_rate=1e-5), "stalls": 0.5}
    for name, conditions in cases.items():
        traffic = send(SIZES[-1], 1, **conditions)
        row(name, f"{share(SIZES[-1], **conditions):.1%}", traffic.flipped_bits, traffic.rejected_frames)


def resources() -> None:
    """Of a port with one channel each way."""
    heading("a port", ["LUTs", "flip-flops", "BRAM18"])
    for part in "xcvu9p", "ecp5-85k":
        (port,) = (
            each for each in tr.synthesize(generator(PLAN, part)).shared if each.name.endswith("_link")
        )
        row(part, port.luts, port.ffs, port.brams)


def main(*parts: str) -> None:
    run_parts(parts, latency, throughput, errors, resources)


if __name__ == "__main__":
    main(*sys.argv[1:])
