"""Workload tokens, with grpcio's stubs and OpenSSL as the clients."""

import contextlib
import json
import os
import queue
import time

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2

from kempool.v1 import kem_pb2, kem_pb2_grpc
from testkit.issuer import DISCOVERY, Issuer, SigningKey
from testkit.secured import DAY, JSON, Authority, Secured, now, plain_request
from testkit.serving import ANY_PORTS, PATIENCE, run, wait_until

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES384", "EdDSA", "ES256"]
KEYGEN = kem_pb2.KeygenRequest(algorithm="ML-KEM-512")
LIST = "/v1/kem/list-algorithms"
GRANTS = [
    {"who": "token:apps:slow", "allow": "raw.*", "rate": 0.001, "burst": 3},
    {"who": "token:apps:*", "allow": ["raw.*", "key.encap"], "keys": "apps/*"},
]
MEMORY = "kempool_memory_used_bytes"
CHECKS = "kempool_token_signature_checks_total"


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with Issuer(tmp_path_factory.mktemp("issuer") / "ca") as issuer:
        issuer.keys = [SigningKey(name) for name in ["HS256", *ALGORITHMS]]
        yield issuer


@pytest.fixture(scope="module")
def server(tmp_path_factory, issuer):
    settings = {"KEMPOOL_STORE_MASTER_KEY": os.urandom(32).hex(), "KEMPOOL_LOG_LEVEL": "debug"}
    with Secured(tmp_path_factory.mktemp("tokens"), *GRANTS, env=issuer.settings | settings) as it:
        wait_until(lambda: it.metric("kempool_issuer_keys") == len(ALGORITHMS), "the keys")
        yield it


@pytest.fixture
def own_issuer(here):
    with Issuer(here / "issuer") as issuer:
        yield issuer


def bearer(token):
    return [("authorization", f"Bearer {token}")] if token else []


def failure(error):
    """A call's code, reason and message."""
    details = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
    info = [each.value for each in status_pb2.Status.FromString(details).details] or [b""]
    reason = error_details_pb2.ErrorInfo.FromString(info[0]).reason
    return error.code().name, reason, error.details()


def keygen(channel, token=None, metadata=None):
    try:
        stub = kem_pb2_grpc.KemServiceStub(channel)
        assert stub.Keygen(KEYGEN, PATIENCE, metadata or bearer(token)).public_key
    except grpc.RpcError as error:
        return failure(error)
    return "OK", "", ""


def call(server, token=None, tls=None, metadata=None):
    with server.channel(tls) as channel:
        return keygen(channel, token, metadata)


@contextlib.contextmanager
def open_stream(channel, token):
    """A stream that has had one answer. Gives its further replies."""
    operations = queue.SimpleQueue()
    operations.put(kem_pb2.Operation(keygen=KEYGEN))
    stub = kem_pb2_grpc.KemServiceStub(channel)
    replies = stub.Stream(iter(operations.get, None), PATIENCE, bearer(token))
    try:
        assert next(replies).keygen.public_key
        yield replies
    finally:
        operations.put(None)


def ending(replies):
    with pytest.raises(grpc.RpcError) as caught:
        next(replies)
    return failure(caught.value)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_is_admitted_and_its_forgery_is_not(server, issuer, algorithm):
    [key] = [key for key in issuer.keys if key.algorithm == algorithm]
    assert call(server, issuer.token("apps:a", key=key, aud=["other", "kempool"]))[0] == "OK"
    forged = issuer.token("apps:a", key=SigningKey(algorithm, kid=key.kid))
    assert call(server, forged)[1:] == ("TOKEN_INVALID", "the token's signature is wrong")


