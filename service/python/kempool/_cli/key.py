"""key: the keys in a server's store."""

import contextlib
import dataclasses
import re
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import click

import kempool
from kempool import _native
from kempool._cli import files, kinds, output
from kempool._cli.failure import BadInput
from kempool._cli.remote import Remote, remote_options

Row = TypeVar("Row")

_PAGE_SIZE = 1000
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

_remote_options = remote_options(None)
_name_argument = click.argument("name")
_exportable_option = click.option(
    "--exportable", is_flag=True, help="Let `key export` give out the private key, for good."
)
_hardware_option = click.option(
    "--hardware",
    type=click.Choice(["never", "allow", "require"], case_sensitive=False),
    help="Whether the private key may go to a board.  [default: never]",
)
_id_option = click.option(
    "--idempotency-id", metavar="ID", help="A repeat with the same ID changes nothing."
)


def version_option(text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    numbers = click.IntRange(1, (1 << 32) - 1)
    return click.option("--key-version", "version", type=numbers, metavar="N", help=text)


_latest_option = version_option("Which version.  [default: the latest]")
_whole_option = version_option("Only this version.  [default: the key as a whole]")


@click.group()
def key() -> None:
    """Manage the keys in the server's store, which encap and decap use by name."""


def _plain(row: "kempool.StoredKey | kempool.KeyVersion") -> dict[str, object]:
    return dataclasses.asdict(
        row,
        dict_factory=lambda pairs: {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in pairs
        },
    )


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def _state(row: "kempool.StoredKey | kempool.KeyVersion") -> str:
    if row.state == "destroy_scheduled" and row.destroy_time:
        return f"to be destroyed at {_time(row.destroy_time)}"
    return row.state


def _flags(row: kempool.StoredKey) -> str:
    if row.public_only:
        return "public only"
    return f"{'' if row.exportable else 'not '}exportable, hardware: {row.hardware}"


def _show(remote: Remote, row: kempool.StoredKey) -> None:
    if remote.as_json:
        output.print_json(_plain(row))
        return
    lines = {"Name": row.name, "Algorithm": row.algorithm, "State": _state(row)}
    lines["Flags"] = _flags(row)
    if version := row.version:
        latest = "the latest" if version.version == row.latest_version else "not the latest"
        lines["Version"] = f"{version.version} ({latest}), {_state(version)}"
        lines["Imported" if version.imported else "Created"] = _time(version.create_time)
        lines["Fingerprint"] = version.fingerprint
    for label, text in lines.items():
        click.echo(output.printable(f"{label + ':':<13}{text}"))


def _all(fetch: Callable[[str | None], "kempool.Page[Row]"], what: str) -> Iterator[Row]:
    token = None
    while True:
        page = fetch(token)
        yield from page.rows
        for place in page.unreadable:
            output.note(f"{what} {place} is unreadable; `kempool store check` says why")
        if (token := page.next_page_token) is None:
            return


@key.command()
@_name_argument
@click.option("--alg", metavar="ALG", required=True, help="A name from `kempool algs`.")
@_exportable_option
@_hardware_option
@_id_option
@_remote_options
def create(
    remote: Remote,
    name: str,
    alg: str,
    exportable: bool,
    hardware: kempool.HardwareUse | None,
    idempotency_id: str | None,
) -> None:
    """Generate a key in the store.

    \b
    Example:
      kempool key create payments/eu --alg ML-KEM-768
    """
    with remote.connect() as client:
        row = client.create_key(
            name,
            alg,
            exportable=exportable,
            hardware=hardware or "never",
            idempotency_id=idempotency_id,
        )
    _show(remote, row)


@key.command("import")
@_name_argument
@click.argument("file", type=files.FILE)
@files.algorithm_option
@files.password_option
@click.option(
    "--public-key",
    type=files.FILE,
    metavar="FILE",
    help="The public key, for a private key that does not tell it.",
)
@click.option("--new-version", is_flag=True, help="Add it to an existing key, as its latest.")
@_exportable_option
@_hardware_option
@_id_option
@_remote_options
def import_(
    remote: Remote,
    name: str,
    file: Path,
    alg: str | None,
    password_file: Path | None,
    public_key: Path | None,
    new_version: bool,
    exportable: bool,
    hardware: kempool.HardwareUse | None,
    idempotency_id: str | None,
) -> None:
    """Store the key in FILE: a private key, or a public key alone.

    An encrypted file is opened here, so its password never reaches the server.
    """
    algorithm, public, private = files.read_either_key(file, alg, password_file)
    if public_key is not None:
        if private is None:
            raise BadInput(f"{file} is a public key, so --public-key adds nothing")
        public = files.read_public_key(public_key, algorithm)[1]
    with remote.connect() as client:
        row = client.import_key(
            name,
            algorithm,
            private_key=private,
            public_key=public,
            exportable=exportable,
            hardware=hardware,
            new_version=new_version,
            idempotency_id=idempotency_id,
        )
    _show(remote, row)


@key.command()
@_name_argument
@_latest_option
@_remote_options
def get(remote: Remote, name: str, version: int | None) -> None:
    """Describe a key."""
    with remote.connect() as client:
        _show(remote, client.get_key(name, version))


@key.command("list")
@click.argument("prefix", default="")
@click.option("--destroyed", is_flag=True, help="List destroyed keys too.")
@_remote_options
def list_(remote: Remote, prefix: str, destroyed: bool) -> None:
    """List the keys, or those whose names start with PREFIX."""
    with remote.connect() as client:

        def fetch(token: str | None) -> kempool.Page[kempool.StoredKey]:
            return client.list_keys(
                prefix, show_destroyed=destroyed, page_size=_PAGE_SIZE, page_token=token
            )

        rows = list(_all(fetch, "key"))
    if remote.as_json:
        output.print_json([_plain(row) for row in rows])
    elif not rows:
        output.note("No keys. `kempool key create NAME --alg ML-KEM-768` makes one.")
    else:
        _print_columns(
            ["Key", "Algorithm", "Version", "State", "Flags", "Fingerprint"],
            [
                [
                    r.name,
                    r.algorithm,
                    str(r.latest_version),
                    _state(r),
                    _flags(r),
                    r.fingerprint[:16],
                ]
                for r in rows
            ],
        )


def _print_columns(headings: list[str], rows: list[list[str]]) -> None:
    """A plain table, since `output.print_table` is too slow for 100,000 rows."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [headings, *rows])
    click.echo("\n".join(line if line.isprintable() else output.printable(line) for line in lines))


@key.command()
@_name_argument
@_remote_options
def versions(remote: Remote, name: str) -> None:
    """List a key's versions."""
    with remote.connect() as client:

        def fetch(token: str | None) -> kempool.Page[kempool.KeyVersion]:
            return client.list_key_versions(name, page_size=_PAGE_SIZE, page_token=token)

        rows = list(_all(fetch, "version"))
    if remote.as_json:
        output.print_json([_plain(row) for row in rows])
    else:
        _print_columns(
            ["Version", "State", "Since", "Fingerprint"],
            [[str(r.version), _state(r), _time(r.create_time), r.fingerprint] for r in rows],
        )


@key.command()
@_name_argument
@_latest_option
@click.option(
    "--public-key", "path", type=files.FILE, metavar="FILE", help="Write it there instead."
)
@files.force_option
@_remote_options
def public(remote: Remote, name: str, version: int | None, path: Path | None, force: bool) -> None:
    """Print a public key: as PEM where a standard defines that, else raw."""
    target = files.Output(path, kinds.PUBLIC_KEY, force=force) if path else contextlib.nullcontext()
    with target as file, remote.connect() as client:
        found = client.get_public_key(name, version)
        contents = found.pem.encode() if found.pem else found.public_key
        if file is not None:
            file.write(contents)
            file.commit()
    if remote.as_json:
        output.print_json(dataclasses.asdict(found) | {"public_key": found.public_key.hex()})
    elif path is None:
        if not found.pem and sys.stdout.isatty():
            raise BadInput(f"{found.algorithm} keys are raw bytes: write it with --public-key FILE")
        click.echo(contents, nl=False)


@key.command()
@_name_argument
@_id_option
@_remote_options
def rotate(remote: Remote, name: str, idempotency_id: str | None) -> None:
    """Generate a new version, which encap then uses. Older ones still decapsulate."""
    with remote.connect() as client:
        _show(remote, client.rotate_key(name, idempotency_id=idempotency_id))


@key.command()
@_name_argument
@_whole_option
@_remote_options
def disable(remote: Remote, name: str, version: int | None) -> None:
    """Stop a key from being used."""
    with remote.connect() as client:
        _show(remote, client.disable_key(name, version))


@key.command()
@_name_argument
@_whole_option
@_remote_options
def enable(remote: Remote, name: str, version: int | None) -> None:
    """Undo disable, or destroy while its waiting time lasts."""
    with remote.connect() as client:
        _show(remote, client.enable_key(name, version))


def _wait(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) ?([smhd])", text.strip().lower())
    if match is None:
        raise BadInput(f"--wait: expected a number and s, m, h or d, such as 7d; got {text!r}")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})


