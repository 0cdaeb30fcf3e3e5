"""The threshold on both sides of every rung of every configuration."""

import random

import cocotb
import ldpc_model as model
from cocotb.triggers import ClockCycles, RisingEdge

from harness import run, start
from harness.wiping import wipe

WIDTH = 128


def test_threshold():
    run("ldpc_threshold", __file__, parameters={"Width": WIDTH})


@cocotb.test()
async def every_rung(dut):
    await start(dut, valid_i=0)
    await wipe(dut, 2)
    for code in model.CODES.values():
        dut.p_i.value, dut.ladder_i.value = code.p, code.packed_ladder
        for weight in {1, code.p, *code.ladder, *(max(rung - 1, 0) for rung in code.ladder)}:
            syndrome = model.rotate((1 << weight) - 1, random.randrange(code.p), code.p)
            for at in range(0, code.p, WIDTH):
                dut.valid_i.value, dut.first_i.value = 1, at == 0
                dut.data_i.value = (syndrome >> at) % 2**WIDTH
                await RisingEdge(dut.clk_i)
            dut.valid_i.value, dut.data_i.value = 0, random.getrandbits(WIDTH)
            await ClockCycles(dut.clk_i, 2)
            assert dut.zero_o.value == dut.clean_o.value == (weight == 0)
            await ClockCycles(dut.clk_i, 2)
            assert dut.threshold_o.value == code.threshold(weight)
