"""Reads what the accel programs print on stderr."""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Literal

Level = Literal["error", "warn", "info", "debug"]

_PROGRESS = re.compile(r"\[ *(\d+)%\] (.*)")
_ERROR = re.compile(r"(?:(?:kempool-agent|python -m \S+): )?error: (.*)")
_LEVELS: dict[str, Level] = {
    "critical": "error",
    "error": "error",
    "warning": "warn",
    "debug": "debug",
}


@dataclass(frozen=True)
class Report:
    level: Level
    message: str
    done: float | None = None
    """From 0 to 1, if the line reports progress."""


def parse(line: str) -> Report:
    """Understands `[ 40%] message` and `error: message`, and puts the agent's log into words."""
    if match := _PROGRESS.fullmatch(line):
        return Report("info", match[2], int(match[1]) / 100)
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        return _from_record(json.loads(line))
    if match := _ERROR.fullmatch(line):
        return Report("error", match[1])
    return Report("warn", line)


def _from_record(record: dict[str, str]) -> Report:
    record.pop("time", None)
    level = _LEVELS.get(record.pop("level"), "info")
    event, reason = record.pop("event"), record.pop("reason", "")
    words = " ".join([event.replace("_", " "), *(f"{k}={v}" for k, v in record.items())])
    return Report(level, f"{words}: {reason}" if reason else words)
