"""`kempool tls config` and `kempool tls check`."""

import json
import re
import shutil

import pytest

from testkit.manual import blocks, paste
from testkit.programs import from_conda, from_debian
from testkit.serving import PATIENCE, ROOT, free_port, run
from testkit.terminators import GROUPS, PATIENT, served


def check(*flags, **options):
    return run("tls", "check", *flags, **options)


@pytest.fixture
def edited(site, service):
    def edited(old, new):
        path = site.provider("--server", service.address, *PATIENT).path
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        return path

    return edited


@pytest.mark.parametrize("group", GROUPS)
def test_check_names_the_server_that_counted_it(service, group):
    before = served(service, group)
    result = json.loads(check("--server", service.address, "--group", group, "--json").stdout)
    assert (result["server"], result["backend"]) == (service.address, "software")
    assert served(service, group) == before + 1


def test_check_on_the_virtual_board(with_board):
    assert "(simulator)" in check("--server", with_board.address, "--placement", "hardware").stdout


def test_check_finds_a_provider_that_is_silently_unused(edited):
    path = edited("default_properties = ?provider=kempool", "")
    failure = check("--config", path, "--openssl", from_conda("openssl"), status=1)
    assert "used its own ML-KEM" in failure.stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("mode = fallback", "mode = local", "local mode"),
        ("mode = fallback", "mode = quick", "mode: expected one of"),
        ("/kem\n", "/gone\n", "no server answered it"),
        ("kempool-provider.so", "missing.so", "did not load the provider"),
        ("mode = fallback", "mdoe = strict", "no setting 'mdoe' (did you mean 'mode'?)"),
        ("mode = fallback", "Mode = strict", "no setting 'Mode'"),
        ("mode = fallback", "cert_kye = a\ncert = b", "no setting 'cert_kye'"),
        ("mode = fallback", "ca = /none\ntoken_file = /none", "/none: No such file"),
    ],
)
def test_check_names_what_is_wrong(edited, old, new, cause):
    assert cause in check(env={"OPENSSL_CONF": str(edited(old, new))}, status=1).stderr


def test_check_reads_included_files_and_knows_variables(edited, here):
    path = edited("mode = fallback", f"wish = strict\nmode = $wish\n.include {here}")
    check("--config", path)
    (here / "more.cnf").write_text("[other]\nanything = 1\nkempool::timeout = 5\n")
    assert "no setting 'timeout'" in check("--config", path, status=1).stderr


def test_check_finds_a_list_that_is_weaker_than_stock(edited, site, service):
    path = edited("/kempool:", ":")
    failure = check("--config", path, "--openssl", from_conda("openssl"), status=1)
    assert "gets classical TLS" in failure.stderr
    provider = site.provider("--server", service.address, *PATIENT)
    with site.nginx(provider, changes={"/kempool:": ":"}) as nginx:
        done = check("--connect", nginx.address, "--counters", provider.counters)
    assert "gets classical TLS" in done.stderr
    assert "\\n" not in done.stderr


def test_check_says_why_the_counters_may_be_missing(site):
    with site.nginx(None) as stock:
        failure = check("--connect", stock.address, "--counters", "absent.prom", status=1)
    assert "absent.prom does not exist" in failure.stderr
    assert "OPENSSL_CONF" in failure.stderr


