"""What pynq does for the driver: it configures the FPGA, sets its clock and allocates buffers.

The driver, which is in `_native`, then uses the registers and the buffers directly. pynq takes
seconds to import on a board, so that waits for the first load, while the agent already answers.
"""

import asyncio
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from .errors import HardwareError
from .exclusive import claim_fpga


class Shell(NamedTuple):
    #: A numpy array over the mapped registers, or a virtual board's `Port`.
    registers: Any
    clock_hz: int
    #: Time passes for the logic only during register accesses.
    clocked_by_reads: bool


class Dma(NamedTuple):
    """One buffer. The two functions take a number of bytes, counted from its start."""

    array: Any
    address: int
    flush: Callable[[int], object]
    invalidate: Callable[[int], object]


class Hardware:
    """For one thread at a time.

    `make_device` gives a virtual `pynq.Device` for the first bitstream. Without it, the FPGA is
    this machine's own.
    """

    def __init__(self, make_device: Callable[[Path], Any] | None = None) -> None:
        self._make_device = make_device
        self._device: Any = None

    def program(self, bitstream: Path) -> Shell:
        ensure_event_loop()
        import pynq

        from . import overlay

        if self._make_device:
            self._device = self._device or self._make_device(bitstream)
            pynq.Device.active_device = self._device
        else:
            claim_fpga()
        mmio = overlay.load(bitstream)
        device = mmio.device
        is_mapped = device.has_capability("MEMORY_MAPPED")
        return Shell(
            registers=mmio.array if is_mapped else device.port(mmio.base_addr),
            clock_hz=round(pynq.Clocks.fclk0_mhz * 1e6),
            clocked_by_reads=device.has_capability("CLOCKED_BY_READS"),
        )

    def allocate(self, size: int, cached: bool) -> Dma:
        import pynq

        try:
            array = pynq.allocate((size,), dtype="u1", cacheable=cached)
        except (MemoryError, OSError, RuntimeError) as error:
            raise HardwareError(f"can't allocate {size} bytes for DMA: {error}") from error
        # These are the calls that `array.flush` and `array.invalidate` make, for a part of it.
        start = array.bo, array.offset, array.virtual_address
        return Dma(
            array,
            int(array.device_address),
            partial(array.device.flush, *start),
            partial(array.device.invalidate, *start),
        )


def ensure_event_loop() -> None:
    """pynq asks for this thread's, which a worker lacks, as does any thread after `asyncio.run`."""
    try:
        asyncio.get_event_loop()
    except RuntimeError:
        if _spare_loop().is_closed():
            _spare_loop.cache_clear()
        asyncio.set_event_loop(_spare_loop())


@cache
def _spare_loop() -> asyncio.AbstractEventLoop:
    """Each load may have a thread of its own, and a loop for each would leave descriptors open."""
    return asyncio.new_event_loop()
