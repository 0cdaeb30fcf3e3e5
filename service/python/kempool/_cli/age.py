"""The identity that names a stored key for age. Users keep these, so the format never changes."""

from kempool import _native

_PREFIX = "age-plugin-kempool-"
_FORMAT = b"\1"


def write_identity(name: str) -> str:
    return _native.bech32_encode(_PREFIX, _FORMAT + name.encode()).upper()


def read_identity(identity: str) -> str | None:
    """The key's name, unless the identity is damaged or of a later format."""
    data = _native.bech32_decode(_PREFIX, identity) or b""
    return data[1:].decode() if data.startswith(_FORMAT) and data.isascii() else None
