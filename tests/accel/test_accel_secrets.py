"""No piece of a batch stays in the agent's memory, whatever becomes of its call."""

import itertools
import random
import re
import time
from pathlib import Path

import grpc
import pytest

from accel_support import ECHO, HANGING_JOB, NEVER_S, copy_job, key_job, key_of, pack
from agent_support import WAIT_S, Agent, BoardServiceStub, eventually, pb
from kempool_accel import Job, abi, jobs
from kempool_accel.doctor.speeds import tls_options, trial_files

_numbers = itertools.count()


def new_secret():
    """One word, so that even the smallest piece of a message made of it is found."""
    return random.Random(next(_numbers)).randbytes(8)


def copies(agent, secret):
    """By the mapping that holds them."""
    found, process = {}, Path(f"/proc/{agent.process.pid}")
    with (process / "mem").open("rb", buffering=0) as memory:
        for line in (process / "maps").read_text().splitlines():
            if mapping := re.match(r"(\w+)-(\w+) rw", line):
                start, end = (int(address, 16) for address in mapping.groups())
                memory.seek(start)
                if count := memory.read(end - start).count(secret):
                    found[line] = count
    return found


def assert_forgotten(agent, secret):
    """The agent takes a quarter of a second. The rest of the wait is for a busy machine."""
    for _ in range(20):
        if not (found := copies(agent, secret)):
            return
        time.sleep(0.3)
    pytest.fail(f"copies of the secret are left: {found}")


@pytest.fixture(scope="module", params=["plain", "tls"])
def agent(request, echo_build, tmp_path_factory):
    options = ["--virtual", "--family", ECHO, f"--batch-timeout={NEVER_S}"]
    files = trial_files(tmp_path_factory.mktemp("tls"))
    if request.param == "tls":  # The grpcio that pynq pins has no X25519MLKEM768.
        options += [*tls_options(files), "--allow-classical"]
    with Agent(*options, "--job-cycles=0", "--in-flight=1") as agent:
        if request.param == "tls":
            ca, certificate, key = (path.read_bytes() for path in files)
            credentials = grpc.ssl_channel_credentials(ca, key, certificate)
            direct = [("grpc.enable_http_proxy", 0)]
            channel = grpc.secure_channel(agent.address, credentials, direct)
            agent.stub = BoardServiceStub(agent.enter_context(channel))
        agent.reach(pb.STATE_READY)
        yield agent


@pytest.mark.parametrize("words", [4, 40, 3000, 40_000])
def test_an_answered_batch_leaves_nothing(agent, words):
    secret = new_secret()
    agent.check([copy_job(secret * words)])
    assert_forgotten(agent, secret)


@pytest.mark.parametrize(
    "changes", [{"build_hash": 1}, {"job_count": 0}, {"key": bytes(4 << 20)}], ids=list
)
def test_a_refused_batch_leaves_nothing(agent, changes):
    secret = new_secret()
    assert agent.refusal(agent.request(pack([copy_job(secret * 999)]), **changes))
    assert_forgotten(agent, secret)


def test_a_cached_key_keeps_none_of_the_message_that_brought_it(agent):
    secret, key = new_secret(), b"a public key" * 9
    agent.check([copy_job(secret * 9), key_job(key)], key=key_of(key))
    assert_forgotten(agent, secret)


def test_batches_that_are_cancelled_or_dropped_leave_nothing(agent):
    epoch, running, waiting = agent.reach(pb.STATE_READY).epoch, new_secret(), new_secret()
    calls = []
    for secret in running, waiting:
        request = agent.request(pack([HANGING_JOB, copy_job(secret * 999)]))
        calls.append(agent.stub.RunBatch.future(request, timeout=WAIT_S))
        # This also shows that the search finds what is there.
        eventually(lambda secret=secret: copies(agent, secret))
    calls[1].cancel()
    assert_forgotten(agent, waiting)
    agent.stub.ReportFault(pb.ReportFaultRequest(epoch=epoch, detail="late"), timeout=WAIT_S)
    assert calls[0].code() == grpc.StatusCode.ABORTED
    assert_forgotten(agent, running)


def test_ml_kem_leaves_no_word_of_a_seed_or_a_shared_secret():
    """On a virtual board the cores' own state is in the agent's memory too."""
    with Agent("--virtual") as agent:
        agent.reach(pb.STATE_READY)

        def run(operation, *inputs, size):
            job = Job(operation, "ML-KEM-768", *inputs, output_bytes=size)
            batch = jobs.pack([job], abi.FAMILIES["mlkem"], 0)
            reply = agent.stub.RunBatch(agent.request(batch), timeout=WAIT_S)
            return jobs.unpack([job], batch, reply.output)[0].output

        seed, message = (b"".join(new_secret() for _ in range(words)) for words in (8, 4))
        encapsulated = run("encap", run("keygen", seed, size=1184), message, size=1120)
        shared_secret = run("decap_seed", encapsulated[:1088], seed, size=32)
        assert shared_secret == encapsulated[1088:]
        secrets = seed + message + shared_secret
        for start in range(0, len(secrets), 8):
            assert_forgotten(agent, secrets[start : start + 8])
