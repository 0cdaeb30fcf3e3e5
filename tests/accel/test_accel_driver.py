"""The driver, under the real pynq package, on the echo family."""

import random
import shutil
from dataclasses import replace

import pytest

from accel_support import (
    ECHO,
    HANGING_JOB,
    NEVER_S,
    PLAIN,
    SUM,
    Driver,
    Job,
    answers,
    assert_echoed,
    assert_wiped,
    copy_job,
    key_of,
    pack,
    random_echo_jobs,
    run,
    small_limits,
)
from kempool_accel import abi, design
from kempool_accel.abi import Register
from kempool_accel.bitstreams import Description
from kempool_accel.errors import BadBatchError, HardwareError
from kempool_accel.jobs import Batch
from kempool_accel.limits import Limits

JOBS = [copy_job(b"a secret" * 40)]


def test_identity_comes_from_the_registers(driver, echo_build):
    it = driver.identity
    assert (it.family_id, it.cores, it.variants) == (255, 3, 0b11)
    assert (it.build_hash, it.clock_hz) == (echo_build.build_hash, 100_000_000)


@pytest.mark.parametrize(
    ("register", "message"),
    [(Register.MAGIC, "not a kempool bitstream"), (Register.ABI_VERSION, "has ABI 77")],
)
def test_a_foreign_bitstream_is_refused(device, open_driver, register, message):
    device.fixed[register] = 77
    with pytest.raises(HardwareError, match=message):
        open_driver()


def test_a_missing_or_broken_overlay_is_named(device, tmp_path):
    bitstream = tmp_path / "x.bit"
    shutil.copy(device.bitstream, bitstream)
    with pytest.raises(HardwareError, match=r"x\.hwh is missing"):
        Driver(bitstream, Limits())
    bitstream.with_suffix(".hwh").write_text("<EDKSYSTEM>")
    with pytest.raises(HardwareError, match="pynq can't load"):
        Driver(bitstream, Limits())
    other = device.bitstream.with_suffix(".hwh").read_text().replace("kempool", "blinker")
    bitstream.with_suffix(".hwh").write_text(other)
    with pytest.raises(HardwareError, match="one kempool block, not 0"):
        Driver(bitstream, Limits())


def test_too_little_memory_is_an_error(device, open_driver):
    with pytest.raises(HardwareError, match="can't allocate"):
        open_driver(input_bytes=129 << 20)


@pytest.mark.parametrize(("seed", "in_flight"), [(1, 1), (2, 2), (3, 3), (4, 4)])
def test_overlapping_batches_under_random_stalls(plug_in, open_driver, seed, in_flight):
    device = plug_in(seed=seed, stalls=True, memory_base=seed << 31)
    driver, rng = open_driver(batches_in_flight=in_flight), random.Random(seed)
    allocations = len(device.allocations)
    unsent = [random_echo_jobs(rng, rng.randint(1, 12)) for _ in range(12)]
    sent = []
    while unsent or sent:
        while unsent and driver.has_room:
            sent.append(unsent.pop())
            driver.submit(pack(sent[-1]))
        assert len(sent) == in_flight or not unsent
        jobs = sent.pop(0)
        assert_echoed(jobs, answers(pack(jobs), driver.collect().output))
    assert len(device.allocations) == allocations
    assert_wiped(device)


def test_a_batch_of_the_largest_size(device, open_driver):
    jobs = [copy_job(random.Random(n).randbytes(32)) for n in range(Limits.jobs)]
    batch = pack(jobs)
    driver = open_driver(input_bytes=len(batch.input), output_bytes=batch.output_bytes)
    assert_echoed(jobs, run(driver, jobs))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (Batch(bytes(32), 0, 16), "job_count: expected 1 to 256, got 0"),
        (Batch(bytes(1 << 16), 257, 1 << 16), "job_count: expected 1 to 256, got 257"),
        (Batch(bytes(56), 2, 32), "input: .* from 64 .* got 56"),
        (Batch(bytes(33), 1, 16), "input: expected a multiple of 8 .* got 33"),
        (Batch(bytes((2 << 20) + 8), 1, 16), "input: .* to 2097152 bytes .* got 2097160"),
        (Batch(bytes(64), 2, 24), "output_bytes: .* from 32 .* got 24"),
        (Batch(bytes(32), 1, 20), "output_bytes: expected a multiple of 8 .* got 20"),
        (Batch(bytes(32), 1, (2 << 20) + 8), "output_bytes: .* got 2097160"),
        (Batch(bytes(32), 1, 16, key=key_of(bytes(1_376_257))), "key: .* at most 1376256 bytes"),
    ],
)
def test_no_batch_beyond_the_limits_reaches_the_hardware(device, driver, batch, message):
    """The shell believes the ring's sizes, so it would write past a buffer."""
    with pytest.raises(BadBatchError, match=message):
        driver.submit(batch)
    assert device.simulator.read(Register.DOORBELL) == 0


def test_a_bad_descriptor_spoils_only_its_job(driver):
    good = pack(JOBS * 2)
    stray = abi.Descriptor.unpack(good.input)._replace(in0_offset=1 << 17).pack()
    batch = replace(good, input=stray + good.input[len(stray) :])
    first, second = answers(batch, driver.run(batch).output)
    assert first.status == abi.Status.BAD_DESCRIPTOR
    assert first.output == bytes(len(first.output))
    assert_echoed(JOBS, [second])


