"""pki init."""

import base64
import contextlib
import json
import os
import re
import shlex
from pathlib import Path

import click

from kempool import _native
from kempool._cli import files, output
from kempool._cli.failure import BadInput
from kempool._cli.remote import json_option

_LOCAL = ("localhost", "127.0.0.1", "::1")
_RESERVED = ("ca", "server", "board", "admin")
_SERVER = "spiffe://kempool/server"
_BOARD = "board.kempool.internal"

_POLICY = """\
# What no grant allows is denied. A running server follows changes to this file.
grants = [
  {{ who = "uri:spiffe://kempool/admin", allow = "*", keys = "*" }},
{clients}]
"""
_CLIENT = """\
  {{
    who = "uri:spiffe://kempool/{name}",
    allow = [
      "key.encap", "key.decap", "key.encrypt", "key.decrypt", "key.rewrap", "key.get", "key.list",
      "raw.*",
    ],
    keys = "{name}/*",
  }},
"""
_CONFIG = """\
policy = {policy}
data_dir = {data}

[store]
master_key_file = {master_key}

[tls]
certificate = {certificate}
key = {key}
client_ca = {ca}

[board_tls]
certificate = {certificate}
key = {key}
ca = {ca}
name = "{board}"
"""


@click.group()
def pki() -> None:
    """Make certificates for a trial."""


@pki.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="pki")
@click.option(
    "--host",
    "hosts",
    metavar="NAME",
    multiple=True,
    help="A DNS name or IP address of the server, besides loopback. May be repeated.",
)
@click.option(
    "--client",
    "clients",
    metavar="NAME",
    multiple=True,
    default=["client"],
    show_default=True,
    help="A client that may use the keys NAME/*. May be repeated.",
)
@click.option("--days", type=click.IntRange(1, 3650), default=90, show_default=True)
@json_option
def init(
    folder: Path, hosts: tuple[str, ...], clients: tuple[str, ...], days: int, as_json: bool
) -> None:
    """Fill FOLDER (default: pki) with certificates, a policy, a key store and a configuration.

    The certificates are for a server, its boards, an administrator and each client. Their
    authority's key is never saved, so nothing more can be signed. No file is replaced.
    """
    for name in clients:
        if name in _RESERVED or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", name):
            raise BadInput(
                f"--client: expected small letters, digits, - and _, and none of "
                f"{', '.join(_RESERVED)}; got {name!r}"
            )
    if uri := next((host for host in hosts if "://" in host), None):
        raise BadInput(f"--host: expected a DNS name or IP address, got {uri!r}")
    contents = _contents(folder.absolute(), hosts, tuple(dict.fromkeys(clients)), days)
    if taken := [name for name in (*contents, "data") if os.path.lexists(folder / name)]:
        raise BadInput(f"{folder / taken[0]} exists; choose another folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        outputs = []
        for name, text in contents.items():
            outputs.append(files.Output(folder / name, private=name.endswith(".key")))
            stack.enter_context(outputs[-1]).write(text.encode())
        for each in outputs:
            each.commit()
    _make_store(folder)
    if as_json:
        output.print_json({"folder": str(folder), "files": list(contents)})
        return
    ca, config, cert, key = (
        shlex.quote(str(folder.absolute() / name))
        for name in ("ca.pem", "kempool.toml", "admin.pem", "admin.key")
    )
    click.echo(f"# Made {len(contents)} files, good for {days} days. Start a server:")
    click.echo(f"kempool serve --config {config}")
    click.echo("# and call it as its administrator:")
    click.echo(f"export KEMPOOL_CA={ca} KEMPOOL_CERT={cert} KEMPOOL_CERT_KEY={key}")


def _make_store(folder: Path) -> None:
    """By the new configuration alone: this process's variables may name another store."""
    _native.init_store(_native.Settings(config=str(folder / "kempool.toml"), environ={}), False)


def _contents(
    folder: Path, hosts: tuple[str, ...], clients: tuple[str, ...], days: int
) -> dict[str, str]:
    authority = _native.TrialAuthority(days)
    issued = {
        # A server is its boards' client.
        "server": authority.issue("server", [_SERVER, *_LOCAL, *hosts], server=True, client=True),
        "board": authority.issue("board", [_BOARD], server=True, client=False),
    }
    for name in ("admin", *clients):
        names = [f"spiffe://kempool/{name}"]
        issued[name] = authority.issue(name, names, server=False, client=True)
    contents = {"ca.pem": authority.certificate}
    for name, (certificate, key) in issued.items():
        contents |= {f"{name}.pem": certificate, f"{name}.key": key}

    paths = {
        "policy": "policy.toml",
        "certificate": "server.pem",
        "key": "server.key",
        "ca": "ca.pem",
        "data": "data",
        "master_key": "master.key",
    }
    # JSON's strings are TOML's too.
    quoted = {k: json.dumps(str(folder / name), ensure_ascii=False) for k, name in paths.items()}
    grants = "".join(_CLIENT.format(name=name) for name in clients)
    return contents | {
        "master.key": f"{base64.b64encode(os.urandom(32)).decode()}\n",
        "policy.toml": _POLICY.format(clients=grants),
        "kempool.toml": _CONFIG.format(board=_BOARD, **quoted),
    }
