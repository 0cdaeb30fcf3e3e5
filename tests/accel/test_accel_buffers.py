"""How the driver uses pynq's buffers and registers: what it allocates, flushes and maps."""

import inspect

import numpy as np
import pytest
from pynq.pl_server.xrt_device import _xrt_allocate

from accel_support import (
    HANGING_JOB,
    answers,
    assert_echoed,
    assert_wiped,
    copy_job,
    key_job,
    key_of,
    pack,
    run,
)
from kempool_accel import abi
from kempool_accel.abi import Register
from kempool_accel.errors import HardwareError
from kempool_accel.virtual.device import SHELL_BASE, VirtualBoard

KEY = b"a public key" * 20
JOBS = [key_job(KEY), copy_job(b"a secret" * 40)]
BATCH = pack(JOBS, key=key_of(KEY))

#: What a batch with a new key has the device do, in order.
STEPS = ["key", "input", "ring", "output", "zeroed input", "zeroed output"]
#: The rest of a ring entry is padding.
RING_ENTRY_USED = 40


class ForgetfulBoard(VirtualBoard):
    """Notes each flush and invalidate. That of the index `spoiled` covers only `part(size)`."""

    def __init__(self, bitstream, spoiled=None, part=None):
        super().__init__(bitstream)
        self.calls, self._spoiled, self._part = None, spoiled, part

    def _size(self, name, allocation, size):
        if self.calls is None:
            return size
        self.calls.append((name, allocation, size))
        return self._part(size) if len(self.calls) - 1 == self._spoiled else size

    def flush(self, allocation, offset, pointer, size):
        super().flush(allocation, offset, pointer, self._size("flush", allocation, size))

    def invalidate(self, allocation, offset, pointer, size):
        super().invalidate(allocation, offset, pointer, self._size("invalidate", allocation, size))


class WholeBoard(VirtualBoard):
    """As in pynq 3.1, a flush or an invalidate acts on all of an allocation."""

    def flush(self, allocation, _offset, pointer, _size):
        super().flush(allocation, 0, pointer, len(allocation.cpu))

    def invalidate(self, allocation, _offset, pointer, _size):
        super().invalidate(allocation, 0, pointer, len(allocation.cpu))


