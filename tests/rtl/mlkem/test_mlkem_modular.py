"""The modular arithmetic cells, each at the bounds that it states."""

import random

import cocotb
import pytest
from cocotb.triggers import FallingEdge
from mlkem_model import Q, draw, factor, signed

from harness import run, start


@pytest.mark.parametrize("cell", ["multiply", "reduce", "butterfly"])
def test_cell(cell):
    run(f"mlkem_{cell}", __file__, only=f"[.]{cell}")


async def pipe(dut, latency, inputs, outputs):
    """Feeds a column of values to each input, with pauses; returns the outputs' rows."""
    await start(dut, enable_i=0)
    count, rows = min(map(len, inputs.values())), []
    while len(rows) < count + latency:
        await FallingEdge(dut.clk_i)
        dut.enable_i.value = enabled = random.random() < 0.8
        for name, values in inputs.items():
            value = values[min(len(rows), len(values) - 1)] if enabled else random.getrandbits(32)
            dut[name].value = value % (1 << len(dut[name]))
        if enabled:
            rows.append([dut[name].value.to_signed() for name in outputs])
    return rows[latency:]


def centred(value):
    return (value + Q // 2) % Q - Q // 2


@cocotb.test()
async def multiply_is_exact_for_every_constant(dut):
    # The error grows with the value, so each constant meets a value near each end of the range.
    constants = [*range(Q)] * 2
    values = [signed(2**14 + random.randrange(-8, 8), 15) for _ in constants[: Q + 2000]]
    values += draw(2**14 - 1, len(constants) - len(values))
    inputs = {"value_i": values, "factor_i": [factor(w) for w in constants]}
    expected = [[centred(x * w)] for x, w in zip(values, constants, strict=True)]
    assert await pipe(dut, 3, inputs, ["product_o"]) == expected


@cocotb.test()
async def multiply_is_exact_for_every_residue_at_its_largest_errors(dut):
    """With a value of 1 the factor is the fraction itself. Other values err by 2^13 at most."""
    cases = [(r, error) for r in range(-1664, 1665) for error in (-(2**13), 2**13)]
    inputs = {"value_i": [1] * len(cases), "factor_i": [factor(r % Q) + e for r, e in cases]}
    assert await pipe(dut, 3, inputs, ["product_o"]) == [[r] for r, _ in cases]


@cocotb.test()
async def reduce_keeps_its_bound(dut):
    edges = [sign * (2**27 - 1 - random.randrange(40_000)) for sign in (1, -1) * 1500]
    sums = [-(2**27), 0, *edges, *draw(2**27 - 1, 1000)]
    rows = await pipe(dut, 2, {"sum_i": sums}, ["residue_o"])
    assert [residue % Q for (residue,) in rows] == [value % Q for value in sums]
    assert max(abs(residue) for (residue,) in rows) < 2210


@cocotb.test()
@cocotb.parametrize((("inverse", "bound"), [(0, 7 * 1664), (1, 1664), (1, 2**13 - 1)]))
async def butterfly_keeps_its_bounds(dut, inverse, bound):
    tops, bottoms = draw(bound, 500), draw(bound, 500)
    constants = [random.randrange(Q) for _ in tops]
    dut.inverse_i.value = inverse
    inputs = {"a_i": tops, "b_i": bottoms, "factor_i": [0, *map(factor, constants)]}
    rows = await pipe(dut, 4, inputs, ["a_o", "b_o"])
    for a, b, w, (top, bottom) in zip(tops, bottoms, constants, rows, strict=True):
        if inverse:
            assert (2 * top - a - b) % Q == 0
            assert abs(top) <= bound
            assert bottom == centred(w * (a - b))
        else:
            assert (top, bottom) == (a + centred(w * b), a - centred(w * b))
