"""`kempool proxy`, in front of a server with default TLS."""

import base64
import contextlib
import json
import os
import select
import socket
import stat
import threading
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import kempool
from kempool.v1 import kem_pb2, kem_pb2_grpc
from testkit.proxies import Proxy
from testkit.secured import JSON, Secured, plain_request
from testkit.serving import PATIENCE, frozen, run, wait_until

APP = {"who": "dns:app.test", "allow": ["raw.*", "key.encap", "key.decap"], "keys": "app/*"}
KEYGEN = kem_pb2.KeygenRequest(algorithm="ML-KEM-512")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = {"KEMPOOL_STORE_MASTER_KEY": os.urandom(32).hex()}
    with Secured(tmp_path_factory.mktemp("server"), APP, env=store) as server:
        server.client.create_key("app/k", "ML-KEM-768")
        yield server


def link(server, tls=None):
    tls = tls or server.ca.issue("app.test")
    files = ["--ca", tls.ca, "--cert", tls.certificate, "--cert-key", tls.key]
    return ["--server", server.address, *files]


@pytest.fixture(scope="module")
def proxy(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    with Proxy(folder, "--listen", f"unix:{folder}/socket", *link(server)) as proxy:
        yield proxy


def stock(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


@pytest.mark.parametrize("port", [0, 1], ids=["loopback", "unix"])
def test_a_stock_grpc_client_gets_every_kind_of_call(server, proxy, port):
    sent = server.client.encapsulate_by_name("app/k")
    request = kem_pb2.DecapsulateRequest(
        key_name="app/k", key_version=1, ciphertext=sent.ciphertext
    )
    with stock(proxy.addresses[port]) as channel:
        kem, name = kem_pb2_grpc.KemServiceStub(channel), ("x-request-id", f"call-{port}")
        reply, call = kem.Decapsulate.with_call(request, PATIENCE, [name])
        assert reply.shared_secret == sent.shared_secret
        assert name in call.initial_metadata()
        items = (kem_pb2.Operation(id=number, keygen=KEYGEN) for number in range(3000))
        assert sorted(result.id for result in kem.Stream(items, PATIENCE)) == list(range(3000))
        health = health_pb2_grpc.HealthStub(channel)
        assert health.Check(health_pb2.HealthCheckRequest(), PATIENCE).status == 1
        assert next(health.Watch(health_pb2.HealthCheckRequest(), PATIENCE)).status == 1
        assert "kempool.v1.KemService" in ProtoReflectionDescriptorDatabase(channel).get_services()
    assert server.audit(identity="dns:app.test", action="decap")


def test_errors_keep_their_details_and_large_keys_pass(proxy):
    with kempool.Client(proxy.address, timeout=PATIENCE) as client:
        with pytest.raises(kempool.PermissionDeniedError, match=r"key\.export") as caught:
            client.export_key("app/k")
        assert (caught.value.reason, bool(caught.value.request_id)) == ("PERMISSION_DENIED", True)
        pair = client.keygen("mceliece348864")
        work = [kempool.Encapsulate("mceliece348864", pair.public_key)] * 8
        for sent in [*client.batch(work), *dict(client.stream(work)).values()]:
            assert len(sent.ciphertext) == 96


def test_a_slow_reader_of_a_stream_is_held_back_and_holds_up_nobody(proxy):
    taken = [0]

    def endless():
        while True:
            taken[0] += 1
            yield kem_pb2.Operation(keygen=KEYGEN)

    def stands_still():
        before = taken[0]
        time.sleep(0.5)
        return 0 < taken[0] == before

    with stock(proxy.address) as channel:
        kem = kem_pb2_grpc.KemServiceStub(channel)
        results = kem.Stream(endless())
        wait_until(stands_still, "flow control")
        assert kem.Keygen(KEYGEN, PATIENCE).public_key
        assert all(next(results).keygen.public_key for _ in range(2000))
        results.cancel()


def test_streams_have_a_limit(proxy):
    done = threading.Event()

    def one_item():
        yield kem_pb2.Operation(keygen=KEYGEN)
        done.wait()

    def opens():
        streams.append(kem.Stream(one_item()))
        with contextlib.suppress(grpc.RpcError):
            return next(streams[-1])

    with stock(proxy.address) as channel:
        kem, streams = kem_pb2_grpc.KemServiceStub(channel), []
        try:
            for _ in range(64):
                wait_until(opens, "a place")
            assert not opens()
            assert "64 places for streams" in streams[-1].details()
            assert kem.Keygen(KEYGEN, PATIENCE).public_key
        finally:
            done.set()
        wait_until(opens, "a free place")


def test_rest_answers_as_the_server_does(server, proxy):
    tls, sent = server.ca.issue("app.test"), server.client.encapsulate_by_name("app/k")
    good = {"key_name": "app/k", "key_version": 1}
    good["ciphertext"] = base64.b64encode(sent.ciphertext).decode()
    statuses = []
    for method, path, body in [
        ("POST", "/v1/kem/decapsulate", good),
        ("POST", "/v1/kem/decapsulate", good | {"ciphertext": "AAAA"}),
        ("POST", "/v1/kem/decapsulate?timeout=x", good),
        ("POST", "/v1/kem/decapsulate", {"surprise": 1}),
        ("GET", "/v1/kem/decapsulate", None),
        ("GET", "/v1/kem/list-algorithms", None),
        ("GET", "/v1/key/get-key?name=app/k", None),
        ("GET", "/v1/nothing", None),
    ]:
        headers = JSON | {"X-Request-Id": "mine"}
        status, head, text = server.request(tls, method, path, body, headers)
        ours = plain_request(proxy.address, method, path, body, headers)
        assert (ours[0], ours[2]) == (status, json.loads(text))
        assert {ours[1][name] == head[name] for name in ("x-request-id", "cache-control")} == {True}
        statuses.append(status)
    assert statuses == [200, 400, 400, 400, 405, 200, 403, 404]
    assert plain_request(proxy.address, "POST", "/v1/kem/keygen", b" " * (5 << 20))[0] == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (JSON | {"Host": "rebound.test"}, 403),
        (JSON | {"Origin": "https://other.test"}, 403),
        (JSON | {"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/grpc"}, 415),
    ],
)
def test_web_pages_are_kept_out(proxy, headers, status):
    body = {"algorithm": "ML-KEM-512"}
    reply = plain_request(proxy.address, "POST", "/v1/kem/keygen", body, headers)
    assert (reply[0], reply[2]["error"]["reason"]) == (status, "CROSS_SITE")