def test_each_fault_of_a_token_is_named_and_the_token_is_not(server, issuer):
    def token(**changes):
        return issuer.token("apps:a", **changes)

    head, _, signature = token().split(".")
    other = issuer.token("apps:b").split(".")[1]
    faults = [
        (token(seconds=-1), "of token:apps:a has expired"),
        (token(seconds=-3600), "of token:apps:a has expired"),
        (token(nbf=int(time.time()) + 600), "not valid yet"),
        (token(aud="other"), 'another audience than "kempool"'),
        (token(aud=[]), "another audience"),
        (token(iss=issuer.url + "/"), f'issuer is "{issuer.url}/"'),
        (token(iss=[issuer.url]), "names no issuer"),
        *((token(**{name: None}), f"`{name}` is missing") for name in ("exp", "aud", "sub")),
        (token(exp="never"), "`exp` is missing or malformed"),
        *((token(sub=name), "subject must have") for name in ("", "apps:\n", "apps:" + "a" * 508)),
        (token(key=SigningKey("none")), "unsigned"),
        (token(key=SigningKey("none")) + signature, "must name RS256"),
        (token(key=issuer.keys[0]), "must name RS256"),
        (token(header={"crit": ["x"], "x": 1}), "needs an extension"),
        (f"{head}.{other}.{signature}", "signature is wrong"),
        (token(padding="a" * 8192), "at most 8 KiB"),
        ("an-opaque-secret-of-some-other-service", "not a JWT"),
    ]
    before, said = server.refusals(), ""
    for text, words in faults:
        reason = "TOKEN_EXPIRED" if "expired" in words else "TOKEN_INVALID"
        code, found, message = call(server, text)
        assert (code, found) == ("UNAUTHENTICATED", reason)
        assert words in message
        said += message
    assert server.refusals()["TOKEN_INVALID"] - before["TOKEN_INVALID"] == len(faults) - 2

    good = token(nbf=int(time.time()) + 30, exp=1e18)
    assert call(server, metadata=[("authorization", f"bEARER  {good}")])[0] == "OK"
    assert "Bearer TOKEN" in call(server, metadata=[("authorization", good)])[2]
    assert "only one" in call(server, metadata=bearer(good) * 2)[2]
    assert server.request(None, "GET", "/docs", headers=dict(bearer(good)))[0] == 200
    assert server.audit(outcome="TOKEN_EXPIRED", identity="anonymous", peer="127.0.0.1")
    assert call(server, metadata=[("x-request-id", "the-last")])[1] == "NO_TOKEN"
    assert server.audit(outcome="NO_TOKEN")
    said += server.log + server.audit_file.read_text() + server.get("/metrics")[2]
    for text in [good, *(text for text, _ in faults)]:
        assert not any(part in said for part in text.split(".") if part)


def test_a_signature_is_checked_once_for_all_calls_and_connections(server, issuer):
    token, before = issuer.token("apps:a"), server.metric(CHECKS)
    for _ in range(3):
        with server.channel(None) as channel:
            assert {keygen(channel, token)[0] for _ in range(5)} == {"OK"}
    assert server.request(None, "GET", LIST, headers=dict(bearer(token)))[0] == 200
    assert server.metric(CHECKS) == before + 1


def test_each_call_on_a_connection_has_its_own_tokens_identity(server, issuer):
    tokens = {name: issuer.token(name) for name in [*(f"apps:{n}" for n in range(10)), "Apps:0"]}
    with server.channel(None) as channel:
        for name, token in [*tokens.items()] * 2:
            code, _, message = keygen(channel, token)
            assert code == ("PERMISSION_DENIED" if name == "Apps:0" else "OK")
        assert '{ who = "token:Apps:0", allow = "raw.keygen" }' in message
        assert keygen(channel)[:2] == ("UNAUTHENTICATED", "NO_TOKEN")


def test_a_rate_and_the_audit_log_go_by_the_subject(server, issuer):
    reasons = [call(server, issuer.token("apps:slow"))[1] for _ in range(4)]
    assert reasons == ["", "", "", "RATE_LIMITED"]
    assert server.audit(identity="token:apps:slow", outcome="RATE_LIMITED")

    server.client.create_key("apps/k", "ML-KEM-512")
    headers = JSON | dict(bearer(issuer.token("apps:web"))) | {"X-Request-Id": "mine"}
    reply = server.request(None, "POST", "/v1/kem/encapsulate", {"key_name": "apps/k"}, headers)
    assert reply[0] == 200
    [line] = server.audit(identity="token:apps:web", action="encap", key="apps/k")
    assert (line["request_id"], line["peer"].partition(":")[0]) == ("mine", "127.0.0.1")
    assert "key_exchange" not in line


