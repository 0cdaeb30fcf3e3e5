"""Overload and oversized requests, against a server that the kernel allows only so much memory.

Each kind of load offers several times the cap. The limits are an eighth of the defaults or less,
which makes that cheap; the last test shows that without them the same loads kill the server.
"""

import contextlib
import resource
import signal

import psutil
import pytest

from kempool.v1 import kem_pb2
from testkit import keys
from testkit.http2 import Deaf, framed, push
from testkit.load import load
from testkit.serving import PATIENCE, Server, wait_until

pytestmark = pytest.mark.timeout(10 * PATIENCE)

MIB = 1 << 20
ALG = "ML-KEM-512"
GOOD = keys.exchange(ALG)
REQUEST_BYTES = 2 * MIB
LIMITS = {"REQUEST_BYTES": "2MiB", "ARRIVING_BYTES": "16MiB", "HELD_BYTES": "16MiB"}
#: Beyond what the idle server has. Each thread's stack counts, so their number is fixed.
ROOM = 128 * MIB
THREADS = {"KEMPOOL_IO_THREADS": "2", "KEMPOOL_POOL_WORKERS": "2"}
#: Otherwise the allocator maps a gigabyte at the start, and the cap would come on top of that.
ON_DEMAND = {"MIMALLOC_ARENA_EAGER_COMMIT": "0"}


@contextlib.contextmanager
def capped(folder, room=ROOM, **limits):
    settings = {f"KEMPOOL_LIMITS_{name}": value for name, value in (LIMITS | limits).items()}
    with Server(folder, env=settings | THREADS | ON_DEMAND) as server:
        server.get("/metrics")  # The HTTP side has then been loaded.
        cap = psutil.Process(server.process.pid).memory_info().data + room
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with capped(tmp_path_factory.mktemp("capped")) as server:
        yield server


@contextlib.contextmanager
def callers(server, connections, calls, method, data, *, end=True):
    """Many calls at once, of which no reply is read. Gives how many were refused."""
    with contextlib.ExitStack() as stack:
        deaf = [Deaf(server.address) for _ in range(connections)]
        for connection in deaf:
            stack.enter_context(connection.socket)
            for _ in range(calls):
                connection.call(method, data, end=end)
        push(deaf, lambda: not end or all(len(it.answered | it.refused) == calls for it in deaf))
        yield sum(len(connection.refused) for connection in deaf)


def serves(server):
    answer = server.client.decapsulate(ALG, GOOD.seed, GOOD.ciphertext)
    return answer.shared_secret == GOOD.secret


def with_key(size):
    return kem_pb2.Operation(encapsulate={"algorithm": ALG, "public_key": bytes(size)})


def batch(operations):
    return framed(kem_pb2.BatchRequest(operations=operations).SerializeToString())


LARGEST = batch([with_key(REQUEST_BYTES - 32)])
KEYGEN = kem_pb2.Operation(keygen={"algorithm": ALG})

# Connections, calls on each, the method, and what each call sends. Then whether it ends there.
LOADS = {
    "the largest requests": ((16, 16, "Batch", LARGEST), True),
    "the same, never finished": ((16, 16, "Batch", LARGEST[:-1]), False),
    "only their lengths": ((4, 256, "Batch", LARGEST[:5]), False),
    "requests that are too large": ((16, 16, "Batch", batch([with_key(REQUEST_BYTES)])), True),
    "a million empty items": ((4, 2, "Batch", framed(b"\x0a\x00" * (MIB - 8))), True),
    "unread replies": ((8, 64, "Batch", batch([KEYGEN] * 512)), True),
    "unread streams": ((8, 64, "Stream", framed(KEYGEN.SerializeToString()) * 1024), False),
    "streams of large items": (
        (16, 16, "Stream", framed(with_key(REQUEST_BYTES - 32).SerializeToString())),
        False,
    ),
    "idle streams": ((16, 1024, "Stream", b""), False),
}


@pytest.mark.parametrize("name", LOADS)
def test_a_capped_server_outlasts_bad_callers_and_serves_others_meanwhile(server, name):
    calls, end = LOADS[name]
    with callers(server, *calls, end=end):
        assert serves(server)

    def has_its_room_back():
        with callers(
            server, 1, 1, "Batch", batch([with_key(REQUEST_BYTES // 2)] + [KEYGEN] * 256)
        ) as refused:
            return not refused

    wait_until(has_its_room_back, "room for a large batch")


@pytest.mark.parametrize("mode", ["unary", "batch", "stream"])
def test_a_capped_server_answers_or_sheds_a_million_operations_a_second(server, mode):
    flags = f"--mode {mode} --rate 1000k --duration {8 if mode == 'unary' else 64}ms"
    result = load(server.address, f"--alg {ALG} {flags} --connections 32 --timeout {PATIENCE}s")
    assert result["succeeded"] > 0
    assert set(result["errors_by_code"]) <= {"RESOURCE_EXHAUSTED"}
    assert serves(server)


@pytest.mark.parametrize(
    ("name", "limit"),
    [("the same, never finished", "ARRIVING_BYTES"), ("unread replies", "HELD_BYTES")],
)
def test_the_cap_kills_a_server_whose_limit_is_lifted(tmp_path, name, limit):
    calls, end = LOADS[name]
    # A full queue would refuse batches whole, with replies that hold nothing.
    with capped(tmp_path, MEMORY_BYTES="8GiB", QUEUE_ITEMS="1048576", **{limit: "1GiB"}) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ConnectionError), callers(server, *calls, end=end):
            pass
        assert server.process.wait(PATIENCE) == -signal.SIGABRT
        assert "memory allocation of" in server.log
