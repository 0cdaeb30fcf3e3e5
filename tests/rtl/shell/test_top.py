"""The top level doing what it should: registers, batches, the ring and the counters."""

import itertools
import random
from functools import partial

import cocotb
import pytest
from cocotbext.axi import AxiBus, AxiRam
from dram import Dram
from host import BUILD_HASH, ECHO, RING_SIZE, Batch, Host, Job, noise, random_job, run_top

from kempool_accel.abi import (
    ABI_VERSION,
    MAGIC,
    STAGES,
    ErrorFlag,
    FeatureFlag,
    Register,
    StateFlag,
)


def test_top():
    run_top(__file__, only=r"\.(?!long_)")


@pytest.mark.parametrize("cores", [1, 9])
def test_other_core_counts(cores):
    run_top(__file__, cores, only="random_batches|identity")


def test_sustained_rate():
    # With ML-KEM-768's encapsulation in mind: 1,500 cycles a job in all, then the core's wipe.
    run_top(__file__, only="long_jobs", core_parameters=".ThinkCycles(1205),.WipeCycles(260)")


@pytest.mark.full
def test_megabytes():
    run_top(__file__, only="long_megabyte")


@cocotb.test()
async def identity(dut):
    host = await Host.start(dut, Dram)
    expected = {
        Register.MAGIC: MAGIC,
        Register.ABI_VERSION: ABI_VERSION,
        Register.FAMILY: 255,
        Register.CORES: int(dut.Cores.value),
        Register.VARIANTS: 3,
        Register.BUILD_HASH_LO: BUILD_HASH % 2**32,
        Register.BUILD_HASH_HI: BUILD_HASH >> 32,
        Register.ERRORS: 0,
        Register.FEATURES: FeatureFlag.INPUT_CHECKSUM,
    }
    assert {register: await host.read(register) for register in expected} == expected


@cocotb.test()
async def random_batches(dut):
    host = await Host.start(dut, Dram)
    for latency, stall in ((1, 1), 0.0), ((20, 100), 0.2), ((1, 10), 0.7):
        host.memory.latency, host.memory.stall = latency, stall
        await host.run(Batch([random_job() for _ in range(14)]))
    assert await host.take_errors() == 0


@cocotb.test()
async def on_an_independent_memory_model(dut):
    def make_ram(dut):
        bus = AxiBus.from_prefix(dut, "m_axi", case_insensitive=False)
        return AxiRam(bus, dut.clk_i, dut.rst_ni, reset_active_level=False, size=2**48)

    host = await Host.start(dut, make_ram)
    for side in host.memory, host.bus:
        writes, reads = side.write_if, side.read_if
        channels = writes.aw_channel, writes.w_channel, writes.b_channel
        for channel in *channels, reads.ar_channel, reads.r_channel:
            channel.set_pause_generator(random.random() < 0.3 for _ in itertools.count())
    batch = Batch([random_job(100) for _ in range(12)])
    await host.finish(batch)
    batch.check(host.memory)


@cocotb.test()
async def jobs_share_a_key_and_fill_the_fifos(dut):
    host = await Host.start(dut, partial(Dram, stall=0.1))
    key = noise(600)
    await host.run(Batch([Job("sum", key, noise(4), out_words=700) for _ in range(3)]))
    await host.run(Batch([Job("sum", noise(4), key, 9, from_key=True) for _ in range(3)]))


@cocotb.test()
async def two_runs_of_a_job_share_one_output(dut):
    host = await Host.start(dut, partial(Dram, latency=(1, 60), stall=0.2))
    batch = Batch.twice([random_job(100) for _ in range(8)])
    await host.finish(batch)
    first, second, *_ = batch.check(host.memory)
    assert (first.core, second.core) == (0, 1)
    assert {at for _, at in host.memory.writes} == batch.allowed()[1]
    assert await host.take_errors() == 0