def test_stage_counters_are_not_overwritten_by_the_next_batch(device):
    driver = Driver(device.bitstream, small_limits(), Description.of_design(design.resolve(ECHO)))
    batch = pack([Job(SUM, PLAIN, bytes(80), b"", 80)], count_stages=True)
    driver.submit(batch)
    assert not driver.has_room
    result = driver.collect()
    (answer,) = answers(batch, result.output)
    assert sum(result.stage_cycles) == answer.cycles < result.device_cycles
    assert driver.run(pack(JOBS)).stage_cycles == []


def test_cycles_that_were_overwritten_are_not_reported(device, driver):
    for _ in range(2):
        driver.submit(pack(JOBS))
    while device.simulator.read(Register.COMPLETED) < 2:
        pass
    assert [bool(driver.collect().device_cycles) for _ in range(2)] == [False, True]


def test_a_hung_job_ends_at_the_cycle_limit_and_spoils_no_other(device, open_driver):
    hung, *others = run(open_driver(job_cycles=3000), [HANGING_JOB, *JOBS * 5])
    assert hung.status == abi.Status.TIMEOUT
    assert_echoed(JOBS * 5, others)


def test_a_hung_batch_times_out_and_a_wipe_recovers(device, open_driver):
    driver = open_driver(job_cycles=0)
    driver.submit(pack([HANGING_JOB, *JOBS]))
    driver.submit(pack(JOBS))
    driver.set_timeout(0.05)
    with pytest.raises(HardwareError, match=r"a batch did not finish in 0\.05 s"):
        driver.collect()
    driver.set_timeout(NEVER_S)
    driver.wipe()
    assert_wiped(device)
    assert_echoed(JOBS, run(driver, JOBS))


def test_a_long_job_is_not_a_dead_board(driver):
    driver.set_timeout(1e-6)
    jobs = [Job(SUM, PLAIN, bytes(8), b"", 8 * 30_000)]
    assert_echoed(jobs, run(driver, jobs))


def test_a_batch_is_given_up_once_its_jobs_have_had_their_cycles(device, open_driver):
    driver = open_driver(job_cycles=1000)
    device.simulator.write(Register.JOB_LIMIT, 0)  # As if the shell's own limit were broken.
    driver.set_timeout(1e-6)
    before = device.simulator.cycles
    with pytest.raises(HardwareError, match="a batch did not finish"):
        run(driver, [HANGING_JOB])
    assert 101_000 <= device.simulator.cycles - before < 110_000


@pytest.mark.parametrize(("option", "limit"), [(None, 54321), (0, 0), (9, 9)])
def test_the_job_limit_is_the_familys_unless_it_is_set(device, option, limit):
    family = replace(Description.of_design(design.resolve(ECHO)), job_cycles=54321)
    Driver(device.bitstream, small_limits(job_cycles=option), family)
    assert device.simulator.read(Register.JOB_LIMIT) == limit


def test_the_default_buffers_suit_mceliece_and_a_pynq_z2(device):
    limits = Limits(timeout_s=NEVER_S)
    assert limits.input_bytes >= 64 * (24_000 + abi.DESCRIPTOR.size)
    assert limits.output_bytes >= 171_941 * abi.WORD_BYTES + abi.COMPLETION.size
    assert limits.key_bytes >= 1_357_824
    Driver(device.bitstream, limits)
    allocated = sum(len(allocation.dram) for allocation in device.allocations)
    assert allocated + limits.cached_keys * limits.key_bytes <= limits.dma_bytes + (8 << 10)
    assert limits.dma_bytes < 64 << 20


@pytest.mark.parametrize("seed", range(3))
def test_a_wipe_in_mid_transfer_leaves_nothing(plug_in, open_driver, seed):
    device, rng = plug_in(seed=seed, stalls=True), random.Random(seed)
    driver = open_driver()
    for _ in range(8):
        driver.submit(pack([copy_job(rng.randbytes(8000))] * 4))
        until = device.simulator.cycles + rng.randrange(3000)
        while device.simulator.cycles < until:
            device.simulator.write(Register.ERRORS, 0)
        driver.wipe()
        for _ in range(2):  # Gives a straggling write the time to land.
            device.simulator.read(Register.STATUS)
        assert_wiped(device)
    assert_echoed(JOBS, run(driver, JOBS))


def test_buffers_are_zeroed_even_if_the_wipe_hangs(device, driver):
    driver.submit(pack([HANGING_JOB]))
    device.fixed[Register.STATUS] = abi.StateFlag.WIPING
    driver.set_timeout(0.05)
    with pytest.raises(HardwareError, match="a wipe did not finish"):
        driver.wipe()
    assert_wiped(device)


@pytest.mark.parametrize(
    ("register", "value", "message"),
    [
        (Register.ERRORS, abi.ErrorFlag.BUS_READ | abi.ErrorFlag.BAD_BATCH, "bus_read, bad_batch"),
        (Register.COMPLETED, 2, "count of batches is wrong"),
    ],
)
def test_a_fault_gives_no_result(device, driver, register, value, message):
    device.fixed[register] = value
    with pytest.raises(HardwareError, match=message):
        driver.run(pack(JOBS))


def test_a_wipe_clears_the_shells_errors(device, driver):
    device.simulator.write(Register.MAGIC, 0)
    with pytest.raises(HardwareError, match="the shell reports bad_write"):
        run(driver, JOBS)
    driver.wipe()
    assert_echoed(JOBS, run(driver, JOBS))


def test_reprs_hide_the_bytes(driver):
    batch = pack(JOBS)
    assert "secret" not in repr(batch) + repr(driver.run(batch))