class MappedBoard(VirtualBoard):
    """As on a real board, registers are plain memory. The test ferries values to the logic."""

    def __init__(self, bitstream):
        super().__init__(bitstream)
        self.capabilities = {"MEMORY_MAPPED": True}
        self.options = {}

    def mmap(self, address, length):
        if address != SHELL_BASE:
            return np.frombuffer(bytearray(self.read_registers(address, length)), "u4")
        self.registers = np.zeros(length // 4, "u4")
        self.fetch(*(register for register in Register if register < Register.STATUS))
        return self.registers

    def allocate(self, shape, dtype, **options):
        array = super().allocate(shape, dtype, **options)
        self.options[array.device_address] = options
        return array

    def fetch(self, *registers):
        for register in registers:
            self.registers[register // 4] = self.simulator.read(register)

    def deliver(self, *registers):
        for register in registers:
            self.simulator.write(register, int(self.registers[register // 4]))


def exercise(device, driver):
    device.calls = []
    assert_echoed(JOBS, answers(BATCH, driver.run(BATCH).output))
    assert_wiped(device)


def test_a_batch_flushes_and_invalidates_only_what_it_uses(plug_in, open_driver):
    device = plug_in(board=ForgetfulBoard)
    exercise(device, open_driver())
    assert [(name, size) for name, _, size in device.calls] == [
        ("flush", len(KEY)),
        ("flush", len(BATCH.input)),
        ("flush", abi.RING_ENTRY.size),
        ("invalidate", BATCH.output_bytes),
        ("flush", len(BATCH.input)),
        ("flush", BATCH.output_bytes),
    ]


@pytest.mark.parametrize("fault", ["left out", "a word short"])
@pytest.mark.parametrize("step", STEPS)
def test_every_flush_and_invalidate_is_needed_in_full(plug_in, open_driver, step, fault):
    def part(size):
        needed = RING_ENTRY_USED if step == "ring" else size
        return 0 if fault == "left out" else needed - abi.WORD_BYTES

    device = plug_in(board=ForgetfulBoard, spoiled=STEPS.index(step), part=part)
    driver = open_driver()
    with pytest.raises((AssertionError, HardwareError)):
        exercise(device, driver)
    assert len(device.calls) > STEPS.index(step)


def test_a_device_that_acts_on_whole_allocations(plug_in, open_driver):
    device, driver = plug_in(board=WholeBoard, stalls=True), open_driver(batches_in_flight=3)
    batches = [[copy_job(bytes([n + 1]) * 8 * 3**n)] for n in range(9)]
    for group in batches[0::3], batches[1::3], batches[2::3]:
        for jobs in group:
            driver.submit(pack(jobs))
        for jobs in group:
            assert_echoed(jobs, answers(pack(jobs), driver.collect().output))
    exercise(device, driver)
    driver.submit(pack([HANGING_JOB]))
    driver.wipe()
    assert_wiped(device)


@pytest.mark.parametrize(
    ("output_bytes", "buffer_bytes"),
    [(64, 8 << 10), (8 << 10, 8 << 10), ((8 << 10) + 8, 32 << 10), ((128 << 10) + 8, 512 << 10)],
)
def test_an_output_takes_the_smallest_buffer_that_holds_it(
    plug_in, open_driver, output_bytes, buffer_bytes
):
    device, driver = plug_in(board=ForgetfulBoard), open_driver()
    device.calls, jobs = [], [copy_job(b"x" * (output_bytes - abi.COMPLETION.size))]
    assert_echoed(jobs, run(driver, jobs))
    [used] = (allocation for name, allocation, _ in device.calls if name == "invalidate")
    assert len(used.dram) == buffer_bytes


@pytest.mark.parametrize("size", [64, 8191, 8192 * 4 - 8, 100_001])
def test_no_buffer_is_under_8_kb(plug_in, open_driver, size):
    """The KV260's kernel driver may put a smaller one where the logic can't reach it."""
    device, jobs = plug_in(), [key_job(b"8 bytes.")]
    sizes = dict.fromkeys(["input_bytes", "output_bytes", "key_bytes"], size)
    batch = pack(jobs, key=key_of(b"8 bytes."))
    assert_echoed(jobs, answers(batch, open_driver(batches_in_flight=1, **sizes).run(batch).output))
    assert min(len(allocation.dram) for allocation in device.allocations) == 8 << 10


def test_mapped_registers_and_which_buffers_are_cached(plug_in, open_driver, echo_build):
    device, driver = plug_in(board=MappedBoard), open_driver(job_cycles=12345)
    assert (driver.identity.build_hash, driver.identity.cores) == (echo_build.build_hash, 3)
    ring = Register.RING_ADDRESS_LO, Register.RING_ADDRESS_HI, Register.RING_SIZE
    written = [device.registers[at // 4] for at in (*ring, Register.JOB_LIMIT, Register.DOORBELL)]
    assert written == [device.allocations[0].address, 0, 2, 12345, 0]
    while device.simulator.read(Register.STATUS):
        pass
    device.deliver(*ring, Register.JOB_LIMIT)

    driver.submit(BATCH)
    assert device.registers[Register.DOORBELL // 4] == 1
    device.deliver(Register.DOORBELL)
    while not device.simulator.read(Register.COMPLETED):
        pass
    device.fetch(Register.COMPLETED, Register.BATCH_CYCLES, Register.ERRORS)
    finished = driver.collect()
    assert_echoed(JOBS, answers(BATCH, finished.output))
    assert finished.device_cycles == device.simulator.read(Register.BATCH_CYCLES) > 0
    assert_wiped(device)

    entry = abi.RingEntry.unpack(bytes(device.allocations[0].dram))
    uncached = device.allocations[0].address, entry.input_address, entry.key_address
    assert [device.options[address] for address in uncached] == [{"cacheable": False}] * 3
    assert device.options[entry.output_address] == {"cacheable": True}
    # A real device hands its options on to this.
    inspect.signature(_xrt_allocate).bind_partial(**device.options[entry.output_address])
