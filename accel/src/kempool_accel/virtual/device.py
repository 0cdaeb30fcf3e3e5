"""A pynq device whose programmable logic is the simulator."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pynq
from pynq.buffer import PynqBuffer
from pynq.pl_server.embedded_device import RuntimeMetadataParser
from pynqmetadata.frontends import Metadata

from .. import abi
from ..errors import HardwareError
from .simulator import Port, Simulator

#: The contiguous memory that a PYNQ-Z2 has for DMA.
MEMORY_BYTES = 128 << 20

SHELL_BASE = 0x43C0_0000  # As in board.hwh.
_CLOCK_REGISTERS = range(0xF800_0000, 0xF800_0200)
_PAGE = 4096
_STALE = b"\xa5"

# Plain storage, with the I/O PLL at 1000 MHz. `pynq.Clocks` is process-wide, so this is too.
_clock_registers = {0xF800_0108: 20 << 12}


@dataclass(frozen=True)
class Allocation:
    """A buffer's two copies. Only a flush or an invalidate moves data from one to the other."""

    address: int
    cpu: bytearray = field(repr=False)
    dram: bytearray = field(repr=False)
    #: Of the two. A slice of a bytearray would be a third copy, in Python's heap.
    views: tuple[memoryview, memoryview] = field(repr=False)


class VirtualBoard(pynq.Device):  # type: ignore[misc]
    """Set `pynq.Device.active_device` to one of these, then load a simulator's `bitstream`.

    It powers up with the one it is given. Loading another changes the model; memory stays.
    The DRAM model is the fixed one unless `stalls` is set. Buffers start at `memory_base`.
    """

    arch = "armv7l"

    def __init__(
        self,
        bitstream: Path,
        *,
        seed: int = 0,
        stalls: bool = False,
        trace: Path | None = None,
        memory_base: int = 0x1000_0000,
    ) -> None:
        super().__init__("kempool-virtual")
        self.capabilities = {"REGISTER_RW": True, "CLOCKED_BY_READS": True}
        pynq.ps.CPU_ARCH = self.arch  # pynq 3.0 picks its clock driver by this, not by the device.
        self._options = seed, stalls, trace
        self.bitstream = bitstream.absolute()
        self.simulator = Simulator(bitstream, *self._options)
        self.allocations: list[Allocation] = []
        self._next_address = memory_base

    def get_bitfile_metadata(self, bitfile_name: str, partial: bool = False) -> Any:
        return RuntimeMetadataParser(Metadata(input=str(Path(bitfile_name).with_suffix(".hwh"))))

    def download(self, bitstream: Any, parser: Any = None) -> None:
        if (path := Path(bitstream.bitfile_name)) != self.bitstream:
            self.simulator, self.bitstream = Simulator(path, *self._options), path
            for allocation in self.allocations:
                self.simulator.map(allocation.address, allocation.dram)
        self.simulator.reset()
        self.post_download(bitstream, parser)

    def port(self, address: int) -> Port:
        """The registers of the shell at this address, for the driver."""
        if address != SHELL_BASE:
            raise HardwareError(f"no shell is at {address:#x}; a real board would hang")
        return self.simulator.port

    def read_registers(self, address: int, length: int) -> bytes:
        words = (self._read(at) for at in range(address, address + length, 4))
        return b"".join(word.to_bytes(4, "little") for word in words)

    def write_registers(self, address: int, data: bytes) -> None:
        for start in range(0, len(data), 4):
            value = int.from_bytes(data[start : start + 4], "little")
            if address + start in _CLOCK_REGISTERS:
                _clock_registers[address + start] = value
            else:
                self.simulator.write(_shell_offset(address + start), value)

    def allocate(self, shape: Any, dtype: Any, **_options: Any) -> Any:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size + sum(len(allocation.dram) for allocation in self.allocations) > MEMORY_BYTES:
            raise MemoryError(f"the board has {MEMORY_BYTES >> 20} MiB for buffers")
        address = self._next_address
        cpu, dram = bytearray(_STALE) * size, bytearray(_STALE) * size
        allocation = Allocation(address, cpu, dram, (memoryview(cpu), memoryview(dram)))
        # A gap of at least a page follows each buffer, so that an overrun hits nothing.
        self._next_address += (size // _PAGE + 2) * _PAGE
        self.simulator.map(address, allocation.dram)
        self.allocations.append(allocation)
        return PynqBuffer(
            shape, dtype, buffer=allocation.cpu, device=self, device_address=address, bo=allocation
        )

    # As in pynq 3.0, both act on their range alone.
    def flush(self, allocation: Allocation, offset: int, _pointer: int, size: int) -> None:
        cpu, dram = allocation.views
        part = slice(offset, offset + size)
        dram[part] = cpu[part]

    def invalidate(self, allocation: Allocation, offset: int, _pointer: int, size: int) -> None:
        cpu, dram = allocation.views
        part = slice(offset, offset + size)
        cpu[part] = dram[part]

    def _read(self, address: int) -> int:
        if address in _CLOCK_REGISTERS:
            return _clock_registers.get(address, 0)
        return self.simulator.read(_shell_offset(address))


def _shell_offset(address: int) -> int:
    if not 0 <= address - SHELL_BASE < abi.REGISTER_BYTES:
        raise HardwareError(f"nothing answers at {address:#x}; a real board would hang")
    return address - SHELL_BASE
