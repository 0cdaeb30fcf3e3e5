"""The CPU time that a unary call costs a Python program: our clients over grpcio's bare stubs, in
turns within one run. Exits with 1 if a ratio misses its limit."""

import asyncio
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import grpc
from _serving import ENVIRONMENT, KEMPOOL, serve

import kempool
from kempool.v1 import kem_pb2, kem_pb2_grpc

ALGORITHM = "ML-KEM-768"
ROUNDS, CALLS = 9, 500
MAX_RATIO = 0.6


async def microseconds(call: Callable[[], object], *, awaited: bool) -> float:
    """Counts every thread of this process, since both libraries have some."""
    start = time.process_time()
    for _ in range(CALLS):
        outcome = call()
        if awaited:
            assert isinstance(outcome, Awaitable)
            await outcome
    return (time.process_time() - start) / CALLS * 1e6


async def compare(address: str, tls: kempool.Tls | None, *, awaited: bool) -> tuple[float, ...]:
    """The medians of our time, of grpcio's, and of their ratio."""
    with kempool.Client(address, tls=tls) as client:
        key = client.keygen(ALGORITHM).public_key
    api = grpc.aio if awaited else grpc
    options = [("grpc.enable_http_proxy", 0)]
    if tls is None:
        channel = api.insecure_channel(address, options)
    else:
        files = (Path(str(path)).read_bytes() for path in (tls.ca, tls.key, tls.certificate))
        channel = api.secure_channel(address, grpc.ssl_channel_credentials(*files), options)
    stub = kem_pb2_grpc.KemServiceStub(channel)
    ours = (kempool.AsyncClient if awaited else kempool.Client)(address, tls=tls)

    def theirs() -> object:
        request = kem_pb2.EncapsulateRequest(algorithm=ALGORITHM, public_key=key)
        return stub.Encapsulate(request, timeout=kempool.DEFAULT_TIMEOUT)

    rounds = []
    for _ in range(ROUNDS):
        own = await microseconds(lambda: ours.encapsulate(ALGORITHM, key), awaited=awaited)
        other = await microseconds(theirs, awaited=awaited)
        rounds.append((own, other, own / other))
    for closed in (ours.close(), channel.close()):
        if isinstance(closed, Awaitable):
            await closed
    return tuple(map(statistics.median, zip(*rounds, strict=True)))


def main() -> None:
    print(f"\nCPU time of the caller for one {ALGORITHM} encap (host); limit: {MAX_RATIO}\n")
    print("| Link | Client | kempool, µs | grpcio's stub, µs | Ratio |\n" + "|---" * 5 + "|")
    within = True
    for link in ("loopback", "mutual TLS"):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            flags, tls = [], None
            if link == "mutual TLS":
                command = [KEMPOOL, "pki", "init", str(folder)]
                subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
                flags = ["--config", f"{folder}/kempool.toml", "--data-dir", f"{folder}/data"]
                tls = kempool.Tls(folder / "ca.pem", folder / "admin.pem", folder / "admin.key")
            server = stack.enter_context(serve(*flags))
            for name, awaited in (("blocking", False), ("asyncio", True)):
                own, other, ratio = asyncio.run(compare(server.address, tls, awaited=awaited))
                print(f"| {link} | {name} | {own:.0f} | {other:.0f} | {ratio:.2f} |")
                within &= ratio <= MAX_RATIO
    sys.exit(not within)


if __name__ == "__main__":
    main()
