"""The second drawing of the error, on streams that no seed would give."""

import random

import cocotb
import ldpc_model as model
from cocotb.triggers import ClockCycles, RisingEdge

from harness import Source, run, start, until
from harness.wiping import wipe
from harness.words import to_words


def test_redraw():
    run("ldpc_redraw", __file__)


def stream_of(code, candidates):
    """With noise in the bits that the sampler drops."""
    size = -(-code.draw_bits // 8)
    noisy = (value | random.getrandbits(24) << code.draw_bits for value in candidates)
    return b"".join((value % 256**size).to_bytes(size, "little") for value in noisy)


async def begin(dut, source, code, stream):
    await wipe(dut, 2048, dut.wipe_addr_i)
    dut.draw_i.value = ((code.p << 17 | code.n0 * code.p) << 9 | code.t) << 5 | code.draw_bits
    dut.error_words_i.value = code.n0 * code.words
    await ClockCycles(dut.clk_i, 2)
    words = to_words(stream)
    source.put((word, at == len(words) - 1) for at, word in enumerate(words))


async def judge(dut, source, code, stream, error):
    """The verdict, and the cycles that the drawing took."""
    await begin(dut, source, code, stream)
    cycles = await until(dut, dut.drawn_o)
    for word in to_words(model.encode(code, *error)):
        while random.random() < source.stall:
            await RisingEdge(dut.clk_i)
        dut.error_valid_i.value, dut.error_data_i.value = 1, word
        await RisingEdge(dut.clk_i)
        dut.error_valid_i.value = 0
    await ClockCycles(dut.clk_i, 2)
    same = bool(dut.same_o.value)
    await RisingEdge(dut.clk_i)
    assert dut.confirmed_o.value == same
    return same, cycles


async def started(dut, stall=0.0):
    await start(dut, error_valid_i=0, stream_valid_i=0)
    await wipe(dut, 2, dut.wipe_addr_i)
    return Source(dut, "stream", stall, ("data", "last"))


@cocotb.test()
async def repeats_neighbours_and_the_ends_of_blocks(dut):
    source = await started(dut, 0.2)
    for variant in (3, 6, 7, 8, 9):
        code = model.CODES[variant]._replace(t=24)
        n = code.n0 * code.p
        edges = [block * code.p + step for block in range(1, code.n0 + 1) for step in (-1, 0)]
        candidates = [0, 0, 1, 0, 63, 64, n, (1 << code.draw_bits) - 1, *edges, *edges]
        candidates += [random.getrandbits(code.draw_bits) for _ in range(96 - len(candidates))]
        stream = stream_of(code, candidates)
        same, _ = await judge(dut, source, code, stream, model.draw(code, stream))
        assert same, variant


@cocotb.test()
async def any_other_error_is_refused_in_the_same_cycles(dut):
    source, code = await started(dut), model.CODES[1]._replace(t=7)
    n, positions = code.n0 * code.p, random.sample(range(1, 20000), 8)
    full, short = stream_of(code, positions), stream_of(code, positions[:6] + positions[:2])
    same, cycles = await judge(dut, source, code, full, model.error_at(code, positions[:7]))
    assert same
    for stream, other in [
        (full, positions),
        (full, positions[:6]),
        (full, [*positions[:7], code.p - 1]),
        (full, [*positions[:7], n - code.p]),
        (short, positions[:6]),
    ]:
        assert await judge(dut, source, code, stream, model.error_at(code, other)) == (0, cycles)