def test_a_token_takes_the_place_of_a_certificate_but_cannot_save_a_bad_one(server, issuer, here):
    good = issuer.token("apps:a")
    assert call(server, tls=server.admin)[0] == "OK"
    assert "token:nobody lacks" in call(server, issuer.token("nobody"), server.admin)[2]
    assert call(server, issuer.token("apps:a", seconds=-1), server.admin)[1] == "TOKEN_EXPIRED"
    assert server.audit(identity="uri:test://admin", outcome="TOKEN_EXPIRED")
    assert call(server, good, server.ca.issue())[1] == "NO_IDENTITY"
    expired = server.ca.issue("test://admin", until=now() - DAY)
    for tls in expired, Authority(here / "foreign").issue("test://admin"):
        assert call(server, good, tls)[0] == "UNAVAILABLE"

    doomed = server.ca.issue("test://doomed")
    with server.channel(doomed) as channel, open_stream(channel, good) as replies:
        server.replace("tls", {server.revoked: server.ca.revocations(doomed)})
        assert ending(replies)[:2] == ("UNAUTHENTICATED", "CERTIFICATE_REVOKED")


def test_a_token_counts_for_nothing_without_tls(server, issuer):
    headers = dict(bearer(issuer.token("apps:a")))
    status, _, reply = plain_request(server.http, "GET", LIST, headers=headers)
    assert (status, reply["error"]["message"].split()[0]) == (403, "loopback")


def test_streams_end_with_their_token_and_the_connection_goes_on(server, issuer):
    with server.channel(None) as channel:
        assert keygen(channel, issuer.token("apps:a"))[0] == "OK"
        expiry = time.time() + 5
        short = issuer.token("apps:short", exp=expiry)
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", PATIENCE, bearer(short))
        assert next(watch)
        with (
            open_stream(channel, short) as replies,
            open_stream(channel, issuer.token("apps:short")) as renewed,
        ):
            for stream in replies, watch:
                assert ending(stream)[:2] == ("UNAUTHENTICATED", "TOKEN_EXPIRED")
            assert time.time() >= expiry
            assert keygen(channel, short)[1] == "TOKEN_EXPIRED"
            assert server.audit(identity="token:apps:short", action="stay", outcome="TOKEN_EXPIRED")
            assert renewed.is_active()


def test_rest_challenges_a_stranger_and_hangs_up(server):
    request = b"GET /metrics HTTP/1.1\r\nHost: kem.test\r\n\r\n"
    said = server.openssl(server.https, None, send=request * 2).stdout.decode()
    assert said.count("HTTP/1.1 ") == 1
    for words in "HTTP/1.1 401", "www-authenticate: Bearer", "connection: close", '"NO_TOKEN"':
        assert words in said


def test_a_connection_without_a_good_token_loses_its_place(server, issuer):
    def watched(channel):
        states = []
        channel.subscribe(states.append, try_to_connect=True)
        wait_until(lambda: grpc.ChannelConnectivity.READY in states, "a connection")
        states.clear()
        return states

    with server.channel(None) as known, server.channel(None) as stranger:
        changes = watched(known)
        assert keygen(known, issuer.token("apps:a"))[0] == "OK"
        with server.channel(None) as lapsing:
            lapsing_changes, stranger_changes = watched(lapsing), watched(stranger)
            assert keygen(lapsing, issuer.token("apps:a", seconds=5))[0] == "OK"
            # An unused connection that has a certificate is kept for 60 s.
            wait_until(lambda: stranger_changes and lapsing_changes, "their ends", 45)
        assert changes == []


def test_a_stranger_gets_few_signature_checks_for_a_handshake(server, issuer):
    forged = issuer.token("apps:a", key=SigningKey(kid=issuer.keys[-1].kid))
    checks, handshakes = server.metric(CHECKS), server.log.count('"message":"TLS"')
    with server.channel(None) as channel:
        assert "OK" not in {keygen(channel, forged)[0] for _ in range(100)}
    checks = server.metric(CHECKS) - checks
    assert checks >= 16
    wait_until(lambda: checks <= 16 * (server.log.count('"message":"TLS"') - handshakes), "them", 9)