def test_it_listens_only_on_this_host_and_its_socket_is_private(server, proxy):
    assert stat.S_IMODE(os.stat(proxy.addresses[1].removeprefix("unix:")).st_mode) == 0o600
    error = run("proxy", "--listen", "0.0.0.0:0", *link(server), status=2).stderr
    assert "expected a loopback address" in error
    error = run("proxy", "--listen", "127.0.0.1:0", "--server", "0.0.0.0:1", status=2).stderr
    assert "needs TLS" in error
    assert "cannot listen" in run("proxy", "--listen", proxy.address, status=1).stderr


def test_its_log_probe_and_errors_say_why_no_server_answers(server, here):
    stranger = server.ca.issue("app.test")
    server.replace("tls", {server.revoked: server.ca.revocations(stranger)})
    with Proxy(here, *link(server, stranger)) as proxy:
        wait_until(lambda: "which is revoked" in proxy.log, "the cause in the log")
        assert plain_request(proxy.address, "GET", "/healthz")[0] == 200
        assert plain_request(proxy.address, "GET", "/readyz")[0] == 503
        status, _, reply = plain_request(proxy.address, "GET", "/v1/kem/list-algorithms")
        assert (status, "which is revoked" in reply["error"]["message"]) == (401, True)
        assert proxy.log.count("which is revoked") == 1


def test_it_finishes_open_calls_when_it_stops(server, here):
    with Proxy(here, *link(server), listen="unix:socket") as proxy, stock("unix:socket") as channel:
        kem = kem_pb2_grpc.KemServiceStub(channel)
        kem.Keygen(KEYGEN, PATIENCE)
        with frozen(server.process):
            call = kem.Keygen.future(KEYGEN, PATIENCE)
            with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
                kem.Keygen(KEYGEN, 0.3)
            proxy.process.terminate()
            wait_until(lambda: not (here / "socket").exists(), "the socket to go")
        assert call.result().public_key
        assert proxy.process.wait(PATIENCE) == 0


def test_requests_that_never_finish_cannot_fill_its_memory(proxy):
    head = "POST /v1/kem/keygen HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4000000\r\n\r\n"
    host, port = proxy.address.split(":")
    with contextlib.ExitStack() as stack:
        hogs = [socket.create_connection((host, int(port)), PATIENCE) for _ in range(100)]
        for hog in map(stack.enter_context, hogs):
            with contextlib.suppress(ConnectionError):
                hog.sendall(head.encode() + b" " * 3_900_000)
        # 68 of them fit.
        wait_until(lambda: len(select.select(hogs, [], [], 0)[0]) >= 32, "the refusals")
        assert len(select.select(hogs, [], [], 0)[0]) < 50
    wait_until(lambda: plain_request(proxy.address, "GET", "/readyz")[0] == 200, "room")
