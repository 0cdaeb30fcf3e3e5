"""The audit log has real outcomes, has them before the answer, and says who was turned away."""

import contextlib
import hashlib
import json
import os
import resource
import threading
from collections import Counter

import grpc
import psutil
import pytest
from cryptography import x509

import kempool
from kempool.v1 import kem_pb2
from testkit.secured import ADMIN, DAY, Authority, Secured, now, policy_text
from testkit.serving import ANY_PORTS, PATIENCE, Server, run, wait_until

ALG = "ML-KEM-768"
NO_BOARDS = ["--dev", "--virtual-boards", 0]


def lines_of(path):
    lines = map(json.loads, path.read_text().split("\n")[:-1])
    return [line for line in lines if line["message"] == "audit"]


def outcomes(path, action):
    counts = Counter()
    for line in lines_of(path):
        if line["action"] == action:
            counts[line["outcome"]] += line["count"]
    return counts


def serve(folder, *flags, **settings):
    variables = {f"KEMPOOL_{name.upper()}": str(value) for name, value in settings.items()}
    return Server(folder, *NO_BOARDS, *flags, env=variables)


def reason_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kempool.KempoolError as error:
        return error.reason or error.code
    return "ok"


def test_work_that_the_pool_refuses_is_not_logged_as_ok(here):
    log = here / "audit"
    with serve(here, audit_log=log) as server:
        client = server.client
        client.create_key("k", ALG)
        for reason, operation in [
            ("NO_BOARD", kempool.EncapsulateByName("k", placement="hardware")),
            ("DEADLINE_EXCEEDED", kempool.EncapsulateByName("k", timeout=1e-9)),
        ]:
            results = [*client.batch([operation] * 2), *dict(client.stream([operation])).values()]
            assert [result.reason for result in results] == [reason] * 3
        assert reason_of(client.encapsulate_by_name, "k", placement="hardware") == "NO_BOARD"
    assert outcomes(log, "encap") == {"NO_BOARD": 4, "DEADLINE_EXCEEDED": 3}
    assert {line["version"] for line in lines_of(log)} == {1}


def test_the_items_of_a_refused_batch_share_its_outcome(here):
    log = here / "audit"
    items = [kem_pb2.Operation(encapsulate={"key_name": name}) for name in ["k"] * 4000 + ["no"]]
    with serve(here, audit_log=log) as server, grpc.insecure_channel(server.address) as channel:
        server.client.create_key("k", ALG)
        request = kem_pb2.BatchRequest(operations=items).SerializeToString()
        with pytest.raises(grpc.RpcError, match="nothing was run"):
            channel.unary_unary("/kempool.v1.KemService/Batch")(request, PATIENCE)
    assert outcomes(log, "encap") == {"REPLY_TOO_LARGE": 4000, "KEY_NOT_FOUND": 1}


@pytest.mark.parametrize("to_file", [True, False], ids=["file", "stderr"])
def test_kill_9_loses_no_answered_use_export_or_change(here, to_file):
    log = here / ("audit" if to_file else "serve.log")
    with serve(here, **({"audit_log": log} if to_file else {})) as server:
        client, names = server.client, ["unary", "batch", "stream"]
        for name in names:
            client.create_key(name, ALG, exportable=True)
        client.encapsulate_by_name("unary")
        client.rotate_key("unary")
        sent = client.encapsulate_by_name("unary")
        client.decapsulate_by_name("unary", 2, sent.ciphertext)
        client.batch([kempool.EncapsulateByName("batch")])
        list(client.stream([kempool.EncapsulateByName("stream")]))
        client.export_key("batch")
        server.process.kill()
    assert {
        (line["identity"], line["outcome"], line["action"], line["key"], line["version"])
        for line in lines_of(log)
    } == {
        ("loopback", "ok", *deed)
        for deed in [
            *((action, name, 1) for name in names for action in ("create", "encap")),
            *((action, "unary", 2) for action in ("rotate", "encap", "decap")),
            ("export", "batch", 1),
        ]
    }


def test_later_uses_are_summed_and_none_is_counted_twice(here):
    log = here / "audit"
    with serve(here, audit_log=log) as server:
        server.client.create_key("k", ALG)
        server.client.batch([kempool.EncapsulateByName("k")] * 1000)
    assert outcomes(log, "encap") == {"ok": 1000}
    assert len(lines_of(log)) < 100


@contextlib.contextmanager
def full_disk(server, log):
    """The log has room for only the start of a line. It is longer than the server's other files."""
    with log.open("a") as file:
        file.write(json.dumps({"message": " " * (8 << 20)}) + "\n")
    process = psutil.Process(server.process.pid)
    limits = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (log.stat().st_size + 50, limits[1]))
    yield
    process.rlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("first", ["encap", "export", "rotate"])
