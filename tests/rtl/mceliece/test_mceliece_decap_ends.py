"""The two ends of decapsulation: the input's fields, and the verdict with its message."""

import random

import cocotb
import mceliece_model as model
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge
from decap_cases import key_for, split, wipe_all

from harness import Sink, Source, reset, run, start, until
from harness.words import to_bytes, to_words

M, T, N = 9, 11, 403
CONTROL_WIDTH, ROOT_WIDTH = 128, 16


def test_input():
    parameters = {"M": M, "T": T, "ControlWidth": CONTROL_WIDTH}
    run("mceliece_decap_input", __file__, parameters=parameters, only="input_")


def test_finish():
    parameters = {"M": M, "T": T, "N": N, "RootWidth": ROOT_WIDTH}
    run("mceliece_decap_finish", __file__, parameters=parameters, only="finish_")


@cocotb.test()
async def input_is_split_even_after_a_reset_in_mid_job(dut):
    key, source = key_for(M, T, N), Source(dut, "in", 0.3)
    goppa, control = Sink(dut, "goppa", 0.7), Sink(dut, "control", 0.7)
    columns = Sink(dut, "column", 0.4, data=("point", "weight"))
    await start(dut, wipe_i=0, rest_ready_i=0, text_addr_i=1)
    for cycles in (4, 60, 600):
        await wipe_all(dut)
        text = random.getrandbits(M * T)
        source.put([*split(text, M * T, 64), *to_words(model.prepare(key))])
        await ClockCycles(dut.clk_i, cycles)
    assert goppa.words[:T] == key.g[:-1]
    assert columns.words == [
        (a, w * (text >> i & 1)) for i, (a, w) in enumerate(model.columns(key))
    ]
    bits = int.from_bytes(key.control, "little")
    assert control.words == split(bits, 8 * len(key.control), CONTROL_WIDTH)
    assert dut.text_data_o.value == text >> 64
    assert dut.rest_valid_o.value
    assert list(source.pending) == split(key.s, N, 64)


@cocotb.test()
async def finish_accepts_only_t_matching_roots_in_the_support(dut):
    source = Source(dut, "s", 0.4)
    sink = Sink(dut, "hash", 0.4, data=("data", "last", "bytes"))
    await start(dut, roots_valid_i=0, error_valid_i=0)
    error = text = 0

    async def memories():
        while True:
            await RisingEdge(dut.clk_i)
            dut.error_data_i.value = error >> 64 * int(dut.error_addr_o.value) & 2**64 - 1
            await FallingEdge(dut.clk_i)
            dut.text_data_i.value = text >> 64 * int(dut.text_addr_o.value) & 2**64 - 1

    cocotb.start_soon(memories())
    for weight, last, mismatch, confirmed, accepted in [
        (T, N - 1, 0, 1, None),  # reset in mid-message
        (T, N - 1, 0, 1, True),
        (T, N - 1, 1, 1, False),
        (T, N - 1, 0, 0, False),
        (T - 1, N - 1, 0, 1, False),
        (T + 1, N - 1, 0, 1, False),
        (T, N, 0, 1, False),
        (T, 2**M - 1, 0, 1, False),
    ]:
        dut.error_valid_i.value = dut.checked_i.value = dut.mismatch_i.value = 0
        await reset(dut)
        error = model.vector([*random.sample(range(N - 1), weight - 1), last])
        s, text = random.getrandbits(N), random.getrandbits(M * T)
        source.put(split(s, N, 64))
        for beat in split(error, 2**M, ROOT_WIDTH):
            dut.roots_valid_i.value, dut.roots_i.value = 1, beat
            await RisingEdge(dut.clk_i)
        dut.roots_valid_i.value, dut.error_valid_i.value = 0, 1
        await ClockCycles(dut.clk_i, 20)
        dut.checked_i.value, dut.mismatch_i.value, dut.confirmed_i.value = 1, mismatch, confirmed
        await until(dut, lambda early=accepted is None: sink.words and (early or sink.words[-1][1]))
        if accepted is not None:
            vector = model.to_bytes(error if accepted else s, N)
            message = bytes([accepted]) + vector + model.to_bytes(text, M * T)
            assert to_bytes(word[0] for word in sink.words) == model.pad(message + b"\0")
            assert sink.words[-1][2] == len(message) % 8
            assert not source.pending
            await ClockCycles(dut.clk_i, 2)
            assert not dut.fault_o.value
