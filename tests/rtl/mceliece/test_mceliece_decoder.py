"""Both decoders, with their program and sequencer, in fields so small that rare cases are common.

Here the support is the whole field, and a received word is any set of at most mt elements.
"""

import functools
import itertools
import operator
import random

import cocotb
import mceliece_model as model
import numpy as np
import pytest
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout
from cocotb.utils import get_sim_time

from harness import Source, run, start
from harness.wiping import differences, snapshot, wipe

IBM, PATTERSON = 0, 1


def bench(m, t, decoder, lanes, only):
    parameters = {"M": m, "T": t, "Decoder": decoder, "Lanes": lanes}
    run("mceliece_decoder", __file__, parameters=parameters, only=only)


@pytest.mark.parametrize("build", [(4, 4, PATTERSON, 5), (4, 3, PATTERSON, 3), (4, 4, IBM, 3)])
def test_decoder(build):
    bench(*build, only="quick_")


@pytest.mark.full
@pytest.mark.parametrize("decoder", [IBM, PATTERSON])
@pytest.mark.parametrize(("m", "t", "lanes"), [(4, 3, 4), (4, 4, 5), (5, 5, 3), (5, 6, 7)])
def test_decoder_heavily(m, t, lanes, decoder):
    bench(m, t, decoder, lanes, only="heavy_")


class Decoder:
    def __init__(self, dut):
        self.dut, self.m, self.t = dut, int(dut.M.value), int(dut.T.value)
        self.field = model.field(self.m)
        self.elements = range(self.field.size)
        self.columns = Source(dut, "column", data=("point", "weight"))
        self.goppa = Source(dut, "goppa")
        self.locator, self.cycles = [], set()
        self.new_key()
        cocotb.start_soon(self._collect())

    def new_key(self):
        while not self.field.irreducible(g := [*random.choices(self.elements, k=self.t), 1]):
            pass
        self.key = model.Key(self.m, g, list(self.elements), 0)

    async def _collect(self):
        while True:
            await RisingEdge(self.dut.clk_i)
            if self.dut.locator_valid_o.value:
                self.locator.insert(0, int(self.dut.locator_data_o.value))

    async def wipe(self):
        await wipe(self.dut, 32, self.dut.wipe_addr_i)

    async def begin(self, word):
        await self.wipe()
        self.locator.clear()
        weights = self.key.parity_check(1, 1)[0]
        columns = [(alpha, int(weights[alpha])) for alpha in word]
        columns += [(random.choice(self.elements), 0) for _ in range(self.m * self.t - len(word))]
        self.columns.put(random.sample(columns, len(columns)))
        self.goppa.put(self.key.g[:-1])
        self.dut.start_i.value = 1
        await RisingEdge(self.dut.clk_i)
        self.dut.start_i.value = 0

    async def check(self, word):
        """The verdict, and with it the error, must be the model's. Returns the verdict."""
        await self.begin(word)
        began = get_sim_time("ns")
        await with_timeout(RisingEdge(self.dut.done_o), 100, "us")
        self.cycles.add(round(get_sim_time("ns") - began) // 10)
        await RisingEdge(self.dut.clk_i)
        assert len(self.locator) == self.t + 1
        roots = model.from_bits(self.field.evaluate(self.locator, np.array(self.elements)) == 0)
        accepted = roots.bit_count() == self.t and not self.dut.mismatch_o.value
        assert accepted == (roots.bit_count() == self.t and bool(self.dut.confirmed_o.value))
        expected = model.decode(self.key, model.vector(word))
        assert (roots if accepted else None) == expected, (self.key.g, word)
        return accepted

    def word(self, weight):
        return random.sample(self.elements, weight)

    def cancelling_word(self):
        """Its locator has no term in x^(t-1). For even t, b then falls short of its degree."""
        while functools.reduce(operator.xor, word := self.word(self.t)):
            pass
        return word


async def started(dut):
    decoder = Decoder(dut)
    await start(dut, start_i=0, wipe_i=1, wipe_addr_i=0)
    return decoder


@cocotb.test()
async def quick_every_weight_takes_as_long(dut):
    decoder = await started(dut)
    t = decoder.t
    for _ in range(10):
        decoder.new_key()
        assert await decoder.check(decoder.word(t))
        assert await decoder.check(decoder.cancelling_word())
        for weight in (random.randrange(t - 1), t - 1, t + 1, 2 * t + 1):
            await decoder.check(decoder.word(weight))
    assert not await decoder.check([])
    assert len(decoder.cycles) == 1


@cocotb.test()
async def quick_stalls_and_resets_leave_nothing(dut):
    decoder, states = await started(dut), []
    decoder.columns.stall = decoder.goppa.stall = 0.6
    for share in (0.1, 0.4, 0.7, 1):
        decoder.new_key()
        assert await decoder.check(decoder.word(decoder.t))
        await decoder.begin(decoder.word(decoder.t))
        await ClockCycles(dut.clk_i, int(share * min(decoder.cycles)))
        await decoder.wipe()
        for name in ("column_point", "column_weight", "goppa_data"):
            dut[f"{name}_i"].value = 0
        await ClockCycles(dut.clk_i, 1)
        states.append(snapshot(dut))
        assert differences(states[0], states[-1]) == []


@cocotb.test()
async def heavy_errors(dut):
    """In GF(16), every error of weight up to t; otherwise a sample. Then heavier words."""
    decoder = await started(dut)
    t = decoder.t
    if decoder.m == 4:
        words = [w for k in range(t + 1) for w in itertools.combinations(decoder.elements, k)]
    else:
        words = [decoder.word(weight) for weight in [t] * 600 + [t - 1] * 100 + [*range(t)] * 10]
    for word in words:
        assert await decoder.check(word) == (len(word) == t)
    for _ in range(200):
        decoder.new_key()
        await decoder.check(decoder.word(random.randint(t, decoder.m * t)))
    assert len(decoder.cycles) == 1
