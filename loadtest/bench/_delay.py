"""A relay on loopback that makes a server seem far away."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator


def _start(task: Callable[[], None]) -> None:
    def run() -> None:
        with contextlib.suppress(OSError):
            task()

    threading.Thread(target=run, daemon=True).start()


def _relay(caller: socket.socket, server: socket.socket, seconds: float) -> None:
    replies: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def forward() -> None:
        while data := caller.recv(1 << 16):
            server.sendall(data)

    def hold() -> None:
        while data := server.recv(1 << 16):
            replies.put((time.monotonic() + seconds, data))

    def release() -> None:
        while True:
            due, data = replies.get()
            if (left := due - time.monotonic()) > 0:
                time.sleep(left)
            caller.sendall(data)

    for end in (caller, server):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for task in (forward, hold, release):
        _start(task)


@contextlib.contextmanager
def delayed(address: str, seconds: float) -> Iterator[str]:
    """An address at which each of the server's replies comes that much later."""
    host, _, port = address.rpartition(":")
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def accept() -> None:
            while True:
                _relay(listener.accept()[0], socket.create_connection((host, int(port))), seconds)

        _start(accept)
        yield f"127.0.0.1:{listener.getsockname()[1]}"
