"""The software side of the top level's benches: packs echo jobs, rings, and checks the results."""

import logging
import random
from dataclasses import dataclass, field

import tomli
from cocotb.triggers import Timer
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp

from harness import run, start
from harness.sources import ROOT
from kempool_accel.abi import (
    COMPLETION,
    DESCRIPTOR,
    RING_ENTRY,
    Completion,
    Descriptor,
    Register,
    RingEntry,
    Status,
    checksum,
    input_checksum,
)

ECHO = tomli.loads((ROOT / "tests/rtl/echo/family.toml").read_text())
RING, RING_SIZE = 0x8765_4321_0F80, 4
BUILD_HASH = 0x0123_4567_89AB_CDEF


def run_top(bench, cores=3, only=None, core_parameters=None):
    parameters = {"Cores": cores, "Family": 255, "Variants": 3, "BuildHash": f"64'd{BUILD_HASH}"}
    defines = {"KEMPOOL_CORE": "echo_core"}
    if core_parameters:
        defines["KEMPOOL_CORE_PARAMS"] = core_parameters
    run("kempool_top", bench, parameters=parameters, defines=defines, only=only)


def noise(count):
    return [random.getrandbits(64) for _ in range(count)]


def as_bytes(words):
    return b"".join(word.to_bytes(8, "little") for word in words)


@dataclass
class Job:
    op: str
    in0: list
    in1: list = field(default_factory=list)
    out_words: int | None = None  # as many as the input, unless given
    variant: int = 0
    status: Status = Status.OK  # expected
    from_key: bool = False  # `in1` lies in the key buffer
    edit: dict = field(default_factory=dict)  # changes to the descriptor

    def input(self):
        return as_bytes(self.in0 + self.in1)

    def output(self):
        words = self.in0 + self.in1
        count = len(words) if self.out_words is None else self.out_words
        if self.op != "copy":
            words = range(sum(words), sum(words) + count)
        return as_bytes((word + self.variant) % 2**64 for word in words)


def random_job(longest=60):
    in0, in1 = (noise(random.choice([0, 1, 16, random.randrange(longest)])) for _ in range(2))
    variant = random.getrandbits(1)
    from_key = random.random() < 0.3
    if random.getrandbits(1):
        return Job("copy", in0, in1, variant=variant, from_key=from_key)
    out_words = random.choice([0, 4, random.randrange(longest)])
    return Job("sum", in0, in1, out_words, variant, from_key=from_key)


