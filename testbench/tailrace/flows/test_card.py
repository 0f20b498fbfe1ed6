import os
import subprocess
import sys
from pathlib import Path

import pytest

from tailrace.tools.toolchain import require

# cocotbext-axi's manager and memory judge the kernel's buses, with pauses on every channel.
BENCH = """
import itertools, random
import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam


def table(name):
    return [bytes.fromhex(line)[::-1] for line in open(f"out/{name}.hex").read().split()]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def twice(dut):
    dut.ap_rst_n.value = 0
    Clock(dut.ap_clk, 10, "ns").start()
    await ClockCycles(dut.ap_clk, 3)
    dut.ap_rst_n.value = 1
    control = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), dut.ap_clk)
    ram = AxiRam(AxiBus.from_prefix(dut, "m_axi_gmem"), dut.ap_clk, size=1 << 40)
    for port in control, ram:
        for name in "aw", "w", "b", "ar", "r":
            channel = getattr(port.read_if if "r" in name else port.write_if, f"{name}_channel")
            channel.set_pause_generator(random.random() < 0.3 for _ in itertools.count())
    records, results = table("records"), table("results")
    writes = next(k for k, record in enumerate(records) if record[-1] != 2)
    first, second = records[: writes + 70], records[writes + 70 : writes + 75]
    for sent, wanted in (first, results[:70]), (second, results[70:75]):
        source, target = 5 << 32, (7 << 32) + 4096
        ram.write(source, b"".join(sent))
        for address, value in zip((0x10, 0x1C, 0x28, 0x34), (source, len(sent), target, len(wanted))):
            await control.write_qword(address, value)
        assert (await control.read_dword(0), await control.read_qword(0x28)) == (4, target)
        await control.write_dword(0, 1)
        while not await control.read_dword(0) & 2:
            pass
        assert ram.read(target, 64 * len(wanted)) == b"".join(each.ljust(64, bytes(1)) for each in wanted)
"""
RUNNER = """
from cocotb_tools.runner import get_results, get_runner
runner = get_runner("icarus")
runner.build(sources=["out/tailrace_scale.v"], hdl_toplevel="tailrace_scale", timescale=("1ns", "1ps"))
assert get_results(runner.test("card", "tailrace_scale", test_dir=".", seed=1)) == (1, 0)
"""


@pytest.mark.slow
def test_the_kernels_buses_satisfy_another_reading_of_axi(tailrace):
    assert not tailrace("export kernels.py:scale --format e5m6 --for vitis -o out").status
    Path("card.py").write_text(BENCH)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    environment["PATH"] = f"{require('iverilog').path.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-c", RUNNER], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
