"""The field multiplier and the additive FFT against the model's tables."""

import random
import re

import cocotb
import mceliece_model as model
import numpy as np
import pytest
from cocotb.triggers import ClockCycles, Timer

from harness import Sink, Source, run, start
from harness.sources import FILES
from harness.wiping import differences, snapshot, wipe


@pytest.mark.parametrize(("m", "lanes"), [(13, 70), (12, 1)])
def test_mul(m, lanes):
    run("gf_mul", __file__, parameters={"M": m, "Lanes": lanes}, only="mul_")


@pytest.mark.parametrize(("m", "degree", "width"), [(7, 16, 2), (11, 11, 8)])
def test_fft(m, degree, width):
    run("gf_fft", __file__, parameters={"M": m, "Degree": degree, "Width": width}, only="fft_")


def test_the_fields_are_the_standards():
    assert model.field(12).modulus == model.vector([12, 3, 0])
    assert model.field(13).modulus == model.vector([13, 4, 3, 1, 0])


def test_each_field_has_the_smallest_irreducible_polynomial():
    def remainder(rest, divisor):
        while rest.bit_length() >= divisor.bit_length():
            rest ^= divisor << rest.bit_length() - divisor.bit_length()
        return rest

    def smallest(m):
        divisors = range(2, 2 << m // 2)
        return next(t for t in range(1 << m) if all(remainder(1 << m | t, d) for d in divisors))

    [table] = re.findall(r"Tails = \{([^}]*)", FILES["gf_pkg"].read_text())
    tails = [int(digits, 16) for digits in reversed(re.findall(r"13'h(\w+)", table))]
    assert tails == [0, 0, *map(smallest, range(2, 14))]


@cocotb.test()
async def mul_matches(dut):
    m, lanes = int(dut.M.value), int(dut.Lanes.value)
    f = model.field(m)

    def sliced(elements):
        return model.from_bits([element >> i & 1 for i in range(m) for element in elements])

    for _ in range(200):
        a, b = (random.choices(range(f.size), k=lanes) for _ in range(2))
        dut.a_i.value, dut.b_i.value = sliced(a), sliced(b)
        await Timer(1, "ns")
        assert dut.product_o.value == sliced(f.mul(a, b))


class Fft:
    def __init__(self, dut, stall):
        self.dut = dut
        self.m, self.degree, self.width = (int(dut[p].value) for p in ("M", "Degree", "Width"))
        self.input, self.output = Source(dut, "in", stall), Sink(dut, "out", stall)

    async def wipe(self):
        levels = int(self.dut.Levels.value)
        await wipe(self.dut, (1 << levels) + 2 * levels)

    def begin(self):
        polynomial = random.choices(range(1 << self.m), k=self.degree + 1)
        self.input.put(reversed(polynomial))
        return polynomial

    async def check(self, polynomial):
        f = model.field(self.m)
        beats = await self.output.take(f.size // self.width)
        got = [beat >> self.m * lane & f.size - 1 for beat in beats for lane in range(self.width)]
        points = np.array([model.reverse(self.m, p) for p in range(f.size)])
        assert got == f.evaluate(polynomial, points).tolist()


async def started(dut, stall):
    fft = Fft(dut, stall)
    await start(dut, wipe_i=0)
    await fft.wipe()
    return fft


@cocotb.test()
@cocotb.parametrize(stall=[0, 0.4])
async def fft_of_polynomials_back_to_back(dut, stall):
    fft = await started(dut, stall)
    for polynomial in [fft.begin() for _ in range(3)]:
        await fft.check(polynomial)
    await ClockCycles(dut.clk_i, 20)
    assert not fft.output.words


@cocotb.test()
async def fft_keeps_nothing_after_a_reset_in_mid_job(dut):
    fft, states = await started(dut, 0.2), []
    for cycles in (fft.degree // 2 + 1, 2 * fft.degree + 20):
        fft.begin()
        await ClockCycles(dut.clk_i, cycles)
        await fft.wipe()
        dut.in_data_i.value = 0
        await ClockCycles(dut.clk_i, 1)
        states.append(snapshot(dut))
        await fft.check(fft.begin())
    assert [path for path in differences(*states) if "out_ready" not in path] == []
