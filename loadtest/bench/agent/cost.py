"""Measures the agent's CPU time for a batch, without a simulator's. Exits with 1 if it depends on
the number of jobs. Run it with the agent's Python, which `accel/bootstrap.py` sets up."""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from kempool_accel._proto import board_pb2 as pb
from kempool_accel._proto.board_pb2_grpc import BoardServiceStub

#: An ML-KEM-768 encap's, with its descriptor and its completion.
BYTES_IN, BYTES_OUT = 1248, 1136
#: Jobs in a batch, and the jobs whose bytes it has.
BATCHES = [(1, 1), (1, 256), (16, 256), (256, 256)]
#: Cycles for each job, and for each batch. Logic that is never waited for; roughly an ML-KEM-768
#: encap among many; and the wait for 256 of those, whatever the number of jobs.
CYCLES = [(0, 0), (600, 0), (0, 256 * 600)]
ROUNDS, CALLS = 40, 15
#: A batch that takes time has to be waited for, which costs one more wake-up.
MAX_RATIO = 1.15
_START_SECONDS = 3600


@contextlib.contextmanager
def agent(job_cycles: int, batch_cycles: int) -> Iterator[tuple[int, Any, int]]:
    """Its process, a stub for it, and its build's hash."""
    command = [sys.executable, str(Path(__file__).with_name("stand_in_shell.py")), "--virtual"]
    command += ["--listen=127.0.0.1:0", "--name=stand-in", "--log-level=warning"]
    settings = os.environ | {"STAND_IN_CYCLES": f"{job_cycles} {batch_cycles}"}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            address = process.stdout.readline().removeprefix("listening on ").strip()
            with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                stub = BoardServiceStub(channel)  # type: ignore[no-untyped-call]
                statuses = stub.WatchStatus(pb.WatchStatusRequest(), timeout=_START_SECONDS)
                status = next(
                    it for it in statuses if it.state in (pb.STATE_READY, pb.STATE_FAILED)
                )
                if status.state == pb.STATE_FAILED:
                    sys.exit(f"the agent did not start: {status.reason}")
                yield process.pid, stub, status.build.build_hash
        finally:
            process.terminate()


def cpu_seconds(pid: int) -> float:
    """By the process's own clock, whose id is made as clock_getcpuclockid makes it."""
    return time.clock_gettime(~pid << 3 | 2)


def measure(job_cycles: int, batch_cycles: int) -> list[dict[tuple[int, int], float]]:
    with agent(job_cycles, batch_cycles) as (pid, stub, build_hash):

        def cost(jobs: int, size: int) -> float:
            request = pb.RunBatchRequest(
                build_hash=build_hash,
                job_count=jobs,
                input=bytes(size * BYTES_IN),
                output_bytes=size * BYTES_OUT,
            )
            before = cpu_seconds(pid)
            for _ in range(CALLS):
                stub.RunBatch(request, timeout=60)
            return (cpu_seconds(pid) - before) / CALLS

        return [{batch: cost(*batch) for batch in BATCHES} for _ in range(ROUNDS)]


def main() -> None:
    print("\nThe agent's CPU per batch (host), with a stand-in for the logic and without TLS")
    print(f"Limit: {MAX_RATIO} times that of one job with the same bytes\n")
    print("| Logic's cycles | Jobs | Bytes in and out | CPU | Over one job's |")
    print("|---" * 5 + "|")
    ratios = []
    for job_cycles, batch_cycles in CYCLES:
        rounds = measure(job_cycles, batch_cycles)
        logic = f"{job_cycles} a job" if job_cycles else f"{batch_cycles:,} a batch"
        for jobs, size in BATCHES:
            micros = 1e6 * statistics.median(it[jobs, size] for it in rounds)
            ratios.append(statistics.median(it[jobs, size] / it[1, size] for it in rounds))
            carried = size * (BYTES_IN + BYTES_OUT)
            print(f"| {logic} | {jobs} | {carried:,} | {micros:,.0f} µs | {ratios[-1]:.2f} |")
    if max(ratios) > MAX_RATIO:
        sys.exit("a figure misses its limit")


if __name__ == "__main__":
    main()
