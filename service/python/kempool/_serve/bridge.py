"""Runs an ASGI application on the requests for pages that the Rust side has read.

The sockets, TLS and the caller's identity stay in Rust. The caller arrives as an object in the
scope, not as a header, so nothing that a client sends can stand in for it.
"""

import asyncio
import logging
import threading
from urllib.parse import unquote

from starlette.types import ASGIApp, Message

from kempool import _native

#: The scope's key for the request's `_native.Exchange`.
EXCHANGE = "kempool.exchange"

#: Further requests wait on the Rust side, whose queue has a limit.
_MAX_RUNNING = 16

_log = logging.getLogger("http")


class Bridge:
    """Serves on threads of its own, so that the main thread keeps the signals."""

    def __init__(self, server: _native.Server, app: ASGIApp) -> None:
        self._server = server
        self._app = app
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(),), name="http")
        self._thread.start()

    def join(self) -> None:
        """Wait for the end, which comes once the server has stopped."""
        self._thread.join()

    async def _serve(self) -> None:
        running: set[asyncio.Task[None]] = set()
        while exchange := await asyncio.to_thread(self._server.next_exchange):
            task = asyncio.create_task(self._answer(exchange))
            running.add(task)
            task.add_done_callback(running.discard)
            if len(running) >= _MAX_RUNNING:
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)

    async def _answer(self, exchange: _native.Exchange) -> None:
        scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": "1.1",
            "scheme": "https" if exchange.secure else "http",
            "method": exchange.method,
            "path": unquote(exchange.path),
            "query_string": exchange.query.encode(),
            "headers": exchange.headers,
            EXCHANGE: exchange,
        }
        outgoing: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request"}

        async def send(message: Message) -> None:
            outgoing.append(message)

        try:
            await self._app(scope, receive, send)
            start, *parts = outgoing
            body = b"".join(part.get("body", b"") for part in parts)
            exchange.reply(start["status"], start["headers"], body)
        except Exception:
            _log.exception("a request failed")
            exchange.reply(500, [], b"")
