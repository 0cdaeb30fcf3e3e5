"""The blocking client."""

import threading
from collections.abc import Generator, Iterable

from kempool import _native, _types
from kempool._client import calls
from kempool._client.calls import T
from kempool._client.fake import FakeTransport
from kempool._client.key_methods import BlockingKeyMethods
from kempool._client.transport import Transport
from kempool._errors import KempoolError
from kempool._tls import Tls


class Client(BlockingKeyMethods):
    """A connection to a kempool server, made on first use. Threads may share it.

    `address` is `host:port` or `unix:PATH`, or several with commas between them, in order of
    preference. It defaults to $KEMPOOL_SERVER, then 127.0.0.1:7443.
    `timeout` is the deadline, in seconds, of every call that names none.
    `tls` defaults to `Tls.from_environment()`, and is needed for any address beyond this host.
    With a `transport`, which is for tests, `address` and `tls` are not used.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float = _types.DEFAULT_TIMEOUT,
        tls: Tls | None = None,
        transport: FakeTransport | None = None,
    ) -> None:
        self._calls = calls.Calls(timeout)
        self._transport = Transport(address, tls, transport)
        self.address = self._transport.address

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel what is in flight, and disconnect."""
        self._transport.close()

    def _send(self, call: calls.Call[T]) -> T:
        step, reply = self._transport.call(call.request, call.timeout)
        return call.parse(reply.FromString(*self._transport.wait(step)))

    def algorithms(self, *, timeout: float | None = None) -> list[_types.Algorithm]:
        """The algorithms that the server offers."""
        return self._send(self._calls.algorithms(timeout))

    def boards(self, *, timeout: float | None = None) -> list[_types.Board]:
        """The server's boards and their states."""
        return self._send(self._calls.boards(timeout))

    def drain_board(self, name: str, *, timeout: float | None = None) -> _types.Board:
        """Let a board finish its batches, and give it no more, from any server."""
        return self._send(self._calls.drain_board(name, timeout))

    def resume_board(self, name: str, *, timeout: float | None = None) -> _types.Board:
        """End a board's drain or quarantine."""
        return self._send(self._calls.resume_board(name, timeout))

    def pin_board(
        self, name: str, family: str | None, *, timeout: float | None = None
    ) -> _types.Board:
        """Keep a board to one family of bitstreams, or with None let it follow demand."""
        return self._send(self._calls.pin_board(name, family, timeout))

    def keygen(
        self,
        algorithm: str,
        *,
        seed: bytes | None = None,
        placement: _types.Placement | None = None,
        timeout: float | None = None,
    ) -> _types.KeyPair:
        """Make a key pair, from `seed` if given. The server keeps nothing of it."""
        return self.run(_types.Keygen(algorithm, seed=seed, placement=placement, timeout=timeout))

    def encapsulate(
        self,
        algorithm: str,
        public_key: bytes,
        *,
        placement: _types.Placement | None = None,
        timeout: float | None = None,
    ) -> _types.Encapsulation:
        """Make a fresh shared secret and its ciphertext."""
        return self.run(
            _types.Encapsulate(algorithm, public_key, placement=placement, timeout=timeout)
        )

    def decapsulate(
        self,
        algorithm: str,
        private_key: bytes,
        ciphertext: bytes,
        *,
        placement: _types.Placement | None = None,
        timeout: float | None = None,
    ) -> _types.Decapsulation:
        """Recover a shared secret. A wrong ciphertext gives a different secret, not an error."""
        return self.run(
            _types.Decapsulate(
                algorithm, private_key, ciphertext, placement=placement, timeout=timeout
            )
        )

    def run(self, operation: _types.Operation[T]) -> T:
        """Run one operation as a call of its own."""
        return self._send(self._calls.single(operation))

    def batch(
        self, operations: Iterable[_types.Operation[T]], *, timeout: float | None = None
    ) -> list[T | KempoolError]:
        """Run operations together. Results keep their order; a failed item gives its error.

        What is too large for one call goes in several, which share `timeout`.
        """
        batch = self._calls.batch(operations, timeout)
        for call in self._calls.parts(batch):
            with batch.sending():
                self._send(call)
        return batch.results

    def stream(
        self, operations: Iterable[_types.Operation[T]], *, timeout: float | None = None
    ) -> Generator[tuple[int, T | KempoolError], None, None]:
        """Send operations as they come, and yield (position, result or error) in any order.

        `operations` is read on another thread. `timeout` applies to each item, not to the stream.
        Closing the generator cancels what is left.
        """
        stream, wire = self._calls.stream(timeout), self._transport.stream()
        try:
            feed = (stream, wire, operations)
            threading.Thread(target=self._feed, args=feed, daemon=True).start()
            while replies := self._transport.wait(wire.receive()):
                yield from map(stream.unpack, replies)
        finally:
            wire.cancel()
        stream.finish()

    def _feed(
        self,
        stream: calls.Stream,
        wire: _native.Stream,
        operations: Iterable[_types.Operation[object]],
    ) -> None:
        try:
            for operation in operations:
                if step := wire.send(stream.pack(operation)):
                    self._transport.wait(step)
        except BaseException as failure:
            stream.failure = failure
        wire.finish()
