"""A program's host under cocotb, which knows only what `launch` gives. `runner.py` starts it.

It reads job.json and writes outcome.json in the working folder. The module imports nothing from tailrace,
and neither the host nor the memory is the project's own, so that another's reading of AXI judges the design.
"""

import base64
import itertools
import json
import logging
import random
import re
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, SimTimeoutError, with_timeout
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam

PERIOD_NS = 10
PAUSES = 0.3
"""The chance of a pause in each cycle, on each channel."""
POLL_CYCLES = 50
START, DONE = 1, 2


async def run_to_the_end(host: Any, clock: Any) -> None:
    await host.write_dword(0, START)
    while not await host.read_dword(0) & DONE:
        await ClockCycles(clock, POLL_CYCLES)


@cocotb.test()
async def launch(dut: Any) -> None:
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    banks, rng = list(map(base64.b64decode, job["banks"])), random.Random(job["seed"])
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
    dut.aresetn.value = 0
    for port in dut:
        if re.fullmatch(r"s_axis_\w+_tvalid|m_axis_\w+_tready", port._name):  # a link, without its cable
            port.value = 0
    timing = dut.aclk, dut.aresetn, False
    host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), *timing)
    rams = [
        AxiRam(AxiBus.from_prefix(dut, f"m_axi_{k}"), *timing, size=len(bank)) for k, bank in enumerate(banks)
    ]
    for port, name in itertools.product([host, *rams], ["aw", "w", "b", "ar", "r"]):
        channel = getattr(port.read_if if "r" in name else port.write_if, f"{name}_channel")
        channel.set_pause_generator(rng.random() < PAUSES for _ in itertools.count())
    for ram, bank in zip(rams, banks, strict=True):
        ram.write(0, bank)
    Clock(dut.aclk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
    await ClockCycles(dut.aclk, 1)
    dut.aresetn.value = 1

    for address, word in job["registers"]:
        await host.write_dword(address, word)
    breach = None
    try:
        await with_timeout(run_to_the_end(host, dut.aclk), job["max_cycles"] * PERIOD_NS, "ns")
    except SimTimeoutError:
        breach = f"it had not ended after {job['max_cycles']:,} cycles"
    after = [base64.b64encode(ram.read(0, ram.size)).decode() for ram in rams]
    Path("outcome.json").write_text(json.dumps({"banks": after, "breach": breach}), encoding="utf-8")
