"""An agent whose logic is a stand-in, so that its own CPU time can be told from a simulator's.

A batch ends when a real board's would, with nothing written. Takes `kempool-agent`'s arguments.
"""

import os
import time
from collections import deque
from typing import Any

from kempool_accel import abi
from kempool_accel.abi import Register
from kempool_accel.agent import cli
from kempool_accel.virtual import device

CYCLES_PER_JOB, CYCLES_PER_BATCH = map(int, os.environ["STAND_IN_CYCLES"].split())
NS_PER_CYCLE = 10
_IDENTITY = range(Register.MAGIC, Register.STATUS)


class StandInShell(device.VirtualBoard):
    """As on a real board, its clock runs by itself, and a flush copies nothing."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        del self.capabilities["CLOCKED_BY_READS"]
        self._rung = self._completed = self._last_cycles = 0
        #: Each batch's last cycle, and how many it takes.
        self._running: deque[tuple[int, int]] = deque()

    def now(self) -> int:
        return time.monotonic_ns() // NS_PER_CYCLE

    def read_registers(self, address: int, length: int) -> bytes:
        register, now = address - device.SHELL_BASE, self.now()
        if register < 0 or register in _IDENTITY or register >= abi.REGISTER_BYTES:
            return super().read_registers(address, length)
        while self._running and self._running[0][0] <= now:
            self._completed, self._last_cycles = self._completed + 1, self._running.popleft()[1]
        values: dict[int, int] = {
            Register.COMPLETED: self._completed,
            Register.BATCH_CYCLES: self._last_cycles,
            Register.CYCLES_LO: now & 0xFFFF_FFFF,
            Register.CYCLES_HI: now >> 32,
        }
        return values.get(register, 0).to_bytes(length, "little")

    def write_registers(self, address: int, data: bytes) -> None:
        register = address - device.SHELL_BASE
        if not 0 <= register < abi.REGISTER_BYTES:
            super().write_registers(address, data)
        elif register == Register.WIPE:
            self._rung = self._completed = 0
            self._running.clear()
        elif register == Register.DOORBELL:
            ring = bytes(self.allocations[0].cpu)
            entry = abi.RingEntry.unpack(ring, self._rung % (len(ring) // abi.RING_ENTRY.size))
            start = max([self.now(), *(end for end, _ in self._running)])
            cycles = entry.jobs * CYCLES_PER_JOB + CYCLES_PER_BATCH
            self._running.append((start + cycles, cycles))
            self._rung += 1

    def flush(self, allocation: device.Allocation, *_range: int) -> None:
        pass

    def invalidate(self, allocation: device.Allocation, *_range: int) -> None:
        pass


if __name__ == "__main__":
    device.VirtualBoard = StandInShell  # type: ignore[misc]
    cli.main()
