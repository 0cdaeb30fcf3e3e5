"""A client's side of TLS."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

Path = str | os.PathLike[str]

#: In the order of `Tls`'s fields.
VARIABLES = (
    "KEMPOOL_CA",
    "KEMPOOL_CERT",
    "KEMPOOL_CERT_KEY",
    "KEMPOOL_SERVER_NAME",
    "KEMPOOL_TOKEN_FILE",
)


@dataclass(frozen=True, slots=True)
class Tls:
    """The files of a client. They are read when a client is made, and again when they change.

    `ca` vouches for the server; the system's authorities are never used. The server's certificate
    must have the host of its address, or `server_name` if that is given, which may be a SPIFFE ID.
    The client shows its `certificate`, in PEM or DER like its `key`, or the token in `token_file`.
    """

    ca: Path
    certificate: Path | None = None
    key: Path | None = None
    server_name: str | None = None
    token_file: Path | None = None

    def __post_init__(self) -> None:
        given = (self.ca, self.certificate, self.key, self.server_name, self.token_file)
        _require_whole(("ca", "certificate", "key", "server_name", "token_file"), given)

    @classmethod
    def from_environment(cls) -> "Tls | None":
        """From $KEMPOOL_CA, $KEMPOOL_CERT, $KEMPOOL_CERT_KEY, $KEMPOOL_SERVER_NAME and
        $KEMPOOL_TOKEN_FILE, if any is set."""
        return from_parts(VARIABLES, [os.environ.get(name) for name in VARIABLES])


def from_parts(names: Sequence[str], values: Sequence[str | None]) -> Tls | None:
    """`values` has `Tls`'s fields in order, and `names` says how the user gives them."""
    if not any(values):
        return None
    _require_whole(names, values)
    ca, *rest = (value or None for value in values)
    assert ca is not None
    return Tls(ca, *rest)


def _require_whole(names: Sequence[str], values: Sequence[Path | None]) -> None:
    _, certificate, key, _, token_file = values
    needed = 3 if certificate or key or not token_file else 1
    missing = [name for name, value in zip(names[:needed], values, strict=False) if not value]
    if missing:
        instead = "" if certificate or key or token_file else f", or else {names[-1]}"
        raise ValueError(f"TLS needs {' and '.join(missing)} too{instead}")
