"""Fault switches for the virtual board. A switch is on while a file of its name is in a folder.

They act below the driver, which runs the same lines as ever. The board deletes the file of a
fault that strikes once, when it strikes.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import abi
from ..bitstreams import Image
from .device import Allocation, VirtualBoard
from .simulator import Port, Write


class FaultyBoard(VirtualBoard):
    """Has the switches `hang`, `short` and `stale`, which strike once, `flip` and `no-memory`."""

    def __init__(self, bitstream: Path, switches: Path, **options: Any) -> None:
        super().__init__(bitstream, **options)
        self._switches = switches
        self._hung = False
        self._last_output = b""

    def port(self, address: int) -> Port:
        port = super().port(address)
        forward = Write(port.write)

        def write(board: int, offset: int, value: int) -> Any:
            if offset == abi.Register.WIPE:
                self._hung = False
            elif offset == abi.Register.DOORBELL:
                self._hung = self._hung or self._strikes("hang")
                if self._hung:  # The clock runs on, but no batch ends until the next wipe.
                    return None
            return forward(board, offset, value)

        return port.through(write=write)

    def allocate(self, shape: Any, dtype: Any, **options: Any) -> Any:
        if (self._switches / "no-memory").exists():
            raise MemoryError("no contiguous memory is left")
        return super().allocate(shape, dtype, **options)

    def invalidate(self, allocation: Allocation, *part: int) -> None:
        """The driver does this only to read a batch's output."""
        super().invalidate(allocation, *part)
        entry, output = self._entry(allocation), allocation.cpu
        size = entry.output_words * abi.WORD_BYTES
        earlier, self._last_output = self._last_output, bytes(output[:size])
        if self._strikes("short"):
            output[size - abi.WORD_BYTES : size] = bytes(abi.WORD_BYTES)
        elif self._strikes("stale"):
            output[:size] = earlier[:size].ljust(size, b"\0")
        elif (self._switches / "flip").exists():
            _flip(entry.jobs, bytes(self._at(entry.input_address).dram), output)

    def _strikes(self, switch: str) -> bool:
        try:
            (self._switches / switch).unlink()
        except FileNotFoundError:
            return False
        return True

    def _at(self, address: int) -> Allocation:
        return next(each for each in self.allocations if each.address == address)

    def _entry(self, output: Allocation) -> abi.RingEntry:
        """The ring entry of the latest batch to use this output buffer."""
        read, register = self.simulator.read, abi.Register
        address = read(register.RING_ADDRESS_HI) << 32 | read(register.RING_ADDRESS_LO)
        ring = bytes(self._at(address).dram)
        size, rung = read(register.RING_SIZE), read(register.DOORBELL)
        latest = (abi.RingEntry.unpack(ring, (rung - n) % size) for n in range(1, size + 1))
        return next(entry for entry in latest if entry.output_address == output.address)


def _flip(jobs: int, batch: bytes, output: bytearray) -> None:
    """Flips a bit of each result before the shell's checksum sees it, as a faulty core would."""
    table = bytes(output[: jobs * abi.COMPLETION.size])
    for index in range(jobs):
        job, done = abi.Descriptor.unpack(batch, index), abi.Completion.unpack(table, index)
        if job.out_words:
            start = job.out_offset * abi.WORD_BYTES
            output[start] ^= 1
            result = bytes(output[start : start + job.out_words * abi.WORD_BYTES])
            done = done._replace(checksum=abi.checksum(done.tag, result))
            output[index * abi.COMPLETION.size : (index + 1) * abi.COMPLETION.size] = done.pack()


def with_switches(image: Image, switches: Path) -> Image:
    """Under the switch `wrong-hwh`, a copy of the image that has another design's .hwh."""
    if not (switches / "wrong-hwh").exists():
        return image
    copy = switches / "mismatched.bit"
    shutil.copy(image.path, copy)
    handoff = image.path.with_suffix(".hwh").read_text()
    copy.with_suffix(".hwh").write_text(handoff.replace("0x43C0", "0x43C1"))
    return replace(image, path=copy)