def test_a_configuration_saved_on_windows_works(edited):
    path = edited("\n", "\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert check("--config", path).stdout.startswith("ok")


def test_check_of_a_running_terminator(site, service):
    with site.nginx(site.provider("--server", service.address, *PATIENT)) as nginx:
        assert not check("--connect", nginx.address, "--counters", nginx.provider.counters).stderr
        check("--connect", nginx.address, "--http", service.http)
    with site.nginx(None) as stock:
        for evidence in (["--counters", nginx.provider.counters], ["--http", service.http]):
            failure = check("--connect", stock.address, *evidence, status=1)
            assert "no server answered for that handshake" in failure.stderr


def test_odd_characters_in_paths_stay_text(site, service, here):
    folder = here / 'a $HOME #1 "b" \\n é'
    folder.mkdir()
    shutil.copy(json.loads(run("tls", "config", "--json").stdout)["library"], folder / "lib.so")
    flags = ["--module", folder / "lib.so", "--counters", f"{folder.name}/c.prom", *PATIENT]
    (here / "conf").write_text(run("tls", "config", "--server", service.address, *flags).stdout)
    check("--config", "conf")
    assert 'outcome="service"} 1' in (folder / "c.prom").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--server", "7443"], "7443"),
        (["--server", "kem.example:7443"], "kem.example"),
        (["--timeout", "0"], "--timeout"),
        (["--counters", "a\nmode = local"], "counters"),
    ],
)
def test_config_refuses_what_the_provider_would(flags, cause):
    assert cause in run("tls", "config", *flags, status=2).stderr


def test_the_guides_set_up(site, here):
    with site.remote_service() as service:
        session = blocks("docs/guides/tls.md")[-1]
        changes = {
            "kem.example.com:7443": f"{service.address} --mode strict",
            "/etc/kempool/ca.pem": service.edge.ca,
            "/etc/kempool/edge.pem": service.edge.certificate,
            "/etc/kempool/edge.key": service.edge.key,
            "/etc/kempool": here,
            "/var/lib/prometheus/node-exporter": here,
        }
        for old, new in changes.items():
            session = session.replace(old, str(new))
        assert paste(session).startswith("ok")


@pytest.mark.parametrize("program", ["nginx", "haproxy"])
def test_the_guides_trial(with_board, here, program):
    trial, for_haproxy, _ = blocks("docs/guides/tls.md")
    if program == "haproxy":
        trial = re.sub(r"OPENSSL_CONF=.*\n", for_haproxy, trial)
    address = f"127.0.0.1:{free_port()}"
    (here / "examples").mkdir()
    for name in ("nginx.conf", "haproxy.cfg"):
        conf = (ROOT / "examples" / name).read_text()
        (here / "examples" / name).write_text(conf.replace("127.0.0.1:8443", address))
    trial = trial.replace("127.0.0.1:8443", address).replace("--timeout 5", f"--timeout {PATIENCE}")
    trial = trial.replace("--rate 10", "--rate 10 --min-rate 0")  # The machine may be busy.
    *steps, stop = trial.splitlines()
    before = served(with_board, backend="simulator")
    session = "\n".join([f"trap '{stop}' EXIT", *steps])
    said = paste(session, with_board, programs=[from_debian(program)], TMPDIR=str(here))
    assert re.search(r"^Errors +0 of 10$", said, re.M)
    assert served(with_board, backend="simulator") == before + 11


def test_the_version_is_the_librarys_alone(service):
    result = json.loads(check("--server", service.address, "--json").stdout)
    assert re.fullmatch(r"OpenSSL [\w.+-]+ \d+ \w+ \d{4}", result["openssl"])


def test_config_takes_credentials_from_flags_alone(tmp_path):
    run("pki", "init", tmp_path / "pki")
    files = {"CA": "ca.pem", "CERT": "admin.pem", "CERT_KEY": "admin.key"}
    admin = {f"KEMPOOL_{name}": f"{tmp_path}/pki/{file}" for name, file in files.items()}
    admin["KEMPOOL_SERVER_NAME"] = "admin.test"
    done = run("tls", "config", env=admin)
    assert done.stdout == run("tls", "config").stdout
    assert "not using $KEMPOOL_CA" in done.stderr

    ca = ["--ca", tmp_path / "pki/ca.pem"]
    assert "--cert and --cert-key" in run("tls", "config", *ca, env=admin, status=2).stderr
    own = ["--cert", tmp_path / "pki/client.pem", "--cert-key", tmp_path / "pki/client.key"]
    text = run("tls", "config", *ca, *own, env=admin).stdout
    assert "client.key" in text
    assert "admin" not in text
