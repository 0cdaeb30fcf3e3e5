"""The controller that every core shares, with and without its spare cycles around a wipe."""

import cocotb
import pytest
from cocotb.triggers import ClockCycles, FallingEdge

from harness import reset, run, start
from kempool_accel.abi import Status

LAST = 5
PULSES = "job_valid_i", "judge_i", "amend_i", "finish_i", "rewipe_i"


@pytest.mark.parametrize("late", ["1'b0", "1'b1"])
def test_control(late):
    run("core_control", __file__, parameters={"AddrBits": 3, "LateWipe": late, "LateReady": late})


async def cycle(dut, **inputs):
    """Gives the inputs for one rising edge, and returns after it."""
    for name, value in (dict.fromkeys(PULSES, 0) | inputs).items():
        dut[name].value = value
    await FallingEdge(dut.clk_i)


async def sees_a_wipe(dut, then_ready):
    late, seen = int(dut.LateWipe.value), []
    for _ in range(LAST + 5):
        address = int(dut.wipe_addr_o.value) if dut.wipe_o.value else None
        seen.append("ready" if dut.job_ready_o.value else address)
        await cycle(dut)
    expected = [*[None] * late, *range(LAST + 1), *[None] * late]
    assert seen == expected + ["ready" if then_ready else None] * (len(seen) - len(expected))


async def started(dut):
    await start(dut, wipe_last_i=LAST, verdict_i=0, amended_i=0, **dict.fromkeys(PULSES, 0))
    await FallingEdge(dut.clk_i)
    await sees_a_wipe(dut, then_ready=True)


@cocotb.test()
async def a_job_is_amended_wiped_within_and_wiped_after(dut):
    await started(dut)
    await cycle(dut, job_valid_i=1)
    await cycle(dut, judge_i=1, verdict_i=Status.OK)
    assert (dut.status_o.value, dut.done_o.value, dut.job_ready_o.value) == (Status.OK, 0, 0)
    await cycle(dut, rewipe_i=1)
    await sees_a_wipe(dut, then_ready=False)
    await cycle(dut, amend_i=1, amended_i=Status.INVALID_CIPHERTEXT)
    assert not dut.done_o.value
    await cycle(dut, finish_i=1)
    assert (dut.status_o.value, dut.done_o.value) == (Status.INVALID_CIPHERTEXT, 1)
    await cycle(dut)
    assert (dut.status_o.value, dut.done_o.value) == (Status.PENDING, 0)
    await sees_a_wipe(dut, then_ready=True)


@cocotb.test()
async def a_bad_verdict_ends_the_job_and_a_reset_starts_the_wipe_again(dut):
    await started(dut)
    await cycle(dut, job_valid_i=1, judge_i=1, verdict_i=Status.BAD_LENGTH)
    assert (dut.status_o.value, dut.done_o.value) == (Status.BAD_LENGTH, 1)
    await cycle(dut)
    await ClockCycles(dut.clk_i, 3)
    await reset(dut)
    await FallingEdge(dut.clk_i)
    await sees_a_wipe(dut, then_ready=True)
