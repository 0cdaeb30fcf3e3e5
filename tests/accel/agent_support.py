"""An agent as a process or in this one, with a stock gRPC client."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import grpc

from accel_support import REPO, answers, assert_echoed, pack, small_limits
from kempool_accel import _native
from kempool_accel.agent.cli import Options
from kempool_accel.hardware import Hardware

AGENT = Path(sys.executable).with_name("kempool-agent")
WAIT_S = 120

with mock.patch.object(sys, "path", [str(REPO / "proto/kempool/board/v1"), *sys.path]):
    pb, _services = grpc.protos_and_services("board.proto")
BoardServiceStub = _services.BoardServiceStub


class Client(contextlib.ExitStack):
    def attach(self, address):
        self.address, self.build_hash = address, 0
        self.stub = self.connect()

    def connect(self):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        return BoardServiceStub(self.enter_context(grpc.insecure_channel(self.address, options)))

    def watch(self):
        return self.stub.WatchStatus(pb.WatchStatusRequest(), timeout=WAIT_S)

    def wait_for(self, condition):
        statuses = self.watch()
        status = next(filter(condition, statuses))
        statuses.cancel()
        self.build_hash = status.build.build_hash
        return status

    def reach(self, state):
        status = self.wait_for(lambda status: status.state in (state, pb.STATE_FAILED))
        assert status.state == state, status.reason
        return status

    def command(self, **order):
        self.stub.Command(pb.CommandRequest(**order), timeout=WAIT_S)

    def request(self, batch, **changes):
        key_sha256, key = batch.key or (None, None)
        fields = {
            "build_hash": self.build_hash,
            "job_count": batch.jobs,
            "input": batch.input,
            "output_bytes": batch.output_bytes,
            "count_stages": batch.count_stages,
            "key_sha256": key_sha256,
            "key": key,
        }
        return pb.RunBatchRequest(**fields | changes)

    def check(self, jobs, stub=None, key=None):
        reply = (stub or self.stub).RunBatch(self.request(pack(jobs, key=key)), timeout=WAIT_S)
        assert_echoed(jobs, answers(pack(jobs), reply.output))

    def refusal(self, request, timeout=WAIT_S):
        return self.stub.RunBatch.future(request, timeout=timeout).exception()


class Agent(Client):
    def __init__(self, *arguments, listen="127.0.0.1:0", launcher=(), env=None, stderr=None):
        super().__init__()
        self.stderr = stderr or self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.process = subprocess.Popen(
            [*launcher, AGENT, "--listen", listen, *arguments],
            stdout=subprocess.PIPE,
            stderr=self.stderr,
            text=True,
            env=os.environ | (env or {}),
        )
        self.enter_context(self.process)
        self.callback(self.process.terminate)
        self.attach(self.process.stdout.readline().removeprefix("listening on ").strip())

    def log(self):
        # The agent shares the file's position, so a seek would make it overwrite its own lines.
        text = os.pread(self.stderr.fileno(), 1 << 24, 0)
        return [json.loads(line) for line in text.split(b"\n")[:-1]]


class EmbeddedAgent(Client):
    """An agent in this process, on pynq's active device, which a test can therefore tamper with."""

    def __init__(self, bitstreams):
        super().__init__()
        options = Options("embedded", True, bitstreams, 0, False, small_limits(), None, hold_s=0)
        agent = _native.Agent(Hardware(), options)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            agent.start(listener, False, None)
            self.callback(agent.stop)
            self.attach(f"127.0.0.1:{listener.getsockname()[1]}")


def eventually(condition):
    deadline = time.monotonic() + WAIT_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def fails_to_start(*arguments, code=1):
    done = subprocess.run([AGENT, *arguments], capture_output=True, text=True, timeout=WAIT_S)
    assert done.returncode == code
    assert not done.stdout
    assert "Traceback" not in done.stderr
    return done.stderr
