"""The top level when software, memory or a core misbehaves, and when it is wiped or reset."""

import random
from dataclasses import replace
from functools import partial

import cocotb
from cocotb.triggers import FallingEdge
from dram import Dram
from host import RING, RING_SIZE, Batch, Host, Job, as_bytes, noise, random_job, run_top

from harness import reset, until
from kempool_accel.abi import (
    MAX_WORDS,
    ErrorFlag,
    Register,
    StateFlag,
    Status,
    checksum,
    input_checksum,
)


def test_top_faults():
    run_top(__file__)


def quick(dut):
    return Dram(dut, latency=(1, 12), stall=0.2)


def between_good_jobs(jobs):
    return [job for bad in jobs for job in (random_job(20), bad)] + [random_job(20)]


def data_left_in(dut):
    """The names of the shell's data RAMs and registers that are not all zero."""
    shell = dut.u_shell
    places = [shell.beat_data, dut.m_axi_wdata]
    for index in range(int(dut.Cores.value)):
        lane = shell.g_lane[index].u_lane
        for unit in lane.u_input_sum, lane.u_output_sum:
            places += [unit.word_q, unit.sum_o]
        for fifo in lane.u_fetch.u_fifo, lane.u_store.u_fifo:
            places += [fifo.out_data_o, *fifo.u_ram.mem_q]
    return [place._path for place in places if int(place.value)]


@cocotb.test()
async def bad_descriptors_touch_nothing(dut):
    host = await Host.start(dut, quick)
    jobs = [Job("sum", noise(5), noise(5), 5, status=Status.BAD_DESCRIPTOR) for _ in range(13)]
    batch = Batch(between_good_jobs(jobs))
    entry = batch.entry
    edits = [
        {"in0_offset": entry.input_words - 4},
        {"in1_offset": entry.input_words - 4},
        {"out_offset": entry.output_words - 4},
        {"out_offset": 2 * entry.jobs - 1},
        {"out_offset": 0},
        {"in0_offset": 2**32 - 2},
        {"in1_offset": 2**24},
        {"out_offset": MAX_WORDS - 1},
        {"in0_words": 2**24 + 5},
        {"in1_words": MAX_WORDS},
        {"in1_words": 2**24},
        {"out_words": 2**32 - 1},
        {"out_words": 2**31},
    ]
    for index, edit in zip(range(1, entry.jobs, 2), edits, strict=True):
        batch.descriptors[index] = batch.descriptors[index]._replace(**edit)
    await host.run(batch)
    assert await host.take_errors() == 0


@cocotb.test()
async def a_key_segment_is_bounded_by_the_key_alone(dut):
    host = await Host.start(dut, quick)
    key = noise(30)
    good = Job("sum", noise(200), key, 5, from_key=True)
    bad = replace(good, status=Status.BAD_DESCRIPTOR)
    batch = Batch([good, bad, bad, bad, bad, good])
    first = batch.descriptors[0].in1_offset
    edits = [
        {"in1_offset": first + 1},
        {"in1_words": 31},
        {"in1_offset": 2**24},
        {"in1_from_key": 3},
    ]
    for index, edit in enumerate(edits, 1):
        batch.descriptors[index] = batch.descriptors[index]._replace(**edit)
    await host.run(batch)

    without_key = Batch([bad, Job("copy", noise(50))])
    without_key.entry = without_key.entry._replace(key_words=0, key_address=0)
    await host.run(without_key)
    assert await host.take_errors() == 0

    batch = Batch([replace(good, status=Status.BUS_ERROR), Job("copy", noise(50))])
    host.memory.bad = {batch.in1_address(batch.descriptors[0], 29)}
    await host.run(batch)
    assert await host.take_errors() == ErrorFlag.BUS_READ


@cocotb.test()
async def bad_batches_are_refused(dut):
    host = await Host.start(dut, quick)
    batch = Batch([Job("copy", noise(9))])
    for edit in (
        {"output_address": batch.entry.output_address + 8},
        {"jobs": 1000},
        {"key_address": 8},
    ):
        await host.finish(batch, batch.entry._replace(**edit).pack())
        assert await host.take_errors() == ErrorFlag.BAD_BATCH
    assert not host.memory.writes
    assert all(RING <= at < RING + 64 * RING_SIZE for _, at in host.memory.reads)
    await host.run(batch)


@cocotb.test()
async def a_faulty_core_spoils_only_its_job(dut):
    host = await Host.start(dut, quick)
    await host.write(Register.JOB_LIMIT, 900)
    outcomes = {
        "reject": Status.INVALID_PUBLIC_KEY,
        "read_less": Status.CORE_FAULT,
        "write_less": Status.CORE_FAULT,
        "write_more": Status.CORE_FAULT,
        "no_status": Status.CORE_FAULT,
        "read_more": Status.TIMEOUT,
        "hang": Status.TIMEOUT,
    }
    jobs = [Job(op, noise(20), noise(3), 33, status=status) for op, status in outcomes.items()]
    jobs += [
        Job("reject", noise(600), status=Status.INVALID_PUBLIC_KEY),
        Job("write_more", noise(1), out_words=0, status=Status.CORE_FAULT),
        Job("copy", noise(300), edit={"op": 200}, status=Status.UNSUPPORTED),
        Job("copy", noise(9), edit={"variant": 9}, status=Status.UNSUPPORTED),
        Job("copy", noise(9), edit={"out_words": 8}, status=Status.BAD_LENGTH),
    ]
    await host.run(Batch(between_good_jobs(jobs)))
    assert await host.take_errors() == 0


