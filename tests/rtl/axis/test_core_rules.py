"""Each of the core interface's assertions fails when its rule is broken, and only then."""

import json
import os

import cocotb
import pytest
from cocotb.triggers import FallingEdge

from harness import run, start

IDLE = {
    **dict.fromkeys(["job_valid_i", "job_ready_o", "in_valid_i", "in_ready_o"], 0),
    **dict.fromkeys(["out_valid_o", "out_ready_i", "out_data_o", "done_o"], 0),
    **dict.fromkeys(["job_in_words_i", "job_out_words_i", "status_o"], 1),
}
SETTLE = [{}] * 5
READY = {"job_ready_o": 1}
JOB = READY | {"job_valid_i": 1}
TAKE = {"in_valid_i": 1, "in_ready_o": 1}
OFFER = {"out_valid_o": 1, "out_data_o": 7}
GIVE = OFFER | {"out_ready_i": 1}
DONE = {"done_o": 1}


def play(cycles, monkeypatch):
    monkeypatch.setenv("CYCLES", json.dumps(cycles))
    run("core_rules", __file__)


def test_a_sound_job_and_a_refused_one_pass(monkeypatch):
    refused = [JOB, DONE | {"status_o": 3}]
    play([*SETTLE, JOB, TAKE, OFFER, GIVE, DONE, {}, READY, *refused], monkeypatch)


@pytest.mark.parametrize(
    ("rule", "cycles"),
    [
        ("one_job_at_a_time", [*SETTLE, JOB, READY]),
        ("wipes_after_a_job_and_after_reset", [READY]),
        ("wipes_after_a_job_and_after_reset", [*SETTLE, JOB, TAKE, GIVE, DONE, READY]),
        ("done_ends_a_job", [*SETTLE, JOB, TAKE, GIVE, DONE, DONE]),
        ("ok_means_every_word_has_moved", [*SETTLE, JOB, TAKE, DONE]),
        ("stalled_output_holds", [*SETTLE, JOB, OFFER, GIVE | {"out_data_o": 8}]),
        ("takes_only_the_input_of_its_job", [*SETTLE, JOB, TAKE, TAKE]),
        ("gives_only_the_output_of_its_job", [*SETTLE, JOB, GIVE, OFFER]),
    ],
)
def test_a_broken_rule_is_named(rule, cycles, monkeypatch, capfd):
    with pytest.raises(AssertionError, match="replay did not pass"):
        play(cycles, monkeypatch)
    assert f"core_rules.{rule}" in "".join(capfd.readouterr())


@cocotb.test()
async def replay(dut):
    await start(dut, **IDLE)
    for cycle in [*json.loads(os.environ["CYCLES"]), {}]:
        await FallingEdge(dut.clk_i)
        for name, value in (IDLE | cycle).items():
            dut[name].value = value
    await FallingEdge(dut.clk_i)
