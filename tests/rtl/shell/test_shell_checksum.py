import random
import zlib

import cocotb
from cocotb.triggers import RisingEdge

from harness import run, start


def test_shell_checksum():
    run("shell_checksum", __file__)


@cocotb.test()
async def agrees_with_zlib(dut):
    await start(dut, wipe_i=1, start_i=0, add_i=0)
    await RisingEdge(dut.clk_i)
    total, waiting = 0, b""
    for _ in range(2000):
        wipe, starting, add = (random.random() < chance for chance in (0.01, 0.1, 0.7))
        seed = random.getrandbits(32)
        word = random.choice([0, 1 << random.randrange(64), random.getrandbits(64)])
        dut.wipe_i.value, dut.add_i.value, dut.start_i.value = wipe, add, starting
        dut.seed_i.value, dut.data_i.value = seed, word
        await RisingEdge(dut.clk_i)
        assert int(dut.sum_o.value) == total
        total = 0 if wipe else seed if starting else zlib.crc32(waiting, total)
        waiting = word.to_bytes(8, "little") if add and not wipe else b""
