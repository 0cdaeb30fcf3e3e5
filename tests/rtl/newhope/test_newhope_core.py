"""The whole NewHope core against the model."""

import random

import cocotb
import newhope_model as model
import pytest
from cocotb.triggers import ClockCycles

from harness import Sink, Source, reset, run, start, until
from harness.wiping import differences, snapshot
from harness.words import to_bytes, to_words
from kempool_accel.abi import Status


def test_core():
    run("newhope_core", __file__, rules=["core_rules"])


def test_the_width_of_the_time_preset():
    run("newhope_core", __file__, parameters={"Butterflies": 16}, only="every_operation")


@pytest.mark.full
@pytest.mark.parametrize("butterflies", [4, 16])
def test_other_widths(butterflies):
    run("newhope_core", __file__, parameters={"Butterflies": butterflies})


class Core:
    def __init__(self, dut, stall):
        self.dut = dut
        self.jobs = Source(dut, "job", data=("op", "variant", "in_words", "out_words"))
        self.input = Source(dut, "in", stall)
        self.output = Sink(dut, "out", stall)

    async def begin(self, op, data, expected):
        await self.jobs.send([(op, 1, len(data) // 8, len(expected) // 8)])
        self.input.put(to_words(data))

    async def run(self, op, data, expected):
        """The job's status and output. Its cycles are left in `self.cycles`."""
        await self.begin(op, data, expected)
        self.cycles = await until(self.dut, self.dut.done_o, 30_000)
        output = await self.output.take(len(self.output.words))
        return int(self.dut.status_o.value), to_bytes(output)

    async def check(self, op, data, expected):
        status, output = await self.run(op, data, expected)
        pairs = enumerate(zip(to_words(output), to_words(expected), strict=True))
        assert (op, status, [at for at, (a, b) in pairs if a != b]) == (op, Status.OK, [])
        assert not self.input.pending


async def started(dut, stall=0.0):
    core = Core(dut, stall)
    await start(dut)
    return core


@cocotb.test()
async def every_operation_under_stalls(dut):
    core = await started(dut)
    for op, stalls in zip(model.OPS, [(0.9, 0.5), (0.3, 0.7), (0.6, 0.9)], strict=True):
        core.input.stall, core.output.stall = stalls
        await core.check(op, *model.job(op))


@cocotb.test()
async def cycles_depend_on_the_operation_alone(dut):
    core = await started(dut)
    for op in model.OPS:
        data, expected = model.job(op)
        await core.check(op, data, expected)
        cycles, zeros = core.cycles, bytes(len(data))
        await core.check(op, zeros, model.answer(op, zeros))
        dut._log.info("operation %d takes %d cycles", op, cycles)
        assert core.cycles == cycles


@cocotb.test()
async def a_coefficient_of_q_gives_a_status_and_no_output(dut):
    core = await started(dut)
    for op, offset, status in [
        (model.ENCAP, 32, Status.INVALID_PUBLIC_KEY),
        (model.DECAP, 0, Status.INVALID_PRIVATE_KEY),
        (model.DECAP, 1792, Status.INVALID_CIPHERTEXT),
    ]:
        (data, expected), cycles = model.job(op), set()
        for index, value in (0, 16383), (1023, model.Q):
            poly = model.residues()
            poly[index] = value
            bad = data[:offset] + model.pack(poly) + data[offset + 1792 :]
            assert await core.run(op, bad, expected) == (status, b"")
            cycles.add(core.cycles)
            await reset(dut)
        assert len(cycles) == 1


@cocotb.test()
async def bad_jobs_touch_nothing(dut):
    core = await started(dut)
    core.input.put([1])
    for header, status in [
        ((0, 1, 480, 4), Status.UNSUPPORTED),
        ((4 + model.DECAP, 1, 480, 4), Status.UNSUPPORTED),
        ((model.DECAP, 3, 480, 4), Status.UNSUPPORTED),
        ((model.DECAP, 1, 480 + 512, 4), Status.BAD_LENGTH),
        ((model.KEYGEN, 1, 8, 451), Status.BAD_LENGTH),
    ]:
        core.jobs.put([header])
        await until(dut, dut.done_o, 600)
        assert dut.status_o.value == status
    assert core.input.pending
    assert not core.output.words


@cocotb.test()
async def reset_in_mid_job(dut):
    core = await started(dut, 0.2)
    for aborted, op in (model.KEYGEN, model.DECAP), (model.DECAP, model.ENCAP):
        await core.begin(aborted, *model.job(aborted))
        await ClockCycles(dut.clk_i, random.randrange(20, 1000))
        await reset(dut)
        await core.check(op, *model.job(op))


@cocotb.test()
async def nothing_stays(dut):
    """Two jobs that differ in every byte leave the same state, whether they end or are reset."""
    core = await started(dut)
    for op, abort_at in (model.ENCAP, None), (model.ENCAP, 2000), (model.DECAP, 1200):
        states = []
        for _ in range(2):
            await reset(dut)
            if abort_at:
                await core.begin(op, *model.job(op))
                await ClockCycles(dut.clk_i, abort_at)
                await reset(dut)
            else:
                await core.check(op, *model.job(op))
            for name in ("in_data", "job_op", "job_variant", "job_in_words", "job_out_words"):
                dut[f"{name}_i"].value = 0
            await until(dut, dut.job_ready_o)
            states.append(snapshot(dut))
        assert differences(*states) == []
