"""Implicit rejection under single faults, on a ciphertext that is wrong in its last word alone."""

import random

import cocotb
import mlkem_model as model
import pytest
from test_mlkem_core import started

from harness import run
from harness.upsets import FLIP, Fault, every_fault, releases, value
from harness.words import flip
from kempool_accel import abi

FINISH = abi.FAMILIES["mlkem"].stages.index("finish")
#: Bits of `uses_t`, and where it and the source lie in `step_t`.
CHOOSE, VERIFY, COMPARE = range(3)
STEP_USES, STEP_SOURCE = 12, 21
#: The words of u, which is compared last. The lowest bit of its last coefficient is the wrong one.
U_WORDS, WRONG_BIT = {2: 80, 3: 120}, 54


def test_weak_points():
    run("mlkem_core", __file__, only="weak_points", assertions=False)


@pytest.mark.full
def test_every_bit():
    run("mlkem_core", __file__, only="every_bit", assertions=False)


def move_uses(dut):
    return len(dut.u_mover.fetch_q) - 10


def fetching(dut, use):
    return value(dut, "u_mover.fetch_q") >> move_uses(dut) + use & 1


def stepping(dut, use):
    return value(dut, "u_sequencer.step_q") >> STEP_USES + use & 1


def before_comparing(dut):
    return dut.stage_o.value == FINISH


def within_u(dut):
    return before_comparing(dut) and value(dut, "u_sequencer.word_q") == 32


def fetching_the_last_word(dut):
    return stepping(dut, CHOOSE) and fetching(dut, COMPARE)


def before_choosing(dut):
    return fetching(dut, CHOOSE)


def choosing(dut):
    return before_choosing(dut) and not value(dut, "u_mover.word_valid_q")


def before_storing_the_key(dut):
    return value(dut, "u_sequencer.step_q") >> 4 & 0xFF == 240


async def released(core, rank, faults):
    kem = model.SETS[rank]
    public, private = kem._keygen_internal(random.randbytes(32), random.randbytes(32))
    secret, ciphertext = kem._encaps_internal(public, random.randbytes(32))
    wrong = flip(ciphertext, 64 * (U_WORDS[rank] - 1) + WRONG_BIT)
    rejection = kem.decaps(private, wrong)
    await core.check(model.DECAP, rank, wrong + private, rejection)
    mixed = bytes(a ^ b for a, b in zip(secret, rejection, strict=True))
    return await releases(
        core,
        lambda: core.begin(model.DECAP, rank, wrong + private, 32),
        core.cycles + 100,
        faults,
        [secret, mixed],
    )


@cocotb.test()
async def weak_points(dut):
    core, uses = await started(dut), move_uses(dut)
    faults = [
        Fault("u_mover.differs_q", 0, FLIP, choosing),
        Fault("u_mover.differs_q", 0, 0, before_comparing),
        Fault("u_mover.word_o", WRONG_BIT, FLIP, before_choosing),
        Fault("u_mover.move_o", uses + COMPARE, 0, before_comparing),
        Fault("u_mover.fetch_q", uses + COMPARE, 0, fetching_the_last_word),
        Fault("u_mover.fetch_q", uses + VERIFY, 1, choosing),
        Fault("u_sequencer.step_q", STEP_USES + COMPARE, FLIP, within_u),
        Fault("u_sequencer.step_q", STEP_SOURCE, 0, fetching_the_last_word),
    ]
    found = await released(core, 2, faults)
    # The two ranks encode alike, so this one only shortens the comparison.
    found += await released(core, 3, [Fault("u_control.rank_o", 0, FLIP, within_u)])
    assert found == []


@cocotb.test()
async def weak_points_a_short_comparison_gives_zeros_and_no_status(dut):
    core = await started(dut)
    data, _ = model.job(model.DECAP, 2)
    skip = Fault("u_sequencer.step_q", STEP_USES + COMPARE, FLIP, within_u)
    cocotb.start_soon(skip.strike(dut, []))
    assert await core.run(model.DECAP, 2, data, 32) == (abi.Status.PENDING, bytes(32))
    await core.check(model.DECAP, 2, *model.job(model.DECAP, 2))


@cocotb.test()
async def every_bit(dut):
    core = await started(dut)
    mover = ["differs_q", "unequal_q", "uncompared_q", "fault_o", "fetch_valid_q", "word_valid_q"]
    registers = [
        *(f"u_mover.{name}" for name in mover),
        *(f"u_sequencer.{name}" for name in ("step_q", "next_q", "word_q", "suffix_q")),
        *("u_control.op_o", "u_control.rank_o"),
    ]
    moments = [within_u, fetching_the_last_word, choosing]
    faults = every_fault(dut, registers, before_comparing, moments)
    moves = every_fault(dut, ["u_mover.fetch_q", "u_mover.move_o"], before_comparing, moments[1:])
    faults += [fault for fault in moves if fault.bit >= move_uses(dut)]
    # A jump from here would find K where the last step expects the rejection secret.
    faults += [Fault("u_sequencer.next_q", bit, FLIP, before_storing_the_key) for bit in range(5)]
    assert await released(core, 2, faults) == []