@key.command()
@_name_argument
@_whole_option
@click.option(
    "--wait", metavar="TIME", help="Such as 7d or 36h.  [default: the server's store.destroy_wait]"
)
@_remote_options
def destroy(remote: Remote, name: str, version: int | None, wait: str | None) -> None:
    """Disable a key now, and erase it after a waiting time.

    Until then, `kempool key enable` cancels it. After that, nothing sent to the key can be opened.
    """
    delay = None if wait is None else _wait(wait)
    with remote.connect() as client:
        _show(remote, client.destroy_key(name, version, wait=delay))


@key.command()
@_name_argument
@_latest_option
@click.option(
    "--private-key",
    "path",
    type=files.FILE,
    metavar="FILE",
    required=True,
    help="Where to write it, readable by you alone.",
)
@files.force_option
@_remote_options
def export(remote: Remote, name: str, version: int | None, path: Path, force: bool) -> None:
    """Write out the private key of a key that was made exportable."""
    with files.Output(path, private=True, force=force) as file, remote.connect() as client:
        found = client.export_key(name, version)
        file.write(_native.encode_private_key(found.algorithm, found.private_key))
        file.commit()
    if remote.as_json:
        fields = {"algorithm": found.algorithm, "version": found.version}
        output.print_json(
            fields | {"fingerprint": found.fingerprint, "private_key_file": str(path)}
        )