def test_nothing_is_answered_that_a_full_disk_keeps_out_of_the_log(here, first):
    log = here / "audit"
    with serve(here, audit_log=log) as server:
        client = server.client
        calls = {"encap": client.encapsulate_by_name, "export": client.export_key}
        calls["rotate"] = client.rotate_key
        for name in ("new", "used"):
            client.create_key(name, ALG, exportable=True)
        client.encapsulate_by_name("used")
        with full_disk(server, log):
            for call in (calls[first], *calls.values()):
                assert reason_of(call, "new") == "AUDIT_UNAVAILABLE"
            with kempool.Client(server.address, timeout=PATIENCE) as reconnected:
                reconnected.encapsulate_by_name("used")
            assert client.disable_key("used").state == "disabled"
            assert reason_of(client.encapsulate_by_name, "used") == "KEY_DISABLED"
        wait_until(lambda: not server.metric("kempool_audit_failing"), "the log to recover")
        # Only the change whose own line failed was made.
        assert client.encapsulate_by_name("new").key_version == 1 + (first == "rotate")
    refused = {"AUDIT_UNAVAILABLE": 1 + (first == "encap")}
    assert outcomes(log, "encap") == {"ok": 3, "KEY_DISABLED": 1, **refused}
    assert outcomes(log, "export") == ({"AUDIT_UNAVAILABLE": 1} if first == "export" else {})
    assert outcomes(log, "rotate") == ({"ok": 1} if first == "rotate" else {})
    assert outcomes(log, "disable") == {"ok": 1}


def test_a_stalled_reader_stops_first_uses_but_not_disabling(here):
    os.mkfifo(pipe := here / "audit")
    with (
        open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader,
        serve(here, audit_log=pipe) as server,
    ):
        client = server.client
        client.create_key("k", ALG)
        client.batch(kempool.EncapsulateByName(f"absent/{number}") for number in range(2000))
        wait_until(lambda: server.metric("kempool_audit_failing"), "the pipe to fill")
        assert reason_of(client.encapsulate_by_name, "k") == "AUDIT_UNAVAILABLE"
        assert client.disable_key("k").state == "disabled"
        os.set_blocking(reader.fileno(), True)
        copier = threading.Thread(target=lambda: (here / "copy").write_bytes(reader.read()))
        copier.start()
        server.process.terminate()
        copier.join(PATIENCE)
    assert outcomes(here / "copy", "encap") == {"KEY_NOT_FOUND": 2000, "AUDIT_UNAVAILABLE": 1}
    assert outcomes(here / "copy", "disable") == {"ok": 1}


def serial_of(tls):
    number = x509.load_pem_x509_certificate(tls.certificate.read_bytes()).serial_number
    return number.to_bytes((number.bit_length() + 7) // 8, "big").hex()


def test_a_refused_certificate_is_logged_with_what_it_showed(here):
    with Secured(here) as server:
        revoked = [server.ca.issue(f"test://revoked/{number}") for number in range(2)]
        with server.connect(connected := server.ca.issue("test://admin")) as client:
            client.algorithms()
            server.replace("tls", {server.revoked: server.ca.revocations(connected, *revoked)})
            assert server.audit(action="stay", serial=serial_of(connected))
        cases = [
            *((tls, f"uri:test://revoked/{n}", "REVOKED") for n, tls in enumerate(revoked)),
            (server.ca.issue("old.test", until=now() - DAY), "dns:old.test", "EXPIRED"),
            (Authority(here / "other").issue("test://admin"), "uri:test://admin", "UNTRUSTED"),
        ]
        for tls, _, _ in cases:
            assert server.request(tls, "GET", "/healthz") is None
        for tls, name, reason in cases:
            [line] = server.audit(unproven_serial=serial_of(tls))
            assert (line["identity"], line["unproven_identity"]) == ("anonymous", name)
            assert (line["action"], line["outcome"]) == ("connect", f"CERTIFICATE_{reason}")
        assert server.audit(action="reload_tls", outcome="ok")


def test_each_policy_is_logged_and_so_is_one_that_is_refused(here):
    def digest():
        return f"sha256:{hashlib.sha256(server.policy.read_bytes()).hexdigest()}"

    with Secured(here) as server:
        policy = {"identity": "server", "path": str(server.policy)}
        assert server.audit(**policy, action="load_policy", outcome="ok", detail=digest())
        wider = policy_text(ADMIN, {"who": "uid:1", "allow": "raw.*"})
        server.replace("policy", {server.policy: wider})
        assert server.audit(**policy, action="reload_policy", outcome="ok", detail=digest())
        server.replace("policy", {server.policy: wider.replace("allow", "alow")}, accepted=False)
        [line] = server.audit(**policy, action="reload_policy", outcome="NOT_RELOADED")
        assert "did you mean allow?" in line["detail"]


def test_a_file_of_another_kind_is_not_taken_for_the_log(tmp_path):
    ring = tmp_path / "master.key"
    run("store", "master-key", ring)
    before, flags = ring.read_bytes(), [*NO_BOARDS, *ANY_PORTS, "--data-dir", tmp_path]
    assert (
        "not a log" in run("serve", *flags, env={"KEMPOOL_AUDIT_LOG": str(ring)}, status=2).stderr
    )
    assert ring.read_bytes() == before