def test_a_strangers_calls_that_wait_for_keys_get_no_wider_window(server, issuer):
    def growth(token, code):
        before, requests = server.metric(MEMORY, use="connections"), queue.SimpleQueue()
        with server.channel(None) as channel:
            stub, count = kem_pb2_grpc.KemServiceStub(channel), 10
            calls = [
                stub.Stream(iter(requests.get, None), PATIENCE, bearer(token)) for _ in range(count)
            ]
            assert keygen(channel, token)[0] == code
            after = server.metric(MEMORY, use="connections")
            for _ in calls:
                requests.put(None)
        return after - before

    assert growth(issuer.token("apps:a", key=SigningKey()), "UNAUTHENTICATED") < 192 << 10
    assert growth(issuer.token("apps:a"), "OK") > 5 * 192 << 10


def test_a_new_key_serves_at_once_and_unknown_keys_do_not_hammer_the_issuer(here, own_issuer):
    issuer, start = own_issuer, time.monotonic()
    with Secured(here, *GRANTS, env=issuer.settings) as server, server.channel(None) as channel:
        assert keygen(channel, issuer.token("apps:a"))[0] == "OK"
        issuer.keys.append(SigningKey())
        token, stub = issuer.token("apps:a"), kem_pb2_grpc.KemServiceStub(channel)
        calls = [stub.Keygen.future(KEYGEN, PATIENCE, bearer(token)) for _ in range(20)]
        assert all(each.result().public_key for each in calls)
        issuer.keys.append(SigningKey())
        assert (
            server.request(None, "GET", LIST, headers=dict(bearer(issuer.token("apps:a"))))[0]
            == 200
        )

        # Each brings its own key, and an address for it.
        def unknown(key):
            header = {"jwk": key.jwk, "jku": f"{issuer.url}/theirs"}
            return bearer(issuer.token("apps:a", key=key, header=header))

        calls = [stub.Keygen.future(KEYGEN, PATIENCE, unknown(SigningKey())) for _ in range(100)]
        problem = "the token is signed by a key that its issuer does not publish"
        assert set(map(failure, calls)) == {("UNAUTHENTICATED", "TOKEN_INVALID", problem)}
        paths = [path for path, _ in issuer.requests]
        assert set(paths) == {DISCOVERY, "/keys"}
        assert paths.count("/keys") <= 1 + (time.monotonic() - start) / 3


def test_keys_outlast_an_outage_and_a_withdrawn_one_ends_its_streams(here, own_issuer):
    issuer = own_issuer
    (here / "bearer").write_bytes(b"\xef\xbb\xbffirst-secret\r\n")
    settings = issuer.settings | {
        "KEMPOOL_TOKENS_JWKS_URL": f"{issuer.url}/keys",
        "KEMPOOL_TOKENS_BEARER_TOKEN_FILE": here / "bearer",
        "KEMPOOL_TOKENS_REFRESH": "1s",
    }
    with Secured(here, *GRANTS, env=settings) as server, server.channel(None) as channel:
        old = issuer.token("apps:a")
        with open_stream(channel, old) as replies:
            assert set(issuer.requests) == {("/keys", "Bearer first-secret")}
            issuer.replies["/keys"] = 401, {}, b""
            server.wait_for_log("status 401 Unauthorized; check tokens.bearer_token_file")
            assert keygen(channel, issuer.token("apps:b"))[0] == "OK"
            issuer.keys = [SigningKey()]
            new = issuer.token("apps:a")
            assert keygen(channel, new)[:2] == ("UNAVAILABLE", "ISSUER_UNAVAILABLE")
            assert server.metric("kempool_issuer_fetches_total", result="failed") > 0

            (here / "bearer").write_text("second-secret")
            wait_until(lambda: issuer.requests[-1][1] == "Bearer second-secret", "the new token")
            issuer.replies.clear()
            assert "no longer among its issuer's" in ending(replies)[2]
        assert [keygen(channel, token)[1] for token in (new, old)] == ["", "TOKEN_INVALID"]
        assert "-secret" not in server.log


