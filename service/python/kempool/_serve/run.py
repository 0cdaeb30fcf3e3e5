"""Starts the server's parts, waits for a signal, and stops them in order."""

import contextlib
import logging
import os
import resource
import signal
import threading
from collections.abc import Callable

from kempool import _native
from kempool._board import report, virtual
from kempool._serve.supervisor import Supervisor


class _JsonLog(logging.Handler):
    """Sends Python's log records through the Rust logger, so that all lines have one shape."""

    def emit(self, record: logging.LogRecord) -> None:
        level: report.Level = "error" if record.levelno >= logging.ERROR else "warn"
        _native.log(level, record.name, self.format(record))


def _catch_signals() -> Callable[[], signal.Signals]:
    """From now on the signals to stop are only noted. Returns a function that waits for one."""
    # Unlike a handler, a pipe wakes the main thread whichever thread the signal was given to.
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    # Under nohup, SIGHUP is ignored, and must stay so.
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        signal.signal(number, lambda *_: None)
    return lambda: signal.Signals(os.read(reading, 1)[0])


def serve(settings: _native.Settings) -> None:
    """Serve until SIGINT, SIGTERM or SIGHUP. Raises ServerError if the server cannot start."""
    try:
        _serve(settings)
    finally:
        _native.flush_log()


def _serve(settings: _native.Settings) -> None:
    wait_for_signal = _catch_signals()
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[_JsonLog()])
    logging.captureWarnings(True)
    # The usual soft limit of 1,024 files is below `limits.connections`.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    with contextlib.ExitStack() as stack:
        boards = {}
        if settings.virtual_boards:
            folder = stack.enter_context(virtual.socket_folder())
            names = (f"virtual-{index}" for index in range(settings.virtual_boards))
            boards = {name: f"unix:{folder / name}" for name in names}
        server = _native.Server(settings, boards)
        stack.callback(server.stop)

        stopping = threading.Event()
        for name, address in boards.items():
            options = f"--decoder={settings.virtual_decoder}", f"--hold={settings.virtual_hold}"
            command = virtual.command(name, address, *options, f"--state={folder / name}.json")
            stack.callback(Supervisor(server, name, command, stopping).join)
        stack.callback(stopping.set)

        # FastAPI takes a while to import, and calls and probes need not wait for it.
        from kempool._serve.bridge import Bridge
        from kempool._serve.http import create_app

        stack.callback(Bridge(server, create_app(server)).join)
        # First, while boards can still finish accepted work and /readyz can say what is going on.
        stack.callback(server.stop)
        http, *https = server.http_addresses
        where = [f"gRPC on {', '.join(server.addresses)}", *(f"HTTPS on {each}" for each in https)]
        _native.log("info", "serve", f"ready: {'; '.join(where)}; HTTP on {http}")

        _native.log("info", "serve", f"stopping on {wait_for_signal().name}")
    _native.log("info", "serve", "stopped")
