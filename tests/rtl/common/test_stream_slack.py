"""stream_slack, behind a source that acts on `room_o` a cycle late."""

import random

import cocotb
from cocotb.triggers import RisingEdge

from harness import Sink, run, start


def test_slack():
    run("stream_slack", __file__, parameters={"Width": 16})


@cocotb.test()
@cocotb.parametrize(stalls=[(0.0, 0.0), (0.0, 0.5), (0.0, 0.9), (0.4, 0.4)])
async def loses_no_word_and_no_cycle(dut, stalls):
    sink, sent, cycles = Sink(dut, "out", stalls[1]), 0, 0
    await start(dut, in_valid_i=0)
    while len(sink.words) < 300:
        await RisingEdge(dut.clk_i)
        dut.in_valid_i.value = sending = bool(dut.room_o.value) and random.random() >= stalls[0]
        dut.in_data_i.value = sent if sending else random.getrandbits(16)
        sent, cycles = sent + sending, cycles + 1
    assert sink.words[:300] == [*range(300)]
    assert any(stalls) or cycles <= 300 + 4
