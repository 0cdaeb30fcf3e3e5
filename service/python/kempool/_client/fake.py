"""A transport for the tests of programs that use kempool."""

import tempfile
import threading
import weakref
from pathlib import Path

from kempool import _native
from kempool._errors import KempoolError


class FakeTransport:
    """Stands in for a server: give it to a client as `transport`. Clients may share one.

    Behind it, the server's own code runs in this process, on a private socket and with an empty key
    store that lasts until `close`. So answers and errors are the real ones. It has no boards, and
    allows everything. `calls` lists the RPCs that clients have made, such as "Decapsulate".
    """

    def __init__(self) -> None:
        self.calls: list[str] = []
        self._failures: list[tuple[str | None, KempoolError]] = []
        self._lock = threading.Lock()
        folder = tempfile.TemporaryDirectory(prefix="kempool-")
        here = Path(folder.name)
        settings = _native.Settings(
            dev=True,
            listen=[f"unix:{here / 'grpc'}"],
            http=f"unix:{here / 'http'}",
            data_dir=here,
            virtual_boards=0,
            environ={"KEMPOOL_LOG_LEVEL": "error", "KEMPOOL_AUDIT_LOG": str(here / "audit")},
        )
        server = _native.Server(settings)
        [self.address] = server.addresses
        self._stop = weakref.finalize(self, _stop, server, folder)

    def __enter__(self) -> "FakeTransport":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop answering, and delete the keys."""
        self._stop()

    def fail(self, error: KempoolError, *, call: str | None = None, times: int = 1) -> None:
        """Make the next `times` calls raise `error` unsent, or only those of the RPC `call`."""
        with self._lock:
            self._failures += [(call, error)] * times

    def intercept(self, call: str) -> None:
        """Record a call, and raise the error that it is due. Clients call this."""
        with self._lock:
            self.calls.append(call)
            for index, (wanted, _) in enumerate(self._failures):
                if wanted in (None, call):
                    raise self._failures.pop(index)[1]


def _stop(server: _native.Server, folder: "tempfile.TemporaryDirectory[str]") -> None:
    server.stop()
    folder.cleanup()
