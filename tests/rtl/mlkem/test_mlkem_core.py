"""The whole ML-KEM core against kyber-py."""

import random

import cocotb
import mlkem_model as model
from cocotb.triggers import ClockCycles

from harness import Sink, Source, reset, run, start, until
from harness.wiping import differences, snapshot
from harness.words import flip, to_bytes, to_words


def test_core():
    run("mlkem_core", __file__, rules=["core_rules"])


class Core:
    def __init__(self, dut, stall=0.0):
        self.dut = dut
        self.jobs = Source(dut, "job", data=("op", "variant", "in_words", "out_words"))
        self.input = Source(dut, "in", stall)
        self.output = Sink(dut, "out", stall)

    async def begin(self, op, rank, data, size):
        await self.jobs.send([(op, rank, len(data) // 8, size // 8)])
        self.input.put(to_words(data))

    async def run(self, op, rank, data, size):
        """The job's status and output. Its cycles are left in `self.cycles`."""
        await self.begin(op, rank, data, size)
        self.cycles = await until(self.dut, self.dut.done_o, 20_000)
        assert not self.input.pending
        return int(self.dut.status_o.value), to_bytes(await self.output.take(size // 8, limit=1))

    async def check(self, op, rank, data, expected):
        assert await self.run(op, rank, data, len(expected)) == (model.OK, expected), (op, rank)
        assert not self.output.words


async def started(dut, stall=0.0):
    core = Core(dut, stall)
    await start(dut)
    return core


@cocotb.test()
async def every_operation_of_every_set(dut):
    core = await started(dut)
    for rank in model.SETS:
        for op in model.OPS:
            core.input.stall, core.output.stall = random.choices([0, 0.3, 0.8], k=2)
            await core.check(op, rank, *model.job(op, rank))


@cocotb.test()
async def matrices_that_need_more_blocks(dut):
    core = await started(dut, 0.1)
    for op, rank in [(model.KEYGEN, 4), (model.ENCAP, 3), (model.DECAP_SEED, 4)]:
        await core.check(op, rank, *model.job(op, rank, model.seed_with(rank, shorts=2)))


@cocotb.test()
async def rejection_takes_as_long_as_acceptance(dut):
    core = await started(dut)
    # The last bits of u and of v are the last that each comparison sees.
    spoils = [
        None,
        lambda c: flip(c, 0),
        lambda c: flip(c, 8 * 640 - 10),
        lambda c: flip(c, -4),
        lambda c: bytes(len(c)),
    ]
    for op in (model.DECAP, model.DECAP_SEED):
        seed, cycles = random.randbytes(64), set()
        for spoil in spoils:
            await core.check(op, 2, *model.job(op, 2, seed, spoil))
            cycles.add(core.cycles)
        assert len(cycles) == 1


@cocotb.test()
async def bad_keys_give_a_status_and_zeros(dut):
    core = await started(dut)
    data, expected = model.job(model.ENCAP, 2)
    for at, value, status in [
        (0, model.Q, model.INVALID_PUBLIC_KEY),
        (511, 4095, model.INVALID_PUBLIC_KEY),
        (258, model.Q - 1, model.OK),
    ]:
        number = int.from_bytes(data, "little") & ~(0xFFF << 12 * at) | value << 12 * at
        got, output = await core.run(
            model.ENCAP, 2, number.to_bytes(len(data), "little"), len(expected)
        )
        assert (got, any(output)) == (status, status == model.OK)

    data, _ = model.job(model.DECAP, 2)
    for bit in (-8 * 32 - 1, -8 * 64, -8 * 200):  # the hash's two ends, and the key that it covers
        result = await core.run(model.DECAP, 2, flip(data, bit), 32)
        assert result == (model.INVALID_PRIVATE_KEY, bytes(32))
    await core.check(model.DECAP, 2, *model.job(model.DECAP, 2))


@cocotb.test()
async def decap_reads_its_key_modulo_q(dut):
    """The standard checks only the hash of a private key; ByteDecode12 reduces the rest."""
    core, kem = await started(dut), model.SETS[2]
    public, private = kem._keygen_internal(random.randbytes(32), random.randbytes(32))
    secret, ciphertext = kem._encaps_internal(public, random.randbytes(32))
    number = int.from_bytes(private[:768], "little")
    for at in range(0, 8 * 768, 12):
        number += model.Q << at if number >> at & 0xFFF < 4096 - model.Q else 0
    unreduced = number.to_bytes(768, "little") + private[768:]
    assert unreduced != private
    await core.check(model.DECAP, 2, ciphertext + unreduced, secret)


@cocotb.test()
async def bad_jobs_touch_nothing(dut):
    core = await started(dut)
    core.input.put([1])
    for header, status in [
        ((0, 3, 0, 0), model.UNSUPPORTED),
        ((8 + model.KEYGEN, 3, 8, 148), model.UNSUPPORTED),
        ((model.KEYGEN, 8 + 3, 8, 148), model.UNSUPPORTED),
        ((model.KEYGEN, 5, 8, 196), model.UNSUPPORTED),
        ((model.KEYGEN, 3, 8 + 1024, 148), model.BAD_LENGTH),
        ((model.KEYGEN, 3, 8, 147), model.BAD_LENGTH),
    ]:
        core.jobs.put([header])
        await until(dut, dut.done_o, 300)
        assert dut.status_o.value == status
    assert core.input.pending
    assert not core.output.words


@cocotb.test()
async def reset_in_mid_job(dut):
    core = await started(dut, 0.2)
    for op in model.OPS:
        data, expected = model.job(op, 3)
        await core.begin(op, 3, data, len(expected))
        await ClockCycles(dut.clk_i, random.randrange(20, 1100))
        await reset(dut)
        await core.check(op, 2, *model.job(op, 2))


@cocotb.test()
async def nothing_secret_stays(dut):
    """Two jobs that differ in every secret leave the same state, but for the public matrix."""
    core = await started(dut)
    for op, rank, abort_at in [(model.DECAP_SEED, 4, None), (model.DECAP, 4, 1500)]:
        states = []
        for _ in range(2):
            await reset(dut)
            data, expected = model.job(op, rank, model.seed_with(rank, shorts=0))
            if abort_at:
                await core.begin(op, rank, data, len(expected))
                await ClockCycles(dut.clk_i, abort_at)
                await reset(dut)
            else:
                await core.check(op, rank, data, expected)
            for name in ("in_data", "job_op", "job_variant", "job_in_words", "job_out_words"):
                dut[f"{name}_i"].value = 0
            await until(dut, dut.job_ready_o)
            states.append(snapshot(dut))
        left = differences(*states)
        assert any("u_matrix" in path for path in left)
        assert [path for path in left if "matrix" not in path] == []
