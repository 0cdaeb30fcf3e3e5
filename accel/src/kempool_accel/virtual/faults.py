"""Fault switches for the virtual board. A switch is on while a file of its name is in a folder.

They act below the driver, which runs the same lines as ever. The board deletes the file of a
fault that strikes once, when it strikes.
"""

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import abi
from ..bitstreams import Image
from .device import Allocation, VirtualBoard
from .simulator import Port, Write


class FaultyBoard(VirtualBoard):
    """Has every switch but `wrong-hwh`. All strike once, except for `flip` and `no-memory`."""

    def __init__(self, bitstream: Path, switches: Path, **options: Any) -> None:
        super().__init__(bitstream, **options)
        self._switches = switches
        self._hung = False
        self._last_output = b""
        #: By the address of an output buffer: whether its latest batch was callers' work.
        self._is_work: dict[int, bool] = {}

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
                self._submit(is_work=bool(value))  # The driver rings with 0 for known answers.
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
            _flip(self._jobs(entry), output)
        elif self._is_work.get(entry.output_address) and self._strikes("flip-once"):
            _flip(self._jobs(entry)[:1], output)

    def _submit(self, is_work: bool) -> None:
        entry = self._ring(0)
        self._is_work[entry.output_address] = is_work
        if is_work and self._strikes("flip-input"):
            # Either end may hold a rejection seed, which no valid job's answer depends on.
            job = self._jobs(entry)[0]
            middle = job.in0_offset * abi.WORD_BYTES + job.in0_words * abi.WORD_BYTES // 2 - 1
            with contextlib.suppress(IndexError):  # The shell refuses such a job.
                self._at(entry.input_address).dram[middle] ^= 1

    def _strikes(self, switch: str) -> bool:
        try:
            (self._switches / switch).unlink()
        except FileNotFoundError:
            return False
        return True

    def _at(self, address: int) -> Allocation:
        return next(each for each in self.allocations if each.address == address)

    def _ring(self, age: int) -> abi.RingEntry:
        """With `age` 0, the entry that the next doorbell submits; with 1, the one before."""
        read, register = self.simulator.read, abi.Register
        address = read(register.RING_ADDRESS_HI) << 32 | read(register.RING_ADDRESS_LO)
        index = (read(register.DOORBELL) - age) % read(register.RING_SIZE)
        return abi.RingEntry.unpack(bytes(self._at(address).dram), index)

    def _entry(self, output: Allocation) -> abi.RingEntry:
        """The ring entry of the latest batch to use this output buffer."""
        latest = map(self._ring, range(1, abi.MAX_RING_SIZE + 1))
        return next(entry for entry in latest if entry.output_address == output.address)

    def _jobs(self, entry: abi.RingEntry) -> list[abi.Descriptor]:
        table = bytes(self._at(entry.input_address).dram[: entry.jobs * abi.DESCRIPTOR.size])
        return [abi.Descriptor.unpack(table, index) for index in range(entry.jobs)]


def _flip(runs: list[abi.Descriptor], output: bytearray) -> None:
    """Flips a bit of a batch's first results before the checksum sees it, as a faulty core would.

    Runs that share an output go wrong alike. A later run keeps the checksum of the right output.
    """
    for start in {job.out_offset * abi.WORD_BYTES for job in runs if job.out_words}:
        output[start] ^= 1
    table = bytes(output[: len(runs) * abi.COMPLETION.size])
    for index, job in enumerate(runs):
        start = job.out_offset * abi.WORD_BYTES
        result = bytes(output[start : start + job.out_words * abi.WORD_BYTES])
        done = abi.Completion.unpack(table, index)._replace(checksum=abi.checksum(job.tag, result))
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
