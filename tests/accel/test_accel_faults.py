"""The virtual board's fault switches, and what the agent does about each."""

from dataclasses import replace

import grpc
import pytest

from accel_support import ECHO, NEVER_S, answers, assert_wiped, copy_job, key_job, key_of, pack
from agent_support import WAIT_S, Agent, EmbeddedAgent, eventually, pb
from kempool_accel import abi
from kempool_accel.bitstreams import from_file

DATA, KEY = b"a secret" * 8, b"a public key" * 9
BATCH = pack([copy_job(DATA)])


@pytest.fixture(scope="module")
def switches(tmp_path_factory):
    return tmp_path_factory.mktemp("switches")


@pytest.fixture(scope="module")
def started(echo_build, switches):
    """An agent that could not allocate its buffers at first."""
    (switches / "no-memory").touch()
    options = ["--faults", switches, "--job-cycles=0", "--quarantine=3600", "--probation=1"]
    options.append(f"--batch-timeout={NEVER_S}")
    with Agent("--virtual", "--family", ECHO, *options) as agent:
        assert "can't allocate" in agent.reach(pb.STATE_FAILED).reason
        (switches / "no-memory").unlink()
        agent.wait_for(lambda status: status.state == pb.STATE_READY)
        yield agent


@pytest.fixture
def agent(started):
    started.reach(pb.STATE_READY)
    return started


def output(agent, batch=BATCH):
    return agent.stub.RunBatch(agent.request(batch), timeout=WAIT_S).output


def pulse(agent, server=0):
    return agent.stub.Pulse(pb.PulseRequest(server=server), timeout=WAIT_S)


def test_short_and_stale_results_strike_once(agent, switches):
    good = output(agent)
    (switches / "stale").touch()
    assert output(agent, pack([copy_job(bytes(64))])) == good
    (switches / "short").touch()
    assert output(agent) == good[:-8] + bytes(8)
    assert output(agent) == good


def test_a_hang_shows_in_the_pulse_and_a_report_ends_it(agent, switches):
    epoch = agent.reach(pb.STATE_READY).epoch
    (switches / "hang").touch()
    call = agent.stub.RunBatch.future(agent.request(BATCH, server=7), timeout=WAIT_S)
    eventually(lambda: pulse(agent).batch_cycles > 0)
    assert (pulse(agent, 7).busy_elsewhere, pulse(agent, 8).busy_elsewhere) == (False, True)
    agent.stub.ReportFault(pb.ReportFaultRequest(epoch=epoch, detail="late"), timeout=WAIT_S)
    assert call.code() == grpc.StatusCode.ABORTED
    agent.wait_for(lambda status: status.epoch == epoch + 1)
    agent.check([copy_job(DATA)])


def test_a_key_buffer_that_cannot_be_allocated_fails_its_batch_and_no_later_one(agent, switches):
    before = pulse(agent).buffer_bytes
    (switches / "no-memory").touch()
    error = agent.refusal(agent.request(pack([key_job(KEY)], key=key_of(KEY))))
    assert error.code() == grpc.StatusCode.ABORTED
    assert "can't allocate" in error.details()
    (switches / "no-memory").unlink()
    limits = agent.reach(pb.STATE_READY).limits
    for _ in range(2):
        agent.check([key_job(KEY)], key=key_of(KEY))
    assert pulse(agent).buffer_bytes == before + limits.max_key_bytes


def test_a_flipped_bit_has_a_right_checksum_and_a_report_quarantines(agent, switches):
    (switches / "flip").touch()
    [answer] = answers(BATCH, output(agent))
    assert (answer.status, answer.output) == (abi.Status.OK, bytes([DATA[0] ^ 1]) + DATA[1:])
    (switches / "flip").unlink()
    agent.stub.ReportFault(pb.ReportFaultRequest(wrong_answer=True, detail="no"), timeout=WAIT_S)
    loads = agent.reach(pb.STATE_QUARANTINED).loads
    assert agent.refusal(agent.request(BATCH)).code() == grpc.StatusCode.UNAVAILABLE

    (switches / "wrong-hwh").touch()
    agent.command(drain=False)
    status = agent.wait_for(lambda status: status.load_error)
    assert "mismatched.hwh is not the file that its manifest names" in status.load_error
    assert status.state == pb.STATE_QUARANTINED
    (switches / "wrong-hwh").unlink()
    agent.command(drain=False)
    status = agent.wait_for(lambda status: status.state == pb.STATE_READY)
    assert (status.loads, status.probation) == (loads + 1, True)
    agent.check([copy_job(DATA)] * 2)
    agent.wait_for(lambda status: not status.probation)


