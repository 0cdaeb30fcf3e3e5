"""How the `key` commands show keys and their versions."""

import dataclasses
from collections.abc import Sequence
from datetime import datetime, timedelta

import click

import kempool
from kempool._cli import output

UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def plain(row: "kempool.StoredKey | kempool.KeyVersion") -> dict[str, object]:
    """For JSON. A period is in seconds."""

    def simple(value: object) -> object:
        if isinstance(value, timedelta):
            return value.total_seconds()
        return value.isoformat() if isinstance(value, datetime) else value

    return dataclasses.asdict(row, dict_factory=lambda pairs: {k: simple(v) for k, v in pairs})


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def _period(period: timedelta) -> str:
    seconds = period.total_seconds()
    unit = next((unit for unit, size in UNITS.items() if seconds % size == 0), "s")
    return f"{seconds / UNITS[unit]:.10g}{unit}"


def _state(row: "kempool.StoredKey | kempool.KeyVersion") -> str:
    if row.state == "destroy_scheduled" and row.destroy_time:
        return f"to be destroyed at {_time(row.destroy_time)}"
    return row.state


def _flags(row: kempool.StoredKey) -> str:
    if row.public_only:
        return "public only"
    return f"{'' if row.exportable else 'not '}exportable, hardware: {row.hardware}"


def _last_use(row: kempool.KeyVersion) -> str:
    return f"{row.last_use_time:%Y-%m-%d %H:%M} UTC" if row.last_use_time else "no use recorded"


def print_key(row: kempool.StoredKey) -> None:
    lines = {"Name": row.name, "Algorithm": row.algorithm, "State": _state(row)}
    lines["Flags"] = _flags(row)
    if row.rotation_period and row.next_rotation_time:
        period, due = _period(row.rotation_period), _time(row.next_rotation_time)
        lines["Rotation"] = f"every {period}, next at {due}"
    if row.labels:
        lines["Labels"] = ", ".join(f"{name}={value}" for name, value in row.labels.items())
    if version := row.version:
        latest = "the latest" if version.version == row.latest_version else "not the latest"
        lines["Version"] = f"{version.version} ({latest}), {_state(version)}"
        lines["Imported" if version.imported else "Created"] = _time(version.create_time)
        lines["Last used"] = _last_use(version)
        lines["Fingerprint"] = version.fingerprint
    for label, text in lines.items():
        click.echo(output.printable(f"{label + ':':<13}{text}"))


def print_keys(rows: Sequence[kempool.StoredKey]) -> None:
    _print_columns(
        ["Key", "Algorithm", "Version", "State", "Flags", "Fingerprint"],
        [
            [r.name, r.algorithm, str(r.latest_version), _state(r), _flags(r), r.fingerprint[:16]]
            for r in rows
        ],
    )


def print_versions(rows: Sequence[kempool.KeyVersion]) -> None:
    _print_columns(
        ["Version", "State", "Since", "Last used", "Fingerprint"],
        [
            [str(r.version), _state(r), _time(r.create_time), _last_use(r), r.fingerprint]
            for r in rows
        ],
    )


def _print_columns(headings: list[str], rows: list[list[str]]) -> None:
    """A plain table, since `output.print_table` is too slow for 100,000 rows."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [headings, *rows])
    click.echo("\n".join(line if line.isprintable() else output.printable(line) for line in lines))
