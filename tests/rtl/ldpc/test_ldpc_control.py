"""The table of configurations, in which a slip could hide: most decodings forgive a threshold."""

import math

import cocotb
import ldpc_model as model

from harness import run, start, until
from kempool_accel import abi

#: The fields of `configuration_t` below its code, and the size of that.
LAYOUT_BITS, DRAW_BITS, HASHING_BITS, CODE_BITS = 29, 47, 33, 198


def test_control():
    run("ldpc_control", __file__)


def shortfall(code, candidates):
    """An upper bound on the chance of fewer than t distinct positions, in units of 2^-128."""
    total, fresh = 1 << code.draw_bits, code.n0 * code.p - code.t + 1
    ways = (
        math.comb(candidates, k) * fresh**k * (total - fresh) ** (candidates - k)
        for k in range(code.t)
    )
    return (sum(ways) << 128) / total**candidates


@cocotb.test()
async def codes_and_numbers_of_candidates(dut):
    await start(dut, job_valid_i=1, loaded_i=0, bad_text_i=0, bad_key_i=0, finished_i=0)
    dut.job_op_i.value = abi.FAMILIES["ldpc"].operations["decap"]
    dut.job_in_words_i.value = dut.job_out_words_i.value = 0
    for variant, code in model.CODES.items():
        dut.job_variant_i.value = variant
        await until(dut, dut.done_o)
        assert dut.intact_o.value
        fields = int(dut.configuration_o.value)
        assert (fields >> LAYOUT_BITS + DRAW_BITS + HASHING_BITS) % 2**CODE_BITS == code.packed
        candidates = 8 * ((fields >> 11) % 2**9) // -(-code.draw_bits // 8)
        assert shortfall(code, candidates) < 1 < shortfall(code, candidates - 8)
