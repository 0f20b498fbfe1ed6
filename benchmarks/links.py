"""Links between devices: cycles from simulated RTL at an assumed 300 MHz, and resources from Yosys.

Times run from a message's first word entering one device to its last leaving another. Each must arrive whole.
"""

import functools
import random
import sys
from typing import Any

import numpy as np

import tailrace as tr
from benchmarks.plots import GUIDE, plot
from benchmarks.support import heading, row, run_parts
from tailrace.export import Build, build
from tailrace.hw.fabric.link.plan import WORD_BITS, Channel, LinkPlan
from tailrace.hw.fabric.link.topology import Topology
from tailrace.hw.hardware import timing_for
from tailrace.sim.cluster import Cluster
from testbench.hw.fabric.link.traffic import Message, TrafficGenerator, Transfer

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


def line(devices: int, part: str = "xcvu9p") -> TrafficGenerator:
    return TrafficGenerator(PLAN, Topology.grid([devices], ports=[("west", "east")]), timing_for(part, None))


@functools.cache
def verilog() -> Build:
    return build(line(1))


@functools.cache
def send(size: int, hops: int = 1, *, both_ways: bool = False, **conditions: Any) -> Cluster:
    """The cluster, after it has carried a message of that many bytes."""
    rng, count = random.Random(0), size // WORD_BYTES
    words = np.array([rng.getrandbits(WORD_BITS) for _ in range(count)], object)
    transfers = {
        0: [Transfer([Message("out", words, hops)], {"back": count} if both_ways else {})],
        hops: [Transfer([Message("back", words, hops)] if both_ways else [], {"out": count})],
    }
    hardware = line(hops + 1)
    with Cluster(hardware, long_run=True, built=verilog(), **conditions) as cluster:
        received = hardware.compute(cluster, transfers)
    for (got,) in received[0], received[hops]:
        assert all(elements == words.tolist() for elements, _ in got.values())
    return cluster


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
        traffic = send(SIZES[-1], 1, **conditions).traffic
        row(name, f"{share(SIZES[-1], **conditions):.1%}", traffic.flipped_bits, traffic.rejected_frames)


def resources() -> None:
    """Of a port with one channel each way, and the clock of a whole device with two such ports."""
    heading("a port", ["LUTs", "flip-flops", "BRAM18", "routed MHz"])
    for part, route in ("xcvu9p", False), ("ecp5-85k", True):
        used = tr.synthesize(line(1, part), route=route)
        (port,) = used.shared
        row(part, port.luts, port.ffs, port.brams, f"{used.mhz:.1f}" if route else "")


def main(*parts: str) -> None:
    run_parts(parts, latency, throughput, errors, resources)


if __name__ == "__main__":
    main(*sys.argv[1:])