class Batch:
    """Lays jobs out with random gaps. Jobs that are given the same list share one segment."""

    def __init__(self, jobs):
        self.jobs, self.descriptors, self.key = jobs, [], []
        inputs, placed = noise(len(jobs) * DESCRIPTOR.size // 8), {}
        out_end = len(jobs) * COMPLETION.size // 8
        for job in jobs:
            for segment, buffer in (
                (job.in1, self.key if job.from_key else inputs),
                (job.in0, inputs),
            ):
                if id(segment) not in placed:
                    buffer.extend(noise(random.randrange(3)))
                    placed[id(segment)] = len(buffer)
                    buffer.extend(segment)
            out_offset, out_words = out_end + random.randrange(3), len(job.output()) // 8
            out_end, tag = out_offset + out_words, random.getrandbits(32)
            self.descriptors.append(
                Descriptor(
                    tag,
                    ECHO["operations"][job.op]["code"],
                    job.variant,
                    job.from_key,
                    *(placed[id(job.in0)], len(job.in0), placed[id(job.in1)], len(job.in1)),
                    *(out_offset, out_words),
                    sum_input=tag >> 31,
                )._replace(**job.edit)
            )
        self._payload = as_bytes(inputs)[len(jobs) * DESCRIPTOR.size :]
        # Just below a 4 GB boundary, so that the buffers cross it and a 4 KB one.
        key, *addresses = (
            n * 2**32 - 128 * random.randint(1, 4) for n in random.sample(range(1, 2**15), 3)
        )
        self.entry = RingEntry(*addresses, len(inputs), out_end, len(jobs), len(self.key), key)

    @classmethod
    def twice(cls, jobs):
        """Each job as two equal descriptors, which share their output too."""
        batch = cls([job for job in jobs for _ in range(2)])
        firsts = batch.descriptors[::2]
        batch.descriptors = [d._replace(sum_input=1) for d in firsts for _ in range(2)]
        return batch

    def input(self):
        return b"".join(descriptor.pack() for descriptor in self.descriptors) + self._payload

    def input_address(self, offset):
        return self.entry.input_address + 8 * offset

    def in1_address(self, descriptor, word):
        base = self.entry.key_address if descriptor.in1_from_key else self.entry.input_address
        return base + 8 * (descriptor.in1_offset + word)

    def output_address(self, offset):
        return self.entry.output_address + 8 * offset

    def allowed(self):
        """The addresses that the shell may read, and those that it may write."""
        reads = set(range(len(self.jobs) * DESCRIPTOR.size // 8))
        writes = set(range(len(self.jobs) * COMPLETION.size // 8))
        seconds = set()
        for job, d in zip(self.jobs, self.descriptors, strict=True):
            if job.status != Status.BAD_DESCRIPTOR:
                reads.update(range(d.in0_offset, d.in0_offset + d.in0_words))
                seconds.update(self.in1_address(d, word) for word in range(d.in1_words))
                writes.update(range(d.out_offset, d.out_offset + d.out_words))
        return seconds.union(map(self.input_address, reads)), set(map(self.output_address, writes))

    def results(self, memory):
        """Each job with its descriptor, and its completion and output as they lie in memory."""
        buffer = memory.read(self.entry.output_address, 8 * self.entry.output_words)
        completions = [Completion.unpack(buffer, index) for index in range(len(self.jobs))]
        outputs = [buffer[8 * d.out_offset :][: 8 * d.out_words] for d in self.descriptors]
        return list(zip(self.jobs, self.descriptors, completions, outputs, strict=True))

    def check(self, memory):
        """Checks every completion and output, and returns the completions."""
        results = self.results(memory)
        completions = [completion for _, _, completion, _ in results]
        assert [Status(c.status) for c in completions] == [job.status for job in self.jobs]
        for job, d, completion, output in results:
            summed = d.sum_input and job.status == Status.OK
            assert completion.tag == (input_checksum(d, job.input()) if summed else d.tag)
            if job.status == Status.OK:
                assert output == job.output()
                assert completion.checksum == checksum(d.tag, output)
        return completions


class Host:
    def __init__(self, dut, memory):
        self.dut, self.memory = dut, memory
        logging.getLogger("cocotb.kempool_top").setLevel(logging.WARNING)
        bus = AxiLiteBus.from_prefix(dut, "s_axi", case_insensitive=False)
        self.bus = AxiLiteMaster(bus, dut.clk_i, dut.rst_ni, reset_active_level=False)

    @classmethod
    async def start(cls, dut, make_memory):
        """Resets the shell and sets up its ring. `make_memory` is given the top level."""
        idle = ["awvalid", "wvalid", "arvalid"]
        await start(dut, m_axi_rvalid=0, m_axi_bvalid=0, **{f"s_axi_{name}": 0 for name in idle})
        host = cls(dut, make_memory(dut))
        await host.set_up()
        return host

    async def set_up(self):
        await self.write(Register.RING_ADDRESS_LO, RING % 2**32)
        await self.write(Register.RING_ADDRESS_HI, RING >> 32)
        await self.write(Register.RING_SIZE, RING_SIZE)
        await self.wait_for(Register.STATUS, 0)

    async def read(self, register):
        answer = await self.bus.read(register, 4)
        assert answer.resp == AxiResp.OKAY
        return int.from_bytes(answer.data, "little")

    async def write(self, register, value):
        assert (await self.bus.write(register, value.to_bytes(4, "little"))).resp == AxiResp.OKAY

    async def pause(self, cycles):
        await Timer(10 * cycles, "ns")

    async def wait_for(self, register, value, cycles=50_000):
        for _ in range(cycles // 40):
            if await self.read(register) == value:
                return
            await self.pause(40)
        raise AssertionError(f"{register.name} never read {value}")

    async def submit(self, batch, entry=None):
        """Rings for a batch, with other bytes for its ring entry if given. Returns its number."""
        count = await self.read(Register.DOORBELL)
        self.memory.write(batch.entry.input_address, batch.input())
        self.memory.write(batch.entry.key_address, as_bytes(batch.key))
        self.memory.write(RING + count % RING_SIZE * RING_ENTRY.size, entry or batch.entry.pack())
        await self.write(Register.DOORBELL, 1)
        return count + 1

    async def finish(self, batch, entry=None):
        limit = 50_000 + 2 * (batch.entry.input_words + batch.entry.key_words)
        await self.wait_for(Register.COMPLETED, await self.submit(batch, entry), limit)

    async def run(self, batch):
        """Runs a batch on a `Dram`, and checks its results and every access that it made."""
        dram = self.memory
        for log in dram.reads, dram.writes, dram.requests:
            log.clear()
        await self.finish(batch)
        assert not dram.busy
        may_read, may_write = batch.allowed()
        assert {at for _, at in dram.reads[RING_ENTRY.size // 8 :]} <= may_read
        assert {at for _, at in dram.writes} <= may_write
        answered = {at: cycle for cycle, at in dram.writes}
        requested = {at: cycle for cycle, at in dram.requests}
        assert len(answered) == len(dram.writes), "a word was written twice"
        for index, (job, d) in enumerate(zip(batch.jobs, batch.descriptors, strict=True)):
            if job.status == Status.OK and d.out_words:
                last = answered[batch.output_address(d.out_offset + d.out_words - 1)]
                assert last < requested[batch.output_address(2 * index)]
        return batch.check(dram)

    async def take_errors(self):
        errors = await self.read(Register.ERRORS)
        await self.write(Register.ERRORS, errors)
        return errors
