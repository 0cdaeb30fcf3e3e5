"""The sponge against hashlib."""

import hashlib
import random

import cocotb
from cocotb.triggers import ClockCycles

from harness import Sink, Source, reset, run, start, until
from harness.words import to_words

# By `function_e`: the function, its rate in bytes, and its output in words if that is fixed.
FUNCTIONS = [
    (hashlib.sha3_256, 136, 4),
    (hashlib.sha3_512, 72, 8),
    (hashlib.shake_128, 168, None),
    (hashlib.shake_256, 136, None),
    (hashlib.sha3_384, 104, 6),
]


def test_sponge():
    run("keccak_sponge", __file__, parameters={"TagBits": 4})


def message(function, length, count):
    """The words to send, and those to expect."""
    digest, _, fixed = FUNCTIONS[function]
    data, tag, count = random.randbytes(length), random.getrandbits(4), fixed or count
    answer = digest(data).digest() if fixed else digest(data).digest(8 * count)
    words = to_words(data + bytes(8 - length % 8))
    sent = [(word, function, 0, *(random.getrandbits(n) for n in (3, 8, 4))) for word in words]
    sent[-1] = (words[-1], function, 1, length % 8, count, tag)
    return sent, [(word, at == count - 1, tag) for at, word in enumerate(to_words(answer))]


async def started(dut, stall=0.0):
    source = Source(dut, "in", stall, ("data", "function", "last", "bytes", "words", "tag"))
    sink = Sink(dut, "out", stall, ("data", "last", "tag"))
    await start(dut)
    return source, sink


async def check(source, sink, messages):
    expected = []
    for sent, answer in messages:
        source.put(sent)
        expected += answer
    assert await sink.take(len(expected)) == expected


@cocotb.test()
@cocotb.parametrize(stall=[0.0, 0.6])
async def lengths_around_each_block_boundary(dut, stall):
    source, sink = await started(dut, stall)
    messages = [
        message(function, length, random.choice([1, rate // 8, rate // 8 + 1, 63]))
        for function, (_, rate, _) in enumerate(FUNCTIONS)
        for length in [*range(9), rate - 8, rate - 1, rate, rate + 1, 2 * rate - 1, 3 * rate]
    ]
    random.shuffle(messages)
    await check(source, sink, messages)


@cocotb.test()
async def input_and_output_overlap_the_rounds(dut):
    source, sink = await started(dut)
    for _ in range(5):
        source.put(message(2, 2 * 168 + 5, 63)[0])  # five permutations
    await sink.take(63)
    assert await until(dut, lambda: len(sink.words) == 4 * 63) <= 4 * (5 * 24 + 2) + 1


@cocotb.test()
async def a_message_may_start_in_the_cycle_after_a_reset(dut):
    source, sink = await started(dut)
    source.put(message(2, 300, 60)[0])
    await ClockCycles(dut.clk_i, 42)
    await reset(dut)
    [(word, function, last, length, count, tag)], answer = message(3, 7, 30)
    dut.in_data_i.value, dut.in_function_i.value, dut.in_last_i.value = word, function, last
    dut.in_bytes_i.value, dut.in_words_i.value, dut.in_tag_i.value = length, count, tag
    dut.in_valid_i.value = 1
    assert await until(dut, dut.in_ready_o) == 1
    dut.in_valid_i.value = 0
    assert await sink.take(30) == answer


@cocotb.test()
async def reset_in_mid_message(dut):
    source, sink = await started(dut, 0.3)
    for cycles in (5, 40, 90, 120):
        source.put(message(3, 300, 60)[0])
        await ClockCycles(dut.clk_i, cycles)
        await reset(dut)
        await ClockCycles(dut.clk_i, 2)  # The second edge shows what the first did.
        assert dut.state_q.value == 0
        assert not any(lane.value for lane in [*dut.block_q, *dut.outputs])
        await check(source, sink, [message(3, 140, 20)])
