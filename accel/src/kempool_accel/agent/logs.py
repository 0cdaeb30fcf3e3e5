"""Passes Python's records to the agent's log, which is one JSON object a line."""

import logging

from .. import _native

LEVELS = ("debug", "info", "warning", "error")

_logger = logging.getLogger("kempool-agent")


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        event, fields = record.getMessage(), getattr(record, "fields", None)
        if fields is None:  # A library's.
            event, fields = record.name, {"message": event}
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        name = record.levelname.lower()
        _native.log(name if name in LEVELS else "error", event, fields)


def start(level: str) -> None:
    _native.start_log(level)
    logging.basicConfig(handlers=[_Forwarder()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())


def log(level: int, event: str, *, traceback: bool = False, **fields: str | bool) -> None:
    _logger.log(level, event, exc_info=traceback, extra={"fields": fields})