@cocotb.test()
async def bus_errors_fail_only_their_job(dut):
    host = await Host.start(dut, quick)
    for side, flag in ("in0", ErrorFlag.BUS_READ), ("out", ErrorFlag.BUS_WRITE):
        jobs = [Job("copy", noise(100), status=Status.BUS_ERROR) for _ in range(3)]
        batch = Batch(between_good_jobs(jobs))
        address = batch.input_address if side == "in0" else batch.output_address
        for descriptor, word in zip(batch.descriptors[1::2], (0, 50, 99), strict=True):
            host.memory.bad.add(address(getattr(descriptor, f"{side}_offset") + word))
        await host.run(batch)
        assert await host.take_errors() == flag


@cocotb.test()
async def bus_errors_in_the_tables_never_hang(dut):
    host = await Host.start(dut, quick)
    batch = Batch([Job("copy", noise(9), status=Status.BUS_ERROR), Job("copy", noise(9))])
    host.memory.bad = {RING + 8}
    await host.finish(batch)
    assert await host.take_errors() == ErrorFlag.BUS_READ | ErrorFlag.BAD_BATCH
    assert not host.memory.writes

    host.memory.bad = {batch.input_address(3)}
    await host.run(batch)
    assert await host.take_errors() == ErrorFlag.BUS_READ

    host.memory.bad = {batch.output_address(0)}
    await host.finish(batch)
    assert await host.take_errors() == ErrorFlag.BUS_WRITE


@cocotb.test()
async def a_bit_that_spoils_both_runs_alike_fails_their_checksums(dut):
    host = await Host.start(dut, quick)

    async def stick(register):
        while True:
            await FallingEdge(dut.clk_i)
            register.value = int(register.value) & ~(1 << 62)

    for register in dut.u_shell.u_reader.beat_data_o, dut.u_shell.u_writer.m_axi_wdata:
        batch = Batch.twice([Job("copy", [word | 1 << 62 for word in noise(9)])])
        fault = cocotb.start_soon(stick(register))
        await host.finish(batch)
        fault.cancel()
        for job, d, done, output in batch.results(host.memory):
            assert done.status == Status.OK
            assert output == as_bytes(word & ~(1 << 62) for word in job.in0)
            sums = input_checksum(d, job.input()), checksum(d.tag, output)
            # The stuck bit is also bit 30 of `checksum`, which must not be all that gives it away.
            assert done.tag != sums[0] or (done.checksum ^ sums[1]) & ~(1 << 30)


@cocotb.test()
async def no_data_outlasts_reset_or_its_batch(dut):
    host = await Host.start(dut, quick)
    assert data_left_in(dut) == []
    await host.submit(Batch([Job("copy", noise(300)) for _ in range(3)]))
    await host.pause(400)
    assert len(data_left_in(dut)) > 100
    await until(dut, lambda: int(dut.u_shell.u_regs.completed_q.value))
    assert data_left_in(dut) == []


@cocotb.test()
async def a_wipe_ends_open_bursts_and_any_job(dut):
    host = await Host.start(dut, partial(Dram, latency=(5, 60), stall=0.2))
    was_busy = 0
    for delay in [1, 30, 90, *random.sample(range(150, 600), 5)]:
        for _ in range(2):
            await host.submit(Batch([Job("copy", noise(400)), Job("hang", noise(9)), random_job()]))
        await host.pause(delay)
        was_busy += host.memory.busy
        await host.write(Register.WIPE, 1)
        assert await host.read(Register.STATUS) == StateFlag.WIPING
        await host.wait_for(Register.STATUS, 0)
        assert not host.memory.busy
        assert data_left_in(dut) == []
        assert [await host.read(r) for r in (Register.DOORBELL, Register.COMPLETED)] == [0, 0]
    assert was_busy >= 4
    await host.run(Batch([random_job() for _ in range(4)]))
    assert await host.take_errors() == 0


@cocotb.test()
async def a_wipe_waits_for_memory_and_a_batch_for_the_wipe(dut):
    host = await Host.start(dut, quick)
    await host.submit(Batch([Job("copy", noise(400))]))
    await until(dut, dut.m_axi_wvalid)
    host.memory.stall = 1.0
    await host.write(Register.WIPE, 1)
    batch = Batch([random_job()])
    await host.submit(batch)
    await host.pause(600)
    assert await host.read(Register.STATUS) == StateFlag.WIPING | StateFlag.BUSY
    host.memory.stall = 0.0
    await host.wait_for(Register.COMPLETED, 1)
    batch.check(host.memory)


@cocotb.test()
async def reset_in_mid_job(dut):
    host = await Host.start(dut, quick)
    for delay in random.sample(range(10, 300), 3):
        await host.submit(Batch([Job("copy", noise(200)) for _ in range(4)]))
        await host.pause(delay)
        await reset(dut)
        await host.set_up()
        assert data_left_in(dut) == []
        await host.run(Batch([random_job() for _ in range(3)]))
