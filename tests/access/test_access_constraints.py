"""Clients under an authority that has name constraints."""

import pytest
from cryptography import x509

from testkit.programs import from_conda
from testkit.secured import Secured
from testkit.serving import run

URI, DNS = x509.UniformResourceIdentifier, x509.DNSName
CLIENT = "spiffe://example.org/web"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    grant = {"who": ["uri:*", "dns:*"], "allow": "describe"}
    with Secured(tmp_path_factory.mktemp("constraints"), grant) as server:
        yield server


def refusal(server, tls):
    """The audit line of a client's refusal."""
    assert server.request(tls, "GET", "/healthz") is None
    serial = x509.load_pem_x509_certificate(tls.certificate.read_bytes()).serial_number
    [line] = server.audit(unproven_serial=serial.to_bytes(20, "big").lstrip(b"\0").hex())
    return line


@pytest.mark.parametrize(
    ("permitted", "excluded", "kind"),
    [
        ([URI("example.org")], None, "URI"),
        (None, [URI("example.com")], "URI"),
        (None, [x509.DirectoryName(x509.Name.from_rfc4514_string("O=others"))], "directory"),
    ],
)
def test_a_constraint_that_rustls_cannot_check_is_named(server, here, permitted, excluded, kind):
    authority = server.ca.intermediate(here / "ca", x509.NameConstraints(permitted, excluded))
    tls = authority.issue(CLIENT)
    files = ["-CAfile", server.ca.file, "-untrusted", authority.file, tls.certificate]
    run("verify", *files, program=from_conda("openssl"))
    line = refusal(server, tls)
    assert (line["outcome"], line["unproven_identity"]) == (
        "CONSTRAINT_UNSUPPORTED",
        f"uri:{CLIENT}",
    )
    assert f'"CN=intermediate" has a {kind} name constraint, which rustls cannot' in line["detail"]
    assert server.wait_for_log("WARN.*name constraint, which rustls cannot check")


def test_constraints_on_dns_names_are_checked(server, here):
    constraints = x509.NameConstraints([DNS("example.org"), URI("example.org")], None)
    authority = server.ca.intermediate(here / "ca", constraints)
    assert server.request(authority.issue("web.example.org"), "GET", "/healthz")[0] == 200
    assert refusal(server, authority.issue("web.example.com"))["outcome"] == "CERTIFICATE_UNTRUSTED"


def test_the_constraint_of_a_trusted_authority_is_not_skipped_either(server, here):
    constraints = x509.NameConstraints([URI("example.org")], None)
    authority = server.ca.intermediate(here / "ca", constraints)
    trusted = server.ca.file.read_bytes() + authority.file.read_bytes()
    server.replace("tls", {server.client_ca: trusted})
    tls = authority.issue(CLIENT)
    tls.certificate.write_bytes(tls.certificate.read_bytes().replace(authority.chain, b""))
    assert "URI name constraint, rustls cannot check it" in refusal(server, tls)["detail"]