def run_twice(data):
    """A batch of one job under two descriptors, and a function that reads its reply."""
    batch = pack([copy_job(data)] * 2)
    job = abi.Descriptor.unpack(batch.input)
    batch = replace(batch, input=2 * job.pack() + batch.input[2 * abi.DESCRIPTOR.size :])

    def read(reply):
        result = reply[job.out_offset * abi.WORD_BYTES :][: len(data)]
        sums = [abi.Completion.unpack(reply, run).checksum for run in range(2)]
        return result, [each == abi.checksum(job.tag, result) for each in sums]

    return batch, read


def test_flip_spoils_both_runs_of_a_job_and_flip_once_only_one(agent, switches):
    (batch, read), flipped = run_twice(DATA), bytes([DATA[0] ^ 1]) + DATA[1:]
    (switches / "flip").touch()
    assert read(output(agent, batch)) == (flipped, [True, True])
    (switches / "flip").unlink()
    (switches / "flip-once").touch()
    assert read(output(agent, batch)) == (flipped, [True, False])
    assert read(output(agent, batch)) == (DATA, [True, True])


@pytest.mark.parametrize("switch", ["flip-once", "flip-input"])
def test_a_single_flip_waits_for_a_callers_job_and_has_a_right_checksum(agent, switches, switch):
    (switches / switch).touch()
    test = agent.stub.RunBatch(agent.request(BATCH, known_answers=True), timeout=WAIT_S)
    assert [answer.output for answer in answers(BATCH, test.output)] == [DATA]
    assert (switches / switch).exists()

    batch = pack([copy_job(DATA)] * 2)
    struck, spared = answers(batch, output(agent, batch))
    assert sum((a ^ b).bit_count() for a, b in zip(struck.output, DATA, strict=True)) == 1
    assert (struck.status, spared.output) == (abi.Status.OK, DATA)
    assert not (switches / switch).exists()


def test_bad_orders_are_refused(agent):
    for order, code in ({}, "INVALID_ARGUMENT"), ({"pin": "kyber"}, "NOT_FOUND"):
        with pytest.raises(grpc.RpcError) as caught:
            agent.command(**order)
        assert caught.value.code().name == code


def test_an_error_in_pynq_fails_the_board_and_its_text_reaches_no_server(device, monkeypatch):
    def invalidate(*_arguments):
        raise ValueError("a secret")

    monkeypatch.setattr(device, "invalidate", invalidate)
    with EmbeddedAgent([from_file(device.bitstream)]) as agent:
        agent.reach(pb.STATE_READY)
        statuses = agent.watch()
        next(statuses)
        error = agent.refusal(agent.request(BATCH))
        status = next(it for it in statuses if it.state != pb.STATE_RECOVERING)
        assert (error.code(), status.state) == (grpc.StatusCode.ABORTED, pb.STATE_FAILED)
        for told in error.details(), status.reason:
            assert "ValueError" in told
            assert "secret" not in told
        assert_wiped(device)


def test_known_answers_are_not_use_and_a_drain_lets_a_batch_finish(agent, switches):
    eventually(lambda: pulse(agent).idle)
    agent.stub.RunBatch(agent.request(BATCH, known_answers=True), timeout=WAIT_S)
    assert pulse(agent).idle

    epoch = agent.reach(pb.STATE_READY).epoch
    (switches / "hang").touch()
    call = agent.stub.RunBatch.future(agent.request(BATCH), timeout=WAIT_S)
    eventually(lambda: not pulse(agent).idle)
    agent.command(drain=True)
    agent.reach(pb.STATE_DRAINING)
    assert "the board is draining" in agent.refusal(agent.request(BATCH)).details()
    assert not call.done()
    agent.stub.ReportFault(pb.ReportFaultRequest(epoch=epoch), timeout=WAIT_S)
    agent.reach(pb.STATE_DRAINED)
    agent.command(drain=False)
