"""The clients' exceptions.

KempoolError
├── RequestError                 the request itself is wrong: never retry
│   ├── UnknownAlgorithmError
│   ├── WrongLengthError
│   ├── InvalidKeyError
│   ├── InvalidCiphertextError
│   ├── DecryptionError
│   ├── KeyNotFoundError
│   ├── KeyExistsError
│   ├── FingerprintMismatchError
│   └── TooLargeError
├── AccessError                  this caller may not do it
│   ├── UnauthenticatedError
│   └── PermissionDeniedError
├── UnsupportedError             this server cannot do it, as it is configured
│   └── NoBoardError
├── KeyUnusableError             the stored key's state or flags forbid it
├── TransientError               safe to retry, after a pause
│   ├── UnavailableError
│   │   ├── StoreUnavailableError
│   │   └── BoardUnavailableError
│   ├── OverloadedError
│   │   └── RateLimitedError
│   └── DeadlineExceededError
├── StoreError                   the key store needs its operator
└── InternalError
"""

from collections.abc import Mapping


class KempoolError(Exception):
    """A call, or one item of a batch or stream, failed.

    `code` is the gRPC status code's name. `reason` is the server's stable ErrorInfo reason, or None
    if the failure came from the connection; `metadata` may name the `field` or `limit` at fault.
    `request_id` finds a failed call in the server's audit log and traces; an item has none.
    """

    request_id: str | None = None

    def __init__(
        self,
        message: str,
        code: str = "UNKNOWN",
        reason: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.metadata = dict(metadata or {})


class RequestError(KempoolError):
    """The request is wrong, and would fail again."""


class UnknownAlgorithmError(RequestError):
    """The server offers no algorithm of that name."""


class WrongLengthError(RequestError):
    """A key, seed or ciphertext has the wrong size for its algorithm."""


class InvalidKeyError(RequestError):
    """A key of the right size fails the algorithm's own check."""


class InvalidCiphertextError(RequestError):
    """A ciphertext of the right size is malformed, which anyone could tell without the key."""


class DecryptionError(RequestError):
    """A message is damaged, has the wrong `aad` or `info`, or was made for another key."""


class KeyNotFoundError(RequestError):
    """The store has no key of that name, or the key no such version."""


class KeyExistsError(RequestError):
    """The name is taken, or the idempotency ID belongs to a different request."""


class FingerprintMismatchError(RequestError):
    """The stored key's version is not the key that the fingerprint names."""


class TooLargeError(RequestError):
    """The request, or its reply, would pass a limit."""


class AccessError(KempoolError):
    """This caller may not do that, until its certificate or the server's policy changes."""


class UnauthenticatedError(AccessError):
    """One end does not accept the other's certificate, or the server the client's token."""


class PermissionDeniedError(AccessError):
    """The policy does not allow it. The message has the grant that would."""


class UnsupportedError(KempoolError):
    """This server cannot do that, as it is configured."""


class NoBoardError(UnsupportedError):
    """Hardware was asked for, but the server has no board for the algorithm."""


class KeyUnusableError(KempoolError):
    """The stored key is disabled or destroyed, or was not made to allow this."""


class StoreError(KempoolError):
    """The key store is full or damaged, or has another master key or a newer schema."""


class TransientError(KempoolError):
    """Safe to retry, after a pause."""


class UnavailableError(TransientError):
    """The server cannot be reached, or is stopping. `nothing_listens` says that none runs there."""

    nothing_listens = False


class BoardUnavailableError(UnavailableError):
    """Hardware was asked for, but the boards are down or one failed the job."""


class StoreUnavailableError(UnavailableError):
    """The key store's database cannot be reached. A write may or may not have happened."""


class OverloadedError(TransientError):
    """The server's queue is full."""


class RateLimitedError(OverloadedError):
    """The caller is over the rate that the policy allows it."""


class DeadlineExceededError(TransientError):
    """No answer came in time."""


class InternalError(KempoolError):
    """A fault in the server, or a failure of no other kind."""


_BY_REASON: dict[str, type[KempoolError]] = {
    "UNKNOWN_ALGORITHM": UnknownAlgorithmError,
    "WRONG_LENGTH": WrongLengthError,
    "INVALID_PUBLIC_KEY": InvalidKeyError,
    "INVALID_PRIVATE_KEY": InvalidKeyError,
    "INVALID_CIPHERTEXT": InvalidCiphertextError,
    "DECRYPTION_FAILED": DecryptionError,
    "REQUEST_TOO_LARGE": TooLargeError,
    "TOO_MANY_ITEMS": TooLargeError,
    "REPLY_TOO_LARGE": TooLargeError,
    "RATE_LIMITED": RateLimitedError,
    "KEY_NOT_FOUND": KeyNotFoundError,
    "KEY_EXISTS": KeyExistsError,
    "FINGERPRINT_MISMATCH": FingerprintMismatchError,
    "IDEMPOTENCY_CONFLICT": KeyExistsError,
    "KEY_DISABLED": KeyUnusableError,
    "KEY_DESTROYED": KeyUnusableError,
    "KEY_NOT_EXPORTABLE": KeyUnusableError,
    "KEY_PUBLIC_ONLY": KeyUnusableError,
    "KEY_ALGORITHM": KeyUnusableError,
    "KEY_PLACEMENT": KeyUnusableError,
    "STORE_UNAVAILABLE": StoreUnavailableError,
    "STORE_FULL": StoreError,
    "STORE_DAMAGED": StoreError,
    "STORE_TOO_NEW": StoreError,
    "STORE_ROLLED_BACK": StoreError,
    "WRONG_MASTER_KEY": StoreError,
    "NO_BOARD": NoBoardError,
    "UNKNOWN_BOARD": RequestError,
    "BOARD_UNAVAILABLE": BoardUnavailableError,
    "BOARD_FAILED": BoardUnavailableError,
}

# Any other reason, a newer server's included, still lands in the right family.
_BY_CODE: dict[str, type[KempoolError]] = {
    "INVALID_ARGUMENT": RequestError,
    "OUT_OF_RANGE": RequestError,
    "UNAUTHENTICATED": UnauthenticatedError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "FAILED_PRECONDITION": UnsupportedError,
    "UNIMPLEMENTED": UnsupportedError,
    "UNAVAILABLE": UnavailableError,
    "RESOURCE_EXHAUSTED": OverloadedError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
}


def from_status(code: str, message: str, reason: str, metadata: Mapping[str, str]) -> KempoolError:
    kind = _BY_REASON.get(reason) or _BY_CODE.get(code, InternalError)
    return kind(message, code, reason or None, metadata)
