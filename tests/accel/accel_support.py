"""Packs jobs into batches and reads the answers, as a server does."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from kempool_accel import _native, abi
from kempool_accel.bitstreams import Description, Image
from kempool_accel.hardware import Hardware
from kempool_accel.jobs import Batch
from kempool_accel.limits import Limits

REPO = Path(__file__).resolve().parents[2]
ECHO = REPO / "tests/rtl/echo/family.toml"
COPY, SUM, HANG = 1, 2, 3
PLAIN, PLUS_ONE = 0, 1

#: Longer than any test runs, however busy the machine.
NEVER_S = 600.0


def small_limits(**limits):
    return Limits(**{"timeout_s": NEVER_S, "cached_keys": 3, **limits})


class Driver:
    """The native driver, once it has loaded a bitstream on pynq's active device."""

    def __init__(self, bitstream, limits, description=None):
        self.limits, self._native = limits, _native.Driver(Hardware(), limits)
        self.identity = self._native.load(description or Description(), Image(bitstream))

    def __getattr__(self, name):
        return getattr(self._native, name)

    def run(self, batch):
        self.submit(batch)
        return self.collect()


class Job(NamedTuple):
    op: int
    variant: int
    first: bytes
    second: bytes
    output_bytes: int
    #: `second` is the start of the batch's cached key.
    from_key: bool = False


class Answer(NamedTuple):
    status: int
    output: bytes
    cycles: int


def copy_job(data):
    return Job(COPY, PLAIN, data, b"", len(data))


def key_of(data, send=True):
    return hashlib.sha256(data).digest(), data if send else b""


def key_job(data):
    """Copies a word of its own, then the whole cached key with its padding."""
    padded = data + bytes(-len(data) % abi.WORD_BYTES)
    return Job(COPY, PLAIN, b"a secret", padded, 8 + len(padded), from_key=True)


HANGING_JOB = Job(HANG, PLAIN, b"a secret" * 4, b"", 0)


def pack(jobs, count_stages=False, key=None):
    table, data = b"", b""
    output_end = len(jobs) * abi.COMPLETION.size
    for index, job in enumerate(jobs):
        start = len(jobs) * abi.DESCRIPTOR.size + len(data)
        second_start = 0 if job.from_key else start + len(job.first)
        extents = [start, len(job.first), second_start, len(job.second)]
        data += job.first if job.from_key else job.first + job.second
        extents += [output_end, job.output_bytes]
        output_end += job.output_bytes
        words = [size // abi.WORD_BYTES for size in extents]
        table += abi.Descriptor(1000 + index, job.op, job.variant, job.from_key, *words).pack()
    return Batch(table + data, len(jobs), output_end, count_stages, key)


def answers(batch, output):
    """Each job's answer, once its tag and checksum have been checked."""
    assert len(output) == batch.output_bytes
    found = []
    for index in range(batch.jobs):
        job, done = abi.Descriptor.unpack(batch.input, index), abi.Completion.unpack(output, index)
        data = output[job.out_offset * abi.WORD_BYTES :][: job.out_words * abi.WORD_BYTES]
        assert done.tag == job.tag
        assert done.status != abi.Status.OK or done.checksum == abi.checksum(job.tag, data)
        found.append(Answer(done.status, data, done.cycles))
    return found


def run(driver, jobs):
    batch = pack(jobs)
    return answers(batch, driver.run(batch).output)


def random_echo_jobs(rng, count):
    """Jobs of many sizes, some empty and some longer than a 4 KB page."""

    def words():
        return rng.choice([0, 1, 2, 15, 16, 17, rng.randrange(100), rng.randrange(700)])

    jobs = []
    for _ in range(count):
        op, first, second = rng.choice([COPY, SUM]), words(), words()
        output = first + second if op == COPY else words()
        segments = rng.randbytes(8 * first), rng.randbytes(8 * second)
        jobs.append(Job(op, rng.choice([PLAIN, PLUS_ONE]), *segments, 8 * output))
    return jobs


def assert_echoed(jobs, found):
    """Checks answers against a model of the echo core."""
    for job, answer in zip(jobs, found, strict=True):
        data = job.first + job.second
        words = [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8)]
        if job.op == SUM:
            total = sum(words)
            words = [total + n for n in range(job.output_bytes // 8)]
        expected = b"".join(((word + job.variant) % 2**64).to_bytes(8, "little") for word in words)
        assert (answer.status, answer.output) == (abi.Status.OK, expected)


def assert_wiped(device):
    """Both copies of every batch buffer hold only zeros. The ring and the keys are no secrets."""
    buffers = [one for one in device.allocations[1:] if len(one.dram) != Limits.key_bytes]
    assert len(buffers) >= 2
    for allocation in buffers:
        for copy in (allocation.cpu, allocation.dram):
            assert copy.count(0) == len(copy)