@cocotb.test()
async def the_ring_fills_and_wraps(dut):
    host = await Host.start(dut, Dram)
    await host.run(Batch([]))
    for lap in range(2):
        batches = [Batch([random_job()]) for _ in range(RING_SIZE)]
        for batch in batches:
            await host.submit(batch)
        await host.write(Register.DOORBELL, 1)
        assert await host.take_errors() == ErrorFlag.BAD_DOORBELL
        assert await host.read(Register.STATUS) == StateFlag.BUSY
        for number, batch in enumerate(batches, start=2 + lap * RING_SIZE):
            await host.wait_for(Register.COMPLETED, number)
            batch.check(host.memory)
        assert await host.read(Register.STATUS) == 0


async def streams_a_word_a_cycle(dut, sizes):
    host = await Host.start(dut, Dram)
    for size, from_key in itertools.product(sizes, (False, True)):
        segments = sorted([noise(size - 4), noise(4)], key=len, reverse=not from_key)
        [completion] = await host.run(Batch([Job("copy", *segments, from_key=from_key)]))
        cocotb.log.info("%d words in %d cycles", size, completion.cycles)
        # A first or last burst of under three words leaves the bus idle for a cycle or two.
        assert size <= completion.cycles <= size + 6
        assert completion.core == 0


@cocotb.test()
async def a_lone_job_streams_a_word_a_cycle(dut):
    await streams_a_word_a_cycle(dut, [8, 152, 3000])


@cocotb.test()
async def long_megabyte_job(dut):
    await streams_a_word_a_cycle(dut, [2**18 + 5])


@cocotb.test()
async def counters_describe_the_last_job_and_batch(dut):
    host = await Host.start(dut, Dram)
    await host.run(Batch([Job("copy", noise(40))]))
    before = await host.read(Register.CYCLES_LO), host.memory.cycle
    [completion] = await host.run(Batch([Job("sum", noise(100), out_words=30)]))
    after = await host.read(Register.CYCLES_LO), host.memory.cycle
    assert after[0] - before[0] == after[1] - before[1]

    counts = [await host.read(Register.STAGE_CYCLES + 4 * stage) for stage in range(STAGES)]
    assert sum(counts) == completion.cycles
    stages = dict(zip(ECHO["stages"], counts, strict=False))
    assert (stages["copy"], stages["think"], stages["emit"]) == (0, 21, 30)
    assert 101 <= stages["absorb"] <= 103

    on_the_bus = host.memory.writes[-1][0] - host.memory.reads[0][0]
    # Two cycles to put the first address on the bus, and three to see that all is over.
    assert await host.read(Register.BATCH_CYCLES) == 2 + on_the_bus + 3


@cocotb.test()
async def timing_depends_on_no_data(dut):
    host = await Host.start(dut, Dram)
    traces = []
    for fill in noise, lambda count: [0] * count, lambda count: [2**64 - 1] * count:
        jobs = [Job(op, fill(37), fill(4)) for op in ("copy", "sum") * 2]
        state = random.getstate()
        random.seed(0)  # the same layout each time
        batch = Batch(jobs)
        random.setstate(state)
        completions = await host.run(batch)
        begin = host.memory.reads[0][0]
        accesses = [(cycle - begin, at) for cycle, at in host.memory.reads[8:] + host.memory.writes]
        traces.append((accesses, [completion.cycles for completion in completions]))
    assert traces[0] == traces[1] == traces[2]


@cocotb.test()
async def long_jobs_keep_every_core_busy(dut):
    host = await Host.start(dut, Dram)
    jobs = [Job("sum", noise(148), noise(4), out_words=140) for _ in range(64)]
    completions = await host.run(Batch(jobs))
    assert [c.core for c in completions] == [index % 3 for index in range(64)]
    # The cores start together and share the bus; once they have spread out, none waits for it.
    assert all(c.cycles <= 1500 for c in completions[32:])
    cycles = await host.read(Register.BATCH_CYCLES)
    cocotb.log.info("%d cycles for the batch, %.1f a job", cycles, cycles / len(jobs))
    # Core 0 has 22 jobs and 21 wipes; the batch's start and end can't be hidden.
    assert cycles <= 22 * 1500 + 21 * 264 + 800
