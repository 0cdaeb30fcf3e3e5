"""The speeds of the fabric's clock, of the network link and of the agent itself."""

import contextlib
import fcntl
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .. import _native, abi
from ..errors import AccelError
from .system import read

_CLOCK_S, _SEND_S, _AGENT_CPU_S = 0.5, 2.0, 0.5
_CONNECT_S, _START_S = 10.0, 3600.0
_PAYLOAD_BYTES = 256 << 10
_ROUND_TRIPS = 200
_IDENTITY = "spiffe://kempool/doctor"


def clock_hz(cycles: Callable[[], int]) -> float:
    """Times the hardware's cycle counter by the processor's clock."""

    def reading() -> tuple[float, float, int]:
        before, count, after = time.monotonic(), cycles(), time.monotonic()
        return after - before, (before + after) / 2, count

    # The quickest of several readings was not interrupted.
    _, start_s, first = min(reading() for _ in range(20))
    time.sleep(_CLOCK_S)
    _, end_s, last = min(reading() for _ in range(20))
    return (last - first) / (end_s - start_s)


def negotiated_bits_per_s(root: Path) -> int | None:
    """Of the fastest physical port that has a link."""
    ports = [path.parent for path in (root / "sys/class/net").glob("*/device")]
    speeds = [read(port / "speed").strip() for port in ports]
    return max((int(speed) * 10**6 for speed in speeds if speed.isdigit()), default=None)


def tcp_bits_per_s(host: str, port: int) -> float:
    """Sends zeros to a listener that discards them, and counts those that it acknowledges."""
    zeros, sent = bytes(64 << 10), 0
    try:
        with socket.create_connection((host, port), _CONNECT_S) as link:
            start = time.monotonic()
            while (elapsed := time.monotonic() - start) < _SEND_S:
                sent += link.send(zeros)
            [queued] = struct.unpack("i", fcntl.ioctl(link, termios.TIOCOUTQ, bytes(4)))
    except OSError as error:
        raise AccelError(f"can't send to the sink: {error.strerror or error}") from None
    return float(8 * (sent - queued) / elapsed)


def agent_speeds(hardware: Sequence[str]) -> tuple[float, float]:
    """Starts an agent under mutual TLS, on loopback. Returns the median time for a batch of one
    job, and the bytes in and out of large batches for each second of the agent's CPU time.

    The shell refuses each batch's one job unread, so only the link and the copies are left.
    """
    with tempfile.TemporaryDirectory() as folder:
        files = trial_files(Path(folder))
        with _agent([*hardware, *tls_options(files)]) as (pid, address):
            probe = _native.Probe(address, files, _START_S)
            trips = probe.send(_ROUND_TRIPS, abi.DESCRIPTOR.size, abi.COMPLETION.size)
            start, batches = cpu_seconds(pid), 0
            while (spent := cpu_seconds(pid) - start) < _AGENT_CPU_S:
                batches += len(probe.send(4, _PAYLOAD_BYTES, _PAYLOAD_BYTES))
    return statistics.median(trips), batches * 2 * _PAYLOAD_BYTES / spent


def trial_files(folder: Path) -> tuple[Path, Path, Path]:
    """An authority, a certificate for both ends of a link on loopback, and its key."""
    files = folder / "ca.pem", folder / "trial.pem", folder / "trial.key"
    for path, text in zip(files, _native.trial_certificate([_IDENTITY, "127.0.0.1"]), strict=True):
        path.write_text(text)
    return files


def tls_options(files: tuple[Path, Path, Path]) -> list[str]:
    ca, certificate, key = files
    options = f"--client-ca={ca}", f"--cert={certificate}", f"--cert-key={key}"
    return [*options, f"--allow=uri:{_IDENTITY}"]


def cpu_seconds(pid: int) -> float:
    """By the process's own clock, whose id is made as clock_getcpuclockid makes it."""
    return time.clock_gettime(~pid << 3 | 2)


@contextlib.contextmanager
def _agent(options: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Its process and its address."""
    command = [sys.executable, "-m", "kempool_accel.agent", *options, "--listen", "127.0.0.1:0"]
    command += ["--exit-with-parent", "--log-level", "error"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as agent:
        try:
            if not agent.stdout or not (line := agent.stdout.readline()):
                raise AccelError("the agent did not start")
            yield agent.pid, line.split()[-1]
        finally:
            agent.terminate()
