"""Everything that the two clients share: what to send, and what the answer means. No I/O."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from kempool import _types
from kempool._client import messages, services
from kempool._client.batches import Batch
from kempool.v1 import kem_pb2, pool_pb2

T = TypeVar("T")


@dataclass(repr=False, slots=True)
class Call(Generic[T]):
    """A unary call, ready to send. The kind of its request decides the RPC."""

    request: Message
    parse: Callable[[Any], T]
    timeout: float


class Calls:
    """Prepares calls, each with its own timeout or else the client's."""

    def __init__(self, timeout: float) -> None:
        self._timeout = messages.checked_timeout(timeout)

    def deadline(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else messages.checked_timeout(timeout)

    def algorithms(self, timeout: float | None) -> Call[list[_types.Algorithm]]:
        return Call(kem_pb2.ListAlgorithmsRequest(), messages.algorithms, self.deadline(timeout))

    def boards(self, timeout: float | None) -> Call[list[_types.Board]]:
        return Call(pool_pb2.ListBoardsRequest(), messages.boards, self.deadline(timeout))

    def drain_board(self, name: str, timeout: float | None) -> Call[_types.Board]:
        return self._order(pool_pb2.DrainBoardRequest(name=name), timeout)

    def resume_board(self, name: str, timeout: float | None) -> Call[_types.Board]:
        return self._order(pool_pb2.ResumeBoardRequest(name=name), timeout)

    def pin_board(self, name: str, family: str | None, timeout: float | None) -> Call[_types.Board]:
        return self._order(pool_pb2.PinBoardRequest(name=name, family=family or ""), timeout)

    def _order(self, request: Message, timeout: float | None) -> Call[_types.Board]:
        return Call(request, lambda it: messages.board(it.board), self.deadline(timeout))

    def single(self, operation: _types.Operation[T]) -> Call[T]:
        service = services.of(operation)
        message = service.pack(operation, 0)
        kind = message.WhichOneof("request")
        return Call(getattr(message, kind), service.parsers[kind], self.deadline(operation.timeout))

    def batch(self, operations: Iterable[_types.Operation[T]], timeout: float | None) -> Batch:
        return Batch(operations, self.deadline(timeout))

    def parts(self, batch: Batch) -> Iterator[Call[None]]:
        """The calls that a batch takes. Which comes next depends on how the last one ended."""
        for request, timeout in batch.requests():
            yield Call(request, batch.accept, timeout)

    def stream(self, timeout: float | None) -> "Stream":
        return Stream(self.deadline(timeout))


class Stream:
    """One stream's bookkeeping: numbers its items, and keeps an exception from their source.

    After such an exception the stream ends in order, the items already sent get their results, and
    `finish` raises it.
    """

    def __init__(self, item_timeout: float) -> None:
        self.failure: BaseException | None = None
        self._item_timeout = item_timeout
        self._sent = 0

    def pack(self, operation: _types.Operation[object]) -> bytes:
        self._sent += 1
        return messages.pack(operation, self._sent - 1, self._item_timeout).SerializeToString()

    def unpack(self, reply: bytes) -> tuple[int, Any]:
        result = kem_pb2.OperationResult.FromString(reply)
        return result.id, services.KEM.outcome(result)

    def finish(self) -> None:
        if self.failure is not None:
            raise self.failure
