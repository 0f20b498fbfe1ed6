"""What stands in for a board's chips, and for the FPGA's pins that lead to them, in simulation."""

from collections.abc import Callable
from typing import Any

from litedram.common import GeomSettings
from litedram.phy.dfi import Interface
from litedram.phy.model import SDRAMPHYModel
from liteeth.common import eth_phy_description
from litex.soc.interconnect import stream
from litex.soc.interconnect.csr import CSR, AutoCSR, CSRStatus, CSRStorage
from migen import Cat, ClockDomain, If, Module, Replicate, ResetSignal, Signal

EYES = ((1, range(2, 5)), (2, range(4, 7)))
"""For each lane of bytes, the bit slip and the delays at which a read is sound. They are made up."""


class ChipModel(Module, AutoCSR):
    """LiteDRAM's model of the chip, with the latencies of the real PHY and only `size` bytes of its rows.

    That model needs no initialisation. So that the host's is tested, reads are spoilt here until the mode
    register has been loaded with the clock enabled and, on DDR3, while a lane's delay is outside its eye.
    """

    def __init__(self, module: Any, settings: Any, size: int) -> None:
        geometry = module.geom_settings
        row_bytes = settings.databits // 8 << geometry.bankbits + geometry.colbits
        module.geom_settings = GeomSettings(
            geometry.bankbits, (size // row_bytes).bit_length() - 1, geometry.colbits
        )
        self.submodules._chip = chip = SDRAMPHYModel(module, settings)
        self.settings = settings
        self.dfi = Interface(
            module.geom_settings.addressbits, geometry.bankbits, 1, settings.dfi_databits, settings.nphases
        )
        first, is_initialised = self.dfi.phases[0], Signal()
        loads_mode = Cat(first.cs_n, first.ras_n, first.cas_n, first.we_n, first.bank) == 0
        self.sync += is_initialised.eq(first.cke & (is_initialised | loads_mode))
        lanes = self._level() if settings.read_leveling else [1] * (settings.databits // 8)
        spoilt = Cat(*(Replicate(~(is_initialised & is_sound), 8) for is_sound in lanes))
        for outer, inner in zip(self.dfi.phases, chip.dfi.phases, strict=True):
            self.comb += outer.connect(inner, omit={"rddata"})
            self.comb += outer.rddata.eq(inner.rddata ^ Replicate(spoilt, len(inner.rddata) // len(spoilt)))

    def _level(self) -> list[Any]:
        """The registers of LiteDRAM's PHY for the ECP5. Gives whether each lane reads soundly."""
        self._dly_sel = CSRStorage(len(EYES))
        self._rdly_dq_rst = CSR()
        self._rdly_dq_inc = CSR()
        self._rdly_dq_bitslip_rst = CSR()
        self._rdly_dq_bitslip = CSR()
        self._burstdet_clr = CSR()
        self._burstdet_seen = CSRStatus(len(EYES))
        lanes = []
        for lane, (wanted, delays) in enumerate(EYES):
            delay, slip = Signal(max=self.settings.delays), Signal(max=self.settings.bitslips)
            is_in_eye, is_seen = (
                (delay >= delays.start) & (delay < delays.stop),
                self._burstdet_seen.status[lane],
            )
            self.sync += [
                If(
                    self._dly_sel.storage[lane],
                    If(self._rdly_dq_rst.re, delay.eq(0)),
                    If(self._rdly_dq_inc.re, delay.eq(delay + 1)),
                    If(self._rdly_dq_bitslip_rst.re, slip.eq(0)),
                    If(self._rdly_dq_bitslip.re, slip.eq(slip + 1)),
                ),
                is_seen.eq(~self._burstdet_clr.re & (is_seen | is_in_eye & self.dfi.phases[0].rddata_valid)),
            ]
            lanes.append(is_in_eye & (slip == wanted) & ~self._dly_sel.storage[lane])
        return lanes


class EthernetModel(Module):
    """The bytes on the wire, preamble and CRC included, at one in each cycle of `eth_clk`."""

    dw = 8

    def __init__(self, port: Callable[..., Any]) -> None:
        self.sink, self.source = (stream.Endpoint(eth_phy_description(self.dw)) for _ in range(2))
        clock = port("eth_clk")
        for name in "eth_rx", "eth_tx":
            self.clock_domains += (domain := ClockDomain(name))
            self.comb += [domain.clk.eq(clock), domain.rst.eq(ResetSignal("sys"))]
        self.sync.eth_rx += [
            self.source.valid.eq(port("eth_rx_valid")),
            self.source.data.eq(port("eth_rx_data", self.dw)),
            self.source.last.eq(port("eth_rx_last")),
        ]
        self.comb += self.sink.ready.eq(1)
        self.sync.eth_tx += [
            port("eth_tx_valid").eq(self.sink.valid),
            port("eth_tx_data", self.dw).eq(self.sink.data),
        ]
