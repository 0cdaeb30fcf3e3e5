"""The calls that encrypt with a stored key. No I/O."""

from kempool import _encryption_types as types
from kempool._client.calls import Call, Calls
from kempool._types import Placement


def encrypt(
    self: Calls,
    name: str,
    plaintext: bytes,
    *,
    aad: bytes = b"",
    placement: Placement | None = None,
    timeout: float | None = None,
) -> Call[types.Encrypted]:
    """Encrypt to a stored key's latest version. Decryption must be given the same `aad`."""
    operation = types.Encrypt(name, plaintext, aad=aad, placement=placement, timeout=timeout)
    return self.single(operation)


def decrypt(
    self: Calls,
    name: str,
    ciphertext: bytes,
    *,
    aad: bytes = b"",
    placement: Placement | None = None,
    timeout: float | None = None,
) -> Call[types.Decrypted]:
    """Open an envelope. A damaged one, or another key or `aad`, raises `DecryptionError`."""
    operation = types.Decrypt(name, ciphertext, aad=aad, placement=placement, timeout=timeout)
    return self.single(operation)


def generate_data_key(
    self: Calls,
    name: str,
    *,
    aad: bytes = b"",
    length: int = 32,
    placement: Placement | None = None,
    timeout: float | None = None,
) -> Call[types.DataKey]:
    """Make a random key for your own cipher. Keep its envelope, which `decrypt` opens."""
    return self.single(
        types.GenerateDataKey(name, aad=aad, length=length, placement=placement, timeout=timeout)
    )


def rewrap(
    self: Calls,
    name: str,
    ciphertext: bytes,
    *,
    aad: bytes = b"",
    placement: Placement | None = None,
    timeout: float | None = None,
) -> Call[types.Encrypted]:
    """Move an envelope to the key's latest version, without seeing its plaintext."""
    operation = types.Rewrap(name, ciphertext, aad=aad, placement=placement, timeout=timeout)
    return self.single(operation)


def hpke_open(
    self: Calls,
    name: str,
    enc: bytes,
    ciphertext: bytes,
    *,
    kdf: types.Kdf | int,
    aead: types.Aead | int,
    info: bytes = b"",
    aad: bytes = b"",
    key_version: int | None = None,
    placement: Placement | None = None,
    timeout: float | None = None,
) -> Call[types.Decrypted]:
    """Open what an HPKE library has sealed. With no `key_version`, the newest ones are tried."""
    operation = types.HpkeOpen(
        name,
        enc,
        ciphertext,
        kdf=kdf,
        aead=aead,
        info=info,
        aad=aad,
        key_version=key_version,
        placement=placement,
        timeout=timeout,
    )
    return self.single(operation)
