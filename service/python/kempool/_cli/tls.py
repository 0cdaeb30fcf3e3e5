"""tls config and tls check."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import kempool
from kempool._cli import output, times
from kempool._cli.failure import BadInput
from kempool._cli.remote import TLS_VARIABLES, Remote, remote_options
from kempool._provider import config

_PLACEMENT_HELP = "Where the server must run the ML-KEM half."
_MAX_SECONDS = 600.0
_CHECK_SECONDS = 30.0

_file = click.Path(path_type=Path, dir_okay=False)


@click.group()
def tls() -> None:
    """Set up and check the OpenSSL provider, for nginx, HAProxy and other programs."""


def _absolute(path: str | os.PathLike[str] | None) -> str | None:
    """A terminator starts in some other folder."""
    return None if path is None else os.path.abspath(path)


def _servers(remote: Remote) -> str:
    # Connects to nothing, but refuses what the provider would.
    remote.connect().close()
    listed = (remote.server or kempool.DEFAULT_SERVER).split(",")
    names = [name.strip() for name in listed if name.strip()]
    paths = (name.removeprefix("unix:").removeprefix("//") for name in names)
    return ",".join(
        f"unix:{_absolute(path)}" if name.startswith("unix:") else name
        for name, path in zip(names, paths, strict=True)
    )


def _timeout_option(default: float | None, text: str) -> Callable[[Callable[..., None]], Any]:
    return click.option(
        "--timeout",
        "seconds",
        type=times.Time(times.MICROSECOND, _MAX_SECONDS),
        default=default and f"{default:g}s",
        show_default=True,
        help=text,
    )


def _render(remote: Remote, seconds: float | None, **settings: object) -> str:
    link: dict[str, object] = {"servers": _servers(remote)}
    link["timeout_ms"] = max(1, round(seconds * 1000)) if seconds else None
    if files := remote.tls:
        link |= {"ca": _absolute(files.ca), "cert": _absolute(files.certificate)}
        link |= {"cert_key": _absolute(files.key), "server_name": files.server_name}
        link["token_file"] = _absolute(files.token_file)
    try:
        return config.render(link | {"placement": remote.placement} | settings)
    except ValueError as error:
        raise BadInput(str(error)) from None


@tls.command("config")
@click.option(
    "--mode",
    type=click.Choice(["fallback", "strict", "local"], case_sensitive=False),
    default="fallback",
    show_default=True,
    help="If no server answers in time: compute locally, or fail. Or never call one.",
)
@click.option("--counters", type=_file, help="Keep counters in this file, for Prometheus.")
@click.option("--syslog", is_flag=True, help="Log there, and not on standard error.")
@click.option("--module", type=_file, help="Where you will put a copy of the library.")
@_timeout_option(None, "How long a call may take.  [default: 0.02, or 1 in strict mode]")
@remote_options(_PLACEMENT_HELP, timed=False, ambient_tls=False)
def config_(
    remote: Remote,
    seconds: float | None,
    mode: str,
    counters: Path | None,
    syslog: bool,
    module: Path | None,
) -> None:
    """Print an openssl.cnf that points the provider at --server.

    That takes several addresses with commas between them, in order of preference. Credentials come
    from the flags alone, since those in the environment are yours and not the terminator's.
    """
    # The client that checks the addresses would read them too, and pass one that needs TLS.
    ignored = [name for name in TLS_VARIABLES if os.environ.pop(name, None)]
    if ignored and remote.tls is None:
        output.note(
            f"not using ${', $'.join(ignored)}: give the terminator its own credentials with "
            "--ca, --cert and --cert-key"
        )
    text = _render(
        remote,
        seconds,
        module=_absolute(module),
        mode=mode,
        counters=_absolute(counters),
        log="syslog" if syslog else None,
    )
    if remote.as_json:
        output.print_json({"library": str(config.library()), "config": text})
    else:
        click.echo(text, nl=False)


@tls.command("check")
@click.option(
    "--config",
    "conf",
    type=click.Path(path_type=Path, dir_okay=False, exists=True),
    envvar="OPENSSL_CONF",
    help="The openssl.cnf to try.  [default: $OPENSSL_CONF, else one made for --server]",
)
@click.option("--connect", metavar="HOST:PORT", help="Try this running terminator instead.")
@click.option("--counters", type=_file, help="With --connect: its provider's counters.")
@click.option(
    "--http",
    metavar="HOST:PORT",
    default="127.0.0.1:7080",
    show_default=True,
    help="With --connect and no --counters: where the server's metrics are.",
)
@click.option(
    "--group",
    type=click.Choice(list(config.GROUPS), case_sensitive=False),
    default=next(iter(config.GROUPS)),
    show_default=True,
)
@click.option("--openssl", "program", default="openssl", metavar="PROGRAM", help="The one to run.")
@_timeout_option(_CHECK_SECONDS, "How long to wait for a server.")
@remote_options(_PLACEMENT_HELP, timed=False)
def check_(
    remote: Remote,
    seconds: float,
    conf: Path | None,
    connect: str | None,
    counters: Path | None,
    http: str,
    group: str,
    program: str,
) -> None:
    """Make a real handshake, and prove that its ML-KEM ran on a server."""
    from kempool._provider import check

    if (found := shutil.which(program)) is None:
        raise BadInput(f"found no program {program!r}: install OpenSSL 3, or use --openssl")
    if counters and not connect:
        raise BadInput("--counters goes with --connect")
    with tempfile.TemporaryDirectory(prefix="kempool-") as folder:
        openssl = check.Openssl(os.path.abspath(found), Path(folder), seconds + _CHECK_SECONDS)
        result = {"group": group, "openssl": openssl.version()}
        if connect:
            count = (
                check.provider_count(counters)
                if counters
                else check.service_count(http, group, seconds)
            )
            check.probe(openssl, group, connect, count)
            if openssl.gets_classical(group, "-connect", connect):
                output.note(f"note: {check.DOWNGRADE}")
                output.note(f"Older versions always do that. On 3.5 or later, {check.REMEDY}")
            result["terminator"] = connect
            proof = f"{connect} had a server answer for it"
        else:
            if conf is None:
                conf = Path(folder, "server.cnf")
                conf.write_text(_render(remote, seconds, mode="strict"))
            result["backend"], result["server"] = openssl.serve_once(group, conf.absolute())
            proof = "its ML-KEM ran on {server} ({backend}), under {openssl}".format(**result)
    if remote.as_json:
        output.print_json(result)
    else:
        click.echo(output.printable(f"ok: a handshake with {group} completed, and {proof}"))
