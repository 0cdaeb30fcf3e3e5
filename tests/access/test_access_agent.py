"""Whom a board's agent admits, and which certificate it shows them."""

import contextlib
import re
import socket
import subprocess

import grpc
import pytest

from secured_agent import Agent
from testkit.programs import from_conda
from testkit.secured import Authority
from testkit.serving import BIN, PATIENCE, ROOT, run

SERVER = "spiffe://x/server"
ALLOWED = ["--allow", f"uri:{SERVER}", "--allow", "dns:Pool.test"]
PROTOCOL = (ROOT / "proto/kempool/board/v1/board.proto").read_text()
#: What each call answers to an empty request from a server that is allowed.
SERVED = dict.fromkeys(re.findall(r"rpc (\w+)", PROTOCOL), "OK")
SERVED |= {"RunBatch": "INVALID_ARGUMENT", "Command": "INVALID_ARGUMENT"}


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("agent") / "ca")


@pytest.fixture(scope="module")
def agent(ca, tmp_path_factory):
    with Agent(tmp_path_factory.mktemp("agent"), ca.issue("127.0.0.1"), *ALLOWED) as agent:
        yield agent


def answers(agent, tls):
    """The code that each call gets, on one connection. For None, no certificate is shown."""
    own = (tls.key.read_bytes(), tls.certificate.read_bytes()) if tls else ()
    credentials = grpc.ssl_channel_credentials(agent.tls.ca.read_bytes(), *own)
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]

    def answer(method):
        call = channel.unary_stream(f"/kempool.board.v1.BoardService/{method}")(b"", PATIENCE)
        try:
            next(call)
        except grpc.RpcError as error:
            return error.code().name
        call.cancel()
        return "OK"

    with grpc.secure_channel(agent.address, credentials, options) as channel:
        return {method: answer(method) for method in SERVED}


def handshake(agent, tls, *options):
    """What OpenSSL's client reports of a handshake."""
    command = [from_conda("openssl"), "s_client", "-connect", agent.address, "-alpn", "h2"]
    command += ["-CAfile", tls.ca, "-cert", tls.certificate, "-key", tls.key, *options]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=PATIENCE)
    return (done.stdout + done.stderr).decode(errors="replace")


@pytest.mark.parametrize("names", [[SERVER], ["pool.TEST"], ["other.test", SERVER]], ids=str)
def test_an_allowed_identity_is_served(agent, ca, names):
    assert answers(agent, ca.issue(*names)) == SERVED


@pytest.mark.parametrize(
    "names",
    [
        [],
        [f"{SERVER}2"],
        [SERVER[:-1]],
        ["spiffe://x/Server"],
        ["pool.test.other.test"],
        ["pool.test", "spiffe://x/web"],
        ["spiffe://x/web", SERVER],
        ["other.test", "pool.test"],
    ],
    ids=str,
)
def test_every_call_needs_exactly_an_allowed_identity(agent, ca, names):
    assert answers(agent, ca.issue(*names)) == dict.fromkeys(SERVED, "PERMISSION_DENIED")


def test_a_server_needs_a_certificate_from_the_agents_authority(agent, here):
    foreign = Authority(here / "foreign").issue(SERVER)
    for tls, cause in [(None, "NO_CERTIFICATE"), (foreign, "CERTIFICATE_UNTRUSTED")]:
        assert answers(agent, tls) == dict.fromkeys(SERVED, "UNAVAILABLE")
        agent.wait_for("refused", cause=cause)


def test_the_agent_insists_on_the_hybrid_group(agent, ca):
    tls = ca.issue(SERVER)
    for options in [[], ["-groups", "*X25519:X25519MLKEM768"]]:
        assert "group: X25519MLKEM768" in handshake(agent, tls, "-brief", *options)
    for options in [["-groups", "X25519:P-256:P-384"], ["-tls1_2"]]:
        assert "CONNECTION ESTABLISHED" not in handshake(agent, tls, "-brief", *options)
    assert "--allow-classical" in agent.wait_for("refused", cause="NOT_POST_QUANTUM")["reason"]
    assert not agent.events("connected", post_quantum=False)


def test_a_classical_exchange_can_be_allowed(ca, here):
    tls = ca.issue(SERVER)
    with Agent(here, ca.issue("127.0.0.1"), *ALLOWED, "--allow-classical") as agent:
        assert "CONNECTION ESTABLISHED" in handshake(agent, tls, "-brief", "-groups", "P-256")
        agent.wait_for("connected", post_quantum=False)
        assert "group: X25519MLKEM768" in handshake(agent, tls, "-brief")
        assert "CONNECTION ESTABLISHED" not in handshake(agent, tls, "-brief", "-tls1_2")


def test_a_renewed_certificate_is_shown_but_not_a_half_written_one(agent, ca):
    tls, own, renewed = ca.issue(SERVER), agent.tls, ca.issue("127.0.0.1")
    old, new = own.certificate.read_bytes(), renewed.certificate.read_bytes()
    for contents, problem in [(new[:300], own.certificate.name), (new, "not the key of")]:
        assert problem in agent.replace({own.certificate: contents}, accepted=False)["reason"]
        assert old.decode() in handshake(agent, tls)
    agent.replace({own.key: renewed.key.read_bytes()})
    assert new.decode() in handshake(agent, tls)


def test_silent_connections_keep_no_server_out(agent, ca):
    host, port = agent.address.split(":")
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection((host, port))) for _ in range(100)]
        assert answers(agent, ca.issue(SERVER)) == SERVED
        # The oldest gave way, and the server did not have to wait for any to time out.
        silent[0].settimeout(PATIENCE)
        assert silent[0].recv(1) == b""
        timed_out = [it for it in agent.events("refused") if "took over" in it.get("reason", "")]
        assert f"{host}:{silent[0].getsockname()[1]}" not in [it["peer"] for it in timed_out]


def test_a_mistake_in_the_revocation_lists_stops_the_start(ca):
    tls = ca.issue("127.0.0.1")
    options = ["--cert", tls.certificate, "--cert-key", tls.key, "--client-ca", tls.ca, *ALLOWED]
    options += ["--virtual", "--listen", "127.0.0.1:0", "--revoked", tls.ca]
    error = run(*options, program=BIN / "kempool-agent", status=2).stderr
    assert "expected a revocation list" in error
