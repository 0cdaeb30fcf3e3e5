"""Cached keys in the driver's buffers. The cache's books are tested in Rust."""

import random
from dataclasses import replace

import pytest

from accel_support import HANGING_JOB, answers, assert_echoed, assert_wiped, key_job, key_of, pack
from kempool_accel import abi
from kempool_accel.bitstreams import Description, Image
from kempool_accel.errors import BadBatchError

DATA = [random.Random(n).randbytes(900 - 101 * n) for n in range(8)]


def run_key(driver, data, send=True):
    batch = pack([key_job(data)], key=key_of(data, send))
    (answer,) = answers(batch, driver.run(batch).output)
    assert_echoed([key_job(data)], [answer])
    return answer


def test_a_key_must_have_its_hash(driver):
    forged = key_of(DATA[0])[0], DATA[1]
    with pytest.raises(BadBatchError, match="SHA-256 is not key_sha256"):
        driver.submit(pack([key_job(DATA[1])], key=forged))


def test_a_key_is_copied_and_flushed_once_and_outlives_a_load(device, open_driver, monkeypatch):
    flushed, flush = [], device.flush
    monkeypatch.setattr(device, "flush", lambda *call: (flushed.append(call[0]), flush(*call)))
    driver = open_driver()
    allocations = len(device.allocations)
    for send in True, False, True:
        run_key(driver, DATA[0], send)
        assert_wiped(device)
        driver.load(Description(), Image(device.bitstream))
    [buffer] = device.allocations[allocations:]
    assert sum(each is buffer for each in flushed) == 1


def test_a_wipe_unpins_the_keys_of_the_batches_that_it_drops(device, open_driver):
    driver = open_driver(cached_keys=1)
    driver.submit(pack([HANGING_JOB], key=key_of(DATA[0])))
    driver.wipe()
    run_key(driver, DATA[1])


def test_a_miss_leaves_the_driver_usable(driver):
    with pytest.raises(BadBatchError, match="not in the board's cache"):
        run_key(driver, DATA[0], send=False)
    run_key(driver, DATA[0])


def test_nothing_of_a_longer_key_shows_behind_the_next_in_its_buffer(device, open_driver):
    driver = open_driver(cached_keys=1)
    run_key(driver, DATA[0])
    run_key(driver, DATA[1])
    batch = pack([key_job(DATA[1] + bytes(8))], key=key_of(DATA[1]))
    assert answers(batch, driver.run(batch).output)[0].status == abi.Status.BAD_DESCRIPTOR
    batch = replace(pack([key_job(DATA[1])]), key=None)
    assert answers(batch, driver.run(batch).output)[0].status == abi.Status.BAD_DESCRIPTOR


def test_keys_change_under_overlapping_batches(plug_in, open_driver):
    plug_in(seed=3, stalls=True, memory_base=1 << 40)
    driver, rng, sent = open_driver(cached_keys=2), random.Random(1), []
    for _ in range(40):
        while driver.has_room:
            data = rng.choice(DATA[:4])
            sent.append([key_job(data)] * rng.randint(1, 4))
            driver.submit(pack(sent[-1], key=key_of(data)))
        jobs = sent.pop(0)
        assert_echoed(jobs, answers(pack(jobs), driver.collect().output))


def test_the_largest_key_streams_at_a_word_a_cycle(driver):
    data = random.Random(0).randbytes(driver.limits.key_bytes)
    assert run_key(driver, data).cycles <= len(data) // abi.WORD_BYTES + 8