def test_keys_come_from_the_configured_host_alone(here, own_issuer):
    issuer, settings = own_issuer, {"KEMPOOL_TOKENS_REFRESH": "1s"}
    trusted = issuer.ca.file.read_bytes()
    with Issuer(here / "other") as other:
        other.keys = issuer.keys
        issuer.ca.file.write_bytes(other.ca.file.read_bytes())
        with Secured(here, *GRANTS, env=issuer.settings | settings) as server:
            server.wait_for_log("with the authorities in tokens.ca, failed")
            elsewhere = {"issuer": issuer.url, "jwks_uri": f"{other.url}/keys"}
            for reply, words in [
                ((200, {}, json.dumps(elsewhere).encode()), "not on the issuer's own host"),
                ((302, {"Location": other.url + DISCOVERY}, b""), "redirects are not followed"),
                ((200, {}, b'{"issuer": "other"}'), "and not tokens.issuer"),
                ((200, {}, b" " * 2**20 + b"{}"), "at most 1 MiB"),
                ((200, {}, b"<html>"), "expected JSON"),
            ]:
                issuer.replies[DISCOVERY] = reply
                issuer.ca.file.write_bytes(trusted + other.ca.file.read_bytes())
                server.wait_for_log(words)
                assert call(server, issuer.token("apps:a"))[1] == "ISSUER_UNAVAILABLE"
            assert call(server, tls=server.admin)[0] == "OK"
            issuer.replies.clear()
            wait_until(lambda: call(server, issuer.token("apps:a"))[0] == "OK", "the keys")
        assert other.requests == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"TOKENS_AUDIENCE": ""}, "tokens.audience: is needed"),
        ({"TLS_CERTIFICATE": "", "TLS_KEY": "", "TLS_CLIENT_CA": ""}, "only over TLS"),
        ({"TOKENS_ISSUER": "localhost"}, "set tokens.jwks_url"),
        ({"TOKENS_JWKS_URL": "http://127.0.0.1/keys"}, "tokens.jwks_url: expected https://"),
        ({"TOKENS_JWKS_URL": "https://localhost:secret@127.0.0.1/"}, "without a user"),
        ({"TOKENS_CA": "absent.pem"}, "tokens.ca: absent.pem: No such file"),
        ({"TOKENS_BEARER_TOKEN_FILE": "ca/ca.pem"}, "expected one token"),
        ({"TOKENS_BEARER_TOKEN_FILE": "eyJ.secret.secret"}, "No such file"),
    ],
)
def test_a_wrong_setting_stops_the_start(here, issuer, change, words):
    own = Authority(here / "ca").issue("127.0.0.1")
    tls = {"TLS_CERTIFICATE": own.certificate, "TLS_KEY": own.key, "TLS_CLIENT_CA": own.ca}
    settings = issuer.settings | {f"KEMPOOL_{k}": v for k, v in (tls | change).items()}
    said = run("serve", *ANY_PORTS, "--data-dir", here, status=2, env=settings).stderr
    assert words in said
    assert "secret" not in said


def test_metrics_and_the_audit_log_say_who_used_a_classical_key_exchange(here, issuer):
    settings = issuer.settings | {"KEMPOOL_TLS_ALLOW_CLASSICAL": "true"}
    with Secured(here, *GRANTS, env=settings) as server:
        for tls, subject, group in [
            (server.ca.issue("test://old"), None, "X25519"),
            (None, "apps:old", "P-256"),
            (None, None, "X25519"),
            (None, "apps:new", "X25519MLKEM768"),
            (server.admin, None, "X25519MLKEM768"),
        ]:
            token = f"Authorization: Bearer {issuer.token(subject)}\r\n" if subject else ""
            request = f"GET /status HTTP/1.1\r\n{token}Connection: close\r\n\r\n".encode()
            assert server.openssl(server.https, tls, "-groups", group, send=request).stdout
        name = "kempool_classical_connections_total"
        counts = {it.labels["identity"]: it.value for it in server.samples() if it.name == name}
        assert counts == {"uri:test://old": 1, "token:apps:old": 1, "other": 0}
        for identity in "uri:test://old", "token:apps:old":
            for action in "connect", "board.view":
                assert server.audit(identity=identity, action=action, key_exchange="classical")
        assert "key_exchange" not in server.audit(identity="token:apps:new")[0]
