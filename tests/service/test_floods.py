"""A server with default settings under a cap on its memory, flooded over gRPC and REST at once."""

import contextlib
import http.client
import json
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from kempool.v1 import kem_pb2
from testkit import keys
from testkit.http2 import Deaf, framed, push
from testkit.secured import JSON
from testkit.serving import PATIENCE, Server, wait_until

pytestmark = [pytest.mark.timeout(20 * PATIENCE), pytest.mark.usefixtures("many_files")]

MIB = 1 << 20
ALG = "ML-KEM-512"
GOOD = keys.exchange(ALG)
KEYGEN = kem_pb2.Operation(keygen={"algorithm": ALG})
ENCAP = kem_pb2.Operation(encapsulate={"algorithm": ALG, "public_key": GOOD.public_key})
#: Otherwise the allocator maps a gigabyte at the start, which `RLIMIT_DATA` would count.
ON_DEMAND = {"MIMALLOC_ARENA_EAGER_COMMIT": "0"}


def batch(operations):
    return framed(kem_pb2.BatchRequest(operations=operations).SerializeToString())


# Calls on each connection, the method, what each call sends, and the size of its frames.
GRPC_FLOODS = {
    "unread streams": (48, "Stream", framed(ENCAP.SerializeToString()) * 1500, 16384),
    "short frames": (1, "Stream", framed(KEYGEN.SerializeToString()) * 3000, 19),
    "unfinished requests": (4, "Batch", batch([ENCAP] * 4096)[:-1], 16384),
    "idle streams": (256, "Stream", b"", 16384),
}


def rest_flood(server, stack, connections):
    """Half send all but the end of the largest body, and half never read a reply of megabytes."""
    keygens = json.dumps({"operations": [{"keygen": {"algorithm": ALG}}] * 3000}).encode()
    head = "POST /v1/kem/batch HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    for number in range(connections):
        client = stack.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(PATIENCE)
        client.connect(("127.0.0.1", int(server.http.split(":")[1])))
        body, missing = (keygens, 0) if number % 2 else (b" " * (4 * MIB - 1), 1)
        client.sendall(f"{head}Content-Length: {len(body) + missing}\r\n\r\n".encode() + body)


def modest_caller(server, web, is_over):
    """Calls on connections that it already has. Gives the longest time that a probe took."""
    slowest = 0
    while not is_over.wait(0.1):
        assert (
            server.client.decapsulate(ALG, GOOD.seed, GOOD.ciphertext).shared_secret == GOOD.secret
        )
        web.request("POST", "/v1/kem/keygen", json.dumps({"algorithm": ALG}), JSON)
        assert "private_key" in json.load(web.getresponse())
        start = time.monotonic()
        assert server.get("/readyz")[0] == 200
        slowest = max(slowest, time.monotonic() - start)
    return slowest


def flood(folder, cap, name, connections, rest_connections):
    calls, method, data, frame_bytes = GRPC_FLOODS[name]
    with Server(folder, env=ON_DEMAND) as server:
        process = psutil.Process(server.process.pid)
        server.client.algorithms()
        server.get("/metrics")
        idle = process.memory_info().rss
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        wait_until(lambda: server.metric("kempool_memory_budget_bytes") < cap, "the cap's effect")

        web, is_over = http.client.HTTPConnection(server.http, timeout=PATIENCE), threading.Event()
        with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
            stack.callback(web.close)
            modest = threads.submit(modest_caller, server, web, is_over)
            try:
                rest = threads.submit(rest_flood, server, stack, rest_connections)
                deaf = []
                for _ in range(connections):
                    deaf.append(connection := Deaf(server.address, frame_bytes))
                    stack.enter_context(connection.socket)
                    for _ in range(calls):
                        connection.call(method, data, end=False)
                    connection.send()  # The server closes a connection that is long unused.
                push(deaf, rest.done)
                rest.result()
                used = server.metric("kempool_memory_used_bytes")
                assert used > server.metric("kempool_memory_budget_bytes") / 2
                flooded = process.memory_info()
            finally:
                is_over.set()
            slowest_probe = modest.result()

        wait_until(lambda: server.metric("kempool_memory_used_bytes") < MIB, "the budget")
        wait_until(lambda: process.memory_info().rss < idle + 64 * MIB, "the memory to return")
        sizes = [size // MIB for size in (idle, flooded.rss, process.memory_info().rss)]
        print(f"{name}: {sizes} MiB resident before, during and after", end="; ")
        print(f"{flooded.data // MIB} MiB of data; slowest probe {slowest_probe:.2f} s")


def test_a_small_server_outlasts_unread_streams_and_rest_replies(tmp_path):
    flood(tmp_path, 384 * MIB, "unread streams", connections=100, rest_connections=32)


@pytest.mark.full
@pytest.mark.parametrize("name", GRPC_FLOODS)
def test_a_gibibyte_outlasts_a_flood_from_every_connection(tmp_path, name):
    flood(tmp_path, 1024 * MIB, name, connections=4095, rest_connections=400)
