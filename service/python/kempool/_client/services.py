"""The two services that take operations, alone or in batches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from kempool import _types
from kempool._client import encryption_messages, messages
from kempool._encryption_types import EncryptionOperation
from kempool.v1 import encryption_pb2, kem_pb2


@dataclass(frozen=True)
class Service:
    #: Makes an item's message, with its ID.
    pack: Callable[[_types.Operation[object], int], Any]
    parsers: Mapping[str, Callable[[Any], Any]]
    batch_request: Any

    def outcome(self, result: Any) -> Any:
        """An item's result, whose type its operation decides, or its error."""
        kind = result.WhichOneof("outcome")
        if parse := self.parsers.get(kind):
            return parse(getattr(result, kind))
        return messages.error(result.error)


KEM = Service(messages.pack, messages.PARSERS, kem_pb2.BatchRequest)
ENCRYPTION = Service(
    encryption_messages.pack,
    encryption_messages.PARSERS,
    encryption_pb2.EncryptionServiceBatchRequest,
)


def of(operation: object) -> Service:
    return ENCRYPTION if isinstance(operation, EncryptionOperation) else KEM
