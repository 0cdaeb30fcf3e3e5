"""The lane, with the bench playing its core."""

import random
import zlib

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotb.utils import get_sim_time
from host import as_bytes
from ports import SEGMENT_BITS, Reader, Writer, segment, word_at

from harness import Sink, Source, reset, run, start, until
from kempool_accel.abi import Completion, Status


def test_shell_lane():
    run("shell_lane", __file__, parameters={"Index": 5})


SLOT, TAG = 6, 0xDEAD_BEEF
IN0, IN1, OUT = range(1003, 1040), range(77, 81), range(509, 550)
INPUT_SUM = zlib.crc32(as_bytes(map(word_at, [*IN0, *IN1])), TAG ^ 0x0403)
OUTPUT_SUM = zlib.crc32(as_bytes(range(len(OUT))), TAG)


class Bench:
    def __init__(self, dut):
        self.dut, self.reader, self.writer = dut, Reader(dut, "read_"), Writer(dut, "write_")
        self.input = Sink(dut, "core_in", stall=0.3, stable=False)
        self.output = Source(dut, "core_out", stall=0.3)

    @classmethod
    async def start(cls, dut):
        bench = cls(dut)
        low = ["wipe_i", "start_i", "job_limit_i", "write_error_i", "core_done_i"]
        await start(dut, core_job_ready_i=1, **dict.fromkeys(low, 0))
        return bench

    async def pulse(self, name):
        self.dut[name].value = 1
        await RisingEdge(self.dut.clk_i)
        self.dut[name].value = 0

    async def submit(self, status=Status.OK, sum_input=1):
        job, sizes = 0, (len(IN0) + len(IN1), len(OUT))
        fields = [
            status,
            SLOT,
            TAG,
            3,
            4,
            sum_input,
            *sizes,
            *(segment(s[0], len(s)) for s in (IN0, IN1, OUT)),
        ]
        widths = 8, 24, 32, 8, 8, 1, 24, 24, *[SEGMENT_BITS] * 3
        for value, bits in zip(fields, widths, strict=True):
            job = job << bits | value
        self.writer.memory.clear()
        self.dut.job_i.value = job
        await self.pulse("start_i")
        self.dut.job_i.value = 0

    async def work(self, words=None):
        """Takes the job and its input, and gives output. Returns the cycles that this took."""
        await until(self.dut, self.dut.core_job_valid_o)
        began = get_sim_time("ns")
        assert (self.dut.core_op_o.value, self.dut.core_variant_o.value) == (3, 4)
        assert await self.input.take(len(IN0) + len(IN1)) == list(map(word_at, [*IN0, *IN1]))
        self.output.put(range(words or len(OUT)))
        for _ in range(words or len(OUT)):
            await until(self.dut, self.dut.core_out_valid_i)
        return (get_sim_time("ns") - began) // 10

    async def finish(self, status):
        await ClockCycles(self.dut.clk_i, 3)
        self.dut.core_status_i.value = int(status)
        await self.pulse("core_done_i")

    async def completion(self):
        await until(self.dut, self.dut.idle_o)
        memory = self.writer.memory
        assert list(memory)[-2:] == [SLOT, SLOT + 1]
        assert set(memory) <= {SLOT, SLOT + 1, *OUT}
        return Completion.unpack((memory[SLOT] | memory[SLOT + 1] << 64).to_bytes(16, "little"))

    async def run_good_job(self):
        self.input.words.clear()
        sum_input = random.getrandbits(1)
        await self.submit(sum_input=sum_input)
        cycles = await self.work()
        await self.finish(Status.OK)
        tag = INPUT_SUM if sum_input else TAG
        assert await self.completion() == (tag, Status.OK, 5, cycles, OUTPUT_SUM)
        assert [self.writer.memory[at] for at in OUT] == list(range(len(OUT)))


@cocotb.test()
async def a_reset_in_mid_job_leaves_nothing_behind(dut):
    bench = await Bench.start(dut)
    for _ in range(6):
        await bench.submit()
        bench.output.put(range(100, 130))
        await ClockCycles(dut.clk_i, random.randint(1, 60))
        await reset(dut)
        await bench.run_good_job()


@cocotb.test()
async def a_bad_descriptor_gets_only_its_completion(dut):
    bench = await Bench.start(dut)
    await bench.submit(Status.BAD_DESCRIPTOR)
    assert (await bench.completion())[:4] == (TAG, Status.BAD_DESCRIPTOR, 5, 0)
    assert (bench.reader.offsets, bench.writer.offsets) == ([], [SLOT, SLOT + 1])


@cocotb.test()
async def a_failed_job_resets_the_core_and_spares_the_next(dut):
    bench = await Bench.start(dut)

    async def too_little():
        await bench.work(len(OUT) - 1)
        await bench.finish(Status.OK)

    async def too_much():
        await bench.work(len(OUT) + 1)

    async def input_unread():
        bench.input.stall = 1
        await until(dut, dut.core_job_valid_o)
        bench.output.put(range(len(OUT)))
        for _ in OUT:
            await until(dut, dut.core_out_valid_i)
        await bench.finish(Status.OK)
        bench.input.stall = 0.3

    async def refusal():
        await until(dut, dut.core_job_valid_o)
        await bench.finish(Status.BAD_LENGTH)

    async def write_error():
        await bench.work()
        await bench.pulse("write_error_i")

    async def read_error():
        bench.reader.bad = {IN1[-1]}

    async def silence():
        dut.job_limit_i.value = 500

    for misbehave, status in [
        (too_little, Status.CORE_FAULT),
        (too_much, Status.CORE_FAULT),
        (input_unread, Status.CORE_FAULT),
        (refusal, Status.BAD_LENGTH),
        (write_error, Status.BUS_ERROR),
        (read_error, Status.BUS_ERROR),
        (silence, Status.TIMEOUT),
    ]:
        await bench.submit()
        await misbehave()
        await until(dut, dut.core_abort_o)
        completion = await bench.completion()
        assert (completion.tag, completion.status, completion.checksum) == (TAG, status, 0)
        bench.reader.bad = set()
        await bench.run_good_job()
