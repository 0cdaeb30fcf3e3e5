"""Stored keys, mutual TLS, and handshakes with a terminator."""

import base64
import contextlib
import os
import socket
import subprocess
import threading

import pytest

from testkit.load import load
from testkit.programs import from_conda
from testkit.secured import Authority, Secured
from testkit.serving import run, wait_until

BRIEF = "--rate 100 --duration 0.2s --timeout 2m"


def flags_of(tls):
    return f"--ca {tls.ca} --cert {tls.certificate} --cert-key {tls.key}"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    sender = {"who": "uri:test://sender", "allow": ["key.get", "key.encap"], "keys": "*"}
    store = {"KEMPOOL_STORE_MASTER_KEY": base64.b64encode(os.urandom(32)).decode()}
    with Secured(tmp_path_factory.mktemp("secured"), sender, env=store) as server:
        yield server


@pytest.mark.parametrize("mode", ["unary", "stream"])
def test_it_speaks_mutual_tls(secured, mode):
    flags = f"{BRIEF} --mode {mode} --verify all"
    result = load(secured.address, f"{flags} {flags_of(secured.admin)} --server-name kem.test")
    assert result["succeeded"] == result["verified"] == 20
    result = load(secured.address, f"{flags} {flags_of(secured.ca.issue('test://x'))}", status=1)
    assert result["errors_by_code"] == {"PERMISSION_DENIED": 20}


def test_a_failure_of_tls_gets_one_line(secured, here):
    foreign = Authority(here / "foreign").issue("test://admin")
    own = f"--cert {foreign.certificate} --cert-key {foreign.key}"
    for flags in ["", flags_of(foreign), f"--ca {secured.ca.file} {own}"]:
        [line] = secured.run("loadtest", *flags.split(), status=3).stderr.splitlines()
        assert f"the server at {secured.address}" in line


@contextlib.contextmanager
def terminator(folder, *options):
    """OpenSSL's own server. Gives its address, and a function that counts its handshakes."""
    own = Authority(folder / "ca").issue("127.0.0.1")
    command = [from_conda("openssl"), "s_server", "-accept", "127.0.0.1:0", "-state", *options]
    command += ["-cert", own.certificate, "-key", own.key]
    log = folder / "terminator.log"
    with (
        log.open("wb") as file,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file) as process,
    ):
        try:
            found = wait_until(lambda: log.read_text().partition("ACCEPT ")[2].split(), "OpenSSL")
            yield found[0], lambda: log.read_text().count("SSL_accept:SSLv3/TLS read finished")
        finally:
            process.kill()


@pytest.mark.parametrize(
    "group", ["X25519MLKEM768", "SecP256r1MLKEM768", "SecP384r1MLKEM1024", "X25519"]
)
def test_every_handshake_is_a_full_one_in_its_group(here, group):
    with terminator(here, "-groups", group) as (address, count):
        flags = f"--tls-handshake {address} --group {group} --tls-ca ca/ca.pem"
        result = load("", f"{flags} {BRIEF} --report report.html")
        wait_until(lambda: count() == 20, "the server's count")
        assert (result["succeeded"], result["verified"], result["errors"]) == (20, 20, 0)
        assert (here / "terminator.log").read_text().count("write certificate\n") == 20
        assert result["workloads"][0]["algorithm"].lower() == group.lower()
        closed = load("", f"{flags} --concurrency 2 --duration 0.3s --timeout 2m")
        wait_until(lambda: count() == 20 + closed["succeeded"], "the server's count")


def test_failed_handshakes_are_counted_by_cause(here):
    def causes(flags):
        result = load("", f"--tls-handshake {address} {BRIEF} {flags}", status=1)
        return [(it["code"], it["reason"], it["count"]) for it in result["error_details"]]

    with terminator(here, "-groups", "X25519") as (address, _):
        assert causes("--insecure") == [("TLS_ALERT", "HandshakeFailure", 20)]
        misnamed = "--group x25519 --tls-name other.test"
        assert causes(f"{misnamed} --tls-ca ca/ca.pem") == [("BAD_CERTIFICATE", None, 20)]
        assert load("", f"--tls-handshake {address} {BRIEF} {misnamed} --insecure")["errors"] == 0


def test_a_handshake_with_a_wrong_secret_fails_the_run(here):
    """A relay flips a bit in the ML-KEM ciphertext of each ServerHello."""

    def relay(listener):
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    if hello := client.recv(1 << 16):
                        with socket.create_connection(("127.0.0.1", port)) as server:
                            server.sendall(hello)
                            reply = bytearray(server.recv(1400, socket.MSG_WAITALL))
                            reply[500] ^= 1
                            client.sendall(reply)
                            client.recv(1 << 16)

    with terminator(here) as (address, _), socket.create_server(("127.0.0.1", 0)) as listener:
        port = int(address.rpartition(":")[2])
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        flags = f"--tls-handshake 127.0.0.1:{listener.getsockname()[1]} --insecure {BRIEF}"
        result = load("", flags, status=1)
        listener.shutdown(socket.SHUT_RDWR)
    assert result["wrong_secrets"] == result["errors_by_code"]["WRONG_SECRET"] == 20


@pytest.mark.parametrize(
    ("flags", "status", "expected"),
    [
        ("", 2, "needs either --tls-ca FILE or --insecure"),
        ("--insecure --group Kyber", 2, "--group: expected one of X25519MLKEM768"),
        ("--insecure --op decap", 2, "--op: has no use with --tls-handshake"),
        ("--insecure", 3, "Connection refused"),
    ],
)
def test_a_wrong_handshake_run_gets_one_line(flags, status, expected):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        done = run("loadtest", "--tls-handshake", address, *flags.split(), status=status)
    [line] = done.stderr.splitlines()
    assert expected in line


def test_stored_keys_are_used_by_name_and_checked(secured):
    admin = flags_of(secured.admin)
    for command in ["create a --alg ML-KEM-512", "create b --alg ML-KEM-1024", "rotate a"]:
        secured.run("key", *f"{command} {admin}".split())
    flags = "--key a,b --op encap,decap --verify all --rate 400 --duration 0.2s --timeout 2m"
    result = load(secured.address, f"{flags} {admin}")
    assert (result["succeeded"], result["verified"], result["wrong_secrets"]) == (80, 80, 0)
    used = {(it["key"], it["algorithm"]) for it in result["workloads"] if it["succeeded"]}
    assert used == {("a", "ML-KEM-512"), ("b", "ML-KEM-1024")}

    sender = flags_of(secured.ca.issue("test://sender"))
    result = load(secured.address, f"--key a {BRIEF} --verify all {sender}")
    assert (result["succeeded"], result["verified"]) == (20, 0)
    assert any("not checked" in it and "key.decap" in it for it in result["warnings"])

    for flags, expected in [("--key c", 'key "c"'), ("--key a --alg mlkem768", "is ML-KEM-512")]:
        [line] = secured.run("loadtest", *f"{flags} {admin}".split(), status=2).stderr.splitlines()
        assert expected in line
