"""The whole McEliece core at toy sizes, with its control and its encapsulation's top level."""

import random

import cocotb
import mceliece_model as model
import pytest
from cocotb.triggers import ClockCycles
from decap_cases import ciphertexts, key_for
from encap_model import REPEATED, SHORT, Code

from harness import Sink, Source, reset, run, start, until
from harness.wiping import differences, snapshot
from harness.words import flip, to_bytes, to_words
from kempool_accel import abi

FAMILY = abi.FAMILIES["mceliece"]
ENCAP, DECAP = FAMILY.operations["encap"], FAMILY.operations["decap"]
VARIANT = 4


@pytest.mark.parametrize(
    ("code", "requests", "pace"),
    [
        (Code(9, 9, 276), 3, 2),
        pytest.param(Code(8, 8, 256), 4, 4, marks=pytest.mark.full),
        pytest.param(Code(8, 5, 256), 1, 2, marks=pytest.mark.full),
        pytest.param(Code(8, 6, 77), 20, 1, marks=pytest.mark.full),
    ],
)
def test_core(code, requests, pace):
    parameters = code.parameters | {"Variant": VARIANT, "Requests": requests, "SamplePace": pace}
    run("mceliece_core", __file__, parameters=parameters, rules=["core_rules"])


class Core:
    def __init__(self, dut, stall):
        self.dut, self.code, self.lanes = dut, Code.of(dut), int(dut.Requests.value)
        self.jobs = Source(dut, "job", data=("op", "variant", "in_words", "out_words"))
        self.input = Source(dut, "in", stall)
        self.output = Sink(dut, "out", stall)

    def encap(self, requests, key=None):
        """An operation, its input and its output."""
        coins, key, output = self.code.job(key or self.code.random_public_key(), requests)
        return ENCAP, coins + key, output

    def decap(self, ciphertext):
        key = key_for(*self.code)
        data = model.pad(model.to_bytes(ciphertext, self.code.rows)) + model.prepare(key)
        return DECAP, data, model.decapsulate(key, ciphertext % (1 << self.code.rows))

    def coins(self, count):
        return [random.randbytes(32) for _ in range(count)]

    async def begin(self, op, data, expected):
        await self.jobs.send([(op, VARIANT, len(data) // 8, len(expected) // 8)])
        self.input.put(to_words(data))

    async def check(self, op, data, expected, status=abi.Status.OK):
        """Returns the job's cycles."""
        await self.begin(op, data, expected)
        cycles = await until(self.dut, self.dut.done_o, 50_000)
        assert (self.dut.status_o.value, to_bytes(self.output.words)) == (status, expected)
        assert not self.input.pending
        self.output.words.clear()
        return cycles


async def started(dut, stall=0.0):
    core = Core(dut, stall)
    await start(dut)
    return core


@cocotb.test()
async def any_number_of_requests(dut):
    core = await started(dut)
    for count in (core.lanes, 1, random.randint(1, core.lanes), core.lanes):
        core.input.stall, core.output.stall = random.choices([0, 0.3, 0.8], k=2)
        await core.check(*core.encap(core.coins(count)))


@cocotb.test()
async def the_two_operations_agree_and_take_turns(dut):
    core = await started(dut, 0.3)
    key = key_for(*core.code)
    for other in ("weight t + 1", "all zeros"):
        op, data, output = core.encap(core.coins(1), key.public_key())
        await core.check(op, data, output)
        op, data, _ = core.decap(int.from_bytes(output[:-32], "little"))
        await core.check(op, data, output[-32:])
        await core.check(*core.decap(ciphertexts(key)[other]))


@cocotb.test()
async def only_the_number_of_attempts_shows_in_the_cycles(dut):
    core = await started(dut)
    short = SHORT if core.code.tau > core.code.t else REPEATED
    cycles = [
        await core.check(*core.encap([core.code.coins_with(failures)]))
        for failures in ([], [], [short, REPEATED], [REPEATED, short], [short, short])
    ]
    assert cycles[0] == cycles[1] < cycles[2] == cycles[3] == cycles[4]


@cocotb.test()
async def a_padding_bit_gives_a_status_and_zeros(dut):
    core = await started(dut, 0.2)
    key, requests = core.code.random_public_key(), core.coins(core.lanes)
    if core.code.k % 8:
        for bit in (core.code.k, -1):
            op, data, output = core.encap(requests, flip(key, bit))
            await core.check(op, data, bytes(len(output)), abi.Status.INVALID_PUBLIC_KEY)
    if core.code.rows % 8:
        op, data, _ = core.decap(1 << core.code.rows)
        await core.check(op, data, bytes(32), abi.Status.INVALID_CIPHERTEXT)
    await core.check(*core.encap(requests, flip(key, core.code.k - 1)))


@cocotb.test()
async def bad_jobs_touch_nothing(dut):
    core = await started(dut)
    _, data, output = core.encap(core.coins(1))
    key, result, many = len(data) // 8 - 4, len(output) // 8, core.lanes + 1
    wrapped = 1 + (1 << core.lanes.bit_length())
    prepared = len(core.decap(0)[1]) // 8
    core.input.put([1])
    for header, status in [
        ((8 + ENCAP, VARIANT, key + 4, result), abi.Status.UNSUPPORTED),
        ((ENCAP, VARIANT + 1, key + 4, result), abi.Status.UNSUPPORTED),
        ((DECAP, VARIANT + 1, prepared, 4), abi.Status.UNSUPPORTED),
        ((DECAP, VARIANT, prepared + 1, 4), abi.Status.BAD_LENGTH),
        ((DECAP, VARIANT, prepared, 5), abi.Status.BAD_LENGTH),
        ((DECAP, VARIANT, key + 4, result), abi.Status.BAD_LENGTH),
        ((ENCAP, VARIANT, key, 0), abi.Status.BAD_LENGTH),
        ((ENCAP, VARIANT, key - 4, result), abi.Status.BAD_LENGTH),
        ((ENCAP, VARIANT, key + 5, result), abi.Status.BAD_LENGTH),
        ((ENCAP, VARIANT, key + 4, result + 1), abi.Status.BAD_LENGTH),
        ((ENCAP, VARIANT, key + 4 * many, result * many), abi.Status.BAD_LENGTH),
        ((ENCAP, VARIANT, key + 4 * wrapped, result), abi.Status.BAD_LENGTH),
    ]:
        core.jobs.put([header])
        await until(dut, dut.done_o, 600)
        assert dut.status_o.value == status, header
    assert core.input.pending
    assert not core.output.words


async def abort(core, job, stage):
    """Resets the core a little way into a stage of a job."""
    await core.begin(*job)
    await until(core.dut, lambda: core.dut.stage_o.value == FAMILY.stages.index(stage))
    await ClockCycles(core.dut.clk_i, 45 if stage == "sample" else 20)
    await reset(core.dut)


@cocotb.test()
async def reset_in_mid_job(dut):
    core = await started(dut, 0.2)
    for stage in ("sample", "encode", "hash"):
        await abort(core, core.encap(core.coins(core.lanes)), stage)
        await core.check(*core.encap(core.coins(core.lanes)))
    await abort(core, core.decap(1), "decode")
    await core.check(*core.decap(2))


@cocotb.test()
async def nothing_secret_stays(dut):
    """Two jobs that differ in their secrets leave the same state, whether or not they finish."""
    core = await started(dut)
    for op, stage in [(ENCAP, None), (ENCAP, "sample"), (ENCAP, "hash"), (DECAP, None)]:
        states = []
        for kind in ("weight t", "random"):
            if op == ENCAP:
                job = core.encap(core.coins(core.lanes))
            else:
                job = core.decap(ciphertexts(key_for(*core.code))[kind])
            await (abort(core, job, stage) if stage else core.check(*job))
            for name in ("in_data", "job_op", "job_variant", "job_in_words", "job_out_words"):
                dut[f"{name}_i"].value = 0
            await until(dut, dut.job_ready_o)
            states.append(snapshot(dut))
        assert any("gen_lane[0].mem_q" in path for path in states[0])
        assert differences(*states) == []
